// Asks the performance model whether other parameters or knobs would be faster.
#pragma once

#include "compiler/explain/explanation.h"
#include "compiler/jit/compilation.h"
#include "compiler/model/workload.h"

namespace raddle::jit {

/// Searches as if the caller had pinned nothing that tuning could choose. Empty unless the
/// timeline's gain is beyond the model's error, and ptxas assembles the result without a spill.
std::optional<explain::Alternative>
findAlternative(const Compilation &current, const VariantKey &key, const runtime::Bindings &launch,
                const Workload &workload, const explain::Explanation &explanation);

} // namespace raddle::jit
