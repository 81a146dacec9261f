// Where the elements of a value come from.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::tile {

/// Whether `op` only moves or repeats the elements of its operands.
bool rearranges(mlir::Operation *op);

/// Whether `op` reduces to a maximum or a minimum, and so gives one of its operand's elements.
bool picksExtreme(mlir::Operation *op);

/// Whether `op` is an `&&` or an `||`, which one side may decide alone.
bool isLogical(mlir::Operation *op);

/// The values whose elements become those of `value` one by one: through an elementwise op, a
/// rearrangement, a loop or a branch. None for any other value.
llvm::SmallVector<mlir::Value> elementSourcesOf(mlir::Value value);

} // namespace raddle::tile
