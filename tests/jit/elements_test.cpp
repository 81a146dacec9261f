#include "compiler/jit/elements.h"

#include <gtest/gtest.h>

#include <cmath>

namespace raddle::jit {
namespace {

using runtime::ElementType;

Difference compareFloats(const std::vector<float> &actual, const std::vector<float> &expected) {
  return compare(ElementType::F32, std::as_bytes(std::span(actual)),
                 std::as_bytes(std::span(expected)));
}

TEST(Elements, RoundToNearestEven) {
  auto round = [](ElementType type, double value) {
    std::array<std::byte, 8> bytes{};
    storeFloat(type, bytes.data(), 1, value);
    return loadElement(type, bytes.data(), 1);
  };
  EXPECT_EQ(round(ElementType::BF16, -257), -256);
  EXPECT_EQ(round(ElementType::F16, 2051), 2052);
  EXPECT_EQ(round(ElementType::F16, 0x1p-24), 0x1p-24);
  EXPECT_EQ(round(ElementType::F16, 65520), INFINITY);
  EXPECT_EQ(round(ElementType::TF32, 2049), 2048);
  EXPECT_EQ(round(ElementType::E4M3, 17 + 1e-12), 18);
  EXPECT_EQ(round(ElementType::E4M3, -INFINITY), -448);
  EXPECT_EQ(round(ElementType::E5M2, 1e9), 57344);
  EXPECT_EQ(round(ElementType::E5M2, -INFINITY), -INFINITY);
  EXPECT_EQ(round(ElementType::E2M1, -2.5), -2);
  EXPECT_EQ(round(ElementType::E8M0, 4.1), 8);
}

TEST(Elements, IntegersKeepTheirValuesAndTheirNeighbours) {
  std::array<std::byte, 4> bytes{};
  storeInteger(ElementType::U32, bytes.data(), 0, UINT32_MAX);
  EXPECT_EQ(loadElement(ElementType::U32, bytes.data(), 0), UINT32_MAX);
  storeInteger(ElementType::I4, bytes.data(), 2, 7);
  storeInteger(ElementType::I4, bytes.data(), 3, -8);
  EXPECT_EQ(loadElement(ElementType::U32, bytes.data(), 0), 0xFFFF87FF);
  EXPECT_EQ(loadElement(ElementType::I4, bytes.data(), 2), 7);
  EXPECT_EQ(loadElement(ElementType::I4, bytes.data(), 3), -8);
  EXPECT_EQ(loadElement(ElementType::U4, bytes.data(), 3), 8);
}

TEST(Compare, WantsTheSameNaNsAndInfinities) {
  EXPECT_TRUE(compareFloats({NAN, -INFINITY, 0}, {-NAN, -INFINITY, -0.0F}).within(0));
  EXPECT_FALSE(compareFloats({1, NAN}, {1, 2}).within(1));
  EXPECT_FALSE(compareFloats({1, 2}, {1, INFINITY}).within(1));
  EXPECT_FALSE(compareFloats({1e-9F}, {0}).within(1));
}

TEST(Compare, SeesBothHalvesOfAPackedByte) {
  std::array actual{std::byte{0x21}, std::byte{0x73}}, expected{std::byte{0x21}, std::byte{0x63}};
  Difference difference = compare(ElementType::E2M1, actual, expected);
  EXPECT_EQ(difference.worstElement, 3U);
  EXPECT_EQ(difference.largest, (6.0 - 4) / 4);
  for (ElementType type : {ElementType::I4, ElementType::U4}) {
    EXPECT_TRUE(compare(type, actual, actual).within(0));
    EXPECT_FALSE(compare(type, actual, expected).within(1));
    EXPECT_EQ(compare(type, actual, expected).worstElement, 3U);
  }
}

TEST(Compare, SeesAFaultAmongSmallValues) {
  std::vector<float> expected(10000, 0.01F);
  std::vector<float> actual(10000, 0);
  actual[0] = expected[0] = 1;
  Difference difference = compareFloats(actual, expected);
  EXPECT_NEAR(difference.largest, 0.01, 1e-6);
  EXPECT_FALSE(difference.within(toleranceFor(ElementType::BF16, runtime::Access::Out)));
}

} // namespace
} // namespace raddle::jit
