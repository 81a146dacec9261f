#include "simulator/machine/shared_memory.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

constexpr uint32_t cellBytes = TwinMemory::cellBytes;

std::string describe(const Reporter &reporter, const Access &access) {
  return fmt::format(
      "{}{} by {}{}", access.async() || access.kind == Access::Kind::Copy ? "asynchronous " : "",
      access.writes() ? "write" : "read",
      access.lane == Access::severalLanes ? "" : fmt::format("lane {} of ", access.lane),
      reporter.describe(access.site));
}

/// Whether the order of the two is that of one thread's program, or doesn't matter.
bool needNoBarrier(const Access &earlier, const Access &later, const Options &options) {
  if (earlier.async() || later.async())
    return false;
  if (earlier.kind == Access::Kind::Atomic && later.kind == Access::Kind::Atomic)
    return true;
  if (!options.requireOneWriter && earlier.site.statement == later.site.statement)
    return true;
  return earlier.site.warp == later.site.warp &&
         (earlier.lane == later.lane || earlier.site.statement == later.site.statement);
}

/// Whether a `cp.async` that `clock` doesn't cover is over all the same, as far as `later` cares.
bool hasLanded(const Access &copy, const Access &later, const Clock &clock) {
  // A `.relaxed` arrival passes on the fence alone: enough to reuse the bytes, not to read them.
  if (later.writes() && clock.coversFenced(copy.event))
    return true;
  return copy.site.warp == later.site.warp && copy.lane == later.lane &&
         clock.covers(atStage(copy.event, CopyStage::Awaited));
}

} // namespace

SharedMemory::SharedMemory(const Reporter &reporter, const Options &options, uint32_t end)
    : contents(Origin::Kind::Shared, end), reporter(reporter), options(options),
      history(end / cellBytes + 1) {}

void SharedMemory::checkRange(uint32_t address, uint32_t bytes, uint32_t alignment,
                              const Site &site) const {
  if (address < ptx::sharedBase || uint64_t(address) + bytes > contents.size())
    reporter.fail(Fault::OutOfBounds,
                  fmt::format("{} bytes at shared address {}; the block's memory is from {} to {}",
                              bytes, address, ptx::sharedBase, contents.size()),
                  site);
  if (address & (alignment - 1))
    reporter.fail(
        Fault::Misaligned,
        fmt::format("{} must be a multiple of {}", reporter.describeShared(address), alignment),
        site);
}

void SharedMemory::checkOrder(uint32_t address, const Access &earlier, const Access &later,
                              const Clock &clock) const {
  auto report = [&](Fault fault, const char *what) {
    fail(fault, fmt::format("{} {}\n  {}\n  {}", what, reporter.describeShared(address),
                            describe(reporter, earlier), describe(reporter, later)));
  };
  if (!clock.covers(earlier.event) &&
      !(earlier.kind == Access::Kind::Copy ? hasLanded(earlier, later, clock)
                                           : needNoBarrier(earlier, later, options)))
    report(Fault::Race, "nothing orders two accesses to");
  if (later.async() && earlier.needsProxyFence && !clock.coversFenced(earlier.event))
    report(Fault::MissingFence, "no fence.proxy.async lies between two accesses to");
}

void SharedMemory::touch(uint32_t address, uint32_t bytes, Access access, const Clock &clock) {
  checkRange(address, bytes, bytes, access.site);
  access.bytes = lowBits(bytes) << address % cellBytes;
  access.needsProxyFence = !access.async() && access.kind != Access::Kind::Allocation;
  std::vector<Access> &cell = history[address / cellBytes];
  bool overwrites = access.writes() && access.kind != Access::Kind::Atomic;
  bool shared = false;
  for (size_t i = 0; i < cell.size();) {
    Access &earlier = cell[i];
    if (earlier.bytes & access.bytes) {
      if (earlier.writes() || access.writes())
        checkOrder(address, earlier, access, clock);
      if (earlier.kind == Access::Kind::Allocation && !access.writes())
        access.needsProxyFence = false;
      bool repeats = earlier.event.agent == access.event.agent && earlier.kind == access.kind;
      if (repeats && !overwrites)
        shared |= earlier.lane != access.lane && !clock.covers(earlier.event);
      if (repeats || overwrites)
        earlier.bytes &= ~access.bytes;
    }
    if (earlier.bytes) {
      ++i;
    } else {
      earlier = cell.back();
      cell.pop_back();
    }
  }
  if (shared)
    access.lane = Access::severalLanes;
  cell.push_back(access);
}

} // namespace raddle::simulator
