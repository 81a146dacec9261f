// A wait takes the barrier's whole latency even if its slot has long been full. Where a warp's own
// instructions set a loop's pace, it asks ahead of time, and the answer comes under other work.
//
//     for j {                              for j {
//       s = mma(q, wait k)                   slot = wait k; poll v; s = mma(q, slot)
//       acc = mma(p, wait v, acc)    →       acc = mma(p, wait v, acc)
//       p = exp(s)                           poll k; p = exp(s)
//     }                                    }

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// Whether the other warpgroups stand at their pingpong barriers during `op`.
bool holdsUpOthers(Operation *op) {
  while (op && !isa<PingpongWaitOp, PingpongArriveOp>(op))
    op = op->getPrevNode();
  return isa_and_present<PingpongWaitOp>(op);
}

/// The last op before `wait` that takes long enough to hide a poll, in this iteration or the one
/// before. Any sooner, and the slot would less often be full. Null if there is none.
Operation *coverFor(WaitOp wait, const Target &target) {
  auto takesSameChannel = [&](Operation *op) {
    return takesSlot(op) && channelOf(op) == wait.getChannelOp();
  };
  for (Operation *op = wait;;) {
    op = op->getPrevNode() ? op->getPrevNode() : &op->getBlock()->back();
    if (containsOp(op, takesSameChannel))
      return nullptr;
    if (isa<MmaOp>(op) || cyclesOf(op, target).vector() >= target.heuristics.substantialCycles)
      return op;
  }
}

} // namespace

LogicalResult pollAhead(tile::KernelOp kernel, const PassContext &context) {
  RoleOp role = consumerOf(kernel);
  // A replica that has skipped slots could take an old phase for its own.
  if (role.getReplicas() > 1)
    return success();
  for (scf::ForOp loop : collect<scf::ForOp>(role)) {
    // An MMA that runs on into the next iteration hides the waits already.
    if (loop.getOps<MmaOp>().empty() || loadsForItself(cast<AnyLoop>(*loop)) ||
        llvm::any_of(loop.getResultTypes(), llvm::IsaPred<PendingType>))
      continue;
    for (WaitOp wait : loop.getOps<WaitOp>()) {
      // So do the other warpgroups' MMAs, in pingpong.
      if (contains<PingpongWaitOp>(loop) && !holdsUpOthers(wait))
        continue;
      if (Operation *cover = coverFor(wait, context.target)) {
        OpBuilder builder(cover);
        PollOp::create(builder, wait.getLoc(), wait.getChannel());
      }
    }
  }
  return success();
}

} // namespace raddle
