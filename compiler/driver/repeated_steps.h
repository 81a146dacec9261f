// Writes out the rounds of a launch plan, so that the runtime needn't know of them.
#pragma once

#include "dialects/sched/ops.h"
#include "runtime/plan.h"

namespace raddle {

/// `rounds` has an entry for each step. The steps of a run come once for each of its rounds, with
/// that round as a constant.
std::vector<runtime::Step> repeatSteps(llvm::ArrayRef<runtime::Step> steps,
                                       llvm::ArrayRef<sched::Rounds> rounds);

} // namespace raddle
