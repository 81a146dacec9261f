#include "compiler/model/banks.h"

#include "dialects/layout/swizzle.h"

#include <gtest/gtest.h>

#include <numeric>

namespace raddle {
namespace {

TEST(Banks, AStrideOfWordsConflictsByItsCommonFactorWithTheBanks) {
  for (int64_t stride = 1; stride <= 130; ++stride) {
    BankUse use = bankUseOf(64, 4, [&](int64_t thread) { return thread * stride * 4; });
    EXPECT_EQ(use.ways, std::gcd(stride, 32)) << stride;
    EXPECT_EQ(use.passes, 2 * use.ways);
    EXPECT_EQ(use.leastPasses, 2);
  }
}

TEST(Banks, LanesThatShareAWordDontConflict) {
  EXPECT_EQ(bankUseOf(32, 4, [](int64_t) { return 256; }).passes, 1);
  EXPECT_EQ(bankUseOf(32, 1, [](int64_t lane) { return lane; }).passes, 1);
  EXPECT_EQ(bankUseOf(32, 2, [](int64_t lane) { return lane % 2 * 128 + lane / 2 % 2 * 2; }).ways,
            2);
}

TEST(Banks, WideAccessesTakeAPassForEachPartOfAWarp) {
  for (int64_t bytes : {8, 16}) {
    BankUse use = bankUseOf(32, bytes, [&](int64_t lane) { return lane * bytes; });
    EXPECT_EQ(use.passes, bytes / 4);
    EXPECT_EQ(use.ways, 1);
  }
}

TEST(Banks, ASwizzleSpreadsAColumnOfChunks) {
  for (int bits : {1, 2, 3}) {
    int64_t rowBytes = 16 << bits;
    layout::Swizzle swizzle{bits, 4, 3};
    EXPECT_EQ(bankUseOf(32, 16, [&](int64_t row) { return row * rowBytes; }).ways, 1 << bits);
    EXPECT_EQ(bankUseOf(32, 16, [&](int64_t row) { return swizzle(row * rowBytes); }).ways, 1);
  }
}

TEST(Banks, IdleLanesAskNothing) {
  auto firstThree = [](int64_t thread) {
    return thread < 3 ? std::optional(thread * 128) : std::nullopt;
  };
  EXPECT_EQ(bankUseOf(128, 4, firstThree).passes, 3);
  EXPECT_EQ(bankUseOf(128, 4, firstThree).leastPasses, 1);
}

} // namespace
} // namespace raddle
