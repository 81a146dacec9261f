// What there is to choose for a kernel: values for its parameters, and knobs.
#pragma once

#include "compiler/search/part.h"

namespace raddle::jit {

enum class Scope : uint8_t {
  Auto,   ///< The parameters that are `auto`. Each block chooses by itself.
  Tuning, ///< Also those with a list that the caller hasn't set, and more knobs.
};

struct Space {
  Space(Compilation &compilation, const Card &card, Scope scope);

  Configuration standIns; ///< For the parameters that are `auto` in other parts, or in none.
  std::vector<Part> parts;
};

} // namespace raddle::jit
