// Lets a float division be computed from a reciprocal (`arcp`), unless its last bit can decide
// something: 41 · (1 / 41) is just below 1, which a cast to an integer or a comparison would show.
//
//     acc / total      →     arith.divf %acc, %total fastmath<arcp>
//     i32(x / 41)            stays as it is, and is rounded correctly
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"
#include "dialects/tile/element_flow.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
namespace {

/// What a value's last bit can decide. A later entry constrains more of the ops before the value.
enum class Need : uint8_t {
  None,
  /// Only its sign, which a product or a quotient keeps.
  Sign,
  /// A comparison.
  Order,
  /// A rounding to a whole number or in one direction, or the bits themselves.
  Bits,
};

bool isInfinite(Value value) {
  return matchPattern(value, m_PosInfFloat()) || matchPattern(value, m_NegInfFloat());
}

Need needOfOperands(Operation *op) {
  if (isa<arith::CmpFOp>(op)) {
    if (llvm::any_of(op->getOperands(), isInfinite))
      return Need::None;
    auto isZero = [](Value value) { return matchPattern(value, m_AnyZeroFloat()); };
    return llvm::any_of(op->getOperands(), isZero) ? Need::Sign : Need::Order;
  }
  if (isa<tile::BitcastOp, math::FloorOp, math::CeilOp, math::RoundEvenOp, math::PowFOp>(op))
    return Need::Bits;
  if (!isa<tile::CastOp>(op) || !getElementTypeOrSelf(op->getOperand(0)).isFloat())
    return Need::None;
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (to.isInteger(1))
    return Need::Sign;
  return to.isInteger() || isa<Float8E8M0FNUType>(to) ? Need::Bits : Need::None;
}

/// The hardware's approximation already loses what an exact operand would keep.
bool isApproximate(Operation *op) {
  return isa<math::MathDialect>(op->getDialect()) && !isa<math::AbsFOp, math::SqrtOp>(op);
}

/// The values on their way into an exponential. A softmax may compare their maximum, but only to
/// choose a base, which cancels.
llvm::SetVector<Value> findScores(tile::KernelOp kernel) {
  llvm::SetVector<Value> scores;
  kernel.walk([&](Operation *op) {
    if (isa<math::ExpOp, math::Exp2Op>(op))
      scores.insert(op->getOperand(0));
  });
  for (size_t i = 0; i < scores.size(); ++i)
    scores.insert_range(tile::elementSourcesOf(scores[i]));
  return scores;
}

DenseMap<Value, Need> findNeeds(tile::KernelOp kernel) {
  llvm::SetVector<Value> scores = findScores(kernel);
  DenseMap<Value, Need> needs;
  SmallVector<Value> pending;
  auto raise = [&](ValueRange values, Need need) {
    for (Value value : values)
      if (getElementTypeOrSelf(value).isFloat() && needs.lookup(value) < need) {
        needs[value] = need;
        pending.push_back(value);
      }
  };
  kernel.walk([&](Operation *op) { raise(op->getOperands(), needOfOperands(op)); });
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    Need need = needs[value];
    if (isa_and_present<arith::AddFOp, arith::SubFOp>(op))
      need = std::max(need, Need::Order);
    if (isa_and_present<tile::ReduceOp>(op)) {
      if (need == Need::Bits || !scores.contains(op->getOperand(0)))
        raise(op->getOperands(), need);
    } else if (!op || !isApproximate(op)) {
      raise(tile::elementSourcesOf(value), need);
    }
  }
  return needs;
}

bool hasExactReciprocal(Value divisor) {
  APFloat constant(0.0F);
  return matchPattern(divisor, m_ConstantFloat(&constant)) && constant.getExactInverse(nullptr);
}

} // namespace

LogicalResult relaxDivisions(tile::KernelOp kernel, const PassContext &) {
  DenseMap<Value, Need> needs = findNeeds(kernel);
  for (arith::DivFOp division : collect<arith::DivFOp>(kernel)) {
    bool isExact = needs.lookup(division) > Need::Sign && !hasExactReciprocal(division.getRhs());
    division.setFastmath(isExact ? arith::FastMathFlags::none : arith::FastMathFlags::arcp);
    if (isExact)
      remark(division.getLoc(), "division.exact",
             "it is rounded correctly, because a cast or a comparison can tell");
  }
  return success();
}

} // namespace raddle
