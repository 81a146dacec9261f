// A cluster of CTAs: the unit of simulation. One host thread interleaves its warps and copies.
#pragma once

#include "simulator/machine/cta.h"
#include "simulator/machine/launch_state.h"
#include "simulator/machine/polls.h"

#include <random>

namespace raddle::simulator {

/// As on the card, a shared address holds its CTA's rank in its top byte.
constexpr int32_t rankShift = 24;
constexpr uint32_t clusterAddress(uint32_t rank, uint32_t address) {
  return rank << rankShift | (address & lowBits(rankShift));
}

class Cluster {
public:
  Cluster(const Grid &grid, LaunchState &launch, int64_t index);

  /// Runs every CTA to its end, unless told to stop meanwhile. False on a deadlock; any other
  /// fault is thrown.
  bool run();
  /// After a deadlock: a few lines for each group of warps.
  std::string explainStall();

  /// Checks that the launch may touch those global bytes.
  const GlobalMemory::Region &regionOf(uint64_t address, uint32_t bytes, bool store,
                                       const Site &site);

  /// Has the asynchronous part of an instruction happen at some later time, after whatever is due
  /// by `earliest`. Returns when it is due.
  uint64_t defer(std::function<void()> complete, uint64_t earliest = 0);

  Agent newAgent() { return agents++; }
  /// Makes the agents of a warp's `cp.async` copies, and gives the first.
  Agent newCopier();
  /// A clock that covers this event is after the start of every CTA.
  Event allStarted() const { return {started, 1}; }
  int32_t liveWarps() const;
  /// Stands in for the hardware's timers. It grows steadily.
  uint64_t time() const { return round; }

  const Grid &grid;
  LaunchState &launch;
  const int64_t index;
  const Reporter reporter;
  Copiers copiers;
  std::deque<Cta> ctas;
  WarpBarrier barrier;
  Polls polls;
  /// The failed attempts since an mbarrier last changed.
  struct {
    uint32_t polls = 0;    ///< By `mbarrier.test_wait`.
    uint32_t timeouts = 0; ///< Of every `mbarrier.try_wait`.
  } futile;

private:
  bool runWarps();
  void completeNext();
  bool abandonReconvergence();
  /// Lets each `try_wait` fail once, since a kernel may use it without a loop. False once that has
  /// been tried too often.
  bool timeOut();
  /// Waits for another cluster to change global memory. False if none is left that could.
  bool awaitOthers();

  std::mt19937_64 random;
  uint64_t round = 0;
  uint64_t storedBytes = 0; ///< In this round.
  uint64_t changesSeen = 0; ///< Of global memory, when the cluster last woke.
  Agent agents;
  Agent started = newAgent();
  struct Runner {
    Warp *warp = nullptr;
    uint32_t pace = 0; ///< The most instructions that it executes in a round.
  };
  std::vector<Runner> runners;
  std::multimap<uint64_t, std::function<void()>> deferred; ///< By the round when each is due.
};

} // namespace raddle::simulator
