// A mask that comes from data, such as each token's document, keeps most tiles whole. Whether it
// does takes a warp few instructions to tell, and it can tell while the product is still running.
// The comparisons and selections of each element then sit behind a branch.
//
//     s = where(doc[i] == doc[j], x, -inf)   →   whole = sched.warp_all doc[i] == doc[j]
//                                                s = whole ? x : where(doc[i] == doc[j], x, -inf)

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// Whether any op of `block` that `value` needs is one of `Ops`.
template <typename... Ops>
bool needsIn(Block *block, Value value) {
  llvm::SetVector<Value> needed;
  needed.insert(value);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *op = needed[next].getDefiningOp();
    if (!op || op->getBlock() != block)
      continue;
    if (isa<Ops...>(op))
      return true;
    needed.insert_range(inputsOf(op));
  }
  return false;
}

/// Whether a tile repeats a row, a column or a scalar.
bool isRepeated(Value tile) {
  auto reinterpret = tile.getDefiningOp<ReinterpretOp>();
  if (!reinterpret)
    return isa_and_present<tile::BroadcastOp, arith::ConstantOp>(tile.getDefiningOp());
  return tileOf(reinterpret.getSources().front()).getNumElements() < tileOf(tile).getNumElements();
}

/// Whether the extremes of a thread's few distinct values can show that `condition` is all true.
bool isQuickToTest(Value condition) {
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return condition.getDefiningOp<ReinterpretOp>() && isRepeated(condition);
  return comparison.getPredicate() != arith::CmpIPredicate::ne &&
         getElementTypeOrSelf(comparison.getLhs()).getIntOrFloatBitWidth() >= 32 &&
         llvm::all_of(comparison->getOperands(), isRepeated);
}

void collectConjuncts(Value condition, SmallVectorImpl<Value> &conjuncts) {
  auto both = condition.getDefiningOp<arith::AndIOp>();
  if (!both || !conjoinedMasks(condition).empty())
    return conjuncts.push_back(condition);
  for (Value part : both->getOperands())
    collectConjuncts(part, conjuncts);
}

void guard(arith::SelectOp select) {
  Block *body = select->getBlock();
  SmallVector<Value> conjuncts;
  collectConjuncts(select.getCondition(), conjuncts);
  auto isGuarded = [&](Value condition) {
    return isQuickToTest(condition) && needsIn<LoadOp, GatherOp, SmemLoadOp>(body, condition) &&
           !needsIn<AwaitOp, TmemLoadOp>(body, condition);
  };
  if (llvm::none_of(conjuncts, isGuarded))
    return;

  remark(select.getLoc(), "split_masks.by_vote",
         "a warp whose part is wholly visible skips the mask");
  ImplicitLocOpBuilder builder(select.getLoc(), select);
  Value kept = select.getTrueValue(), others;
  for (Value condition : conjuncts) {
    if (!isGuarded(condition)) {
      others = others ? arith::AndIOp::create(builder, others, condition) : condition;
      continue;
    }
    auto branch = scf::IfOp::create(
        builder, kept.getType(), WarpAllOp::create(builder, builder.getI1Type(), condition), true);
    builder.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(builder, kept);
    builder.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(
        builder,
        arith::SelectOp::create(builder, condition, kept, select.getFalseValue()).getResult());
    builder.setInsertionPoint(select);
    kept = branch.getResult(0);
  }
  if (others)
    kept = arith::SelectOp::create(builder, others, kept, select.getFalseValue());
  select.replaceAllUsesWith(kept);
}

} // namespace

LogicalResult guardDataMasks(tile::KernelOp kernel, const PassContext &context) {
  if (context.knobs.splitMasks.isPinnedOff())
    return success();
  for (arith::SelectOp select : collect<arith::SelectOp>(consumerOf(kernel)))
    if (isa<scf::ForOp, WarpRangeOp>(select->getParentOp()) && tileOf(select.getCondition()) &&
        getElementTypeOrSelf(select).isF32() &&
        layoutOf(select).valueCount() >= context.target.heuristics.substantialCycles &&
        needsIn<AwaitOp, TmemLoadOp>(select->getBlock(), select.getTrueValue()))
      guard(select);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
