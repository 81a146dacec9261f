// Times the search's best candidates on one device.
#pragma once

#include "compiler/jit/tuning_records.h"
#include "compiler/search/chooser.h"

namespace raddle::jit {

struct Tuning {
  TuningRecord record;
  std::string table; ///< A line for each candidate: the fastest first, the rejected last.
};

/// `open` lacks the tensors that `values` leave out, and `chooser` is its own. `info` is that of
/// the device, with a target of the kernel's. Only reads the arguments: the candidates write to
/// copies.
Tuning tune(Compilation &open, Chooser &chooser, const std::shared_ptr<runtime::Device> &device,
            const runtime::DeviceInfo &info, std::span<const raddle_value> values,
            const raddle_tune_options &options);

} // namespace raddle::jit
