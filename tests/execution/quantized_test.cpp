// The library's kernels on 8- and 4-bit types, against float64 formulas, and FP8's hard cases.
#include "tests/execution/problems.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace raddle::test {
namespace {

int64_t cdiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
std::string textOf(bool flag) { return flag ? "true" : "false"; }

/// Scales from about 1/8 to 2.
Array randomScales(raddle_type type, Shape shape, uint32_t seed) {
  Array scales(type, std::move(shape), Data::Normal, seed);
  for (double &value : scales.values)
    value = roundTo(type, 0.125 + std::abs(value) / 2);
  return scales;
}

/// A matrix with a scale for each block.
struct Quantized {
  Quantized(raddle_type type, const Shape &shape, raddle_type scaleType, const Shape &block,
            uint32_t seed)
      : elements(type, shape, Data::Normal, seed), block(block),
        scales(randomScales(scaleType, {cdiv(shape[0], block[0]), cdiv(shape[1], block[1])},
                            seed + 10)) {}

  double scaleAt(int64_t position) const {
    int64_t width = elements.shape[1];
    return scales.at({position / width / block[0], position % width / block[1]});
  }

  /// The values that it stands for.
  Array real(double factor = 1) const {
    Array result = elements;
    for (int64_t position = 0; double &value : result.values)
      value *= factor * scaleAt(position++);
    return result;
  }

  Array elements;
  Shape block;
  Array scales;
};

class QuantizedProducts : public testing::TestWithParam<Shape> {
protected:
  void SetUp() override {
    if (m * n * k > 50'000'000)
      SKIP_WITHOUT_GPU();
  }

