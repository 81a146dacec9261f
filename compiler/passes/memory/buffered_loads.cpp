#include "compiler/passes/memory/buffered_loads.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;

bool isWorthBuffering(LoadOp load, const Target &target) {
  if (!tileOf(load) || layoutOf(load).valueCount() <= target.heuristics.mostValuesInFlight)
    return false;
  if (auto loop = load->getParentOfType<scf::ForOp>())
    return contains<AsyncMma>(loop);
  // With several replicas, one's loads already run under another's loop.
  return load->getParentOfType<RoleOp>().getReplicas() == 1 &&
         llvm::any_of(load->getBlock()->getOps<scf::ForOp>(), [&](scf::ForOp loop) {
           return load->isBeforeInBlock(loop) && contains<WaitOp>(loop);
         });
}

BufferType bufferFor(LoadOp load, const PassContext &context) {
  RankedTensorType tile = tileOf(load).dropEncoding();
  SharedLayout layout{.shape = {1, tile.getShape().back()},
                      .elementBytes = bytesOf(tile.getElementType())};
  if (tile.getRank() == 2) {
    layout.shape[0] = tile.getDimSize(0);
    layout.contiguousAxis = contiguousAxis(load.getWindowOp(), context.tensors).value_or(1);
  }
  int64_t &rows = layout.shape[layout.outerAxis()], &width = layout.shape[layout.contiguousAxis];
  rows = llvm::alignTo(rows, SharedLayout::rowsPerAtom);
  width = llvm::alignTo(width, SharedLayout::narrowestSwizzle / layout.elementBytes);
  layout.swizzleBytes = std::gcd(SharedLayout::widestSwizzle, width * layout.elementBytes);
  return BufferType::get(load.getContext(), tile, layout);
}

StringRef bufferingObstacle(LoadOp load, const PassContext &context) {
  RankedTensorType tile = tileOf(load);
  Type element = tile.getElementType();
  if (context.knobs.loadAhead.isPinnedOff() || context.knobs.specialize.isPinnedOff())
    return "pinned so";
  if (dependsOnWrites(load))
    return "it depends on what the kernel writes";
  if (tile.getRank() > 2)
    return "it is large, and neither a vector nor a matrix";
  // These have another form in registers than in memory, or another value outside.
  if (element.isInteger(1) || element.isInteger(64) ||
      isa<Float4E2M1FNType, Float8E8M0FNUType>(element))
    return "it is large, and its type doesn't suit TMA";
  SharedLayout layout = bufferFor(load, context).getLayout();
  return tmaObstacle(load.getWindowOp(), tile.getRank() == 2 ? layout.contiguousAxis : 0,
                     layout.swizzleBytes, context.tensors, context.target);
}

ChannelOp loadThroughChannel(LoadOp load, const PassContext &context) {
  Location location = load.getLoc();
  OpBuilder top(load->getParentOfType<RoleOp>());
  auto channel = ChannelOp::create(top, location, nameOf(load.getWindowOp()), RoleKind::Loader,
                                   RoleKind::Consumer, Type(bufferFor(load, context)));
  IRRewriter rewriter(load);
  Value free = AcquireOp::create(rewriter, location, channel);
  CopyOp::create(rewriter, location, load.getWindow(), channel, free, 0, true, false);
  CommitOp::create(rewriter, location, channel, free);
  Value full = WaitOp::create(rewriter, location, channel);
  rewriter.replaceOpWithNewOp<SmemLoadOp>(load, load.getType(), channel, full);
  return channel;
}

} // namespace raddle
