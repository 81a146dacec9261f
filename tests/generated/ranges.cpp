// Extents, ranges, loops and the values of their indices.
#include "tests/generated/writer.h"

#include <numeric>
#include <ranges>

namespace raddle::test {
namespace {

constexpr int64_t mostTripsInAll = 32;

/// Ranges start no lower than this.
constexpr int64_t lowestStart = -3;

Bounds boundsOf(const Index &index) {
  return {static_cast<double>(index.end.size + index.length - lowestStart)};
}

} // namespace

int64_t elementsOf(const Shape &shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

int64_t Writer::trips() const {
  int64_t product = 1;
  for (const Index &index : scope.indices)
    product *= index.trips;
  return product;
}

/// The length of a new axis, in a tile that has `others` elements across it.
int64_t Writer::extent(int64_t others) {
  int64_t length = 0;
  switch (choose.weighted({55, 20, odd(28)})) {
  case 0:
    length = choose.oneOf({16, 32, 64, 64, 64, 128, 128, 128, 256});
    break;
  case 1:
    length = choose.oneOf({8, 24, 40, 48, 56, 72, 80, 96, 112, 176, 192});
    break;
  default:
    length = choose.oneOf({1, 2, 3, 4, 5, 7, 12, 17, 20, 31, 33, 50, 63, 65, 100, 130});
  }
  while (length > 1 && length * others > largestTile)
    length /= 2;
  return length;
}

/// An extent of this size, or near it if it is that of an earlier dimension.
Extent Writer::sized(int64_t size) {
  std::vector<Extent> near;
  for (const Extent &dimension : draft.dimensions)
    if (dimension.size <= size && 2 * dimension.size > size)
      near.push_back(dimension);
  size_t form = choose.weighted({20, 65, near.empty() ? 0 : 25});
  if (form == 2)
    return choose.oneOf(near);
  if (form == 0 && size > 0)
    return fixed(size);
  Extent dimension = draft.dimension(size);
  if (int64_t divisor = std::gcd(size, 128); choose.chance(15))
    draft.requirements.push_back(divisor > 1 ? fmt::format("{} % {} == 0", dimension.text, divisor)
                                             : fmt::format("{} >= {}", dimension.text, size));
  return dimension;
}

/// Completes an index that has its length, and returns `name in range`. Since a parallel header
/// has no room for statements, it writes none for one.
std::string Writer::range(Index &index, int64_t mostTrips) {
  int64_t step = std::max<int64_t>(index.length, 1);
  index.name = draft.fresh(index.length ? "m" : "j");
  index.trips = std::max(choose.between(1, mostTrips), choose.between(1, mostTrips));
  int64_t size = index.trips * step;
  // Rows of whole 16-byte units suit TMA.
  size -= std::array{0, 16, 1, 2, 4}[choose.weighted({35, 30, odd(48), odd(8), odd(8)})] *
          choose.between(0, step - 1) % step;
  index.end = sized(choose.chance(2) ? 0 : size);

  std::vector<Index> integers;
  std::ranges::copy_if(scope.indices, std::back_inserter(integers),
                       [](const Index &outer) { return outer.length == 0; });
  auto fromMemory = [&](int64_t least) {
    Index at = integers.empty() ? Index{.name = "0", .end = fixed(1)} : choose.oneOf(integers);
    if (!readable.empty() && choose.chance(40)) {
      DraftTensor &tensor = makeReadable(*readable.back());
      std::vector<std::string> subscript(tensor.shape.size(), at.name);
      return fmt::format("min(abs(i32({}[{}])) * {}, {})", tensor.name, fmt::join(subscript, ", "),
                         step, index.end.text);
    }
    std::string data = fmt::format("from={} to={}", least, index.end.size);
    return fmt::format("{}[{}]", table(at.end, data, index.end.size).name, at.name);
  };
  std::string low, high = index.end.text;
  int dependent = scope.indices.empty() ? 0 : index.isParallel ? 4 : isStreaming ? 20 : 10;
  size_t form = choose.weighted({75, 3, dependent, dependent, isStreaming ? 14 : 6, 3,
                                 integers.empty() ? 0 : 14, index.isParallel ? 2 : 8});
  index.coversExtent = form == 0;
  if (form == 1) {
    low = std::to_string(choose.between(lowestStart, 9));
    index.trips += (step - 1 - lowestStart) / step;
  } else if (form == 2) {
    high = fmt::format("min({}, {})", position().text, high);
  } else if (form == 3) {
    low = fmt::format("max({} - {}, 0)", position().text, choose.between(0, 2) * step);
  } else if (form == 4) {
    high = fromMemory(-1);
  } else if (form == 5) {
    low = fromMemory(0);
  } else if (form == 6) {
    Index batch = choose.oneOf(integers);
    Extent count = std::isdigit(batch.end.text[0])
                       ? fixed(batch.end.size + 1)
                       : Extent{batch.end.text + " + 1", batch.end.size + 1};
    int64_t total = index.end.size * count.size;
    std::string starts =
        table(count, fmt::format("from=0 to={} order=ascending", index.end.size), total).name;
    index.window = fmt::format("{0}[{1}]:{0}[{1} + 1]", starts, batch.name);
    index.owner = batch.name;
    index.packed = sized(total * 2 / 3);
    high = fmt::format("{0}[{1} + 1] - {0}[{1}]", starts, batch.name);
  } else if (form == 7 && index.isParallel) {
    std::string data = fmt::format("from=-1 to={}", index.end.size);
    high = fmt::format("max({}[:], axis = 0)[0]", table(fixed(3), data, index.end.size).name);
  } else if (form == 7) {
    high = fmt::format("min(({} + 1) * {}, {})", elementBelow(index.trips), step, high);
  }
  if (index.length == 0)
    return fmt::format("{} in {}{}{}", index.name, low, low.empty() ? "" : ":", high);
  return fmt::format("{} in tiles({}{}{}, {})", index.name, low, low.empty() ? "" : ", ", high,
                     index.length);
}

void Writer::loop(int64_t length, const std::function<void()> &body, int64_t longest) {
  Index index{.length = length};
  int64_t mostTrips = longest > mostTripsInAll
                          ? longest
                          : std::clamp<int64_t>(mostTripsInAll / trips(), isStreaming ? 3 : 2,
                                                length ? longest : 3);
  auto withJumps = [&] {
    choose.part("jump",
                [&] { choose.chance(12) ? jump(choose.oneOf({"continue", "break"})) : void(); });
    body();
    choose.part("jump", [&] { choose.chance(5) ? jump("break") : void(); });
  };
  if (choose.part("while", [&] { return choose.chance(10); }))
    return whileLoop(index, mostTrips, withJumps);
  std::string header = choose.part("range", [&] {
    if (length > 0 || !choose.chance(20))
      return range(index, mostTrips);
    index = {.name = draft.fresh("j"), .end = fixed(2), .trips = 2};
    return index.name + " in static 2";
  });
  scope.indices.push_back(index);
  nested("for " + header, withJumps);
  draft.line("}");
  scope.indices.pop_back();
}

/// An integer from the indices in scope. It writes no line.
Term Writer::position() {
  const Index &index = scope.indices.end()[-choose.between(1, std::ssize(scope.indices))];
  std::string text =
      index.length ? choose.oneOf({index.name + ".start", index.name + ".end", index.ordinal()})
                   : index.name;
  return {text, RADDLE_I64, {}, boundsOf(index)};
}

/// A small integer, for a start or a bound that is often within a tensor and sometimes not.
Term Writer::offset() {
  return choose.part("offset", [&]() -> Term {
    int64_t literal = choose.oneOf({0, 1, 2, 3, 8, 16, -1, -5});
    switch (choose.weighted({45, 15, 8, 20, termsLeft > 0 ? 10 : 0})) {
    case 0:
      return {std::to_string(literal), RADDLE_I64, {}, {16}};
    case 1:
      return position();
    case 2: {
      Term base = position();
      return {fmt::format("{} + {}", base.text, literal), RADDLE_I64, {}, base.bounds + Bounds{16}};
    }
    case 3: {
      std::string name = table(fixed(4), "from=-2 to=20", 20).name;
      // Half of these can be read outside their table.
      return {fmt::format("{}[{} % {}]", name, position().text, choose.oneOf({4, 6})),
              RADDLE_I64,
              {},
              {20}};
    }
    default:
      return tame(term({RADDLE_I64, {}}), 64);
    }
  });
}

/// The same integer, which the front end can't work out.
std::string Writer::atRunTime(const std::string &integer) const {
  return fmt::format("({} + min({}, 0))", integer, scope.indices.front().ordinal());
}

/// An offset for a subscript, where one that is negative at compile time would be an error.
std::string Writer::subscriptOffset() {
  std::string text = offset().text;
  return std::isdigit(text[0]) ? text : atRunTime(text);
}

/// Prefers the innermost.
std::optional<Index> Writer::spanInScope(int64_t length, const std::vector<std::string> &taken) {
  std::optional<Index> found;
  for (const Index &index : std::views::reverse(scope.indices))
    if (index.length == length && !std::ranges::count(taken, index.name) &&
        (!found || choose.chance(35)))
      found = index;
  return found;
}

/// A sum of the indices along each axis, or for a scalar an index or a dimension.
Term Writer::indices(const Want &want) {
  if (want.shape.empty()) {
    if (draft.dimensions.empty() || !choose.chance(30))
      return position();
    Extent dimension = choose.oneOf(draft.dimensions);
    return {fmt::format("i64({})", dimension.text), RADDLE_I64, {}, {dimension.size + 1.0}};
  }
  std::vector<std::string> parts, taken;
  Bounds bounds;
  for (size_t axis = 0; axis < want.shape.size(); ++axis) {
    int64_t length = want.shape[axis];
    if (length == 1 && (!parts.empty() || axis + 1 < want.shape.size()))
      continue;
    std::optional<Index> index = spanInScope(length, taken);
    Term start = index ? Term{.bounds = boundsOf(*index)} : offset();
    std::string span = index ? index->name : fmt::format("span({}, {})", start.text, length);
    taken.push_back(span);
    Shape alone(want.shape.size(), 1);
    alone[axis] = length;
    std::string along = alone.size() == 2
                            ? fmt::format("{}({})", axis ? "cols" : "rows", span)
                            : fmt::format("reshape(rows({}), {})", span, fmt::join(alone, ", "));
    int64_t factor = choose.oneOf({1, 1, 1, -1, -1, -1, 2, -3, 64});
    parts.push_back(factor == 1 ? along : fmt::format("{} * {}", along, factor));
    bounds = bounds + times(std::abs(factor), start.bounds + Bounds{static_cast<double>(length)});
  }
  return let(RADDLE_I64, want.shape, bounds, fmt::format("{}", fmt::join(parts, " + ")));
}

} // namespace raddle::test
