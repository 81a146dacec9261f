// Makes one add of those that reach the same elements, so that it can become a plain store. One in
// an earlier loop moves to a later loop of the same length, if it needs no product.
//
//     for n { dx[m, n] += a(n); sum += b(n) }          for n { sum += b(n) }
//     for n { dx[m, n] += c(n, sum) }            →     for n { dx[m, n] += a(n) + c(n, sum) }
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/address.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tidy.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// An add that may be made at any time, since the block doesn't read its tensor.
bool isMovableAdd(Operation *op) {
  return isAdd(op) && accessesOf(tile::tensorAccessedBy(op), blockOf(op), isRead).empty();
}

SmallVector<Operation *> movableAddsIn(Block &body) {
  return llvm::filter_to_vector(llvm::make_pointer_range(body), isMovableAdd);
}

/// Moves `add` from its loop to the end of `later`, if that is cheap.
void sink(Operation *add, scf::ForOp later) {
  auto loop = cast<scf::ForOp>(add->getParentOp());
  llvm::SetVector<Operation *> sources = sourcesIn(*loop.getBody(), add);
  auto isCheap = [&](Operation *op) {
    return op->getNumRegions() == 0 && !isa<tile::DotOp, tile::DotScaledOp>(op) &&
           !(isRead(op) && tile::writes(blockOf(op), tile::tensorAccessedBy(op))) &&
           llvm::none_of(op->getOperands(), [&](Value operand) {
             return llvm::is_contained(loop.getRegionIterArgs(), operand);
           });
  };
  if (!llvm::all_of(sources, isCheap))
    return;
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), later.getInductionVar());
  OpBuilder builder(later.getBody()->getTerminator());
  for (Operation &op : *loop.getBody())
    if (sources.contains(&op))
      builder.clone(op, mapping);
  add->erase();
}

void sinkAdds(scf::ForOp loop) {
  for (Operation *add : movableAddsIn(*loop.getBody())) {
    scf::ForOp last;
    for (auto later : loop->getBlock()->getOps<scf::ForOp>())
      if (loop->isBeforeInBlock(later) && later.getUpperBound() == loop.getUpperBound() &&
          llvm::any_of(movableAddsIn(*later.getBody()), [&](Operation *other) {
            return tile::tensorAccessedBy(other) == tile::tensorAccessedBy(add) &&
                   shapeOf(other->getOperand(0)) == shapeOf(add->getOperand(0));
          }))
        last = later;
    if (last)
      sink(add, last);
  }
}

bool reachAlike(Operation *a, Operation *b) {
  Address first = Address::of(a), second = Address::of(b);
  return first.tensor == second.tensor && first.values() == second.values() &&
         first.tileAxes() == second.tileAxes() && first.shape() == second.shape();
}

void mergeIn(Block &body) {
  SmallVector<Operation *> adds = movableAddsIn(body);
  for (auto [position, add] : llvm::enumerate(adds)) {
    const auto *later =
        std::find_if(adds.begin() + position + 1, adds.end(),
                     [&, own = add](Operation *each) { return reachAlike(own, each); });
    if (later == adds.end())
      continue;
    Operation *kept = *later;
    kept->setOperand(0, TileBuilder::before(kept).add(add->getOperand(0), kept->getOperand(0)));
    add->erase();
  }
}

} // namespace

void mergeAdds(tile::ParallelOp block) {
  for (scf::ForOp loop : collect<scf::ForOp>(block))
    sinkAdds(loop);
  // Equal loads are shared only where no store stands between them.
  auto isInStraightCode = [](Operation *add) {
    return std::none_of(add->getIterator(), add->getBlock()->end(), [](Operation &op) {
      return op.getNumRegions() > 0 || isa<tile::DotOp>(op);
    });
  };
  block.walk([&](Block *body) {
    for (Operation *add : llvm::filter_to_vector(movableAddsIn(*body), isInStraightCode))
      add->moveBefore(body->getTerminator());
  });
  tidy(block);
  block.walk([](Block *body) { mergeIn(*body); });
}

} // namespace raddle::gradient
