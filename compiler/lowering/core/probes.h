// The lowering of the trace dialect.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::lowering {

/// False for an op of another dialect.
bool lowerProbe(Lowering &lowering, Operation *op);

} // namespace raddle::lowering