  const int64_t m = GetParam()[0], n = GetParam()[1], k = GetParam()[2];
  Array c{RADDLE_BF16, {m, n}, Data::Poison};
};

TEST_P(QuantizedProducts, TensorAndRowScales) {
  for (bool rowwise : {false, true})
    for (bool fast : {false, true}) {
      raddle_type right = rowwise == fast ? RADDLE_E4M3 : RADDLE_E5M2;
      Quantized a(RADDLE_E4M3, {m, k}, RADDLE_F32, {rowwise ? 1 : m, k}, 1);
      Quantized b(right, {n, k}, RADDLE_F32, {rowwise ? 1 : n, k}, 2);
      Array sa = a.scales, sb = b.scales;
      sa.shape.pop_back();
      sb.shape.pop_back();
      c.fill(NAN);
      Settings parameters{
          {"B", raddle_type_name(right)}, {"rowwise", textOf(rowwise)}, {"fast", textOf(fast)}};
      run(libraryKernel("gemm_fp8", parameters), {&a.elements, &b.elements, &sa, &sb, &c});
      EXPECT_TRUE(isProduct(c, a.real(), b.real())) << "rowwise " << rowwise << ", fast " << fast;
    }
}

TEST_P(QuantizedProducts, BlockScales) {
  Quantized a(RADDLE_E4M3, {m, k}, RADDLE_F32, {1, 128}, 1);
  Quantized b(RADDLE_E4M3, {n, k}, RADDLE_F32, {128, 128}, 2);
  for (const char *columns : {"128", "64"}) {
    c.fill(NAN);
    run(libraryKernel("gemm_fp8_block", {{"BN", columns}}),
        {&a.elements, &b.elements, &a.scales, &b.scales, &c});
    EXPECT_TRUE(isProduct(c, a.real(), b.real())) << "BN " << columns;
    a.scales.placement = Placement::Columns;
  }
}

TEST_P(QuantizedProducts, Microscaling) {
  constexpr double alpha = 0.75;
  for (auto [type, scale, group] : {std::tuple(RADDLE_E4M3, RADDLE_E8M0, 32),
                                    {RADDLE_E2M1, RADDLE_E8M0, 32},
                                    {RADDLE_E2M1, RADDLE_E4M3, 16}}) {
    Quantized a(type, {m, k}, scale, {1, group}, 1), b(type, {n, k}, scale, {1, group}, 2);
    c.fill(NAN);
    run(libraryKernel("gemm_mx",
                      {{"A", raddle_type_name(type)}, {"Scale", raddle_type_name(scale)}}),
        {&a.elements, &b.elements, &a.scales, &b.scales, &c, alpha});
    EXPECT_TRUE(isProduct(c, a.real(alpha), b.real()))
        << raddle_type_name(type) << " by " << raddle_type_name(scale);
  }
}

INSTANTIATE_TEST_SUITE_P(Library, QuantizedProducts,
                         testing::Values(Shape{3, 5, 2}, Shape{130, 140, 330},
                                         Shape{1000, 1031, 1110}, Shape{2048, 2304, 1024}),
                         [](const auto &info) {
                           return fmt::to_string(fmt::join(info.param, "x"));
                         });

/// Checks each scale against its block, and each element against the scale that was given.
void checkQuantizer(const Kernel &kernel, Quantized result) {
  Array &q = result.elements, x(RADDLE_BF16, q.shape, Data::Normal, 3);
  std::fill_n(x.values.begin(), std::min(result.block[0], q.shape[0] - 1) * q.shape[1], 0);
  x.values.back() = -1000;
  run(kernel, {&x, &q, &result.scales});

  Array peaks = result.scales;
  std::ranges::fill(peaks.values, 0);
  for (int64_t row = 0; row < q.shape[0]; ++row)
    for (int64_t column = 0; column < q.shape[1]; ++column) {
      double &peak =
          peaks.values[peaks.position({row / result.block[0], column / result.block[1]})];
      peak = std::max(peak, std::abs(x.at({row, column})));
    }
  // The device divides in f32, so a quotient at a tie may go either way.
  auto isQuotient = [](raddle_type type, double actual, double quotient) {
    auto [low, high] = std::minmax(
        {roundTo(type, quotient * (1 - 0x1p-21)), roundTo(type, quotient * (1 + 0x1p-21))});
    return low <= actual && actual <= high;
  };
  for (size_t i = 0; i < peaks.values.size(); ++i)
    ASSERT_PRED3(isQuotient, peaks.type, result.scales.values[i],
                 peaks.values[i] / roundTo(q.type, INFINITY));
  for (int64_t i = 0; i < std::ssize(x.values); ++i)
    ASSERT_PRED3(isQuotient, q.type, q.values[i],
                 x.values[i] == 0 ? 0 : x.values[i] / result.scaleAt(i));
}

TEST(Quantize, ByBlocks) {
  for (auto [type, scale, rows, columns] : {std::tuple(RADDLE_E4M3, RADDLE_F32, 1, 128),
                                            {RADDLE_E5M2, RADDLE_F32, 128, 128},
                                            {RADDLE_E4M3, RADDLE_E8M0, 1, 32},
                                            {RADDLE_E2M1, RADDLE_E8M0, 1, 32},
                                            {RADDLE_E2M1, RADDLE_E4M3, 1, 16}}) {
    Settings parameters{{"Q", raddle_type_name(type)},
                        {"Scale", raddle_type_name(scale)},
                        {"GM", std::to_string(rows)},
                        {"GK", std::to_string(columns)}};
    SCOPED_TRACE(fmt::format("{}", parameters));
    checkQuantizer(libraryKernel("quantize", parameters),
                   {type, {260, 138}, scale, {rows, columns}, 1});
  }
}

TEST(Quantize, ByRows) {
  for (int64_t length : {7, 5000})
    checkQuantizer(libraryKernel("quantize_rows"),
                   {RADDLE_E4M3, {5, length}, RADDLE_F32, {1, length}, 1});
}

TEST(ScaledAttention, MatchesTheFormula) {
  for (auto [sizes, causal, fast] : {std::tuple(AttentionSizes{2, 70, 200, 2, 1, 64}, false, true),
                                     {{1, 200, 150, 2, 2, 128}, true, false},
                                     {{1, 40, 270, 1, 1, 256}, true, true}}) {
    if (onGpu())
      sizes = {2, 5 * sizes.queries, 5 * sizes.keys, 3 * sizes.heads, sizes.keyHeads, sizes.depth};
    Attention real(sizes, causal, RADDLE_E4M3);
    Array q = real.q, k = real.k, v = real.v;
    std::vector<Array> scales;
    for (Array *tensor : {&real.q, &real.k, &real.v}) {
      int64_t length = tensor->shape[1], heads = tensor->shape[2];
      Array &perHead =
          scales.emplace_back(randomScales(RADDLE_F32, {sizes.batch, heads}, scales.size()));
      // A head of zeros has a scale of 0.
      if (tensor == &real.q && heads > 1)
        perHead.values.back() = 0;
      for (int64_t position = 0; double &value : tensor->values) {
        int64_t row = position++ / sizes.depth;
        value *= perHead.at({row / heads / length, row % heads});
      }
    }
    run(libraryKernel("attention_fp8", real.parameters({{"fast", textOf(fast)}})),
        {&q, &k, &v, &scales[0], &scales[1], &scales[2], &real.o, real.scale});
    EXPECT_TRUE(real.outputIsRight()) << "depth " << sizes.depth;
  }
}

TEST(Fp8Sums, ArePromotedUnlessFast) {
  constexpr int64_t depth = 32768;
  auto sumOfOnes = [](bool fast) {
    Array ones(RADDLE_E4M3, {1, depth}, 1), unit(RADDLE_F32, {1}, 1);
    Array c(RADDLE_F32, {1, 1}, Data::Poison);
    run(libraryKernel("gemm_fp8",
                      {{"Out", "f32"}, {"BM", "64"}, {"BN", "16"}, {"fast", textOf(fast)}},
                      {{"split", "1"}}),
        {&ones, &ones, &unit, &unit, &c});
    return c.values[0];
  };
  EXPECT_EQ(sumOfOnes(false), depth);
  // With Hopper's 13 bits after the point, adding 1 to 2¹⁴ does nothing.
  EXPECT_EQ(sumOfOnes(true), target() == "sm_90a" ? 1 << 14 : depth);
}

/// attention.tile as it is, in e4m3, and attention_fp8.tile with scales of 1. A pin says how the
/// weights reach the second product: by permuting its depth, or by moving them between threads.
class Fp8Attention : public testing::TestWithParam<std::tuple<bool, bool>> {
protected:
  const bool hasScales = std::get<0>(GetParam()), permutes = std::get<1>(GetParam());

