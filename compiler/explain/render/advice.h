// The changes that are most likely to make a kernel faster.
#pragma once

#include "compiler/explain/explanation.h"

namespace raddle::explain {

/// Other parameters or knobs, with which the model predicts less time.
struct Alternative {
  std::string change; ///< As flags, and as pins to remove.
  std::string flags;  ///< All that it takes.
  double seconds = 0;
};

/// Slow paths come first, then the alternative, then waste. The last is what the limiter suggests.
std::vector<Advice> advise(const Explanation &explanation,
                           const std::optional<Alternative> &alternative);

} // namespace raddle::explain
