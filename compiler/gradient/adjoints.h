// The gradient with respect to each tensor, as it stands between the backward blocks.
#pragma once

#include "compiler/gradient/activity.h"

namespace raddle::gradient {

/// The adjoint of a load adds to one, and that of a store reads it.
struct Adjoint {
  mlir::Value tensor;
  /// Where the gradient lies: a scratch tensor of f32, or `given` itself if nothing changes that.
  mlir::Value sum;
  mlir::Value given;  ///< The caller's gradient of what the tensor holds in the end, or null.
  mlir::Value wanted; ///< The argument for the gradient of what it held at first, or null.
};

class Adjoints {
public:
  /// Adds the arguments for the gradients of `outputs`, and then for those of `inputs`.
  Adjoints(tile::KernelOp kernel, const Activity &activity, llvm::ArrayRef<mlir::Value> inputs,
           llvm::ArrayRef<mlir::Value> outputs);

  /// Null unless the tensor is active.
  mlir::Value sumOf(mlir::Value tensor) const { return adjoints.lookup(tensor).sum; }
  /// Whether a store may replace a value that has a gradient, which must then not see this one's.
  bool clears(mlir::Operation *write) const { return clearing.contains(write); }
  auto all() const { return llvm::make_second_range(adjoints); }

private:
  llvm::MapVector<mlir::Value, Adjoint> adjoints;
  llvm::DenseSet<mlir::Operation *> clearing;
};

/// Of the gradient of such elements. A narrow float's is too coarse to be of use.
mlir::Type gradientElementOf(mlir::Type element);

} // namespace raddle::gradient
