// Loads and stores that threads do themselves, as wide as the layout and the alignment allow.
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/copy/thread_window.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// The indices of a gather or a scatter, and the tile's axis that they stand for.
struct Picking {
  Value indices;
  int along = -1;
};

void forEachVector(Lowering &lowering, WindowOp window, Value tile, Picking picking, bool stores,
                   Access access) {
  if (!tileOf(tile)) {
    ThreadWindow place(lowering, window, {});
    return access(0, 1, place.address({}), place.contains({}));
  }
  const RegisterLayout &layout = layoutOf(tile);
  SmallVector<Int> thread = lowering.threadCoordinate(layout);
  std::optional<int> axis = contiguousAxis(window, lowering.options.tensors);
  int64_t length = 1;
  if (axis && axis != picking.along)
    length = stores ? storedVectorLength(window, lowering.options.tensors, layout.runLength(*axis))
                    : vectorLength(window, lowering.options.tensors, layout.runLength(*axis));
  Registers indices(layout.valueCount()), inside(layout.valueCount());
  if (picking.indices)
    std::tie(indices, inside) =
        std::pair(lowering.get(picking.indices), lowering.inside(tileOf(tile)));
  DenseMap<Value, std::optional<ThreadWindow>> places;
  for (int64_t first = 0; first < layout.valueCount(); first += length) {
    std::optional<ThreadWindow> &place = places[indices[first]];
    if (!place && picking.indices)
      place.emplace(
          lowering, window, thread,
          ThreadWindow::Pick{window.getAxes()[picking.along], lowering.emit.wrap(indices[first])});
    else if (!place)
      place.emplace(lowering, window, thread);
    Coordinate step = layout.valueCoordinate(first);
    if (picking.indices)
      step[picking.along] = 0;
    access(first, length, place->address(step),
           lowering.emit.both(inside[first], place->contains(step)));
  }
}

void loadInto(Lowering &lowering, Value result, WindowOp window, Picking picking,
              Space space = Space::Global) {
  Registers values;
  forEachVector(lowering, window, result, picking, /*stores=*/false,
                [&](int64_t, int64_t length, Int address, Value inside) {
                  values.append(loadElements(lowering.emit, address, window.getElementType(),
                                             length, inside, space));
                });
  lowering.set(result, values);
}

template <typename Op>
void storeFrom(Lowering &lowering, Op op, Picking picking, bool isPartial = false,
               Space space = Space::Global) {
  Emitter &emit = lowering.emit;
  WindowOp window = op.getWindowOp();
  Type element = window.getElementType();
  Registers values = lowering.get(op.getValue());
  if (element.isInteger(64))
    for (Value &value : values)
      value = emit.wrap(value).i64();
  Value isOwner =
      tileOf(op.getValue()) ? lowering.isOwner(layoutOf(op.getValue())) : lowering.role.thread == 0;
  auto store = [&](int64_t first, int64_t length, Int address, Value inside) {
    inside = isPartial ? inside : emit.both(isOwner, inside);
    if (!op.getAdd())
      return storeElements(emit, address, element, ArrayRef(values).slice(first, length), inside,
                           space);
    int64_t atOnce = element.isInteger() ? 1 : lowering.target.floatAtomicBytes / bytesOf(element);
    for (int64_t index = 0; index < length; index += atOnce)
      addElements(emit, address + index * bytesOf(element),
                  ArrayRef(values).slice(first + index, std::min(length, atOnce)), inside);
  };
  forEachVector(lowering, window, op.getValue(), picking, /*stores=*/true, store);
}

Space spaceOf(auto op) { return op.getTransient() ? Space::Transient : Space::Global; }

} // namespace

void lower(Lowering &lowering, LoadOp op) {
  loadInto(lowering, op, op.getWindowOp(), {}, spaceOf(op));
}

void lower(Lowering &lowering, StoreOp op) {
  storeFrom(lowering, op, {}, op.getPartial(), spaceOf(op));
}

void lower(Lowering &lowering, GatherOp op) {
  loadInto(lowering, op, op.getWindowOp(), {op.getIndices(), static_cast<int>(op.getAlong())});
}

void lower(Lowering &lowering, FetchOp op) {
  Emitter &emit = lowering.emit;
  const RegisterLayout &layout = layoutOf(op);
  Type element = op.getWindowOp().getElementType();
  Registers values = lowering.get(op.getValue());
  Value isOwner = lowering.isOwner(layout);
  int64_t copies = 0; // The bits of a lane's number that change none of its elements.
  for (int64_t bit = 1; bit < warpSize; bit *= 2)
    copies |= layout.threadCoordinate(bit) == layout.threadCoordinate(0) ? bit : 0;
  auto fetch = [&](int64_t first, int64_t length, Int address, Value inside) {
    for (auto [index, value] : llvm::enumerate(MutableArrayRef(values).slice(first, length)))
      value = fetchElement(emit, address + index * bytesOf(element), element, op.getKind(),
                           element.isInteger(64) ? emit.wrap(value).i64() : value,
                           emit.both(isOwner, inside), !op->use_empty());
  };
  forEachVector(lowering, op.getWindowOp(), op, {op.getIndices(), static_cast<int>(op.getAlong())},
                /*stores=*/false, fetch);
  for (Value &value : values)
    if (copies != 0 && !op->use_empty())
      value = emit.shuffle(NVVM::ShflKind::idx, value, lowering.role.lane & ~copies);
  lowering.set(op, values);
}

void lower(Lowering &lowering, ScatterOp op) {
  storeFrom(lowering, op, {op.getIndices(), static_cast<int>(op.getAlong())});
}

} // namespace raddle::lowering
