// What a caller must know to allocate a kernel's outputs.
#pragma once

#include "compiler/jit/compilation.h"

namespace raddle::jit {

/// See raddle_kernel_shape_formulas.
std::string shapeFormulasOf(const runtime::Signature &signature);

/// See raddle_kernel_find_unfilled.
std::vector<bool> findUnfilled(Compilation &compilation);

} // namespace raddle::jit
