#include "compiler/passes/memory/buffered_loads.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/memory/slow_loads.h"
#include "compiler/passes/mma/tile_slicer.h"

#include <numeric>

using namespace mlir;

namespace raddle {

using namespace sched;

StringRef tmaObstacleTo(LoadOp load, const PassContext &context) {
  BufferType buffer = bufferFor(load, context);
  SharedLayout layout = buffer.getLayout();
  WindowOp window = load.getWindowOp();
  int axis = rowAxisOf(window, layout);
  if (StringRef obstacle = paddingObstacle(window, buffer); !obstacle.empty())
    return obstacle;
  if (window.getShape()[axis] % elementsPerByte(window) != 0)
    return "its rows are no whole bytes";
  return tmaObstacle(window, axis, layout.swizzleBytes, context.tensors, context.target);
}

std::optional<Place> placeToBuffer(LoadOp load, const PassContext &context) {
  const Target &target = context.target;
  if (!tileOf(load) || layoutOf(load).valueCount() <= target.heuristics.mostValuesInFlight)
    return std::nullopt;
  // In a seesaw, one warpgroup loads under its own product.
  if (isInTurn(load) || llvm::any_of(load->getUsers(), [](Operation *user) {
        return isa<MmaOp>(user) && isInTurn(user);
      }))
    return std::nullopt;
  // Without MMAs, many small CTAs hide one another's loads. A producer does better at some sizes.
  bool isAsked =
      context.knobs.loadAhead.isPinnedOn() && !contains<AsyncMma>(load->getParentOfType<RoleOp>());
  if (auto loop = load->getParentOfType<scf::ForOp>())
    return isAsked || contains<AsyncMma>(loop) ? std::optional(Place::InLoop) : std::nullopt;
  std::optional<Place> place;
  // A branch may decide whether an item needs the load at all.
  Operation *beside = load;
  while (isa<scf::IfOp>(beside->getParentOp()) && !contains<AsyncMma>(beside->getParentOp()))
    beside = beside->getParentOp();
  for (scf::ForOp loop : beside->getBlock()->getOps<scf::ForOp>()) {
    if (!contains<WaitOp>(loop))
      continue;
    if (beside->isBeforeInBlock(loop))
      return Place::BeforeLoop;
    // An issuer starts on the next item during the consumers' epilogue.
    if (target.mma.issuer == RoleKind::Consumer)
      place = Place::AfterLoop;
  }
  return place;
}

BufferType bufferFor(RankedTensorType tile, int contiguousAxis) {
  SharedLayout layout{.shape = {1, tile.getShape().back()},
                      .elementBytes = bytesOf(tile.getElementType())};
  if (tile.getRank() == 2) {
    layout.shape[0] = tile.getDimSize(0);
    layout.contiguousAxis = contiguousAxis;
  }
  int64_t &rows = layout.shape[layout.outerAxis()], &width = layout.shape[layout.contiguousAxis];
  rows = llvm::alignTo(rows, SharedLayout::rowsPerAtom);
  width = llvm::alignTo(width, SharedLayout::narrowestSwizzle / layout.elementBytes);
  layout.swizzleBytes = std::gcd(SharedLayout::widestSwizzle, width * layout.elementBytes);
  return BufferType::get(tile.getContext(), tile.dropEncoding(), layout);
}

BufferType bufferFor(LoadOp load, const PassContext &context) {
  RankedTensorType tile = tileOf(load);
  int axis = contiguousAxis(load.getWindowOp(), context.tensors).value_or(1);
  int packedAxis = tile.getRank() == 1 ? 0 : axis;
  bool isInPairs = tile::isPacked(tile.getElementType()) && tile.getDimSize(packedAxis) % 2 == 0;
  return bufferFor(isInPairs ? inPairs(tile, packedAxis) : tile, axis);
}

StringRef paddingObstacle(WindowOp window, BufferType buffer) {
  const SharedLayout &layout = buffer.getLayout();
  bool isPadded = layout.shape[0] * layout.shape[1] != buffer.getTile().getNumElements();
  return isPadded && isWritable(window)
             ? "the kernel writes it, and the tile would be padded; make its sides multiples of 64"
             : "";
}

StringRef typeObstacle(Type element) {
  if (element.isInteger(64))
    return "it is large, and no copy suits i64; use i32 for indices";
  return suitsNoCopy(element) ? "it is large, and no copy suits its type" : "";
}

StringRef bufferingObstacle(LoadOp load, const PassContext &context) {
  RankedTensorType tile = tileOf(load);
  if (context.knobs.loadAhead.isPinnedOff() || context.knobs.specialize.isPinnedOff())
    return "pinned so";
  if (followsWrites(load))
    return "it depends on what the work item writes; write that in a block of its own";
  if (tile.getRank() > 2)
    return "it is large, and has over two axes; load it as a matrix";
  if (tile::isPacked(tile.getElementType()))
    return tmaObstacleTo(load, context);
  if (StringRef obstacle = typeObstacle(tile.getElementType()); !obstacle.empty())
    return obstacle;
  WindowOp window = load.getWindowOp();
  int axis = rowAxisOf(window, bufferFor(load, context).getLayout());
  bool suitsThreads = !waitsForMemoryAnyway(load) && asyncBytes(window, axis, context.tensors) > 0;
  return suitsThreads ? "" : tmaObstacleTo(load, context);
}

Value copiedWindow(OpBuilder &builder, WindowOp window, BufferType buffer) {
  if (!isPair(buffer.getTile().getElementType()))
    return window;
  Value inBytes = builder.clone(*window)->getResult(0);
  inBytes.setType(builder.getType<WindowType>(buffer.getTile()));
  return inBytes;
}

Value readBuffer(ImplicitLocOpBuilder &builder, RankedTensorType tile, Value buffer) {
  if (!tile.getEncoding() || !tile::isNarrow(tile.getElementType()))
    return SmemLoadOp::create(builder, tile, buffer);
  // Narrow elements are read in the order in which they lie, so that they come in whole words.
  const RegisterLayout &wanted = layoutOf(tile);
  RegisterLayout stored = wanted.inRuns(
      tile.getRank() == 1 ? 0 : cast<BufferType>(buffer.getType()).getLayout().contiguousAxis);
  Value loaded = SmemLoadOp::create(builder, withLayout(tile, stored), buffer);
  if (stored == wanted)
    return loaded;
  std::map<Coordinate, int32_t> places;
  for (int64_t value : llvm::seq(stored.valueCount()))
    places[stored.valueCoordinate(value)] = static_cast<int32_t>(value);
  return ReinterpretOp::create(
      builder, tile, loaded,
      llvm::map_to_vector(llvm::seq(wanted.valueCount()),
                          [&](int64_t value) { return places.at(wanted.valueCoordinate(value)); }));
}

CopyOp readThroughChannel(Value tile, WindowOp window, BufferType buffer) {
  Operation *maker = tile.getDefiningOp();
  ImplicitLocOpBuilder builder(window.getLoc(), maker->getParentOfType<RoleOp>());
  auto channel = ChannelOp::create(builder, nameOf(window), RoleKind::Loader, RoleKind::Consumer,
                                   Type(buffer));
  builder.setInsertionPoint(maker);
  Value copied = copiedWindow(builder, window, buffer);
  Value free = AcquireOp::create(builder, channel);
  auto copy = CopyOp::create(builder, copied, channel, free, 0);
  CommitOp::create(builder, channel, free);
  Value full = WaitOp::create(builder, channel);
  tile.replaceAllUsesWith(
      readBuffer(builder, tileOf(tile), SlotBufferOp::create(builder, buffer, channel, full, 0)));
  ReleaseOp::create(builder, channel, full, ValueRange());
  return copy;
}

CopyOp loadThroughChannel(LoadOp load, const PassContext &context) {
  bool suitsTma = tmaObstacleTo(load, context).empty();
  CopyOp copy = readThroughChannel(load, load.getWindowOp(), bufferFor(load, context));
  copy.setTma(suitsTma);
  copy.setAsync(!suitsTma);
  load.erase();
  return copy;
}

bool readFromOperand(LoadOp load) {
  Block &block = *load->getBlock();
  auto copies = block.getOps<CopyOp>();
  auto found = llvm::find_if(copies, [&](CopyOp copy) {
    return copy.getWindow() == load.getWindow() &&
           copy.getChannelOp().getReader() == RoleKind::Consumer &&
           !isPartOf(copy.getWindowOp(), copy.getBufferType());
  });
  if (found == copies.end() || load->use_empty() || dependsOnWrites(load))
    return false;
  CopyOp copy = *found;
  auto onChannel = [&]<typename Op>(Op) {
    return *llvm::find_if(block.getOps<Op>(), [&](Op op) {
      return op.getChannel() == copy.getChannel() && copy->isBeforeInBlock(op);
    });
  };
  WaitOp wait = onChannel(WaitOp());
  ReleaseOp release = onChannel(ReleaseOp());
  auto users = llvm::to_vector(load->getUsers());
  users.push_back(release);
  Operation *needed = spanIn(block, users).first;
  if (needed->isBeforeInBlock(onChannel(CommitOp())))
    return false;
  if (needed->isBeforeInBlock(wait))
    wait->moveBefore(needed);
  IRRewriter rewriter(needed);
  rewriter.replaceOpWithNewOp<SmemLoadOp>(
      load, load.getType(),
      SlotBufferOp::create(rewriter, load.getLoc(), copy.getBufferType(), copy.getChannel(), wait,
                           copy.getIndex()));
  return true;
}

SmallVector<LoadOp> splitLoad(LoadOp load, int64_t bytes, const PassContext &context) {
  RankedTensorType whole = tileOf(load), part = whole;
  if (tile::isPacked(whole.getElementType()))
    return {};
  const RegisterLayout &layout = layoutOf(load);
  int axis = rowAxisOf(load.getWindowOp(), bufferFor(load, context).getLayout());
  SmallVector<int64_t> shape(whole.getShape());
  while (alignedBytes(bufferFor(part, axis)) > bytes) {
    if (shape[axis] * bytesOf(whole.getElementType()) % (2 * SharedLayout::widestSwizzle) != 0)
      return {};
    shape[axis] /= 2;
    part = withLayout(whole.clone(shape), layout.resized(axis, shape[axis]));
  }
  if (part == whole)
    return {load};
  const RegisterLayout &inPart = layoutOf(part);
  if (inPart.shape()[axis] != shape[axis] || layout.shape()[axis] != whole.getDimSize(axis))
    return {};

  IRRewriter rewriter(load);
  SmallVector<LoadOp> loads;
  std::map<Coordinate, int32_t> sources;
  for (int64_t start = 0; start < whole.getDimSize(axis); start += shape[axis]) {
    loads.push_back(LoadOp::create(rewriter, load.getLoc(), part,
                                   shiftWindow(rewriter, load.getLoc(), load.getWindowOp(), axis,
                                               start, part.dropEncoding())));
    for (int64_t value : llvm::seq(inPart.valueCount())) {
      Coordinate step = inPart.valueCoordinate(value);
      step[axis] += start;
      sources.emplace(step, sources.size());
    }
  }
  auto picks = llvm::map_to_vector(llvm::seq(layout.valueCount()), [&](int64_t value) {
    return sources.at(layout.valueCoordinate(value));
  });
  rewriter.replaceOpWithNewOp<ReinterpretOp>(load, whole, llvm::to_vector_of<Value>(loads), picks);
  return loads;
}

} // namespace raddle
