// Folding that keeps the rule for indices from outside.
#pragma once

#include "mlir/IR/Builders.h"

namespace raddle::frontend {

/// The result of `op`, which was just built, or what it folds to. `x * 0` and `x - x` stay as they
/// are if `x` may come from outside a view, since they are then outside too.
mlir::Value fold(mlir::OpBuilder &builder, mlir::Operation *op);

} // namespace raddle::frontend
