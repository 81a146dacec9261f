// What is known of values without running the kernel.
#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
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

/// The least and the greatest of some integers, or of floats that are made of small ones and so
/// are whole numbers too. Nothing for other floats, or if it takes over `steps` ops to tell.
std::optional<std::pair<int64_t, int64_t>> wholeBounds(mlir::Value value, Ranges &ranges,
                                                       int steps = 8);

/// Whether `start` is at least 0 in every launch, as `B - i` is for `i in B`.
bool startsInside(mlir::Value start, Ranges &ranges);
/// Likewise for a scalar where `user` runs, which the branches around that may show.
bool startsInsideAt(mlir::Value start, mlir::Operation *user, Ranges &ranges);

/// Whether `start + length` is at most the view's extent along `axis` in every launch. Unlike
/// `Ranges`, it relates the two: `starts[b + 1]` is inside `i32[B + 1]` for `b in B`.
bool endsInside(mlir::Value start, int64_t length, mlir::Value view, int64_t axis, Ranges &ranges);

/// Whether a float scalar is above zero in every launch that meets the kernel's requirements.
bool isPositive(mlir::Value scalar);

/// Whether the kernel requires an integer scalar to equal zero.
bool isRequiredZero(mlir::Value scalar);

/// Whether `relax-divisions` lets the quotient come from a reciprocal, and be off in its last bits.
inline bool isRelaxed(mlir::arith::DivFOp division) {
  return bitEnumContainsAll(division.getFastmath(), mlir::arith::FastMathFlags::arcp);
}

} // namespace raddle
