#include "compiler/lowering/mma/wait_counts.h"

using namespace mlir;

namespace raddle::wgmma {
using namespace sched;
namespace {

/// How many MMAs are sure to have been issued after `pending` when control reaches `point`.
int64_t issuedSince(Value pending, Operation *point) {
  int64_t count = 0;
  for (Operation *op = point->getPrevNode(); op && op != pending.getDefiningOp();
       op = op->getPrevNode())
    count += isa<MmaOp>(op);
  auto carried = dyn_cast<BlockArgument>(pending);
  if (!carried)
    return count;
  auto loop = cast<scf::ForOp>(carried.getOwner()->getParentOp());
  Value start = loop.getTiedLoopInit(carried)->get(),
        yielded = loop.getTiedLoopYieldedValue(carried)->get();
  return count +
         std::min(issuedSince(start, loop), issuedSince(yielded, loop.getBody()->getTerminator()));
}

/// Whether the MMA of `later` may add to the sum of `earlier`, perhaps by way of others.
bool continuesSum(Value later, Value earlier) {
  auto yielded = [](Value carried) {
    auto loop = cast<scf::ForOp>(carried.getParentBlock()->getParentOp());
    return loop.getTiedLoopYieldedValue(cast<BlockArgument>(carried))->get();
  };
  // Two that a loop carries are chained as they were in the iteration before.
  if (isa<BlockArgument>(later) && isa<BlockArgument>(earlier)) {
    later = yielded(later);
    earlier = yielded(earlier);
  }
  if (later.getDefiningOp() && later.getDefiningOp() == earlier.getDefiningOp())
    return true; // Both leave one loop or branch.
  for (auto mma = later.getDefiningOp<MmaOp>(); mma && mma.getAcc();
       mma = mma.getAcc().getDefiningOp<MmaOp>())
    if (mma.getAcc() == earlier)
      return true;
  return false;
}

} // namespace

/// After a branch, ptxas 13.0 takes a sum for complete at the first wait for any of its MMAs, and
/// may read it anywhere from there on. So the first waits for all.
int64_t groupsLeftBy(AwaitOp op) {
  int64_t left = issuedSince(op.getPending(), op);
  for (Operation *next = op->getNextNode(); next; next = next->getNextNode()) {
    auto later = dyn_cast<AwaitOp>(next);
    if (!later || !continuesSum(later.getPending(), op.getPending()))
      continue;
    Operation *mma = later.getPending().getDefiningOp();
    if (!mma || mma->getBlock() != op->getBlock() || mma->isBeforeInBlock(op))
      left = std::min(left, issuedSince(later.getPending(), op));
  }
  return left;
}

} // namespace raddle::wgmma
