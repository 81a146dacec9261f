#include "compiler/frontend/irgen/item.h"

#include "compiler/frontend/syntax/source.h"

#include <charconv>

using namespace mlir;

namespace raddle::frontend {

void Literal::checkNotRounded() const {
  if (rounding)
    fail(rounding->location,
         "{0} / {1} divides whole numbers and gives {2}, which then meets a float; for the "
         "fraction write 1.0 * a / b, or to round down, f32(i64(a / b))",
         rounding->dividend, rounding->divisor,
         tile::floorDiv(rounding->dividend, rounding->divisor));
}

TypedAttr Item::constant() const {
  Builder builder(location.getContext());
  if (const auto *literal = as<Literal>()) {
    if (literal->isInteger())
      return builder.getI64IntegerAttr(literal->integer());
    return builder.getF64FloatAttr(literal->real());
  }
  const auto *value = as<Value>();
  return value && tile::isElementType(value->getType()) ? tile::uniformValueOf(*value)
                                                        : TypedAttr();
}

std::optional<bool> Item::knownTruth() const {
  auto truth = dyn_cast_if_present<BoolAttr>(Attribute(constant()));
  return truth ? std::optional(truth.getValue()) : std::nullopt;
}

std::optional<int64_t> Item::knownInteger() const {
  auto integer = dyn_cast_if_present<IntegerAttr>(constant());
  return integer && !knownTruth() ? std::optional(tile::integerValue(integer)) : std::nullopt;
}

int64_t Item::staticInteger(const Twine &role) const {
  if (std::optional<int64_t> integer = knownInteger())
    return *integer;
  fail(location, "{0} must be a compile-time integer, but this is {1}", role.str(), describe());
}

Type Item::elementType() const {
  const auto *type = as<Type>();
  if (!type)
    fail(location, "expected a type, but this is {0}", describe());
  return *type;
}

std::string Item::spelling() const { return as<Type>() ? spell(*as<Type>()) : spell(constant()); }

std::string Item::describe() const {
  if (as<Literal>())
    return "the number " + spell(constant());
  if (const auto *value = as<Value>()) {
    if (tile::isTileType(value->getType()))
      return "a tile of " + spell(value->getType());
    if (TypedAttr known = constant())
      return "the " + spell(value->getType()) + " " + spell(known);
    return "a run-time " + spell(value->getType());
  }
  if (const auto *type = as<Type>())
    return "the type " + spell(*type);
  if (const auto *list = as<List>())
    return list->empty() ? "no value" : "a list of " + counted(list->size(), "value", "values");
  if (as<String>() || as<None>())
    return as<None>() ? "None" : "a string";
  return as<Span>() ? "a span" : as<View>() ? "a tensor" : "a function";
}

SmallVector<std::pair<StringRef, Type>> namedTypes(MLIRContext *context) {
  Builder builder(context);
  return {{"bool", builder.getI1Type()},
          {"i32", builder.getI32Type()},
          {"i64", builder.getI64Type()},
          {"f32", builder.getF32Type()},
          {"tf32", builder.getTF32Type()},
          {"f16", builder.getF16Type()},
          {"bf16", builder.getBF16Type()},
          {"i8", builder.getI8Type()},
          {"u8", builder.getIntegerType(8, /*isSigned=*/false)},
          {"u32", builder.getIntegerType(32, /*isSigned=*/false)},
          {"i4", builder.getIntegerType(4)},
          {"u4", builder.getIntegerType(4, /*isSigned=*/false)},
          {"e4m3", builder.getType<Float8E4M3FNType>()},
          {"e5m2", builder.getType<Float8E5M2Type>()},
          {"e2m1", builder.getType<Float4E2M1FNType>()},
          {"e8m0", builder.getType<Float8E8M0FNUType>()}};
}

std::string spell(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return spell(tensor.getElementType()) + spell(tensor.getShape());
  auto types = namedTypes(type.getContext());
  return llvm::find_if(types, [&](auto named) { return named.second == type; })->first.str();
}

std::string spell(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::make_range(shape.begin(), shape.end()));
}

std::string spell(TypedAttr constant) {
  if (auto truth = dyn_cast<BoolAttr>(Attribute(constant)))
    return truth.getValue() ? "true" : "false";
  if (auto integer = dyn_cast<IntegerAttr>(constant))
    return std::to_string(tile::integerValue(integer));
  // The shortest text that reads back as the same float.
  std::array<char, 32> buffer;
  double real = cast<FloatAttr>(constant).getValueAsDouble();
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), real).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

Type checkedType(ArrayRef<int64_t> shape, Type element, Location location) {
  if (std::ssize(shape) > tile::maxRank)
    fail(location, "a tile has at most {0} axes, but this one has {1}", tile::maxRank,
         shape.size());
  uint64_t elements = 1;
  for (int64_t extent : shape) {
    if (extent < 1)
      fail(location, "a tile's extents must be positive, but this one's are {0}", spell(shape));
    elements = llvm::SaturatingMultiply<uint64_t>(elements, extent);
  }
  if (elements > tile::maxTileElements)
    fail(location, "a tile of {0} is past the limit of {1} elements; loop over smaller tiles",
         spell(shape), tile::maxTileElements);
  return tile::valueType(shape, element);
}

} // namespace raddle::frontend
