#include "compiler/passes/mma/tile_slicer.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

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
  WindowOp window =
      shiftWindow(builder, load.getLoc(), load.getWindowOp(), part.axis, part.begin, type);
  return LoadOp::create(builder, load.getLoc(), type, window);
}

Value sliceDot(OpBuilder &builder, tile::DotOp dot, Part part) {
  Value lhs = part.axis == 0 ? sliceOperand(builder, dot.getLhs(), part) : dot.getLhs();
  Value rhs = part.axis == 1 ? sliceOperand(builder, dot.getRhs(), part) : dot.getRhs();
  Value start = dot.getAcc() ? slice(builder, dot.getAcc(), part) : Value();
  return tile::DotOp::create(builder, dot.getLoc(), lhs, rhs, start, dot.getFast());
}

} // namespace

WindowOp shiftWindow(OpBuilder &builder, Location location, WindowOp whole, int64_t axis,
                     ScalarBuilder::Operand distance, RankedTensorType content) {
  int64_t tensorAxis = whole.getAxes()[axis];
  Value offset = ScalarBuilder(builder, location).add(whole.getOffsets()[tensorAxis], distance);
  auto window = cast<WindowOp>(builder.clone(*whole));
  window.getOffsetsMutable()[tensorAxis].set(offset);
  window.getResult().setType(builder.getType<WindowType>(content));
  return window;
}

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
  return clone(builder, op, type, operands)->getResult(0);
}

} // namespace raddle
