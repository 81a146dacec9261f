// Which elements a store reaches over all its runs. Each answer is false where it can't be proved.
#pragma once

#include "compiler/gradient/address.h"

namespace raddle::gradient {

/// Whether runs of `write` with different values of these indices reach different elements, the
/// other indices around it being equal.
bool separates(mlir::Operation *write, llvm::ArrayRef<Index> indices);

/// Whether the writes reach no element twice. With `withinItem`, only one work item's count.
bool areDisjoint(llvm::ArrayRef<mlir::Operation *> writes, bool withinItem = false);

/// Whether the writes reach every element of their tensor.
bool cover(llvm::ArrayRef<mlir::Operation *> writes);

} // namespace raddle::gradient
