#include "dialects/tile/support.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::tile {
namespace {

/// The extent of [start, end) clamped to a parent's, if constants prove it.
int64_t windowExtent(int64_t parent, Value start, Value end) {
  std::optional<int64_t> low = getConstantIntValue(start), high = getConstantIntValue(end);
  if (ShapedType::isDynamic(parent) || !low || !high)
    return ShapedType::kDynamic;
  int64_t first = std::clamp<int64_t>(*low, 0, parent);
  return std::clamp(*high, first, parent) - first;
}

LogicalResult verifyAddress(Operation *op, ViewType view, ValueRange offsets,
                            ArrayRef<int64_t> axes) {
  if (std::ssize(offsets) != view.getRank())
    return op->emitOpError() << "needs an index for each of the view's " << view.getRank()
                             << " axes, but has " << offsets.size();
  for (int64_t axis : axes)
    if (failed(verifyAxis(op, axis, view.getRank())))
      return failure();
  if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
    return op->emitOpError() << "needs ascending axes, not [" << axes << "]";
  return success();
}

LogicalResult verifyAccess(Operation *op, ViewType view, ValueRange offsets, ArrayRef<int64_t> axes,
                           Type value) {
  if (failed(verifyAddress(op, view, offsets, axes)))
    return failure();
  if (shapeOf(value).size() != axes.size())
    return op->emitOpError() << "needs one view axis for each axis of " << value << ", but has "
                             << axes.size();
  if (getElementTypeOrSelf(value) != view.getElementType())
    return op->emitOpError() << "moves " << getElementTypeOrSelf(value) << ", but the view holds "
                             << view.getElementType();
  return success();
}

template <typename Op>
LogicalResult verifyWrite(Op op) {
  ViewType view = op.getTarget().getType();
  if (failed(verifyAccess(op, view, op.getOffsets(), op.getAxes(), op.getValue().getType())))
    return failure();
  if constexpr (requires { op.getAdd(); })
    if (op.getAdd() && !hasAtomicAdd(view.getElementType()))
      return op.emitOpError() << "has no atomic add of " << view.getElementType();
  BlockArgument root = rootOf(op.getTarget());
  auto kernel = root ? dyn_cast<KernelOp>(root.getOwner()->getParentOp()) : KernelOp();
  if (kernel && kernel.isReadOnly(root.getArgNumber()))
    return op.emitOpError() << "writes '" << kernel.getArgumentName(root.getArgNumber())
                            << "', which is read-only";
  return success();
}

template <typename Op>
LogicalResult verifyIndices(Op op, RankedTensorType tile) {
  if (failed(verifyAxis(op, op.getAlong(), tile.getRank())))
    return failure();
  Type wanted = valueType(tile.getDimSize(op.getAlong()), IntegerType::get(op.getContext(), 64));
  if (op.getIndices().getType() != wanted)
    return op.emitOpError() << "needs indices of " << wanted;
  return success();
}

} // namespace

bool hasAtomicAdd(Type element) {
  return !isNarrow(element) && !element.isInteger(1) && !element.isTF32();
}

bool hasAtomicFetch(Type element) {
  return hasAtomicAdd(element) && element.getIntOrFloatBitWidth() >= 32;
}

BlockArgument tensorAccessedBy(Operation *op) {
  SmallVector<MemoryEffects::EffectInstance, 1> effects;
  if (auto declared = dyn_cast<MemoryEffectOpInterface>(op))
    declared.getEffectsOnResource(GlobalResource::get(), effects);
  return effects.empty() ? nullptr : rootOf(effects.front().getValue());
}

bool writes(Operation *root, Value tensor) {
  return root
      ->walk([&](Operation *op) {
        return hasEffect<MemoryEffects::Write>(op) && tensorAccessedBy(op) == tensor
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

BlockArgument rootOf(Value view) {
  while (auto subview = view.getDefiningOp<SubviewOp>())
    view = subview.getSource();
  return dyn_cast<BlockArgument>(view);
}

bool isConstant(Value view) {
  BlockArgument root = rootOf(view);
  auto kernel = root ? dyn_cast<KernelOp>(root.getOwner()->getParentOp()) : KernelOp();
  return kernel && kernel.isConstant(root.getArgNumber());
}

void SubviewOp::build(OpBuilder &builder, OperationState &state, Value source, ValueRange starts,
                      ValueRange ends, ArrayRef<int64_t> axes) {
  auto parent = cast<ViewType>(source.getType());
  SmallVector<int64_t> shape;
  for (auto [axis, end] : llvm::zip(axes, ends))
    shape.push_back(windowExtent(parent.getShape()[axis], starts[axis], end));
  build(builder, state, ViewType::get(shape, parent.getElementType()), source, starts, ends, axes);
}

LogicalResult SubviewOp::verify() {
  ViewType parent = getSource().getType();
  if (failed(verifyAddress(*this, parent, getStarts(), getAxes())))
    return failure();
  if (getEnds().size() != getAxes().size() || getType().getRank() != std::ssize(getAxes()))
    return emitOpError() << "needs an end and a result axis for each of its " << getAxes().size()
                         << " kept axes";
  if (getType().getElementType() != parent.getElementType())
    return emitOpError("can't change the element type");
  for (auto [axis, end, extent] : llvm::zip(getAxes(), getEnds(), getType().getShape()))
    if (ShapedType::isStatic(extent) &&
        extent != windowExtent(parent.getShape()[axis], getStarts()[axis], end))
      return emitOpError() << "has bounds that don't prove the static extent " << extent;
  return success();
}

LogicalResult ExtentOp::verify() {
  return verifyAxis(*this, getAxis(), getSource().getType().getRank());
}

OpFoldResult ExtentOp::fold(FoldAdaptor) {
  int64_t extent = getSource().getType().getShape()[getAxis()];
  return ShapedType::isStatic(extent) ? IntegerAttr::get(getType(), extent) : OpFoldResult();
}

void ExtentOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), signedRange(0, maxExtent));
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getSource().getType(), getOffsets(), getAxes(), getType());
}

LogicalResult StoreOp::verify() { return verifyWrite(*this); }

LogicalResult GatherOp::verify() {
  return failure(
      failed(verifyAccess(*this, getSource().getType(), getOffsets(), getAxes(), getType())) ||
      failed(verifyIndices(*this, getType())));
}

LogicalResult ScatterOp::verify() {
  return failure(failed(verifyWrite(*this)) || failed(verifyIndices(*this, getValue().getType())));
}

LogicalResult FetchOp::verify() {
  if (!hasAtomicFetch(getType().getElementType()) || getType() != getValue().getType())
    return emitOpError() << "takes and gives one tile type of f32, i32, ui32 or i64";
  return failure(failed(verifyWrite(*this)) || failed(verifyIndices(*this, getType())));
}

OpFoldResult FreezeOp::fold(FoldAdaptor) {
  return uniformValueOf(getSource()) ? getSource() : OpFoldResult();
}

void FreezeOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  inferMovedRange(getResult(), operands, setRange);
}

} // namespace raddle::tile
