// Decodes quantized elements in the 16-bit float that they end as, two at a time, where that gives
// the same values: the operands are exact in that type, and one rounding is left.
//
//     bf16(f32(w - z) * f32(s))     →     (bf16(w) - bf16(z)) * s
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/passes/passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle {
namespace {

using sched::tileOf;

class Narrower {
public:
  explicit Narrower(tile::CastOp root)
      : builder(root.getLoc(), root), half(cast<FloatType>(getElementTypeOrSelf(root))) {}

  /// `value` rounded to the 16-bit type. Null, with dead ops left behind, if that gains nothing.
  Value rounded(Value value) {
    Value result = isArithmetic(value.getDefiningOp()) && !isWhole(value)
                       ? combine(value.getDefiningOp())
                       : exact(value);
    return decodes && computes ? result : nullptr;
  }

private:
  static bool isArithmetic(Operation *op) {
    return isa_and_present<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::AddIOp,
                           arith::SubIOp>(op);
  }

  bool isWhole(Value value) {
    auto bounds = wholeBounds(value, ranges);
    int64_t reach = int64_t{1} << half.getFPMantissaWidth();
    return bounds && bounds->first >= -reach && bounds->second <= reach;
  }

  Value cast16(Value value) {
    return builder.createOrFold<tile::CastOp>(tile::valueType(tile::shapeOf(value.getType()), half),
                                              value);
  }

  Value combine(Operation *op) {
    Value lhs = exact(op->getOperand(0)), rhs = lhs ? exact(op->getOperand(1)) : nullptr;
    if (!rhs)
      return nullptr;
    computes = true;
    if (isa<arith::MulFOp>(op))
      return arith::MulFOp::create(builder, lhs, rhs);
    if (isa<arith::AddFOp, arith::AddIOp>(op))
      return arith::AddFOp::create(builder, lhs, rhs);
    return arith::SubFOp::create(builder, lhs, rhs);
  }

  /// The same values in the 16-bit type, or null.
  Value exact(Value value) {
    Type element = getElementTypeOrSelf(value);
    Operation *op = value.getDefiningOp();
    if (element == half ||
        (tile::isNarrow(element) && (half.isBF16() || !isa<Float8E8M0FNUType>(element)))) {
      decodes |= tileOf(value) && (element.isInteger() || tile::isPacked(element));
      return cast16(value);
    }
    if (APFloat constant(0.0F); matchPattern(value, m_ConstantFloat(&constant))) {
      bool isInexact = false;
      constant.convert(half.getFloatSemantics(), APFloat::rmNearestTiesToEven, &isInexact);
      return isInexact ? nullptr : cast16(value);
    }
    if (isa_and_present<tile::CastOp>(op) && (element.isF32() || element.isInteger(64)) &&
        (element.isF32() || getElementTypeOrSelf(op->getOperand(0)).isInteger()))
      return exact(op->getOperand(0));
    if (isa_and_present<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp, math::AbsFOp>(op)) {
      Value source = exact(op->getOperand(0));
      return source
                 ? clone(builder, op, tile::valueType(tile::shapeOf(value.getType()), half), source)
                       ->getResult(0)
                 : nullptr;
    }
    if (!isWhole(value))
      return nullptr;
    Value combined = isArithmetic(op) && value.hasOneUse() ? combine(op) : nullptr;
    return combined ? combined : cast16(value);
  }

  ImplicitLocOpBuilder builder;
  FloatType half;
  Ranges ranges;
  bool decodes = false, computes = false;
};

} // namespace

LogicalResult narrowArithmetic(tile::KernelOp kernel, const PassContext &) {
  for (tile::CastOp root : collect<tile::CastOp>(kernel)) {
    Type element = getElementTypeOrSelf(root);
    if (!tileOf(root) || !(element.isBF16() || element.isF16()) || !root.getSource().hasOneUse())
      continue;
    if (Value narrowed = Narrower(root).rounded(root.getSource()))
      root.replaceAllUsesWith(narrowed);
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
