// Computes the forward values again, in the backward block.
#include "compiler/gradient/reverser.h"

using namespace mlir;

namespace raddle::gradient {

void Reverser::replay(Block &body, bool willReverse) {
  for (Operation &op : body.without_terminator()) {
    builder.setLoc(op.getLoc());
    replay(&op, willReverse);
    for (Value result : op.getResults())
      if (Value given = pinned.lookup(result))
        primal.map(result, given);
  }
}

void Reverser::replay(Operation *op, bool willReverse) {
  if (isRead(op)) {
    Value loaded = versions.replay(builder, op, primal);
    primal.map(op->getResult(0), mask(builder, loaded, floors.lookup(op->getResult(0))));
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    const auto *fold = foldLoops.find(loop);
    if (willReverse && fold == foldLoops.end() && hasGradient(loop))
      return record(loop);
    replay(loop);
    if (fold != foldLoops.end() && fold->second.residuals)
      fold->second.residuals->restore(builder, primal);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    replay(branch);
  } else if (auto custom = dyn_cast<tile::CustomGradientOp>(op)) {
    primal.map(custom.getResults(), now(custom.getValues()));
  } else if (!isWrite(op) && !isa<tile::ParallelOp, tile::SubviewOp>(op)) {
    builder.clone(*op, primal);
  }
}

void Reverser::replay(scf::IfOp branch) {
  BranchBuilder copy(builder, now(branch.getCondition()));
  std::array<Values, 2> results;
  for (auto [number, region] : llvm::enumerate(branch->getRegions()))
    if (!region.empty()) {
      copy.enter(number);
      replay(region.front());
      results[number] = now(region.front().getTerminator()->getOperands());
    }
  primal.map(branch.getResults(), copy.finish(results[0], results[1]));
}

Value Reverser::replay(scf::ForOp loop) {
  Values inits = now(loop.getInitArgs());
  Value goesOn = tile::continuationOf(loop);
  if (goesOn)
    inits.push_back(builder.scalars().get(0));
  LoopBuilder copy(builder, now(loop.getUpperBound()));
  Values state = copy.carry(inits), next = replayIteration(loop, copy.index(), state);
  if (goesOn)
    next.push_back(builder.scalars().select(now(goesOn), builder.scalars().add(copy.index(), 1),
                                            state.back()));
  Values results = copy.finish(next);
  primal.map(loop.getResults(), results);
  return builder.createOrFold<tile::FreezeOp>(goesOn ? results.back() : now(loop.getUpperBound()));
}

Reverser::Values Reverser::replayIteration(scf::ForOp loop, Value index, ValueRange state,
                                           bool willReverse) {
  primal.map(loop.getInductionVar(), index);
  primal.map(loop.getRegionIterArgs(), state);
  replay(*loop.getBody(), willReverse);
  return now(loop.getYieldedValues());
}

} // namespace raddle::gradient
