#include "simulator/machine/global_history.h"

#include <fmt/core.h>
#include <ranges>

namespace raddle::simulator {
namespace {

using Kind = GlobalAccess::Kind;

/// A byte that every CTA reads, or adds to, would have a history as long as the grid. So it keeps
/// the accesses of the newest CTA, and this many of the others'.
constexpr size_t keptOfOtherCtas = 4;

/// Counts up to `keptOfOtherCtas` for each byte of a line.
class KeptAccesses {
public:
  /// Gives the bytes for which there was no room.
  uint64_t admit(uint64_t bytes) {
    for (uint64_t &taken : places)
      bytes &= std::exchange(taken, taken | bytes);
    return bytes;
  }

private:
  std::array<uint64_t, keptOfOtherCtas> places{};
};

std::string nameOf(const GlobalAccess &access) {
  if (access.updates())
    return access.async() ? "asynchronous update" : "atomic update";
  return std::string(access.async() || access.kind == Kind::CopyLoad ? "asynchronous " : "") +
         (access.writes() ? "write" : "read");
}

std::string describe(const Grid &grid, const GlobalAccess &access, int32_t byte) {
  bool hasLane = access.firstLane != GlobalAccess::severalLanes;
  return fmt::format("{} by {}{}", nameOf(access),
                     hasLane ? fmt::format("lane {} of ", access.laneAt(byte)) : "",
                     Reporter(grid, access.cta).describe({access.statement, access.warp}));
}

/// The stores of a scatter whose indices repeat. PTX keeps one of the values, as the language does.
bool areOneScatter(const GlobalAccess &a, const GlobalAccess &b) {
  const ptx::Statement &first = *a.statement, &second = *b.statement;
  bool sameSource =
      first.source.line && first.source == second.source && first.inlinedAt == second.inlinedAt;
  return a.kind == Kind::Store && b.kind == Kind::Store && !a.strong() && !b.strong() &&
         a.cta == b.cta && a.repetition == b.repetition && (&first == &second || sameSource);
}

/// PTX loads no less than a byte, so the load may be meant for the half that isn't stored.
bool mayShareAByte(const GlobalAccess &a, const GlobalAccess &b) {
  return (a.kind == Kind::BitReduction && !b.writes()) ||
         (b.kind == Kind::BitReduction && !a.writes());
}

} // namespace

uint64_t GlobalHistory::orderedBytes(const GlobalAccess &earlier, const GlobalAccess &later,
                                     uint64_t common, const Clock &clock) const {
  if (clusterOf(earlier) == clusterOf(later)
          ? clock.covers(earlier.event)
          : clock.grid.done.covers(clusterOf(earlier), earlier.event))
    return common;
  if (later.observes() && earlier.writes() && morallyStrong(earlier, later))
    return common;
  // Only the program order of one thread can still order them.
  if (earlier.cta != later.cta || earlier.warp != later.warp ||
      earlier.firstLane == GlobalAccess::severalLanes ||
      later.firstLane == GlobalAccess::severalLanes)
    return 0;
  if (earlier.kind == Kind::CopyLoad && !clock.covers(atStage(earlier.event, CopyStage::Awaited)))
    return 0;
  if (earlier.width == later.width)
    return earlier.firstLane == later.firstLane ? common : 0;
  uint64_t ordered = 0;
  for (; common; common &= common - 1)
    if (int32_t byte = std::countr_zero(common); earlier.laneAt(byte) == later.laneAt(byte))
      ordered |= uint64_t(1) << byte;
  return ordered;
}

bool GlobalHistory::morallyStrong(const GlobalAccess &a, const GlobalAccess &b) const {
  Scope needed = a.cta == b.cta                 ? Scope::Cta
                 : clusterOf(a) == clusterOf(b) ? Scope::Cluster
                                                : Scope::Device;
  if (a.scope < needed || b.scope < needed)
    return false;
  return (a.updates() && b.updates()) || (a.width == b.width && a.async() == b.async());
}

void GlobalHistory::check(uint64_t line, const GlobalAccess &earlier, const GlobalAccess &later,
                          uint64_t ordered, const Clock &clock) const {
  if (morallyStrong(earlier, later))
    return;
  auto report = [&](Fault fault, const char *what, uint64_t bytes) {
    int32_t byte = std::countr_zero(bytes);
    fail(fault, fmt::format("{} {}\n  {}\n  {}", what, grid.memory.describe(line + byte),
                            describe(grid, earlier, byte), describe(grid, later, byte)));
  };
  uint64_t unordered = earlier.bytes & later.bytes & ~ordered;
  if (unordered && !areOneScatter(earlier, later) && !mayShareAByte(earlier, later))
    report(Fault::Race, "nothing orders two accesses to", unordered);
  if (ordered && later.kind == Kind::NonCoherentLoad)
    report(Fault::Race, "ld.global.nc may not see what its launch wrote to", ordered);
  if (ordered && later.async() && !earlier.async() &&
      !clock.grid.fenced.covers(clusterOf(earlier), earlier.event))
    report(Fault::MissingFence, "no fence.proxy.async lies between two accesses to", ordered);
}

void GlobalHistory::add(uint64_t line, GlobalAccess access, const Clock &clock) {
  Shard &shard = shards[line / pageBytes % shards.size()];
  std::scoped_lock lock(shard.mutex);
  Line &accesses = shard.pages[line / pageBytes][line % pageBytes / GlobalAccess::lineBytes];

  bool overwrites = access.writes() && !access.strong();
  uint64_t observed = 0;  // Bytes that a strong read before this access saw.
  uint64_t forgotten = 0; // Bytes whose strong read is dropped, with the writes that it saw.
  uint64_t contested = 0; // Bytes that other lanes of this warp accessed unordered.
  KeptAccesses kept;
  for (GlobalAccess &earlier : std::views::reverse(accesses)) {
    uint64_t common = earlier.bytes & access.bytes;
    if (!common)
      continue;
    bool observable = earlier.strong() && earlier.writes();
    uint64_t ordered =
        orderedBytes(earlier, access, common, clock) | (observable ? common & observed : 0);
    if (earlier.observes())
      observed |= ordered;
    if (earlier.writes() || access.writes())
      check(line, earlier, access, ordered, clock);

    // Whatever is ordered after the new access is then ordered after those that it replaces.
    bool alike = earlier.kind == access.kind && earlier.scope == access.scope;
    uint64_t dropped = (alike || overwrites ? ordered : 0) | (observable ? common & forgotten : 0);
    if (alike && earlier.cta == access.cta && earlier.event.agent == access.event.agent) {
      contested |= common & ~ordered;
      dropped = common;
    } else if (alike && earlier.cta != access.cta) {
      uint64_t excess = kept.admit(common & ~dropped);
      dropped |= excess;
      forgotten |= earlier.observes() ? excess : 0;
    }
    earlier.bytes &= ~dropped;
  }

  std::erase_if(accesses, [](const GlobalAccess &each) { return each.bytes == 0; });
  access.bytes &= ~contested;
  if (access.bytes)
    accesses.push_back(access);
  access.firstLane = GlobalAccess::severalLanes;
  access.bytes = contested;
  if (contested)
    accesses.push_back(access);
}

void GlobalHistory::addInput(const GlobalMemory::Region &region, const GlobalAccess &access) {
  Input &input = inputs[&region - grid.memory.regions().data()];
  std::call_once(input.once, [&] {
    input.read = access;
    input.read->firstLane = GlobalAccess::severalLanes;
  });
}

void GlobalHistory::checkEarly(uint64_t line, const GlobalAccess &access, const Grid &later) const {
  auto report = [&](const GlobalAccess &earlier, int32_t byte) {
    fail(Fault::Race, fmt::format("no griddepcontrol.wait orders two launches' accesses to {}\n"
                                  "  in '{}': {}\n  in '{}': {}",
                                  later.memory.describe(line + byte), grid.kernel.entry.name,
                                  describe(grid, earlier, byte), later.kernel.entry.name,
                                  describe(later, access, byte)));
  };
  const auto &pages = shards[line / pageBytes % shards.size()].pages;
  if (auto page = pages.find(line / pageBytes); page != pages.end())
    for (const GlobalAccess &earlier : page->second[line % pageBytes / GlobalAccess::lineBytes])
      if ((earlier.bytes & access.bytes) && (earlier.writes() || access.writes()))
        report(earlier, std::countr_zero(earlier.bytes & access.bytes));
  if (!access.writes())
    return;
  for (size_t region = 0; region < inputs.size(); ++region)
    if (const std::optional<GlobalAccess> &read = inputs[region].read)
      for (uint64_t rest = access.bytes; rest; rest &= rest - 1)
        if (int32_t byte = std::countr_zero(rest);
            grid.memory.regions()[region].holds(line + byte, 1))
          report(*read, byte);
}

} // namespace raddle::simulator
