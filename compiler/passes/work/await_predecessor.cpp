// Sinks each TMA loader's wait for the launch before to the first access that may depend on that
// launch, so that the loader finds its work item meanwhile. One with no such access never waits.
// All other warps wait at their start.
//
//     loader { for { acquire           loader early { for { acquire
//                    copy        →                          await_predecessor; copy
//                    commit } }                             commit } }
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

void awaitBefore(Operation *op) {
  OpBuilder builder(op);
  AwaitPredecessorOp::create(builder, op->getLoc());
}

/// A wait that is over costs next to nothing, so one may stand in a loop. It covers what follows
/// in its own block, but not what follows that loop, which may have no iterations.
void guard(Block &block) {
  for (Operation &op : block) {
    if (!containsOp(&op, needsPredecessor))
      continue;
    if (!isa<AnyLoop, scf::IfOp>(op))
      return awaitBefore(&op);
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        guard(inner);
  }
}

} // namespace

LogicalResult awaitPredecessor(tile::KernelOp kernel, const PassContext &) {
  for (WarpRangeOp loader : collect<WarpRangeOp>(kernel)) {
    if (loader.getKind() != RoleKind::Loader || !loader.getElected())
      continue;
    loader.setEarly(true);
    guard(*loader.getBody());
  }
  return success();
}

} // namespace raddle
