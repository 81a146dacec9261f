// Explains and traces the code that a launch would run.
#pragma once

#include "compiler/api/jit_kernel.h"
#include "compiler/explain/explanation.h"

namespace raddle::jit {

/// See raddle_kernel_explain. `device` may be null.
explain::Explanation explainLaunch(JitKernel &kernel, const runtime::DeviceInfo *device,
                                   std::span<const raddle_value> arguments,
                                   const raddle_explain_options &options);

/// See raddle_kernel_trace.
std::string traceLaunch(JitKernel &kernel, const std::shared_ptr<runtime::Device> &device,
                        std::span<const raddle_value> arguments, raddle_launch_options options);

} // namespace raddle::jit
