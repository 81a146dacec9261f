// The built-in functions that work by element.
#include "compiler/frontend/irgen/builtins.h"

#include "compiler/frontend/syntax/source.h"

#include <cmath>

using namespace mlir;

namespace raddle::frontend {
namespace {

using tile::shapeOf;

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

Item where(Arithmetic &a, Arguments arguments) {
  return a.select(arguments[0], arguments[1], arguments[2]);
}

Item absolute(Arithmetic &a, Arguments arguments) { return a.unary("abs", arguments[0]); }

/// An integer is whole already.
template <typename Op>
Builtin rounding(StringRef name, double (*fold)(double)) {
  return {name, {"x"}, [=](Arithmetic &a, Arguments arguments) {
            return a.isInteger(arguments[0]) ? arguments[0]
                                             : floatFunction<Op>(name, fold).call(a, arguments);
          }};
}

/// By repeated squaring.
Item wholePower(Arithmetic &a, const Item &base, int64_t exponent) {
  if (exponent == 1)
    return base;
  Item half = wholePower(a, base, exponent / 2), square = a.binary("*", half, half);
  return exponent % 2 == 0 ? square : a.binary("*", square, base);
}

Item power(Arithmetic &a, Arguments arguments) {
  constexpr int64_t mostMultiplied = 64;
  const Item &base = arguments[0], &exponent = arguments[1];
  std::optional<int64_t> count = exponent.knownInteger();
  bool isNegative = count && *count < 0;
  if (a.isInteger(base) && a.isInteger(exponent) && !(base.as<Literal>() && isNegative)) {
    if (!count || isNegative)
      fail(exponent.location, "a power of integers needs a compile-time exponent of 0 or more; "
                              "cast them with f32(...), or write 1 << n");
    return count == 0 ? a.binary("|", a.binary("&", base, exponent), a.item(Literal{int64_t{1}}))
                      : wholePower(a, base, *count);
  }
  if (base.as<Literal>() && exponent.as<Literal>())
    return a.item(Literal{std::pow(base.as<Literal>()->real(), exponent.as<Literal>()->real())});
  Type type = a.commonType(base, exponent, "pow"), element = getElementTypeOrSelf(type);
  if (!element.isFloat())
    fail(base.location, "pow needs numbers, but this is {0}", base.describe());
  auto wide = [&](const Item &operand) {
    return a.broadcast(a.cast(operand, Float32Type::get(type.getContext())), shapeOf(type));
  };
  if (count >= 1 && count <= mostMultiplied)
    return a.item(a.cast(wholePower(a, a.item(wide(base)), *count), element));
  Value left = wide(base);
  return a.item(a.cast(a.item(a.emit<math::PowFOp>(left, wide(exponent))), element));
}

} // namespace

std::vector<Builtin> elementwiseBuiltins() {
  return {
      {"where", {"condition", "a", "b"}, where},
      binary("min"),
      binary("max"),
      binary("cdiv"),
      {"abs", {"x"}, absolute},
      rounding<math::FloorOp>("floor", std::floor),
      rounding<math::CeilOp>("ceil", std::ceil),
      rounding<math::RoundEvenOp>("round", std::nearbyint),
      {"pow", {"x", "y"}, power},
      floatFunction<math::ExpOp>("exp", std::exp),
      floatFunction<math::Exp2Op>("exp2", std::exp2),
      floatFunction<math::ExpM1Op>("expm1", std::expm1),
      floatFunction<math::LogOp>("log", std::log),
      floatFunction<math::Log2Op>("log2", std::log2),
      floatFunction<math::Log1pOp>("log1p", std::log1p),
      floatFunction<math::SqrtOp>("sqrt", std::sqrt),
      floatFunction<math::RsqrtOp>("rsqrt", [](double x) { return 1 / std::sqrt(x); }),
      floatFunction<math::TanhOp>("tanh", std::tanh),
      floatFunction<math::ErfOp>("erf", std::erf),
      floatFunction<math::SinOp>("sin", std::sin),
      floatFunction<math::CosOp>("cos", std::cos),
      {"sigmoid", {"x"}, sigmoid},
  };
}

} // namespace raddle::frontend
