// Regroups and reorders a block's arithmetic, so that fewer tiles are alive at once.
// The chain rule gives them in the order of the source, whatever that costs.
//
//     for { s += dot(a, b) + dot(c, d) } →     for { s += dot(a, b) }  for { s += dot(c, d) }
//     (dot(do, v.T) * p) * slope         →     dot(do, v.T) * (p * slope)
//     where(c, p, 0), where(c, d * p, 0) →     q = where(c, p, 0); q, where(c, d * q, 0)
#include "compiler/analysis/queries.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/cotangent.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tape.h"
#include "compiler/gradient/tidy.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Moves `op`, and what only it needs, up to just after their operands.
void moveUp(Operation *op) {
  Operation *last = nullptr;
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != op->getBlock())
      continue;
    if (isa<arith::ConstantOp>(source))
      source->moveBefore(&op->getBlock()->front());
    else if (source->hasOneUse() && source->hasTrait<OpTrait::Elementwise>())
      moveUp(source);
    last = last && source->isBeforeInBlock(last) ? last : source;
  }
  if (last)
    op->moveAfter(last);
}

bool isDecayed(Value value, Value variable) {
  auto product = value.getDefiningOp<arith::MulFOp>();
  return product && product->hasOneUse() && isa<arith::AddFOp>(*product->user_begin()) &&
         llvm::is_contained(product->getOperands(), variable);
}

/// Each product then adds to the sum in the tensor cores, as soon as its operands are there.
void addInTurn(arith::AddFOp sum) {
  auto terms = sum.getRhs().getDefiningOp<arith::AddFOp>();
  if (terms && terms->hasOneUse() && terms.getRhs().getDefiningOp<tile::DotOp>()) {
    TileBuilder builder = TileBuilder::before(sum);
    auto first = arith::AddFOp::create(builder, sum.getLhs(), terms.getLhs());
    sum->setOperands({first, terms.getRhs()});
    terms.erase();
    addInTurn(first);
  }
  if (sum.getRhs().getDefiningOp<tile::DotOp>())
    moveUp(sum);
}

/// Products that share only their sum take a loop each, whose stages are then as deep as a GEMM's.
void takeApart(scf::ForOp loop) {
  Block &body = *loop.getBody();
  auto last = loop.getNumResults() == 1 ? loop.getYieldedValues()[0].getDefiningOp<arith::AddFOp>()
                                        : nullptr;
  auto earlier = last ? last.getLhs().getDefiningOp<arith::AddFOp>() : nullptr;
  auto dot = earlier ? last.getRhs().getDefiningOp<tile::DotOp>() : nullptr;
  auto isOfGemm = [](Operation &op) {
    return isa<tile::LoadOp, tile::PermuteOp, tile::DotOp, arith::AddFOp>(op) ||
           llvm::none_of(op.getResultTypes(), tile::isTileType);
  };
  if (!dot || !llvm::all_of(body, isOfGemm) || containsOp(loop, isWrite) ||
      !loop.getRegionIterArg(0).hasOneUse() || tile::continuationOf(loop))
    return;
  llvm::SetVector<Operation *> others = sourcesIn(body, earlier);
  // No term may see the sum, as one of a recurrence does.
  Value chain = last;
  while (chain.hasOneUse() && chain.getDefiningOp<arith::AddFOp>())
    chain = chain.getDefiningOp()->getOperand(0);
  if (chain != loop.getRegionIterArg(0) || llvm::any_of(sourcesIn(body, dot), [&](Operation *op) {
        return isRead(op) && others.contains(op);
      }))
    return;
  IRMapping mapping;
  auto first = cast<scf::ForOp>(OpBuilder(loop).clone(*loop, mapping));
  first.getBody()->getTerminator()->setOperands(mapping.lookup(earlier.getResult()));
  loop.getInitArgsMutable().assign(first.getResult(0));
  last.getLhsMutable().set(loop.getRegionIterArg(0));
  mapping.lookup(last.getOperation())->erase();
  takeApart(first);
}

bool isMask(arith::SelectOp select) {
  return select && uniformFloatOf(select.getFalseValue()) == 0;
}

/// Whether all that comes of this use is hidden again where a clause fails.
bool isHiddenBy(OpOperand &use, const Conditions &clauses) {
  Operation *user = use.getOwner();
  if (auto select = dyn_cast<arith::SelectOp>(user); isMask(select)) {
    Conditions own = Condition::of(select.getCondition(), true);
    return llvm::all_of(clauses, [&](const auto &each) { return llvm::is_contained(own, each); });
  }
  return isa<arith::MulFOp, arith::AddFOp, arith::NegFOp>(user) && user->hasOneUse() &&
         isHiddenBy(*user->use_begin(), clauses);
}

/// A tile's masked copy takes its place, so that only one is alive.
void shareMask(arith::SelectOp select) {
  Conditions clauses = Condition::of(select.getCondition(), true);
  select.getTrueValue().replaceUsesWithIf(select, [&](OpOperand &use) {
    Operation *user = use.getOwner();
    return user->getBlock() == select->getBlock() && select->isBeforeInBlock(user) &&
           isHiddenBy(use, clauses);
  });
}

