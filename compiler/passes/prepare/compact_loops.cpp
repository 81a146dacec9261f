// A loop that skips some of its iterations becomes one over those that it takes. Its body is then
// straight code, which can be pipelined, and whose sums can stay in TMEM.
//
//     for j in 0:n {                   j = sched.find 0 to n { keep[j] }
//       if keep[j] { f(j) }      →     for _ in 0:sched.count 0 to n { keep[j] } {
//     }                                  f(j); j = sched.find j + 1 to n { keep[j] }
//                                      }

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// Whether an iteration changes nothing unless it runs the `side` of `branch`.
bool idlesWithout(scf::ForOp loop, scf::IfOp branch, unsigned side) {
  Region &other = branch->getRegion(1 - side);
  if (!other.empty() && !llvm::hasSingleElement(other.front()))
    return false;
  for (auto [carried, yielded] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    Value next = yielded;
    if (next.getDefiningOp() == branch)
      next = other.front().getTerminator()->getOperand(cast<OpResult>(next).getResultNumber());
    else if (auto select = next.getDefiningOp<arith::SelectOp>();
             select && select.getCondition() == branch.getCondition())
      next = select->getOperand(2 - side);
    if (next != carried)
      return false;
  }
  return llvm::all_of(loop.getBody()->without_terminator(),
                      [&](Operation &op) { return &op == branch || wouldOpBeTriviallyDead(&op); });
}

/// Whether the index and scalars that the kernel doesn't write are all that `condition` needs.
bool isKnownAhead(const Slice &condition, scf::ForOp loop) {
  return llvm::none_of(loop.getRegionIterArgs(), [&](Value v) { return condition.contains(v); }) &&
         llvm::all_of(condition.ops(), [&](Operation *op) {
           if (!loop->isProperAncestor(op))
             return true;
           auto load = dyn_cast<LoadOp>(op);
           return !isa<scf::ForOp, tile::ExtractOp>(op) &&
                  !(load && isWritable(load.getWindowOp())) &&
                  llvm::none_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>);
         });
}

void compact(scf::ForOp loop, scf::IfOp branch, unsigned side, const Slice &condition) {
  remark(branch.getLoc(), "loop.compacted", "the loop runs over just the iterations that it takes");
  ImplicitLocOpBuilder builder(branch.getLoc(), loop);
  ScalarBuilder scalars(builder, branch.getLoc());
  Value begin = loop.getLowerBound(), end = loop.getUpperBound();
  auto search = [&]<typename Search>(Search, Value first) -> Value {
    auto op = Search::create(builder, builder.getI64Type(), first, end);
    OpBuilder::InsertionGuard guard(builder);
    IRMapping mapping;
    Block *body = builder.createBlock(&op.getRegion(), {}, first.getType(), branch.getLoc());
    mapping.map(loop.getInductionVar(), body->getArgument(0));
    condition.clone(*loop.getBody(), builder, mapping);
    Value taken = mapping.lookupOrDefault(branch.getCondition());
    if (side == 1)
      taken = arith::XOrIOp::create(builder, taken,
                                    arith::ConstantOp::create(builder, builder.getBoolAttr(true)));
    TakeOp::create(builder, taken);
    return op;
  };

  SmallVector<Value> state(loop.getInitArgs());
  state.push_back(search(FindOp(), begin));
  Value takesSide = arith::ConstantOp::create(builder, builder.getBoolAttr(side == 0));
  AnyLoop compacted = cast<AnyLoop>(*loop).createLike(
      builder, {scalars.get(0), search(CountOp(), begin), loop.getStep()}, state,
      [&](ValueRange arguments) {
        // The clamp changes no index, but gives range analysis its bounds.
        Value index = scalars.max(scalars.min(arguments.back(), scalars.sub(end, 1)), begin);
        Value next = search(FindOp(), scalars.add(index, 1));
        IRMapping mapping;
        mapping.map(loop.getInductionVar(), index);
        mapping.map(loop.getRegionIterArgs(), arguments.drop_front().drop_back());
        for (Operation &op : loop.getBody()->without_terminator()) {
          mapping.map(branch.getCondition(), takesSide);
          builder.clone(op, mapping);
        }
        auto yielded = llvm::map_to_vector(loop.getYieldedValues(),
                                           [&](Value v) { return mapping.lookupOrDefault(v); });
        yielded.push_back(next);
        return yielded;
      });
  loop->replaceAllUsesWith(compacted->getResults().drop_back());
  loop.erase();
}

bool compactIfSkipping(scf::ForOp loop) {
  if (!matchPattern(loop.getStep(), m_One()))
    return false;
  for (scf::IfOp branch : loop.getOps<scf::IfOp>()) {
    if (!contains<tile::DotOp, tile::DotScaledOp>(branch))
      continue;
    Slice condition(branch.getCondition());
    for (unsigned side : {0U, 1U}) {
      if (idlesWithout(loop, branch, side) && isKnownAhead(condition, loop)) {
        compact(loop, branch, side, condition);
        return true;
      }
    }
  }
  return false;
}

} // namespace

LogicalResult compactLoops(tile::KernelOp kernel, const PassContext &context) {
  bool changed = llvm::count_if(collect<scf::ForOp>(kernel), compactIfSkipping) > 0;
  return changed ? simplify(kernel, context) : success();
}

} // namespace raddle
