#include "simulator/machine/cta.h"

#include "simulator/machine/cluster.h"

#include <algorithm>
#include <fmt/core.h>

namespace raddle::simulator {

int32_t registersAtEntry(const Grid &grid) {
  constexpr int32_t most = 256;
  constexpr int32_t step = 8;
  const ptx::Entry &entry = grid.kernel.entry;
  int32_t threads = std::max(grid.warpsPerCta() * warpSize, entry.maxThreads);
  int32_t share = registersPerMultiprocessor / threads / std::max(entry.minCtasPerSm, 1);
  return std::min(share / step * step, entry.maxRegisters ? entry.maxRegisters : most);
}

void WarpBarrier::finishIfComplete(int32_t liveWarps) {
  if (arrived == 0 || arrived < (expected ? expected : liveWarps))
    return;
  finishedClocks[generation++ % finishedClocks.size()] = std::move(arrivedClock);
  arrivedClock = {};
  waiter.reset();
  aligned = false;
  arrived = 0;
}

Cta::Cta(Cluster &cluster, int32_t rank, int64_t id)
    : cluster(cluster), rank(rank), id(id),
      shared(cluster.reporter, cluster.grid.options,
             cluster.grid.kernel.entry.dynamicSharedBase + cluster.grid.dynamicSharedBytes),
      tmem(id), liveWarps(cluster.grid.warpsPerCta()) {
  for (int32_t index = 0; index < liveWarps; ++index)
    warps.emplace_back(*this, index);
}

MBarrier &Cta::mbarrier(uint32_t address, const Site &site) {
  if (auto found = mbarriers.find(address); found != mbarriers.end())
    return found->second;
  shared.checkRange(address, sizeof(uint64_t), sizeof(uint64_t), site);
  return mbarriers.try_emplace(address, cluster.reporter, address, cluster.newAgent())
      .first->second;
}

void Cta::mustOutlive(Event event, const Site &site, uint32_t address) {
  const RemoteAccess &access = lastRemoteAccesses[event.agent] = {event, site, address};
  if (liveWarps == 0)
    failEarlyExit(access);
}

void Cta::retire(Warp &warp) {
  if (!warp.tmaReads.empty())
    warp.fail(Fault::EarlyExit,
              "no cp.async.bulk.wait_group has seen the store at {} read its source",
              cluster.reporter.describe(*warp.tmaReads.front().site.statement));
  for (const ThreadCopies &thread : warp.copies)
    if (thread.last.epoch)
      mustOutlive(thread.last, thread.lastSite, thread.lastTarget);
  exitClock.join(warp.timeline.release(allLanes));
  --liveWarps;
  for (WarpBarrier &barrier : namedBarriers)
    barrier.finishIfComplete(liveWarps);
  cluster.barrier.arrived -= warp.clusterTicket == cluster.barrier.generation;
  cluster.barrier.finishIfComplete(cluster.liveWarps());
  if (liveWarps == 0) {
    checkExit();
    checkWarpgroups();
    if (exitClock.grid.predecessorsDone && !signalledEarly)
      cluster.launch.outlastsPredecessors = true;
  }
}

void Cta::checkExit() const {
  for (const auto &[agent, access] : lastRemoteAccesses)
    if (!exitClock.covers(access.event))
      failEarlyExit(access);
  tmem.checkAllFreed(cluster.reporter);
}

void Cta::checkWarpgroups() const {
  for (const Warp &warp : warps) {
    const Warp &first = warps[warp.index / warpsPerWarpgroup * warpsPerWarpgroup];
    if (warp.registerBudget != first.registerBudget)
      warp.fail(Fault::RegisterBudget,
                "a warpgroup must execute setmaxnreg as one, but warp {} ends with {} "
                "registers and warp {} with {}",
                first.index, first.registerBudget, warp.index, warp.registerBudget);
    if (warp.mmasIssued != first.mmasIssued)
      warp.fail(Fault::InvalidOperation,
                "a warpgroup must issue its MMAs as one, but warp {} issued {} and "
                "warp {} issued {}",
                first.index, first.mmasIssued, warp.index, warp.mmasIssued);
  }
}

void Cta::failEarlyExit(const RemoteAccess &access) const {
  cluster.reporter.fail(Fault::EarlyExit,
                        fmt::format("block {} can exit before this is done with its {}", id,
                                    cluster.reporter.describeShared(access.address)),
                        access.site);
}

} // namespace raddle::simulator
