// Measures launches in bursts. A card throttles within a tenth of a second of full load, so short
// samples with rests between them repeat far better than one long run.
#pragma once

#include "runtime/kernel.h"

#include <algorithm>

namespace raddle::runtime {

/// How many sets of arguments of this size to cycle through, so that no launch finds its inputs in
/// the L2 cache.
constexpr size_t rotatedSets(size_t bytes) {
  constexpr size_t allBytes = size_t{256} << 20, mostSets = 64;
  return bytes == 0 ? 1 : std::min((allBytes + bytes - 1) / bytes, mostSets);
}

/// The median seconds per launch over `samples` bursts. The launches take the sets in turn.
double timeLaunches(Kernel &kernel, const std::shared_ptr<Device> &device,
                    std::span<const std::span<const raddle_value>> sets,
                    raddle_launch_options options, int samples);

} // namespace raddle::runtime
