// A `tile.round` launches a run of blocks several times in turn.
#include "tests/execution/problems.h"

namespace raddle::test {
namespace {

/// Only the dialect has rounds, so this turns the source's last argument, `r: i64`, into one.
Kernel inRounds(std::string_view source, int count, const Settings &schedule = {}) {
  constexpr std::string_view argument = ", in \"r\" %r: i64";
  std::string text = compile(source).emit(RADDLE_FORMAT_TILE);
  size_t position = text.find(argument);
  text.erase(position, argument.size());
  text.insert(text.find('\n', position), "\n%r = tile.round " + std::to_string(count));
  return compile(text, {}, schedule);
}

/// Each round multiplies 256 of the depth, by way of a copy of that much of `a`.
constexpr std::string_view gemmByDepth = R"(
  kernel gemm(a: bf16[M, K], b: bf16[N, K], out c: bf16[M, N], r: i64) {
    scratch part: bf16[M, 256]
    scratch sums: f32[M, N]
    let first = r * 256
    let depth = min(K - first, 256)
    parallel m in tiles(M, 64), k in tiles(depth, 64) {
      part[m, k] = a[m, span(first + k.start, 64)]
    }
    parallel m in tiles(M, 64), n in tiles(N, 64) {
      var acc = zeros<f32>(64, 64)
      for k in tiles(depth, 64) { acc += dot(part[m, k], b[n, span(first + k.start, 64)].T) }
      if r == 0 { sums[m, n] = acc } else { sums[m, n] = sums[m, n] + acc }
    }
    parallel m in tiles(M, 64), n in tiles(N, 64) { c[m, n] = bf16(sums[m, n]) }
  })";

/// Each round gives 64 columns.
constexpr std::string_view gemmByColumns = R"(
  kernel gemm(a: bf16[M, K], b: bf16[N, K], out c: bf16[M, N], r: i64) {
    parallel m in tiles(M, 64), n in tiles(64, 32) {
      let own = span(r * 64 + n.start, 32)
      var acc = zeros<f32>(64, 32)
      for k in tiles(K, 64) { acc += dot(a[m, k], b[own, k].T) }
      c[m, own] = bf16(acc)
    }
  })";

TEST(Rounds, PassValuesThroughScratch) {
  Kernel kernel = inRounds(gemmByDepth, 3);
  for (int64_t depth : {8, 520, 768})
    EXPECT_TRUE(Gemm(70, 130, depth, Data::SmallIntegers).check(kernel)) << "K " << depth;
}

TEST(Rounds, AreEachALaunchOfTheirOwnToTheInterpreter) {
  Kernel kernel = inRounds(R"(
    kernel turns(inout y: i64[N], r: i64) {
      parallel i in N { y[(i + r) % N] = y[(i + r) % N] * 10 + i }
    })",
                           3);
  for (const Device *on : {&interpreter(), &device()}) {
    Array y(RADDLE_I64, {4}, 0.0);
    run(kernel, {&y}, {}, *on);
    EXPECT_EQ(y.values, (std::vector<double>{32, 103, 210, 321}));
  }
}

TEST(Rounds, RepeatTheJoinOfASplit) {
  Kernel kernel = inRounds(gemmByColumns, 3, {{"split", "64"}});
  EXPECT_TRUE(Gemm(70, 136, 2000, Data::SmallIntegers).check(kernel));
}

TEST(Rounds, RefuseASplitThatWouldVary) {
  Kernel kernel = inRounds(gemmByDepth, 3, {{"split@2", "64"}});
  EXPECT_THROW((void)Gemm(70, 130, 768, Data::SmallIntegers).check(kernel), Error);
}

TEST(Rounds, RepeatARepacking) {
  Gemm problem(70, 136, 203, Data::SmallIntegers);
  problem.a.placement = problem.b.placement = Placement::Dense;
  EXPECT_TRUE(problem.check(inRounds(gemmByColumns, 3, {{"repack", "true"}})));
}

TEST(Rounds, DrawTicketsAnew) {
  Kernel kernel = inRounds(gemmByColumns, 2, {{"tickets", "true"}, {"cluster", "1"}});
  EXPECT_TRUE(Gemm(1100, 128, 64, Data::SmallIntegers).check(kernel, {.maxSms = 2}));
}

TEST(Rounds, MayBeMany) {
  Kernel kernel = inRounds(R"(
    kernel count(inout y: i64[1], r: i64) {
      parallel i in r % 2 { y[0] = y[0] + r }
    })",
                           1024);
  Array y(RADDLE_I64, {1}, 0.0);
  run(kernel, {&y});
  EXPECT_EQ(y.values.front(), 512 * 512);
}

} // namespace
} // namespace raddle::test
