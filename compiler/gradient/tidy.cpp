#include "compiler/gradient/tidy.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/cotangent.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Whether a mask hides only what a load has given as zeros.
bool repeatsBounds(arith::SelectOp select) {
  Value kept = select.getTrueValue();
  if (auto widening = kept.getDefiningOp<tile::CastOp>();
      widening && !tile::isNarrow(getElementTypeOrSelf(widening.getSource())))
    kept = widening.getSource();
  auto load = kept.getDefiningOp<tile::LoadOp>();
  if (!load || uniformFloatOf(select.getFalseValue()) != 0)
    return false;
  Conditions bounds = Condition::of(Address::of(load));
  return llvm::all_of(Condition::of(select.getCondition(), true),
                      [&](const Condition &each) { return llvm::is_contained(bounds, each); });
}

/// What the op's own folder misses.
Value simplified(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op); select && repeatsBounds(select))
    return select.getTrueValue();
  if (auto cast = dyn_cast<tile::CastOp>(op)) {
    auto widening = cast.getSource().getDefiningOp<tile::CastOp>();
    if (widening && isFloat(widening.getSource()) && getElementTypeOrSelf(widening).isF32() &&
        widening.getSource().getType() == cast.getType())
      return widening.getSource();
  }
  if (auto test = dyn_cast<arith::CmpFOp>(op)) {
    std::optional<double> lhs = uniformFloatOf(test.getLhs()), rhs = uniformFloatOf(test.getRhs());
    if (lhs && rhs)
      return TileBuilder::before(op).uniform(
          test.getType(),
          arith::applyCmpPredicate(test.getPredicate(), APFloat(*lhs), APFloat(*rhs)) ? 1 : 0);
  }
  return nullptr;
}

/// An integer's fold, such as that of `x - x`, may drop an operand that is outside.
void fold(Operation *op, bool isOnHost) {
  if (op->getNumResults() != 1 || op->getNumRegions() > 0 || op->hasTrait<OpTrait::ConstantLike>())
    return;
  Type element = getElementTypeOrSelf(op->getResult(0));
  SmallVector<Value> results;
  if (Value simpler = simplified(op))
    results.push_back(simpler);
  else if (isOnHost && isa<tile::FreezeOp>(op)) // The host loads nothing.
    results.push_back(op->getOperand(0));
  else if (isOnHost || element.isFloat() || element.isInteger(1))
    (void)OpBuilder(op).tryFold(op, results);
  if (!results.empty())
    op->replaceAllUsesWith(results);
}

void foldAndLift(tile::ParallelOp block) {
  Operation *first = &*hostBuilder(block->getParentOfType<tile::KernelOp>()).getInsertionPoint();
  auto isShared = [&](Value value) {
    return isa<tile::KernelOp>(value.getParentBlock()->getParentOp());
  };
  auto lift = [&](Operation *op) {
    bool lifts = op->getNumResults() == 1 && op->getResultTypes()[0].isInteger() &&
                 op->getNumRegions() == 0 && isPure(op) &&
                 llvm::all_of(op->getOperands(), isShared);
    if (lifts)
      op->moveBefore(first);
    return lifts;
  };
  for (Operation *op : collect<Operation *>(block))
    fold(op, lift(op));
}

/// Rebuilds a loop or a branch with just the results that are `live`.
void dropResults(Operation *op, const Slice &live) {
  llvm::BitVector dead(op->getNumResults());
  for (OpResult result : op->getResults())
    dead[result.getResultNumber()] = !live.contains(result);
  if (dead.none())
    return;
  for (Region &region : op->getRegions())
    region.front().getTerminator()->eraseOperands(dead);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    for (int position = dead.find_last(); position >= 0; position = dead.find_prev(position)) {
      loop.getRegionIterArg(position).dropAllUses();
      loop.getBody()->eraseArgument(position + 1);
      loop.getInitArgsMutable().erase(position);
    }
  OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                       op->getRegion(0).front().getTerminator()->getOperandTypes());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  auto kept = OpBuilder(op).create(state)->result_begin();
  for (OpResult result : op->getResults())
    dead[result.getResultNumber()] ? result.dropAllUses() : result.replaceAllUsesWith(*kept++);
  op->erase();
}

void prune(tile::ParallelOp block) {
  Slice live;
  block.walk([&](Operation *op) {
    if (isWrite(op) || isa<tile::ParallelOp, tile::CustomGradientOp, tile::GradientsOp>(op))
      live.add(op);
  });
  SmallVector<Operation *> structured;
  for (Operation *op : collect<Operation *>(block)) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      continue;
    if (!live.contains(op)) {
      op->dropAllUses();
      op->erase();
    } else if (isa<scf::ForOp, scf::IfOp>(op)) {
      structured.push_back(op);
    }
  }
  for (Operation *op : structured)
    dropResults(op, live);
}

} // namespace

void shareExpressions(Operation *root) {
  IRRewriter rewriter(root->getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
}

void foldAndPrune(tile::ParallelOp block) {
  foldAndLift(block);
  prune(block);
}

void tidy(tile::ParallelOp block) {
  foldAndPrune(block);
  shareExpressions(block->getParentOp());
}

void tidy(tile::KernelOp kernel) {
  auto blocks = llvm::to_vector(kernel.getOps<tile::ParallelOp>());
  for (Operation &op : llvm::make_early_inc_range(*kernel.getBody()))
    if (!blocks.empty() && !isa<tile::ParallelOp>(op) && blocks.front()->isBeforeInBlock(&op))
      op.moveBefore(blocks.front());
  llvm::for_each(blocks, foldAndPrune);
  shareExpressions(kernel);
  for (Operation &op : llvm::make_early_inc_range(*kernel.getBody()))
    fold(&op, /*isOnHost=*/true);
  shareExpressions(kernel);
}

void hoist(tile::ParallelOp block, function_ref<bool(Operation *)> isWorthIt) {
  auto isMovable = [&](Operation *op) {
    return isRead(op) ? !tile::writes(block, tile::tensorAccessedBy(op))
                      : op->getNumRegions() == 0 && op->getNumResults() == 1 && isPure(op);
  };
  block.walk([&](scf::ForOp loop) {
    moveLoopInvariantCode(
        loop.getLoopRegions(),
        [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
        [&](Operation *op, Region *) { return isMovable(op) && isWorthIt(op); },
        [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
  });
}

OpOperand &countOf(Value index) {
  Operation *owner = index.getParentBlock()->getParentOp();
  auto loop = dyn_cast<scf::ForOp>(owner);
  return loop ? loop.getUpperBoundMutable()
              : owner->getOpOperand(cast<BlockArgument>(index).getArgNumber());
}

TileBuilder hostBuilder(tile::KernelOp kernel) {
  Block *body = kernel.getBody();
  return {kernel.getLoc(), body, llvm::find_if(*body, llvm::IsaPred<tile::ParallelOp>)};
}

} // namespace raddle::gradient
