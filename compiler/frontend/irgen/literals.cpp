// What becomes of a literal that takes a type without a cast.
#include "compiler/frontend/irgen/item.h"

#include "compiler/frontend/syntax/source.h"

#include <cmath>

using namespace mlir;

namespace raddle::frontend {
namespace {

FloatAttr rounded(const Literal &literal, FloatType type) {
  return cast<FloatAttr>(
      tile::castConstant(Builder(type.getContext()).getF64FloatAttr(literal.real()), type));
}

} // namespace

bool holdsPrecisely(FloatType type, const Literal &literal) {
  double wanted = literal.real(), held = rounded(literal, type).getValueAsDouble();
  if (!std::isfinite(wanted))
    return held == wanted || (std::isnan(wanted) && rounded(literal, type).getValue().isNaN());
  double halfUlp = std::ldexp(std::abs(wanted), -static_cast<int>(type.getFPMantissaWidth()));
  return std::abs(held - wanted) <= halfUlp;
}

void checkRange(const Item &literal, Type element) {
  const Literal &number = *literal.as<Literal>();
  TypedAttr held = tile::castConstant(literal.constant(), element);
  if (auto type = dyn_cast<FloatType>(element)) {
    if (holdsPrecisely(type, number) || cast<FloatAttr>(held).getValue().isDenormal())
      return;
  } else if (!number.isInteger() ||
             tile::integerValue(cast<IntegerAttr>(held)) == number.integer()) {
    return;
  }
  fail(literal.location, "{0} can't hold {1}, which would become {2}; {3}cast it with {0}(...)",
       spell(element), spell(literal.constant()), spell(held),
       element.isF32() ? "" : "use a wider type, or ");
}

} // namespace raddle::frontend
