#pragma once

#include "dialects/tile/ops.h"

namespace raddle {

/// The pass `reuse-outer-values`, for what runs before the pipeline.
void reuseOuterValuesIn(tile::KernelOp kernel);

} // namespace raddle
