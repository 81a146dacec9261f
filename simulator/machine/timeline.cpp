#include "simulator/machine/timeline.h"

#include <algorithm>

namespace raddle::simulator {
namespace {

/// Takes over what `from` knows of those activities.
void joinSome(Clock &to, const Clock &from, int32_t warps,
              std::initializer_list<Activity> activities) {
  for (int32_t warp = 0; warp < warps; ++warp)
    for (Activity activity : activities)
      to.advance({agentOf(warp, activity), from[agentOf(warp, activity)]});
}

void joinTensor(Clock &to, const Clock &from, int32_t warps) {
  using enum Activity;
  joinSome(to, from, warps, {TensorCore, TensorLoads, TensorStores, FencedTensor});
}

} // namespace

void Clock::advance(Event event) {
  if (event.agent >= epochs.size())
    epochs.resize(event.agent + 1);
  epochs[event.agent] = std::max(epochs[event.agent], event.epoch);
}

void Clock::join(const Clock &other) {
  epochs.resize(std::max(epochs.size(), other.epochs.size()));
  std::transform(other.epochs.begin(), other.epochs.end(), epochs.begin(), epochs.begin(),
                 [](Epoch a, Epoch b) { return std::max(a, b); });
}

void Clock::fence(int32_t warps) {
  for (int32_t warp = 0; warp < warps; ++warp)
    for (Agent agent : {agentOf(warp, Activity::Lanes), agentOf(warp, Activity::Lane)})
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

const Clock &Timeline::release(LaneMask lanes) {
  if ((unpublished & ~lanes) == 0) {
    unpublished = 0;
    retire(Activity::Lanes, now);
  }
  tick(Activity::Lane);
  return known;
}

Clock Timeline::relaxed(bool withRemote) const {
  Clock published = atMemoryFence;
  joinSome(published, known, warps, {Activity::Mma, Activity::BulkStores, Activity::FencedInits});
  if (withRemote)
    joinSome(published, known, warps, {Activity::Remote});
  joinTensor(published, known, warps);
  for (Agent barrier = warps * activitiesPerWarp; barrier < known.size(); ++barrier)
    published.advance({barrier, known[barrier]});
  return published;
}

void Timeline::acquireRelaxed(const Clock &clock) { joinTensor(known, clock, warps); }

void Timeline::proxyFence(LaneMask lanes) {
  if ((unpublished & ~lanes) == 0)
    retire(Activity::FencedLanes, now);
  tick(Activity::Lane);
  known.fence(warps);
}

} // namespace raddle::simulator
