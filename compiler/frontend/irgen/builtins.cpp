#include "compiler/frontend/irgen/builtins.h"

#include "compiler/frontend/syntax/source.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cmath>

using namespace mlir;

namespace raddle::frontend {
namespace {

using Arguments = ArrayRef<Item>;
using tile::ReduceKind;
using tile::shapeOf;

SmallVector<int64_t> staticIntegers(const Item &list, const Twine &role) {
  return llvm::map_to_vector(*list.as<Item::List>(),
                             [&](const Item &element) { return element.staticInteger(role); });
}

SmallVector<int64_t> extentsOf(const Item &list) {
  if (list.as<Item::List>()->empty())
    fail(list.location, "a tile needs at least one extent");
  return staticIntegers(list, "a tile's extent");
}

int64_t axisOf(const Item &axis, Value source) {
  int64_t rank = std::ssize(shapeOf(source.getType())), number = axis.staticInteger("an axis");
  if (number < 0 || number >= rank)
    fail(axis.location, "a tile of {0} has axes 0 to {1}, not {2}", spell(source.getType()),
         rank - 1, number);
  return number;
}

/// Two tiles of one element type, for `name` to join.
std::pair<Value, Value> matchingTiles(Arithmetic &a, Arguments arguments, StringRef name) {
  Value lhs = a.tileOf(arguments[0], "an operand of " + name);
  Value rhs = a.tileOf(arguments[1], "an operand of " + name);
  if (getElementTypeOrSelf(lhs) != getElementTypeOrSelf(rhs))
    fail(arguments[1].location,
         "{0} needs tiles of one type, but has {1} and {2}; cast one of them", name,
         spell(lhs.getType()), spell(rhs.getType()));
  return {lhs, rhs};
}

Item zeros(Arithmetic &a, Arguments arguments) {
  if (isa<Float8E8M0FNUType>(arguments[0].elementType()))
    fail(arguments[0].location, "e8m0 has no zero; make the tile with full<e8m0>(...)");
  Value zero = a.cast(a.item(Literal{int64_t{0}}), arguments[0].elementType());
  return a.item(a.broadcast(zero, extentsOf(arguments[1])));
}

Item full(Arithmetic &a, Arguments arguments) {
  Value element = a.coerce(arguments[2], arguments[0].elementType(), "an element of this tile");
  return a.item(a.broadcast(element, extentsOf(arguments[1])));
}

Item span(Arithmetic &a, Arguments arguments) {
  return a.item(Span{a.index(arguments[0], "a span's start"), spanLength(arguments[1])});
}

Builtin indicesAlong(StringRef name, int64_t axis) {
  return {name, {"span"}, [=](Arithmetic &a, Arguments arguments) {
            const auto *span = arguments[0].as<Span>();
            if (!span)
              fail(arguments[0].location, "{0} needs a span, such as span(0, 64), but this is {1}",
                   name, arguments[0].describe());
            SmallVector<int64_t> shape{1, 1};
            shape[axis] = span->length;
            Value iota = a.emit<tile::IotaOp>(tile::valueType(shape, span->start.getType()), axis);
            return a.binary("+", a.item(span->start), a.item(iota));
          }};
}

Builtin binary(StringRef name) {
  return {name, {"a", "b"}, [=](Arithmetic &a, Arguments arguments) {
            return a.binary(name, arguments[0], arguments[1]);
          }};
}

template <typename Op>
Builtin floatFunction(StringRef name, double (*fold)(double)) {
  return {name, {"x"}, [=](Arithmetic &a, Arguments arguments) {
            return a.floatFunction(name, arguments[0], fold,
                                   [&](Value x) { return a.emit<Op>(x); });
          }};
}

Item sigmoid(Arithmetic &a, Arguments arguments) {
  auto apply = [&](Value x) {
    // In f16, exp(-x) would overflow while the result is still far from 0.
    Value wide = a.cast(a.item(x), Float32Type::get(x.getContext()));
    Item one = a.item(Literal{1.0});
    Item sum = a.binary("+", one, a.item(a.emit<math::ExpOp>(a.emit<arith::NegFOp>(wide))));
    return a.cast(a.binary("/", one, sum), getElementTypeOrSelf(x));
  };
  return a.floatFunction(
      "sigmoid", arguments[0], [](double x) { return 1 / (1 + std::exp(-x)); }, apply);
}

/// The operands of a product, for `name` to multiply.
std::pair<Value, Value> factors(Arithmetic &a, const Item &first, const Item &second,
                                StringRef name) {
  Value lhs = a.tileOf(first, "an operand of " + name, 2);
  Value rhs = a.tileOf(second, "an operand of " + name, 2);
  ArrayRef<int64_t> left = shapeOf(lhs.getType()), right = shapeOf(rhs.getType());
  if (left[1] != right[0])
    fail(second.location, "{0} multiplies [M, K] by [K, N], but has {1} and {2}{3}", name,
         spell(left), spell(right), left[1] == right[1] ? "; transpose the second with .T" : "");
  checkedType({left[0], right[1]}, getElementTypeOrSelf(lhs), first.location);
  return {lhs, rhs};
}

Item dot(Arithmetic &a, Arguments arguments) {
  auto [lhs, rhs] = factors(a, arguments[0], arguments[1], "dot");
  Type element = getElementTypeOrSelf(lhs);
  if (!tile::isFp8(element) || !tile::isFp8(getElementTypeOrSelf(rhs)))
    matchingTiles(a, arguments, "dot");
  if (!element.isFloat())
    fail(arguments[0].location, "dot needs floats, but this is {0}; cast it with f32(...)",
         arguments[0].describe());
  std::optional<bool> fast = arguments[2].knownTruth();
  if (!fast)
    fail(arguments[2].location, "fast must be a compile-time bool, but this is {0}",
         arguments[2].describe());
  // Tensor cores multiply neither e2m1 without scales nor e8m0, and bf16 holds both exactly.
  if (tile::isNarrow(element) && !tile::isFp8(element))
    for (Value *operand : {&lhs, &rhs})
      *operand = a.cast(a.item(*operand), BFloat16Type::get(element.getContext()));
  return a.item(a.emit<tile::DotOp>(lhs, rhs, Value(), *fast));
}

/// The scales of a matrix that has K along `axis`.
Value scalesOf(Arithmetic &a, const Item &given, Value matrix, int64_t axis) {
  Value scales = a.tileOf(given, "a scale of dot_scaled", 2);
  Type element = getElementTypeOrSelf(scales);
  int64_t group = tile::scaleGroupSize(element);
  if (group == 0)
    fail(given.location, "dot_scaled needs scales of e8m0 or e4m3, but this is {0}",
         given.describe());
  SmallVector<int64_t> wanted(shapeOf(matrix.getType()));
  if (wanted[axis] % group != 0)
    fail(given.location,
         "an {0} scale serves {1} elements, so K must be a multiple of {1}, not {2}",
         spell(element), group, wanted[axis]);
  wanted[axis] /= group;
  ArrayRef<int64_t> shape = shapeOf(scales.getType());
  if (shape != ArrayRef(wanted))
    fail(given.location, "an {0} scale serves {1} elements along K, so {2} needs {3}, not {4}{5}",
         spell(element), group, spell(matrix.getType()), spell(wanted), spell(shape),
         llvm::equal(shape, llvm::reverse(wanted)) ? "; transpose it with .T" : "");
  return scales;
}

Item dotScaled(Arithmetic &a, Arguments arguments) {
  auto [lhs, rhs] = factors(a, arguments[0], arguments[2], "dot_scaled");
  for (const Item *operand : {&arguments[0], &arguments[2]})
    if (!tile::isScalable(getElementTypeOrSelf(*operand->as<Value>())))
      fail(operand->location,
           "dot_scaled multiplies e4m3, e5m2 or e2m1, but this is {0}; cast it, or use dot",
           operand->describe());
  Value lhsScale = scalesOf(a, arguments[1], lhs, 1), rhsScale = scalesOf(a, arguments[3], rhs, 0);
  if (getElementTypeOrSelf(lhsScale) != getElementTypeOrSelf(rhsScale))
    fail(arguments[3].location, "dot_scaled needs scales of one type, but has {0} and {1}",
         spell(lhsScale.getType()), spell(rhsScale.getType()));
  return a.item(a.emit<tile::DotScaledOp>(lhs, lhsScale, rhs, rhsScale));
}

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

Item sum(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of sum");
  return reduce(a, arguments[0], axisOf(arguments[1], source), ReduceKind::Sum);
}

/// Adds the tile to itself, moved along by 1, 2, 4 and so on. A sum is outside only where its own
/// element is.
Item cumsum(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of cumsum");
  int64_t axis = axisOf(arguments[1], source);
  Type wide = summingType(arguments[0]), element = getElementTypeOrSelf(source);
  Value sums = a.cast(a.unrounded(arguments[0]), wide);
  Value zero = a.cast(a.item(Literal{int64_t{0}}), wide);
  SmallVector<int64_t> shape(shapeOf(source.getType()));
  SmallVector<int64_t> offsets(shape.size(), 0), strides(shape.size(), 1);
  for (int64_t distance = 1, extent = shape[axis]; distance < extent; distance *= 2) {
    shape[axis] = extent - distance;
    Value earlier = a.emit<tile::SliceOp>(tile::valueType(shape, wide),
                                          a.emit<tile::FreezeOp>(sums), offsets, strides);
    shape[axis] = distance;
    Value moved = a.emit<tile::ConcatOp>(a.broadcast(zero, shape), earlier, axis);
    sums = a.value(a.binary("+", a.item(sums), a.item(moved)));
  }
  return a.item(element.isFloat() ? a.roundSum(sums, element) : sums);
}

Item permute(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of permute");
  SmallVector<int64_t> order = staticIntegers(arguments[1], "an axis");
  size_t rank = shapeOf(source.getType()).size();
  if (order.size() != rank || !isPermutationVector(order))
    fail(arguments[1].location, "permute must list each of the axes 0 to {0} once, but has {1}",
         rank - 1, spell(order));
  return a.item(a.emit<tile::PermuteOp>(source, order));
}

Item reshape(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of reshape");
  SmallVector<int64_t> shape = extentsOf(arguments[1]);
  checkedType(shape, getElementTypeOrSelf(source), arguments[1].location);
  int64_t before = computeProduct(shapeOf(source.getType())), after = computeProduct(shape);
  if (before != after)
    fail(arguments[1].location, "reshape keeps every element, but {0} has {1} and {2} has {3}",
         spell(shapeOf(source.getType())), before, spell(shape), after);
  return a.item(a.reshape(source, shape));
}

Item concat(Arithmetic &a, Arguments arguments) {
  auto [lhs, rhs] = matchingTiles(a, arguments, "concat");
  int64_t axis = axisOf(arguments[2], lhs);
  ArrayRef<int64_t> left = shapeOf(lhs.getType()), right = shapeOf(rhs.getType());
  SmallVector<int64_t> shape(right);
  if (left.size() == right.size())
    shape[axis] = left[axis];
  if (left != ArrayRef(shape))
    fail(arguments[1].location,
         "concat needs tiles that differ only along axis {0}, but has {1} and {2}", axis,
         spell(left), spell(right));
  shape[axis] += right[axis];
  checkedType(shape, getElementTypeOrSelf(lhs), arguments[0].location);
  return a.item(a.emit<tile::ConcatOp>(lhs, rhs, axis));
}

Item interleave(Arithmetic &a, Arguments arguments) {
  auto [lhs, rhs] = matchingTiles(a, arguments, "interleave");
  if (lhs.getType() != rhs.getType())
    fail(arguments[1].location, "interleave needs tiles of one shape, but has {0} and {1}",
         spell(shapeOf(lhs.getType())), spell(shapeOf(rhs.getType())));
  SmallVector<int64_t> shape(shapeOf(lhs.getType()));
  shape.back() *= 2;
  checkedType(shape, getElementTypeOrSelf(lhs), arguments[0].location);
  return a.item(a.emit<tile::InterleaveOp>(lhs, rhs));
}

Item where(Arithmetic &a, Arguments arguments) {
  return a.select(arguments[0], arguments[1], arguments[2]);
}

Item absolute(Arithmetic &a, Arguments arguments) { return a.unary("abs", arguments[0]); }

/// Strings and types become the texts between the values.
Item print(Arithmetic &a, Arguments arguments) {
  SmallVector<std::string> texts(1);
  SmallVector<Value> values;
  auto addText = [&](StringRef text) {
    texts.back() += (texts.back().empty() || text.empty() ? "" : " ") + text.str();
  };
  for (const Item &argument : *arguments[0].as<Item::List>()) {
    if (const auto *string = argument.as<String>()) {
      addText(string->text);
    } else if (const auto *type = argument.as<Type>()) {
      addText(spell(*type));
    } else if (argument.as<Literal>() || argument.as<Value>()) {
      values.push_back(a.value(argument));
      texts.emplace_back();
    } else {
      fail(argument.location, "print takes strings, types, scalars and tiles, but this is {0}{1}",
           argument.describe(),
           argument.as<Span>()   ? "; print its .start"
           : argument.as<View>() ? "; load a tile of it, with an index for each axis"
                                 : "");
    }
  }
  Builder attributes(arguments[0].location.getContext());
  a.perform<tile::PrintOp>(attributes.getStrArrayAttr(llvm::to_vector_of<StringRef>(texts)),
                           values);
  return a.item(Item::List());
}

} // namespace

int64_t spanLength(const Item &length) {
  int64_t number = length.staticInteger("a span's length");
  if (number < 1 || number > tile::maxTileElements)
    fail(length.location, "a span's length must lie between 1 and {0}, but this is {1}",
         tile::maxTileElements, number);
  return number;
}

ArrayRef<Builtin> builtins() {
  static const Builtin table[] = {
      {"zeros", {"type", "..."}, zeros},
      {"full", {"type", "...", "value"}, full},
      {"span", {"start", "length"}, span},
      indicesAlong("rows", 0),
      indicesAlong("cols", 1),

      {"where", {"condition", "a", "b"}, where},
      binary("min"),
      binary("max"),
      binary("cdiv"),
      {"abs", {"x"}, absolute},
      floatFunction<math::ExpOp>("exp", std::exp),
      floatFunction<math::Exp2Op>("exp2", std::exp2),
      floatFunction<math::LogOp>("log", std::log),
      floatFunction<math::Log2Op>("log2", std::log2),
      floatFunction<math::SqrtOp>("sqrt", std::sqrt),
      floatFunction<math::RsqrtOp>("rsqrt", [](double x) { return 1 / std::sqrt(x); }),
      floatFunction<math::TanhOp>("tanh", std::tanh),
      floatFunction<math::ErfOp>("erf", std::erf),
      floatFunction<math::SinOp>("sin", std::sin),
      floatFunction<math::CosOp>("cos", std::cos),
      {"sigmoid", {"x"}, sigmoid},

      {"dot", {"a", "b", "fast"}, dot, /*flags=*/1},
      {"dot_scaled", {"a", "sa", "b", "sb"}, dotScaled},

      matrixReduction("rowsum", 1, ReduceKind::Sum),
      matrixReduction("rowmax", 1, ReduceKind::Max),
      matrixReduction("rowmin", 1, ReduceKind::Min),
      matrixReduction("colsum", 0, ReduceKind::Sum),
      matrixReduction("colmax", 0, ReduceKind::Max),
      matrixReduction("colmin", 0, ReduceKind::Min),
      {"sum", {"t", "axis"}, sum},
      {"cumsum", {"t", "axis"}, cumsum},

      {"permute", {"t", "..."}, permute},
      {"reshape", {"t", "..."}, reshape},
      {"concat", {"a", "b", "axis"}, concat},
      {"interleave", {"a", "b"}, interleave},

      {"print", {"..."}, print},
  };
  return table;
}

const Builtin *findBuiltin(StringRef name) {
  ArrayRef<Builtin> all = builtins();
  const auto *found = std::ranges::find(all, name, &Builtin::name);
  return found == all.end() ? nullptr : found;
}

} // namespace raddle::frontend
