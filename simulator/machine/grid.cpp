#include "simulator/machine/grid.h"

#include "simulator/machine/cluster.h"

#include <algorithm>
#include <fmt/core.h>
#include <future>
#include <ranges>
#include <thread>

namespace raddle::simulator {
namespace {

constexpr int64_t maxClustersInReport = 4;

/// Clusters that can wait for each other run as many at once as the device holds, whatever the
/// host. So they deadlock just where they would on that device.
int64_t threadsFor(const Grid &grid) {
  return grid.kernel.polls ? grid.options.residentClusters(grid.clusterSize)
                           : std::max(std::thread::hardware_concurrency(), 1U);
}

[[noreturn]] void failStalled(const Grid &grid, const std::map<int64_t, std::string> &stalls,
                              int64_t unstarted) {
  std::string report = "no warp can go on";
  for (const auto &[cluster, stall] : stalls | std::views::take(maxClustersInReport))
    report += stall;
  if (int64_t more = std::ssize(stalls) - maxClustersInReport; more > 0)
    report += fmt::format("\n  {} more blocks are stuck too", more * grid.clusterSize);
  if (grid.kernel.polls && unstarted > 0)
    report += fmt::format("\n  {} blocks can't start, since the device holds {} at once", unstarted,
                          threadsFor(grid) * grid.clusterSize);
  fail(Fault::Deadlock, report);
}

} // namespace

bool runGrid(const Grid &grid, GlobalHistory &history,
             std::vector<const GlobalHistory *> predecessors, const Progress &progress) {
  int64_t clusters = grid.ctas / grid.clusterSize;
  int64_t threads = std::min(threadsFor(grid), clusters);
  LaunchState launch{history, std::move(predecessors), Workers(threads)};
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> finished = 0;
  std::mutex stallsMutex;
  std::map<int64_t, std::string> stalls; // By cluster.

  auto work = [&] {
    try {
      for (int64_t index = 0; !launch.workers.stopped() && (index = next++) < clusters;) {
        Cluster cluster(grid, launch, index);
        if (cluster.run()) {
          finished += !launch.workers.stopped();
          continue;
        }
        // Clusters that poll get stuck together, and each has its part in the report.
        if (!grid.kernel.polls)
          launch.workers.stop();
        std::scoped_lock lock(stallsMutex);
        stalls[index] = cluster.explainStall();
        break;
      }
      launch.workers.leave();
    } catch (...) {
      launch.workers.stop();
      throw;
    }
  };

  auto report = [&] { progress(finished * grid.clusterSize, launch.storedBytes); };
  std::vector<std::future<void>> workers;
  try {
    while (std::ssize(workers) < threads)
      workers.push_back(std::async(std::launch::async, work));
    for (std::future<void> &worker : workers) {
      while (worker.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
        report();
      worker.get();
    }
  } catch (...) {
    launch.workers.stop();
    throw;
  }
  if (!stalls.empty())
    failStalled(grid, stalls, (clusters - next) * grid.clusterSize);
  report();
  return launch.outlastsPredecessors;
}

} // namespace raddle::simulator