/// The last dot of the block that `value` needs, or null.
Operation *lastProductIn(Value value, Block &block) {
  llvm::SetVector<Operation *> sources = value.getDefiningOp()
                                             ? sourcesIn(block, value.getDefiningOp())
                                             : llvm::SetVector<Operation *>();
  Operation *last = nullptr;
  for (tile::DotOp dot : block.getOps<tile::DotOp>())
    last = sources.contains(dot) ? dot : last;
  return last;
}

/// Two factors that an earlier dot gives become one, before the later dot is needed.
void multiplyEarlyFactors(arith::MulFOp product) {
  Block &block = *product->getBlock();
  auto inner = product.getLhs().getDefiningOp<arith::MulFOp>();
  if (!inner || !inner->hasOneUse())
    return;
  Operation *early = lastProductIn(inner.getRhs(), block),
            *late = lastProductIn(inner.getLhs(), block);
  if (!early || !late || !early->isBeforeInBlock(late) ||
      lastProductIn(product.getRhs(), block) != early)
    return;
  Value factor = TileBuilder::before(product).mul(inner.getRhs(), product.getRhs());
  product->setOperands({inner.getLhs(), factor});
  inner.erase();
  if (Operation *op = factor.getDefiningOp<arith::MulFOp>()) {
    moveUp(op);
    // The later dot's result then needs no registers while that is computed.
    if (late->isBeforeInBlock(op) && llvm::all_of(late->getUsers(), [&](Operation *user) {
          return op->isBeforeInBlock(block.findAncestorOpInBlock(*user));
        }))
      late->moveAfter(op);
  }
}

/// In a recurrence the state and its gradient take most registers. So each is widened only where it
/// is needed, and decays in place, once all else has read it.
void sinkToUsers(scf::ForOp loop) {
  Block &body = *loop.getBody();
  auto grows = [&](Operation &op) {
    if (auto cast = dyn_cast<tile::CastOp>(op))
      return bitsOf(cast) > bitsOf(cast.getSource());
    return isa<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>(op) ||
           (isRead(&op) && !tile::writes(blockOf(loop), tile::tensorAccessedBy(&op))) ||
           llvm::any_of(loop.getRegionIterArgs(),
                        [&](Value variable) { return isDecayed(op.getResult(0), variable); });
  };
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.getNumResults() == 1 && !op.use_empty() && rankOf(op.getResult(0)) > 0 && grows(op))
      op.moveBefore(spanIn(body, llvm::to_vector(op.getUsers())).first);
}

bool isRecurrence(scf::ForOp loop) {
  return llvm::any_of(loop.getRegionIterArgs(), [](Value variable) {
    return rankOf(variable) > 0 && !variable.use_empty() && !variable.hasOneUse();
  });
}

/// A replay computes all its tiles first, though some are needed only after the loops.
void sinkPastLoops(tile::ParallelOp block) {
  Block &body = *itemOf(block).getBody();
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body))) {
    bool isMovable = isRead(&op) ? !tile::writes(block, tile::tensorAccessedBy(&op)) : isPure(&op);
    if (!isMovable || op.getNumRegions() > 0 || op.use_empty() || rankOf(op.getResult(0)) == 0)
      continue;
    Operation *first = spanIn(body, llvm::to_vector(op.getUsers())).first;
    if (std::any_of(op.getIterator(), first->getIterator(), llvm::IsaPred<scf::ForOp>))
      op.moveBefore(first);
  }
}

} // namespace

void regroup(tile::ParallelOp block) {
  sinkPastLoops(block);
  // What is compared must round as it did in the forward pass, and a narrow product may overflow.
  Slice compared;
  block.walk([&](arith::CmpFOp comparison) { compared.add(comparison.getOperation()); });
  auto mayRegroup = [&](Value value) {
    return getElementTypeOrSelf(value).isF32() && !compared.contains(value);
  };
  for (scf::ForOp loop : collect<scf::ForOp>(block)) {
    if (loop.getOps<tile::DotOp>().empty())
      continue;
    llvm::for_each(llvm::make_filter_range(loop.getOps<arith::SelectOp>(), isMask), shareMask);
    for (auto product : llvm::to_vector(loop.getOps<arith::MulFOp>()))
      if (mayRegroup(product))
        multiplyEarlyFactors(product);
    for (auto [variable, next] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
      if (auto sum = next.getDefiningOp<arith::AddFOp>();
          sum && mayRegroup(sum) && (sum.getLhs() == variable || isDecayed(sum.getLhs(), variable)))
        addInTurn(sum);
    if (isRecurrence(loop))
      sinkToUsers(loop);
    if (llvm::all_of(loop.getYieldedValues(), mayRegroup))
      takeApart(loop);
  }
}

} // namespace raddle::gradient
