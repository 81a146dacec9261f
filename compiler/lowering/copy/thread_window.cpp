#include "compiler/lowering/copy/thread_window.h"

#include "compiler/lowering/copy/memory_access.h"

namespace raddle::lowering {

using namespace sched;

namespace {

/// Whether a window is used both before and after a loop, as that of a carried state is.
bool isUsedAroundLoop(WindowOp window) {
  if (window->hasOneUse())
    return false;
  bool isUsed = false, isPastLoop = false;
  for (Operation &op : *window->getBlock()) {
    if (llvm::is_contained(op.getOperands(), window.getResult())) {
      if (isPastLoop)
        return true;
      isUsed = true;
    }
    isPastLoop |= isUsed && isa<AnyLoop>(op);
  }
  return false;
}

/// An address outside the tensor may wrap; it is never used.
template <typename Op>
Int wrapping(Int lhs, Int rhs) {
  return lhs.emitter->wrap(lhs.emitter->make<Op>(lhs, rhs));
}

} // namespace

ThreadWindow::ThreadWindow(Lowering &lowering, WindowOp window, ArrayRef<Int> coordinate,
                           ArrayRef<Pick> picks)
    : lowering(lowering), emit(lowering.emit), window(window), axes(window.getAxes().size()),
      origin(wrapping<LLVM::MulOp>(lowering.parameters.address(window.getArgument()),
                                   emit.i64(placesPerByte(window.getElementType())))) {
  for (auto [axis, source] : llvm::enumerate(window.getOffsets())) {
    const int64_t *kept = llvm::find(window.getAxes(), static_cast<int64_t>(axis));
    const Pick *pick = std::ranges::find(picks, static_cast<int64_t>(axis), &Pick::axis);
    bool isKept = kept != window.getAxes().end(), isPicked = pick != picks.end();
    size_t tileAxis = kept - window.getAxes().begin();
    Int position = isKept && !isPicked ? coordinate[tileAxis] : emit.i32(0);
    Int offset = lowering.integer(source).i64(), stride = strideBytes(axis);
    if (isPicked)
      offset = wrapping<LLVM::AddOp>(offset, pick->index.i64());
    origin = wrapping<LLVM::AddOp>(
        origin, wrapping<LLVM::MulOp>(wrapping<LLVM::AddOp>(offset, position.i64()), stride));

    auto [lower, upper] = edges(axis);
    if (isPicked && !lower.value)
      lower = emit.i32(0);
    if (!isKept || isPicked) {
      // ptxas repeats the check for each access, so it stays in 32 bits if it can.
      Int index = isPicked ? offset : lowering.integer(source);
      droppedInside = emit.both(droppedInside,
                                emit.both(lower.value ? index >= lower : Value(), index < upper));
      if (isKept)
        axes[tileAxis] = {stride};
      continue;
    }
    // Edges are measured from the window's start, where they fit 32 bits.
    if (!lowering.ranges.within(source, INT64_MIN / 2, INT64_MAX / 2))
      offset = clamp(offset, INT64_MIN / 2, INT64_MAX / 2);
    auto fromThread = [&](Int edge) {
      return clamp(edge - offset, 0, window.getSpan(axis)).i32() - position;
    };
    axes[tileAxis] = {stride, lower.value ? fromThread(lower) : Int(), fromThread(upper)};
  }
}

Value ThreadWindow::containsAlong(int axis, int64_t step) {
  auto [stride, lower, upper] = axes[axis];
  return emit.both(lower.value ? lower <= step : Value(), upper.value ? upper > step : Value());
}

Value ThreadWindow::containsAcross(int axis, ArrayRef<int64_t> step) {
  Value predicate = droppedInside;
  for (auto [other, distance] : llvm::enumerate(step))
    if (std::cmp_not_equal(other, axis))
      predicate = emit.both(predicate, containsAlong(other, distance));
  return predicate;
}

Value ThreadWindow::contains(ArrayRef<int64_t> step) { return containsAcross(-1, step); }

Int ThreadWindow::address(ArrayRef<int64_t> step) {
  Int sum = origin;
  for (auto [axis, distance] : llvm::zip(axes, step))
    sum = wrapping<LLVM::AddOp>(sum, wrapping<LLVM::MulOp>(axis.stride, emit.i64(distance)));
  return sum;
}

Int ThreadWindow::strideBytes(size_t axis) {
  Int bytes = emit.i64(bytesOf(window.getElementType()));
  if (std::cmp_equal(axis, lowering.options.tensors[window.getArgument()].unitAxis))
    return bytes;
  Value stride = lowering.parameters.stride(window.getArgument(), axis).i64();
  // LLVM would share the addresses, which then take registers from the whole loop.
  if (isUsedAroundLoop(window))
    stride = emit.ptx("mov.b64 $0, $1;", stride.getType(), stride).front();
  return wrapping<LLVM::MulOp>(emit.wrap(stride), bytes);
}

std::pair<Int, Int> ThreadWindow::edges(size_t axis) {
  for (auto [bounded, lower, upper] :
       llvm::zip(window.getBoundedAxes(), window.getLower(), window.getUpper()))
    if (std::cmp_equal(bounded, axis))
      return {lowering.integer(lower), lowering.integer(upper)};
  int64_t extent = cast<tile::ViewType>(window.getTensor().getType()).getShape()[axis];
  return {lowering.ranges.least(window.getOffsets()[axis]) < 0 ? emit.i32(0) : Int(),
          ShapedType::isDynamic(extent) ? lowering.parameters.extent(window.getArgument(), axis)
                                        : emit.i32(extent)};
}

} // namespace raddle::lowering
