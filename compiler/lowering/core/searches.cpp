// Searches of a range. The lanes of a warp test 32 indices at once, and an elected thread one.

#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {

using namespace sched;

namespace {

class Search {
public:
  Search(Lowering &lowering, Operation *op)
      : lowering(lowering), emit(lowering.emit), body(op->getRegion(0).front()),
        width(lowering.role.isOneThread ? 1 : warpSize) {
    bool isNarrow = llvm::all_of(op->getOperands(), [&](Value bound) {
      return lowering.ranges.within(bound, INT32_MIN / 2, INT32_MAX / 2 + 1);
    });
    auto sized = [&](Int bound) { return isNarrow ? bound.i32() : bound.i64(); };
    first = sized(lowering.integer(op->getOperand(0)));
    end = sized(lowering.integer(op->getOperand(1)));
  }

  /// A bit for each index from `base` on that the body takes.
  Int test(Int base) {
    Int index = width == 1 ? base : base + lowering.role.lane;
    // The body relies on its index being in range.
    Int inRange = max(min(index, end - 1), first);
    lowering.set(body.getArgument(0),
                 {emit.resize(inRange, lowering.registerType(body.getArgument(0)))});
    lowering.lowerBlock(body);
    Value taken = emit.both(index < end, lowering.scalar(body.getTerminator()->getOperand(0)));
    if (width == 1)
      return emit.wrap(emit.make<LLVM::ZExtOp>(emit.getI32Type(), taken));
    return emit.wrap(emit.make<NVVM::VoteSyncOp>(emit.getI32Type(), emit.i32(-1), taken,
                                                 NVVM::VoteSyncKind::ballot));
  }

  Lowering &lowering;
  Emitter &emit;
  Block &body;
  int64_t width;
  Int first, end;
};

} // namespace

void lower(Lowering &lowering, FindOp op) {
  Emitter &emit = lowering.emit;
  Search search(lowering, op);
  SmallVector<Value> last = emit.repeat({search.first, emit.i32(0)}, [&](ValueRange state) {
    Int base = emit.wrap(state[0]), taken = search.test(base), next = base + search.width;
    return std::pair(emit.both(taken == 0, next < search.end), SmallVector<Value>{next, taken});
  });
  Int taken = emit.wrap(last[1]);
  Int found = emit.wrap(last[0]) - search.width +
              emit.wrap(emit.make<LLVM::CountTrailingZerosOp>(taken, true));
  lowering.set(
      op, {emit.resize(emit.select(taken == 0, search.end, found), lowering.registerType(op))});
}

void lower(Lowering &lowering, CountOp op) {
  Emitter &emit = lowering.emit;
  Search search(lowering, op);
  SmallVector<Value> last =
      emit.repeat({search.first, search.first.like(0)}, [&](ValueRange state) {
        Int base = emit.wrap(state[0]), next = base + search.width;
        Int count =
            emit.wrap(state[1]) + emit.wrap(emit.make<LLVM::CtPopOp>(search.test(base).value));
        return std::pair(next < search.end, SmallVector<Value>{next, count});
      });
  lowering.set(op, {emit.resize(last[1], lowering.registerType(op))});
}

} // namespace raddle::lowering
