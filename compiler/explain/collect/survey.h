// Collects what is said of a kernel's schedule: by the model, or by probes in a launch.
#pragma once

#include "compiler/driver/backend.h"
#include "compiler/explain/render/trace_events.h"
#include "compiler/model/workload.h"

namespace raddle::explain {

/// Adds the launches, the decisions, and whatever the model had to assume.
void survey(const Schedule &schedule, const Workload &workload, Explanation &explanation);

/// Makes the kernel record its timeline in logs at the end of the workspace. The launch must clear
/// them first.
TraceKey addProbes(const Schedule &schedule);

} // namespace raddle::explain
