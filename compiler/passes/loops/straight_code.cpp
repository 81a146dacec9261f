#include "compiler/passes/loops/straight_code.h"

#include "compiler/passes/loops/list_scheduler.h"
#include "compiler/passes/loops/loop_graph.h"

using namespace mlir;

namespace raddle {

using namespace sched;

void chainAccumulators(Block &block) {
  for (MmaOp mma : block.getOps<MmaOp>())
    if (AwaitOp await = mma.getAcc() ? chainableWait(mma, mma.getAcc().getDefiningOp()) : nullptr;
        await && await->getBlock() == &block)
      mma.getAccMutable().assign(await.getPending());
}

void scheduleStraightCode(Block &block, const Target &target) {
  chainAccumulators(block);
  auto ops = llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
  Block::iterator end = block.without_terminator().end();
  for (Operation *op : listSchedule(ops, DependenceGraph(ops), target))
    op->moveBefore(&block, end);
}

void finishArithmeticBefore(Block &block, function_ref<bool(Operation *)> isPoint,
                            const Target &target) {
  auto isSubstantial = [&](Operation *op) {
    return cyclesOf(op, target).vector() >= target.heuristics.substantialCycles;
  };
  SmallVector<Operation *> overlapped;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!isa<AwaitOp, MmaOp>(op)) {
      overlapped.push_back(&op);
      continue;
    }
    auto isLater = [&](OpOperand &use) {
      return !block.findAncestorOpInBlock(*use.getOwner())->isBeforeInBlock(&op);
    };
    SmallVector<Value> finished;
    if (isPoint(&op) && llvm::any_of(overlapped, isSubstantial))
      for (Operation *earlier : overlapped)
        for (Value result : earlier->getResults())
          if (isa<RankedTensorType>(result.getType()) &&
              !isa<ReinterpretOp, LoadOp, GatherOp>(earlier) && !isMadeOnDemand(result) &&
              !isWidenedOnDemand(result) && getElementTypeOrSelf(result).isF32() &&
              llvm::any_of(result.getUses(), isLater))
            finished.push_back(result);
    overlapped.clear();
    if (finished.empty())
      continue;
    OpBuilder builder(&op);
    auto order = OrderOp::create(builder, op.getLoc(), ValueRange(finished).getTypes(), finished);
    for (auto [before, after] : llvm::zip(finished, order.getResults()))
      before.replaceUsesWithIf(after, isLater);
  }
}

/// A run ends at a wait for an MMA, at control flow, and at a step of a channel that another
/// warpgroup may be waiting for.
void addPingpongBarriers(Block &block) {
  Operation *first = nullptr, *last = nullptr;
  for (Operation &op : block) {
    if (isa<MmaOp>(op)) {
      first = first ? first : &op;
      last = &op;
    } else if (first &&
               (isa<AwaitOp, AcquireOp, CommitOp>(op) || &op == &block.back() || isFence(&op))) {
      OpBuilder builder(std::exchange(first, nullptr));
      PingpongWaitOp::create(builder, last->getLoc());
      builder.setInsertionPointAfter(last);
      PingpongArriveOp::create(builder, last->getLoc());
    }
  }
}

} // namespace raddle
