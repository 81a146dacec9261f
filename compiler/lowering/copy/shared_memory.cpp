// Tiles that threads write to shared memory and read from it.
#include "compiler/analysis/access.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/core/op_lowerings.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <map>
#include <numeric>

namespace raddle::lowering {
using namespace sched;
namespace {

/// How many of a thread's values one instruction moves. ptxas joins accesses of words by itself.
int64_t vectorLengthOf(RankedTensorType tile, Value start, ArrayRef<int64_t> strides) {
  const RegisterLayout &layout = layoutOf(tile);
  int axis = tile.getRank() - 1;
  if (bytesOf(tile.getElementType()) != 2 || strides[axis] != 1 ||
      layout.shape() != tile.getShape())
    return 1;
  int64_t length = std::gcd(layout.runLength(axis), SharedLayout::chunkBytes / 2);
  for (int64_t stride : strides.drop_back())
    length = std::gcd(length, stride);
  while (!isMultipleOf(start, length))
    length /= 2;
  return length;
}

void zeroPadding(Lowering &lowering, BufferType buffer, Int base) {
  Emitter &emit = lowering.emit;
  SharedLayout layout = buffer.getLayout();
  ArrayRef<int64_t> shape = buffer.getTile().getShape();
  auto zeroElement = [&](Int index) {
    Int row = index / layout.shape[1], column = index % layout.shape[1];
    Int offset = swizzled(layout, offsetAlong(layout, 0, row) + offsetAlong(layout, 1, column));
    store(emit, Space::Shared, lowering.sharedAddress(base + offset),
          emit.zero(emit.getIntegerType(8 * layout.elementBytes)),
          emit.make<LLVM::OrOp>(row >= shape[0], column >= shape[1]));
  };
  emit.forEach(lowering.role.thread, emit.i32(layout.shape[0] * layout.shape[1]),
               emit.i32(lowering.role.op.getReplicaThreads()), zeroElement);
}

/// Visits a warp's patches of 16 rows by 16 columns. Each lane gets the address of half a row.
void forEachMatrix(Lowering &lowering, RankedTensorType tile, const SharedLayout &layout, Int base,
                   Access access) {
  constexpr int64_t halfRow = 8;
  const RegisterLayout &registers = layoutOf(tile);
  SmallVector<Int> warp = lowering.threadCoordinate(registers, warpSize);
  Int row = warp[0] + lowering.role.lane % WarpRows::rows;
  Int column = warp[1] + lowering.role.lane / WarpRows::rows * halfRow;
  auto addressAt = [&](int64_t columnStep) {
    Int offset = offsetAlong(layout, 0, row) + offsetAlong(layout, 1, column + columnStep);
    return lowering.sharedAddress(base + swizzled(layout, offset));
  };
  // From the start of a slab, a step within it is an exclusive or, which needs no register.
  bool startsSlab = llvm::all_of(llvm::drop_begin(registers.threadDigits()), [&](Digit digit) {
    return digit.axis != 1 || digit.stride % layout.slabWidth() == 0;
  });
  for (int64_t first = 0; first < registers.valueCount(); first += halfRow) {
    Coordinate step = registers.valueCoordinate(first);
    int64_t inSlab = step[1] % layout.slabWidth();
    Int address = startsSlab ? (addressAt(0) ^ (inSlab * layout.elementBytes)) +
                                   layout.offsets(1)(step[1] - inSlab)
                             : addressAt(step[1]);
    access(first, halfRow, address + layout.offsets(0)(step[0]), {});
  }
}

/// How many of a tile's elements share each of its buffer's, along `axis` of the buffer.
int64_t packingAlong(RankedTensorType tile, const SharedLayout &layout, int axis) {
  return axis == layout.contiguousAxis ? placesPerByte(tile.getElementType()) : 1;
}

/// The addresses of a thread's elements in the buffer at `base`, by their steps from `start`.
/// The swizzle is linear over bits. So a step that carries into no bit of any thread's start costs
/// an immediate and at most one exclusive or, and a loop holds few addresses. Slabs are whole
/// atoms, so a step to another leaves the swizzle alone. With rows of 128 bytes, from an even row:
///
///     the next row     128 → swizzled 144 →  (start ^ 16) + 128
class ThreadAddresses {
public:
  /// A start is that of a thread of the layout, plus at most the step to one of `values`.
  ThreadAddresses(Lowering &lowering, RankedTensorType tile, const SharedLayout &layout, Int base,
                  ArrayRef<Int> start, ArrayRef<int64_t> values = {0})
      : emit(lowering.emit), tile(tile), layout(layout), start(start), startBits(tile.getRank(), 0),
        buffer(opaque(lowering.sharedAddress(base))) {
    const RegisterLayout &registers = layoutOf(tile);
    for (int64_t value : values) {
      Coordinate step = registers.valueCoordinate(value);
      for (int64_t thread : llvm::seq(registers.threadCount()))
        for (auto [axis, own] : llvm::enumerate(registers.threadCoordinate(thread)))
          startBits[axis] |= own + step[axis];
    }
  }

