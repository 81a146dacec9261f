// Moves what is the same in every iteration out of its loop, loads included where that is free.
// `hoist-small-loads` does so again once tiles have layouts, for vectors of few registers.
// A mask's bound is regrouped first, so that its invariant terms leave as one sum.
// A scalar that all items of an inner range load alike moves to the range around it.
//
//     for j in 0:n {                       %q = sched.load %window
//       %q = sched.load %window     →      for j in 0:n { dot(%q, k[j]) }
//       dot(%q, k[j]) }
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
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

/// The terms would each keep registers throughout the loop.
void groupInvariantTerms(sched::MaskOp mask) {
  auto loop = mask->getParentOfType<scf::ForOp>();
  if (!loop || loop.isDefinedOutsideOfLoop(mask.getBound()))
    return;
  LinearForm fixed = *LinearForm::of(mask.getBound()), moving;
  for (auto [term, factor] : llvm::to_vector(fixed.terms))
    if (!loop.isDefinedOutsideOfLoop(term))
      moving.terms[term] = fixed.take(term);
  if (fixed.terms.size() < 2)
    return;
  OpBuilder builder(mask);
  Value start = fixed.build(builder, mask.getLoc()), step = moving.build(builder, mask.getLoc());
  mask.getBoundMutable().assign(builder.createOrFold<arith::AddIOp>(mask.getLoc(), step, start));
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

/// An outer level that loads its counts waits for memory anyway. A load whose address needs no
/// other load travels with those, where each work item would have to wait for it again.
void hoistToOuterLevel(tile::ParallelOp inner) {
  auto outer = dyn_cast<tile::ParallelOp>(inner->getParentOp());
  if (!outer || outer.getBody()->getOps<sched::LoadOp>().empty())
    return;
  OpBuilder builder = OpBuilder::atBlockBegin(outer.getBody());
  IRMapping mapping;
  mapping.map(outer.getIndices(), outer.getIndices());
  for (auto load : llvm::make_early_inc_range(inner.getBody()->getOps<sched::LoadOp>())) {
    if (sched::tileOf(load) || isWritable(load.getWindowOp()))
      continue;
    if (Value window = recompute(load.getWindow(), outer.getRegion(), builder, mapping)) {
      load.getWindowMutable().assign(window);
      load->moveBefore(&*builder.getInsertionPoint());
    }
  }
}

} // namespace

LogicalResult hoistInvariants(tile::KernelOp kernel, const PassContext &context) {
  hoist(kernel, isWorthHoisting);
  kernel.walk(groupInvariantTerms);
  hoist(kernel, isWorthHoisting);
  kernel.walk(hoistToOuterLevel);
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
