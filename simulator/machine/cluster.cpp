#include "simulator/machine/cluster.h"

#include <algorithm>
#include <fmt/core.h>
#include <utility>

namespace raddle::simulator {
namespace {

/// Warps keep their pace for this long, so that one role can get far ahead of another.
constexpr uint64_t roundsPerPace = 64;
constexpr uint32_t maxFutileTimeouts = 4;

} // namespace

Cluster::Cluster(const Grid &grid, LaunchState &launch, int64_t index)
    : grid(grid), launch(launch), index(index), reporter(grid, index * grid.clusterSize),
      random(grid.seed * 1000003 + index),
      agents(grid.clusterSize * grid.warpsPerCta() * activitiesPerWarp) {
  for (int32_t rank = 0; rank < grid.clusterSize; ++rank)
    for (Warp &warp : ctas.emplace_back(*this, rank, index * grid.clusterSize + rank).warps)
      runners.push_back({&warp});
}

Agent Cluster::newCopier() {
  return copiers.emplace_back(std::exchange(agents, agents + copyAgentsPerWarp));
}

int32_t Cluster::liveWarps() const {
  int32_t count = 0;
  for (const Cta &cta : ctas)
    count += cta.liveWarps;
  return count;
}

const GlobalMemory::Region &Cluster::regionOf(uint64_t address, uint32_t bytes, bool store,
                                              const Site &site) {
  const GlobalMemory::Region *region = grid.memory.find(address, bytes, store);
  if (!region)
    reporter.fail(Fault::OutOfBounds, grid.memory.explain(address, bytes, store), site);
  storedBytes += store ? bytes : 0;
  return *region;
}

uint64_t Cluster::defer(std::function<void()> complete, uint64_t earliest) {
  uint64_t longest = uint64_t(2) << random() % 8;
  uint64_t due = std::max(round + 1 + random() % longest, earliest);
  deferred.emplace(due, std::move(complete));
  return due;
}

void Cluster::completeNext() {
  deferred.extract(deferred.begin()).mapped()();
  futile = {};
}

bool Cluster::runWarps() {
  if (round % roundsPerPace == 0) {
    std::erase_if(runners, [](const Runner &runner) { return runner.warp->exited(); });
    std::ranges::shuffle(runners, random);
    for (Runner &runner : runners)
      runner.pace = 16U << random() % 8;
  }
  bool progressed = false;
  for (Runner &runner : runners)
    progressed |= runner.warp->run(1 + random() % runner.pace);
  return progressed;
}

bool Cluster::abandonReconvergence() {
  bool any = false;
  for (Runner &runner : runners)
    any |= runner.warp->abandonReconvergence();
  return any;
}

bool Cluster::timeOut() {
  if (++futile.timeouts > maxFutileTimeouts)
    return false;
  for (Runner &runner : runners)
    runner.warp->timedOut = true;
  return true;
}

bool Cluster::awaitOthers() {
  if (!grid.kernel.polls || !launch.workers.awaitChange(changesSeen))
    return false;
  changesSeen = launch.workers.changes();
  futile = {};
  return true;
}

bool Cluster::run() {
  for (; (liveWarps() > 0 || !deferred.empty()) && !launch.workers.stopped(); ++round) {
    if (!runWarps()) {
      if (!deferred.empty())
        completeNext();
      else if (!abandonReconvergence() && !timeOut() && !awaitOthers())
        return false;
    }
    while (!deferred.empty() && deferred.begin()->first <= round)
      completeNext();
    if (storedBytes)
      launch.storedBytes += std::exchange(storedBytes, 0);
  }
  return true;
}

std::string Cluster::explainStall() {
  std::string report;
  for (Cta &cta : ctas) {
    std::vector<std::vector<Warp::Stall>> stalls;
    stalls.reserve(cta.warps.size());
    for (Warp &warp : cta.warps)
      stalls.push_back(warp.explainStall());
    // Neighbours of one role that are stuck alike share a line.
    for (size_t first = 0, end = 0; first < stalls.size(); first = end) {
      const Warp &warp = cta.warps[first];
      while (end < stalls.size() && stalls[end] == stalls[first] &&
             reporter.roleOf(cta.warps[end].id) == reporter.roleOf(warp.id))
        ++end;
      if (warp.exited())
        report +=
            fmt::format("\n  {}\n    has exited", reporter.describe(warp.site(), end - first));
      for (const Warp::Stall &stall : stalls[first])
        report += fmt::format("\n  {}\n    waits for {}",
                              reporter.describe(stall.site, end - first), stall.reason);
    }
  }
  return report;
}

} // namespace raddle::simulator
