// Makes a team's warpgroups take turns to issue their MMAs, so that one's arithmetic runs while
// another has the tensor cores. Left alone they fall into step, and want the same unit at once.
//
//     for {                            for {
//       mma; mma                 →       take_turn; mma; mma; pass_turn
//       await; ...                       await; ...
//     }                                }
#include "compiler/analysis/queries.h"
#include "compiler/analysis/resources.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/shared_operands.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Arithmetic hides well enough by itself below this share of the MMAs' time.
constexpr int64_t negligibleShare = 8;

/// One turn for each run of MMAs that no wait interrupts, nor a step that another warpgroup may
/// be waiting for.
void addTurns(Block &body) {
  Operation *first = nullptr, *last = nullptr;
  for (Operation &op : body) {
    if (isa<MmaOp>(op)) {
      first = first ? first : &op;
      last = &op;
    } else if (first &&
               (isa<AwaitOp, AcquireOp, CommitOp, scf::YieldOp>(op) || op.getNumRegions() > 0)) {
      OpBuilder builder(std::exchange(first, nullptr));
      TakeTurnOp::create(builder, last->getLoc());
      builder.setInsertionPointAfter(last);
      PassTurnOp::create(builder, last->getLoc());
    }
  }
}

} // namespace

LogicalResult alternateWarpgroups(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.pingpong;
  RoleOp role = consumerOf(kernel);
  if (role.getTeams() > 1 || contains<TensorMmaOp>(kernel) || (!contains<MmaOp>(role) && !knob.pin))
    return success();
  if (knob.isPinnedOff() || role.getWarpgroups() == 1)
    return decline(knob, role.getLoc(), "there is only one consumer");

  std::optional<Location> alternated;
  for (scf::ForOp loop : collect<scf::ForOp>(role)) {
    if (loop.getOps<MmaOp>().empty() || contains<SyncOp>(loop) || loadsForItself(loop))
      continue;
    Cycles cycles = cyclesOf(*loop.getBody(), context.target);
    // Warpgroups that wait for one another's tiles find a better stagger by themselves.
    if ((cycles.vector() * negligibleShare < cycles.tensor || !waitsForConsumers(loop).empty()) &&
        !knob.isPinnedOn())
      continue;
    addTurns(*loop.getBody());
    if (std::exchange(alternated, loop.getLoc()) != loop.getLoc())
      remark(loop.getLoc(), knob.name)
          << "warpgroups take turns: " << cycles.vector() << " cycles of arithmetic under "
          << cycles.tensor << " of MMAs";
  }
  if (alternated)
    return success();
  return decline(knob, role.getLoc(),
                 "no loop runs arithmetic beside its MMAs with the warpgroups independent, and one "
                 "warpgroup can't take a whole work item");
}

} // namespace raddle
