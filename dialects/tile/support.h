// What the implementations of the dialect's ops share.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::tile {

inline mlir::ConstantIntRanges signedRange(int64_t min, int64_t max) {
  return mlir::ConstantIntRanges::fromSigned(llvm::APInt(64, min, /*isSigned=*/true),
                                             llvm::APInt(64, max, /*isSigned=*/true));
}

inline std::pair<int64_t, int64_t> signedBounds(const mlir::ConstantIntRanges &range) {
  return {range.smin().getSExtValue(), range.smax().getSExtValue()};
}

inline unsigned widthOf(mlir::Type type) {
  return mlir::getElementTypeOrSelf(type).getIntOrFloatBitWidth();
}

inline mlir::LogicalResult verifyAxis(mlir::Operation *op, int64_t axis, int64_t rank) {
  if (axis < 0 || axis >= rank)
    return op->emitOpError() << "has axis " << axis << ", outside rank " << rank;
  return mlir::success();
}

inline mlir::LogicalResult verifyResultShape(mlir::Operation *op, llvm::ArrayRef<int64_t> shape) {
  mlir::Type type = op->getResult(0).getType();
  if (shapeOf(type) != shape)
    return op->emitOpError() << "must give shape [" << shape << "], not " << type;
  return mlir::success();
}

/// The one value in a constant scalar or a constant splat; null for anything else.
inline mlir::TypedAttr uniformValue(mlir::Attribute constant) {
  if (auto splat = llvm::dyn_cast_if_present<mlir::SplatElementsAttr>(constant))
    return splat.getSplatValue<mlir::TypedAttr>();
  if (llvm::isa_and_present<mlir::IntegerAttr, mlir::FloatAttr>(constant))
    return llvm::cast<mlir::TypedAttr>(constant);
  return {};
}

/// A constant of `type` that holds `scalar` everywhere.
inline mlir::Attribute uniformConstant(mlir::Type type, mlir::Attribute scalar) {
  if (auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type))
    return mlir::DenseElementsAttr::get(tensor, scalar);
  return scalar;
}

/// Folds an op of two integers, if both are uniform constants.
inline mlir::OpFoldResult foldIntegers(mlir::Type type, mlir::Attribute lhs, mlir::Attribute rhs,
                                       int64_t (*function)(int64_t, int64_t)) {
  auto left = llvm::dyn_cast_if_present<mlir::IntegerAttr>(uniformValue(lhs));
  auto right = llvm::dyn_cast_if_present<mlir::IntegerAttr>(uniformValue(rhs));
  if (!left || !right)
    return {};
  int64_t result = function(left.getValue().getSExtValue(), right.getValue().getSExtValue());
  return uniformConstant(type, mlir::IntegerAttr::get(left.getType(), result));
}

} // namespace raddle::tile
