// Which values and tensors a gradient flows through.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::gradient {

class Activity {
public:
  /// Throws a SourceError at an op between `inputs` and `outputs` that has no derivative.
  Activity(tile::KernelOp kernel, llvm::ArrayRef<mlir::Value> inputs,
           llvm::ArrayRef<mlir::Value> outputs);

  /// Whether it changes smoothly with the inputs.
  bool isVaried(mlir::Value value) const;
  /// Whether it does, and the outputs change so with it.
  bool isActive(mlir::Value value) const;

private:
  void verify(mlir::Operation *op) const;
  void verify(tile::CustomGradientOp custom) const;

  llvm::DenseSet<mlir::Value> varied, useful;
};

} // namespace raddle::gradient
