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
#include "compiler/passes/memory/buffered_loads.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Whether `value` is computed from the loop's index and invariants alone.
bool followsFromIndex(Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar() || loop.isDefinedOutsideOfLoop(value))
    return true;
  Operation *op = value.getDefiningOp();
  return op && isPure(op) && op->getNumRegions() == 0 &&
         llvm::all_of(op->getOperands(), [&](Value v) { return followsFromIndex(v, loop); });
}

StringRef obstacleTo(LoadOp load, scf::ForOp loop) {
  if (isWritable(load.getWindowOp()))
    return "the kernel may write it";
  if (!followsFromIndex(load.getWindow(), loop))
    return "its place depends on the iteration before, or on another load";
  return "";
}

Value computeAgain(OpBuilder &builder, Value value, scf::ForOp loop, IRMapping &mapping) {
  if (!mapping.contains(value) && !loop.isDefinedOutsideOfLoop(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      computeAgain(builder, operand, loop, mapping);
    builder.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookupOrDefault(value);
}

void startEarly(LoadOp load) {
  auto loop = cast<scf::ForOp>(load->getParentOp());
  IRRewriter rewriter(loop);
  auto loadAt = [&](Value index) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), index);
    return computeAgain(rewriter, load, loop, mapping);
  };
  Value first = loadAt(loop.getLowerBound());
  rewriter.setInsertionPoint(load);
  Value next =
      loadAt(ScalarBuilder(rewriter, load.getLoc()).add(loop.getInductionVar(), loop.getStep()));
  (void)loop.replaceWithAdditionalYields(rewriter, first, false,
                                         [&](OpBuilder &, Location, ArrayRef<BlockArgument> now) {
                                           load.replaceAllUsesWith(now.front());
                                           return SmallVector<Value>{next};
                                         });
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
    StringRef obstacle = knob.isPinnedOff() ? "pinned so" : obstacleTo(load, loop);
    std::string tensor = nameOf(load.getWindowOp());
    if (!obstacle.empty()) {
      remark(load.getLoc(), "load_ahead.missed",
             "{tensor} is loaded into registers when it is needed: {reason}", tensor, obstacle);
      continue;
    }
    remark(load.getLoc(), "load_ahead.in_registers", "{tensor} is loaded an iteration early",
           tensor);
    startEarly(load);
    found = true;
  }
  eraseDeadOps(kernel);
  if (!found && knob.isPinnedOn())
    return reportMissed(knob, kernel.getLoc(),
                        "no loop with an MMA has a load that could start early");
  return success();
}

} // namespace raddle
