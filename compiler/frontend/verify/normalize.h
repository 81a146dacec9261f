// The form in which the compiler receives a kernel.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::frontend {

/// Checks the kernel's structure and its contract with the host. On success, all tile work, loads
/// and control flow stand in the innermost `tile.parallel` of some block.
mlir::LogicalResult normalizeKernel(tile::KernelOp kernel);

} // namespace raddle::frontend
