// Derivatives of the ops that work by element. A cast between floats counts as exact.
#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/rules.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum arith::CmpFPredicate;

/// The constant and the exponential of `c + exp(u)`.
std::pair<std::optional<double>, math::ExpOp> logisticPartsOf(Value divisor) {
  auto sum = divisor.getDefiningOp<arith::AddFOp>();
  for (unsigned side = 0; sum && side < 2; ++side)
    if (auto exponential = sum->getOperand(side).getDefiningOp<math::ExpOp>())
      return {uniformFloatOf(sum->getOperand(1 - side)), exponential};
  return {};
}

/// The derivative of a function of one operand, at `x`, where its value is `y`.
Value slopeOf(TileBuilder &b, Operation *op, Value x, Value y) {
  using std::numbers::ln2;
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::ExpOp) { return y; })
      .Case([&](math::Exp2Op) { return b.mul(y, ln2); })
      .Case([&](math::ExpM1Op) { return b.exp(x); })
      .Case([&](math::LogOp) { return b.div(1.0, x); })
      .Case([&](math::Log2Op) { return b.div(1 / ln2, x); })
      .Case([&](math::Log1pOp) { return b.div(1.0, b.add(x, 1.0)); })
      .Case([&](math::SqrtOp) { return b.div(0.5, y); })
      .Case([&](math::RsqrtOp) { return b.mul(b.mul(b.mul(y, y), y), -0.5); })
      .Case([&](math::TanhOp) { return b.add(b.mul(b.neg(y), y), 1.0); })
      .Case([&](math::ErfOp) {
        return b.mul(b.exp(b.neg(b.mul(x, x))), 2 * std::numbers::inv_sqrtpi);
      })
      .Case([&](math::SinOp) { return b.createOrFold<math::CosOp>(x); })
      .Case([&](math::CosOp) { return b.neg(b.createOrFold<math::SinOp>(x)); })
      .Case([&](math::AbsFOp) {
        Value ifNotPositive = b.select(b.compare(OLT, x, 0.0), -1.0, 0.0);
        return b.select(b.compare(OGT, x, 0.0), 1.0, ifNotPositive);
      });
}

/// As in torch, the slope is 0 where the formula would give 0 times infinity.
Value slopeOfPower(TileBuilder &b, bool ofBase, Value base, Value exponent, Value power) {
  Value slope = ofBase ? b.mul(exponent, b.binary<math::PowFOp>(base, b.sub(exponent, 1.0)))
                       : b.mul(power, b.createOrFold<math::LogOp>(base));
  return b.select(b.equal(ofBase ? exponent : base, 0.0), 0.0, slope);
}

/// The scalar that a tile is, in f32, or null.
Value scalarOf(TileBuilder &builder, Value tile) {
  if (std::optional<double> constant = uniformFloatOf(tile))
    return builder.uniform(builder.getF32Type(), *constant);
  Value scalar = repeatedScalarOf(tile);
  return scalar ? builder.widen(scalar) : nullptr;
}

} // namespace

Value logisticExponentOf(OpOperand &operand) {
  if (!isa<arith::DivFOp>(operand.getOwner()) || operand.getOperandNumber() != 1)
    return nullptr;
  auto [constant, exponential] = logisticPartsOf(operand.get());
  return constant > 0 ? exponential.getOperand() : Value();
}

Cotangent pullThroughArithmetic(OpOperand &operand, const Cotangent &result,
                                const RuleContext &context) {
  TileBuilder &b = context.builder;
  Operation *op = operand.getOwner();
  bool isFirst = operand.getOperandNumber() == 0;
  auto primal = [&](Value value) { return b.widen(context.primal(value)); };
  auto times = [&](Value slope) { return result.with(b.mul(result.value, slope)); };
  if (isa<tile::CastOp, tile::FreezeOp, arith::AddFOp>(op) || (isa<arith::SubFOp>(op) && isFirst))
    return result;
  if (isa<arith::SubFOp, arith::NegFOp>(op))
    return {b.neg(result.value), result.factor, result.conditions};
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return result.restricted(
        Condition::of(context.primal(select.getCondition()), operand.getOperandNumber() == 1));

  Value x = primal(operand.get()), y = primal(op->getResult(0));
  if (op->getNumOperands() == 1)
    return times(slopeOf(b, op, x, y));
  Value other = primal(op->getOperand(isFirst ? 1 : 0));
  Value scalar = scalarOf(b, context.primal(op->getOperand(isFirst ? 1 : 0)));
  if (isa<arith::MulFOp>(op))
    return scalar ? result.times(b, scalar) : times(other);
  if (isa<math::PowFOp>(op))
    return times(slopeOfPower(b, isFirst, isFirst ? x : other, isFirst ? other : x, y));
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op)) {
    // Equal operands share the gradient. NaN loses to neither, and so passes it on.
    Value loses = b.compare(isa<arith::MaximumFOp>(op) ? OLT : OGT, x, other);
    return times(b.select(b.equal(x, other), 0.5, 1.0)).restricted(Condition::of(loses, false));
  }
  if (isFirst)
    return scalar ? result.times(b, b.div(1.0, scalar)) : result.with(b.div(result.value, other));
  if (logisticExponentOf(operand))
    return times(b.mul(y, b.sub(b.div(*logisticPartsOf(operand.get()).first, x), 1.0)));
  return result.with(b.neg(b.mul(b.div(result.value, x), y)));
}

Cotangent pullBack(OpOperand &operand, const Cotangent &result, const RuleContext &context) {
  Operation *op = operand.getOwner();
  if (op->hasTrait<OpTrait::Elementwise>() || isa<tile::FreezeOp>(op))
    return pullThroughArithmetic(operand, result, context);
  if (isa<tile::DotOp, tile::DotScaledOp>(op))
    return pullThroughProduct(operand, result, context);
  return pullThroughMove(operand, result, context);
}

} // namespace raddle::gradient
