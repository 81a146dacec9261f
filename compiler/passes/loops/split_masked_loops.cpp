// Splits a loop where its masks cover whole tiles, and drops them there. The parts carry the same
// state, so a pipeline runs on through them. A prologue branches around its mask instead, and so
// does a loop whose index is loaded or searched for. A mask from outside the loop sends all
// iterations to one part.
//
//     for j in 0:n {                           for j in 0:whole { f(x) }
//       f(where(mask(-128 j + b), x, y))   →   for j in whole:n {
//     }                                          f(where(mask(-128 j + b), x, y)) }
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The iterations in which a condition is true throughout its tile. A null end is open.
struct Coverage {
  Value begin, end;
};
using Coverages = llvm::MapVector<Value, Coverage>;

std::optional<Coverage> coverageOf(MaskOp mask, scf::ForOp loop, OpBuilder &builder) {
  // The mask is whole in the iterations i with slope · i + slack >= 0.
  LinearForm bound = *LinearForm::of(mask.getBound());
  int64_t slope = bound.take(loop.getInductionVar());
  auto isInvariant = [&](const auto &term) { return loop.isDefinedOutsideOfLoop(term.first); };
  if (slope == 0 || !llvm::all_of(bound.terms, isInvariant))
    return std::nullopt;
  ScalarBuilder scalars(builder, loop.getLoc());
  IRMapping atZero;
  atZero.map(loop.getInductionVar(), scalars.get(0));
  // From the sums that the loop keeps anyway, rather than from their terms.
  Value first = recompute(mask.getBound(), loop.getRegion(), builder, atZero);
  Value slack =
      scalars.sub(first ? first : bound.build(builder, loop.getLoc()), mask.getExtremes().second);
  Value quotient = scalars.div(slack, std::abs(slope));
  return slope > 0 ? Coverage{.begin = scalars.sub(0, quotient)}
                   : Coverage{.end = scalars.add(quotient, 1)};
}

/// A mask from outside the loop is whole in all its iterations, or in none.
Coverage coverageOfInvariant(MaskOp mask, scf::ForOp loop, ScalarBuilder &scalars) {
  Value cuts = scalars.less(mask.getBound(), mask.getExtremes().second);
  return {.begin = scalars.select(cuts, loop.getUpperBound(), loop.getLowerBound())};
}

Coverage intersection(Coverage a, Coverage b, ScalarBuilder &scalars) {
  if (b.begin)
    a.begin = a.begin ? scalars.max(a.begin, b.begin) : b.begin;
  if (b.end)
    a.end = a.end ? scalars.min(a.end, b.end) : b.end;
  return a;
}

/// The union of two ranges that are open at the same end. For any other two, just one of them.
Coverage partOfUnion(Coverage a, Coverage b, ScalarBuilder &scalars) {
  if (!a.begin && !b.begin)
    return {.end = scalars.max(a.end, b.end)};
  if (!a.end && !b.end)
    return {.begin = scalars.min(a.begin, b.begin)};
  return a.begin ? a : b;
}

/// The outermost conditions in the loop that are made of masks.
Coverages findCoverages(scf::ForOp loop) {
  OpBuilder builder(loop);
  ScalarBuilder scalars(builder, loop.getLoc());
  SmallVector<Operation *> ops;
  for (Operation &op : *loop.getBody()) {
    ops.push_back(&op);
    if (isTurn(&op))
      llvm::append_range(ops, llvm::make_pointer_range(op.getRegion(0).front()));
  }
  Coverages known;
  for (Operation &op : llvm::make_pointee_range(ops)) {
    SmallVector<Coverage> parts;
    for (Value operand : op.getOperands()) {
      if (auto mask = operand.getDefiningOp<MaskOp>(); mask && loop.isDefinedOutsideOfLoop(mask))
        known.insert({operand, coverageOfInvariant(mask, loop, scalars)});
      if (known.contains(operand))
        parts.push_back(known[operand]);
    }
    std::optional<Coverage> coverage;
    if (auto mask = dyn_cast<MaskOp>(op))
      coverage = coverageOf(mask, loop, builder);
    else if (isa<arith::AndIOp>(op) && parts.size() == 2)
      coverage = intersection(parts[0], parts[1], scalars);
    else if (isa<arith::OrIOp>(op) && !parts.empty())
      coverage = partOfUnion(parts.front(), parts.back(), scalars);
    if (coverage)
      known[op.getResult(0)] = *coverage;
  }
  Coverages outermost;
  for (auto [condition, coverage] : known)
    if (llvm::any_of(condition.getUsers(), [&](Operation *user) {
          return user->getNumResults() != 1 || !known.contains(user->getResult(0));
        }))
      outermost[condition] = coverage;
  return outermost;
}

