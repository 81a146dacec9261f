#include "compiler/explain/explanation.h"

#include <algorithm>

namespace raddle::explain {

std::optional<Unit> Pace::limiter() const {
  constexpr double leastShare = 0.5;
  return busy.most() >= leastShare ? std::optional(busy.busiest()) : std::nullopt;
}

std::string_view Pace::limiterName() const { return limiter() ? nameOf(*limiter()) : "latency"; }

int64_t Launch::warpsPerCta() const {
  constexpr int64_t lanes = 32;
  return footprint.threads / lanes;
}

int64_t Launch::residentWarps(int64_t multiprocessors) const {
  return warpsPerCta() * std::min(occupancy.ctas, (ctas + multiprocessors - 1) / multiprocessors);
}

double Launch::workingWarps() const {
  double warps = 0;
  for (const ActorTime &actor : actors)
    for (auto [activity, share] : actor.shares)
      warps += isWaiting(activity) ? 0 : share * actor.warps;
  return warps;
}

Pace Explanation::pace() const {
  Pace all;
  for (const Launch &launch : launches)
    all.seconds += launch.secondsOfAllRounds();
  for (const Launch &launch : launches)
    for (Unit unit : units)
      all.busy[unit] +=
          launch.seconds > 0 ? launch.busy[unit] * launch.secondsOfAllRounds() / all.seconds : 0;
  return all;
}

} // namespace raddle::explain
