// Operands that the warpgroups make together, and then all multiply.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// Whether a loop can store the operand an iteration before it multiplies it, by storing early or
/// by multiplying late. By then every warpgroup has made its part, and none need wait.
bool canRunAheadOfProduct(sched::SmemStoreOp store);

} // namespace raddle
