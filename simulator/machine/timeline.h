// Happens-before, as vector clocks with a few entries per warp and one per mbarrier.
#pragma once

#include "simulator/machine/grid_clock.h"
#include "simulator/machine/value.h"

namespace raddle::simulator {

/// The threads that a strong operation can synchronize with. A weak one has none.
enum class Scope : uint8_t { None, Cta, Cluster, Device };
constexpr std::array strongScopes{Scope::Cta, Scope::Cluster, Scope::Device};

/// The qualifiers of a load, a store, an atomic or a fence.
struct Ordering {
  Scope scope = Scope::None;
  bool acquires = false;
  bool releases = false;
};

/// What is released to the threads of each scope around a warp.
class ByScope {
public:
  GridKnowledge &operator[](Scope scope) { return parts[static_cast<size_t>(scope) - 1]; }
  const GridKnowledge &operator[](Scope scope) const {
    return parts[static_cast<size_t>(scope) - 1];
  }

private:
  std::array<GridKnowledge, strongScopes.size()> parts;
};

enum class Activity : uint8_t {
  Lanes,          ///< Ordinary accesses by several lanes at once.
  Lane,           ///< Ordinary accesses by a lone lane, which can publish them by itself.
  FencedLanes,    ///< How many of `Lanes` a proxy fence has followed.
  FencedLane,     ///< Likewise for `Lane`.
  Mma,            ///< Groups of MMAs.
  TmaStoreReads,  ///< Of shared memory.
  TmaStoreWrites, ///< To global memory.
  FencedInits,    ///< How many ordinary accesses a `fence.mbarrier_init` has followed.
  Remote,         ///< Operations on another CTA's shared memory.
  // A warp's tcgen05 operations are numbered together.
  TensorCore, ///< MMAs and copies, which a commit completes.
  TmemLoads,
  TmemStores,
  FencedTcgen05, ///< How many a `tcgen05.fence::before_thread_sync` has followed.
};
constexpr Agent activitiesPerWarp = static_cast<Agent>(Activity::FencedTcgen05) + 1;

/// Warps are numbered across the cluster.
constexpr Agent agentOf(int32_t warp, Activity activity) {
  return warp * activitiesPerWarp + static_cast<Agent>(activity);
}

/// How far a thread's `cp.async` copies have come. Each thread waits for its own, so a warp that
/// issues any gets these agents for each lane. A copy's event is of the first.
enum class CopyStage : uint8_t {
  Done,
  Awaited, ///< By the thread itself, which may not have published that yet.
  Fenced,  ///< A proxy fence has followed their end.
};
constexpr Agent copyStages = static_cast<Agent>(CopyStage::Fenced) + 1;
constexpr Agent copyAgentsPerWarp = warpSize * copyStages;

constexpr Event atStage(Event copy, CopyStage stage) {
  return {copy.agent + static_cast<Agent>(stage), copy.epoch};
}

/// The first copy agent of each warp of a cluster that has any, in rising order.
using Copiers = std::vector<Agent>;

/// For each agent of the cluster, the last epoch known to be over.
class Clock {
public:
  Epoch operator[](Agent agent) const { return agent < epochs.size() ? epochs[agent] : 0; }
  size_t size() const { return epochs.size(); }
  bool covers(Event event) const { return (*this)[event.agent] >= event.epoch; }

  /// Whether a proxy fence is known to have followed that ordinary access or `cp.async`.
  bool coversFenced(Event event) const {
    return covers({event.agent + fenceDistance, event.epoch});
  }

  void advance(Event event);
  void join(const Clock &other);

  /// Notes a proxy fence after all the ordinary accesses and `cp.async` that are covered.
  void fence(int32_t warps, const Copiers &copiers);

  // `cluster` is the index of the one that the clock belongs to.
  GridKnowledge exported(int64_t cluster) const;
  void join(const GridKnowledge &other, int64_t cluster);

  GridKnowledge grid; ///< What was acquired from other clusters.

private:
  void join(std::span<const Epoch> others);

  static constexpr Agent fenceDistance =
      agentOf(0, Activity::FencedLanes) - agentOf(0, Activity::Lanes);
  static_assert(fenceDistance == static_cast<Agent>(CopyStage::Fenced));

  std::vector<Epoch> epochs;
};

/// One warp's vector clock, and what its releases publish.
///
/// A lane that arrives on a barrier publishes the other lanes' accesses only up to the warp's last
/// convergence. So the warp's clock covers its own accesses only once they can be published.
class Timeline {
public:
  Timeline(int64_t cluster, int32_t warp, int32_t warps, const Copiers &copiers)
      : cluster(cluster), warp(warp), warps(warps), copiers(copiers) {}

  const Clock &clock() const { return known; }

  /// The event of an ordinary access by those lanes.
  Event access(LaneMask lanes);

  /// The next action of an activity that is over as soon as it starts.
  Event tick(Activity activity);

  /// Notes that an asynchronous activity is over up to that epoch.
  void retire(Activity activity, Epoch epoch) { known.advance({agentOf(warp, activity), epoch}); }

  /// Called when all lanes execute a `.sync` instruction.
  void converge() { release(allLanes); }

  /// What those lanes publish with release semantics.
  const Clock &release(LaneMask lanes);

  /// What a `.relaxed` arrival publishes: ordinary accesses only as far as a memory fence has
  /// followed. An arrival on an mbarrier is itself one of the remote operations.
  Clock relaxed(bool withRemote) const;

  void acquire(const Clock &clock) { known.join(clock); }
  /// Without acquire semantics, only tcgen05 operations are ordered: they have their own fences.
  void acquireRelaxed(const Clock &clock);

  /// What a strong write to global memory by those lanes releases, by itself or after a fence.
  ByScope publish(LaneMask lanes, Ordering ordering);
  /// A strong read has seen that release. A later fence acquires whatever the read doesn't.
  void observe(const ByScope &released, Ordering ordering);
  void awaitPredecessors() { known.grid.predecessorsDone = true; }

  void memoryFence(LaneMask lanes, Ordering ordering);
  void sharedProxyFence(LaneMask lanes);
  void globalProxyFence(LaneMask lanes);
  void initFence() { retire(Activity::FencedInits, now++); }

  /// Notes that a lane has waited for its `cp.async` copies, up to that one.
  void awaitCopies(int32_t lane, Event last);

  /// The event of a new tcgen05 operation.
  Event issue(Activity activity) { return {agentOf(warp, activity), ++tcgen05Operations}; }
  /// Marks the tcgen05 operations of that activity as complete.
  void await(Activity activity) { retire(activity, tcgen05Operations); }
  void fenceBeforeSync() { await(Activity::FencedTcgen05); }
  void fenceAfterSync() { atFenceAfterSync = known; }
  /// What the warp's next tcgen05 operation is ordered after.
  const Clock &atTcgen05Fence() const { return atFenceAfterSync; }

private:
  /// Brings the copies that those lanes have awaited, and not published, to that stage.
  void advanceCopies(Clock &clock, LaneMask lanes, CopyStage stage) const;

  int64_t cluster;
  int32_t warp;
  int32_t warps;
  const Copiers &copiers;
  Clock known;
  Clock atMemoryFence;
  ByScope releasedByFences;
  ByScope observed; ///< By strong reads, and not yet acquired.
  Clock atFenceAfterSync;
  Epoch now = 1;
  Epoch tcgen05Operations = 0;
  LaneMask unpublished = 0; ///< Lanes with accesses that `known` doesn't cover.
  LaneMask unpublishedCopies = 0;
  std::array<Event, warpSize> awaitedCopies{};
};

} // namespace raddle::simulator