  Int at(const Coordinate &step) const {
    Coordinate carrying(step.size(), 0);
    int64_t distance = 0;
    for (auto [axis, length] : llvm::enumerate(step)) {
      if (length & startBits[axis])
        carrying[axis] = length;
      else
        distance +=
            layout.offsets(inBuffer(axis))(length / packing(axis) % layout.shape[inBuffer(axis)]);
    }
    Int offset = emit.i32(0);
    for (auto [axis, own] : llvm::enumerate(start))
      offset = offset + offsetAlong(layout, inBuffer(axis), (own + carrying[axis]) / packing(axis));
    distance = layout.swizzle()(distance);
    int64_t flips = distance & (layout.swizzleBytes - SharedLayout::chunkBytes);
    return buffer + opaque(swizzled(layout, offset) ^ flips) + (distance - flips);
  }

private:
  int inBuffer(size_t axis) const { return static_cast<int>(axis + 2 - tile.getRank()); }
  int64_t packing(size_t axis) const { return packingAlong(tile, layout, inBuffer(axis)); }

  /// LLVM would mix the terms, where ptxas can add a register, a uniform one and an immediate.
  Int opaque(Int term) const {
    return emit.wrap(emit.ptx("mov.b32 $0, $1;", emit.getI32Type(), term.value, Effects::None)[0]);
  }

