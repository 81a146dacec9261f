// The limits on a kernel's size that hold for source and for the dialect's text alike.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::frontend {

/// Takes linear time, so it runs before the checks that take longer.
mlir::LogicalResult verifySize(tile::KernelOp kernel);

/// Code is unrolled over each thread's elements, so its size follows from that of all the tiles.
/// The interpreter has no such limit.
mlir::LogicalResult verifyCodeSize(tile::KernelOp kernel);

} // namespace raddle::frontend
