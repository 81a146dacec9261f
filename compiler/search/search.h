// Looks for faster parameters and knobs: by the performance model, or by timing them on a device.
#pragma once

#include "compiler/explain/explanation.h"
#include "compiler/jit/jit_kernel.h"

namespace raddle::jit {

// workload.cpp
/// The model's card that is most like the device, with the device's SMs where it has a count.
Card cardOf(const runtime::DeviceInfo &device);
/// Points to `card`. It holds no tensor's elements, which may lie on a device.
Workload workloadOf(const runtime::Bindings &bindings, const Card &card, int64_t maxSms);

// alternatives.cpp
/// A greedy search that changes one parameter or knob at each step. Empty unless the predicted gain
/// is beyond the model's error and ptxas assembles the result without a spill.
std::optional<explain::Alternative> findAlternative(const Compilation &current,
                                                    const VariantKey &key, const Workload &workload,
                                                    const explain::Explanation &explanation);

// tuner.cpp
struct Tuning {
  TuningRecord record;
  std::string table; ///< A line for each candidate: the fastest first, the rejected last.
};

/// Only reads the arguments: the candidates write to copies.
Tuning tune(JitKernel &kernel, const std::shared_ptr<runtime::Device> &device,
            std::span<const raddle_value> values, const raddle_tune_options &options);

} // namespace raddle::jit
