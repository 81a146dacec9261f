#include "dialects/tile/support.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"
#include "llvm/ADT/APSInt.h"

using namespace mlir;

namespace raddle::tile {
namespace {

ConstantIntRanges clampedRange(unsigned width, int64_t min, int64_t max) {
  auto bound = [&](int64_t value) {
    return APInt(width, std::clamp(value, llvm::minIntN(width), llvm::maxIntN(width)),
                 /*isSigned=*/true);
  };
  return ConstantIntRanges::fromSigned(bound(min), bound(max));
}

/// x + dot(a, b) → dot(a, b, acc = x), which is what the hardware computes.
template <typename Dot>
struct AccumulateInto : OpRewritePattern<arith::AddFOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(arith::AddFOp add, PatternRewriter &rewriter) const override {
    for (unsigned side : {1, 0}) {
      auto dot = add->getOperand(side).getDefiningOp<Dot>();
      // A dot in another block might move into a loop.
      if (!dot || dot.getAcc() || !dot->hasOneUse() || dot->getBlock() != add->getBlock())
        continue;
      // A row or a column takes as long to spread as to add, and the MMA would wait for that.
      if (add->getOperand(1 - side).getDefiningOp<BroadcastOp>())
        continue;
      SmallVector<Value> operands(dot->getOperands());
      operands.push_back(add->getOperand(1 - side));
      rewriter.replaceOp(add, Dot::create(rewriter, dot.getLoc(), TypeRange(add.getType()),
                                          operands, dot->getAttrs()));
      rewriter.eraseOp(dot);
      return success();
    }
    return failure();
  }
};

/// The same for integers, whose sum is written i32(i64(x) + i64(dot(a, b))).
struct AccumulateIntegers : OpRewritePattern<CastOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(CastOp narrowing, PatternRewriter &rewriter) const override {
    auto add = narrowing.getSource().getDefiningOp<arith::AddIOp>();
    if (!add || !add->hasOneUse())
      return failure();
    for (unsigned side : {1, 0}) {
      auto term = add->getOperand(side).getDefiningOp<CastOp>();
      auto start = add->getOperand(1 - side).getDefiningOp<CastOp>();
      auto dot = term ? term.getSource().getDefiningOp<DotOp>() : nullptr;
      if (!dot || !start || dot.getAcc() || !dot->hasOneUse() || !term->hasOneUse() ||
          dot->getBlock() != narrowing->getBlock() || dot.getType() != narrowing.getType() ||
          start.getSource().getType() != dot.getType() || !getElementTypeOrSelf(dot).isInteger())
        continue;
      rewriter.replaceOp(narrowing, DotOp::create(rewriter, dot.getLoc(), dot.getLhs(),
                                                  dot.getRhs(), start.getSource()));
      return success();
    }
    return failure();
  }
};

Type sumTypeOf(Value operand) {
  Builder types(operand.getContext());
  return getElementTypeOrSelf(operand).isInteger() ? Type(types.getI32Type()) : types.getF32Type();
}

Type productType(Value lhs, Value rhs, Value acc) {
  return acc ? acc.getType()
             : valueType({shapeOf(lhs.getType())[0], shapeOf(rhs.getType())[1]}, sumTypeOf(lhs));
}

/// The shapes, the accumulator and the result of either kind of dot.
template <typename Dot>
LogicalResult verifyProduct(Dot dot) {
  RankedTensorType lhs = dot.getLhs().getType(), rhs = dot.getRhs().getType();
  if (lhs.getRank() != 2 || rhs.getRank() != 2 || lhs.getDimSize(1) != rhs.getDimSize(0))
    return dot.emitOpError() << "multiplies M×K by K×N, not " << lhs << " by " << rhs;
  Type sum = sumTypeOf(dot.getLhs());
  if (dot.getType().getElementType() != sum)
    return dot.emitOpError() << "gives " << sum << ", not " << dot.getType().getElementType();
  if (auto acc = dot.getAcc(); acc && (acc.getType().getShape() != dot.getType().getShape() ||
                                       getElementTypeOrSelf(acc) != sum))
    return dot.emitOpError() << "needs an accumulator like its result, not " << acc.getType();
  return verifyResultShape(dot, {lhs.getDimSize(0), rhs.getDimSize(1)});
}

