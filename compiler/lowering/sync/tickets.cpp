#include "compiler/lowering/sync/tickets.h"

#include "compiler/analysis/queries.h"
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {

using namespace sched;

namespace {

/// Each slot has a "full" barrier, an "empty" one and a ticket, in three arrays.
constexpr int64_t slots = 2, entryBytes = 8;
constexpr int64_t fullArray = 0, emptyArray = slots * entryBytes, ticketArray = 2 * emptyArray;
static_assert(3 * slots * entryBytes == TicketsOp::ringBytes);

} // namespace

void Tickets::initializeBarriers() {
  Emitter &emit = lowering->emit;
  int64_t readers = 0;
  for (WorkLoopOp loop : collect<WorkLoopOp>(lowering->kernel))
    readers += warpsAt(loop) * loop->getParentOfType<RoleOp>().getReplicas();
  for (auto [array, count] : {std::pair(fullArray, int64_t{1}), std::pair(emptyArray, readers)})
    for (int64_t slot : llvm::seq(slots))
      emit.make<NVVM::MBarrierInitOp>(
          lowering->sharedPointer(emit.i32(offset + array + slot * entryBytes)), emit.i32(count),
          Value());
}

void Tickets::start(TicketsOp op) {
  Emitter &emit = lowering->emit;
  source = op;
  // A lean producer has no register for an upper half. Few tickets lie past the last item.
  bool isNarrow = llvm::all_of(collect<WorkLoopOp>(lowering->kernel), [&](WorkLoopOp loop) {
    return lowering->ranges.greatest(loop.getEnd()) <= INT32_MAX;
  });
  words = {emit.variable()};
  if (!isNarrow)
    words.push_back(emit.variable());
  taken = emit.variable();
  Int rank = lowering->integer(op.getRank()).i32();
  emit.write(words.front(), emit.wrap(emit.select(lowering->scalar(op.getDrawn()), rank,
                                                  rank * lowering->integer(op.getRun()).i32())));
}

Int Tickets::current() {
  Emitter &emit = lowering->emit;
  if (words.size() == 1)
    return emit.read(words.front());
  return emit.wrap(emit.ptx("mov.b64 $0, {$1, $2};", emit.getI64Type(),
                            {emit.read(words[0]), emit.read(words[1])}, Effects::None)[0]);
}

Int Tickets::advance(bool draws) {
  Emitter &emit = lowering->emit;
  auto inTurn = [&] {
    // A run is one ticket or two.
    Int last = current();
    Int takers =
        emit.wrap(emit.resize(lowering->integer(source.getTakers()), last.value.getType()));
    Value takesPairs = lowering->integer(source.getRun()) > 1;
    Value toNextRun = emit.select(takesPairs, takers * 2 - 1, takers);
    Value ticket = last + emit.wrap(emit.select(emit.both(takesPairs, (last & 1) == 0),
                                                last.like(1), toNextRun));
    for (auto [variable, word] : llvm::zip(words, emit.unpack(ticket, emit.getI32Type())))
      emit.write(variable, emit.wrap(word));
  };
  emit.when(lowering->scalar(source.getDrawn()), [&] { receive(draws); }, inTurn);
  return current();
}

Int Tickets::draw() {
  Emitter &emit = lowering->emit;
  Int counter = lowering->parameters.counters() + lowering->integer(source.getQueue()) * entryBytes;
  Value earlier =
      emit.ptx("atom.relaxed.gpu.global.add.u64 $0, [$1], 1;", emit.getI64Type(), counter.value)[0];
  return emit.wrap(earlier) + lowering->integer(source.getTakers());
}

void Tickets::receive(bool draws) {
  Emitter &emit = lowering->emit;
  Int count = emit.read(taken), slot = count % slots * entryBytes + offset, phase = count / slots;
  emit.write(taken, (count + 1) % (2 * slots));
  auto arrive = [&](int64_t array) {
    emit.make<NVVM::MBarrierArriveOp>(Type(), lowering->sharedPointer(slot + array), Value());
  };
  if (draws) {
    inLeader(*lowering, [&] {
      Value ticket = draw();
      waitOnBarrier(*lowering, slot + emptyArray, phase ^ 1, "tickets.empty", false);
      store(emit, Space::Shared, lowering->sharedAddress(slot + ticketArray), ticket, {});
      arrive(fullArray);
    });
  }

  waitOnBarrier(*lowering, slot + fullArray, phase, "tickets.full", false);
  SmallVector<Value> loaded = load(emit, Space::Shared, lowering->sharedAddress(slot + ticketArray),
                                   emit.getI32Type(), std::ssize(words), {});
  bool isWarp = !lowering->role.isOneThread;
  // The shuffle shows ptxas that the lanes agree. It also tells that all of them have read the
  // slot.
  for (auto [variable, word] : llvm::zip(words, loaded))
    emit.write(variable,
               emit.wrap(isWarp ? emit.shuffle(NVVM::ShflKind::idx, word, emit.i32(0)) : word));
  if (isWarp)
    syncWarp(emit);
  emit.when(isWarp ? lowering->role.lane == 0 : Value(), [&] { arrive(emptyArray); });
}

} // namespace raddle::lowering
