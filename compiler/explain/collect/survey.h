// Reads an explanation off a kernel's schedule.
#pragma once

#include "compiler/driver/backend.h"
#include "compiler/explain/explanation.h"

namespace raddle::explain {

/// Adds the launches, the decisions, and whatever the model had to assume.
void survey(const Schedule &schedule, const Workload &workload, Explanation &explanation);

} // namespace raddle::explain
