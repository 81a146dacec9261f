// Loads and stores that threads do themselves, as wide as the layout and the alignment allow.
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// The chunks that a thread loads before it stores any: as many as the producer's registers hold.
constexpr int64_t vectorChunksInFlight = 4;
constexpr int64_t elementChunksInFlight = 2;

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

/// A window as one thread sees it, from its own coordinate in the tile.
class ThreadWindow {
public:
  /// Along the tile's axis `along`, if any, it sees only the one position `index`.
  ThreadWindow(Lowering &lowering, WindowOp window, ArrayRef<Int> coordinate, int along = -1,
               Int index = {})
      : lowering(lowering), emit(lowering.emit), window(window), axes(window.getAxes().size()),
        origin(wrapping<LLVM::MulOp>(lowering.parameters.address(window.getArgument()),
                                     emit.i64(placesPerByte(window.getElementType())))) {
    for (auto [axis, source] : llvm::enumerate(window.getOffsets())) {
      const int64_t *kept = llvm::find(window.getAxes(), static_cast<int64_t>(axis));
      bool isKept = kept != window.getAxes().end();
      size_t tileAxis = kept - window.getAxes().begin();
      bool isPicked = isKept && std::cmp_equal(tileAxis, along);
      Int position = isKept && !isPicked ? coordinate[tileAxis] : emit.i32(0);
      Int offset = lowering.integer(source).i64(), stride = strideBytes(axis);
      if (isPicked)
        offset = wrapping<LLVM::AddOp>(offset, index.i64());
      origin = wrapping<LLVM::AddOp>(
          origin, wrapping<LLVM::MulOp>(wrapping<LLVM::AddOp>(offset, position.i64()), stride));

      auto [lower, upper] = edges(axis);
      if (!isKept) {
        // A scalar often decides control flow, so its check stays in 32 bits if it can.
        Int index = axes.empty() ? lowering.integer(source) : offset;
        droppedInside = emit.both(droppedInside,
                                  emit.both(lower.value ? index >= lower : Value(), index < upper));
        continue;
      }
      if (isPicked && !lower.value)
        lower = emit.i32(0);
      // Edges are measured from the window's start, where they fit 32 bits.
      if (isPicked || !lowering.ranges.within(source, INT64_MIN / 2, INT64_MAX / 2))
        offset = clamp(offset, INT64_MIN / 2, INT64_MAX / 2);
      auto fromThread = [&](Int edge) {
        return clamp(edge - offset, 0, window.getSpan(axis)).i32() - position;
      };
      axes[tileAxis] = {stride, lower.value ? fromThread(lower) : Int(), fromThread(upper)};
    }
  }

  /// Of the element that is `step` from the thread's coordinate. Padding is outside.
  Value contains(ArrayRef<int64_t> step) {
    Value predicate = droppedInside;
    for (auto [axis, distance] : llvm::zip(axes, step))
      predicate = emit.both(predicate, axis.contains(emit, distance));
    return predicate;
  }

  Int address(ArrayRef<int64_t> step) {
    Int sum = origin;
    for (auto [axis, distance] : llvm::zip(axes, step))
      sum = wrapping<LLVM::AddOp>(sum, wrapping<LLVM::MulOp>(axis.stride, emit.i64(distance)));
    return sum;
  }

private:
  struct Axis {
    Int stride, lower, upper;

    Value contains(Emitter &emit, int64_t step) const {
      return emit.both(lower.value ? lower <= step : Value(), upper > step);
    }
  };

  /// An address outside the tensor may wrap; it is never used.
  template <typename Op>
  Int wrapping(Int lhs, Int rhs) {
    return emit.wrap(emit.make<Op>(lhs, rhs));
  }

  Int strideBytes(size_t axis) {
    Int bytes = emit.i64(bytesOf(window.getElementType()));
    if (std::cmp_equal(axis, lowering.options.tensors[window.getArgument()].unitAxis))
      return bytes;
    Value stride = lowering.parameters.stride(window.getArgument(), axis).i64();
    // LLVM would share the addresses, which then take registers from the whole loop.
    if (isUsedAroundLoop(window))
      stride = emit.ptx("mov.b64 $0, $1;", stride.getType(), stride).front();
    return wrapping<LLVM::MulOp>(emit.wrap(stride), bytes);
  }

  /// The lower edge is null where the window can't start before it.
  std::pair<Int, Int> edges(size_t axis) {
    for (auto [bounded, lower, upper] :
         llvm::zip(window.getBoundedAxes(), window.getLower(), window.getUpper()))
      if (std::cmp_equal(bounded, axis))
        return {lowering.integer(lower), lowering.integer(upper)};
    int64_t extent = cast<tile::ViewType>(window.getTensor().getType()).getShape()[axis];
    return {lowering.ranges.least(window.getOffsets()[axis]) < 0 ? emit.i32(0) : Int(),
            ShapedType::isDynamic(extent) ? lowering.parameters.extent(window.getArgument(), axis)
                                          : emit.i32(extent)};
  }

  Lowering &lowering;
  Emitter &emit;
  WindowOp window;
  SmallVector<Axis> axes;
  Int origin;
  Value droppedInside;
};

