#include "compiler/passes/memory/staged_stores.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

constexpr int64_t widestPiece = 128;

int64_t pieceBytes(StoreOp store) {
  RankedTensorType tile = tileOf(store.getValue());
  std::optional<WarpRows> rows = warpRowsOf(layoutOf(store.getValue()));
  return std::gcd(widestPiece,
                  (rows ? rows->columns : WarpRows::rows) * bytesOf(tile.getElementType()));
}

StringRef obstacleToTma(StoreOp store, const PassContext &context) {
  WindowOp window = store.getWindowOp();
  if (StringRef obstacle =
          tmaObstacle(window, 1, pieceBytes(store), context.tensors, context.target);
      !obstacle.empty())
    return obstacle;
  // TMA clips a row only at multiples of 16 bytes.
  if (!takesWholeVectors(window, context.tensors))
    return "its rows may not end on a 16-byte boundary; pad them";
  // A piece that starts before the tensor goes row by row, if its rows are wide enough.
  auto mayBeNegative = [&](int axis) {
    Ranges ranges;
    Value start = window.getOffsets()[window.getAxes()[axis]];
    return ranges.least(start) < 0 && !startsInsideAt(start, store, ranges);
  };
  if (mayBeNegative(1) ||
      (mayBeNegative(0) && pieceBytes(store) < context.target.tma.sharedAlignmentBytes))
    return "an index may be negative";
  return "";
}

StringRef obstacleTo(StoreOp store, const PassContext &context) {
  RankedTensorType tile = tileOf(store.getValue());
  WindowOp window = store.getWindowOp();
  const RegisterLayout &layout = layoutOf(store.getValue());
  // Threads store 32-bit elements in whole sectors anyway, but their adds are slower than TMA's.
  if (unsigned bits = tile.getElementTypeBitWidth();
      bits != 8 && bits != 16 && !(bits == 32 && store.getAdd()))
    return "only numbers of 8 or 16 bits and addends of 32 are staged for TMA";
  bool isTransposed =
      isTransposedFragments(store.getValue()) && bytesOf(tile.getElementType()) == 2;
  bool isRepeated = llvm::any_of(layout.threadDigits(), [](Digit digit) { return digit.axis < 0; });
  if (!(warpRowsOf(layout) || isTransposed) || isRepeated || layout.shape() != tile.getShape())
    return "the tile is not whole matrix fragments";
  if (pieceBytes(store) < SharedLayout::narrowestSwizzle)
    return "a warp's rows of it are too short; make the tile a multiple of 32 bytes wide";
  // Threads store fragments in runs of 16 bytes, which suits only aligned rows.
  bool suitsThreads = !takesWholeVectors(window, context.tensors) && !isTransposed &&
                      !store.getAdd() && contiguousAxis(window, context.tensors) == 1;
  if (StringRef obstacle = obstacleToTma(store, context); !obstacle.empty() && !suitsThreads)
    return obstacle;
  if (needsOrdering(store))
    return "the work item may touch the same elements again";
  return "";
}

} // namespace

void StagedStores::replace(StoreOp store, Value staging, bool drain, OpBuilder &builder) {
  StringRef obstacle = obstacleToTma(store, context);
  if (!obstacle.empty())
    remark(store.getLoc(), "store.by_threads",
           "{tensor} is stored by threads, a row at a time: {reason}", nameOf(store.getWindowOp()),
           obstacle);
  StagedStoreOp::create(builder, store.getLoc(), store.getValue(), store.getWindow(), staging,
                        /*deferred=*/nullptr, pieceBytes(store), obstacle.empty(), drain,
                        store.getAdd());
}

StagedStores::StagedStores(RoleOp role, const PassContext &context) : role(role), context(context) {
  if (!contains<AsyncMma>(role))
    return;
  for (StoreOp store : collect<StoreOp>(role)) {
    if (!tileOf(store.getValue()))
      continue;
    if (StringRef obstacle = obstacleTo(store, context); !obstacle.empty())
      remark(store.getLoc(), "store.by_threads", "{tensor} is stored from registers: {reason}",
             nameOf(store.getWindowOp()), obstacle);
    else
      stores.push_back(store);
  }
}

int64_t StagedStores::leastBytes() const {
  int64_t warps = RoleOp(role).getReplicaThreads() / warpSize;
  return warps * WarpRows::rows * widestPiece;
}

int64_t StagedStores::mostBytes() const {
  int64_t most = 0;
  for (StoreOp store : stores)
    most = std::max(most, tileOf(store.getValue()).getNumElements() *
                              bytesOf(store.getWindowOp().getElementType()));
  return llvm::alignTo(most, leastBytes());
}

bool StagedStores::anyInLoop() const {
  return llvm::any_of(stores, [](StoreOp store) { return store->getParentOfType<scf::ForOp>(); });
}

AllocOp StagedStores::stageInOwnMemory(int64_t bytes) {
  auto builder = OpBuilder::atBlockBegin(role.getBody());
  auto staging =
      AllocOp::create(builder, stores.front().getLoc(), builder.getType<ScratchType>(), bytes);
  staging.setLasting(true);
  for (StoreOp store : stores) {
    remark(store.getLoc(), "bulk_stores.own_memory",
           "{tensor} leaves through {bytes} bytes of shared memory of its own",
           nameOf(store.getWindowOp()), bytes);
    builder.setInsertionPoint(store);
    replace(store, staging, false, builder);
    store.erase();
  }
  return staging;
}

void StagedStores::stageInSlots(ChannelOp channel) {
  for (StoreOp store : stores) {
    Location location = store.getLoc();
    remark(location, "bulk_stores.borrowed_slot",
           "{tensor} leaves through a borrowed slot of {channel}", nameOf(store.getWindowOp()),
           channel.getName());
    OpBuilder builder(store);
    CommitOp::create(builder, location, channel, AcquireOp::create(builder, location, channel));
    Value slot = WaitOp::create(builder, location, channel);
    replace(store,
            SlotBufferOp::create(builder, location, channel.getBufferType(0), channel, slot, 0),
            true, builder);
    ReleaseOp::create(builder, location, channel, slot, ValueRange());
    store.erase();
  }
}

} // namespace raddle
