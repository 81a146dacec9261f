// What the host threads of a launch share while they run its clusters.
#pragma once

#include "simulator/machine/global_history.h"

#include <atomic>
#include <condition_variable>

namespace raddle::simulator {

/// For each address in global memory, what a strong read of its present value can acquire.
class ReleaseSequences {
public:
  /// A read-modify-write continues the sequence, and so does a store by the last writer.
  void write(uint64_t address, const Warp &writer, bool modifies, const ByScope &released);
  ByScope read(uint64_t address, const Warp &reader) const;

  /// Held for a whole strong instruction, so that values and sequences change together.
  std::mutex mutex;

private:
  struct Sequence {
    /// By the scope, and by which CTA, cluster or device of that scope it was released in.
    std::map<std::pair<Scope, int64_t>, GridKnowledge> released;
    std::pair<int64_t, int32_t> lastWriter; ///< A CTA and a warp.
  };

  std::unordered_map<uint64_t, Sequence> sequences;
};

/// Lets a thread sleep while its cluster polls global memory, and notices when all do.
class Workers {
public:
  explicit Workers(int64_t count) : running(count) {}

  /// How many strong writes have changed global memory.
  uint64_t changes() const { return changeCount; }
  void noteChange();
  /// Waits for `changes()` to pass `seen`. False if every other thread waits or has left.
  bool awaitChange(uint64_t seen);

  /// Called by a thread that will run no more clusters.
  void leave();
  void stop();
  bool stopped() const { return isStopped; }

private:
  std::mutex mutex;
  std::condition_variable wake;
  std::atomic<uint64_t> changeCount = 0;
  std::atomic<bool> isStopped = false;
  int64_t running;
  int64_t waiting = 0; ///< Since the last change.
};

struct LaunchState {
  GlobalHistory &history;
  /// Of the launches that may still be running when this one starts.
  std::vector<const GlobalHistory *> predecessors;
  Workers workers;
  ReleaseSequences sequences;

  std::atomic<uint64_t> storedBytes = 0; ///< To global memory.
  /// Some CTA lets the next launch start only after it has waited for the earlier ones.
  std::atomic<bool> outlastsPredecessors = false;
};

} // namespace raddle::simulator
