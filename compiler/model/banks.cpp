#include "compiler/model/banks.h"

#include "compiler/analysis/access.h"
#include "dialects/layout/algebra.h"
#include "dialects/sched/ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

constexpr int64_t banks = 32, wordBytes = 4;
constexpr int64_t chunkBytes = SharedLayout::chunkBytes;

/// Maps a coordinate to its byte in a buffer.
class Addresses {
public:
  explicit Addresses(const SharedLayout &layout)
      : rows(layout.offsets(0)), columns(layout.offsets(1)), swizzle(layout.swizzle()) {}

  int64_t operator()(ArrayRef<int64_t> at) const { return swizzle(rows(at[0]) + columns(at[1])); }
  int64_t operator()(int axis, int64_t along, int64_t across) const {
    return axis == 0 ? (*this)({along, across}) : (*this)({across, along});
  }

private:
  layout::Layout rows, columns;
  layout::Swizzle swizzle;
};

Coordinate sumOf(Coordinate thread, const Coordinate &step) {
  for (auto [position, distance] : llvm::zip(thread, step))
    position += distance;
  return thread;
}

SmallVector<Coordinate> threadCoordinates(const RegisterLayout &layout) {
  return llvm::map_to_vector(llvm::seq(layout.threadCount()),
                             [&](int64_t thread) { return layout.threadCoordinate(thread); });
}

/// Each thread moves runs of `length` values. Threads that hold the same element name the same
/// words, which is free within a warp. All of them load, and only the owner stores.
BankUse ofRuns(RankedTensorType tile, int64_t length, bool everyHolder,
               function_ref<int64_t(ArrayRef<int64_t>)> address) {
  const RegisterLayout &layout = layoutOf(tile);
  SmallVector<Coordinate> threads = threadCoordinates(layout);
  std::set<Coordinate> seen;
  auto isOwner = llvm::map_to_vector(threads, [&](auto &at) { return seen.insert(at).second; });
  BankUse use;
  for (int64_t first = 0; first < layout.valueCount(); first += length) {
    Coordinate step = layout.valueCoordinate(first);
    use.add(bankUseOf(layout.threadCount(), length * bytesOf(tile.getElementType()),
                      [&](int64_t thread) {
                        Coordinate at = sumOf(threads[thread], step);
                        bool moves = (everyHolder || isOwner[thread]) &&
                                     llvm::equal(at, tile.getShape(), std::less());
                        return moves ? std::optional(address(at)) : std::nullopt;
                      }));
  }
  return use;
}

/// A matrix load or store moves a chunk for each lane: 16 rows, of two chunks each. Wider elements
/// are counted alike.
BankUse ofMatrices(RankedTensorType tile, const SharedLayout &buffer) {
  Addresses address(buffer);
  int64_t chunk = chunkBytes / buffer.elementBytes;
  BankUse use;
  use.add(bankUseOf(layoutOf(tile).threadCount(), chunkBytes,
                    [&](int64_t thread) {
                      return address(
                          {thread % WarpRows::rows, thread % warpSize / WarpRows::rows * chunk});
                    }),
          layoutOf(tile).valueCount() / chunk);
  return use;
}

BankUse of(SmemStoreOp store) {
  RankedTensorType tile = store.getValue().getType();
  SharedLayout buffer = store.getBuffer().getType().getLayout();
  if (movesAsMatrices(tile, buffer))
    return ofMatrices(tile, buffer);
  return ofRuns(tile, runLength(tile, buffer), /*everyHolder=*/false, Addresses(buffer));
}

BankUse of(SmemLoadOp load) {
  RankedTensorType tile = load.getType();
  SharedLayout buffer = load.getBuffer().getType().getLayout();
  if (movesAsMatrices(tile, buffer))
    return ofMatrices(tile, buffer);
  if (tile::isPacked(tile.getElementType()) || movesAsWords(tile, buffer)) {
    // The swizzle keeps the rows of a fragment apart.
    int64_t run = runLength(tile, buffer),
            words = llvm::divideCeilSigned(run * tile.getElementTypeBitWidth(), 32);
    int64_t passes =
        layoutOf(tile).valueCount() / run * words * layoutOf(tile).threadCount() / warpSize;
    return {passes, passes, 1};
  }
  Addresses address(buffer);
  return ofRuns(tile, runLength(tile, buffer), /*everyHolder=*/true, [&](ArrayRef<int64_t> at) {
    return at.size() == 1 ? address({0, at[0]}) : address(at);
  });
}

BankUse of(WriteOp write) {
  RankedTensorType tile = write.getValue().getType();
  return ofRuns(tile, 1, /*everyHolder=*/false, [&](ArrayRef<int64_t> at) {
    return linearize(at, write.getStrides()) * bytesOf(tile.getElementType());
  });
}

