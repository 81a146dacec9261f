// The limits on a kernel's size that hold for source and for the dialect's text alike.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::frontend {

/// Takes time in proportion to the kernel, so that it can come before any work that doesn't.
mlir::LogicalResult verifySize(tile::KernelOp kernel);

/// Code is unrolled over each thread's elements, so its size follows from that of all the tiles.
/// The interpreter has no such limit.
mlir::LogicalResult verifyCodeSize(tile::KernelOp kernel);

} // namespace raddle::frontend
