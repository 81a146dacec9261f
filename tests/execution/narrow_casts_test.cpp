// Casts to and from the 8- and 4-bit types, at every code and between every two.
#include "tests/execution/harness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace raddle::test {
namespace {

Kernel converter(raddle_type from, raddle_type to) {
  return compile(R"(
    kernel convert<From, To>(x: From[N], out y: To[N]) {
      parallel n in tiles(N, 1024) { y[n] = To(x[n]) }
    })",
                 {{"From", raddle_type_name(from)}, {"To", raddle_type_name(to)}});
}

/// The value of a code, as the formats' standard defines it.
double valueOf(raddle_type type, int code) {
  auto real = [&](int exponentBits, int fractionBits) {
    int fraction = code % (1 << fractionBits),
        exponent = (code >> fractionBits) % (1 << exponentBits);
    int bias = (1 << (exponentBits - 1)) - 1;
    double sign = code >> (exponentBits + fractionBits) ? -1 : 1;
    return sign * std::ldexp((exponent > 0) + std::ldexp(fraction, -fractionBits),
                             std::max(exponent, 1) - bias);
  };
  switch (type) {
  case RADDLE_E4M3:
    return code % 128 == 127 ? NAN : real(4, 3);
  case RADDLE_E5M2:
    return code % 128 > 124 ? NAN : code % 128 == 124 ? real(5, 2) * INFINITY : real(5, 2);
  case RADDLE_E2M1:
    return real(2, 1);
  case RADDLE_E8M0:
    return code == 255 ? NAN : std::ldexp(1, code - 127);
  default:
    return type == RADDLE_I8 && code >= 128 ? code - 256 : code;
  }
}

class NarrowCasts : public testing::TestWithParam<raddle_type> {
protected:
  NarrowCasts() {
    for (int code = 0; code < 1 << bits; ++code)
      if (std::isfinite(valueOf(type, code)))
        ladder.emplace(valueOf(type, code), code);
  }

  /// What a cast gives, found by searching the type's values.
  double cast(double x) const {
    if (std::isnan(x))
      return type == RADDLE_E2M1 ? 6 : isNarrowFloat(type) ? NAN : 0;
    x = std::clamp(x, ladder.begin()->first, ladder.rbegin()->first);
    auto above = ladder.lower_bound(x);
    if (!isNarrowFloat(type))
      return std::trunc(x);
    if (above->first == x || type == RADDLE_E8M0)
      return above->first;
    double below = std::prev(above)->first, tie = (below + above->first) / 2;
    return x > tie || (x == tie && above->second % 2 == 0) ? above->first : below;
  }

  void checkCastsOf(raddle_type from, const std::vector<double> &values) const {
    Array x(from, {std::ssize(values) * 8}, Data::Poison), y(type, x.shape, Data::Poison);
    Array expected = y;
    // Each value at every place in a word.
    for (size_t i = 0; i < x.values.size(); ++i) {
      x.values[i] = values[i / 8];
      expected.values[i] = cast(x.values[i]);
    }
    run(converter(from, type), {&x, &y});
    EXPECT_TRUE(agrees(y, expected)) << "from " << raddle_type_name(from);
  }

  const raddle_type type = GetParam();
  const int bits = raddle_type_bits(type);
  std::map<double, int> ladder; ///< The finite values, with their codes.
};

TEST_P(NarrowCasts, EveryCodeWidensExactly) {
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  Buffer codes(device(), bytes);
  int perByte = 8 / bits;
  for (raddle_type to : {RADDLE_F32, RADDLE_BF16}) {
    Array actual(to, {256 * int64_t{perByte}}, Data::Poison), expected = actual;
    for (int i = 0; double &value : expected.values) {
      value = valueOf(type, (i / perByte >> i % perByte * bits) % (1 << bits));
      ++i;
    }
    DeviceArray y(device(), actual);
    converter(type, to).launch(device(), {Tensor{codes.data(), type, actual.shape}, y.tensor()});
    device().synchronize();
    EXPECT_TRUE(y.read(&actual.values));
    EXPECT_TRUE(agrees(actual, expected)) << "to " << raddle_type_name(to);
  }
}

TEST_P(NarrowCasts, FloatsRoundAndSaturate) {
  std::vector<double> values{NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 0, -0.0, 1e-42F, -1e-42F};
  double previous = ladder.begin()->first - 1;
  for (auto [value, code] : ladder)
    for (float centre : {value, (std::exchange(previous, value) + value) / 2, value * 1.25})
      values.insert(values.end(),
                    {std::nextafter(centre, -INFINITY), centre, std::nextafter(centre, INFINITY)});
  checkCastsOf(RADDLE_F32, values);
  for (raddle_type from : {RADDLE_BF16, RADDLE_F16}) {
    for (double &value : values)
      value = roundTo(from, value);
    std::erase_if(values, [&](double value) {
      return std::isfinite(value) && std::abs(value) > (from == RADDLE_F16 ? 65504 : 3e38);
    });
    checkCastsOf(from, values);
  }
}

TEST_P(NarrowCasts, IntegersRoundAndSaturate) {
  std::vector<double> values(1200);
  std::iota(values.begin(), values.end(), -600);
  values.insert(values.end(), {57344, 61440, 0x1p24 + 1, 0x1p32 + 3, -0x1p32, 0x1p62, -0x1p63});
  checkCastsOf(RADDLE_I64, values);
}

TEST_P(NarrowCasts, NarrowTypesConvertToEachOther) {
  for (raddle_type from : {RADDLE_U8, RADDLE_I8, RADDLE_E5M2, RADDLE_E2M1, RADDLE_E8M0}) {
    std::vector<double> values(1 << raddle_type_bits(from));
    for (int code = 0; double &value : values)
      value = valueOf(from, code++);
    if (from != type)
      checkCastsOf(from, values);
  }
}

INSTANTIATE_TEST_SUITE_P(Types, NarrowCasts,
                         testing::Values(RADDLE_I8, RADDLE_U8, RADDLE_E4M3, RADDLE_E5M2,
                                         RADDLE_E2M1, RADDLE_E8M0),
                         [](const auto &info) { return raddle_type_name(info.param); });

} // namespace
} // namespace raddle::test
