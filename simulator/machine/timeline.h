// Happens-before, as vector clocks with a few entries per warp and one per mbarrier.
#pragma once

#include "simulator/machine/value.h"

namespace raddle::simulator {

/// Something whose actions are numbered in order: an activity of a warp, or the copies that
/// signal one mbarrier.
using Agent = uint32_t;
using Epoch = uint32_t;

struct Event {
  Agent agent = 0;
  Epoch epoch = 0;
};

enum class Activity : uint8_t {
  Lanes,       ///< Ordinary accesses by several lanes at once.
  Lane,        ///< Ordinary accesses by a lone lane, which can publish them by itself.
  FencedLanes, ///< How many of `Lanes` a proxy fence has followed.
  FencedLane,  ///< Likewise for `Lane`.
  Mma,         ///< Groups of MMAs.
  BulkStores,
  FencedInits, ///< How many ordinary accesses a `fence.mbarrier_init` has followed.
  Remote,      ///< Operations on another block's shared memory.
  // A warp's tcgen05 operations are numbered together.
  TensorCore, ///< MMAs and copies, which a commit completes.
  TensorLoads,
  TensorStores,
  FencedTensor, ///< How many of them a `tcgen05.fence::before_thread_sync` has followed.
};
constexpr Agent activitiesPerWarp = static_cast<Agent>(Activity::FencedTensor) + 1;

/// Warps are numbered across the cluster.
constexpr Agent agentOf(int32_t warp, Activity activity) {
  return warp * activitiesPerWarp + static_cast<Agent>(activity);
}

/// For each agent, the last epoch known to be over.
class Clock {
public:
  Epoch operator[](Agent agent) const { return agent < epochs.size() ? epochs[agent] : 0; }
  size_t size() const { return epochs.size(); }
  bool covers(Event event) const { return (*this)[event.agent] >= event.epoch; }

  /// Whether a proxy fence is known to have followed that ordinary access.
  bool coversFenced(Event event) const {
    return covers({event.agent + fenceDistance, event.epoch});
  }

  void advance(Event event);
  void join(const Clock &other);

  /// Notes a proxy fence after all the ordinary accesses that are covered.
  void fence(int32_t warps);

private:
  static constexpr Agent fenceDistance =
      agentOf(0, Activity::FencedLanes) - agentOf(0, Activity::Lanes);

  std::vector<Epoch> epochs;
};

/// What one warp knows, and what it can tell others.
///
/// A lane that arrives on a barrier vouches for the other lanes only up to the warp's last
/// convergence. So the warp's clock covers its own accesses only once they can be published.
class Timeline {
public:
  Timeline(int32_t warp, int32_t warps) : warp(warp), warps(warps) {}

  const Clock &clock() const { return known; }

  /// Dates an ordinary access by those lanes.
  Event access(LaneMask lanes);

  /// The next action of an activity that is over as soon as it starts.
  Event tick(Activity activity);

  /// Notes that an asynchronous activity is over up to that epoch.
  void retire(Activity activity, Epoch epoch) { known.advance({agentOf(warp, activity), epoch}); }

  /// Every lane has met the others.
  void converge() { release(allLanes); }

  /// What those lanes publish with release semantics.
  const Clock &release(LaneMask lanes);

  /// What they publish without: ordinary accesses only as far as a memory fence has followed.
  /// An arrival on an mbarrier is itself one of the remote operations.
  Clock relaxed(bool withRemote) const;

  void acquire(const Clock &clock) { known.join(clock); }
  /// Without acquire semantics, only tcgen05 operations are ordered: they have their own fences.
  void acquireRelaxed(const Clock &clock);

  void memoryFence(LaneMask lanes) { atMemoryFence = release(lanes); }
  void proxyFence(LaneMask lanes);
  void initFence() { retire(Activity::FencedInits, now++); }

  /// Dates a tcgen05 operation.
  Event issue(Activity activity) { return {agentOf(warp, activity), ++tensorOperations}; }
  /// Notes that those of that activity are complete.
  void await(Activity activity) { retire(activity, tensorOperations); }
  void fenceBeforeSync() { await(Activity::FencedTensor); }
  void fenceAfterSync() { atFenceAfterSync = known; }
  /// What the warp's next tcgen05 operation is ordered after.
  const Clock &atTensorFence() const { return atFenceAfterSync; }

private:
  int32_t warp;
  int32_t warps;
  Clock known;
  Clock atMemoryFence;
  Clock atFenceAfterSync;
  Epoch now = 1;
  Epoch tensorOperations = 0;
  LaneMask unpublished = 0; ///< Lanes with accesses that `known` doesn't cover.
};

} // namespace raddle::simulator
