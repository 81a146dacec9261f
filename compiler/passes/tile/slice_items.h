// Makes several small work items of each large one.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle {

/// Cuts the tiles of a block of one level to at most `elements` each, as far as their rows or
/// columns are independent. The block gets one more index, which picks the slice.
void sliceItems(tile::ParallelOp block, int64_t elements);

/// The elements of the largest tile under `root`.
int64_t largestTileIn(mlir::Operation *root);

} // namespace raddle
