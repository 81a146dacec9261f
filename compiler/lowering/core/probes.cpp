// Lowers the trace dialect.
// A log is one register: the byte offset of its next mark. Logs start at multiples of their size,
// so an offset that is such a multiple means a full log, and zero serves a thread that keeps none.
// Stores are predicated, since a branch among MMAs in flight makes ptxas serialize them.
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/core/op_lowerings.h"
#include "dialects/trace/ops.h"

#include "llvm/ADT/TypeSwitch.h"

#include <bit>

namespace raddle::lowering {
using trace::Log;
namespace {

constexpr int64_t logBytes = sizeof(Log);
static_assert(std::has_single_bit(sizeof(Log)));

/// Writes `first` and then the clock.
void note(Lowering &lowering, Value log, Int offset, Value first, Value predicate) {
  Emitter &emit = lowering.emit;
  auto storage = cast<BlockArgument>(log.getDefiningOp<trace::OpenOp>().getStorage());
  Value clock = emit.ptx("mov.u32 $0, %clock;", emit.getI32Type(), {})[0];
  store(emit, Space::Global, lowering.parameters.address(storage.getArgNumber()) + offset,
        {first, clock}, predicate);
}

/// Writes the moment at `field` of the log.
void noteMoment(Lowering &lowering, Value log, int64_t field) {
  Emitter &emit = lowering.emit;
  Int next = emit.read(lowering.scalar(log));
  Int timer = emit.wrap(emit.ptx("mov.u64 $0, %globaltimer;", emit.getI64Type(), {})[0]);
  note(lowering, log, ((next - 1) & -logBytes) + field, timer.i32(), next > 0);
}

void lower(Lowering &lowering, trace::OpenOp op) {
  Emitter &emit = lowering.emit;
  const Role &role = lowering.role;
  Int cta = emit.wrap(emit.make<NVVM::BlockIdXOp>(emit.getI32Type()));
  Value leads = isa<sched::WarpRangeOp>(op->getParentOp())
                    ? role.thread == 0
                    : role.thread % sched::warpgroupSize == 0;
  Value records = emit.both(cta < trace::tracedCtas, role.isOneThread ? Value() : leads);
  Int number = cta % trace::tracedCtas * op.getStride() + role.ring + op.getFirst();
  Value next = emit.variable();
  emit.write(
      next, emit.wrap(emit.select(records, number * logBytes + offsetof(Log, marks), emit.i32(0))));
  lowering.set(op, {next});
  noteMoment(lowering, op, offsetof(Log, opened));
}

void lower(Lowering &lowering, trace::MarkOp op) {
  Emitter &emit = lowering.emit;
  Value variable = lowering.scalar(op.getLog());
  Int next = emit.read(variable);
  Value hasRoom = (next & (logBytes - 1)) > 0;
  note(lowering, op.getLog(), next, emit.i32(op.getSite()), hasRoom);
  emit.write(variable, emit.wrap(emit.select(hasRoom, next + sizeof(Log::Mark), next)));
}

void lower(Lowering &lowering, trace::CloseOp op) {
  // An earlier round may have left more marks.
  Int next = lowering.emit.read(lowering.scalar(op.getLog()));
  note(lowering, op.getLog(), next, lowering.emit.i32(0), (next & (logBytes - 1)) > 0);
  noteMoment(lowering, op.getLog(), offsetof(Log, closed));
}

} // namespace

bool lowerProbe(Lowering &lowering, Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<trace::OpenOp, trace::MarkOp, trace::CloseOp>([&](auto probe) {
        lower(lowering, probe);
        return true;
      })
      .Default(false);
}

} // namespace raddle::lowering
