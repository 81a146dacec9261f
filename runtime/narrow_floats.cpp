#include "runtime/narrow_floats.h"

#include "runtime/tensor.h"

#include <algorithm>
#include <cmath>

namespace raddle::runtime {
namespace {

/// A sign, an exponent and a fraction, with subnormals. Codes count up with the magnitude.
struct Format {
  int fractionBits;
  int leastExponent; ///< That of the smallest normal value.
  uint8_t largest;   ///< The code of the largest finite value.
  uint8_t sign;
};

Format formatOf(ElementType type) {
  if (type == ElementType::E4M3)
    return {3, -6, 0x7E, 0x80};
  return type == ElementType::E5M2 ? Format{2, -14, 0x7B, 0x80} : Format{1, 0, 0x7, 0x8};
}

constexpr int scaleBias = 127;
constexpr uint8_t scaleNan = 0xFF;

uint8_t encodeScale(double value) {
  if (std::isnan(value))
    return scaleNan;
  value = std::clamp(value, 0x1p-127, 0x1p127);
  int exponent = std::ilogb(value);
  return scaleBias + exponent + (value > std::ldexp(1, exponent));
}

int shiftWithinByte(int64_t index) { return index & 1 ? 4 : 0; }

} // namespace

uint8_t encodeNarrow(ElementType type, double value) {
  if (type == ElementType::E8M0)
    return encodeScale(value);
  Format format = formatOf(type);
  if (std::isnan(value))
    return format.sign - 1;
  double magnitude = std::min(std::abs(value), 0x1p16);
  int exponent =
      magnitude == 0 ? format.leastExponent : std::max(std::ilogb(magnitude), format.leastExponent);
  // A carry out of the fraction steps to the next exponent.
  auto code = ((exponent - format.leastExponent) << format.fractionBits) +
              std::lrint(std::ldexp(magnitude, format.fractionBits - exponent));
  return std::min<int64_t>(code, format.largest) | (std::signbit(value) ? format.sign : 0);
}

float decodeNarrow(ElementType type, uint8_t code) {
  if (type == ElementType::E8M0)
    return code == scaleNan ? NAN : std::ldexp(1.0F, code - scaleBias);
  Format format = formatOf(type);
  int magnitude = code & (format.sign - 1);
  float sign = code & format.sign ? -1 : 1;
  if (magnitude > format.largest)
    return type == ElementType::E5M2 && magnitude == format.largest + 1 ? sign * INFINITY : NAN;
  int steps = std::max((magnitude >> format.fractionBits) - 1, 0);
  return sign * std::ldexp(static_cast<float>(magnitude - (steps << format.fractionBits)),
                           format.leastExponent + steps - format.fractionBits);
}

uint8_t loadHalfByte(const std::byte *data, int64_t index) {
  return static_cast<uint8_t>(data[index >> 1] >> shiftWithinByte(index)) & 0xF;
}

void storeHalfByte(std::byte *data, int64_t index, uint8_t code) {
  int shift = shiftWithinByte(index);
  data[index >> 1] =
      (data[index >> 1] & std::byte{0xF0} >> shift) | static_cast<std::byte>(code & 0xF) << shift;
}

float loadNarrow(ElementType type, const std::byte *data, int64_t index) {
  return decodeNarrow(type, isPacked(type) ? loadHalfByte(data, index)
                                           : static_cast<uint8_t>(data[index]));
}

void storeNarrow(ElementType type, std::byte *data, int64_t index, double value) {
  bool keepsInfinity = type == ElementType::E5M2 && std::isinf(value);
  auto code = static_cast<uint8_t>(encodeNarrow(type, value) + keepsInfinity);
  if (isPacked(type))
    storeHalfByte(data, index, code);
  else
    data[index] = static_cast<std::byte>(code);
}

} // namespace raddle::runtime
