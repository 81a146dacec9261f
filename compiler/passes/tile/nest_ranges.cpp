// Prepares ranges that depend on an earlier index, or on memory. Each outer level keeps only the
// indices and scalars that the counts inside it need, so that the innermost holds all the work and
// is as large as it can be.
//
//     parallel b in B, h in H {              parallel b in B {
//       n = lengths[b]; w = x[h, :]     →      n = lengths[b]
//       parallel i in n { ... }                parallel h in H, i in n { w = x[h, :] ... }
//     }                                      }
//
// Only a persistent grid can walk such ranges. Without one, the inner ones become loops.
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;

namespace raddle {
namespace {

bool isOnlyUsedIn(Value value, tile::ParallelOp level) {
  return llvm::all_of(value.getUsers(),
                      [&](Operation *user) { return level->isProperAncestor(user); });
}

/// Nothing in an outer level stores, or reads what the block writes, so its ops may be repeated.
void sinkOps(tile::ParallelOp outer, tile::ParallelOp inner) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*outer.getBody())))
    if (op.isBeforeInBlock(inner) &&
        llvm::all_of(op.getResults(), [&](Value result) { return isOnlyUsedIn(result, inner); }))
      op.moveBefore(&inner.getBody()->front());
}

/// Every CTA runs the outer level for every item, so that level's loads should all be in flight at
/// once. A load behind a branch would have to wait for the branch's condition.
void hoistAboveBranches(tile::ParallelOp outer) {
  auto hasRegions = [](Operation &op) { return op.getNumRegions() > 0; };
  Operation *branch = &*llvm::find_if(*outer.getBody(), hasRegions);
  DominanceInfo dominance;
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
           branch->getIterator(), outer.getBody()->getTerminator()->getIterator())))
    if (!hasRegions(op) && llvm::all_of(op.getOperands(), [&](Value operand) {
          return dominance.properlyDominates(operand, branch);
        }))
      op.moveBefore(branch);
}

void sinkIndices(tile::ParallelOp outer, tile::ParallelOp inner) {
  for (unsigned position : llvm::reverse(llvm::seq<unsigned>(outer.getIndices().size()))) {
    BlockArgument index = outer.getIndices()[position];
    Value count = outer.getCounts()[position];
    if (!isOnlyUsedIn(index, inner) || isOneInteger(count))
      continue;
    index.replaceAllUsesWith(inner.getBody()->insertArgument(0U, index.getType(), index.getLoc()));
    inner->insertOperands(0, count);
    if (outer.getIndices().size() > 1) {
      outer.getBody()->eraseArgument(position);
      outer->eraseOperand(position);
    } else {
      OpBuilder builder(outer);
      outer->setOperand(0, ScalarBuilder(builder, outer.getLoc()).get(1));
    }
  }
}

void serialize(tile::ParallelOp level, StringRef reason) {
  remark(level.getLoc(), "work.sequential",
         "a range that depends on an earlier index or on memory runs in order, inside one work "
         "item: {reason}",
         reason);
  IRRewriter rewriter(level);
  ScalarBuilder scalars(rewriter, level.getLoc());
  SmallVector<Value> indices;
  for (Value count : level.getCounts()) {
    auto loop = scf::ForOp::create(rewriter, level.getLoc(), scalars.get(0), count, scalars.get(1));
    indices.push_back(loop.getInductionVar());
    rewriter.setInsertionPoint(loop.getBody()->getTerminator());
  }
  rewriter.eraseOp(level.getBody()->getTerminator());
  rewriter.inlineBlockBefore(level.getBody(), &*rewriter.getInsertionPoint(), indices);
  rewriter.eraseOp(level);
}

} // namespace

LogicalResult nestRanges(tile::KernelOp kernel, const PassContext &context) {
  SmallVector<tile::ParallelOp> innerLevels;
  kernel.walk<WalkOrder::PreOrder>([&](tile::ParallelOp level) {
    if (isInnerLevel(level))
      innerLevels.push_back(level);
  });
  if (context.knobs.persistent.isPinnedOff()) {
    for (tile::ParallelOp level : innerLevels)
      serialize(level, "the grid is pinned not to be persistent");
    return success();
  }
  for (tile::ParallelOp inner : innerLevels) {
    auto outer = cast<tile::ParallelOp>(inner->getParentOp());
    sinkOps(outer, inner);
    hoistAboveBranches(outer);
    sinkIndices(outer, inner);
  }
  return success();
}

} // namespace raddle
