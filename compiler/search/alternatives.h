// Asks the resource model whether other parameters or knobs would be faster.
#pragma once

#include "compiler/explain/render/advice.h"
#include "compiler/jit/compilation.h"

namespace raddle::jit {

/// Makes the one change that gains most, a few times over. Nothing unless the gain is beyond the
/// model's error and ptxas takes the result without a spill.
std::optional<explain::Alternative> findAlternative(const Compilation &current,
                                                    const VariantKey &key, const Workload &workload,
                                                    const explain::Explanation &explanation);

} // namespace raddle::jit
