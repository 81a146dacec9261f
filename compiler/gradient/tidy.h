// Keeps a kernel that is being differentiated in a form that its analyses can read.
#pragma once

#include "compiler/gradient/builder.h"

namespace raddle::gradient {

/// Folds, shares equal expressions, moves integers that the whole launch shares to the kernel's
/// body, and drops what no store needs, down to single variables of loops. Unlike `simplify`, it
/// keeps which indices are outside. A block that stores nothing is erased.
void tidy(tile::ParallelOp block);
/// Without the sharing, which reaches into other blocks.
void foldAndPrune(tile::ParallelOp block);
void tidy(tile::KernelOp kernel);
/// Only the sharing.
void shareExpressions(mlir::Operation *root);

/// Moves the ops that are worth it out of the loops that don't change their results.
void hoist(tile::ParallelOp block, llvm::function_ref<bool(mlir::Operation *)> isWorthIt);

/// Of a range or a loop.
mlir::OpOperand &countOf(mlir::Value index);

/// A builder for scalars that all blocks see.
TileBuilder hostBuilder(tile::KernelOp kernel);

} // namespace raddle::gradient
