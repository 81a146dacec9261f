#include "compiler/passes/mma/tile_slicer.h"

#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

RankedTensorType typeOf(Value tile, Part part) {
  SmallVector<int64_t> shape(tileOf(tile).getShape());
  shape[part.axis] = part.extent;
  return tileOf(tile).clone(shape);
}

Value sliceLoad(OpBuilder builder, LoadOp load, Part part) {
  builder.setInsertionPoint(load);
  RankedTensorType type = typeOf(load, part);
  WindowOp whole = load.getWindowOp();
  int64_t axis = whole.getAxes()[part.axis];
  Value offset = ScalarBuilder(builder, load.getLoc()).add(whole.getOffsets()[axis], part.begin);
  auto window = cast<WindowOp>(builder.clone(*whole));
  window.getOffsetsMutable()[axis].set(offset);
  window.getResult().setType(builder.getType<WindowType>(type));
  return LoadOp::create(builder, load.getLoc(), type, window);
}

Value sliceDot(OpBuilder &builder, tile::DotOp dot, Part part) {
  Value lhs = part.axis == 0 ? sliceOperand(builder, dot.getLhs(), part) : dot.getLhs();
  Value rhs = part.axis == 1 ? sliceOperand(builder, dot.getRhs(), part) : dot.getRhs();
  Value start = dot.getAcc() ? slice(builder, dot.getAcc(), part) : Value();
  return tile::DotOp::create(builder, dot.getLoc(), lhs, rhs, start, dot.getFast());
}

} // namespace

Value sliceOperand(OpBuilder &builder, Value operand, Part part) {
  if (auto load = operand.getDefiningOp<LoadOp>())
    return sliceLoad(builder, load, part);
  if (auto permute = operand.getDefiningOp<tile::PermuteOp>()) {
    part.axis = permute.getOrder()[part.axis];
    return tile::PermuteOp::create(builder, permute.getLoc(),
                                   sliceOperand(builder, permute.getSource(), part),
                                   permute.getOrder());
  }
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(operand);
  RankedTensorType type = typeOf(operand, part);
  SmallVector<int64_t> offsets(type.getRank(), 0), strides(type.getRank(), 1);
  offsets[part.axis] = part.begin;
  return tile::SliceOp::create(builder, operand.getLoc(), type, operand, offsets, strides);
}

Value slice(OpBuilder &builder, Value tile, Part part) {
  if (!tileOf(tile) || tileOf(tile).getDimSize(part.axis) == 1)
    return tile;
  RankedTensorType type = typeOf(tile, part);
  Operation *op = tile.getDefiningOp();
  if (auto constant = dyn_cast_if_present<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        builder, op->getLoc(), cast<DenseElementsAttr>(constant.getValue()).resizeSplat(type));
  if (auto broadcast = dyn_cast_if_present<tile::BroadcastOp>(op))
    return tile::BroadcastOp::create(builder, op->getLoc(), type,
                                     slice(builder, broadcast.getSource(), part));
  if (auto concat = dyn_cast_if_present<tile::ConcatOp>(op);
      concat && std::cmp_equal(concat.getAxis(), part.axis)) {
    Value half = part.begin == 0 ? concat.getLhs() : concat.getRhs();
    if (half.getType() == type &&
        (part.begin == 0 || part.begin + part.extent == tileOf(tile).getDimSize(part.axis)))
      return half;
  }
  if (!op || !tile.hasOneUse() || op->getBlock() != builder.getBlock())
    return sliceOperand(builder, tile, part);
  if (auto dot = dyn_cast<tile::DotOp>(op))
    return sliceDot(builder, dot, part);
  if (!op->hasTrait<OpTrait::Elementwise>())
    return sliceOperand(builder, tile, part);

  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value operand) { return slice(builder, operand, part); });
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  return copy->getResult(0);
}

} // namespace raddle
