// Lets each thread keep its own part of a running sum, and adds the parts once, after the loop. The
// partial sums are a tile with one column for each thread along the axis.
//
//     for {                                     for {
//       total = total * decay + rowsum(p)   →     parts = parts * decay + sched.partial_reduce p
//     }                                         }
//                                               total = rowsum(parts)
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// `carried * f₁ * … + reduce`, where the loop makes no other use of any part.
struct RunningSum {
  SmallVector<arith::MulFOp> scalings;
  arith::AddFOp add;
  tile::ReduceOp reduce;
};

std::optional<RunningSum> matchRunningSum(scf::ForOp loop, BlockArgument carried) {
  RunningSum sum;
  auto onlyUser = [](Value value) { return soleUse(value) ? *value.user_begin() : nullptr; };
  Value value = carried;
  while (auto scaling = dyn_cast_if_present<arith::MulFOp>(onlyUser(value))) {
    sum.scalings.push_back(scaling);
    value = scaling;
  }
  sum.add = dyn_cast_if_present<arith::AddFOp>(onlyUser(value));
  if (!sum.add || !sum.add->hasOneUse() ||
      loop.getTiedLoopYieldedValue(carried)->get() != sum.add ||
      !matchPattern(loop.getTiedLoopInit(carried)->get(), m_AnyZeroFloat()))
    return std::nullopt;
  Value term = sum.add.getLhs() == value ? sum.add.getRhs() : sum.add.getLhs();
  sum.reduce = term.getDefiningOp<tile::ReduceOp>();
  if (!sum.reduce || sum.reduce.getKind() != tile::ReduceKind::Sum || !term.hasOneUse())
    return std::nullopt;
  return sum;
}

void defer(scf::ForOp loop, BlockArgument carried, RunningSum sum) {
  IRRewriter rewriter(sum.reduce);
  Location location = sum.reduce.getLoc();
  int64_t axis = sum.reduce.getAxis();
  remark(location, "defer_sums.on", "threads keep their own partial sums until the loop ends");
  Value parts = rewriter.replaceOpWithNewOp<PartialReduceOp>(sum.reduce, sum.reduce.getSource(),
                                                             axis, tile::ReduceKind::Sum, false);
  Type whole = carried.getType(), partial = parts.getType();

  carried.setType(partial);
  for (arith::MulFOp scaling : sum.scalings) {
    rewriter.setInsertionPoint(scaling);
    for (OpOperand &factor : scaling->getOpOperands())
      if (factor.get().getType() != partial)
        factor.set(tile::BroadcastOp::create(rewriter, location, partial, factor.get()));
    scaling.getResult().setType(partial);
  }
  sum.add.getResult().setType(partial);

  rewriter.setInsertionPoint(loop);
  loop.getTiedLoopInit(carried)->set(
      arith::ConstantOp::create(rewriter, location, rewriter.getZeroAttr(partial)));
  Value result = loop.getTiedLoopResult(carried);
  result.setType(partial);
  rewriter.setInsertionPointAfter(loop);
  auto total =
      tile::ReduceOp::create(rewriter, location, whole, result, axis, tile::ReduceKind::Sum);
  result.replaceAllUsesExcept(total, total);
}

} // namespace

LogicalResult deferSums(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.deferSums;
  bool found = false;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    for (BlockArgument carried : loop.getRegionIterArgs()) {
      std::optional<RunningSum> sum = matchRunningSum(loop, carried);
      found |= sum.has_value();
      if (sum && !knob.isPinnedOff())
        defer(loop, carried, *sum);
    }
  }
  if (found ? knob.isPinnedOff() : knob.isPinnedOn())
    return reportMissed(knob, kernel.getLoc(),
                        "no loop adds a reduction to a sum that starts at zero");
  return success();
}

} // namespace raddle
