// What a kernel's recent launches worked out from their sizes. Most launches repeat the sizes of
// an earlier one, and then only their addresses need checking and packing.
#pragma once

#include "runtime/launch.h"

#include <atomic>
#include <optional>

namespace raddle::runtime {

/// All of a launch that doesn't depend on where its tensors are, beyond their alignment.
struct PreparedLaunch {
  Bindings bindings;
  std::optional<ResolvedPlan> plan;
  bool isReady = false; ///< If false, the rest is stale, and kept only for its memory.
};

/// Any number of threads may use it, and none waits for another.
class RecentLaunches {
  struct Slot {
    std::atomic_flag taken;
    std::vector<int64_t> key;
    PreparedLaunch launch;
  };
  struct Release {
    void operator()(Slot *slot) const { slot->taken.clear(std::memory_order_release); }
  };

public:
  /// Exclusive use of the slot for these arguments, for as long as it lives.
  class Lease {
  public:
    Lease(RecentLaunches &recent, const Device &device, std::span<const raddle_value> values,
          const raddle_launch_options &options);

    /// Ready if such a launch was prepared before. Otherwise the caller prepares it.
    PreparedLaunch &launch() { return slot ? slot->launch : unshared; }

  private:
    std::unique_ptr<Slot, Release> slot; // Null if another thread has it.
    PreparedLaunch unshared;
  };

  /// Invalidates every slot.
  void forget() { ++generation; }

private:
  static constexpr int slotBits = 6;
  std::array<Slot, 1 << slotBits> slots;
  std::atomic<int64_t> generation = 0;
};

} // namespace raddle::runtime
