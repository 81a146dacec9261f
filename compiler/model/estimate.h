// Predicts how long a launch takes and what limits it, from the resource model.
#pragma once

#include "compiler/model/timeline_sim.h"
#include "compiler/target/occupancy.h"

namespace raddle {

/// It points into the kernel.
struct Estimate {
  Occupancy occupancy;
  int64_t multiprocessors = 0;
  /// Of work, unless only the device counts them. A CTA takes one at a time.
  std::optional<int64_t> units;
  int64_t ctas = 0;     ///< That are launched.
  int64_t resident = 0; ///< That the card can hold at once.

  double cycles = 0;
  double clock = 0;      ///< In hertz, under this load.
  double memoryRate = 0; ///< Each SM's share, in bytes a cycle.
  double idleShare = 0;  ///< Of the SMs' time: what they spend with no CTA, or after their last.

  Runs runs; ///< In the whole launch.
  Costs costs;
  Demand demand;
  PerUnit busy; ///< The share of the time that each unit works, over the whole card.

  std::vector<Actor> actors;
  SimResult longest; ///< The CTA that has the most to do, or its beginning.
  Guesses guesses;
};

/// What a scheduled kernel is likely to take, before ptxas has had its word.
Footprint likelyFootprint(tile::KernelOp kernel, const Target &target);

Estimate estimate(tile::KernelOp kernel, const Target &target, TensorClasses tensors,
                  const Footprint &footprint, const Workload &workload);

} // namespace raddle
