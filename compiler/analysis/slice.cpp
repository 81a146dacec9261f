#include "compiler/analysis/slice.h"

#include "dialects/sched/ops.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace raddle {
using sched::AnyLoop;

void Slice::add(Value value) {
  worklist.push_back(value);
  close();
}

void Slice::add(Operation *op) {
  visit(op);
  close();
}

void Slice::close() {
  while (!worklist.empty())
    if (Value value = worklist.pop_back_val(); values.insert(value).second)
      visit(value);
}

void Slice::visit(Operation *op) {
  if (!operations.insert(op).second)
    return;
  if (auto loop = dyn_cast<AnyLoop>(op))
    worklist.append({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
  else if (!receivesScalars || !isa<tile::ExtractOp>(op))
    llvm::append_range(worklist, op->getOperands());
  if (isa<AnyLoop, scf::IfOp>(op->getParentOp()))
    visit(op->getParentOp());
}

void Slice::visit(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto loop = dyn_cast<AnyLoop>(argument.getOwner()->getParentOp());
    if (loop && argument == loop.getInductionVar())
      visit(loop);
    else if (loop)
      worklist.push_back(loop.getTiedLoopResult(argument));
    return;
  }
  auto result = cast<OpResult>(value);
  Operation *op = result.getOwner();
  visit(op);
  if (isa<tile::CustomGradientOp>(op)) // Its region computes no result.
    return;
  for (Region &region : op->getRegions())
    worklist.push_back(region.front().getTerminator()->getOperand(result.getResultNumber()));
  if (auto loop = dyn_cast<AnyLoop>(op))
    worklist.push_back(loop.getTiedLoopInit(result)->get());
}

void Slice::clone(Block &block, OpBuilder &builder, IRMapping &mapping) const {
  for (Operation &op : block.without_terminator()) {
    if (!contains(&op))
      continue;
    if (!isa<AnyLoop, scf::IfOp>(op)) {
      builder.clone(op, mapping);
      continue;
    }

    // One entry for each result in the slice, out of a list that has one for every result.
    auto kept = [&](ValueRange perResult) {
      SmallVector<Value> entries;
      for (auto [result, entry] : llvm::zip(op.getResults(), perResult))
        if (contains(result))
          entries.push_back(entry);
      return entries;
    };
    auto mapped = [&](ValueRange originals) {
      return llvm::map_to_vector(originals, [&](Value v) { return mapping.lookupOrDefault(v); });
    };
    auto cloneBody = [&](Block &body) {
      clone(body, builder, mapping);
      return mapped(kept(body.getTerminator()->getOperands()));
    };

    SmallVector<Value> results = kept(op.getResults());
    if (auto loop = dyn_cast<AnyLoop>(op)) {
      auto bounds = mapped({loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
      AnyLoop copy = loop.createLike(
          builder, bounds, mapped(kept(loop.getInits())), [&](ValueRange arguments) {
            mapping.map(loop.getInductionVar(), arguments.front());
            mapping.map(kept(loop.getRegionIterArgs()), arguments.drop_front());
            return cloneBody(*loop.getBody());
          });
      mapping.map(results, copy->getResults());
      continue;
    }
    auto branch = cast<scf::IfOp>(op);
    auto copy = scf::IfOp::create(builder, op.getLoc(), ValueRange(results).getTypes(),
                                  mapping.lookupOrDefault(branch.getCondition()), false, false);
    for (auto [from, to] : llvm::zip(op.getRegions(), copy->getRegions())) {
      OpBuilder::InsertionGuard guard(builder);
      if (from.empty())
        continue;
      builder.createBlock(&to);
      scf::YieldOp::create(builder, op.getLoc(), cloneBody(from.front()));
    }
    mapping.map(results, copy.getResults());
  }
}

DenseSet<Value> dependentsOf(ValueRange seeds, Block &scope, ValueRange barriers) {
  DenseSet<Value> found;
  SmallVector<Value> worklist(seeds);
  auto follow = [&](OpOperand &use) {
    Operation *user = use.getOwner();
    bool yields = isa<scf::YieldOp>(user);
    if (!scope.findAncestorOpInBlock(*user) || (yields && user->getBlock() == &scope))
      return;
    Operation *owner = yields ? user->getParentOp() : user;
    auto loop = dyn_cast<scf::ForOp>(owner);
    OpResult result = yields ? owner->getResult(use.getOperandNumber())
                      : loop ? loop.getTiedLoopResult(&use)
                             : OpResult();
    if (result)
      worklist.append(
          {result, loop ? Value(loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(result)))
                        : Value(result)});
    else
      llvm::append_range(worklist, owner->getResults());
  };
  while (!worklist.empty())
    if (Value value = worklist.pop_back_val();
        !llvm::is_contained(barriers, value) && found.insert(value).second)
      llvm::for_each(value.getUses(), follow);
  return found;
}

llvm::SetVector<Operation *> sourcesIn(Block &block, Operation *op) {
  BackwardSliceOptions options([&](Operation *source) { return source->getBlock() == &block; });
  options.inclusive = options.omitBlockArguments = true;
  options.omitUsesFromAbove = false;
  llvm::SetVector<Operation *> sources;
  if (op)
    (void)getBackwardSlice(op, &sources, options);
  return sources;
}

bool moves(Value address, Value index) {
  BackwardSliceOptions options;
  options.inclusive = options.omitBlockArguments = true;
  llvm::SetVector<Operation *> sources;
  if (address.getDefiningOp())
    (void)getBackwardSlice(address, &sources, options);
  return address == index || llvm::any_of(sources, [&](Operation *source) {
           return llvm::is_contained(source->getOperands(), index);
         });
}

Value recompute(Value value, Region &region, OpBuilder &builder, IRMapping &mapping) {
  if (!region.isAncestor(value.getParentRegion()) || mapping.contains(value))
    return mapping.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  auto follows = [&](Value operand) { return recompute(operand, region, builder, mapping); };
  if (!op || !isPure(op) || op->getNumRegions() > 0 || isa<tile::ExtractOp>(op) ||
      !llvm::all_of(op->getOperands(), follows))
    return nullptr;
  builder.clone(*op, mapping);
  return mapping.lookup(value);
}

} // namespace raddle
