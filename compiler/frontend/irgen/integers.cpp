// The ops for arithmetic on i64.
#include "compiler/frontend/irgen/arithmetic.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::frontend {

namespace {

Value uniformLike(Arithmetic &a, Value like, int64_t number) {
  return a.broadcast(a.integer(number), tile::shapeOf(like.getType()));
}

} // namespace

/// Folds `i - start` to a constant in a static loop, even where `start` is a run-time value.
Value Arithmetic::subtract(Value lhs, Value rhs) {
  if (auto index = lhs.getDefiningOp<tile::FreezeOp>())
    if (Value distance = builder.createOrFold<arith::SubIOp>(location, index.getSource(), rhs);
        matchPattern(distance, m_Constant()))
      return distance;
  return emit<arith::SubIOp>(lhs, rhs);
}

/// With a constant, most are a product, a quotient or a remainder, of which the analyses know more.
Value Arithmetic::bitOp(StringRef name, Value lhs, Value rhs) {
  APInt constant;
  bool isConstant = matchPattern(rhs, m_ConstantInt(&constant));
  if (name == "&" && isConstant && constant.isMask() && constant.getActiveBits() < 63)
    return emit<tile::ModOp>(lhs, uniformLike(*this, lhs, constant.getSExtValue() + 1));
  if (name == "&")
    return emit<arith::AndIOp>(lhs, rhs);
  if (name == "|")
    return emit<arith::OrIOp>(lhs, rhs);
  if (name == "^")
    return emit<arith::XOrIOp>(lhs, rhs);
  if (isConstant && constant.ult(63))
    return integerOp(name == "<<" ? "*" : "/", lhs,
                     uniformLike(*this, lhs, int64_t{1} << constant.getZExtValue()));
  return name == "<<" ? emit<tile::ShlOp>(lhs, rhs) : emit<tile::ShrOp>(lhs, rhs);
}

Value Arithmetic::integerOp(StringRef name, Value lhs, Value rhs) {
  if (name == "+")
    return emit<arith::AddIOp>(lhs, rhs);
  if (name == "-")
    return subtract(lhs, rhs);
  if (name == "*")
    return emit<arith::MulIOp>(lhs, rhs);
  if (name == "/")
    return emit<tile::DivOp>(lhs, rhs);
  if (name == "%")
    return emit<tile::ModOp>(lhs, rhs);
  if (name == "min")
    return emit<arith::MinSIOp>(lhs, rhs);
  if (name == "max")
    return emit<arith::MaxSIOp>(lhs, rhs);
  if (name != "cdiv")
    return bitOp(name, lhs, rhs);

  if (APInt divisor; matchPattern(rhs, m_ConstantInt(&divisor)) && divisor.isStrictlyPositive())
    return emit<tile::DivOp>(
        emit<arith::AddIOp>(lhs, uniformLike(*this, lhs, divisor.getSExtValue() - 1)), rhs);
  Value zero = uniformLike(*this, lhs, 0);
  return emit<arith::SubIOp>(zero, emit<tile::DivOp>(emit<arith::SubIOp>(zero, lhs), rhs));
}

} // namespace raddle::frontend