/// The indices of a gather or a scatter, and the tile's axis that they stand for.
struct Picking {
  Value indices;
  int along = -1;
};

void forEachVector(Lowering &lowering, WindowOp window, Value tile, Picking picking,
                   Access access) {
  if (!tileOf(tile)) {
    ThreadWindow place(lowering, window, {});
    return access(0, 1, place.address({}), place.contains({}));
  }
  const RegisterLayout &layout = layoutOf(tile);
  SmallVector<Int> thread = lowering.threadCoordinate(layout);
  std::optional<int> axis = contiguousAxis(window, lowering.options.tensors);
  int64_t length = axis && axis != picking.along
                       ? vectorLength(window, lowering.options.tensors, layout.runLength(*axis))
                       : 1;
  Registers indices(layout.valueCount()), inside(layout.valueCount());
  if (picking.indices)
    std::tie(indices, inside) =
        std::pair(lowering.get(picking.indices), lowering.inside(tileOf(tile)));
  DenseMap<Value, std::optional<ThreadWindow>> places;
  for (int64_t first = 0; first < layout.valueCount(); first += length) {
    std::optional<ThreadWindow> &place = places[indices[first]];
    if (!place)
      place.emplace(lowering, window, thread, picking.along, lowering.emit.wrap(indices[first]));
    Coordinate step = layout.valueCoordinate(first);
    if (picking.indices)
      step[picking.along] = 0;
    access(first, length, place->address(step),
           lowering.emit.both(inside[first], place->contains(step)));
  }
}

void loadInto(Lowering &lowering, Value result, WindowOp window, Picking picking) {
  Registers values;
  forEachVector(lowering, window, result, picking,
                [&](int64_t, int64_t length, Int address, Value inside) {
                  values.append(loadElements(lowering.emit, address, window.getElementType(),
                                             length, inside));
                });
  lowering.set(result, values);
}

template <typename Op>
void storeFrom(Lowering &lowering, Op op, Picking picking) {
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
    inside = emit.both(isOwner, inside);
    if (!op.getAdd())
      return storeElements(emit, address, element, ArrayRef(values).slice(first, length), inside);
    for (int64_t index : llvm::seq(length))
      addElement(emit, address + index * bytesOf(element), values[first + index], inside);
  };
  forEachVector(lowering, window, op.getValue(), picking, store);
}

} // namespace

void lower(Lowering &lowering, LoadOp op) { loadInto(lowering, op, op.getWindowOp(), {}); }
void lower(Lowering &lowering, StoreOp op) { storeFrom(lowering, op, {}); }

void lower(Lowering &lowering, GatherOp op) {
  loadInto(lowering, op, op.getWindowOp(), {op.getIndices(), static_cast<int>(op.getAlong())});
}

void lower(Lowering &lowering, ScatterOp op) {
  storeFrom(lowering, op, {op.getIndices(), static_cast<int>(op.getAlong())});
}

void copyByThreads(Lowering &lowering, CopyOp copy, Int offset) {
  Emitter &emit = lowering.emit;
  WindowOp window = copy.getWindowOp();
  SharedLayout layout = copy.getBufferType().getLayout();
  int inner = layout.contiguousAxis, outer = layout.outerAxis();
  int64_t chunk = SharedLayout::chunkBytes / layout.elementBytes,
          chunksPerRow = layout.shape[inner] / chunk;
  int64_t length = vectorLength(copy, lowering.options.tensors);

  // A thread loads several chunks before it stores one, so that their latencies overlap.
  int64_t threads = warpsAt(copy) * warpSize, chunks = layout.shape[outer] * chunksPerRow;
  int64_t batch = std::min(llvm::divideCeilSigned(chunks, threads),
                           length == chunk ? vectorChunksInFlight : elementChunksInFlight);
  auto copyBatch = [&](Int first) {
    SmallVector<std::tuple<Int, SmallVector<Value>, Value>> loaded;
    for (int64_t ordinal : llvm::seq(batch)) {
      Int index = first + ordinal * threads;
      SmallVector<Int> coordinate(2);
      coordinate[inner] = index % chunksPerRow * chunk;
      coordinate[outer] = index / chunksPerRow;
      ThreadWindow place(lowering, window, coordinate);
      SmallVector<Value> elements;
      for (Coordinate step(2, 0); step[inner] < chunk; step[inner] += length)
        elements.append(loadElements(emit, place.address(step), window.getElementType(), length,
                                     place.contains(step)));
      SmallVector<Value> ordered(elements.size());
      for (auto [position, element] : llvm::enumerate(elements))
        ordered[layout.offsets(inner)(position) / layout.elementBytes] = element;
      Int within = offsetAlong(layout, 0, coordinate[0]) + offsetAlong(layout, 1, coordinate[1]);
      loaded.emplace_back(within, ordered,
                          chunks % (batch * threads) == 0 ? Value() : index < chunks);
    }
    for (auto &[within, elements, exists] : loaded)
      store(emit, Space::Shared, lowering.sharedAddress(offset + swizzled(layout, within)),
            elements, exists);
  };
  emit.forEach(lowering.role.thread, emit.i32(chunks), emit.i32(batch * threads), copyBatch);
}

} // namespace raddle::lowering
