// Keeps memory busy between two launches. The ring of a streamed constant is full before the launch
// before has ended, so the tile that comes next is prefetched into L2 meanwhile.
//
//     for i { acquire                  for i { if first item && i == stages { prefetch w }
//             copy w once      →               acquire
//             commit }                         copy w once
//                                              commit }
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The loop that takes one slot of the channel in each iteration, and runs once for a work item.
scf::ForOp streamingLoopOf(AcquireOp acquire) {
  auto loop = dyn_cast<scf::ForOp>(acquire->getParentOp());
  auto takesSlot = [&](Operation *user) { return isa<AcquireOp>(user) && loop->isAncestor(user); };
  if (!loop || llvm::count_if(acquire.getChannel().getUsers(), takesSlot) > 1)
    return nullptr;
  return isa<WorkLoopOp, WarpRangeOp>(loop->getParentOp()) ? loop : nullptr;
}

/// Whether this is the CTA's first iteration that finds no empty slot. With tickets, the first item
/// looks like any other.
Value findsRingFull(OpBuilder &builder, scf::ForOp loop, ChannelOp channel) {
  ScalarBuilder scalars(builder, loop.getLoc());
  auto stages = static_cast<int64_t>(channel.getStages());
  Value isFull =
      scalars.equal(loop.getInductionVar(),
                    scalars.add(loop.getLowerBound(), scalars.mul(loop.getStep(), stages)));
  auto items = dyn_cast<WorkLoopOp>(loop->getParentOp());
  if (!items || items.getTicketed())
    return isFull;
  return arith::AndIOp::create(builder, loop.getLoc(), isFull,
                               scalars.equal(items.getBody()->getArgument(0), items.getFirst()));
}

void prefetchBefore(AcquireOp acquire, scf::ForOp loop) {
  OpBuilder builder(acquire);
  auto full = scf::IfOp::create(builder, acquire.getLoc(),
                                findsRingFull(builder, loop, acquire.getChannelOp()));
  IRMapping mapping;
  mapping.map(loop.getBody()->getArguments(), loop.getBody()->getArguments());
  for (CopyOp copy : loop.getOps<CopyOp>()) {
    if (copy.getSlot() != acquire || !copy.getOnce())
      continue;
    builder.setInsertionPoint(full.thenYield());
    Value window = recompute(copy.getWindow(), loop.getRegion(), builder, mapping);
    Value once = recompute(copy.getOnce(), loop.getRegion(), builder, mapping);
    if (!window || !once)
      continue;
    builder.setInsertionPoint(scf::IfOp::create(builder, copy.getLoc(), once).thenYield());
    PrefetchOp::create(builder, copy.getLoc(), window, copy.getChannel(), copy.getIndex(),
                       /*once=*/true);
  }
}

} // namespace

LogicalResult prefetchConstants(tile::KernelOp kernel, const PassContext &) {
  for (WarpRangeOp loader : collect<WarpRangeOp>(kernel)) {
    // One that prefetches already does so in every iteration.
    if (loader.getKind() != RoleKind::Loader || !loader.getElected() ||
        !startsUnderPredecessor(loader) || contains<PrefetchOp>(loader))
      continue;
    for (AcquireOp acquire : collect<AcquireOp>(loader))
      if (scf::ForOp loop = streamingLoopOf(acquire))
        prefetchBefore(acquire, loop);
    eraseDeadOps(loader);
  }
  return success();
}

} // namespace raddle
