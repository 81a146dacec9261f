// Where a tile is zero because of a mask on its positions.
#pragma once

#include "compiler/analysis/linear_form.h"

namespace raddle::gradient {

/// The elements of `test` at which `slack`, with its slopes, is at least 0.
struct HalfPlane {
  mlir::Value test;
  LinearForm slack;

  /// The greatest slack along all axes but one, or with -1 along all.
  LinearForm widest(int64_t keptAxis = -1) const;
};

/// Each term of `tile` is zero outside all of these. They come from the comparisons that a `where`
/// makes, and pass through products, sums along an axis and the exponential of -inf.
llvm::SmallVector<HalfPlane> supportOf(mlir::Value tile);
/// Those that all the tiles have.
llvm::SmallVector<HalfPlane> commonSupportOf(mlir::ValueRange tiles);

} // namespace raddle::gradient
