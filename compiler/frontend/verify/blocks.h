// Checks where parallel blocks stand, and makes each one self-contained.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::frontend {

/// Copies loads, tile ops and control flow from the kernel's body into the blocks that use them. If
/// a block's ranges use such ops, it is first wrapped in a block of one work item.
mlir::LogicalResult isolateBlocks(tile::KernelOp kernel);

} // namespace raddle::frontend
