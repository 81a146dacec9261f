#include "compiler/lowering/copy/tma_boxes.h"

#include "compiler/analysis/linear_form.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// More than any tile's extent.
constexpr int64_t beyondTile = int64_t{1} << 24;

/// Whether `start` is `edge` and some terms that are never negative.
bool isAtOrPast(Value start, Value edge, Ranges &ranges) {
  LinearForm gap = *LinearForm::of(start);
  return gap.add(*LinearForm::of(edge), -1) && gap.constant >= 0 &&
         llvm::all_of(gap.terms, [&](auto term) {
           return term.second > 0 && term.second <= beyondTile &&
                  ranges.within(term.first, 0, INT32_MAX);
         });
}

} // namespace

Boxes::Boxes(Lowering &lowering, WindowOp window, const SharedLayout &layout, Direction direction)
    : lowering(lowering), emit(lowering.emit), window(window), direction(direction),
      map{.argument = static_cast<int32_t>(window.getArgument()),
          .swizzleBytes = static_cast<int32_t>(layout.swizzleBytes)} {
  ArrayRef<int64_t> axes = window.getAxes();
  bool isVector = axes.size() == 1;
  int64_t innerAxis = axes[isVector ? 0 : layout.contiguousAxis];
  std::optional<int64_t> rowAxis;
  if (!isVector)
    rowAxis = axes[layout.outerAxis()];

  addAxis(innerAxis, layout.slabWidth() * elementsPerByte(window));
  for (int64_t axis : llvm::reverse(llvm::seq<int64_t>(window.getOffsets().size()))) {
    if (axis == rowAxis)
      rowPosition = origin.size();
    if (axis != innerAxis)
      addAxis(axis, 1);
  }
  findEdges(rowAxis);
}

void Boxes::addAxis(int64_t axis, int64_t extent) {
  Value offset = window.getOffsets()[axis];
  Int start = lowering.integer(offset);
  // A coordinate in the map of a packed tensor counts bytes.
  if (origin.empty() && elementsPerByte(window) == 2)
    start = emit.wrap(emit.make<LLVM::AShrOp>(start, start.like(1)));
  // An index past 32 bits wraps to a negative one, which is outside too.
  origin.push_back(lowering.ranges.fitsI32(offset)
                       ? start.i32()
                       : clamp(start, INT32_MIN, int64_t{1} << 31).i32());
  map.axes.push_back(static_cast<int32_t>(axis));
  map.box.push_back(static_cast<int32_t>(extent));
}

void Boxes::findEdges(std::optional<int64_t> rowAxis) {
  exists = lowering.parameters.hasElements(window.getArgument());
  Value top = rowAxis ? window.getOffsets()[*rowAxis] : Value();
  // An edge lies in its tensor, so the distance to it fits 32 bits without a sign.
  auto rowsBefore = [&](Int edge) {
    Int start = clamp(lowering.integer(top), -beyondTile, INT32_MAX).i32();
    Value distance = emit.make<LLVM::SubOp>(max(edge, start), start);
    return emit.wrap(emit.make<LLVM::UMinOp>(distance, emit.i32(beyondTile)));
  };
  auto edgeAt = [&](Value bound) {
    Int edge = lowering.integer(bound);
    return (lowering.ranges.fitsI32(bound) ? edge : clamp(edge, INT32_MIN, INT32_MAX)).i32();
  };
  if (top && direction == Direction::Store && lowering.ranges.least(top) < 0)
    lower = rowsBefore(emit.i32(0));
  for (auto [axis, from, to] :
       llvm::zip(window.getBoundedAxes(), window.getLower(), window.getUpper())) {
    if (axis == rowAxis) {
      lower = isAtOrPast(top, from, lowering.ranges) ? Int() : rowsBefore(edgeAt(from));
      upper = rowsBefore(edgeAt(to));
    } else {
      Int index = lowering.integer(window.getOffsets()[axis]);
      exists = emit.both(exists,
                         emit.both(index >= lowering.integer(from), index < lowering.integer(to)));
    }
  }
}

Boxes::Rows Boxes::whole(Int first, int64_t height) {
  if (rowPosition)
    map.box[*rowPosition] = static_cast<int32_t>(height);
  return {lowering.parameters.tensorMap(map), first, exists, height};
}

Boxes::Rows Boxes::remainder(Int first, int64_t height) {
  llvm::SaveAndRestore shortened(map.remainderAxis, static_cast<int32_t>(*rowPosition));
  return whole(first, height);
}

void Boxes::cover(Int first, int64_t height, function_ref<void(const Rows &)> start) {
  auto inOneBox = [&] {
    Rows rows = whole(first, height);
    if (lower.value)
      rows.inside = emit.both(rows.inside, first >= lower);
    if (upper.value)
      rows.inside = emit.both(rows.inside, first < upper);
    start(rows);
  };
  if ((!lower.value && !upper.value) || height == 1)
    return inOneBox();
  auto inParts = [&] {
    int64_t step = height > 2 * SharedLayout::rowsPerAtom ? SharedLayout::rowsPerAtom : 1;
    // A load must fill the rows past the edge with zeros.
    Int end =
        direction == Direction::Store && upper.value ? min(first + height, upper) : first + height;
    emit.forEach(first, end, emit.i32(step), [&](Int row) {
      emit.keepRolled();
      cover(row, step, start);
    });
  };
  Value isCut;
  for (Int edge : {lower, upper})
    if (Value cuts = edge.value ? emit.both(edge > first, edge < first + height) : Value())
      isCut = isCut ? emit.make<LLVM::OrOp>(isCut, cuts) : cuts;
  emit.when(isCut, inParts, inOneBox);
}

SmallVector<Value> Boxes::coordinates(const Rows &rows, Int column) {
  SmallVector<Value> result(origin.begin(), origin.end());
  result[0] =
      emit.select(rows.inside, emit.make<LLVM::AddOp>(result[0], column), emit.i32(-beyondTile));
  if (rowPosition)
    result[*rowPosition] = emit.make<LLVM::AddOp>(result[*rowPosition], rows.first);
  return result;
}

} // namespace raddle::lowering
