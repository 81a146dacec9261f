// How the simulated device is built, and how strictly it reads the PTX manual.
#pragma once

#include <algorithm>
#include <cstdint>

namespace raddle::simulator {

struct Options {
  /// Few, so that a persistent CTA gets several work items even from a small problem.
  int32_t multiprocessors = 4;

  // Rules that some other compilers do without. Tests of their PTX turn them off one by one.

  /// A fence lies between `mbarrier.init` and a copy that signals the barrier.
  bool requireInitFence = true;
  /// Warps that nothing orders don't store to one place, not even with one instruction.
  bool requireOneWriter = true;
  /// `tcgen05.fence`s surround the synchronization that hands TMEM over.
  bool requireTcgen05Fences = true;
  /// A thread's tcgen05 MMAs and copies keep their order only in the pairs that the manual lists.
  bool requirePipelinedPairs = true;
  /// A pair of CTAs allocates TMEM only after both have started, and frees it only after both have
  /// finished with it, each by a cluster barrier.
  bool requirePairSync = true;

  int32_t residentClusters(int32_t clusterSize) const {
    return std::max(multiprocessors / clusterSize, 1);
  }
};

} // namespace raddle::simulator
