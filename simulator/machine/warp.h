// A warp: 32 lanes that execute together, part at branches and meet again.
#pragma once

#include "simulator/machine/register_file.h"
#include "simulator/machine/report.h"

#include <fmt/core.h>
#include <optional>

namespace raddle::simulator {

class Cta;
class Cluster;

/// A TMA store that no wait has completed yet.
struct TmaStore {
  Site site;
  int32_t lane = 0;
  uint32_t group = 0; ///< How many groups its lane had committed before it.
  Epoch epoch = 0;
  std::function<void()> perform; ///< May be empty.
};

/// One thread's `cp.async` copies.
struct ThreadCopies {
  Event last; ///< Its epoch is 0 before the first.
  Site lastSite;
  uint32_t lastTarget = 0;
  std::vector<Epoch> groups; ///< Where each ends that is committed and not awaited, oldest first.
};

class Warp {
public:
  Warp(Cta &cta, int32_t index);

  /// Executes up to that many instructions. Returns whether it made progress.
  bool run(int32_t budget);
  bool exited() const { return paths.empty(); }

  /// Releases the lanes that wait to reconverge. Returns whether there were any.
  bool abandonReconvergence();

  struct Stall {
    Site site;
    std::string reason;
    bool operator==(const Stall &other) const {
      return site.statement == other.site.statement && reason == other.reason;
    }
  };
  /// Why a warp that can't go on is stuck, for each group of its lanes.
  std::vector<Stall> explainStall();

  // For the instruction being executed.

  Site site() const { return {current->statement, id}; }
  /// How often the warp has come past it before, even with no lane to execute it.
  uint32_t repetition() const { return visits[paths.back().pc]; }
  void jump(LaneMask lanes, int32_t target);
  void exit(LaneMask lanes);

  /// Makes the instruction wait. `describe` is called only for a deadlock's report.
  template <typename Describe>
  Flow waitFor(Describe describe) {
    if (stallReason)
      *stallReason = describe();
    return Flow::Blocked;
  }

  template <typename... Arguments>
  [[noreturn]] void fail(Fault fault, fmt::format_string<Arguments...> what,
                         Arguments &&...arguments) const {
    reporter.fail(fault, fmt::format(what, std::forward<Arguments>(arguments)...), site());
  }
  [[noreturn]] void failUninitialized(const char *use, const Origin &origin) const;

  Cta &cta;
  Cluster &cluster;
  const Grid &grid;
  const Reporter &reporter;
  const int32_t index; ///< In the CTA.
  const int32_t id;    ///< In the cluster.

  RegisterFile registers;
  TwinMemory local; ///< One lane's after another's.
  Timeline timeline;

  int32_t registerBudget;
  uint64_t mmasIssued = 0;
  bool timedOut = false; ///< Its next `mbarrier.try_wait` doesn't suspend.
  /// The generation of the barrier on which the warp has arrived and has yet to wait.
  std::optional<uint64_t> namedTicket, clusterTicket;

  std::vector<TmaStore> tmaReads;  ///< Those that have yet to read their source.
  std::vector<TmaStore> tmaWrites; ///< Those whose writes aren't known to be complete.
  Epoch tmaStoresIssued = 0;
  std::array<uint32_t, warpSize> bulkGroups{};

  std::vector<ThreadCopies> copies; ///< By lane; empty until the warp has a use for them.
  uint64_t lastCopyArrivalDue = 0;

  /// For each lane, its first tcgen05 MMA or copy that no commit tracks, or 0.
  std::array<Epoch, warpSize> firstUncommitted{};
  uint64_t lastCommitDue = 0;
  /// How many of `Cta::tmemRequests` the other CTA of its pair must have made.
  std::optional<size_t> pairTicket;

private:
  /// Lanes at one instruction.
  struct Path {
    int32_t pc = 0;
    LaneMask lanes = 0;
  };

  bool step();
  bool mergePaths();
  bool awaitsReconvergence();
  LaneMask guardedLanes(LaneMask lanes);
  LaneMask membersOf(LaneMask lanes);

  LaneMask live;
  std::vector<Path> paths;    ///< The last one is running.
  std::vector<Path> meetings; ///< Lanes that have parted, and where they will meet.
  std::vector<uint32_t> visits = std::vector<uint32_t>(grid.kernel.instructions.size());
  const Instruction *current = nullptr;
  std::string *stallReason = nullptr;
};

} // namespace raddle::simulator
