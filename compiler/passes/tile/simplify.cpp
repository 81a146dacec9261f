// Folds constants, applies each op's canonical rewrites, shares common subexpressions, and drops
// loop variables that nothing reads.
//
//     (i * 64 + 0) + i * 64     →     %row = i * 64; %row + %row
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace raddle {

namespace {

/// A variable that feeds only its own next value would still count against the registers. This
/// makes it constant, and the loop's canonical rewrites then remove it.
void freezeDeadVariables(tile::KernelOp kernel) {
  Slice live;
  kernel.getBody()->walk([&](Operation *op) {
    if (!isa<scf::SCFDialect>(op->getDialect()) && !wouldOpBeTriviallyDead(op))
      live.add(op);
  });
  kernel.walk([&](scf::ForOp loop) {
    for (BlockArgument variable : loop.getRegionIterArgs())
      if (!live.contains(loop.getTiedLoopResult(variable)))
        loop.getTiedLoopYieldedValue(variable)->set(variable);
  });
}

} // namespace

LogicalResult simplify(tile::KernelOp kernel, const PassContext &) {
  freezeDeadVariables(kernel);
  MLIRContext *context = kernel.getContext();
  RewritePatternSet patterns(context);
  llvm::DenseSet<OperationName> seen;
  kernel.walk([&](Operation *op) {
    if (seen.insert(op->getName()).second)
      op->getName().getCanonicalizationPatterns(patterns, context);
  });
  IRRewriter rewriter(context);
  DominanceInfo dominance;
  // Not reaching a fixed point leaves valid code.
  (void)applyPatternsGreedily(kernel, std::move(patterns));
  eliminateCommonSubExpressions(rewriter, dominance, kernel);
  return success();
}

} // namespace raddle
