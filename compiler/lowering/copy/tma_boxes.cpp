#include "compiler/lowering/copy/tma_boxes.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// More than any tile's extent.
constexpr int64_t beyondTile = int64_t{1} << 24;

} // namespace

Boxes::Boxes(Lowering &lowering, WindowOp window, const SharedLayout &layout, Direction direction)
    : lowering(lowering), emit(lowering.emit), window(window),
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
  findEdges(rowAxis, direction);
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

void Boxes::findEdges(std::optional<int64_t> rowAxis, Direction direction) {
  exists = lowering.parameters.hasElements(window.getArgument());
  auto rowsBefore = [&](Int edge) {
    Int start = lowering.integer(window.getOffsets()[*rowAxis]).i64();
    return clamp(edge - clamp(start, INT64_MIN / 2, INT64_MAX / 2), 0, beyondTile).i32();
  };
  if (rowAxis && direction == Direction::Store &&
      lowering.ranges.least(window.getOffsets()[*rowAxis]) < 0) {
    lower = rowsBefore(emit.i32(0));
    upper = emit.i32(beyondTile);
  }
  for (auto [axis, from, to] :
       llvm::zip(window.getBoundedAxes(), window.getLower(), window.getUpper())) {
    Int first = lowering.integer(from), end = lowering.integer(to);
    if (axis == rowAxis) {
      lower = rowsBefore(first);
      upper = rowsBefore(end);
    } else {
      Int index = lowering.integer(window.getOffsets()[axis]);
      exists = emit.both(exists, emit.both(index >= first, index < end));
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
    if (upper.value)
      rows.inside = emit.both(rows.inside, emit.both(first >= lower, first < upper));
    start(rows);
  };
  if (!upper.value || height == 1)
    return inOneBox();
  auto inParts = [&] {
    int64_t step = height > 2 * SharedLayout::rowsPerAtom ? SharedLayout::rowsPerAtom : 1;
    emit.forEach(first, first + height, emit.i32(step), [&](Int row) {
      emit.keepRolled();
      cover(row, step, start);
    });
  };
  auto cuts = [&](Int edge) { return emit.both(edge > first, edge < first + height); };
  emit.when(emit.make<LLVM::OrOp>(cuts(lower), cuts(upper)), inParts, inOneBox);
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
