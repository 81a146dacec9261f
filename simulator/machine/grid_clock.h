// Happens-before between clusters: a vector clock for each cluster that has synchronized with this
// one.
//
// The last cluster to increment a counter acquires the clocks of all, so flat vectors would take
// quadratic time. This is a persistent trie instead: copies share nodes, and a join skips what they
// share.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace raddle::simulator {

/// Something whose actions are numbered in order: an activity of a warp, or the copies that
/// signal one mbarrier. Each cluster numbers its own.
using Agent = uint32_t;
using Epoch = uint32_t;

struct Event {
  Agent agent = 0;
  Epoch epoch = 0;
};

class GridClock {
public:
  GridClock() = default;
  /// Holds the clock of that one cluster.
  GridClock(int64_t cluster, std::vector<Epoch> epochs);

  bool empty() const { return !root; }
  /// For each of that cluster's agents, the last epoch known to be over.
  std::span<const Epoch> of(int64_t cluster) const;
  bool covers(int64_t cluster, Event event) const;

  void join(const GridClock &other) {
    if (other.root && other.root != root)
      root = joined(root, other.root);
  }

private:
  struct Node;
  using Tree = std::shared_ptr<const Node>;

  static Tree joined(const Tree &a, const Tree &b);

  Tree root;
};

/// What passes from a release to an acquire in global memory.
struct GridKnowledge {
  GridClock done;
  GridClock fenced;              ///< What a proxy fence on global memory has followed.
  bool predecessorsDone = false; ///< A `griddepcontrol.wait` is over.

  void join(const GridKnowledge &other) {
    done.join(other.done);
    fenced.join(other.fenced);
    predecessorsDone |= other.predecessorsDone;
  }
};

} // namespace raddle::simulator
