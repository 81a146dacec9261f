// The arithmetic of the tensor cores, a row of the result at a time.
#pragma once

#include "simulator/instructions/matrix_operand.h"

#include <span>

namespace raddle::simulator {

/// Where a row of the result finds its factors.
struct Factors {
  const Panel &a;
  const Panel &b;
  int32_t row = 0;
  int32_t firstColumn = 0;
};

/// Adds `scale` times the products of `depth` elements from `firstK` on. The products are exact
/// and summed in f32. The card sums them in a wider format, so last bits may differ.
void addProducts(const Factors &factors, int32_t firstK, int32_t depth, float scale,
                 std::span<float> sums);

/// Adds the products of 32 8-bit integers to sums of s32, which wrap unless they saturate.
void addIntegerProducts(const Factors &factors, bool saturates, std::span<uint32_t> sums);

/// Whether an MMA of integers, in one CTA, may have that N.
constexpr bool integersAllow(int32_t columns) { return columns % (columns <= 32 ? 8 : 16) == 0; }

/// Hopper's FP8 MMA, which keeps 13 bits after the point.
///
/// The 32 products and the accumulator are aligned to the largest of their exponents, cut toward
/// zero and summed; the normalized sum is cut again. A product isn't normalized first: its exponent
/// is the sum of its factors' exponents.
class ShortAccumulator {
public:
  ShortAccumulator(const Panel &a, FloatFormat formatOfA, int32_t rows, const Panel &b,
                   FloatFormat formatOfB, int32_t columns);

  void addProducts(int32_t row, float sign, std::span<float> sums) const;

private:
  const Panel &a;
  const Panel &b;
  PanelOf<int16_t> exponentsOfA, exponentsOfB;
};

} // namespace raddle::simulator
