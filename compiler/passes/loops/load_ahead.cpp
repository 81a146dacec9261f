// Starts a loop's small loads, such as those of scales, an iteration early, so that its MMAs don't
// wait for them. No load faults, so the last iteration may load past the end. Large loads are left
// to plan-shared-memory, which knows whether there is room for a channel.
//
//     for k {                              next = load(scales[0])
//       s = load(scales[k])          →     for k {
//       acc += await(mma) * s                s = next; next = load(scales[k + 1])
//     }                                      acc += await(mma) * s
//                                          }
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/memory/buffered_loads.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Returns why not, if it can't.
StringRef startEarly(LoadOp load, scf::ForOp loop) {
  if (isWritable(load.getWindowOp()))
    return "the kernel may write it";
  IRRewriter rewriter(loop);
  auto loadAt = [&](Value index) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), index);
    Value window = recompute(load.getWindow(), loop.getRegion(), rewriter, mapping);
    return window ? rewriter.clone(*load, mapping)->getResult(0) : Value();
  };
  Value first = loadAt(loop.getLowerBound());
  if (!first)
    return "its place depends on the iteration before, or on another load";
  rewriter.setInsertionPoint(load);
  Value next =
      loadAt(ScalarBuilder(rewriter, load.getLoc()).add(loop.getInductionVar(), loop.getStep()));
  (void)loop.replaceWithAdditionalYields(rewriter, first, false,
                                         [&](OpBuilder &, Location, ArrayRef<BlockArgument> now) {
                                           load.replaceAllUsesWith(now.front());
                                           return SmallVector<Value>{next};
                                         });
  return "";
}

} // namespace

LogicalResult loadAhead(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.loadAhead;
  bool found = false;
  for (LoadOp load : collect<LoadOp>(kernel)) {
    if (isWorthBuffering(load, context.target)) {
      found = true;
      continue;
    }
    auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
    // Range analysis loses track of a carried integer, so only a scalar i32 stays narrow.
    if (!loop || llvm::none_of(*loop.getBody(), llvm::IsaPred<AsyncMma>) ||
        (getElementTypeOrSelf(load).isInteger() && !load.getType().isInteger(32)))
      continue;
    StringRef obstacle = knob.isPinnedOff() ? "pinned so" : startEarly(load, loop);
    std::string tensor = nameOf(load.getWindowOp());
    if (!obstacle.empty()) {
      remark(load.getLoc(), "load_ahead.missed",
             "{tensor} is loaded into registers when it is needed: {reason}", tensor, obstacle);
      continue;
    }
    remark(load.getLoc(), "load_ahead.in_registers", "{tensor} is loaded an iteration early",
           tensor);
    found = true;
  }
  eraseDeadOps(kernel);
  if (!found && knob.isPinnedOn())
    return reportMissed(knob, kernel.getLoc(),
                        "no loop with an MMA has a load that could start early");
  return success();
}

} // namespace raddle
