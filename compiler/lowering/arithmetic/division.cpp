// Integer division toward minus infinity, by the cheapest means that the operands' ranges allow.
#include "compiler/lowering/core/op_lowerings.h"

#include "mlir/IR/Matchers.h"

namespace raddle::lowering {
using runtime::Expr;
namespace {

const Expr *hostDivisor(Lowering &lowering, Value divisor) {
  auto broadcast = divisor.getDefiningOp<tile::BroadcastOp>();
  return lowering.hostExpr(broadcast ? broadcast.getSource() : divisor);
}

/// The host works out a multiplier and a shift for a divisor that it knows.
Int divideByHostValue(Lowering &lowering, Int dividend, const Expr &divisor) {
  Emitter &emit = lowering.emit;
  auto parameter = [&](Expr::Op op) {
    return lowering.parameters.value(Expr::apply(op, {divisor}), emit.getI32Type());
  };
  Value high = emit.intrinsic("llvm.nvvm.mulhi.ui", emit.getI32Type(),
                              {dividend, parameter(Expr::Op::DivisorMultiplier)});
  return emit.wrap(emit.make<LLVM::AddOp>(dividend, high)) >>
         emit.wrap(parameter(Expr::Op::DivisorShift));
}

/// Toward zero. LLVM would branch around each 64-bit division, on values that may be a tile's
/// unwritten padding.
Int divideElements(Emitter &emit, Int dividend, Int divisor) {
  return emit.wrap(
      emit.ptx("div.s64 $0, $1, $2;", emit.getI64Type(), {dividend, divisor}, Effects::None)[0]);
}

Int divideSigned(Emitter &emit, Int dividend, Int divisor, bool isBranchless) {
  Value negates = divisor == -1;
  Int safe = emit.wrap(
      emit.select(emit.make<LLVM::OrOp>(negates, divisor == 0), divisor.like(1), divisor));
  Int quotient = isBranchless ? divideElements(emit, dividend, safe)
                              : emit.wrap(emit.make<LLVM::SDivOp>(dividend, safe));
  Int remainder = dividend - quotient * safe;
  Value roundsDown =
      emit.both((remainder ^ safe) < 0,
                emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, remainder, remainder.like(0)));
  return emit.wrap(emit.select(negates, emit.make<LLVM::SubOp>(dividend.like(0), dividend),
                               emit.select(roundsDown, quotient - 1, quotient)));
}

/// Neither operand is negative.
Int divideUnsigned(Lowering &lowering, Value rhs, Int dividend, Int divisor) {
  if (const Expr *expr = hostDivisor(lowering, rhs); expr && dividend.value.getType().isInteger(32))
    return divideByHostValue(lowering, dividend, *expr);
  return dividend / max(divisor, divisor.like(1));
}

/// Both operands have 32 bits, and the dividend can be negated. ⌊a / b⌋ = ⌊-a / -b⌋, which for
/// a < 0 < b is ~(~a / b). So a tile's elements share one reciprocal, whatever the signs are.
Int divideByMagnitude(Lowering &lowering, Value rhs, Int dividend, Int divisor) {
  Emitter &emit = lowering.emit;
  auto negateIfNegative = [&](Int value) {
    return emit.wrap(emit.select(divisor < 0, emit.make<LLVM::SubOp>(value.like(0), value), value));
  };
  dividend = negateIfNegative(dividend);
  Int sign = emit.wrap(emit.make<LLVM::AShrOp>(dividend, dividend.like(31)));
  if (const Expr *expr = hostDivisor(lowering, rhs)) {
    Expr negated = Expr::apply(Expr::Op::Sub, {Expr::leaf(Expr::Op::Integer, 0), *expr});
    return divideByHostValue(lowering, dividend ^ sign,
                             Expr::apply(Expr::Op::Max, {*expr, negated})) ^
           sign;
  }
  Value magnitude = emit.make<LLVM::UMaxOp>(negateIfNegative(divisor), divisor.like(1));
  return emit.wrap(emit.make<LLVM::UDivOp>(dividend ^ sign, magnitude)) ^ sign;
}

/// The quotient; anything where the divisor is zero.
Int divide(Lowering &lowering, Value lhs, Value rhs, Int dividend, Int divisor) {
  Emitter &emit = lowering.emit;
  Ranges &ranges = lowering.ranges;
  if (APInt constant; matchPattern(rhs, m_ConstantInt(&constant)) &&
                      constant.isStrictlyPositive() && constant.isPowerOf2())
    return emit.wrap(emit.make<LLVM::AShrOp>(dividend, dividend.like(constant.logBase2())));
  Type type = dividend.value.getType();
  bool isBranchless = isa<RankedTensorType>(lhs.getType()) && type.isInteger(64) &&
                      !matchPattern(rhs, m_Constant());
  if (type.isInteger(32) && ranges.least(rhs) < 0)
    return divideByMagnitude(lowering, rhs, dividend, divisor);
  if (isBranchless || ranges.least(rhs) < 0)
    return divideSigned(emit, dividend, divisor, isBranchless);
  if (ranges.least(lhs) >= 0)
    return divideUnsigned(lowering, rhs, dividend, divisor);

  // For a < 0, ⌊a / b⌋ = ~(~a / b). The negative of any i32 is then narrow enough too.
  Int sign =
      emit.wrap(emit.make<LLVM::AShrOp>(dividend, dividend.like(type.getIntOrFloatBitWidth() - 1)));
  Int magnitude = dividend ^ sign;
  if (!type.isInteger(64) || !ranges.within(lhs, INT32_MIN, -int64_t{INT32_MIN}) ||
      !ranges.fitsI32(rhs))
    return divideUnsigned(lowering, rhs, magnitude, divisor) ^ sign;
  Int quotient = divideUnsigned(lowering, rhs, magnitude.i32(), divisor.i32());
  return emit.wrap(emit.make<LLVM::ZExtOp>(type, quotient)) ^ sign;
}

void lowerDivision(Lowering &lowering, Operation *op, bool wantsRemainder) {
  Emitter &emit = lowering.emit;
  Ranges &ranges = lowering.ranges;
  Value lhs = op->getOperand(0), rhs = op->getOperand(1), result = op->getResult(0);
  bool isNarrow = ranges.within(lhs, -INT32_MAX, INT32_MAX) && ranges.fitsI32(rhs);
  Type type = emit.getIntegerType(isNarrow ? 32 : 64);
  Registers results;
  for (auto [a, b] : llvm::zip(lowering.get(lhs), lowering.get(rhs))) {
    Int dividend = emit.wrap(emit.resize(a, type)), divisor = emit.wrap(emit.resize(b, type));
    Value value = divide(lowering, lhs, rhs, dividend, divisor);
    if (APInt constant; wantsRemainder && matchPattern(rhs, m_ConstantInt(&constant)) &&
                        constant.isStrictlyPositive() && constant.isPowerOf2())
      value = dividend & (constant.getSExtValue() - 1);
    else if (wantsRemainder)
      value = emit.make<LLVM::SubOp>(dividend, emit.make<LLVM::MulOp>(value, divisor));
    if (ranges.least(rhs) <= 0)
      value = emit.select(divisor == 0, divisor, value);
    results.push_back(emit.resize(value, lowering.registerType(result)));
  }
  lowering.set(result, results);
}

} // namespace

void lower(Lowering &lowering, tile::DivOp op) { lowerDivision(lowering, op, false); }
void lower(Lowering &lowering, tile::ModOp op) { lowerDivision(lowering, op, true); }

} // namespace raddle::lowering
