#include "simulator/instructions/matrix_product.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulator {
namespace {

constexpr int32_t shortDepth = 32;
constexpr int32_t shortFractionBits = 13;
constexpr int32_t exponentBias = 127;

int16_t exponentOf(float value) {
  return (std::bit_cast<uint32_t>(value) >> f32.mantissaBits & 0xFF) - exponentBias;
}

float powerOfTwo(int32_t exponent) {
  return std::bit_cast<float>((exponent + exponentBias) << f32.mantissaBits);
}

/// A subnormal number has the exponent of the smallest normal one, and a zero one below any other.
RADDLE_VECTORIZED void findExponents(const Panel &panel, int32_t width, int16_t least,
                                     PanelOf<int16_t> &exponents) {
  constexpr int16_t ofZero = -2 * exponentBias;
  for (int32_t k = 0; k < shortDepth; ++k)
    for (int32_t i = 0; i < width; ++i)
      exponents[k][i] = panel[k][i] == 0 ? ofZero : std::max(exponentOf(panel[k][i]), least);
}

RADDLE_VECTORIZED void sumProducts(const Factors &factors, int32_t firstK, int32_t depth,
                                   float scale, std::span<float> sums) {
  constexpr int32_t step = 8; // Divides every depth.
  std::array<float, maxColumns> fresh;
  std::fill_n(fresh.begin(), sums.size(), 0.0F);
  for (int32_t k = firstK; k < firstK + depth; k += step)
    for (size_t i = 0; i < sums.size(); ++i)
      for (int32_t next = k; next < k + step; ++next)
        fresh[i] += factors.a[next][factors.row] * factors.b[next][factors.firstColumn + i];
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] += scale * fresh[i];
}

RADDLE_VECTORIZED void sumShort(const Factors &factors, const PanelOf<int16_t> &exponentsOfA,
                                const PanelOf<int16_t> &exponentsOfB, float sign,
                                std::span<float> sums) {
  constexpr int32_t step = 4;
  constexpr int16_t least = shortFractionBits + 1 - exponentBias; // Keeps the scales normal.
  std::array<int16_t, maxColumns> largest;
  for (size_t i = 0; i < sums.size(); ++i)
    largest[i] = std::max(exponentOf(sums[i]), least);
  for (int32_t k = 0; k < shortDepth; k += step)
    for (size_t i = 0; i < sums.size(); ++i)
      for (int32_t next = k; next < k + step; ++next)
        largest[i] =
            std::max<int16_t>(largest[i], exponentsOfA[next][factors.row] + exponentsOfB[next][i]);

  // In units of the last bit that is kept, the terms are small integers, which f32 adds exactly.
  std::array<float, maxColumns> scales, units;
  for (size_t i = 0; i < sums.size(); ++i) {
    scales[i] = sign * powerOfTwo(shortFractionBits - largest[i]);
    units[i] = std::trunc(sums[i] * sign * scales[i]);
  }
  for (int32_t k = 0; k < shortDepth; k += step)
    for (size_t i = 0; i < sums.size(); ++i)
      for (int32_t next = k; next < k + step; ++next)
        units[i] += std::trunc(factors.a[next][factors.row] * factors.b[next][i] * scales[i]);

  constexpr auto kept = static_cast<uint32_t>(~lowBits(f32.mantissaBits - shortFractionBits));
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(units[i]) & kept) *
              powerOfTwo(largest[i] - shortFractionBits);
}

} // namespace

void addProducts(const Factors &factors, int32_t firstK, int32_t depth, float scale,
                 std::span<float> sums) {
  sumProducts(factors, firstK, depth, scale, sums);
}

void addIntegerProducts(const Factors &factors, bool saturates, std::span<uint32_t> sums) {
  // 32 products of bytes sum to less than 2^21, so f32 adds them exactly.
  std::array<float, maxColumns> products{};
  sumProducts(factors, 0, depthBytes, 1, std::span(products).first(sums.size()));
  for (size_t i = 0; i < sums.size(); ++i) {
    int64_t sum = static_cast<int32_t>(sums[i]) + static_cast<int64_t>(products[i]);
    sums[i] = saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
  }
}

ShortAccumulator::ShortAccumulator(const Panel &a, FloatFormat formatOfA, int32_t rows,
                                   const Panel &b, FloatFormat formatOfB, int32_t columns)
    : a(a), b(b) {
  findExponents(a, rows, formatOfA.minExponent(), exponentsOfA);
  findExponents(b, columns, formatOfB.minExponent(), exponentsOfB);
}

void ShortAccumulator::addProducts(int32_t row, float sign, std::span<float> sums) const {
  sumShort({a, b, row}, exponentsOfA, exponentsOfB, sign, sums);
}

} // namespace raddle::simulator
