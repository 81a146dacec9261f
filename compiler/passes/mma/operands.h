// Where the operands of a dot come from.
#pragma once

#include "compiler/analysis/access.h"
#include "compiler/passes/context.h"

namespace raddle {

/// A matrix as it was made, and whether the product takes its transpose.
struct Operand {
  mlir::Value tile;
  bool isTransposed = false;

  static Operand of(mlir::Value value);
  Operand transposed() const { return {tile, !isTransposed}; }
  /// The axis of `tile` that the product sees as `axis`.
  int tileAxis(int axis) const { return isTransposed ? 1 - axis : axis; }
  int64_t extent(int axis) const { return sched::tileOf(tile).getDimSize(tileAxis(axis)); }
  /// The axis of `tile` that is contiguous in memory, if a copy can bring the tile from there.
  std::optional<int> storedAxis(TensorClasses tensors) const;
};

/// Whether a product becomes the left operand of another, element by element. That is free only
/// while its rows are the MMA's.
bool feedsLeftOperand(mlir::Value product);

/// Whether every dot of this one's block multiplies a loaded operand by a decoded one, as one with
/// quantized weights does. Only a left operand can stay in registers, so they had better swap.
bool decodesRightOperands(mlir::Operation *dot, const PassContext &context);

} // namespace raddle
