// Searches a kernel's parameters and schedules for the fastest on one device.
#pragma once

#include "compiler/jit/jit_kernel.h"

namespace raddle::jit {

struct Trial {
  Configuration configuration; ///< Beyond the caller's own; empty for the default.
  double seconds = 0;
  std::string rejection; ///< Why it has no time.
};

struct Tuning {
  TuningRecord record;
  std::vector<Trial> trials; ///< The fastest first, the rejected last.

  std::string table() const;
};

/// Only reads the arguments: the candidates write to copies.
Tuning tune(JitKernel &kernel, const std::shared_ptr<runtime::Device> &device,
            std::span<const raddle_value> values, const raddle_tune_options &options);

} // namespace raddle::jit
