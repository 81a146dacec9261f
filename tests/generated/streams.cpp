// Loops of dots as real kernels have them, with the changes that their authors make: more loops,
// branches, side tiles and running reductions.
#include "tests/generated/writer.h"

namespace raddle::test {

/// A bool for a branch on the innermost index.
std::string Writer::condition() {
  return choose.part("condition", [&] {
    const Index &inner = scope.indices.back(), &outer = scope.indices.front();
    auto linear = [&] {
      std::string left = position().text;
      int64_t slope = choose.oneOf({1, 1, 1, 2, -1, -3});
      const char *relation = choose.oneOf({"<", "<=", ">", ">=", "!=", "=="});
      return choose.chance(30) ? fmt::format("{} {} {}", left, relation, position().text)
                               : fmt::format("{} * {} {} {} + {}", inner.ordinal(), slope, relation,
                                             outer.ordinal(), choose.between(0, 2) * slope);
    };
    switch (choose.weighted({40, 25, 10, 12, 5, 8, 20})) {
    case 0: {
      int64_t most = inner.trips > 9 ? choose.oneOf({3, 12, 30}) : choose.oneOf({1, 2});
      std::string name =
          table(fixed(inner.trips + 1), fmt::format("from=0 to={}", most), most).name;
      return fmt::format("{}[{} + {}] {} 0", name, inner.ordinal(), outer.ordinal(),
                         choose.oneOf({"==", "!="}));
    }
    case 1:
      return linear();
    case 2: {
      std::string first = linear(), second = linear();
      return fmt::format("{} {} {}", first, choose.oneOf({"&&", "||"}), second);
    }
    case 3:
      return fmt::format("{} % 2 == 0", outer.ordinal());
    case 4:
      return fmt::format("{} % 3 != 1", inner.ordinal());
    case 5:
      return term({RADDLE_BOOL, {}}).text;
    default:
      return verdict();
    }
  });
}

/// A tile of f32 with a bias or a mask.
Term Writer::adjusted(Term tile) {
  const Shape shape = tile.shape;
  auto masked = [&](const std::string &mask) {
    return let(RADDLE_F32, shape, tile.bounds | Bounds{1},
               fmt::format("where({}, {}, {})", mask, tile.text, choose.oneOf({0, -1})));
  };
  auto plus = [&](const Term &side) { return combine('+', tile, cast(side, RADDLE_F32), false); };
  Want side{choose.oneOf({RADDLE_F32, RADDLE_F32, RADDLE_BF16}), shape};
  switch (choose.weighted({18, 14, 6, mayUpdate(side) ? 8 : 0, 12, 24, 8, 8, 14})) {
  case 0:
    return plus(load(side));
  case 1:
    return plus(load(side.with(choose.chance(30) ? Shape{shape[0], 1} : Shape{1, shape[1]})));
  case 2:
    return plus(picked(side));
  case 3:
    return plus(updated(side));
  case 4:
    return masked(cast(load({RADDLE_BOOL, shape}), RADDLE_BOOL).text);
  case 5: {
    std::string rows = labels({shape[0], 1}), columns = labels({1, shape[1]});
    std::string mask =
        fmt::format("{} {} {}", rows, choose.oneOf({"==", "==", "<=", ">=", "<", "!="}), columns);
    return masked(choose.chance(30) ? mask + " && " + lineMask({1, shape[1]}) : mask);
  }
  case 6:
    return masked(lineMask({1, shape[1]}));
  case 7:
    return masked(comparison({RADDLE_BOOL, shape}).text);
  default:
    std::string name = draft.fresh("v");
    draft.line(fmt::format("var {} = {}", name, tile.text));
    nested("if " + condition(), [&] {
      Term changed = choose.part("adjustment", [&] { return adjusted(tile); });
      draft.line(fmt::format("{} = {}", name, changed.text));
      tile.bounds = tile.bounds | changed.bounds;
    });
    draft.line("}");
    return let(RADDLE_F32, shape, tile.bounds, name);
  }
}

/// A product that feeds another: one dot, the sum of two, a chain, or a short loop of them.
Term Writer::scores(const Want &want) {
  Type type = anyFactorType();
  int64_t length = choose.part("length", [&] { return extent(2 * std::ranges::max(want.shape)); });
  auto multiplied = [&](const Term &left) {
    return cast(multiply(left, operand(type, {length, want.shape[1]}), 0x1p12), RADDLE_F32);
  };
  auto plain = [&] { return multiplied(operand(type, {want.shape[0], length})); };
  Term result;
  switch (choose.weighted({isWide ? 200 : 62, 10, dotsLeft > 0 ? 12 : 0, nesting < 3 ? 16 : 0})) {
  case 0:
    result = plain();
    break;
  case 1:
    result = plain();
    result = combine('+', result, plain(), false);
    break;
  case 2:
    --dotsLeft;
    result = choose.part("scores", [&] { return scores(want.with({want.shape[0], length})); });
    result = multiplied(cast(tame(result, 16), type));
    break;
  default:
    int64_t trips = choose.between(2, 3);
    Index index{draft.fresh("m"), length, fixed(trips * length), trips};
    std::string sum = draft.fresh("v");
    draft.line(fmt::format("var {} = zeros<f32>({})", sum, fmt::join(want.shape, ", ")));
    scope.indices.push_back(index);
    nested(fmt::format("for {} in tiles({}, {})", index.name, index.end.text, length), [&] {
      result = tame(plain(), stepsOf(RADDLE_F32) / 4);
      draft.line(fmt::format("{} += {}", sum, result.text));
    });
    draft.line("}");
    scope.indices.pop_back();
    result = let(RADDLE_F32, want.shape, times(static_cast<double>(trips), result.bounds), sum);
  }
  choose.repeat("adjustment", 0, isWide ? 1 : 3, [&] { result = adjusted(result); });
  return result;
}

/// Declares a row or a column that `absorb` will reduce tiles into.
void Writer::declareRunning(const Want &want) {
  declare(want);
  scope.variables.back().reduction = choose.oneOf({"sum", "max", "min"});
}

/// Reduces a matrix into a running row or column.
void Writer::absorb(size_t variable, Term tile) {
  Term target = scope.variables[variable].term;
  size_t axis = target.shape[1] == 1 && target.shape[0] == tile.shape[0];
  auto count = static_cast<double>(tile.shape[axis]);
  std::string kind = scope.variables[variable].reduction;
  if (kind == "sum" && roomIn(variable) < count)
    kind = "max";
  double repeats = kind == "sum" ? count * repeatsOf(variable) : 1;
  tile = tame(cast(tile, target.type), roomIn(variable) / (kind == "sum" ? count : 1));
  Bounds &bounds = scope.variables[variable].term.bounds;
  bounds.magnitude += roomIn(variable) < 1 ? 0 : repeats * tile.bounds.magnitude;
  const char *pattern = kind != "sum"       ? "{0} = {1}({0}, {2}{1}({3}))"
                        : choose.chance(20) ? "{0} = {0} * -1 + {2}sum({3})"
                                            : "{0} += {2}sum({3})";
  draft.line(
      fmt::format(fmt::runtime(pattern), target.text, kind, axis ? "row" : "col", tile.text));
}

/// A sum, a maximum or a minimum of rows or columns, over any loops and conditions.
Term Writer::running(const Want &want) {
  size_t variable = scope.variables.size(), axis = choose.between(0, 1);
  Shape line = want.shape, whole = want.shape;
  line[axis] = 1;
  Type type = choose.oneOf({RADDLE_F32, RADDLE_F32, RADDLE_F32, RADDLE_I32, RADDLE_I64});
  choose.part("variable", [&] { declareRunning({type, line}); });
  choose.part("control", [&] {
    control(want.shape, [&] {
      int64_t innermost = scope.indices.back().length, others = elementsOf(line);
      whole[axis] = innermost > 0 && innermost * others <= largestTile ? innermost : extent(others);
      absorb(variable, term({type, whole, choose.chance(40) ? Leaning::Product : Leaning::Load}));
    });
  });
  Term result = scope.variables[variable].term;
  scope.variables.resize(variable);
  return line == want.shape ? result : combine('+', term({type, want.shape}), result, false);
}

/// Adds a product of this depth to the variable `sum`. The variables after it are running
/// reductions, which may take in its operands.
void Writer::addProduct(size_t sum, Type type, int64_t length, bool isChained) {
  termsLeft = static_cast<int>(choose.between(0, 2));
  Term target = scope.variables[sum].term;
  Shape shape{target.shape[0], length};
  Term left = isChained ? choose.part("scores", [&] { return scores({RADDLE_F32, shape}); })
                        : operand(type, shape);
  Term right = weights(type, {length, target.shape[1]});
  std::string factor;
  for (size_t variable = sum + 1; variable < scope.variables.size(); ++variable)
    choose.part("reduction", [&] {
      if (choose.chance(20))
        return;
      Term before = scope.variables[variable].term;
      bool isColumn = before.shape == Shape{shape[0], 1};
      bool steers = isColumn && isChained && choose.chance(60);
      if (steers)
        before = let(before.type, before.shape, {scope.variables[variable].capacity}, before.text);
      absorb(variable, isColumn ? left : right);
      if (!steers)
        return;
      // As in a softmax, the column changes both the operand and the sum.
      const std::string &after = scope.variables[variable].term.text;
      factor = fmt::format(" * where({} > {}, {}(-1), 1)", after, before.text, target.type);
      left = let(RADDLE_F32, shape, left.bounds,
                 fmt::format("where({0} < {1}, {0}, -{0})", left.text, after));
    });
  if (isChained)
    left = cast(tame(left, factsOf(type).steps), type);
  Term product = tame(cast(multiply(left, right, roomIn(sum)), target.type), roomIn(sum));
  if (roomIn(sum) < 1)
    return draft.line(fmt::format("{} *= {}", target.text, product.text));
  scope.variables[sum].term.bounds.magnitude += repeatsOf(sum) * product.bounds.magnitude;
  draft.line(fmt::format("{0} = {0}{1} + {2}", target.text, factor, product.text));
}

/// A sum over up to three loops of dots, with dots around them, and an epilogue.
Term Writer::streamed(const Want &want) {
  size_t sum = scope.variables.size();
  termsLeft = static_cast<int>(choose.between(0, 2));
  bool isInteger = choose.chance(hasShortSums || isWide ? 0 : 18);
  choose.part("variable", [&] { declare({isInteger ? RADDLE_I32 : RADDLE_F32, want.shape}); });
  choose.repeat("running", 0, 2, [&] {
    declareRunning({RADDLE_F32, isWide || !choose.chance(35) ? Shape{want.shape[0], 1}
                                                             : Shape{1, want.shape[1]}});
  });
  Type type = RADDLE_BF16;
  int64_t length = 0;
  auto chooseTiles = [&] {
    type = isInteger || choose.chance(hasShortSums ? 0 : 3) ? integerFactorType() : factorType();
    length = isWide ? choose.oneOf({32, 64, 16}) : extent(std::ranges::max(want.shape));
  };
  choose.part("tiles", chooseTiles);
  bool isChained = isWide || choose.chance(40);
  auto add = [&] { choose.part("product", [&] { addProduct(sum, type, length, isChained); }); };
  auto sometimes = [&](int percent, const std::function<void()> &write) {
    choose.part("extra", [&] { choose.chance(percent) ? write() : void(); });
  };

  sometimes(10, add);
  choose.repeat("loop", 1,
                isWide      ? 1
                : isChained ? 2
                            : 3,
                [&] {
                  sometimes(25, chooseTiles);
                  size_t form = choose.weighted({isWide ? 200 : 60, 24, 8, 4, 4});
                  auto body = [&] {
                    if (form == 0)
                      return add();
                    if (form == 3) {
                      add();
                      return choose.part("statement", [&] { statement(want.shape); });
                    }
                    if (form == 4)
                      add();
                    nested("if " + condition(), add);
                    if (form == 2)
                      nested("} else", add);
                    draft.line("}");
                  };
                  // A warp searches 32 iterations at a time for those that are taken.
                  loop(length, body,
                       form == 1 && !isChained && trips() <= 4 && choose.chance(25) ? 70 : 8);
                });
  sometimes(10, add);

  Term result = cast(scope.variables[sum].term, RADDLE_F32);
  for (size_t variable = sum + 1; variable < scope.variables.size(); ++variable)
    result = combine('+', result, scope.variables[variable].term, false);
  scope.variables.resize(sum);
  choose.repeat("adjustment", 0, 2, [&] { result = adjusted(result); });
  dotsLeft = 0;
  return result;
}

} // namespace raddle::test
