// The built-in functions that work along an axis: reductions, sorts and scans.
#include "compiler/frontend/irgen/builtins.h"

#include "compiler/frontend/syntax/source.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using tile::ReduceKind;
using tile::shapeOf;

/// f32 or i64. A narrower float is rounded once, at the end.
Type summingType(const Item &operand) {
  Type element = getElementTypeOrSelf(*operand.as<Value>());
  if (element.isInteger(1))
    fail(operand.location, "a reduction needs numbers, but this is {0}; cast it with i64(...)",
         operand.describe());
  Builder types(element.getContext());
  return element.isFloat() ? Type(types.getF32Type()) : types.getI64Type();
}

Item reduce(Arithmetic &a, const Item &operand, int64_t axis, ReduceKind kind) {
  Type element = getElementTypeOrSelf(*operand.as<Value>());
  Value wide = a.cast(a.unrounded(operand), summingType(operand));
  Value result = a.emit<tile::ReduceOp>(wide, axis, kind);
  // A sum is never outside, not even one of a single element, which folds away.
  if (result == wide && kind == ReduceKind::Sum)
    result = a.emit<tile::FreezeOp>(wide);
  return a.item(element.isFloat() ? a.roundSum(result, element) : result);
}

Builtin matrixReduction(StringRef name, int64_t axis, ReduceKind kind) {
  return {name, {"t"}, [=](Arithmetic &a, Arguments arguments) {
            a.tileOf(arguments[0], "the operand of " + name, 2);
            return reduce(a, arguments[0], axis, kind);
          }};
}

Builtin reductionAlong(StringRef name, ReduceKind kind) {
  return {name, {"t", "axis"}, [=](Arithmetic &a, Arguments arguments) {
            Value source = a.tileOf(arguments[0], "the operand of " + name);
            return reduce(a, arguments[0], axisOf(arguments[1], source), kind);
          }};
}

Builtin quantifier(StringRef name, ReduceKind kind) {
  return {name, {"t"}, [=](Arithmetic &a, Arguments arguments) {
            Value truths = a.tileOf(arguments[0], "the operand of " + name);
            Type boolean = getElementTypeOrSelf(truths);
            if (!boolean.isInteger(1))
              fail(arguments[0].location, "{0} needs bools, but this is {1}; compare it with 0",
                   name, arguments[0].describe());
            Value numbers = a.cast(arguments[0], Float32Type::get(boolean.getContext()));
            for (int64_t axis : llvm::reverse(llvm::seq<int64_t>(shapeOf(truths.getType()).size())))
              numbers = a.emit<tile::ReduceOp>(numbers, axis, kind);
            return a.item(a.cast(a.item(a.emit<tile::ExtractOp>(numbers)), boolean));
          }};
}

/// The first `count` of each line in sorted order, or all of it, and their places.
Item::List sorted(Arithmetic &a, StringRef name, const Item &operand, const Item &along,
                  const Item *count, bool ascending) {
  Value source = a.tileOf(operand, "the operand of " + name);
  Type element = getElementTypeOrSelf(source);
  if (element.isInteger(1))
    fail(operand.location, "{0} needs numbers, but this is {1}; cast it with i32(...)", name,
         operand.describe());
  int64_t axis = axisOf(along, source);
  SmallVector<int64_t> shape(shapeOf(source.getType()));
  int64_t kept = count ? count->staticInteger("the count of topk") : shape[axis];
  if (kept < 1 || kept > shape[axis])
    fail(count->location, "topk takes 1 to {0} elements along axis {1} of {2}, not {3}",
         shape[axis], axis, spell(source.getType()), kept);
  shape[axis] = kept;
  auto sort = [&](Type result, bool places) {
    return a.item(
        a.emit<tile::SortOp>(tile::valueType(shape, result), source, axis, ascending, places));
  };
  return {sort(element, false), sort(IntegerType::get(element.getContext(), 64), true)};
}

Builtin placeOfExtreme(StringRef name, bool isLeast) {
  return {name, {"t", "axis"}, [=](Arithmetic &a, Arguments arguments) {
            Item one = a.item(Literal{int64_t{1}});
            return sorted(a, name, arguments[0], arguments[1], &one, isLeast).back();
          }};
}

Item topk(Arithmetic &a, Arguments arguments) {
  return a.item(sorted(a, "topk", arguments[0], arguments[2], &arguments[1],
                       flagOf(arguments[3], "ascending")));
}

Item sort(Arithmetic &a, Arguments arguments) {
  return a.item(
      sorted(a, "sort", arguments[0], arguments[1], nullptr, flagOf(arguments[2], "ascending")));
}

using Tiles = SmallVector<Value, 2>;

