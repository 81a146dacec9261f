// Makes a scheduled kernel record its own timeline.
#pragma once

#include "compiler/driver/backend.h"
#include "compiler/explain/render/trace_events.h"

namespace raddle::explain {

/// The logs come last in the workspace, which the launch must clear first.
TraceKey addProbes(const Schedule &schedule);

} // namespace raddle::explain