  Emitter &emit;
  RankedTensorType tile;
  const SharedLayout &layout;
  SmallVector<Int> start;
  Coordinate startBits;
  Int buffer;
};

/// Loads narrow elements as matrices of 8 rows by 16 bytes, of which each lane gets a word.
SmallVector<Value> loadWords(Lowering &lowering, RankedTensorType tile, const SharedLayout &layout,
                             Int base) {
  constexpr int64_t rows = 8, matrices = 4;
  const RegisterLayout &registers = layoutOf(tile);
  int64_t run = registers.runLength(1);
  SmallVector<Int> start = lowering.threadCoordinate(registers, warpSize);
  Int lane = lowering.role.lane;
  start[0] = start[0] + lane % rows;
  for (auto [axis, coordinate] : llvm::enumerate(start))
    coordinate = coordinate + lane / rows % 2 * registers.valueCoordinate(run)[axis] +
                 lane / (2 * rows) * registers.valueCoordinate(2 * run)[axis];
  ThreadAddresses addresses(lowering, tile, layout, base, start, {0, run, 2 * run, 3 * run});
  SmallVector<Value> words;
  for (int64_t first = 0; first < registers.valueCount(); first += matrices * run)
    words.append(loadMatrices(lowering.emit, addresses.at(registers.valueCoordinate(first)),
                              /*transposed=*/false));
  return words;
}

/// Visits the runs of this thread's values that are neighbours in the buffer at `base` too.
void forEachRun(Lowering &lowering, RankedTensorType tile, const SharedLayout &layout, Int base,
                Access access) {
  const RegisterLayout &registers = layoutOf(tile);
  int64_t length = runLength(tile, layout);
  Registers inside = lowering.inside(tile);
  ThreadAddresses addresses(lowering, tile, layout, base, lowering.threadCoordinate(registers));
  for (int64_t first = 0; first < registers.valueCount(); first += length)
    access(first, length, addresses.at(registers.valueCoordinate(first)), inside[first]);
}

} // namespace

Int evaluate(const layout::Layout &layout, Int index) {
  Int offset = index.like(0);
  for (const layout::Layout &leaf : layout.leaves()) {
    offset = offset + index % leaf.extent() * leaf.stride();
    index = index / leaf.extent();
  }
  return offset;
}

Int offsetAlong(const SharedLayout &layout, int axis, Int coordinate) {
  return evaluate(layout.offsets(axis), coordinate);
}

Int swizzled(const SharedLayout &layout, Int offset) {
  layout::Swizzle swizzle = layout.swizzle();
  return offset ^
         ((offset >> swizzle.shift) & (((int64_t{1} << swizzle.bits) - 1) << swizzle.base));
}

void fenceAsyncProxy(Emitter &emit) {
  emit.make<NVVM::FenceProxyOp>(NVVM::ProxyKind::async_shared,
                                emit.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

SmallVector<Value> loadMatrices(Emitter &emit, Int address, bool transposed) {
  return emit.ptx(std::string("ldmatrix.sync.aligned.m8n8.x4") + (transposed ? ".trans" : "") +
                      ".shared.b16 {$0, $1, $2, $3}, [$4];",
                  SmallVector<Type>(4, emit.getI32Type()), address.value);
}

void storeMatrices(Emitter &emit, Int address, ArrayRef<Value> words, bool transposed) {
  emit.make<NVVM::StMatrixOp>(sharedPointerTo(emit, address), words,
                              transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
                              emit.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
                              NVVM::LdStMatrixEltType::B16);
}

void lower(Lowering &lowering, AllocOp op) {
  lowering.set(op, {lowering.role.replica * *op.getReplicaStride() + *op.getOffset()});
}

void lower(Lowering &lowering, SmemStoreOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType tile = op.getValue().getType();
  Int base = lowering.integer(op.getBuffer());
  Registers values = lowering.get(op.getValue());
  Value isOwner = lowering.isOwner(layoutOf(tile));
  SharedLayout layout = op.getBuffer().getType().getLayout();
  if (movesAsMatrices(tile, layout))
    emit.when(isOwner, [&] {
      forEachMatrix(
          lowering, tile, layout, base, [&](int64_t first, int64_t length, Int address, Value) {
            storeMatrices(emit, address, emit.pack(ArrayRef(values).slice(first, length)));
          });
    });
  else
    forEachRun(lowering, tile, layout, base,
               [&](int64_t first, int64_t length, Int address, Value inside) {
                 store(emit, Space::Shared, address, ArrayRef(values).slice(first, length),
                       emit.both(isOwner, inside));
               });
  if (op.getZeroed())
    zeroPadding(lowering, op.getBuffer().getType(), base);
  auto slot = op.getBuffer().getDefiningOp<SlotBufferOp>();
  if (!slot || !readerFences(slot.getChannelOp()))
    fenceAsyncProxy(emit);
}

void lower(Lowering &lowering, SmemLoadOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType tile = op.getType();
  Type element = tile.getElementType();
  SharedLayout layout = op.getBuffer().getType().getLayout();
  Int base = lowering.integer(op.getBuffer());
  Registers values;
  if (movesAsMatrices(tile, layout))
    forEachMatrix(lowering, tile, layout, base, [&](int64_t, int64_t, Int address, Value) {
      values.append(emit.unpack(loadMatrices(emit, address, /*transposed=*/false), element));
    });
  else if (movesAsWords(tile, layout))
    for (Value word : loadWords(lowering, tile, layout, base))
      values.append(tile::isPacked(element) ? emit.unpackHalfBytes(word, 8)
                                            : emit.unpack(word, storedType(element)));
  else
    forEachRun(lowering, tile, layout, base,
               [&](int64_t first, int64_t length, Int address, Value inside) {
                 int axis = tile.getRank() == 1 ? 0 : layout.contiguousAxis;
                 if (!tile::isPacked(element))
                   return values.append(
                       load(emit, Space::Shared, address, storedType(element), length, inside));
                 Int position = lowering.threadCoordinate(layoutOf(tile))[axis] +
                                layoutOf(tile).valueCoordinate(first)[axis];
                 values.append(
                     loadHalfBytes(emit, Space::Shared, address, position & 1, length, inside));
               });
  lowering.set(op, values);
}

void lower(Lowering &lowering, WriteOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType tile = op.getValue().getType();
  const RegisterLayout &layout = layoutOf(tile);
  int64_t bytes = bytesOf(tile.getElementType());
  Int position = lowering.integer(op.getStart()).i32();
  for (auto [coordinate, stride] : llvm::zip(lowering.threadCoordinate(layout), op.getStrides()))
    position = position + coordinate * stride;
  Int origin = lowering.sharedAddress(lowering.integer(op.getScratch()) + position * bytes);

  Registers inside = lowering.inside(tile);
  // Lanes may write the same word in one instruction, which saves a branch around it.
  Value isOwner = lowering.isOwner(layout, /*firstThread=*/warpSize);
  Registers values = lowering.get(op.getValue());
  for (Value &value : values)
    value = tile.getElementType().isInteger(64) ? emit.wrap(value).i64() : value;
  int64_t length = vectorLengthOf(tile, op.getStart(), op.getStrides());
  for (int64_t index = 0; index < std::ssize(values); index += length)
    store(emit, Space::Shared,
          origin + linearize(layout.valueCoordinate(index), op.getStrides()) * bytes,
          ArrayRef(values).slice(index, length), emit.both(isOwner, inside[index]));
}

void lower(Lowering &lowering, ReadOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType tile = op.getType();
  const RegisterLayout &layout = layoutOf(tile);
  SmallVector<Int> thread = lowering.threadCoordinate(layout);
  std::map<Coordinate, SmallVector<Value>> known;
  Registers values;
  int64_t length =
      op.getShuffle().empty() ? vectorLengthOf(tile, op.getStart(), op.getStrides()) : 1;
  for (int64_t index = 0; index < layout.valueCount(); index += length) {
    Coordinate step = layout.valueCoordinate(index);
    for (auto [distance, stride] : llvm::zip(step, op.getStrides()))
      distance = stride == 0 ? 0 : distance;
    SmallVector<Value> &vector = known[step];
    if (vector.empty()) {
      Int position = lowering.integer(op.getStart()).i32();
      for (auto [axis, stride] : llvm::enumerate(op.getStrides())) {
        // Padding repeats the last element, which keeps the address inside.
        Int coordinate = thread[axis] + step[axis];
        if (ArrayRef<int64_t> shuffle = op.getShuffle();
            !shuffle.empty() && std::cmp_equal(shuffle[0], axis)) {
          Int other = (coordinate & ~shuffle[1]) ^ shuffle[2];
          coordinate = emit.wrap(emit.select(other < tile.getDimSize(axis), other, coordinate));
        }
        bool isPadded = layout.shape()[axis] > tile.getDimSize(axis);
        position =
            position +
            (isPadded ? min(coordinate, emit.i32(tile.getDimSize(axis) - 1)) : coordinate) * stride;
      }
      Int offset = lowering.integer(op.getScratch()) + position * bytesOf(tile.getElementType());
      vector = load(emit, Space::Shared, lowering.sharedAddress(offset), lowering.registerType(op),
                    length, {});
    }
    values.append(vector);
  }
  lowering.set(op, values);
}

} // namespace raddle::lowering
