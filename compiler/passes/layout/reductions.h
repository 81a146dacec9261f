// How the threads that hold a line's parts bring them together.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle {

/// Replaces a reduction by one within each warp, and conversions that join the warps' results.
void lowerReduction(tile::ReduceOp reduce);

} // namespace raddle
