// Which elements a store reaches over all its runs. Each answer is false where it can't be proved.
#pragma once

#include "compiler/gradient/address.h"

namespace raddle::gradient {

/// Whether runs of `write` with different values of these indices reach different elements, the
/// other indices around it being equal.
bool separates(mlir::Operation *write, llvm::ArrayRef<Index> indices);

/// Whether the writes reach no element twice. With `withinItem`, only one work item's count.
bool areDisjoint(llvm::ArrayRef<mlir::Operation *> writes, bool withinItem = false);

/// Whether only the indices that move `store` along this axis of its tensor keep its work items
/// from racing. Any other write at those positions is then as free of overlaps.
bool keepsItemsApart(tile::StoreOp store, int64_t axis);
/// On such another write. Its value is the axis of its own tensor.
inline constexpr llvm::StringLiteral apartAttribute = "gradient.apart";

/// Whether the writes reach an element twice only where a table of ragged starts runs backward, as
/// they lie in views `starts[b]:starts[b + 1]`.
bool areDisjointIfSorted(llvm::ArrayRef<mlir::Operation *> writes);

/// Whether the writes reach every element of their tensor.
bool cover(llvm::ArrayRef<mlir::Operation *> writes);
/// Likewise every element of their view along `axis`, for each value of the index `group`.
bool coverViews(llvm::ArrayRef<mlir::Operation *> writes, size_t axis, mlir::Value group);

/// Writes that reach each element of their tensor once.
using Layer = llvm::SmallVector<mlir::Operation *>;
/// Sorts writes into layers, which one work item lays on an element in this order. Empty if it
/// can't.
llvm::SmallVector<Layer> layersOf(llvm::ArrayRef<mlir::Operation *> writes);

} // namespace raddle::gradient
