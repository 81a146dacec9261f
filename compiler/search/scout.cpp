#include "compiler/search/scout.h"

namespace raddle::jit {
namespace {

using enum Axis::Kind;

/// The share of a rough gain that is believed. Where memory limits a launch, there is none.
constexpr float trust = 0.6F;

double gainOf(const Cycles &cycles, const Cycles &toBeat) {
  float gain = 0;
  for (size_t launch = 0; launch < cycles.size(); ++launch)
    gain += std::max(1 - cycles[launch] / toBeat[launch], 0.0F);
  return gain;
}

} // namespace

Scout::Scout(const Part &part, const Card &card, llvm::ArrayRef<runtime::Bindings> launches)
    : part(part), card(card), rowAxis(*part.positionOf(Rows)),
      columnAxis(*part.positionOf(Columns)) {
  for (const runtime::Bindings &launch : launches) {
    auto valueOf = [&](const runtime::Expr &expr) {
      return std::clamp<int64_t>(runtime::Evaluator(launch).integer(expr), 1, INT32_MAX);
    };
    sizes.push_back(
        {valueOf(part.plane->rows), valueOf(part.plane->columns), valueOf(part.plane->others)});
  }
}

Point Scout::knobsOf(Point point) const {
  point[rowAxis] = point[columnAxis] = 0;
  return point;
}

const Cycles &Scout::roughCyclesAt(const Point &point) {
  auto [entry, isNew] = rough.try_emplace(point);
  if (!isNew || !part.configurationAt(point) || part.numberAt(point, Pack) > 1)
    return entry->second;
  int64_t rows = part.numberAt(point, Rows), columns = part.numberAt(point, Columns);
  // A step multiplies the tile's area and loads its sides. A square of this side takes as long for
  // one as for the other.
  constexpr int64_t balanced = 160;
  auto step = static_cast<double>(std::max(rows * columns, (rows + columns) * balanced / 2));
  auto sms = static_cast<double>(card.multiprocessorsFor(part.numberAt(point, Cluster)));
  bool splits = part.numberAt(point, Split) > 1;
  for (auto [allRows, allColumns, others] : sizes) {
    double items = static_cast<double>(llvm::divideCeilSigned(allRows, rows) *
                                       llvm::divideCeilSigned(allColumns, columns)) *
                   static_cast<double>(others);
    double parts = splits ? std::max(std::floor(sms / items), 1.0) : 1;
    entry->second.push_back(static_cast<float>(step * std::ceil(items / sms) / std::sqrt(parts)));
  }
  return entry->second;
}

/// Nothing if smaller tiles have been refused.
std::optional<size_t> Scout::nearestTo(const Point &point, llvm::ArrayRef<size_t> group,
                                       llvm::ArrayRef<Point> visited,
                                       llvm::ArrayRef<Cycles> cycles) const {
  std::optional<size_t> nearest;
  size_t least = SIZE_MAX;
  for (size_t each : group) {
    const Point &other = visited[each];
    if (other == point)
      return std::nullopt;
    if (std::isinf(std::ranges::min(cycles[each]))) {
      if (other[rowAxis] <= point[rowAxis] && other[columnAxis] <= point[columnAxis])
        return std::nullopt;
      continue;
    }
    size_t distance = llvm::AbsoluteDifference(other[rowAxis], point[rowAxis]) +
                      llvm::AbsoluteDifference(other[columnAxis], point[columnAxis]);
    if (distance < least)
      std::tie(least, nearest) = std::pair(distance, each);
  }
  return nearest;
}

std::vector<Point> Scout::propose(llvm::ArrayRef<Point> visited, llvm::ArrayRef<Cycles> cycles,
                                  size_t most) {
  Cycles toBeat = envelopeOf(cycles);
  std::map<Point, std::vector<size_t>> groups;
  for (auto [position, point] : llvm::enumerate(visited))
    if (!roughCyclesAt(point).empty())
      groups[knobsOf(point)].push_back(position);

  struct Guess {
    Point point;
    Cycles cycles;
    double gain;
  };
  std::vector<Guess> guesses;
  for (const auto &[point, group] : groups) {
    Point next = point;
    for (next[rowAxis] = 0; next[rowAxis] < part.axes[rowAxis].values.size(); ++next[rowAxis]) {
      for (next[columnAxis] = 0; next[columnAxis] < part.axes[columnAxis].values.size();
           ++next[columnAxis]) {
        std::optional<size_t> nearest = nearestTo(next, group, visited, cycles);
        if (!nearest || roughCyclesAt(next).empty())
          continue;
        Cycles guess = cycles[*nearest];
        for (auto [each, own, known] :
             llvm::zip(guess, roughCyclesAt(next), roughCyclesAt(visited[*nearest])))
          each *= own < known ? std::lerp(1.0F, own / known, trust) : own / known;
        if (double gain = gainOf(guess, toBeat); gain > 0)
          guesses.push_back({next, std::move(guess), gain});
      }
    }
  }

  // A pick can only lessen what the others gain, so a stale gain that isn't the greatest can wait.
  std::vector<Point> proposed;
  while (proposed.size() < most && !guesses.empty()) {
    Guess &best = *std::ranges::max_element(guesses, {}, &Guess::gain);
    if (best.gain == 0)
      break;
    if (double stale = std::exchange(best.gain, gainOf(best.cycles, toBeat)); best.gain < stale)
      continue;
    proposed.push_back(best.point);
    lowerTo(toBeat, best.cycles);
    best.gain = 0;
  }
  return proposed;
}

} // namespace raddle::jit
