// Integer values as sums of multiples.
#pragma once

#include "runtime/plan.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/MapVector.h"

namespace raddle {

/// `constant + Σ factor · term + Σ slope · coordinate`, where a term is a scalar that is no such
/// sum itself, and the coordinates are those of a tile's element.
struct LinearForm {
  int64_t constant = 0;
  llvm::SmallMapVector<mlir::Value, int64_t, 4> terms;
  llvm::SmallVector<int64_t, 2> slopes; ///< One for each axis of a tile.

  /// A scalar always has a form, if only with itself as the one term. A tile may have none. The
  /// tile `opaque` counts as a term.
  static std::optional<LinearForm> of(mlir::Value value, mlir::Value opaque = nullptr);

  /// Adds `factor · other`. Fails where a factor grows too large to reason about.
  [[nodiscard]] bool add(const LinearForm &other, int64_t factor);

  /// Removes `term` and returns its factor, which is 0 if it was absent.
  int64_t take(mlir::Value term);

  /// Computes the form without its slopes.
  mlir::Value build(mlir::OpBuilder &builder, mlir::Location location) const;
};

/// Whether an integer scalar is a multiple of `divisor`, a power of two, in every launch whose
/// tensors are of these classes.
bool isMultipleOf(mlir::Value scalar, int64_t divisor,
                  llvm::ArrayRef<runtime::TensorClass> tensors = {});

} // namespace raddle
