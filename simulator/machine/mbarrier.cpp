#include "simulator/machine/mbarrier.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

/// The most arrivals, and the most bytes, that the hardware counts.
constexpr int64_t maxCount = (1 << 20) - 1;

} // namespace

void MBarrier::initialize(uint32_t count, const Site &site, Event event) {
  if (count < 1 || count > maxCount)
    reporter.fail(Fault::BarrierMisuse,
                  fmt::format("{} is set to {} arrivals; it takes 1 to {}",
                              reporter.describeMBarrier(address), count, maxCount),
                  site);
  valid = true;
  initSite = site;
  initEvent = event;
  expectedArrivals = pendingArrivals = count;
  pendingBytes = currentPhase = 0;
  arrivedClock = finishedClock = {};
}

bool MBarrier::initFenced(const Clock &clock) const {
  return clock.covers({agentOf(initSite.warp, Activity::FencedInits), initEvent.epoch});
}

void MBarrier::failAgainstInit(Fault fault, const char *what, const Site &site) const {
  fail(fault, fmt::format("{} {} and its use\n  initialized by {}\n  used by {}", what,
                          reporter.describeMBarrier(address), reporter.describe(initSite),
                          reporter.describe(site)));
}

void MBarrier::checkValid(const Site &site) const {
  if (!valid)
    reporter.fail(Fault::BarrierMisuse,
                  reporter.describeMBarrier(address) + " is used while it isn't initialized", site);
}

void MBarrier::checkUsable(const Site &site, const Clock &clock) const {
  checkValid(site);
  if (site.warp != initSite.warp && !clock.covers(initEvent) && !initFenced(clock))
    failAgainstInit(Fault::Race, "nothing orders the initialization of", site);
}

void MBarrier::checkFenced(const Site &site, const Clock &clock) const {
  if (!initFenced(clock) && !clock.coversFenced(initEvent))
    failAgainstInit(Fault::MissingFence,
                    "no fence.mbarrier_init lies between the initialization of", site);
}

void MBarrier::arrive(uint32_t count, const Clock &released, const Site &site) {
  if (count > pendingArrivals)
    reporter.fail(Fault::BarrierMisuse, "too many arrivals on " + describe(), site);
  pendingArrivals -= count;
  arrivedClock.join(released);
  finishPhaseIfComplete();
}

void MBarrier::expectArrivals(uint32_t count, const Site &site) {
  pendingArrivals += count;
  if (pendingArrivals > maxCount)
    reporter.fail(Fault::BarrierMisuse, "the arrival count overflows on " + describe(), site);
}

void MBarrier::expectBytes(int64_t bytes, const Site &site) {
  pendingBytes += bytes;
  if (std::abs(pendingBytes) > maxCount)
    reporter.fail(Fault::BarrierMisuse, "the byte count overflows on " + describe(), site);
  finishPhaseIfComplete();
}

void MBarrier::finishPhaseIfComplete() {
  if (pendingArrivals != 0 || pendingBytes != 0)
    return;
  arrivedClock.advance(copyEvent());
  finishedClock = arrivedClock;
  pendingArrivals = expectedArrivals;
  ++currentPhase;
  ++phasesEver;
}

std::string MBarrier::describe() const {
  std::string bytes = pendingBytes > 0 ? fmt::format(" and {} bytes", pendingBytes)
                      : pendingBytes < 0
                          ? fmt::format(" and got {} bytes that nothing announced", -pendingBytes)
                          : "";
  return fmt::format("{}, whose phase {} lacks {} of {} arrivals{}",
                     reporter.describeMBarrier(address), currentPhase, pendingArrivals,
                     expectedArrivals, bytes);
}

} // namespace raddle::simulator
