// What a traced kernel leaves in memory: one log for each actor of its first CTAs.
#pragma once

#include <array>
#include <cstdint>

namespace raddle::trace {

constexpr int64_t tracedCtas = 4;

/// Memory starts as zeros. Clocks count the SM's cycles, and wrap.
struct Log {
  /// Ties the SM's clock to the card's timer.
  struct Moment {
    uint32_t nanoseconds, clock;
  };
  struct Mark {
    uint32_t site; ///< From 1.
    uint32_t clock;
  };

  Moment opened, closed;
  std::array<Mark, 16382> marks;
};

} // namespace raddle::trace
