// What a kernel's recent launches worked out from their sizes. Most launches repeat the sizes of
// an earlier one, and then only their addresses need checking and packing.
#pragma once

#include "runtime/launch.h"

#include <atomic>
#include <list>

namespace raddle::runtime {

/// All of a launch that doesn't depend on where its tensors are, beyond their alignment.
struct PreparedLaunch {
  Bindings bindings;
  std::list<ResolvedPlan> plans; ///< The first is this launch's. The others only keep their memory.
  size_t workspaceBytes = 0;     ///< In place of a plan, where only that was asked for.
  bool isReady = false;          ///< If false, the rest is stale, and kept only for its memory.
};

/// Any number of threads may use it, and none waits for another.
class RecentLaunches {
  struct Slot {
    std::atomic_flag taken;
    std::vector<int64_t> key;
    PreparedLaunch launch;
  };
  /// Its check is its key's hash xor its value, so that a torn pair matches no key.
  struct Note {
    std::atomic<uint64_t> check, value;
  };
  struct Release {
    void operator()(Slot *slot) const { slot->taken.clear(std::memory_order_release); }
  };

public:
  /// Exclusive use of the slot for these arguments, for as long as it lives.
  class Lease {
  public:
    /// `device` is null for a question about all devices.
    Lease(RecentLaunches &recent, const Device *device, std::span<const raddle_value> values,
          const raddle_launch_options &options);

    /// Ready if such a launch was prepared before. Otherwise the caller prepares it.
    PreparedLaunch &launch() { return slot ? slot->launch : unshared; }

    /// One word of what such a launch worked out, which outlasts its slot: there is room for
    /// thousands. `work` gives it if it isn't kept.
    uint64_t recall(auto work) {
      for (Note &note : notes)
        if (uint64_t value = note.value; (note.check ^ value) == hash)
          return value;
      uint64_t value = work();
      Note &note = notes[notes[0].check != 0];
      note.value = value;
      note.check = value ^ hash;
      return value;
    }

  private:
    uint64_t hash = 1;
    std::span<Note> notes;
    std::unique_ptr<Slot, Release> slot; // Null if another thread has it.
    PreparedLaunch unshared;
  };

  /// Invalidates every slot.
  void forget() { ++generation; }

private:
  static constexpr int slotBits = 6, pairBits = 11;
  std::array<Slot, 1 << slotBits> slots;
  std::array<std::array<Note, 2>, 1 << pairBits> notes{};
  std::atomic<int64_t> generation = 0;
};

} // namespace raddle::runtime
