// A schedule never changes what a kernel means, however short its loops are.
#include "tests/execution/problems.h"

#include <sstream>

namespace raddle::test {
namespace {

/// Settings written as "name=value ...". A name that starts with a capital is a parameter, and
/// any other a knob. Every entry pins `stages`, which sets the trip counts to try.
using Entries = std::vector<const char *>;

/// The shared entries, and those of the target under test.
Entries forTarget(Entries shared, const Entries &hopper, const Entries &blackwell) {
  std::ranges::copy(onBlackwell() ? blackwell : hopper, std::back_inserter(shared));
  return shared;
}

Entries gemmSchedules() {
  return forTarget(
      {
          "BM=128 stages=1 specialize=true",
          "BM=128 stages=2 overlap=false",
          "BM=128 stages=4",
          "BM=64 stages=3 consumers=1",
          "BM=128 stages=2 consumers=1",
          "BM=192 stages=2 consumers=3",
          "BM=128 stages=3 persistent=false",
          "BM=128 stages=3 persistent=true pingpong=false",
          "BM=128 stages=2 cluster=2 persistent=false",
          "BM=128 stages=3 cluster=2 persistent=true",
          "BM=128 stages=2 cluster=1 reorder=false",
          "BM=128 stages=2 bulk_stores=false",
          "BM=128 stages=2 swap_operands=true",
          "BM=16 stages=2 swap_operands=false",
          "BM=16 stages=3",
          "BM=256 stages=2 consumers=4",
      },
      {
          "BM=128 stages=1 specialize=false",
          "BM=128 stages=3 specialize=false",
          "BM=128 stages=2 overlap=true",
          "BM=128 stages=3 persistent=true pingpong=true",
          "BM=128 stages=2 cluster=2 pingpong=false",
          "BM=128 stages=2 cluster=4",
          "BM=128 stages=2 cluster=8",
      },
      {"BM=256 stages=2 pingpong=true cluster=1", "BM=256 stages=2 pingpong=true cluster=2"});
}

Entries attentionSchedules() {
  return forTarget(
      {
          "BM=128 stages=1 overlap=false",
          "BM=128 stages=2 overlap=false pingpong=false",
          "BM=128 stages=2 overlap=true pingpong=false",
          "BM=128 stages=3 overlap=true persistent=false",
          "BM=64 stages=3 consumers=1 persistent=true",
          "BM=128 stages=2 split_masks=false defer_sums=false",
          "BM=128 stages=2 fold_scales=false bulk_stores=false",
          "BM=128 stages=2 reorder=false",
          "BM=64 stages=2 consumers=2",
      },
      {
          "BM=128 stages=2 specialize=false",
          "BM=128 stages=2 overlap=false pingpong=true",
          "BM=128 stages=2 overlap=true pingpong=true",
          "BM=192 stages=2 consumers=3 pingpong=true",
      },
      {
          "BM=128 stages=2 consumers=1",
          "BM=256 stages=2 overlap=true pingpong=true",
          "BM=256 stages=1 pingpong=false",
          "BM=192 stages=2 consumers=4 pingpong=true",
      });
}

class Scheduled : public testing::TestWithParam<const char *> {
protected:
  Scheduled() {
    std::istringstream words(GetParam());
    for (std::string word; words >> word;) {
      size_t equals = word.find('=');
      (std::isupper(word[0]) ? parameters : knobs)[word.substr(0, equals)] =
          word.substr(equals + 1);
    }
  }

  int64_t mostTrips() const { return 2 * std::stoi(knobs.at("stages")) + 1; }
  int64_t tileRows() const { return std::stoi(parameters.at("BM")); }

  /// A loop extent that gives this many tiles of 64, the last one partial.
  static int64_t extentFor(int64_t trips) { return std::max<int64_t>(64 * trips - 8, 0); }

  /// Few SMs, so that a persistent CTA takes several work items.
  LaunchOptions crowded(int64_t trips) const {
    return {.maxSms = std::max(2, knobs.contains("cluster") ? std::stoi(knobs.at("cluster")) : 1),
            .seed = static_cast<uint64_t>(trips)};
  }

