// Splits a loop where a branch around a dot, or around the load of its operand, changes sides, if
// the loop's index alone decides that. Each part is then straight code, and a part that does
// nothing disappears.
//
//     for j in 0:n {                           for j in 0:min(n, last + 1) { f(j) }
//       if j <= last { f(j) } else { g(j) }  → for j in min(n, last + 1):n { g(j) }
//     }

#include "compiler/analysis/access.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {

namespace {

/// Each split doubles a loop's code, or triples it.
constexpr int mostRounds = 2;

/// The iterations in which a condition has the value `inside`; it has the other one elsewhere.
struct Interval {
  Value begin, end;
  bool inside = true;
};

class IntervalFinder {
public:
  explicit IntervalFinder(scf::ForOp loop)
      : loop(loop), builder(loop), scalars(builder, loop.getLoc()) {}

  std::optional<Interval> find(Value condition) {
    if (Value same = invariant(condition))
      return Interval{loop.getLowerBound(),
                      scalars.select(same, loop.getUpperBound(), loop.getLowerBound())};
    if (auto comparison = condition.getDefiningOp<arith::CmpIOp>())
      return compare(comparison);
    Operation *op = condition.getDefiningOp();
    if (!isa_and_present<arith::AndIOp, arith::OrIOp>(op))
      return std::nullopt;
    // A conjunction holds, and a disjunction fails, where both its parts do.
    bool inside = isa<arith::AndIOp>(op);
    std::optional<Interval> a = turned(find(op->getOperand(0)), inside);
    std::optional<Interval> b = turned(find(op->getOperand(1)), inside);
    if (!a || !b)
      return std::nullopt;
    return Interval{scalars.max(a->begin, b->begin), scalars.min(a->end, b->end), inside};
  }

private:
  Value invariant(Value value) { return recompute(value, loop.getRegion(), builder, outside); }

  /// The same condition by the interval in which it is `inside`, if that is one.
  std::optional<Interval> turned(std::optional<Interval> interval, bool inside) {
    if (!interval || interval->inside == inside)
      return interval;
    if (interval->begin == loop.getLowerBound())
      return Interval{interval->end, loop.getUpperBound(), inside};
    if (interval->end == loop.getUpperBound())
      return Interval{loop.getLowerBound(), interval->begin, inside};
    return std::nullopt;
  }

  /// Where `greater - lesser - margin` is at least 0.
  std::optional<Interval> atLeast(Value greater, Value lesser, int64_t margin) {
    constexpr int64_t far = INT64_MAX / 4;
    LinearForm slack = *LinearForm::of(greater), known{.constant = -margin};
    if (!Ranges().within(greater, -far, far) || !Ranges().within(lesser, -far, far) ||
        !slack.add(*LinearForm::of(lesser), -1))
      return std::nullopt;
    int64_t slope = slack.take(loop.getInductionVar());
    known.constant += slack.constant;
    for (auto [term, factor] : slack.terms) {
      Value same = invariant(term);
      if (!same || !same.getType().isInteger(64))
        return std::nullopt;
      known.terms[same] = factor;
    }
    if (slope == 0)
      return std::nullopt;
    Value quotient = scalars.div(known.build(builder, loop.getLoc()), std::abs(slope));
    return slope > 0 ? Interval{scalars.sub(0, quotient), loop.getUpperBound()}
                     : Interval{loop.getLowerBound(), scalars.add(quotient, 1)};
  }

  std::optional<Interval> compare(arith::CmpIOp comparison) {
    using enum arith::CmpIPredicate;
    Value lhs = comparison.getLhs(), rhs = comparison.getRhs();
    arith::CmpIPredicate predicate = comparison.getPredicate();
    if (!lhs.getType().isInteger(64))
      return std::nullopt;
    if (predicate == sge || predicate == sgt)
      return atLeast(lhs, rhs, predicate == sgt);
    if (predicate == sle || predicate == slt)
      return atLeast(rhs, lhs, predicate == slt);
    std::optional<Interval> above = atLeast(lhs, rhs, 0), below = atLeast(rhs, lhs, 0);
    if (!above || !below || (predicate != eq && predicate != ne))
      return std::nullopt;
    return Interval{scalars.max(above->begin, below->begin), scalars.min(above->end, below->end),
                    predicate == eq};
  }

  scf::ForOp loop;
  OpBuilder builder;
  ScalarBuilder scalars;
  IRMapping outside;
};

void split(scf::ForOp loop, scf::IfOp branch, Interval interval) {
  remark(branch.getLoc(), "loop.split", "the loop is split where this branch changes sides");
  OpBuilder builder(loop);
  ScalarBuilder scalars(builder, loop.getLoc());
  Value first = loop.getLowerBound(), last = scalars.max(loop.getUpperBound(), first);
  Value begin = interval.begin == first ? first : scalars.clamp(interval.begin, first, last);
  Value end = interval.end == loop.getUpperBound()
                  ? last
                  : scalars.max(scalars.min(interval.end, last), begin);
  ValueRange state = loop.getInitArgs();
  for (auto [from, to, isInside] : {std::tuple(first, begin, false), std::tuple(begin, end, true),
                                    std::tuple(end, last, false)}) {
    if (from == to)
      continue;
    Value side = arith::ConstantOp::create(builder, loop.getLoc(),
                                           builder.getBoolAttr(isInside == interval.inside));
    IRMapping mapping;
    auto part = cast<scf::ForOp>(builder.clone(*loop, mapping));
    mapping.lookupOrDefault(branch.getCondition()).replaceUsesWithIf(side, [&](OpOperand &use) {
      return part->isProperAncestor(use.getOwner());
    });
    part.setLowerBound(from);
    part.setUpperBound(to);
    part.getInitArgsMutable().assign(state);
    state = part.getResults();
  }
  loop->replaceAllUsesWith(state);
  loop.erase();
}

/// Only a load in the dot's own block goes straight to shared memory.
bool choosesOperand(scf::IfOp branch) {
  return contains<sched::LoadOp, sched::GatherOp>(branch) &&
         llvm::any_of(branch.getResults(),
                      [](Value result) { return !result.use_empty() && isOnlyMultiplied(result); });
}

bool splitOnce(scf::ForOp loop) {
  if (!matchPattern(loop.getStep(), m_One()))
    return false;
  for (scf::IfOp branch : loop.getOps<scf::IfOp>()) {
    if (!contains<tile::DotOp, tile::DotScaledOp>(branch) && !choosesOperand(branch))
      continue;
    if (std::optional<Interval> interval = IntervalFinder(loop).find(branch.getCondition())) {
      split(loop, branch, *interval);
      return true;
    }
  }
  return false;
}

} // namespace

LogicalResult splitBranchingLoops(tile::KernelOp kernel, const PassContext &context) {
  for (int round = 0; round < mostRounds; ++round) {
    if (llvm::count_if(collect<scf::ForOp>(kernel), splitOnce) == 0)
      break;
    (void)simplify(kernel, context);
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
