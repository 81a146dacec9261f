// A WGMMA's wait names no MMA, only how many groups of them may stay in flight.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle::wgmma {

int64_t groupsLeftBy(sched::AwaitOp op);

} // namespace raddle::wgmma
