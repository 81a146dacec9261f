#include "dialects/tile/support.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle::tile {
namespace {

/// Moving the elements of a uniform constant gives another.
OpFoldResult foldUniform(Type type, Attribute source) {
  TypedAttr scalar = uniformValue(source);
  return scalar ? uniformConstant(type, scalar) : OpFoldResult();
}

/// Folds an op that its source's and result's types describe in full, so that two in a row are one.
template <typename Op>
OpFoldResult foldChain(Op op, Attribute source) {
  if (op.getSource().getType() == op.getType())
    return op.getSource();
  if (auto inner = op.getSource().template getDefiningOp<Op>()) {
    if (inner.getSource().getType() == op.getType())
      return inner.getSource();
    op.getSourceMutable().assign(inner.getSource());
    return op.getResult();
  }
  return foldUniform(op.getType(), source);
}

} // namespace

void inferMovedRange(Value result, ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  if (!getElementTypeOrSelf(result).isInteger())
    return;
  ConstantIntRanges range = operands.front();
  for (const ConstantIntRanges &other : operands.drop_front())
    range = range.rangeUnion(other);
  setRange(result, range);
}

LogicalResult IotaOp::verify() {
  if (!getType().getElementType().isInteger(64))
    return emitOpError() << "gives i64, not " << getType().getElementType();
  return verifyAxis(*this, getAxis(), getType().getRank());
}

void IotaOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), signedRange(0, getType().getDimSize(getAxis()) - 1));
}

LogicalResult BroadcastOp::verify() {
  ArrayRef<int64_t> from = shapeOf(getSource().getType()), to = getType().getShape();
  if (!from.empty() && from.size() != to.size())
    return emitOpError() << "can't change the rank from " << from.size() << " to " << to.size();
  for (auto [before, after] : llvm::zip(from, to))
    if (before != 1 && before != after)
      return emitOpError() << "repeats only axes of extent 1, not " << before << " to " << after;
  return success();
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  return foldChain(*this, adaptor.getSource());
}

void PermuteOp::build(OpBuilder &builder, OperationState &state, Value source,
                      ArrayRef<int64_t> order) {
  SmallVector<int64_t> shape = applyPermutation(shapeOf(source.getType()), order);
  build(builder, state, valueType(shape, getElementTypeOrSelf(source)), source, order);
}

LogicalResult PermuteOp::verify() {
  ArrayRef<int64_t> shape = getSource().getType().getShape();
  if (getOrder().size() != shape.size() || !isPermutationVector(getOrder()))
    return emitOpError() << "must list each of " << shape.size() << " axes once, not ["
                         << getOrder() << "]";
  return verifyResultShape(*this, applyPermutation(shape, getOrder()));
}

OpFoldResult PermuteOp::fold(FoldAdaptor adaptor) {
  auto inner = getSource().getDefiningOp<PermuteOp>();
  if (inner) {
    setOrder(applyPermutation(inner.getOrder(), getOrder()));
    getSourceMutable().assign(inner.getSource());
  }
  if (isIdentityPermutation(getOrder()) && getSource().getType() == getType())
    return getSource();
  return inner ? getResult() : foldUniform(getType(), adaptor.getSource());
}

LogicalResult ReshapeOp::verify() {
  int64_t before = getSource().getType().getNumElements(), after = getType().getNumElements();
  if (before != after)
    return emitOpError() << "can't turn " << before << " elements into " << after;
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor adaptor) { return foldChain(*this, adaptor.getSource()); }

LogicalResult SliceOp::verify() {
  ArrayRef<int64_t> from = getSource().getType().getShape(), to = getType().getShape();
  if (!llvm::all_equal({from.size(), to.size(), getOffsets().size(), getStrides().size()}))
    return emitOpError() << "needs an offset, a stride and a result axis for each of "
                         << from.size() << " axes";
  for (auto [axis, size, count, offset, stride] :
       llvm::enumerate(from, to, getOffsets(), getStrides())) {
    if (stride < 1)
      return emitOpError() << "needs positive strides, not " << stride;
    if (offset < 0 || offset >= size || count - 1 > (size - 1 - offset) / stride)
      return emitOpError() << "reaches outside its source along axis " << axis;
  }
  return success();
}

OpFoldResult SliceOp::fold(FoldAdaptor adaptor) {
  if (getSource().getType() == getType())
    return getSource();
  return foldUniform(getType(), adaptor.getSource());
}

LogicalResult ShuffleOp::verify() {
  if ((getClear() | getFlip()) >= 2 * maxTileElements)
    return emitOpError("changes bits that no index into a tile has");
  return failure(failed(verifyAxis(*this, getAxis(), getType().getRank())) ||
                 failed(verifyResultShape(*this, getSource().getType().getShape())));
}

LogicalResult ExtractOp::verify() {
  if (getSource().getType().getNumElements() != 1)
    return emitOpError() << "needs a tile of one element, not " << getSource().getType();
  return success();
}

OpFoldResult ExtractOp::fold(FoldAdaptor adaptor) {
  auto repeated = getSource().getDefiningOp<BroadcastOp>();
  if (repeated && repeated.getSource().getType() == getType())
    return repeated.getSource();
  return foldUniform(getType(), adaptor.getSource());
}

void ConcatOp::build(OpBuilder &builder, OperationState &state, Value lhs, Value rhs,
                     int64_t axis) {
  SmallVector<int64_t> shape(shapeOf(lhs.getType()));
  shape[axis] += shapeOf(rhs.getType())[axis];
  build(builder, state, valueType(shape, getElementTypeOrSelf(lhs)), lhs, rhs, axis);
}

LogicalResult ConcatOp::verify() {
  SmallVector<int64_t> shape(getLhs().getType().getShape());
  ArrayRef<int64_t> other = getRhs().getType().getShape();
  if (failed(verifyAxis(*this, getAxis(), std::ssize(shape))))
    return failure();
  if (shape.size() == other.size())
    shape[getAxis()] = other[getAxis()];
  if (ArrayRef(shape) != other)
    return emitOpError() << "needs tiles that differ only along axis " << getAxis();
  shape[getAxis()] += getLhs().getType().getDimSize(getAxis());
  return verifyResultShape(*this, shape);
}

void InterleaveOp::build(OpBuilder &builder, OperationState &state, Value lhs, Value rhs) {
  SmallVector<int64_t> shape(shapeOf(lhs.getType()));
  shape.back() *= 2;
  build(builder, state, valueType(shape, getElementTypeOrSelf(lhs)), lhs, rhs);
}

LogicalResult InterleaveOp::verify() {
  SmallVector<int64_t> shape(getLhs().getType().getShape());
  if (ArrayRef(shape) != getRhs().getType().getShape())
    return emitOpError("needs tiles of one shape");
  shape.back() *= 2;
  return verifyResultShape(*this, shape);
}

} // namespace raddle::tile
