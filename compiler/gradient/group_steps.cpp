// Joins the steps of a short, thin recurrence in groups. Its state is then taped once a group, and
// the reversal holds those in between in registers.
//
//     for j in 16 { s = f(s, x[j]) }     →     for j in 8 { s = f(f(s, x[2j]), x[2j + 1]) }
#include "compiler/analysis/folds.h"
#include "compiler/analysis/queries.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tape.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// More would halve the tape again, but the steps keep each other's tiles in registers and spill.
constexpr int64_t stepsInGroup = 2;

bool gainsByGroups(scf::ForOp loop) {
  // A group's states must fit the registers of one CTA.
  constexpr int64_t mostStateBits = 32 << 12;
  std::optional<int64_t> count = getConstantIntValue(loop.getUpperBound());
  auto isHeavy = [&](Operation *op) {
    return op != loop && isa<scf::ForOp, scf::IfOp, tile::DotOp, tile::DotScaledOp>(op);
  };
  return count > stepsInGroup && *count % stepsInGroup == 0 && !tile::continuationOf(loop) &&
         !containsOp(loop, isHeavy) && isThin(loop) && stateBitsOf(loop) <= mostStateBits &&
         llvm::errorToBool(foldsOf(loop, itemOf(blockOf(loop))).takeError());
}

void group(scf::ForOp loop) {
  TileBuilder builder = TileBuilder::before(loop);
  ScalarBuilder scalars = builder.scalars();
  LoopBuilder groups(builder, scalars.div(loop.getUpperBound(), stepsInGroup));
  SmallVector<Value> state = groups.carry(loop.getInitArgs());
  for (int64_t step : llvm::seq(stepsInGroup)) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(),
                scalars.add(scalars.mul(groups.index(), stepsInGroup), step));
    mapping.map(loop.getRegionIterArgs(), state);
    for (Operation &op : loop.getBody()->without_terminator())
      builder.clone(op, mapping);
    for (auto [variable, next] : llvm::zip(state, loop.getYieldedValues()))
      variable = mapping.lookupOrDefault(next);
  }
  loop->replaceAllUsesWith(groups.finish(state));
  loop.erase();
}

} // namespace

void groupSteps(tile::KernelOp kernel) {
  for (scf::ForOp loop : llvm::filter_to_vector(collect<scf::ForOp>(kernel), gainsByGroups))
    group(loop);
}

} // namespace raddle::gradient