/// Exactly: quad precision holds every i64 and every f64.
APFloat widened(TypedAttr scalar) {
  APFloat wide(APFloat::IEEEquad());
  bool inexact = false;
  auto real = dyn_cast<FloatAttr>(scalar);
  // Converting the NaN of e8m0, which has no fraction, would give the bits of an infinity.
  if (real && real.getValue().isNaN())
    return APFloat::getNaN(APFloat::IEEEquad());
  if (real)
    (wide = real.getValue()).convert(APFloat::IEEEquad(), APFloat::rmTowardZero, &inexact);
  else
    wide.convertFromAPInt(APInt(64, integerValue(cast<IntegerAttr>(scalar)), /*isSigned=*/true),
                          /*IsSigned=*/true, APFloat::rmTowardZero);
  return wide;
}

/// The least power of two that isn't below `wide`, within the range of e8m0.
APFloat roundedUpToScale(const APFloat &wide) {
  constexpr int bias = 127, nan = 255;
  int64_t exponent = -bias;
  if (!wide.isNegative() && !wide.isZero())
    exponent = int64_t{ilogb(wide)} + (wide.getExactLog2() == INT_MIN);
  return {APFloat::Float8E8M0FNU(),
          APInt(8, wide.isNaN() ? nan : std::clamp<int64_t>(exponent, -bias, bias) + bias)};
}

APFloat rounded(APFloat wide, FloatType to) {
  if (isa<Float8E8M0FNUType>(to))
    return roundedUpToScale(wide);
  const llvm::fltSemantics &format = to.getFloatSemantics();
  if (isNarrow(to)) {
    if (wide.isNaN())
      return isFp8(to) ? APFloat::getNaN(format) : APFloat::getLargest(format);
    if (abs(wide) > widened(FloatAttr::get(to, APFloat::getLargest(format))))
      return APFloat::getLargest(format, wide.isNegative());
  }
  bool inexact = false;
  wide.convert(format, APFloat::rmNearestTiesToEven, &inexact);
  return wide;
}

} // namespace

int64_t floorDiv(int64_t lhs, int64_t rhs) {
  if (rhs == 0)
    return 0;
  // Negation wraps where the machine's division would trap.
  if (rhs == -1)
    return static_cast<int64_t>(-static_cast<uint64_t>(lhs));
  return llvm::divideFloorSigned(lhs, rhs);
}

int64_t floorMod(int64_t lhs, int64_t rhs) {
  if (rhs == 0 || rhs == -1)
    return 0;
  int64_t remainder = lhs % rhs;
  return remainder != 0 && (remainder < 0) != (rhs < 0) ? remainder + rhs : remainder;
}

OpFoldResult DivOp::fold(FoldAdaptor adaptor) {
  if (matchPattern(adaptor.getRhs(), m_One()) && getLhs().getType() == getType())
    return getLhs();
  return foldIntegers(getType(), adaptor.getLhs(), adaptor.getRhs(), floorDiv);
}

OpFoldResult ModOp::fold(FoldAdaptor adaptor) {
  if (matchPattern(adaptor.getRhs(), m_One()))
    return Builder(getContext()).getZeroAttr(getType());
  return foldIntegers(getType(), adaptor.getLhs(), adaptor.getRhs(), floorMod);
}

void DivOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  unsigned width = widthOf(getType());
  auto [lhsMin, lhsMax] = signedBounds(operands[0]);
  auto [rhsMin, rhsMax] = signedBounds(operands[1]);
  if (lhsMin == llvm::minIntN(width) && rhsMin < 0)
    return setRange(getResult(), ConstantIntRanges::maxRange(width));
  // The quotient is monotonic in each operand on either side of a zero divisor.
  SmallVector<int64_t, 10> quotients;
  for (int64_t divisor : std::array<int64_t, 5>{rhsMin, -1, 0, 1, rhsMax})
    if (rhsMin <= divisor && divisor <= rhsMax)
      quotients.append({floorDiv(lhsMin, divisor), floorDiv(lhsMax, divisor)});
  auto [min, max] = std::ranges::minmax(quotients);
  setRange(getResult(), clampedRange(width, min, max));
}

void ModOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  auto [lhsMin, lhsMax] = signedBounds(operands[0]);
  auto [rhsMin, rhsMax] = signedBounds(operands[1]);
  int64_t min = rhsMin < 0 ? rhsMin + 1 : 0, max = rhsMax > 0 ? rhsMax - 1 : 0;
  if (lhsMin >= 0)
    max = std::min(max, lhsMax);
  setRange(getResult(), clampedRange(widthOf(getType()), min, max));
}

int64_t integerValue(IntegerAttr constant) {
  APInt bits = constant.getValue();
  return integerLimits(constant.getType()).first == 0 ? static_cast<int64_t>(bits.getZExtValue())
                                                      : bits.getSExtValue();
}

TypedAttr uniformValueOf(Value value) {
  Type element = getElementTypeOrSelf(value);
  auto conversion = element.isUnsignedInteger() ? value.getDefiningOp<CastOp>() : CastOp();
  Attribute constant;
  matchPattern(conversion ? conversion.getSource() : value, m_Constant(&constant));
  TypedAttr scalar = uniformValue(constant);
  return scalar && conversion ? castConstant(scalar, element) : scalar;
}

TypedAttr castConstant(TypedAttr scalar, Type to) {
  APFloat wide = widened(scalar);
  if (auto format = dyn_cast<FloatType>(to))
    return FloatAttr::get(to, rounded(wide, format));
  if (to.isInteger(1))
    return IntegerAttr::get(to, APInt(1, !wide.isZero()));
  if (auto whole = dyn_cast<IntegerAttr>(scalar); whole && to.isUnsignedInteger(32))
    return IntegerAttr::get(to, APInt(32, static_cast<uint32_t>(integerValue(whole))));
  llvm::APSInt result(widthOf(to), to.isUnsignedInteger());
  bool inexact = false;
  wide.convertToInteger(result, APFloat::rmTowardZero, &inexact);
  return IntegerAttr::get(to, result);
}

OpFoldResult foldConversion(Value source, Attribute known, Type to,
                            function_ref<TypedAttr(TypedAttr, Type)> convert) {
  if (source.getType() == to)
    return source;
  Type element = getElementTypeOrSelf(to);
  TypedAttr scalar = known ? uniformValue(known) : uniformValueOf(source);
  // arith has no unsigned constants, so those stay conversions.
  if (!scalar || element.isUnsignedInteger())
    return {};
  return uniformConstant(to, convert(scalar, element));
}

OpFoldResult CastOp::fold(FoldAdaptor adaptor) {
  return foldConversion(getSource(), adaptor.getSource(), getType(), castConstant);
}

void CastOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  Type from = getElementTypeOrSelf(getSource()), to = getElementTypeOrSelf(getType());
  if (!to.isInteger())
    return;
  unsigned width = widthOf(to);
  if (!from.isInteger() || width == 1)
    return setRange(getResult(), ConstantIntRanges::maxRange(width));
  auto [min, max] = signedBounds(operands[0]);
  if (integerLimits(from).first == 0)
    std::tie(min, max) =
        std::pair(operands[0].umin().getZExtValue(), operands[0].umax().getZExtValue());
  if (!to.isUnsignedInteger())
    return setRange(getResult(), clampedRange(width, min, max));
  bool isKept = min >= 0 && max <= integerLimits(to).second;
  setRange(getResult(), isKept
                            ? ConstantIntRanges::fromUnsigned(APInt(width, min), APInt(width, max))
                            : ConstantIntRanges::maxRange(width));
}

void DotOp::build(OpBuilder &builder, OperationState &state, Value lhs, Value rhs, Value acc,
                  bool fast) {
  build(builder, state, productType(lhs, rhs, acc), lhs, rhs, acc, fast);
}

