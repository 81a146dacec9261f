// Moves what is the same in every iteration out of its loop, loads included where that is free.
// `hoist-small-loads` does so again once tiles have layouts, for vectors of few registers.
//
//     for j in 0:n {                       %q = sched.load %window
//       %q = sched.load %window     →      for j in 0:n { dot(%q, k[j]) }
//       dot(%q, k[j]) }
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/passes/passes.h"

#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;

namespace raddle {
namespace {

/// No load faults, so one from a read-only tensor may leave its loop. That is free for a scalar,
/// and for an MMA's operand, which has a buffer anyway. Any other tile would tie up registers.
bool isWorthHoisting(Operation *op) {
  auto load = dyn_cast<sched::LoadOp>(op);
  if (!load)
    return isPure(op);
  auto tile = dyn_cast<RankedTensorType>(load.getType());
  return !isWritable(load.getWindowOp()) &&
         (!tile || (!tile.getElementType().isF32() && isOnlyMultiplied(load)));
}

void hoist(tile::KernelOp kernel, function_ref<bool(Operation *)> isWorthIt) {
  kernel.walk([&](scf::ForOp loop) {
    moveLoopInvariantCode(
        loop.getLoopRegions(),
        [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
        [&](Operation *op, Region *) { return isWorthIt(op); },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
}

} // namespace

LogicalResult hoistInvariants(tile::KernelOp kernel, const PassContext &context) {
  hoist(kernel, isWorthHoisting);
  return simplify(kernel, context);
}

/// Only its layout tells whether a vector takes each thread two registers or dozens.
LogicalResult hoistSmallLoads(tile::KernelOp kernel, const PassContext &context) {
  hoist(kernel, [&](Operation *op) {
    auto load = dyn_cast<sched::LoadOp>(op);
    return load && !isWritable(load.getWindowOp()) && sched::tileOf(load) &&
           sched::layoutOf(load).valueCount() <= context.target.heuristics.mostValuesInFlight;
  });
  return success();
}

} // namespace raddle
