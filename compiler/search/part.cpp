#include "compiler/search/part.h"

#include <numeric>

namespace raddle::jit {

using enum Axis::Kind;

constexpr int64_t mmaRows = 64;

std::optional<size_t> Part::positionOf(Axis::Kind kind) const {
  auto axis = std::ranges::find(axes, kind, &Axis::kind);
  return axis == axes.end() ? std::nullopt : std::optional<size_t>(axis - axes.begin());
}

int64_t Part::numberAt(const Point &point, Axis::Kind kind) const {
  std::optional<size_t> axis = positionOf(kind);
  return !axis || axes[*axis].values[point[*axis]].empty()
             ? 1
             : std::stoll(axes[*axis].values[point[*axis]]);
}

std::optional<Configuration> Part::configurationAt(const Point &point) const {
  Configuration configuration;
  for (auto [axis, position] : llvm::zip(axes, point))
    if (!axis.isKnob() || position > 0)
      (axis.isKnob() ? configuration.schedule : configuration.parameters)[axis.name] =
          axis.values[position];
  std::optional<size_t> rowAxis = positionOf(Rows), depthAxis = positionOf(Depth);
  if (!rowAxis || axes[*rowAxis].isListed)
    return configuration;
  int64_t rows = numberAt(point, Rows), pack = numberAt(point, Pack);
  int64_t columns = positionOf(Columns) ? numberAt(point, Columns) : 2 * mmaRows;
  // Such a tile is padded, whether its operands are swapped or not.
  if (rows > mmaRows && rows % mmaRows != 0 && columns % mmaRows != 0)
    return std::nullopt;
  // A position along the depth stands for the bytes of a step, so that small tiles get deeper.
  if (depthAxis && !axes[*depthAxis].isListed) {
    constexpr std::array<int64_t, 2> smallSides{176, 64};
    const Axis &depth = axes[*depthAxis];
    size_t position = point[*depthAxis] + llvm::count_if(smallSides, [&](int64_t most) {
                        return rows + columns <= most;
                      });
    if (position >= depth.values.size())
      return std::nullopt;
    configuration.parameters[depth.name] = depth.values[position];
  }
  // A position along the rows stands for those of the packed tile.
  if (rows < 2 * pack || rows % pack != 0)
    return std::nullopt;
  configuration.parameters[axes[*rowAxis].name] =
      std::to_string(std::max<int64_t>(rows / pack / axes[*rowAxis].pinnedPack, 2));
  return configuration;
}

Configuration Part::shareOf(Configuration whole) const {
  auto isForeign = [&](const auto &setting) {
    return std::ranges::find(axes, setting.first, &Axis::name) == axes.end();
  };
  std::erase_if(whole.parameters, isForeign);
  std::erase_if(whole.schedule, isForeign);
  return whole;
}

std::vector<Point> Part::grid(bool ofSeeds, size_t most) const {
  auto countOf = [&](const Axis &axis) {
    return ofSeeds || axis.isKnob() ? axis.seeds.size() : axis.values.size();
  };
  size_t all = 1;
  for (const Axis &axis : axes)
    all = std::min<size_t>(all * countOf(axis), UINT32_MAX);
  // A stride with a factor of the count would keep an axis at one value.
  size_t stride = llvm::divideCeil(all, most);
  while (std::gcd(stride, all) != 1)
    ++stride;
  std::vector<Point> points;
  for (size_t number = 0; number < all; number += stride) {
    Point &point = points.emplace_back();
    for (size_t rest = number; const Axis &axis : axes) {
      size_t digit = std::exchange(rest, rest / countOf(axis)) % countOf(axis);
      point.push_back(ofSeeds ? axis.seeds[digit] : digit);
    }
  }
  return points;
}

std::vector<Point> Part::openings() const {
  Point middle;
  for (const Axis &axis : axes)
    middle.push_back(axis.seeds[(axis.seeds.size() - (plane && axis.kind == Columns ? 0 : 1)) / 2]);
  auto withLast = [&](Point point, llvm::ArrayRef<Axis::Kind> kinds) {
    for (Axis::Kind kind : kinds)
      if (std::optional<size_t> axis = positionOf(kind))
        point[*axis] = axes[*axis].values.size() - 1;
    return point;
  };
  if (chainsProducts)
    return {withLast(middle, {Rows, Consumers})};
  // Channels suit taller tiles than threads' own loads do, so no single step leads to them.
  if (!plane && positionOf(Inner) && positionOf(Outer) && positionOf(Knob)) {
    Point fed = withLast(middle, Knob);
    if (std::optional<size_t> consumers = positionOf(Consumers))
      fed[*consumers] = axes[*consumers].values.size() / 2;
    Point taller = fed;
    size_t inner = *positionOf(Inner), outer = *positionOf(Outer);
    taller[inner] -= taller[inner] > 0;
    taller[outer] += taller[outer] + 1 < axes[outer].values.size();
    return {fed, taller};
  }
  if (!plane)
    return {};
  std::vector<Point> points{withLast(middle, Split), withLast(middle, Cluster),
                            withLast(middle, {Split, Cluster})};
  // Decoding is a long chain in each warp, which more warps hide if the tile has columns for them.
  if (decodes) {
    Point wide;
    for (const Axis &axis : axes)
      wide.push_back(axis.seeds.back());
    size_t rowAxis = *positionOf(Rows);
    for (size_t rows : axes[rowAxis].seeds) {
      wide[rowAxis] = rows;
      if (numberAt(wide, Rows) <= mmaRows)
        points.push_back(withLast(wide, Consumers));
    }
    // The tallest tile decodes each element the fewest times.
    Point &tall = points.emplace_back(middle);
    tall[rowAxis] = axes[rowAxis].seeds.back();
  }
  return points;
}

std::vector<Point> Part::neighboursOf(const Point &point) const {
  std::vector<Point> neighbours;
  auto add = [&](Point from, size_t axis, size_t position) {
    if (position < axes[axis].values.size() && std::exchange(from[axis], position) != position)
      neighbours.push_back(std::move(from));
  };
  // What changes the count of work items comes first, since the best tiles follow from it.
  auto order = llvm::to_vector(llvm::seq(axes.size()));
  std::ranges::stable_sort(order, {}, [&](size_t axis) {
    return axes[axis].kind >= Cluster ? 2 : axes[axis].isKnob() ? 0 : 1;
  });
  for (size_t axis : order) {
    if (axes[axis].isKnob()) {
      for (size_t position : llvm::seq(axes[axis].values.size()))
        add(point, axis, position);
      continue;
    }
    for (size_t step : {size_t{1}, SIZE_MAX}) {
      Point next = point;
      do
        next[axis] += step;
      while (next[axis] < axes[axis].values.size() && !configurationAt(next));
      size_t position = next[axis];
      add(point, axis, position);
      // Tiles that feed no product can trade their length for rows.
      for (size_t other : order)
        if (axes[axis].kind == Inner && axes[other].kind == Outer &&
            position < axes[axis].values.size()) {
          Point moved = point;
          moved[axis] = position;
          add(moved, other, point[other] + point[axis] - position);
        }
    }
  }
  return neighbours;
}

} // namespace raddle::jit
