#include "compiler/frontend/irgen/builtins.h"

#include "compiler/frontend/syntax/source.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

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
            return a.binary("+", a.item(span->start), a.item(a.positions(shape, axis)));
          }};
}

/// A negative axis counts from the last.
int64_t fromStart(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }

Item permute(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of permute");
  SmallVector<int64_t> given = staticIntegers(arguments[1], "an axis");
  int64_t rank = std::ssize(shapeOf(source.getType()));
  auto order = llvm::map_to_vector(given, [&](int64_t axis) { return fromStart(axis, rank); });
  if (std::ssize(order) != rank || !isPermutationVector(order))
    fail(arguments[1].location, "permute must list each of the axes 0 to {0} once, but has {1}",
         rank - 1, spell(given));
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

Item repeat(Arithmetic &a, Arguments arguments) {
  Value source = a.tileOf(arguments[0], "the operand of repeat");
  int64_t count = arguments[1].staticInteger("a count"), axis = axisOf(arguments[2], source);
  if (count < 1 || count > tile::maxTileElements)
    fail(arguments[1].location, "repeat needs a count from 1 to {0}, but this is {1}",
         tile::maxTileElements, count);
  SmallVector<int64_t> apart(shapeOf(source.getType())), joined(apart);
  apart.insert(apart.begin() + axis + 1, 1);
  source = a.reshape(source, apart);
  apart[axis + 1] = count;
  joined[axis] *= count;
  return a.item(a.reshape(a.broadcast(source, apart), joined));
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

int64_t axisOf(const Item &axis, Value source) {
  int64_t rank = std::ssize(shapeOf(source.getType())), number = axis.staticInteger("an axis");
  if (number < -rank || number >= rank)
    fail(axis.location, "a tile of {0} has axes {1} to {2}, not {3}", spell(source.getType()),
         number < 0 ? -rank : 0, rank - 1, number);
  return fromStart(number, rank);
}

std::pair<Value, Value> matchingTiles(Arithmetic &a, Arguments arguments, StringRef name) {
  Value lhs = a.tileOf(arguments[0], "an operand of " + name);
  Value rhs = a.tileOf(arguments[1], "an operand of " + name);
  if (getElementTypeOrSelf(lhs) != getElementTypeOrSelf(rhs))
    fail(arguments[1].location,
         "{0} needs tiles of one type, but has {1} and {2}; cast one of them", name,
         spell(lhs.getType()), spell(rhs.getType()));
  return {lhs, rhs};
}

bool flagOf(const Item &flag, StringRef name) {
  std::optional<bool> truth = flag.knownTruth();
  if (!truth)
    fail(flag.location, "{0} must be a compile-time bool, but this is {1}", name, flag.describe());
  return *truth;
}

int64_t spanLength(const Item &length) {
  int64_t number = length.staticInteger("a span's length");
  if (number < 1 || number > tile::maxTileElements)
    fail(length.location, "a span's length must lie between 1 and {0}, but this is {1}",
         tile::maxTileElements, number);
  return number;
}

ArrayRef<Builtin> builtins() {
  static const std::vector<Builtin> table = [] {
    std::vector<Builtin> all{
        {"zeros", {"type", "..."}, zeros},
        {"full", {"type", "...", "value"}, full},
        {"span", {"start", "length"}, span},
        indicesAlong("rows", 0),
        indicesAlong("cols", 1),

        {"permute", {"t", "..."}, permute},
        {"reshape", {"t", "..."}, reshape},
        {"repeat", {"t", "count", "axis"}, repeat},
        {"concat", {"a", "b", "axis"}, concat},
        {"interleave", {"a", "b"}, interleave},

        {"fetch_add", {"place", "value"}},
        {"fetch_max", {"place", "value"}},
        {"fetch_min", {"place", "value"}},
        {"print", {"..."}, print},
    };
    for (auto topic : {elementwiseBuiltins, bitBuiltins, productBuiltins, reductionBuiltins})
      llvm::append_range(all, topic());
    return all;
  }();
  return table;
}

const Builtin *findBuiltin(StringRef name) {
  ArrayRef<Builtin> all = builtins();
  const auto *found = std::ranges::find(all, name, &Builtin::name);
  return found == all.end() ? nullptr : found;
}

} // namespace raddle::frontend
