// Proves that an access stays inside its view. An inequality is written as a linear form that must
// not exceed 0. Its terms are replaced by their own bounds, such as an index by its loop's count
// less 1, until what is left has a known range.
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/ranges.h"
#include "dialects/tile/ops.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
namespace {

/// The count of the loop that `value` is the index of, or null.
Value countOf(Value value) {
  auto index = dyn_cast<BlockArgument>(value);
  Operation *owner = index ? index.getOwner()->getParentOp() : nullptr;
  if (auto parallel = dyn_cast_if_present<tile::ParallelOp>(owner))
    return parallel.getCounts()[index.getArgNumber()];
  auto loop = dyn_cast_if_present<scf::ForOp>(owner);
  return loop && value == loop.getInductionVar() ? loop.getUpperBound() : Value();
}

/// What the kernel's contract says the extent is; null where a view's bounds may cut it.
Value declaredExtent(Value view, int64_t axis) {
  if (auto subview = view.getDefiningOp<tile::SubviewOp>()) {
    int64_t outer = subview.getAxes()[axis];
    auto end = subview.getEnds()[axis].getDefiningOp<tile::ExtentOp>();
    bool isWhole = isZeroInteger(subview.getStarts()[outer]) && end &&
                   end.getSource() == subview.getSource() && int64_t(end.getAxis()) == outer;
    return isWhole ? declaredExtent(subview.getSource(), outer) : Value();
  }
  auto shape = llvm::find_if(view.getUsers(), llvm::IsaPred<tile::ShapeOp>);
  return cast<tile::ShapeOp>(*shape).getExtents()[axis];
}

class Prover {
public:
  explicit Prover(Ranges &ranges) : ranges(ranges) {}

  /// Adds `factor · value` to `form`. Fails if `value` may have wrapped.
  bool add(LinearForm &form, Value value, int64_t factor) {
    LinearForm part = *LinearForm::of(value);
    return greatest(part) && greatest(part, -1) && form.add(part, factor);
  }

  bool isAtMostZero(const LinearForm &form) {
    if (std::optional<int64_t> bound = greatest(form); bound && *bound <= 0)
      return true;
    return llvm::any_of(form.terms, [&](auto term) {
      LinearForm rest = form;
      return --fuel > 0 && holdsAtBound(rest, term.first, rest.take(term.first));
    });
  }

private:
  /// Of `sign · form`; empty if that is past i64.
  std::optional<int64_t> greatest(const LinearForm &form, int64_t sign = 1) {
    int64_t sum = sign * form.constant;
    for (auto [term, factor] : form.terms) {
      int64_t extreme = sign * factor > 0 ? ranges.greatest(term) : ranges.least(term), product = 0;
      if (llvm::MulOverflow(sign * factor, extreme, product) ||
          llvm::AddOverflow(sum, product, sum))
        return std::nullopt;
    }
    return sum;
  }

  /// Whether `rest + factor · term` is at most 0, by a bound that the term's definition gives.
  bool holdsAtBound(const LinearForm &rest, Value term, int64_t factor) {
    auto holdsAt = [&](Value bound, int64_t less = 0) {
      LinearForm form = rest;
      form.constant -= factor * less;
      return add(form, bound, factor) && isAtMostZero(form);
    };
    if (Value count = countOf(term))
      return factor > 0 && holdsAt(count, 1);
    Operation *op = term.getDefiningOp();
    if (isa_and_present<tile::FreezeOp>(op))
      return holdsAt(op->getOperand(0));
    if (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
      return isa<arith::MinSIOp>(op) == (factor > 0) ? llvm::any_of(op->getOperands(), holdsAt)
                                                     : llvm::all_of(op->getOperands(), holdsAt);
    if (auto remainder = dyn_cast_if_present<tile::ModOp>(op))
      return factor > 0 && ranges.least(remainder.getRhs()) > 0 && holdsAt(remainder.getRhs(), 1);
    auto quotient = dyn_cast_if_present<tile::DivOp>(op);
    return quotient && holdsForQuotient(rest, quotient, factor);
  }

  /// c · ⌊a / c⌋ lies between a − (c − 1) and a, and an integer f is at most 0 if c · f < c.
  bool holdsForQuotient(const LinearForm &rest, tile::DivOp quotient, int64_t factor) {
    std::optional<int64_t> divisor = getConstantIntValue(quotient.getRhs());
    if (divisor <= 0 || divisor > tile::maxTileElements)
      return false;
    LinearForm form{.constant = (1 - *divisor) * (1 + std::min<int64_t>(factor, 0))};
    return form.add(rest, *divisor) && add(form, quotient.getLhs(), factor) && isAtMostZero(form);
  }

  Ranges &ranges;
  int fuel = 64; ///< Bounds the search.
};

} // namespace

bool startsInside(Value start, Ranges &ranges) {
  if (!start.getType().isInteger())
    return ranges.least(start) >= 0;
  LinearForm deficit;
  Prover prover(ranges);
  return prover.add(deficit, start, -1) && prover.isAtMostZero(deficit);
}

bool startsInsideAt(Value start, Operation *user, Ranges &ranges) {
  using enum arith::CmpIPredicate;
  if (startsInside(start, ranges))
    return true;
  for (Region *side = user->getParentRegion(); side; side = side->getParentRegion()) {
    auto branch = dyn_cast<scf::IfOp>(side->getParentOp());
    auto comparison = branch ? branch.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
    if (!comparison)
      continue;
    arith::CmpIPredicate holds = side == &branch.getThenRegion()
                                     ? comparison.getPredicate()
                                     : arith::invertPredicate(comparison.getPredicate());
    if (!llvm::is_contained({slt, sle, sgt, sge}, holds))
      continue;
    // The start is at least the margin by which the comparison holds.
    int64_t sign = holds == sgt || holds == sge ? 1 : -1;
    LinearForm deficit{.constant = holds == sgt || holds == slt ? -1 : 0};
    Prover prover(ranges);
    if (prover.add(deficit, start, -1) && prover.add(deficit, comparison.getLhs(), sign) &&
        prover.add(deficit, comparison.getRhs(), -sign) && prover.isAtMostZero(deficit))
      return true;
  }
  return false;
}

bool endsInside(Value start, int64_t length, Value view, int64_t axis, Ranges &ranges) {
  int64_t known = cast<tile::ViewType>(view.getType()).getShape()[axis];
  if (ShapedType::isStatic(known))
    return ranges.greatest(start) <= known - length;
  Value extent = declaredExtent(view, axis);
  if (!extent || !start.getType().isInteger())
    return false;
  // Where both are multiples of the length, a tile that starts inside ends inside.
  bool isAligned = isMultipleOf(start, length) && isMultipleOf(extent, length);
  LinearForm excess{.constant = isAligned ? 1 : length};
  Prover prover(ranges);
  return prover.add(excess, start, 1) && prover.add(excess, extent, -1) &&
         prover.isAtMostZero(excess);
}

} // namespace raddle
