#include "compiler/jit/elements.h"

#include "runtime/narrow_floats.h"

#include "llvm/ADT/APFloat.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace raddle::jit {
namespace {

using runtime::ElementType;

template <typename T>
T load(const std::byte *address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

} // namespace

double loadElement(ElementType type, const std::byte *data, size_t index) {
  if (isNarrowFloat(type))
    return loadNarrow(type, data, static_cast<int64_t>(index));
  if (isPacked(type)) {
    int code = runtime::loadHalfByte(data, static_cast<int64_t>(index));
    return holds(type, code) ? code : code - 16;
  }
  const std::byte *address = data + index * byteWidth(type);
  switch (type) {
  case ElementType::Bool:
    return load<uint8_t>(address) != 0;
  case ElementType::I8:
    return load<int8_t>(address);
  case ElementType::U8:
    return load<uint8_t>(address);
  case ElementType::I32:
    return load<int32_t>(address);
  case ElementType::U32:
    return load<uint32_t>(address);
  case ElementType::I64:
    return static_cast<double>(load<int64_t>(address));
  case ElementType::F16:
    return static_cast<float>(load<_Float16>(address));
  case ElementType::BF16:
    return std::bit_cast<float>(uint32_t{load<uint16_t>(address)} << 16);
  default:
    return load<float>(address);
  }
}

void storeFloat(ElementType type, std::byte *data, size_t index, double value) {
  if (isNarrowFloat(type))
    return storeNarrow(type, data, static_cast<int64_t>(index), value);
  llvm::APFloat number(value);
  auto roundTo = [&](const llvm::fltSemantics &format) {
    bool inexact = false;
    number.convert(format, llvm::APFloat::rmNearestTiesToEven, &inexact);
  };
  if (type == ElementType::TF32)
    roundTo(llvm::APFloat::FloatTF32());
  roundTo(type == ElementType::F16    ? llvm::APFloat::IEEEhalf()
          : type == ElementType::BF16 ? llvm::APFloat::BFloat()
                                      : llvm::APFloat::IEEEsingle());
  storeInteger(type, data, index, number.bitcastToAPInt().getSExtValue());
}

void storeInteger(ElementType type, std::byte *data, size_t index, int64_t value) {
  if (isPacked(type))
    return runtime::storeHalfByte(data, static_cast<int64_t>(index), static_cast<uint8_t>(value));
  std::memcpy(data + index * byteWidth(type), &value, byteWidth(type));
}

Difference compare(ElementType type, std::span<const std::byte> actual,
                   std::span<const std::byte> expected) {
  size_t width = byteWidth(type);
  Difference difference;
  double peak = 0;
  double errorSquares = 0;
  double valueSquares = 0;
  for (size_t i = 0; i < expected.size() * 8 / bitWidth(type); ++i) {
    double got = loadElement(type, actual.data(), i);
    double wanted = loadElement(type, expected.data(), i);
    if (!isFloat(type) || !std::isfinite(got) || !std::isfinite(wanted)) {
      // Bytes are compared where possible, since a double can't tell all values of i64 apart.
      bool differs = isPacked(type)
                         ? got != wanted
                         : std::memcmp(&actual[i * width], &expected[i * width], width) != 0;
      if (differs && !(std::isnan(got) && std::isnan(wanted)))
        return {INFINITY, INFINITY, i};
      continue;
    }
    double error = std::abs(got - wanted);
    if (error > difference.largest)
      difference = {.largest = error, .worstElement = i};
    peak = std::max(peak, std::abs(wanted));
    errorSquares += error * error;
    valueSquares += wanted * wanted;
  }
  if (difference.largest > 0) {
    difference.largest /= peak;
    difference.typical = std::sqrt(errorSquares / valueSquares);
  }
  return difference;
}

double toleranceFor(ElementType type, runtime::Access access) {
  // Narrow inputs are exact, but tensor cores sum their products in fewer bits than f32 has.
  if (isNarrowFloat(type) && access == runtime::Access::In)
    return 0x1p-5;
  switch (type) {
  case ElementType::E4M3:
    return 0x1p-3; // One unit in the last place.
  case ElementType::E5M2:
    return 0x1p-2;
  case ElementType::E2M1:
  case ElementType::E8M0:
    return 0x1p-1;
  case ElementType::BF16:
    return 0x1p-6; // Two units in the last place.
  case ElementType::F16:
  case ElementType::TF32:
    return 0x1p-9;
  default:
    return 0x1p-13; // Long sums in f32 err by far more than one rounding.
  }
}

} // namespace raddle::jit
