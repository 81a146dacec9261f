// Folds constants, applies each op's canonical rewrites, and shares common subexpressions.
//
//     (i * 64 + 0) + i * 64     →     %row = i * 64; %row + %row
#include "compiler/passes/passes.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace raddle {

LogicalResult simplify(tile::KernelOp kernel, const PassContext &) {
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
