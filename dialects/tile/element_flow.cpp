#include "dialects/tile/element_flow.h"

using namespace mlir;

namespace raddle::tile {

bool rearranges(Operation *op) {
  return isa<BroadcastOp, PermuteOp, ReshapeOp, SliceOp, ShuffleOp, ExtractOp, ConcatOp,
             InterleaveOp>(op);
}

bool picksExtreme(Operation *op) {
  auto reduce = dyn_cast_if_present<ReduceOp>(op);
  return reduce && reduce.getKind() != ReduceKind::Sum;
}

bool isLogical(Operation *op) {
  return isa<arith::AndIOp, arith::OrIOp>(op) &&
         getElementTypeOrSelf(op->getResult(0)).isInteger(1);
}

SmallVector<Value> elementSourcesOf(Value value) {
  if (auto carried = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<scf::ForOp>(carried.getOwner()->getParentOp());
    OpResult result = loop ? loop.getTiedLoopResult(carried) : OpResult();
    return result ? SmallVector<Value>{result} : SmallVector<Value>();
  }
  Operation *op = value.getDefiningOp();
  unsigned number = cast<OpResult>(value).getResultNumber();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return {loop.getInitArgs()[number], loop.getYieldedValues()[number]};
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return {branch.thenYield().getOperand(number), branch.elseYield().getOperand(number)};
  if (auto custom = dyn_cast<CustomGradientOp>(op))
    return {custom.getValues()[number]};
  if (op->hasTrait<OpTrait::Elementwise>() || rearranges(op))
    return op->getOperands();
  return {};
}

} // namespace raddle::tile
