// Rewrites comparisons of index tiles as half-planes: a static slope for each axis, against one
// scalar. Each element then costs one 32-bit comparison, and a loop can be split where a mask
// covers the whole tile.
//
//     cols(j) <= rows(i) + shift     →     sched.mask [-1, 1] le (i.start + shift - j.start)
//
// One quotient by a constant is multiplied out, as for the rows of packed heads.
//
//     cols(j) <= rows / 4                →     sched.mask [-1, 4] le (-4 j.start)
//
// A test for one row or column keeps its form, but in 32 bits.
//
//     rows(i) == n                       →     iota == clamp(n - i.start, -1, length)
//
// A condition that names the hidden elements is first turned round to name the visible ones.
//
//     where(a > b || c >= d, -inf, x)     →     where(a <= b && c < d, x, -inf)
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle {
namespace {

constexpr int64_t largestProduct = int64_t{1} << 58;
constexpr int64_t largestReach = int64_t{1} << 29;

/// Moving terms across a comparison is sound only while no sum wraps. One term may be unbounded,
/// such as a window's length: past 2⁶² it decides the comparison alone, so it is clamped there.
bool preventWrapping(LinearForm &form, ScalarBuilder &scalars) {
  Ranges ranges;
  SmallVector<Value> unbounded;
  for (auto [term, factor] : form.terms) {
    int64_t limit = largestProduct / std::abs(factor);
    if (!ranges.within(term, -limit, limit))
      unbounded.push_back(term);
  }
  if (form.terms.size() > 8 || unbounded.size() > 1)
    return false;
  if (unbounded.empty())
    return true;
  int64_t factor = form.take(unbounded.front());
  int64_t limit = (int64_t{1} << 62) / std::abs(factor);
  form.terms[scalars.clamp(unbounded.front(), -limit, limit)] = factor;
  return true;
}

/// `high - low`, saturated far beyond any mask's reach. Their halves tell whether it would wrap.
Value saturatedDifference(ScalarBuilder &scalars, Value high, Value low) {
  Value rough = scalars.sub(scalars.div(high, 2), scalars.div(low, 2));
  Value isNear = scalars.equal(scalars.clamp(rough, -largestProduct, largestProduct), rough);
  return scalars.clamp(scalars.select(isNear, scalars.sub(high, low), rough), -largestProduct,
                       largestProduct);
}

bool isWithinReach(const LinearForm &form, arith::CmpIOp origin) {
  int64_t reach = 0;
  for (auto [slope, extent] : llvm::zip(form.slopes, tile::shapeOf(origin.getType())))
    reach += std::abs(slope) * extent;
  return reach <= largestReach;
}

/// The mask for `slack >= 0`.
Value maskFor(OpBuilder &builder, arith::CmpIOp origin, const LinearForm &slack) {
  return sched::MaskOp::create(builder, origin.getLoc(), origin.getType(),
                               llvm::map_to_vector(slack.slopes, std::negate()),
                               slack.build(builder, origin.getLoc()));
}

/// `rest + x / d >= 0` is `d · rest + x >= 0`, and `rest - x / d >= 0` is `d · rest + d - 1 - x >=
/// 0`.
std::optional<LinearForm> multipliedOut(tile::DivOp quotient, Value low, Value high, int64_t gap) {
  std::optional<int64_t> divisor = getConstantIntValue(quotient.getRhs());
  std::optional<LinearForm> rest = LinearForm::of(high, quotient),
                            below = LinearForm::of(low, quotient),
                            dividend = LinearForm::of(quotient.getLhs());
  if (divisor < 1 || divisor > largestReach || !dividend || !rest || !below ||
      !rest->add(*below, -1))
    return std::nullopt;
  int64_t sign = rest->take(quotient);
  rest->constant -= gap;
  LinearForm slack{.constant = sign < 0 ? *divisor - 1 : 0};
  slack.slopes.resize(rest->slopes.size());
  bool isLinear = std::abs(sign) == 1 && slack.add(*rest, *divisor) && slack.add(*dividend, sign);
  return isLinear ? std::optional(slack) : std::nullopt;
}

Value halfPlaneOfQuotient(OpBuilder &builder, arith::CmpIOp origin, Value low, Value high,
                          int64_t gap) {
  Slice sides(low);
  sides.add(high);
  ScalarBuilder scalars(builder, origin.getLoc());
  // A second quotient would leave the sides without a linear form, so at most one succeeds.
  for (Operation *op : sides.ops())
    if (auto quotient = dyn_cast<tile::DivOp>(op); quotient && sched::tileOf(quotient))
      if (std::optional<LinearForm> slack = multipliedOut(quotient, low, high, gap);
          slack && isWithinReach(*slack, origin) && preventWrapping(*slack, scalars))
        return maskFor(builder, origin, *slack);
  return {};
}

/// The mask for `low + gap <= high`, or null.
Value halfPlane(OpBuilder &builder, arith::CmpIOp origin, Value low, Value high, int64_t gap) {
  std::optional<LinearForm> above = LinearForm::of(high), below = LinearForm::of(low);
  if (!above || !below)
    return halfPlaneOfQuotient(builder, origin, low, high, gap);
  LinearForm slack = *above;
  if (!slack.add(*below, -1) || !isWithinReach(slack, origin))
    return {};
  ScalarBuilder scalars(builder, origin.getLoc());
  if (!preventWrapping(slack, scalars)) {
    Value first = above->build(builder, origin.getLoc());
    Value second = below->build(builder, origin.getLoc());
    slack.terms.clear();
    slack.terms[saturatedDifference(scalars, first, second)] = 1;
    slack.constant = 0;
  }
  slack.constant -= gap;
  return maskFor(builder, origin, slack);
}

/// Also takes apart a maximum or a minimum on either side, as in `abs(x) <= width`.
Value halfPlanes(OpBuilder &builder, arith::CmpIOp origin, Value low, Value high, int64_t gap) {
  if (Value mask = halfPlane(builder, origin, low, high, gap))
    return mask;
  for (bool isLow : {true, false}) {
    Operation *extreme = (isLow ? low : high).getDefiningOp();
    if (!isa_and_present<arith::MaxSIOp, arith::MinSIOp>(extreme))
      continue;
    auto masks = llvm::map_to_vector<2>(extreme->getOperands(), [&](Value operand) {
      return halfPlane(builder, origin, isLow ? operand : low, isLow ? high : operand, gap);
    });
    if (!masks[0] || !masks[1])
      continue;
    if (isa<arith::MaxSIOp>(extreme) == isLow)
      return arith::AndIOp::create(builder, origin.getLoc(), masks[0], masks[1]);
    return arith::OrIOp::create(builder, origin.getLoc(), masks[0], masks[1]);
  }
  return {};
}

/// The test of an equality that one position along one axis meets, or null. Wrapping keeps
/// equality.
Value testOfPosition(OpBuilder &builder, arith::CmpIOp op) {
  std::optional<LinearForm> lhs = LinearForm::of(op.getLhs()), rhs = LinearForm::of(op.getRhs());
  if (!lhs || !rhs || !lhs->add(*rhs, -1) ||
      llvm::count(lhs->slopes, 0) + 1 != std::ssize(lhs->slopes))
    return {};
  int64_t axis = llvm::find_if(lhs->slopes, std::identity()) - lhs->slopes.begin();
  LinearForm position;
  if (std::abs(lhs->slopes[axis]) != 1 || !position.add(*lhs, -lhs->slopes[axis]))
    return {};
  ImplicitLocOpBuilder at(op.getLoc(), builder);
  RankedTensorType type = sched::tileOf(op.getLhs());
  Value inside = ScalarBuilder(at, op.getLoc())
                     .clamp(position.build(at, op.getLoc()), -1, type.getDimSize(axis));
  Value positions = tile::IotaOp::create(at, type, axis);
  return arith::CmpIOp::create(at, op.getPredicate(), positions,
                               tile::BroadcastOp::create(at, type, inside));
}

Value asMask(OpBuilder &builder, arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  switch (op.getPredicate()) {
  case slt:
  case sle:
    return halfPlanes(builder, op, op.getLhs(), op.getRhs(), op.getPredicate() == slt);
  case sgt:
  case sge:
    return halfPlanes(builder, op, op.getRhs(), op.getLhs(), op.getPredicate() == sgt);
  case eq:
  case ne:
    return testOfPosition(builder, op);
  default:
    return {};
  }
}

/// Widens a mask to the shape that it is broadcast to, so that masks that meet are siblings.
void absorbBroadcasts(IRRewriter &rewriter, sched::MaskOp mask) {
  for (Operation *user : llvm::make_early_inc_range(mask->getUsers())) {
    if (!isa<tile::BroadcastOp>(user))
      continue;
    rewriter.setInsertionPoint(user);
    rewriter.replaceOpWithNewOp<sched::MaskOp>(user, user->getResult(0).getType(),
                                               mask.getCoefficients(), mask.getBound());
  }
}

/// The operand of a logical not, or null.
Value negatedIn(Value condition) {
  auto flip = condition.getDefiningOp<arith::XOrIOp>();
  return flip && matchPattern(flip.getRhs(), m_One()) ? flip.getLhs() : Value();
}

/// Negates tiles of booleans by De Morgan's laws, down to their comparisons.
class Negator {
public:
  Value negate(Value condition) {
    if (Value found = known.lookup(condition))
      return found;
    Value opposite = build(condition);
    return known[condition] = opposite;
  }

private:
  Value build(Value condition) {
    if (Value operand = negatedIn(condition))
      return operand;
    ImplicitLocOpBuilder builder(condition.getLoc(), condition.getContext());
    builder.setInsertionPointAfterValue(condition);
    if (auto op = condition.getDefiningOp<arith::CmpIOp>())
      return arith::CmpIOp::create(builder, arith::invertPredicate(op.getPredicate()), op.getLhs(),
                                   op.getRhs());
    if (auto op = condition.getDefiningOp<tile::BroadcastOp>())
      return tile::BroadcastOp::create(builder, op.getType(), negate(op.getSource()));
    Operation *op = condition.getDefiningOp();
    if (isa_and_present<arith::AndIOp, arith::OrIOp>(op)) {
      Value lhs = negate(op->getOperand(0)), rhs = negate(op->getOperand(1));
      if (isa<arith::AndIOp>(op))
        return arith::OrIOp::create(builder, lhs, rhs);
      return arith::AndIOp::create(builder, lhs, rhs);
    }
    return arith::XOrIOp::create(
        builder, condition,
        arith::ConstantOp::create(builder, builder.getOneAttr(condition.getType())));
  }

  DenseMap<Value, Value> known;
};

/// Whether a comparison of integers is among the clauses of `condition`.
bool comparesIntegers(Value condition) {
  llvm::SetVector<Value> clauses;
  clauses.insert(condition);
  for (size_t i = 0; i < clauses.size(); ++i) {
    Operation *op = clauses[i].getDefiningOp();
    if (isa_and_present<arith::CmpIOp>(op))
      return true;
    if (isa_and_present<arith::AndIOp, arith::OrIOp, tile::BroadcastOp>(op))
      clauses.insert_range(op->getOperands());
  }
  return false;
}

/// Whether `select` gives its filler where its mask holds.
bool namesHidden(arith::SelectOp select) {
  if (!comparesIntegers(select.getCondition()))
    return false;
  return matchPattern(select.getTrueValue(), m_NegInfFloat()) ||
         (matchPattern(select.getTrueValue(), m_Constant()) &&
          !matchPattern(select.getFalseValue(), m_Constant()));
}

void nameVisibleElements(tile::KernelOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (isa<arith::XOrIOp, arith::SelectOp>(op) &&
        isa<RankedTensorType>(op->getOperand(0).getType()) &&
        getElementTypeOrSelf(op->getOperand(0)).isInteger(1))
      ops.push_back(op);
  });
  Negator negator;
  for (Operation *op : ops) {
    if (Value operand = negatedIn(op->getResult(0)))
      op->getResult(0).replaceAllUsesWith(negator.negate(operand));
    else if (auto select = dyn_cast<arith::SelectOp>(op); select && namesHidden(select))
      select->setOperands(
          {negator.negate(select.getCondition()), select.getFalseValue(), select.getTrueValue()});
  }
}

} // namespace

LogicalResult formMasks(tile::KernelOp kernel, const PassContext &context) {
  nameVisibleElements(kernel);
  IRRewriter rewriter(kernel);
  for (arith::CmpIOp op : collect<arith::CmpIOp>(kernel)) {
    if (!isa<RankedTensorType>(op.getType()) || !getElementTypeOrSelf(op.getLhs()).isInteger(64))
      continue;
    rewriter.setInsertionPoint(op);
    if (Value mask = asMask(rewriter, op)) {
      rewriter.replaceOp(op, mask);
      if (auto single = mask.getDefiningOp<sched::MaskOp>())
        absorbBroadcasts(rewriter, single);
    }
  }
  return simplify(kernel, context);
}

} // namespace raddle
