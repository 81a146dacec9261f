#include "compiler/lowering/sync/mailboxes.h"

#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// Each slot has a "full" barrier, an "empty" one and a scalar.
constexpr int64_t slots = 2, full = 0, empty = 8, content = 16, slotBytes = 24;
static_assert(slots * slotBytes == MailboxOp::bytes);

void arrive(Lowering &lowering, Int offset) {
  lowering.emit.make<NVVM::MBarrierArriveOp>(Type(), lowering.sharedPointer(offset), Value());
}

} // namespace

int64_t Mailboxes::place(int64_t offset) {
  for (MailboxOp mailbox : lowering.kernel.getOps<MailboxOp>())
    rings[mailbox].offset = std::exchange(offset, offset + MailboxOp::bytes);
  return offset;
}

void Mailboxes::initializeBarriers() {
  Emitter &emit = lowering.emit;
  for (auto &[mailbox, ring] : rings) {
    int64_t readers = 1;
    for (Operation *user : llvm::make_filter_range(mailbox.getUsers(), llvm::IsaPred<ReceiveOp>))
      readers = warpsAt(user) * (isElected(user) ? 1 : warpSize);
    for (auto [barrier, count] : {std::pair(full, warpSize), std::pair(empty, readers)})
      for (int64_t slot : llvm::seq(slots))
        emit.make<NVVM::MBarrierInitOp>(
            lowering.sharedPointer(emit.i32(ring.offset + slot * slotBytes + barrier)),
            emit.i32(count), Value());
  }
}

void Mailboxes::startRole() {
  for (Ring &ring : rings.values())
    ring.taken = lowering.emit.variable();
}

std::pair<Int, Int> Mailboxes::advance(Value mailbox) {
  Ring &ring = rings[mailbox];
  Int count = lowering.emit.read(ring.taken);
  lowering.emit.write(ring.taken, (count + 1) % (2 * slots));
  return {count % slots * slotBytes + ring.offset, count / slots};
}

void Mailboxes::lower(SendOp op) {
  Emitter &emit = lowering.emit;
  auto [slot, phase] = advance(op.getMailbox());
  Value value = lowering.scalar(op.getValue());
  if (op.getValue().getType().isInteger(64))
    value = emit.wrap(value).i64();
  emit.when(lowering.role.warp == 0, [&] {
    waitOnBarrier(lowering, slot + empty, phase ^ 1, "mailbox.empty", false);
    store(emit, Space::Shared, lowering.sharedAddress(slot + content), value,
          lowering.role.lane == 0);
    arrive(lowering, slot + full);
    syncWarp(emit);
  });
}

void Mailboxes::lower(ReceiveOp op) {
  auto [slot, phase] = advance(op.getMailbox());
  waitOnBarrier(lowering, slot + full, phase, "mailbox.full", false);
  lowering.set(op,
               Registers(load(lowering.emit, Space::Shared, lowering.sharedAddress(slot + content),
                              lowering.registerType(op), 1, {})));
  arrive(lowering, slot + empty);
  if (!lowering.role.isOneThread)
    syncWarp(lowering.emit);
}

} // namespace raddle::lowering
