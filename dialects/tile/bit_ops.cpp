#include "dialects/tile/support.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::tile {

int64_t shiftLeft(int64_t bits, int64_t count) {
  return count < 0 || count > 63 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(bits) << count);
}

int64_t shiftRight(int64_t bits, int64_t count) { return bits >> std::min<uint64_t>(count, 63); }

OpFoldResult ShlOp::fold(FoldAdaptor adaptor) {
  return foldIntegers(getType(), adaptor.getLhs(), adaptor.getRhs(), shiftLeft);
}

OpFoldResult ShrOp::fold(FoldAdaptor adaptor) {
  return foldIntegers(getType(), adaptor.getLhs(), adaptor.getRhs(), shiftRight);
}

void ShlOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  auto [min, max] = signedBounds(operands[0]);
  auto [fewest, most] = signedBounds(operands[1]);
  auto isKept = [&](int64_t bound) { return shiftRight(shiftLeft(bound, most), most) == bound; };
  if (widthOf(getType()) == 64 && fewest >= 0 && most < 63 && isKept(min) && isKept(max))
    setRange(getResult(), signedRange(shiftLeft(min, min < 0 ? most : fewest),
                                      shiftLeft(max, max < 0 ? fewest : most)));
}

void ShrOp::inferResultRanges(ArrayRef<ConstantIntRanges> operands, SetIntRangeFn setRange) {
  auto [min, max] = signedBounds(operands[0]);
  int64_t fewest = std::max<int64_t>(signedBounds(operands[1]).first, 0);
  if (widthOf(getType()) == 64)
    setRange(getResult(), signedRange(std::min<int64_t>(shiftRight(min, fewest), 0),
                                      std::max<int64_t>(shiftRight(max, fewest), -1)));
}

LogicalResult BitcastOp::verify() {
  for (Type element : {getElementTypeOrSelf(getSource()), getElementTypeOrSelf(getType())})
    if (element.isInteger(1) || element.isTF32())
      return emitOpError() << "can't take or give " << element;
  return success();
}

OpFoldResult BitcastOp::fold(FoldAdaptor adaptor) {
  auto reinterpret = [](TypedAttr scalar, Type element) -> TypedAttr {
    APInt bits = isa<FloatAttr>(scalar) ? cast<FloatAttr>(scalar).getValue().bitcastToAPInt()
                                        : cast<IntegerAttr>(scalar).getValue();
    bits = bits.zextOrTrunc(widthOf(element));
    if (auto real = dyn_cast<FloatType>(element))
      return FloatAttr::get(real, APFloat(real.getFloatSemantics(), bits));
    return IntegerAttr::get(element, bits);
  };
  return foldConversion(getSource(), adaptor.getSource(), getType(), reinterpret);
}

void BitcastOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  unsigned from = widthOf(getSource().getType()), to = widthOf(getType());
  if (getElementTypeOrSelf(getType()).isInteger() && from < to)
    setRange(getResult(),
             ConstantIntRanges::fromUnsigned(APInt(to, 0), APInt::getLowBitsSet(to, from)));
}

} // namespace raddle::tile
