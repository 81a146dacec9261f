// Splitting a reduction and packing heads change a result by its rounding at most.
#include "tests/execution/problems.h"

#include <cmath>

namespace raddle::test {
namespace {

const Settings smallTiles{{"BM", "64"}, {"BN", "64"}};
const Settings split{{"split", "64"}};

TEST(Splits, SumsAreExactAtAnyLength) {
  for (const Settings &knobs : {split, Settings{{"split_every", "3"}}}) {
    Kernel kernel = libraryKernel("gemm", {{"BM", "64"}, {"BN", "64"}, {"BK", "64"}}, knobs);
    for (int64_t depth : {0, 8, 192, 200, 4000})
      EXPECT_TRUE(Gemm(70, 60, depth, Data::SmallIntegers).check(kernel)) << "K " << depth;
  }
}

TEST(Splits, KeepOnlyTheColumnsOfTheResult) {
  Kernel kernel = libraryKernel("gemm", {{"BM", "64"}, {"BN", "128"}, {"BK", "64"}}, split);
  for (int64_t columns : {8, 61, 136})
    EXPECT_TRUE(Gemm(70, columns, 4000, Data::SmallIntegers).check(kernel)) << "N " << columns;
}

TEST(Splits, NeedNoWorkspaceUnlessTheirLengthIsPinned) {
  auto launch = [](const Settings &knobs) {
    Gemm problem(16, 64, 4096, Data::SmallIntegers);
    DeviceArray a(device(), problem.a), b(device(), problem.b), c(device(), problem.c);
    Arguments arguments{a.tensor(), b.tensor(), c.tensor()};
    Kernel kernel = libraryKernel("gemm", smallTiles, knobs);
    EXPECT_GT(kernel.workspaceSize(arguments), 0U);
    kernel.launch(device(), arguments);
    device().synchronize();
    c.read(&problem.c.values);
    return isProduct(problem.c, problem.a, problem.b);
  };
  EXPECT_TRUE(launch(split));
  EXPECT_THROW(launch({{"split_every", "4"}}), Error);
}

TEST(Splits, JoinExtremesAndCountAFirstValueOnce) {
  Kernel kernel = compile(R"(
    kernel summary(x: f32[M, N], out y: f32[3, M]) {
      parallel m in tiles(M, 8) {
        var total, top, low = full<f32>(8, 1, 5), full<f32>(8, 1, -inf), full<f32>(8, 1, 1)
        for n in tiles(N, 512) {
          total -= rowsum(x[m, n])
          top = max(top, rowmax(where(cols(n) < N, x[m, n], -inf)))
          low = min(low, rowmin(x[m, n] * x[m, n] + 2))
        }
        y[0, m, None] = total
        y[1, m, None] = top
        y[2, m, None] = low
      }
    })",
                          {}, split);
  for (int64_t length : {0, 600, 40'000}) {
    Array x(RADDLE_F32, {9, length}, Data::SmallIntegers), y(RADDLE_F32, {3, 9}, Data::Poison);
    Array expected = y;
    run(kernel, {&x, &expected}, {}, interpreter());
    run(kernel, {&x, &y});
    EXPECT_TRUE(agrees(y, expected)) << "N " << length;
  }
}

TEST(Splits, JoinScalarsBesideTiles) {
  Kernel kernel = compile(R"(
    kernel weighed(x: f32[M, 512], w: f32[M], out y: f32[512]) {
      parallel once in 1 {
        var total, peak = zeros<f32>(512), -inf
        for m in M {
          total += x[m, :]
          peak = max(peak, w[m] - 100)
        }
        y[:] = total * peak
      }
    })",
                          {}, {{"split_every", "3"}});
  Array x(RADDLE_F32, {40, 512}, Data::SmallIntegers), w(RADDLE_F32, {40}, Data::SmallIntegers);
  Array y(RADDLE_F32, {512}, Data::Poison), expected = y;
  run(kernel, {&x, &w, &expected}, {}, interpreter());
  run(kernel, {&x, &w, &y});
  EXPECT_TRUE(agrees(y, expected));
}

TEST(Splits, ShareTheLongerOfTwoNestedLoops) {
  constexpr std::string_view source = R"(
    kernel total<biased = false>(x: f32[B, N], out y: f32[1]) {
      parallel once in 1 {
        var sum = zeros<f32>(1024)
        for b in B {
          if biased { sum += 1 }
          for n in tiles(b, N, 1024) { sum += x[b, n] }
        }
        y[:] = rowsum(sum[None, :])[0, :]
      }
    })";
  for (const char *biased : {"false", "true"}) {
    Kernel kernel = compile(source, {{"biased", biased}}, split);
    for (const Shape &shape : {Shape{3, 40'000}, Shape{90, 2000}}) {
      Array x(RADDLE_F32, shape, Data::SmallIntegers), y(RADDLE_F32, {1}, Data::Poison);
      Array expected = y;
      run(kernel, {&x, &expected}, {}, interpreter());
      run(kernel, {&x, &y});
      EXPECT_TRUE(agrees(y, expected)) << shape[0] << " rows, biased " << biased;
    }
  }
}

TEST(Splits, RescaleEachPartsSums) {
  for (const char *name : {"attention", "attention_lazy"})
    for (bool causal : {false, true}) {
      Attention problem({.queries = 3, .keys = 2100, .heads = 2}, causal);
      EXPECT_TRUE(problem.check(libraryKernel(name, problem.parameters(smallTiles), split)))
          << name << (causal ? ", causal" : "");
    }
}

TEST(Splits, SurviveAPartThatSeesNoKey) {
  Attention problem({.queries = 200, .keys = 150}, true);
  EXPECT_TRUE(problem.check(
      libraryKernel("attention", problem.parameters(smallTiles), {{"split_every", "1"}})));
}

TEST(Splits, GiveTheSameBitsInAnyOrder) {
  Attention problem({.queries = 2, .keys = 2100}, false);
  Kernel kernel = libraryKernel("attention", problem.parameters(smallTiles), split);
  ASSERT_TRUE(problem.check(kernel, {.seed = 1}));
  Array first = problem.o;
  ASSERT_TRUE(problem.check(kernel, {.maxSms = 2, .seed = 2}));
  EXPECT_TRUE(agrees(problem.o, first));
}

TEST(Splits, LeaveAnInvariantKernelsRowsAlone) {
  constexpr std::string_view source = R"(
    kernel linear<BM = auto, BN = auto>(a: bf16[M, K], b: bf16[N, K], out c: f32[M, N]) {
      parallel m in tiles(M, BM), n in tiles(N, BN) {
        var acc = zeros<f32>(BM, BN)
        for k in tiles(K, 64) { acc += dot(a[m, k], b[n, k].T) }
        c[m, n] = acc
      }
    })";
  for (const Settings &knobs : {Settings{}, Settings{{"split_every", "8"}}}) {
    Kernel kernel = compile(source, {{"invariant", "true"}}, knobs);
    Array many(RADDLE_BF16, {140, 1100}, Data::Normal), b(RADDLE_BF16, {32, 1100}, Data::Normal, 1);
    Array one(RADDLE_BF16, {1, 1100}, 0.0);
    std::copy_n(many.values.begin(), one.values.size(), one.values.begin());
    Array all(RADDLE_F32, {140, 32}, Data::Poison), first(RADDLE_F32, {1, 32}, Data::Poison);
    run(kernel, {&many, &b, &all});
    run(kernel, {&one, &b, &first});
    all.values.resize(first.values.size());
    EXPECT_EQ(all.values, first.values);
  }
}

TEST(Packs, TakeGroupsOfAnySize) {
  for (const Settings &knobs : {Settings{{"pack", "4"}}, Settings{{"pack", "4"}, {"split", "64"}}})
    for (int64_t group : {1, 3, 4, 6}) {
      Attention problem({.queries = 5, .keys = 1100, .heads = 2 * group, .keyHeads = 2}, true);
      EXPECT_TRUE(problem.check(
          libraryKernel("attention", problem.parameters({{"BM", "4"}, {"BN", "64"}}), knobs)))
          << group << " heads in a group";
    }
}

TEST(Choices, AreRightInEachClassOfSizes) {
  Kernel kernel = libraryKernel("gemm");
  for (int64_t rows : {1, 17, 64, 90, 300, 1030})
    EXPECT_TRUE(Gemm(rows, 72, rows < 100 ? 2056 : 136, Data::SmallIntegers).check(kernel))
        << "M " << rows;
}

} // namespace
} // namespace raddle::test
