// The cards that the resource model predicts for: what differs between those of one target, and the
// rates and latencies that no schedule depends on. No figure here belongs to a kernel.
#pragma once

#include <cstdint>
#include <string_view>

namespace raddle {

struct Card {
  std::string_view name;
  std::string_view target;
  int64_t multiprocessors = 0;
  double topClock = 0;   ///< In hertz.
  double memoryRate = 0; ///< The most bytes a second that a kernel has been seen to move.
  double cacheBytes = 0;
  bool isMeasured = false; ///< Whether the model has been held against this card.

  int64_t gpcs = 8; ///< Groups of SMs, each with one port to L2.

  // In bytes a cycle, for each SM.
  double sharedRate = 128;
  double portRate = 64;  ///< Into it, whichever CTA of its cluster asked.
  double cacheRate = 50; ///< Of the cache lines that it asks for.

  // In cycles.
  double issueInterval = 2;    ///< Between a warp's instructions.
  double resultLatency = 12;   ///< Until a tile op's last value can be used.
  double sharedLatency = 30;   ///< Of a shuffle, a barrier or a read of shared memory.
  double cacheLatency = 400;   ///< Of a load that hits.
  double missLatency = 600;    ///< What a miss adds.
  double tmaLatency = 400;     ///< What TMA adds.
  double launchLatency = 2000; ///< From the end of one kernel to the first load of the next.

  /// The SMs that clusters of this size are sure to fill.
  int64_t multiprocessorsFor(int64_t cluster) const;

  /// The card lowers its clock to stay within its power, which the tensor cores draw most of.
  double clockAt(double tensorShare) const;
};

/// The card of this target that the device's name mentions, or else the target's typical one.
const Card &cardFor(std::string_view target, std::string_view device = "");

} // namespace raddle
