// The interpreter's values, and the ops that don't touch memory.
#pragma once

#include "dialects/tile/ops.h"

#include <functional>

namespace raddle::interpreter {

/// A scalar, or a tile in row-major order. Every float type is exact in `reals`; integers and
/// booleans (0 or 1) are in `integers`. The vector not in use is empty.
struct Elements {
  llvm::SmallVector<float, 1> reals;
  llvm::SmallVector<int64_t, 1> integers;
  /// Which elements come from outside a view; empty if none does. See `tile.freeze`.
  llvm::SmallVector<bool, 1> outside;

  bool isOutside(size_t position = 0) const { return !outside.empty() && outside[position]; }
};

/// What a cast to a float type gives.
float roundTo(mlir::Type type, float value);

using Computation =
    std::function<void(llvm::ArrayRef<const Elements *> operands, Elements &result)>;

/// The meaning of an op that has one result, no regions, and nothing to do with memory.
Computation computationOf(mlir::Operation *op);

/// Likewise for `tile.bitcast` and `tile.random`.
Computation bitComputationOf(mlir::Operation *op);
/// Likewise for `tile.shuffle` and `tile.sort`.
Computation reorderingOf(mlir::Operation *op);

/// `computation`, the meaning of `op`, extended to set `Elements::outside`.
Computation trackingOutside(mlir::Operation *op, Computation computation);

/// The lines for one run of `op`, in the work item at these positions of its ranges.
std::string formatPrint(tile::PrintOp op, llvm::ArrayRef<int64_t> item,
                        llvm::ArrayRef<const Elements *> values);

} // namespace raddle::interpreter
