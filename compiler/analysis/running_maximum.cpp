#include "compiler/analysis/running_maximum.h"

#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"

using namespace mlir;

namespace raddle {
namespace {

/// The condition of a `where` that lets the exponential of `difference` through, or null.
Value maskOf(Value difference) {
  for (Value value = difference; value.hasOneUse();) {
    Operation *user = *value.user_begin();
    if (auto select = dyn_cast<arith::SelectOp>(user); select && select.getTrueValue() == value)
      return select.getCondition();
    if (!user->hasTrait<OpTrait::Elementwise>())
      break;
    value = user->getResult(0);
  }
  return nullptr;
}

/// What is never far below one tile of scores.
class UpperBounds {
public:
  UpperBounds(scf::ForOp loop, Value scores, Value mask)
      : varying(dependentsOf(loop.getBody()->getArguments(), *loop.getBody())), mask(mask),
        origin(scores) {
    while (Value source = sourceOf(origin))
      origin = source;
  }

  bool vary() const { return varying.contains(origin); }

  bool include(Value value) {
    auto [found, isNew] = known.try_emplace(value, false);
    return isNew ? known[value] = derive(value) : found->second;
  }

private:
  /// The value that this only moves, converts, scales or offsets, alike in each iteration; or null.
  Value sourceOf(Value value) const {
    Operation *op = value.getDefiningOp();
    if (isa_and_present<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, tile::FreezeOp,
                        tile::CastOp>(op))
      return op->getOperand(0);
    if (!isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp>(op))
      return nullptr;
    Value left = op->getOperand(0), right = op->getOperand(1);
    if (!varying.contains(right))
      return left;
    return !varying.contains(left) && op->hasTrait<OpTrait::IsCommutative>() ? right : nullptr;
  }

  bool derive(Value value) {
    if (Value source = sourceOf(value); source || value == origin)
      return !source || include(source);
    Operation *op = value.getDefiningOp();
    auto isBound = [&](Value each) { return include(each); };
    if (isa_and_present<arith::MaximumFOp>(op))
      return llvm::any_of(op->getOperands(), isBound);
    if (isa_and_present<arith::MinimumFOp>(op))
      return llvm::all_of(op->getOperands(), isBound);
    if (auto reduce = dyn_cast_if_present<tile::ReduceOp>(op))
      return reduce.getKind() == tile::ReduceKind::Max && include(reduce.getSource());
    auto select = dyn_cast_if_present<arith::SelectOp>(op);
    return select && includeChoice(select);
  }

  bool includeChoice(arith::SelectOp select) {
    using enum arith::CmpFPredicate;
    Value taken = select.getTrueValue(), otherwise = select.getFalseValue();
    if (Value guarded = guardedBy(select))
      return include(guarded);
    if (include(taken) && (select.getCondition() == mask || include(otherwise)))
      return true;
    // A held maximum: `where(peak > top + c, peak, top)`, in any spelling.
    auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
    if (!test || !llvm::is_contained({OGT, OGE, OLT, OLE}, test.getPredicate()))
      return false;
    Value greater = test.getLhs(), lesser = test.getRhs();
    if (test.getPredicate() == OLT || test.getPredicate() == OLE)
      std::swap(greater, lesser);
    for (Value side : {greater, lesser})
      if (auto gap = side.getDefiningOp<arith::SubFOp>();
          gap && !varying.contains(side == greater ? lesser : greater))
        std::tie(greater, lesser) = side == greater ? std::pair(gap.getLhs(), gap.getRhs())
                                                    : std::pair(gap.getRhs(), gap.getLhs());
    auto follows = [&](Value side, Value kept) { return side == kept || sourceOf(side) == kept; };
    return (include(taken) && include(greater) && follows(lesser, otherwise)) ||
           (include(otherwise) && include(lesser) && follows(greater, taken));
  }

  DenseSet<Value> varying;
  Value mask, origin;
  DenseMap<Value, bool> known;
};

} // namespace

bool keepsUpWithScores(Value reference, ValueRange terms, scf::ForOp loop, ReferenceShift &shift) {
  Slice summed, update(reference);
  for (Value term : terms)
    summed.add(term);
  bool hasScores = false;
  bool lags = containsOp(loop, [&](Operation *op) {
    if (!isa<arith::AddFOp, arith::SubFOp>(op) || !summed.contains(op) || update.contains(op))
      return false;
    Value scores = op->getOperand(0), base = op->getOperand(1);
    if (!shift.of(scores).isNone())
      std::swap(scores, base);
    if (!shift.of(scores).isNone() || !shift.of(base).isBare)
      return false;
    hasScores = true;
    UpperBounds bounds(loop, scores, maskOf(op->getResult(0)));
    return bounds.vary() && !bounds.include(reference);
  });
  return hasScores && !lags;
}

} // namespace raddle
