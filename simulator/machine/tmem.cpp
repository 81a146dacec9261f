#include "simulator/machine/tmem.h"

#include "simulator/machine/warp.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

using Kind = TmemAccess::Kind;

std::string describe(const Reporter &reporter, const TmemAccess &access) {
  const char *verb = access.kind == Kind::Free ? "freeing" : access.writes() ? "write" : "read";
  return fmt::format("{} by {}{}", verb,
                     access.committed() ? fmt::format("lane {} of ", access.thread) : "",
                     reporter.describe(access.site));
}

/// Whether the two execute in the order in which they are issued.
bool pipelined(const TmemAccess &earlier, const TmemAccess &later, const Options &options) {
  if (!earlier.committed() || !later.committed())
    return false;
  if (!options.requirePipelinedPairs)
    return true;
  return later.kind != Kind::Copy && (earlier.kind == Kind::Copy || earlier.chain == later.chain);
}

const char *completionOf(const TmemAccess &access) {
  return access.kind == Kind::Load    ? "a tcgen05.wait::ld"
         : access.kind == Kind::Store ? "a tcgen05.wait::st"
                                      : "a wait for a tcgen05.commit of its thread";
}

} // namespace

Tmem::Columns Tmem::rangeOf(uint32_t first, uint32_t count) {
  return ~Columns() >> (tmemColumns - count) << first;
}

Tmem::Columns Tmem::allocated() const {
  Columns all;
  for (const auto &[first, allocation] : allocations)
    all |= rangeOf(first, allocation.columns);
  return all;
}

std::optional<uint32_t> Tmem::allocate(const Warp &warp, uint32_t columns, uint64_t choice) {
  if (columns < 32 || columns > tmemColumns || !std::has_single_bit(columns))
    warp.fail(Fault::InvalidOperation, "tcgen05.alloc takes a power of two from 32 to 512, not {}",
              columns);
  if (!permitted)
    warp.fail(Fault::InvalidOperation, "tcgen05.alloc follows tcgen05.relinquish_alloc_permit");
  if (columns > lastAllocated)
    warp.fail(Fault::InvalidOperation,
              "a block's allocations may not grow, but {} columns follow {}", columns,
              lastAllocated);
  if (contents.size() == 0)
    contents = {Origin::Kind::Tmem, TmemAddress{tmemLanes}.byte()};

  for (uint32_t tried = 0; tried < tmemColumns / columns; ++tried) {
    uint32_t first = (choice + tried) * columns % tmemColumns;
    Columns wanted = rangeOf(first, columns);
    if ((wanted & allocated()).any())
      continue;
    for (uint32_t lane = 0; lane < tmemLanes; ++lane)
      contents.forget(TmemAddress{lane, first}.byte(), columns * sizeof(uint32_t));
    for (std::vector<Record> &band : history)
      for (Record &record : band)
        record.columns &= ~wanted;
    allocations[first] = {columns, warp.site()};
    lastAllocated = columns;
    return first;
  }
  return std::nullopt;
}

void Tmem::close(const Warp &warp, TmemAddress address, uint32_t columns, Event event) {
  auto found = allocations.find(address.column);
  if (address.lane != 0 || found == allocations.end() || found->second.columns != columns)
    warp.fail(Fault::InvalidOperation, "block {} has no allocation of {} columns at {}", cta,
              columns, warp.reporter.describeTmem(address));
  touch(warp, address, tmemLanes, columns, {warp.site(), event, Kind::Free});
}

void Tmem::checkAllFreed(const Reporter &reporter) const {
  for (const auto &[first, allocation] : allocations)
    reporter.fail(Fault::EarlyExit,
                  fmt::format("block {} exits with no tcgen05.dealloc of the {} columns of tensor "
                              "memory that it allocated",
                              cta, allocation.columns),
                  allocation.site);
}

void Tmem::checkOrder(const Warp &warp, uint32_t lane, const Columns &common,
                      const TmemAccess &earlier, const TmemAccess &later) const {
  auto report = [&](Fault fault, const char *what, const std::string &advice = "") {
    uint32_t column = 0;
    while (!common[column])
      ++column;
    fail(fault,
         fmt::format("{} two accesses to {} in block {}\n  {}\n  {}{}", what,
                     warp.reporter.describeTmem({lane, column}), cta,
                     describe(warp.reporter, earlier), describe(warp.reporter, later), advice));
  };
  if (earlier.kind == Kind::Free)
    report(Fault::Race, "nothing orders");

  const Options &options = warp.grid.options;
  const Clock &known = warp.timeline.clock();
  const Clock &fenced = warp.timeline.atTcgen05Fence();
  Event fence{agentOf(earlier.site.warp, Activity::FencedTcgen05), earlier.event.epoch};
  bool sameWarp = earlier.site.warp == later.site.warp;
  if (pipelined(earlier, later, options) &&
      ((sameWarp && earlier.thread == later.thread) || fenced.covers(fence)))
    return;
  if (!known.covers(earlier.event))
    report(Fault::Race, "nothing orders",
           fmt::format("\n  the first is complete only after {}", completionOf(earlier)));

  // Freeing is synchronous, and a warp's own wait is all that its loads and stores need.
  if (!options.requireTcgen05Fences || later.kind == Kind::Free ||
      (sameWarp && !earlier.committed()))
    return;
  // A commit includes a `tcgen05.fence::before_thread_sync`.
  if (!earlier.committed() && !known.covers(fence))
    report(Fault::MissingFence, "no tcgen05.fence::before_thread_sync lies between");
  if (!fenced.covers(earlier.event) || (!earlier.committed() && !fenced.covers(fence)))
    report(Fault::MissingFence, "no tcgen05.fence::after_thread_sync lies between");
}

void Tmem::touch(const Warp &warp, TmemAddress first, uint32_t lanes, uint32_t columns,
                 const TmemAccess &access) {
  if (first.lane + lanes > tmemLanes || first.column + columns > tmemColumns ||
      (rangeOf(first.column, columns) & ~allocated()).any()) {
    std::string held;
    for (const auto &[start, allocation] : allocations)
      held += fmt::format("{} columns {} to {}", held.empty() ? "" : " and", start,
                          start + allocation.columns - 1);
    warp.fail(Fault::OutOfBounds, "{} columns from {}; block {} has allocated{}", columns,
              warp.reporter.describeTmem(first), cta, held.empty() ? " none" : held);
  }

  Columns touched = rangeOf(first.column, columns);
  bool frees = access.kind == Kind::Free;
  for (uint32_t lane = first.lane; lane < first.lane + lanes; lane += bandLanes) {
    std::vector<Record> &band = history[lane / bandLanes];
    for (auto &[earlier, where] : band) {
      Columns common = where & touched;
      if (common.none())
        continue;
      if (earlier.writes() || access.writes() || frees != (earlier.kind == Kind::Free))
        checkOrder(warp, lane, common, earlier, access);
      bool repeats = earlier.event.agent == access.event.agent && earlier.kind == access.kind &&
                     earlier.thread == access.thread;
      if (repeats || access.writes())
        where &= ~touched;
    }
    std::erase_if(band, [](const Record &record) { return record.columns.none(); });
    band.push_back({access, touched});
  }
}

} // namespace raddle::simulator
