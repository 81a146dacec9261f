// A CTA: its warps, its memories and its barriers.
#pragma once

#include "simulator/machine/mbarrier.h"
#include "simulator/machine/shared_memory.h"
#include "simulator/machine/tmem.h"
#include "simulator/machine/warp.h"

#include <deque>

namespace raddle::simulator {

constexpr int32_t registersPerMultiprocessor = 65536;

/// How many registers a thread starts with in a kernel that uses `setmaxnreg`.
int32_t registersAtEntry(const Grid &grid);

/// A barrier that counts warps: one of a CTA's named barriers, or the cluster's.
struct WarpBarrier {
  int32_t arrived = 0;
  int32_t expected = 0; ///< 0 for every warp that hasn't exited.
  uint64_t generation = 0;
  Clock arrivedClock;
  /// In a named barrier's current generation: where a warp waits, and whether any wait is
  /// `.aligned`.
  std::optional<Site> waiter;
  bool aligned = false;
  /// Of the latest generations, since warps that only arrive can end one before a waiter wakes.
  std::array<Clock, 4> finishedClocks;

  /// Ends the generation if all have arrived.
  void finishIfComplete(int32_t liveWarps);
  const Clock &finished(uint64_t ticket) const {
    return finishedClocks[ticket % finishedClocks.size()];
  }
};

class Cta {
public:
  Cta(Cluster &cluster, int32_t rank, int64_t id);

  /// The mbarrier at that address, initialized or not.
  MBarrier &mbarrier(uint32_t address, const Site &site);

  /// Notes an operation on this CTA's memory by a copy or by another CTA. Its end must happen
  /// before the CTA's exit.
  void mustOutlive(Event event, const Site &site, uint32_t address);

  /// Called as a warp's last lane exits.
  void retire(Warp &warp);

  Cluster &cluster;
  const int32_t rank;
  const int64_t id;
  SharedMemory shared;
  Tmem tmem;
  /// The instructions that have managed TMEM. Both CTAs of a pair execute the same.
  std::vector<std::string> tmemRequests;
  std::array<WarpBarrier, 16> namedBarriers;
  int32_t liveWarps;
  int32_t spareRegisters = 0; ///< Per lane; given up by one warp and not yet taken by another.
  /// A warp ran `griddepcontrol.launch_dependents` with no `griddepcontrol.wait` before it.
  bool signalledEarly = false;
  std::deque<Warp> warps;

private:
  struct RemoteAccess {
    Event event;
    Site site;
    uint32_t address = 0;
  };

  void checkExit() const;
  void checkWarpgroups() const;
  [[noreturn]] void failEarlyExit(const RemoteAccess &access) const;

  std::map<uint32_t, MBarrier> mbarriers;
  std::map<Agent, RemoteAccess> lastRemoteAccesses;
  Clock exitClock;
};

} // namespace raddle::simulator
