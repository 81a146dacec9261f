// The part of MLIR that a kernel may be written in.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::frontend {

/// Refuses ops, types and attributes that the language has no counterpart for.
mlir::LogicalResult verifySubset(tile::KernelOp kernel);

} // namespace raddle::frontend
