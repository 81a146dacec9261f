// What the generator knows of a value's elements. It keeps every sum and product within the digits
// of its type, so that no order of evaluation can change a result, and the comparison is exact.
// Casts may round, since the language fixes how.
#pragma once

#include "raddle/raddle.h"

#include <algorithm>
#include <cmath>

namespace raddle::test {

using Type = raddle_type;

struct Bounds {
  double magnitude = 0; ///< Of any element, and of any partial sum on the way to it.
  double grain = 1;     ///< A power of two, up to 1, of which each element is a multiple.
  double error = 0;     ///< How far compiled code may lie from the interpreter.

  double steps() const { return magnitude / grain; }
};

inline Bounds operator+(Bounds a, Bounds b) {
  return {a.magnitude + b.magnitude, std::min(a.grain, b.grain), a.error + b.error};
}

inline Bounds operator*(Bounds a, Bounds b) {
  return {a.magnitude * b.magnitude, a.grain * b.grain,
          a.error * b.magnitude + b.error * a.magnitude + a.error * b.error};
}

/// Of a value that may be either.
inline Bounds operator|(Bounds a, Bounds b) {
  return {std::max(a.magnitude, b.magnitude), std::min(a.grain, b.grain),
          std::max(a.error, b.error)};
}

/// Of a sum of `count` such values.
inline Bounds times(double count, Bounds term) { return Bounds{count} * term; }

struct TypeFacts {
  bool isFloat;
  double largest;
  double steps; ///< Up to this, it holds every integer.
  double finest = 1;
};

inline TypeFacts factsOf(Type type) {
  switch (type) {
  case RADDLE_BOOL:
    return {false, 1, 1};
  case RADDLE_I4:
    return {false, 8, 7};
  case RADDLE_U4:
    return {false, 15, 15};
  case RADDLE_I8:
    return {false, 128, 127};
  case RADDLE_U8:
    return {false, 255, 255};
  case RADDLE_I32:
    return {false, 0x1p31, 0x1p30};
  case RADDLE_U32:
    return {false, 0x1p32, 0x1p30};
  case RADDLE_I64: // The tests hold elements as doubles.
    return {false, 0x1p52, 0x1p52};
  case RADDLE_F32:
    return {true, 0x1p127, 0x1p24, 0x1p-126};
  case RADDLE_TF32:
    return {true, 0x1p127, 0x1p11, 0x1p-126};
  case RADDLE_F16:
    return {true, 0x1p15, 0x1p11, 0x1p-24};
  case RADDLE_BF16:
    return {true, 0x1p127, 0x1p8, 0x1p-126};
  case RADDLE_E4M3:
    return {true, 448, 16, 0x1p-9};
  case RADDLE_E5M2:
    return {true, 57344, 8, 0x1p-16};
  case RADDLE_E2M1:
    return {true, 6, 4, 0.5};
  case RADDLE_E8M0: // Only from 1 up.
    return {true, 0x1p127, 1};
  }
  return {};
}

inline bool isPacked(Type type) { return raddle_type_bits(type) == 4; }

inline bool isUnsigned(Type type) {
  return type == RADDLE_BOOL || type == RADDLE_U4 || type == RADDLE_U8 || type == RADDLE_U32;
}

inline Bounds afterCast(Bounds value, Type type) {
  TypeFacts facts = factsOf(type);
  if (facts.isFloat && value.steps() > facts.steps)
    value.magnitude = std::exp2(std::ceil(std::log2(value.magnitude)));
  value.grain = std::max(value.grain, facts.finest);
  value.magnitude = std::clamp(value.magnitude, value.grain, facts.largest);
  return value;
}

} // namespace raddle::test
