// How many CTAs an SM holds at once, by the driver's rules.
#pragma once

#include <cstdint>
#include <string_view>

namespace raddle {

/// What an SM has, and the units in which the driver hands it out. The defaults are Hopper's.
struct SmLimits {
  int64_t warps = 64, ctas = 32, namedBarriers = 64;
  /// A warp's registers all lie in one quarter of the SM.
  int64_t quarters = 4, quarterRegisters = 16384, registerUnit = 256;
  /// The driver reserves some shared memory for each CTA.
  int64_t sharedBytes = 233472, reservedBytes = 1024, sharedUnit = 128;
  int64_t tmemColumns = 0;
};

/// What a CTA takes of its SM.
struct Footprint {
  int64_t threads = 0;
  int64_t registers = 0; ///< Of each thread at the launch, before roles trade them.
  int64_t sharedBytes = 0;
  int64_t barriers = 0; ///< Named ones.
  int64_t tmemColumns = 0;
};

struct Occupancy {
  int64_t ctas = 0;
  /// "tensor_memory", "shared_memory", "registers", "warps", "barriers" or "blocks"; where several
  /// allow no more, the first of those.
  std::string_view cap;
};

Occupancy occupancyOf(const Footprint &cta, const SmLimits &sm);

} // namespace raddle
