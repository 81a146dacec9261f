// What is known of integer values without running the kernel.
#pragma once

#include "mlir/IR/Value.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace raddle {

/// Bounds on integer scalars and on the elements of integer tiles, in launches that meet the
/// kernel's requirements. An answer is remembered, so an instance must not outlive a change to the
/// values it has seen.
class Ranges {
public:
  int64_t least(mlir::Value value) { return of(value).smin().getSExtValue(); }
  int64_t greatest(mlir::Value value) { return of(value).smax().getSExtValue(); }
  bool within(mlir::Value value, int64_t low, int64_t high) {
    return least(value) >= low && greatest(value) <= high;
  }
  bool fitsI32(mlir::Value value) { return within(value, INT32_MIN, INT32_MAX); }

private:
  mlir::ConstantIntRanges of(mlir::Value value);
  mlir::ConstantIntRanges infer(mlir::Value value);

  llvm::DenseMap<mlir::Value, mlir::ConstantIntRanges> known;
};

/// Whether a float scalar is above zero in every launch that meets the kernel's requirements.
bool isPositive(mlir::Value scalar);

/// Whether the kernel requires an integer scalar to equal zero.
bool isRequiredZero(mlir::Value scalar);

} // namespace raddle
