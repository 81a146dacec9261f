#include "simulator/machine/timeline.h"

#include <algorithm>
#include <utility>

namespace raddle::simulator {
namespace {

/// Takes over what `from` knows of those activities.
void joinSome(Clock &to, const Clock &from, int32_t warps,
              std::initializer_list<Activity> activities) {
  for (int32_t warp = 0; warp < warps; ++warp)
    for (Activity activity : activities)
      to.advance({agentOf(warp, activity), from[agentOf(warp, activity)]});
}

void joinTcgen05(Clock &to, const Clock &from, int32_t warps) {
  using enum Activity;
  joinSome(to, from, warps, {TensorCore, TmemLoads, TmemStores, FencedTcgen05});
}

} // namespace

void Clock::advance(Event event) {
  if (event.agent >= epochs.size())
    epochs.resize(event.agent + 1);
  epochs[event.agent] = std::max(epochs[event.agent], event.epoch);
}

void Clock::join(std::span<const Epoch> others) {
  epochs.resize(std::max(epochs.size(), others.size()));
  std::transform(others.begin(), others.end(), epochs.begin(), epochs.begin(),
                 [](Epoch a, Epoch b) { return std::max(a, b); });
}

void Clock::join(const Clock &other) {
  join(other.epochs);
  grid.join(other.grid);
}

void Clock::join(const GridKnowledge &other, int64_t cluster) {
  join(other.done.of(cluster));
  grid.join(other);
}

GridKnowledge Clock::exported(int64_t cluster) const {
  GridKnowledge all = grid;
  all.done.join({cluster, epochs});
  return all;
}

void Clock::fence(int32_t warps, const Copiers &copiers) {
  for (int32_t warp = 0; warp < warps; ++warp)
    for (Agent agent : {agentOf(warp, Activity::Lanes), agentOf(warp, Activity::Lane)})
      advance({agent + fenceDistance, (*this)[agent]});
  for (Agent first : copiers)
    for (Agent agent = first; agent < first + copyAgentsPerWarp; agent += copyStages)
      advance({agent + fenceDistance, (*this)[agent]});
}

Event Timeline::access(LaneMask lanes) {
  if (std::has_single_bit(lanes))
    return {agentOf(warp, Activity::Lane), now};
  unpublished |= lanes;
  return {agentOf(warp, Activity::Lanes), now};
}

Event Timeline::tick(Activity activity) {
  retire(activity, now);
  return {agentOf(warp, activity), now++};
}

void Timeline::awaitCopies(int32_t lane, Event last) {
  known.advance(atStage(last, CopyStage::Awaited));
  awaitedCopies[lane] = last;
  unpublishedCopies |= 1U << lane;
}

void Timeline::advanceCopies(Clock &clock, LaneMask lanes, CopyStage stage) const {
  forEachLane(lanes & unpublishedCopies,
              [&](int32_t lane) { clock.advance(atStage(awaitedCopies[lane], stage)); });
}

const Clock &Timeline::release(LaneMask lanes) {
  advanceCopies(known, lanes, CopyStage::Done);
  unpublishedCopies &= ~lanes;
  if ((unpublished & ~lanes) == 0) {
    unpublished = 0;
    retire(Activity::Lanes, now);
  }
  tick(Activity::Lane);
  return known;
}

Clock Timeline::relaxed(bool withRemote) const {
  Clock published = atMemoryFence;
  joinSome(published, known, warps,
           {Activity::Mma, Activity::TmaStoreReads, Activity::FencedInits});
  if (withRemote)
    joinSome(published, known, warps, {Activity::Remote});
  joinTcgen05(published, known, warps);
  Agent agent = warps * activitiesPerWarp;
  auto publishBarriers = [&](Agent end) {
    for (; agent < end; ++agent)
      published.advance({agent, known[agent]});
  };
  for (Agent first : copiers) {
    publishBarriers(first);
    for (; agent < first + copyAgentsPerWarp; agent += copyStages) {
      Agent fenced = agent + static_cast<Agent>(CopyStage::Fenced);
      published.advance({fenced, known[fenced]});
    }
  }
  publishBarriers(known.size());
  return published;
}

void Timeline::acquireRelaxed(const Clock &clock) { joinTcgen05(known, clock, warps); }

ByScope Timeline::publish(LaneMask lanes, Ordering ordering) {
  ByScope released = releasedByFences;
  if (!ordering.releases)
    return released;
  GridKnowledge all = release(lanes).exported(cluster);
  for (Scope scope : strongScopes)
    if (scope <= ordering.scope)
      released[scope] = all;
  return released;
}

void Timeline::observe(const ByScope &released, Ordering ordering) {
  for (Scope scope : strongScopes)
    if (ordering.acquires && scope <= ordering.scope)
      known.join(released[scope], cluster);
    else
      observed[scope].join(released[scope]);
}

void Timeline::memoryFence(LaneMask lanes, Ordering ordering) {
  observe(std::exchange(observed, {}), ordering);
  if (!ordering.releases)
    return;
  releasedByFences = publish(lanes, ordering);
  atMemoryFence = known;
}

void Timeline::globalProxyFence(LaneMask lanes) {
  Clock fenced = known;
  if ((unpublished & ~lanes) == 0)
    fenced.advance({agentOf(warp, Activity::Lanes), now});
  advanceCopies(fenced, lanes, CopyStage::Done);
  fenced.advance(tick(Activity::Lane));
  known.grid.fenced.join(fenced.exported(cluster).done);
}

void Timeline::sharedProxyFence(LaneMask lanes) {
  if ((unpublished & ~lanes) == 0)
    retire(Activity::FencedLanes, now);
  tick(Activity::Lane);
  advanceCopies(known, lanes, CopyStage::Fenced);
  known.fence(warps, copiers);
}

} // namespace raddle::simulator
