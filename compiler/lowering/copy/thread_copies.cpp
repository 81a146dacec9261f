// Copies from global to shared memory through the registers, for rows that neither TMA nor cp.async
// can address. A thread loads several chunks of 16 bytes before it stores one, so that their
// latencies overlap.

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/copy/thread_window.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {

using namespace sched;

namespace {

/// What a chunk takes while it loads, with its place, and what a thread needs besides.
constexpr int64_t registersPerChunk = 8, otherRegisters = 24;
constexpr int64_t wordsPerChunk = SharedLayout::chunkBytes / 4;

/// Starts the loads of the chunk that is a step from a place, and returns what gives its elements.
using ChunkLoader = function_ref<std::function<SmallVector<Value>()>(ThreadWindow &, Coordinate)>;

/// Neighbouring threads take neighbouring chunks of a slab, and each keeps to its column.
void copyChunks(Lowering &lowering, CopyOp copy, Int offset, int64_t inFlight,
                ChunkLoader loadChunk) {
  Emitter &emit = lowering.emit;
  SharedLayout layout = copy.getBufferType().getLayout();
  int inner = layout.contiguousAxis, outer = layout.outerAxis();
  int64_t chunksPerRow = layout.swizzleBytes / SharedLayout::chunkBytes, rows = layout.shape[outer];
  int64_t rowsAtOnce = warpsAt(copy) * warpSize / chunksPerRow;
  int64_t batch = std::min(llvm::divideCeilSigned(rows, rowsAtOnce), inFlight);
  int64_t batches = llvm::divideCeilSigned(rows, batch * rowsAtOnce);
  emit.forEach(emit.i32(0), emit.i32(batches * layout.slabCount()), emit.i32(1), [&](Int round) {
    emit.keepRolled();
    // LLVM would otherwise keep each chunk's offsets in registers, across the loop around this one.
    Int thread =
        emit.wrap(emit.ptx("mov.b32 $0, $1;", emit.getI32Type(), lowering.role.thread.value)[0]);
    SmallVector<Int> coordinate(2);
    coordinate[outer] = round % batches * (batch * rowsAtOnce) + thread / chunksPerRow;
    coordinate[inner] = round / batches * layout.slabWidth() +
                        thread % chunksPerRow * (SharedLayout::chunkBytes / layout.elementBytes);
    ThreadWindow place(lowering, copy.getWindowOp(), coordinate);
    SmallVector<std::function<SmallVector<Value>()>> loading;
    for (Coordinate step(2, 0); std::ssize(loading) < batch; step[outer] += rowsAtOnce)
      loading.push_back(loadChunk(place, step));

    Int within =
        offsetAlong(layout, inner, coordinate[inner]) + coordinate[outer] * layout.swizzleBytes;
    for (auto [ordinal, finish] : llvm::enumerate(loading)) {
      SmallVector<Value> elements = finish(), ordered(elements.size());
      for (auto [position, element] : llvm::enumerate(elements))
        ordered[layout.offsets(inner)(position) / layout.elementBytes] = element;
      int64_t down = ordinal * rowsAtOnce;
      store(emit, Space::Shared,
            lowering.sharedAddress(offset + swizzled(layout, within + down * layout.swizzleBytes)),
            ordered, rows % (batch * rowsAtOnce) == 0 ? Value() : coordinate[outer] + down < rows);
    }
  });
}

/// Whether the words around each of the tile's rows lie within the tensor's; null if they may not.
Value hasMargins(Lowering &lowering, CopyOp copy) {
  WindowOp window = copy.getWindowOp();
  SharedLayout layout = copy.getBufferType().getLayout();
  int inner = layout.contiguousAxis;
  int64_t axis = window.getAxes()[inner], margin = 4 / layout.elementBytes;
  if (contiguousAxis(window, lowering.options.tensors) != inner || margin < 2 ||
      isWritable(window) || elementsPerByte(window) > 1 ||
      llvm::is_contained(window.getBoundedAxes(), axis) ||
      window.getShape()[inner] != layout.shape[inner])
    return {};
  Int start = lowering.integer(window.getOffsets()[axis]).i64();
  Int room = lowering.parameters.extent(window.getArgument(), axis).i64() - layout.shape[inner];
  return lowering.emit.both(start >= margin, start <= room - margin);
}

} // namespace

void copyByThreads(Lowering &lowering, CopyOp copy, Int offset) {
  Emitter &emit = lowering.emit;
  Type element = copy.getWindowOp().getElementType();
  int inner = copy.getBufferType().getLayout().contiguousAxis;
  int64_t length = vectorLength(copy, lowering.options.tensors);
  int64_t chunk = SharedLayout::chunkBytes / bytesOf(element);
  bool loadsWords = length * bytesOf(element) >= 4;
  // As many chunks are in flight as the registers hold. Loaded by elements, one takes three times
  // as many.
  int64_t registers =
      lowering.role.op.getRegisters().value_or(lowering.target.heuristics.threadProducerRegisters);
  if (lowering.role.op.getKind() == RoleKind::Consumer)
    registers = lowering.target.heuristics.threadProducerRegisters - otherRegisters;
  int64_t wordChunksInFlight =
      std::max<int64_t>((registers - otherRegisters) / registersPerChunk, 1);
  int64_t elementChunksInFlight = std::max<int64_t>(wordChunksInFlight / 3, 1);

  auto asAligned = [&] {
    copyChunks(lowering, copy, offset, loadsWords ? wordChunksInFlight : elementChunksInFlight,
               [&](ThreadWindow &place, Coordinate step) {
                 SmallVector<Value> elements;
                 for (; step[inner] < chunk; step[inner] += length)
                   elements.append(loadElements(emit, place.address(step), element, length,
                                                place.contains(step)));
                 return [=] { return elements; };
               });
  };
  // Loads the five aligned words that a chunk lies in, and shifts them into place.
  auto realigned = [&] {
    copyChunks(lowering, copy, offset, wordChunksInFlight,
               [&](ThreadWindow &place, const Coordinate &step) {
                 Int address = place.address(step),
                     selector = (address.i32() & 3) * 0x1111 + 0x3210;
                 Value inside = place.containsAcross(inner, step);
                 SmallVector<Value> words;
                 for (int64_t word : llvm::seq(wordsPerChunk + 1))
                   words.append(load(emit, Space::Global, (address & -4) + 4 * word,
                                     emit.getI32Type(), 1, inside));
                 return [=, &emit] {
                   auto shifted =
                       llvm::map_to_vector(llvm::seq(wordsPerChunk), [&](int64_t word) -> Value {
                         return emit.permuteBytes(words[word], words[word + 1], selector);
                       });
                   return emit.unpack(shifted, storedType(element));
                 };
               });
  };
  if (Value isSafe = loadsWords ? Value() : hasMargins(lowering, copy))
    emit.when(isSafe, realigned, asAligned);
  else
    asAligned();
}

} // namespace raddle::lowering