/// Adds the parts' bodies to `parts`.
void split(scf::ForOp loop, const Coverages &coverages, llvm::DenseSet<Block *> &parts) {
  OpBuilder builder(loop);
  ScalarBuilder scalars(builder, loop.getLoc());
  Coverage all;
  for (auto [condition, coverage] : coverages)
    all = intersection(all, coverage, scalars);
  Value begin = loop.getLowerBound(), end = scalars.max(loop.getUpperBound(), begin);
  Value wholeBegin = all.begin ? scalars.clamp(all.begin, begin, end) : begin;
  Value wholeEnd = all.end ? scalars.max(scalars.min(all.end, end), wholeBegin) : end;

  ValueRange state = loop.getInitArgs();
  auto addPart = [&](Value from, Value to, IRMapping &mapping) {
    auto part = cast<scf::ForOp>(builder.clone(*loop, mapping));
    part.setLowerBound(from);
    part.setUpperBound(to);
    part.getInitArgsMutable().assign(state);
    state = part.getResults();
    parts.insert(part.getBody());
    return part;
  };
  IRMapping head, whole, tail;
  if (wholeBegin != begin)
    addPart(begin, wholeBegin, head);
  scf::ForOp unmasked = addPart(wholeBegin, wholeEnd, whole);
  if (wholeEnd != end)
    addPart(wholeEnd, end, tail);

  builder.setInsertionPointToStart(loop->getBlock());
  for (auto [condition, coverage] : coverages) {
    Value allTrue = arith::ConstantOp::create(builder, loop.getLoc(),
                                              DenseElementsAttr::get(tileOf(condition), true));
    whole.lookupOrDefault(condition).replaceUsesWithIf(
        allTrue, [&](OpOperand &use) { return unmasked->isProperAncestor(use.getOwner()); });
  }
  loop->replaceAllUsesWith(state);
  loop.erase();
}

/// `where(masks, kept, other)`, behind a branch that is taken only if a mask cuts the tile.
Value selectIfCut(OpBuilder &builder, Location location, ArrayRef<MaskOp> masks, Value kept,
                  Value other) {
  OpBuilder::InsertionGuard guard(builder);
  ScalarBuilder scalars(builder, location);
  Value cuts = arith::ConstantOp::create(builder, location, builder.getBoolAttr(false));
  for (MaskOp mask : masks)
    cuts = arith::OrIOp::create(builder, location, cuts,
                                scalars.less(mask.getBound(), mask.getExtremes().second));
  auto branch = scf::IfOp::create(builder, location, kept.getType(), cuts, true);

  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, location, kept);
  builder.setInsertionPointToStart(branch.thenBlock());
  Value condition;
  for (MaskOp mask : masks) {
    Value copy = builder.clone(*mask)->getResult(0);
    condition = condition ? arith::AndIOp::create(builder, location, condition, copy) : copy;
  }
  scf::YieldOp::create(
      builder, location,
      arith::SelectOp::create(builder, location, condition, kept, other).getResult());
  return branch.getResult(0);
}

/// Masks of one slope share a comparison, so each slope gets one branch. In a loop's masked part, a
/// single slope always cuts the tile and needs no branch.
void skipWhereWhole(arith::SelectOp select, bool isAlwaysCut) {
  std::map<int64_t, SmallVector<MaskOp>> bySlope;
  for (MaskOp mask : conjoinedMasks(select.getCondition()))
    bySlope[mask.getCoefficients().back()].push_back(mask);
  if (bySlope.size() < (isAlwaysCut ? 2 : 1))
    return;
  IRRewriter rewriter(select);
  Value kept = select.getTrueValue();
  for (auto &[slope, masks] : bySlope)
    kept = selectIfCut(rewriter, select.getLoc(), masks, kept, select.getFalseValue());
  rewriter.replaceOp(select, kept);
}

} // namespace

LogicalResult splitMaskedLoops(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.splitMasks;
  bool found = false;
  llvm::DenseSet<Block *> parts;
  for (scf::ForOp loop : collect<scf::ForOp>(consumerOf(kernel))) {
    // Splitting an outer loop would multiply the code of those inside.
    if (!matchPattern(loop.getStep(), m_One()) || collect<AnyLoop>(loop).size() > 1)
      continue;
    Coverages coverages = findCoverages(loop);
    // A few selections cost less than fetching the loop's code twice.
    auto isSmall = [&](Value mask) {
      return layoutOf(mask).valueCount() <= context.target.heuristics.mostValuesInFlight;
    };
    if (coverages.empty() ||
        (!knob.pin && !contains<WaitOp>(loop) && llvm::all_of(coverages.keys(), isSmall)))
      continue;
    found = true;
    if (knob.isPinnedOff())
      break;
    remark(loop.getLoc(), "split_masks.on",
           "iterations whose tiles are wholly visible run without masks");
    split(loop, coverages, parts);
  }
  for (arith::SelectOp select : collect<arith::SelectOp>(consumerOf(kernel))) {
    // A branch pays where the mask stands between a product and what waits for that.
    Block *block = select->getBlock();
    bool isUrgent = llvm::any_of(*block, llvm::IsaPred<AwaitOp, TmemLoadOp>) &&
                    !isa<WorkLoopOp>(block->getParentOp());
    if ((isUrgent || parts.contains(block)) && !knob.isPinnedOff())
      skipWhereWhole(select, parts.contains(block));
  }
  eraseDeadOps(kernel);
  if (found ? knob.isPinnedOff() : knob.isPinnedOn())
    return reportMissed(knob, kernel.getLoc(), "no innermost loop has a mask");
  return success();
}

} // namespace raddle
