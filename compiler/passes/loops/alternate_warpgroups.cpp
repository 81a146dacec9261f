// Pingpong: the consumer warpgroups issue their MMAs one after another, so that one's arithmetic
// runs while another has the tensor cores. Left alone, they would want the same unit at once.
//
//     for {                            for {
//       mma; mma                 →       pingpong_wait; mma; mma; pingpong_arrive
//       await; ...                       await; ...
//     }                                }
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Brackets each run of MMAs. A run ends at a wait for an MMA, at control flow, and at a step of
/// a channel that another warpgroup may be waiting for.
void addPingpongBarriers(Block &body) {
  Operation *first = nullptr, *last = nullptr;
  for (Operation &op : body) {
    if (isa<MmaOp>(op)) {
      first = first ? first : &op;
      last = &op;
    } else if (first && (isa<AwaitOp, AcquireOp, CommitOp>(op) || &op == body.getTerminator() ||
                         op.getNumRegions() > 0)) {
      OpBuilder builder(std::exchange(first, nullptr));
      PingpongWaitOp::create(builder, last->getLoc());
      builder.setInsertionPointAfter(last);
      PingpongArriveOp::create(builder, last->getLoc());
    }
  }
}

} // namespace

LogicalResult alternateWarpgroups(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.pingpong;
  RoleOp role = consumerOf(kernel);
  if (role.getReplicas() > 1 || hasWorkFor(kernel, RoleKind::Issuer) ||
      (!contains<MmaOp>(role) && !knob.pin))
    return success();
  if (knob.isPinnedOff() || role.getWarpgroups() == 1)
    return reportMissed(knob, role.getLoc(), "there is only one consumer");

  std::optional<Location> alternated;
  for (AnyLoop loop : collect<AnyLoop>(role)) {
    if (loop.getBody()->getOps<MmaOp>().empty() || contains<SyncOp>(loop) || loadsForItself(loop))
      continue;
    Cycles cycles = cyclesOf(*loop.getBody(), context.target);
    // Warpgroups that wait for one another's tiles find a better stagger by themselves.
    if ((cycles.vector() * context.target.heuristics.negligibleShare < cycles.tensor ||
         !waitsForConsumers(loop).empty()) &&
        !knob.isPinnedOn())
      continue;
    addPingpongBarriers(*loop.getBody());
    if (std::exchange(alternated, loop.getLoc()) != loop.getLoc())
      remark(loop.getLoc(), "pingpong.in_loop",
             "warpgroups alternate: {arithmetic} cycles of arithmetic under {tensor} of MMAs",
             cycles.vector(), cycles.tensor);
  }
  if (alternated)
    return success();
  return reportMissed(
      knob, role.getLoc(),
      "no loop runs arithmetic beside its MMAs with the warpgroups independent, and one "
      "warpgroup can't take a whole work item");
}

} // namespace raddle