  void SetUp() override {
    if (onBlackwell() && permutes)
      GTEST_SKIP() << "a thread holds whole rows here, so there is nothing to permute";
  }

  void attend(Attention &a, double scale, Settings tiles = {}) const {
    Array ones(RADDLE_F32, {a.sizes.batch, a.sizes.heads}, 1);
    Array keyOnes(RADDLE_F32, {a.sizes.batch, a.sizes.keyHeads}, 1);
    std::vector<Operand> operands{&a.q, &a.k, &a.v, &a.o, scale};
    if (hasScales)
      operands.insert(operands.begin() + 3, {&ones, &keyOnes, &keyOnes});
    run(libraryKernel(hasScales ? "attention_fp8" : "attention", a.parameters(std::move(tiles)),
                      {{"permute_depth", textOf(permutes)}}),
        operands);
  }

  /// The result for one query and values of 1, where the keys from `first` up to `last` score
  /// `lead` above the others.
  testing::AssertionResult averagesOnes(int64_t keys, int64_t first, int64_t last, double lead,
                                        double tolerance) const {
    Attention attention({1, 1, keys, 1, 1, 32}, /*causal=*/false, RADDLE_E4M3);
    attention.q.fill(0);
    attention.k.fill(0);
    attention.v.fill(1);
    attention.q.values[0] = first < last;
    for (int64_t key = first; key < last; ++key)
      attention.k.values[attention.k.position({0, key})] = 1;
    attend(attention, lead, {{"BM", "64"}});
    return agrees(attention.o, {RADDLE_BF16, attention.o.shape, 1}, tolerance / 2);
  }
};

TEST_P(Fp8Attention, MatchesTheFormula) {
  for (bool causal : {false, true}) {
    Attention attention(onGpu() ? AttentionSizes{2, 1100, 1031, 6, 2, 128}
                                : AttentionSizes{1, 140, 270, 1, 1, causal ? 64 : 128},
                        causal, RADDLE_E4M3);
    attend(attention, attention.scale);
    EXPECT_TRUE(attention.outputIsRight()) << (causal ? "causal" : "full");
  }
}

TEST_P(Fp8Attention, LongSumsAreExact) { EXPECT_TRUE(averagesOnes(131'072, 0, 0, 1, 0)); }

TEST_P(Fp8Attention, WeightsAreNotClamped) {
  constexpr double lead = 3.9 * std::numbers::ln2;
  EXPECT_TRUE(averagesOnes(256, 0, 128, lead, 0.01));
  EXPECT_TRUE(averagesOnes(256, 128, 256, lead, 0.01));
}

TEST_P(Fp8Attention, SmallWeightsDoNotFlush) { EXPECT_TRUE(averagesOnes(4096, 0, 1, 7, 0.05)); }

TEST_P(Fp8Attention, OneHotWeightsSelectTheirRows) {
  constexpr int64_t queries = 130, keys = 200, heads = 3, depth = 64;
  Attention attention({1, queries, keys, heads, heads, depth}, /*causal=*/false, RADDLE_E4M3);
  // A key is the bits of its position as signs, and a query those of the key that it selects.
  auto spell = [](Array &array, int64_t row, int64_t head, int64_t key) {
    for (int64_t d = 0; d < depth; ++d)
      array.values[array.position({0, row, head, d})] = d >= 8 ? 0 : key >> d & 1 ? 1 : -1;
  };
  Array expected = attention.o;
  for (int64_t head = 0; head < heads; ++head) {
    for (int64_t key = 0; key < keys; ++key)
      spell(attention.k, key, head, key);
    for (int64_t query = 0; query < queries; ++query) {
      int64_t key = (query + head * queries) * 37 % keys;
      spell(attention.q, query, head, key);
      std::copy_n(&attention.v.values[attention.v.position({0, key, head})], depth,
                  &expected.values[expected.position({0, query, head})]);
    }
  }
  attend(attention, 64);
  EXPECT_TRUE(agrees(attention.o, expected));
}

INSTANTIATE_TEST_SUITE_P(HardCases, Fp8Attention,
                         testing::Combine(testing::Bool(), testing::Bool()), [](const auto &info) {
                           return std::string(std::get<0>(info.param) ? "scaled_" : "") +
                                  (std::get<1>(info.param) ? "permuted" : "shuffled");
                         });

} // namespace
} // namespace raddle::test
