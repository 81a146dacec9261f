// Computes chosen elements of a tile that varies along only one axis, from the loads and indices
// that the tile is made of.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// Whether `tile` varies along no axis but `axis`, and is made element by element.
bool canPick(mlir::Value tile, int axis);

class ElementPicker {
public:
  /// Picks the one element at `position`, as a scalar.
  explicit ElementPicker(int64_t position) : position(position) {}
  /// Picks a vector of `count` elements, of which number i is at `i / divisor % modulus`.
  ElementPicker(int64_t count, int64_t divisor, int64_t modulus)
      : count(count), divisor(divisor), modulus(modulus) {}

  /// Each op is repeated beside its original, and so sees the same memory.
  mlir::Value pick(mlir::Value tile, int axis);
  mlir::Value positions(mlir::ImplicitLocOpBuilder &builder) const;
  mlir::Value constant(mlir::ImplicitLocOpBuilder &builder, int64_t value) const;

private:
  mlir::Value compute(mlir::Operation *op, int axis);
  mlir::Value read(mlir::ImplicitLocOpBuilder &builder, sched::GlobalAccess access, int axis);
  mlir::Type typeFor(mlir::Type element) const;
  mlir::Value spread(mlir::ImplicitLocOpBuilder &builder, mlir::Value scalar) const;

  int64_t position = 0, count = 0, divisor = 1, modulus = 1;
  llvm::DenseMap<std::pair<mlir::Value, int>, mlir::Value> picked;
};

} // namespace raddle
