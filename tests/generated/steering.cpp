// Scalars that are taken from tiles, and the loops and jumps that data steers.
#include "tests/generated/writer.h"

#include <ranges>

namespace raddle::test {

/// A tile to take a scalar from: a variable, such as a sum of dots, a named tile, or a new one.
Term Writer::steeringTile() {
  return choose.part("steering", [&] {
    std::vector<Term> tiles;
    for (const Variable &variable : scope.variables)
      if (!variable.term.shape.empty()) {
        Term tile = variable.term;
        tile.bounds.magnitude = std::max(variable.capacity, tile.bounds.magnitude);
        tiles.insert(tiles.end(), 4, tile);
      }
    for (const Term &name : std::views::reverse(scope.names) | std::views::take(4))
      if (!name.shape.empty())
        tiles.push_back(name);
    if (choose.chance(tiles.empty() ? 0 : 55))
      return choose.oneOf(tiles);
    Shape shape = choose.oneOf<Shape>({{1, 8}, {16}, {4, 32}, {3, 5}, {2, 3, 4}, {1, 200}, {1}});
    Term tile = term({choose.oneOf({RADDLE_I32, RADDLE_F32, RADDLE_BF16}), shape, Leaning::Load});
    return let(tile.type, shape, tile.bounds, tile.text);
  });
}

/// An element of a tile. A run-time index may lie outside it.
Term Writer::element(const Want &) {
  Term tile = steeringTile();
  std::vector<std::string> subscript;
  for (int64_t length : tile.shape)
    subscript.push_back(choose.chance(tile.type == RADDLE_E8M0 ? 0 : 30)
                            ? fmt::format("{} % {}", atRunTime(position().text), length + 1)
                            : std::to_string(choose.between(0, length - 1)));
  return let(tile.type, {}, tile.bounds,
             fmt::format("{}[{}]", tile.text, fmt::join(subscript, ", ")));
}

/// An element as an integer from 0 to below `count`.
std::string Writer::elementBelow(int64_t count) {
  return choose.part("element", [&] {
    return fmt::format("i32({}) % {}", element({RADDLE_I32, {}}).text, count);
  });
}

/// A bool from a tile, as an expression that reads the tile anew wherever it stands.
std::string Writer::verdict() {
  Term tile = steeringTile();
  std::string first = fmt::format("{}", fmt::join(Shape(tile.shape.size()), ", "));
  const char *pattern = choose.oneOf({"any(f32({0}) > {2})", "all(f32({0}) < {2})",
                                      "f32({0}[{1}]) <= {2}", "i32({0}[{1}]) % 3 != 1"});
  return fmt::format(fmt::runtime(pattern), tile.text, first, choose.oneOf({2, 0, 3, 30, 200}));
}

/// Writes `if ... { word }`.
void Writer::jump(std::string_view word) {
  std::string test = choose.chance(45) ? verdict() : condition();
  draft.line(fmt::format("if {} {{ {} }}", test, word));
}

/// A `while` that counts its own trips, and may also watch a tile.
void Writer::whileLoop(Index index, int64_t mostTrips, const std::function<void()> &body) {
  std::string counter = draft.fresh("w"), trip = draft.fresh("j"), test;
  int64_t step = std::max<int64_t>(index.length, 1);
  choose.part("range", [&] {
    index.trips = choose.between(1, mostTrips);
    index.end = sized(index.trips * step - (choose.chance(30) ? step / 2 : 0));
    test = fmt::format("{} * {} < {}", counter, step, index.end.text);
    if (choose.chance(50))
      test += " && " + verdict();
  });
  index.name = index.length ? draft.fresh("m") : trip;
  index.counter = trip;
  index.coversExtent = false;
  bool isEndless = choose.chance(25);
  draft.line(fmt::format("var {} = 0", counter));
  scope.indices.push_back(index);
  nested("while " + (isEndless ? "true" : test), [&] {
    if (isEndless)
      draft.line(fmt::format("if !({}) {{ break }}", test));
    draft.line(fmt::format("let {} = {}", trip, counter));
    if (index.length)
      draft.line(fmt::format("let {0} = span({1} * {2}, {2})", index.name, trip, step));
    draft.line(counter + " += 1");
    body();
  });
  draft.line("}");
  scope.indices.pop_back();
}

} // namespace raddle::test
