// Notes on each block how often it is launched, before any pass can drop a use of its round. The
// round is then one more scalar that the host knows, and the launch plan repeats the marked steps.
//
//     %r = tile.round 8                  %r = sched.round 8
//     parallel { t = f(x, %r) }     →    parallel {sched.rounds = [1, 8]} { t = f(x, %r) }
//     parallel { y[%r] = g(t) }          parallel {sched.rounds = [1, 8]} { y[%r] = g(t) }
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

LogicalResult markRounds(tile::KernelOp kernel, const PassContext &) {
  // The front end takes attributes that it doesn't know.
  kernel->removeAttr(sched::roundsAttribute);
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>())
    block->removeAttr(sched::roundsAttribute);

  IRRewriter rewriter(kernel);
  int64_t run = 0;
  for (tile::RoundOp round : llvm::make_early_inc_range(kernel.getOps<tile::RoundOp>())) {
    ++run;
    for (tile::ParallelOp block : round.getRun())
      sched::setRounds(block, {run, round.getCountAttr().getInt()});
    rewriter.setInsertionPoint(round);
    rewriter.replaceOpWithNewOp<sched::RoundOp>(round, round.getType(), round.getCountAttr());
  }
  return success();
}

} // namespace raddle
