// Runs the clusters of a launch on the host's threads.
#pragma once

#include "simulator/machine/global_history.h"

namespace raddle::simulator {

/// Is told now and then how many CTAs have ended, and how many bytes have been stored.
using Progress = std::function<void(int64_t ctas, uint64_t storedBytes)>;

/// Throws on the first fault. `predecessors` are the launches that may still be running when this
/// one starts. Returns whether they are sure to be over when the next one starts.
bool runGrid(const Grid &grid, GlobalHistory &history,
             std::vector<const GlobalHistory *> predecessors, const Progress &progress);

} // namespace raddle::simulator