  Settings parameters{{"BN", "64"}};
  Settings knobs;
};

class ScheduledGemm : public Scheduled {};
class ScheduledAttention : public Scheduled {};

TEST_P(ScheduledGemm, IsExactAtEveryTripCount) {
  Kernel kernel = libraryKernel("gemm", parameters, knobs);
  // Three work items leave a pair of CTAs, and a pair of consumers, with unequal shares.
  for (int64_t trips = 0; trips <= mostTrips(); ++trips)
    EXPECT_TRUE(Gemm(2 * tileRows() + 5, 56, extentFor(trips), Data::SmallIntegers)
                    .check(kernel, crowded(trips)))
        << trips << " trips";
}

TEST_P(ScheduledGemm, IsExactWhereClustersCanMulticast) {
  Kernel kernel = libraryKernel("gemm", parameters, knobs);
  // CTAs share loads only if the items along an axis fill whole clusters.
  for (int64_t trips = 0; trips <= mostTrips(); ++trips)
    EXPECT_TRUE(Gemm(2 * tileRows() - 5, 4 * 64 - 8, extentFor(trips), Data::SmallIntegers)
                    .check(kernel, crowded(trips)))
        << trips << " trips";
}

TEST(Schedules, AGridOfWholeBandsTakesEveryItem) {
  Kernel kernel = libraryKernel("gemm", {{"BM", "128"}, {"BN", "64"}, {"BK", "64"}},
                                {{"cluster", "2"}, {"split", "1"}});
  // 18 × 16 items take nine rounds on 34 SMs, and so on 32. The last band is narrow.
  EXPECT_TRUE(Gemm(18 * 128 - 5, 16 * 64, 16, Data::SmallIntegers).check(kernel, {.maxSms = 34}));
}

TEST(Schedules, AProducerFeedsLoopsWithoutMmas) {
  constexpr std::string_view source = R"(
    kernel centre(x: bf16[M, N], out sums: f32[N], out y: f32[M, N]) {
      parallel n in tiles(N, 64) {
        var total = zeros<f32>(1, 64)
        for m in tiles(M, 32) { total += colsum(f32(x[m, n]) * f32(x[m, n])) }
        sums[n] = total[0, :]
        for m in tiles(M, 32) { y[m, n] = total - 2 * f32(x[m, n]) }
      }
    })";
  for (const char *split : {"1", "64"}) {
    Kernel kernel =
        compile(source, {}, {{"load_ahead", "true"}, {"consumers", "1"}, {"split", split}});
    for (int64_t rows : {0, 5, 300, 3000}) {
      Array x(RADDLE_BF16, {rows, 200}, Data::SmallIntegers), y(RADDLE_F32, x.shape, Data::Poison);
      x.placement = rows == 5 ? Placement::Columns : x.placement;
      Array sums(RADDLE_F32, {200}, Data::Poison), expectedSums = sums, expected = y;
      run(kernel, {&x, &expectedSums, &expected}, {}, interpreter());
      run(kernel, {&x, &sums, &y}, {.maxSms = 1});
      EXPECT_TRUE(agrees(sums, expectedSums) && agrees(y, expected)) << rows << " rows";
    }
  }
}

TEST(Schedules, AProducerLeavesRoomForItself) {
  Kernel kernel = compile(R"(
    kernel sums(x: bf16[M, 4096], out y: f32[1, 4096]) {
      parallel once in 1 {
        var total = zeros<f32>(1, 4096)
        for m in tiles(M, 8) { total += colsum(f32(x[m, :])) }
        y[:, :] = total
      }
    })",
                          {}, {{"load_ahead", "true"}});
  Array x(RADDLE_BF16, {20, 4096}, Data::SmallIntegers), y(RADDLE_F32, {1, 4096}, Data::Poison);
  Array expected = y;
  run(kernel, {&x, &expected}, {}, interpreter());
  run(kernel, {&x, &y});
  EXPECT_TRUE(agrees(y, expected));
}

/// On Hopper these take two instructions across.
TEST(Schedules, WideTilesAreExact) {
  for (auto [rows, columns] : {std::pair("192", "224"), {"128", "320"}, {"320", "128"}}) {
    Kernel kernel = libraryKernel("gemm", {{"BM", rows}, {"BN", columns}, {"BK", "64"}});
    EXPECT_TRUE(Gemm(330, 328, 136, Data::SmallIntegers).check(kernel)) << rows << " x " << columns;
  }
}

/// On Hopper the output is stored through a borrowed slot. On Blackwell the CTAs share their MMAs.
TEST(Schedules, WideAttentionSharesItsLoads) {
  Settings tiles{{"BM", "128"}, {"BN", onBlackwell() ? "64" : "80"}};
  for (int64_t trips = 0; trips <= 5; ++trips) {
    Attention problem(
        {.batch = 1, .queries = 500, .keys = std::max<int64_t>(80 * trips - 8, 0), .depth = 256},
        false);
    Kernel kernel = libraryKernel("attention", problem.parameters(tiles), {{"cluster", "2"}});
    EXPECT_TRUE(problem.check(kernel, {.maxSms = 2})) << trips << " trips";
  }
}

TEST(Schedules, TwoTilesOfQueriesFillTmem) {
  if (!onBlackwell())
    GTEST_SKIP() << "needs TMEM";
  for (auto [causal, cluster] : {std::pair{false, "1"}, {true, "1"}, {false, "2"}}) {
    Kernel kernel = libraryKernel("attention_lazy",
                                  Attention({.depth = 128}, causal).parameters({{"BM", "256"}}),
                                  {{"cluster", cluster}});
    EXPECT_EQ(kernel.report().spilled_bytes, 0);
    for (int64_t keys : {0, 100, 600})
      EXPECT_TRUE(Attention({.batch = 1, .queries = 530, .keys = keys, .depth = 128}, causal)
                      .check(kernel, {.maxSms = 2}))
          << keys << " keys in clusters of " << cluster << (causal ? ", causal" : "");
  }
}

TEST_P(ScheduledAttention, IsRightAtEveryTripCount) {
  for (bool causal : {false, true}) {
    Kernel kernel = libraryKernel("attention", Attention({}, causal).parameters(parameters), knobs);
    // Under the causal mask, the items of one launch differ in their trip counts.
    for (int64_t trips = 0; trips <= mostTrips(); ++trips) {
      AttentionSizes sizes{1, (causal ? 2 : 1) * tileRows() + 5, extentFor(trips)};
      EXPECT_TRUE(Attention(sizes, causal).check(kernel, crowded(trips)))
          << trips << (causal ? " trips, causal" : " trips");
    }
  }
}

std::string nameOf(const testing::TestParamInfo<const char *> &info) {
  return testName(info.param);
}

INSTANTIATE_TEST_SUITE_P(Schedules, ScheduledGemm, testing::ValuesIn(gemmSchedules()), nameOf);
INSTANTIATE_TEST_SUITE_P(Schedules, ScheduledAttention, testing::ValuesIn(attentionSchedules()),
                         nameOf);

} // namespace
} // namespace raddle::test
