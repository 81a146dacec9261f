// Whether strided tensors share memory. The answers are exact, so that interleaved views of one
// buffer pass, unless the search passes its limit of steps, which counts as an overlap.
#pragma once

#include "runtime/tensor.h"

namespace raddle::runtime {

bool overlap(const Tensor &first, const Tensor &second);

/// Whether two of the tensor's elements have one address.
bool overlapsItself(const Tensor &tensor);

} // namespace raddle::runtime
