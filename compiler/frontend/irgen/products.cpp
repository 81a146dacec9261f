// The built-in products.
#include "compiler/frontend/irgen/builtins.h"

#include "compiler/frontend/syntax/source.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using tile::shapeOf;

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

/// Tensor cores multiply whole bytes.
Value asBytes(Arithmetic &a, const Item &integers) {
  auto element = cast<IntegerType>(getElementTypeOrSelf(*integers.as<Value>()));
  if (!tile::isNarrow(element))
    fail(integers.location,
         "dot needs floats, or integers of 4 or 8 bits, but this is {0}; cast it with f32(...) or "
         "i8(...)",
         integers.describe());
  return a.cast(integers, IntegerType::get(element.getContext(), 8, element.getSignedness()));
}

Item dot(Arithmetic &a, Arguments arguments) {
  auto [lhs, rhs] = factors(a, arguments[0], arguments[1], "dot");
  Type element = getElementTypeOrSelf(lhs);
  bool fast = flagOf(arguments[2], "fast");
  if (element.isInteger() && getElementTypeOrSelf(rhs).isInteger()) {
    Value left = asBytes(a, arguments[0]);
    return a.item(a.emit<tile::DotOp>(left, asBytes(a, arguments[1])));
  }
  if (!tile::isFp8(element) || !tile::isFp8(getElementTypeOrSelf(rhs)))
    matchingTiles(a, arguments, "dot");
  // Tensor cores multiply neither e2m1 without scales nor e8m0, and bf16 holds both exactly.
  if (tile::isNarrow(element) && !tile::isFp8(element))
    for (Value *operand : {&lhs, &rhs})
      *operand = a.cast(a.item(*operand), BFloat16Type::get(element.getContext()));
  return a.item(a.emit<tile::DotOp>(lhs, rhs, Value(), fast));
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

} // namespace

std::vector<Builtin> productBuiltins() {
  return {{"dot", {"a", "b", "fast"}, dot, /*flags=*/1},
          {"dot_scaled", {"a", "sa", "b", "sb"}, dotScaled}};
}

} // namespace raddle::frontend