LogicalResult DotOp::verify() {
  Type lhs = getElementTypeOrSelf(getLhs()), rhs = getElementTypeOrSelf(getRhs());
  bool arePaired = (isFp8(lhs) && isFp8(rhs)) || (lhs.isInteger(8) && rhs.isInteger(8));
  if (!arePaired && (!lhs.isFloat() || lhs != rhs || isNarrow(lhs)))
    return emitOpError() << "needs operands of one float type of 16 bits or more, of f8E4M3FN and "
                         << "f8E5M2, or of i8 and ui8, not " << lhs << " and " << rhs;
  return verifyProduct(*this);
}

void DotOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *context) {
  patterns.add<AccumulateInto<DotOp>, AccumulateIntegers>(context);
}

void DotScaledOp::build(OpBuilder &builder, OperationState &state, Value lhs, Value lhsScale,
                        Value rhs, Value rhsScale, Value acc) {
  build(builder, state, productType(lhs, rhs, acc), lhs, lhsScale, rhs, rhsScale, acc);
}

LogicalResult DotScaledOp::verify() {
  for (Type element : {getElementTypeOrSelf(getLhs()), getElementTypeOrSelf(getRhs())})
    if (!isScalable(element))
      return emitOpError() << "multiplies f8E4M3FN, f8E5M2 or f4E2M1FN, not " << element;
  RankedTensorType left = getLhsScale().getType(), right = getRhsScale().getType();
  int64_t group = getGroupSize();
  if (group == 0 || left.getElementType() != right.getElementType())
    return emitOpError() << "needs scales that are both f8E8M0FNU or both f8E4M3FN, not "
                         << left.getElementType() << " and " << right.getElementType();
  if (failed(verifyProduct(*this)))
    return failure();
  int64_t depth = getLhs().getType().getDimSize(1);
  if (depth % group != 0 || left.getShape() != ArrayRef{getType().getDimSize(0), depth / group} ||
      right.getShape() != ArrayRef{depth / group, getType().getDimSize(1)})
    return emitOpError() << "needs a scale for each " << group << " of K = " << depth << ", not "
                         << left << " and " << right;
  return success();
}

void DotScaledOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *context) {
  patterns.add<AccumulateInto<DotScaledOp>>(context);
}

LogicalResult SortOp::verify() {
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (failed(verifyAxis(*this, getAxis(), std::ssize(shape))))
    return failure();
  Type element =
      getPlaces() ? IntegerType::get(getContext(), 64) : getElementTypeOrSelf(getSource());
  if (getType().getElementType() != element)
    return emitOpError() << "gives " << element << ", not " << getType().getElementType();
  if (getType().getRank() == std::ssize(shape))
    shape[getAxis()] = std::min(shape[getAxis()], getType().getDimSize(getAxis()));
  return verifyResultShape(*this, shape);
}

void SortOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  if (getPlaces())
    setRange(getResult(), signedRange(0, getSource().getType().getDimSize(getAxis()) - 1));
  else
    inferMovedRange(getResult(), operands, setRange);
}

void ReduceOp::build(OpBuilder &builder, OperationState &state, Value source, int64_t axis,
                     ReduceKind kind) {
  SmallVector<int64_t> shape(shapeOf(source.getType()));
  shape[axis] = 1;
  build(builder, state, valueType(shape, getElementTypeOrSelf(source)), source, axis, kind);
}

LogicalResult ReduceOp::verify() {
  Type element = getType().getElementType();
  if (!element.isF32() && !element.isInteger(64))
    return emitOpError() << "reduces f32 or i64, not " << element << "; cast the tile first";
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (failed(verifyAxis(*this, getAxis(), std::ssize(shape))))
    return failure();
  shape[getAxis()] = 1;
  return verifyResultShape(*this, shape);
}

OpFoldResult ReduceOp::fold(FoldAdaptor) {
  return getSource().getType() == getType() ? getSource() : OpFoldResult();
}

} // namespace raddle::tile