BankUse of(ReadOp read) {
  RankedTensorType tile = read.getType();
  const RegisterLayout &layout = layoutOf(tile);
  SmallVector<Coordinate> threads = threadCoordinates(layout);
  int64_t bytes = bytesOf(tile.getElementType());
  std::set<Coordinate> steps; // A value that repeats is read once.
  for (int64_t value : llvm::seq(layout.valueCount())) {
    Coordinate step = layout.valueCoordinate(value);
    for (auto [distance, stride] : llvm::zip(step, read.getStrides()))
      distance = stride == 0 ? 0 : distance;
    steps.insert(step);
  }
  BankUse use;
  for (const Coordinate &step : steps)
    use.add(bankUseOf(layout.threadCount(), bytes, [&](int64_t thread) {
      Coordinate at = sumOf(threads[thread], step);
      for (auto [position, extent] : llvm::zip(at, tile.getShape()))
        position = std::min(position, extent - 1);
      return linearize(at, read.getStrides()) * bytes;
    }));
  return use;
}

BankUse of(StagedStoreOp store) {
  return ofMatrices(store.getValue().getType(), pieceOf(store.getValue(), store.getPieceBytes()));
}

/// Neighbouring threads store neighbouring chunks.
BankUse of(CopyOp copy) {
  if (copy.getTma())
    return {};
  SharedLayout buffer = copy.getBufferType().getLayout();
  int64_t chunk = chunkBytes / buffer.elementBytes;
  int64_t chunksPerRow = buffer.shape[buffer.contiguousAxis] / chunk;
  Addresses address(buffer);
  return bankUseOf(buffer.bytes() / chunkBytes, chunkBytes, [&](int64_t index) {
    return address(buffer.contiguousAxis, index % chunksPerRow * chunk, index / chunksPerRow);
  });
}

/// Each warp moves 16 rows by 32 columns at a time, as lowering/copy/smem_transpose.cpp describes.
BankUse of(SmemTransposeOp transpose) {
  SharedLayout from = transpose.getSource().getType().getLayout();
  SharedLayout to = transpose.getBufferType().getLayout();
  layout::Layout rowAt = layout::Layout::tuple(
      {layout::rightInverse(to.order), {chunkBytes / to.order.size(), to.order.size()}});
  Addresses source(from), target(to);
  BankUse patch = bankUseOf(warpSize, chunkBytes, [&](int64_t lane) {
    int64_t place = lane % 8 / 2 * 4 + lane / 8 % 2 * 2 + lane % 2;
    return source(from.contiguousAxis, lane / 16 * chunkBytes, rowAt(place));
  });
  patch.add(bankUseOf(warpSize, chunkBytes, [&](int64_t lane) {
    int64_t parity = (lane / 8 + lane / 4) % 2;
    return target(to.contiguousAxis, 0, lane / 16 * chunkBytes + lane % 8 * 2 + parity);
  }));
  BankUse use;
  use.add(patch, from.bytes() / (warpSize * chunkBytes));
  return use;
}

} // namespace

void BankUse::add(const BankUse &more, int64_t times) {
  passes += more.passes * times;
  leastPasses += more.leastPasses * times;
  ways = std::max(ways, more.ways);
}

BankUse bankUseOf(int64_t threads, int64_t bytes,
                  function_ref<std::optional<int64_t>(int64_t)> address) {
  // Wide accesses are served for half or a quarter of a warp at a time.
  int64_t words = llvm::divideCeilSigned(bytes, wordBytes), together = warpSize / words;
  BankUse use;
  for (int64_t first = 0; first < threads; first += together) {
    std::array<SmallVector<int64_t, 2>, banks> wanted;
    int64_t ways = 0;
    for (int64_t thread : llvm::seq(first, std::min(first + together, threads))) {
      std::optional<int64_t> start = address(thread);
      for (int64_t index : llvm::seq(start ? words : 0)) {
        int64_t word = *start / wordBytes + index;
        SmallVector<int64_t, 2> &bank = wanted[word & (banks - 1)];
        if (!llvm::is_contained(bank, word))
          bank.push_back(word);
        ways = std::max<int64_t>(ways, std::ssize(bank));
      }
    }
    use.add({ways, ways > 0, ways});
  }
  return use;
}

BankUse bankUseOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, BankUse>(op)
      .Case<SmemStoreOp, SmemLoadOp, WriteOp, ReadOp, StagedStoreOp, CopyOp, SmemTransposeOp>(
          [](auto known) { return of(known); })
      .Default(BankUse{});
}

} // namespace raddle
