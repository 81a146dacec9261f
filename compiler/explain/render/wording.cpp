#include "compiler/explain/render/wording.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace raddle::explain {
namespace {

std::string whole(double value) { return fmt::format("{:.0f}", value); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

template <typename Pairs>
std::string assignments(const Pairs &pairs) {
  std::string text;
  for (const auto &[name, value] : pairs)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text;
}

std::string_view fullNameOf(Unit unit) {
  constexpr std::string_view names[] = {"the tensor cores", "the special-function unit",
                                        "the issue slots",  "shared memory",
                                        "the L2 cache",     "the card's memory"};
  return names[static_cast<size_t>(unit)];
}

Table regionTable(std::string title, const std::vector<Region> &regions, const char *unit) {
  Table table{std::move(title), "lrrrl", {{"", "at", unit, "stages", "each holds"}}};
  for (const Region &region : regions)
    table.rows.push_back({region.name, std::to_string(region.offset), std::to_string(region.size),
                          std::to_string(region.stages), region.contents});
  return table;
}

} // namespace

std::string percent(double share) {
  return share > 0 && share < 0.005 ? "<1%" : fmt::format("{:.0f}%", 100 * share);
}

std::string scaled(double value, std::string_view unit) {
  constexpr std::array prefixes{"", "k", "M", "G", "T", "P", "E"};
  size_t step = 0;
  for (; value >= 999.5 && step + 1 < prefixes.size(); ++step)
    value /= 1000;
  return fmt::format("{:.3g} {}{}", value, prefixes[step], unit);
}

std::string duration(double seconds) {
  if (seconds >= 10)
    return fmt::format("{:.0f} s", seconds);
  return seconds >= 0.01 ? fmt::format("{:.1f} ms", seconds * 1e3)
                         : fmt::format("{:.1f} us", seconds * 1e6);
}

std::string titleOf(const Explanation &explanation) {
  return fmt::format("{}({}) on the {}, {}, with {}", explanation.kernel,
                     assignments(explanation.dimensions), explanation.card.name,
                     explanation.card.target, counted(explanation.multiprocessors, "SM"));
}

std::string parametersOf(const Explanation &explanation) {
  std::string parameters = assignments(explanation.parameters),
              pins = assignments(explanation.pins);
  return parameters + (parameters.empty() || pins.empty() ? "" : " ") + pins;
}

std::string verdictOf(const Pace &pace) {
  if (pace.seconds == 0)
    return "latency: these sizes leave nothing to do";
  Unit busiest = pace.busy.busiest();
  return fmt::format("{}: {}{} {} busy {} of the time", pace.limiterName(),
                     pace.limiter() ? "" : "no unit is half used; ", fullNameOf(busiest),
                     busiest == Unit::Tensor || busiest == Unit::Alu ? "are" : "is",
                     percent(pace.busy.most()));
}

std::string predictionOf(const Explanation &explanation) {
  double seconds = explanation.pace().seconds, flops = 0, bytes = 0;
  for (const Launch &launch : explanation.launches) {
    flops += launch.flops * static_cast<double>(launch.rounds);
    bytes += launch.memoryBytes * static_cast<double>(launch.rounds);
  }
  std::string text = duration(seconds);
  if (flops > 0)
    text += fmt::format(", {} on the tensor cores", scaled(flops / seconds, "FLOP/s"));
  if (bytes > 0)
    text += fmt::format(", {} of memory", scaled(bytes / seconds, "B/s"));
  if (!explanation.card.isMeasured)
    text += fmt::format(" (the model has not been held against any {})", explanation.card.name);
  return text;
}

std::string headingOf(const Explanation &explanation, size_t position) {
  const Launch &launch = explanation.launches[position];
  return fmt::format("Launch {} of {}, {}: {}{} at {:.2f} GHz, limited by {}", position + 1,
                     explanation.launches.size(), describe(explanation, launch.place),
                     launch.rounds > 1 ? fmt::format("{} rounds of ", launch.rounds) : "",
                     duration(launch.seconds), launch.clock / 1e9, launch.limiterName());
}

std::string describe(const Explanation &explanation, const Advice &advice) {
  return advice.place.line == 0
             ? advice.text
             : fmt::format("{} ({})", advice.text, describe(explanation, advice.place));
}

std::string describe(const Explanation &explanation, const Place &place) {
  if (place.line == 0)
    return "the kernel";
  bool isOwn = !explanation.sources.empty() && place.file == explanation.sources.front().path;
  return isOwn ? fmt::format("line {}", place.line) : fmt::format("{}:{}", place.file, place.line);
}

Table unitTable(const Explanation &explanation, const Launch &launch) {
  constexpr size_t mostLoops = 4;
  Table table{"Units, and the cycles that an iteration asks of each", "lr", {{"", "busy"}}};
  for (Unit unit : units)
    table.rows.push_back({std::string(nameOf(unit)), percent(launch.busy[unit])});
  table.rows.push_back({"an iteration takes", ""});
  table.rows.push_back({"iterations a CTA", ""});
  for (size_t position = 0; position < std::min(launch.loops.size(), mostLoops); ++position) {
    const Loop &loop = launch.loops[position];
    auto row = table.rows.begin();
    table.alignment += 'r';
    row++->push_back(loop.isWorkItem ? "a work item"
                                     : "loop at " + describe(explanation, loop.place));
    for (Unit unit : units)
      row++->push_back(whole(loop.cycles[unit]));
    row++->push_back(loop.period ? whole(*loop.period) : "-");
    row->push_back(whole(loop.iterations));
  }
  return table;
}

Table occupancyTable(const Explanation &explanation, const Launch &launch) {
  std::string cap(launch.occupancy.cap);
  std::ranges::replace(cap, '_', ' ');
  std::string grid = counted(launch.ctas, launch.isPersistent ? "persistent CTA" : "CTA");
  if (launch.clusterSize > 1)
    grid += fmt::format(", in clusters of {}", launch.clusterSize);
  return {
      "Occupancy",
      "ll",
      {{"", ""},
       {"a CTA",
        fmt::format("{}, {}{} registers a thread, {} bytes shared",
                    counted(launch.warpsPerCta(), "warp"), launch.isAssembled ? "" : "about ",
                    launch.footprint.registers, launch.footprint.sharedBytes)},
       {"launched", fmt::format("{}: {} warps", grid, launch.ctas * launch.warpsPerCta())},
       {"resident", fmt::format("{} of an SM's {} warps; it holds {}, capped by {}",
                                launch.residentWarps(explanation.multiprocessors), launch.sm.warps,
                                counted(launch.occupancy.ctas, "CTA"), cap)},
       {"not waiting", fmt::format("{:.1f} of a CTA's warps, on average", launch.workingWarps())},
       {"waves", launch.units ? fmt::format("{:.2f}: {} of work, {} at a time", *launch.waves(),
                                            counted(*launch.units, "unit"), launch.unitsAtOnce())
                              : "the GPU counts the units of work itself"},
       {"idle tail", percent(launch.idleShare) + " of the SMs' time"}}};
}

Table roleTable(const Launch &launch) {
  Table table{
      "Roles", "lrrrr", {{"", "replicas", "warpgroups each", "registers", "of those in tiles"}}};
  for (const Role &role : launch.roles)
    table.rows.push_back({role.name, std::to_string(role.replicas), std::to_string(role.warpgroups),
                          std::to_string(role.registers), std::to_string(role.tileRegisters)});
  return table;
}

Table actorTable(const Launch &launch) {
  constexpr double leastShown = 0.03;
  Table table{"How the warps spend their time", "ll", {{"", ""}}};
  for (const ActorTime &actor : launch.actors) {
    std::vector<std::pair<Activity, double>> shares(actor.shares.begin(), actor.shares.end());
    std::ranges::sort(shares, {},
                      [](auto &entry) { return std::pair(-entry.second, entry.first); });
    std::vector<std::string> parts;
    for (auto [activity, share] : shares)
      if (share >= leastShown)
        parts.push_back(fmt::format("{} {}", percent(share), nameOf(activity)));
    table.rows.push_back(
        {actor.name, parts.empty() ? "idle" : fmt::to_string(fmt::join(parts, ", "))});
  }
  return table;
}

Table sharedMemoryTable(const Launch &launch) {
  return regionTable("Shared memory", launch.sharedMemory, "bytes");
}

Table tmemTable(const Launch &launch) { return regionTable("TMEM", launch.tmem, "columns"); }

Table transferTable(const Launch &launch) {
  Table table{"Traffic", "llrr", {{"", "by", "through L2", "through memory"}}};
  for (const Transfer &transfer : launch.transfers)
    table.rows.push_back({(transfer.isLoad ? "load " : "store ") + transfer.tensor,
                          transfer.isTma ? "TMA" : "threads", scaled(transfer.bytes, "B"),
                          scaled(transfer.memoryBytes, "B")});
  return table;
}

Table conversionTable(const Explanation &explanation, const Launch &launch) {
  Table table{"Conversions", "llr", {{"", "", "of the warps' time"}}};
  for (const Conversion &conversion : launch.conversions)
    table.rows.push_back(
        {describe(explanation, conversion.place), conversion.means, percent(conversion.share)});
  return table;
}

Table bankConflictTable(const Explanation &explanation, const Launch &launch) {
  Table table{"Bank conflicts", "llrr", {{"", "", "ways", "of an SM's time"}}};
  for (const BankConflict &conflict : launch.bankConflicts)
    table.rows.push_back({describe(explanation, conflict.place), conflict.access,
                          std::to_string(conflict.ways), percent(conflict.share)});
  return table;
}

} // namespace raddle::explain