/// Blocks of 1, 2, 4 and more elements join in pairs, and those of the upper one take in the lower
/// one's total. A result is outside only where its own element is.
Tiles scanTiles(Arithmetic &a, Tiles prefixes, int64_t axis,
                function_ref<Tiles(const Tiles &, const Tiles &)> combine) {
  ArrayRef<int64_t> shape = shapeOf(prefixes.front().getType());
  auto totals =
      llvm::map_to_vector<2>(prefixes, [&](Value each) { return a.emit<tile::FreezeOp>(each); });
  for (int64_t length = 1; length < shape[axis]; length *= 2) {
    auto totalsOf = [&](int64_t half) {
      return llvm::map_to_vector<2>(
          totals, [&](Value each) { return a.emit<tile::ShuffleOp>(each, axis, length, half); });
    };
    Item isUpper =
        a.binary(">=", a.binary("%", a.item(a.positions(shape, axis)), a.item(Literal{2 * length})),
                 a.item(Literal{length}));
    Tiles lower = totalsOf(0), joined = combine(lower, prefixes);
    for (auto [prefix, longer] : llvm::zip(prefixes, joined))
      prefix = a.value(a.select(isUpper, a.item(longer), a.item(prefix)));
    if (2 * length < shape[axis])
      totals = combine(lower, totalsOf(length));
  }
  return prefixes;
}

Item cumsum(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of cumsum");
  Type element = getElementTypeOrSelf(source);
  auto add = [&](const Tiles &earlier, const Tiles &later) {
    return Tiles{a.value(a.binary("+", a.item(earlier[0]), a.item(later[0])))};
  };
  Value sums = scanTiles(a, {a.cast(a.unrounded(arguments[0]), summingType(arguments[0]))},
                         axisOf(arguments[1], source), add)[0];
  return a.item(element.isFloat() ? a.roundSum(sums, element) : sums);
}

Item::List listOf(const Item &item) {
  return item.as<Item::List>() ? *item.as<Item::List>() : Item::List{item};
}

} // namespace

Item scan(Arithmetic &a, Arguments arguments, function_ref<Item(const Item::List &)> function) {
  Tiles sources;
  for (const Item &operand : listOf(arguments[0])) {
    sources.push_back(a.tileOf(operand, "an operand of scan"));
    if (shapeOf(sources.back().getType()) != shapeOf(sources.front().getType()))
      fail(operand.location, "scan needs tiles of one shape, but has {0} and {1}",
           spell(sources.front().getType()), spell(sources.back().getType()));
  }
  if (sources.empty())
    fail(arguments[0].location, "scan needs a tile, or a list of them");
  auto itemsOf = [&](const Tiles &tiles) {
    Item::List items;
    for (Value each : tiles)
      items.push_back(a.item(each));
    return items;
  };
  auto combine = [&](const Tiles &earlier, const Tiles &later) {
    Item::List given = itemsOf(earlier);
    llvm::append_range(given, itemsOf(later));
    Item::List results = listOf(function(given));
    if (results.size() != sources.size())
      fail(arguments[2].location, "a scan of {0} needs a function that gives as many, not {1}",
           counted(sources.size(), "tile", "tiles"), results.size());
    Tiles joined;
    for (auto [result, source] : llvm::zip(results, sources))
      joined.push_back(a.coerce(result, source.getType(), "the scan"));
    return joined;
  };
  Item::List results = itemsOf(scanTiles(a, sources, axisOf(arguments[1], sources[0]), combine));
  return arguments[0].as<Item::List>() ? a.item(results) : results.front();
}

const Builtin *findReduction(StringRef name) {
  static const Builtin extremes[] = {reductionAlong("max", ReduceKind::Max),
                                     reductionAlong("min", ReduceKind::Min)};
  const auto *found = std::ranges::find(extremes, name, &Builtin::name);
  return found == std::end(extremes) ? nullptr : found;
}

std::vector<Builtin> reductionBuiltins() {
  return {
      matrixReduction("rowsum", 1, ReduceKind::Sum),
      matrixReduction("rowmax", 1, ReduceKind::Max),
      matrixReduction("rowmin", 1, ReduceKind::Min),
      matrixReduction("colsum", 0, ReduceKind::Sum),
      matrixReduction("colmax", 0, ReduceKind::Max),
      matrixReduction("colmin", 0, ReduceKind::Min),
      reductionAlong("sum", ReduceKind::Sum),
      quantifier("any", ReduceKind::Max),
      quantifier("all", ReduceKind::Min),
      placeOfExtreme("argmax", false),
      placeOfExtreme("argmin", true),
      {"topk", {"t", "k", "axis", "ascending"}, topk, /*flags=*/1},
      {"sort", {"t", "axis", "ascending"}, sort, /*flags=*/1},
      {"cumsum", {"t", "axis"}, cumsum},
      {"scan", {"t", "axis", "f"}},
  };
}

} // namespace raddle::frontend
