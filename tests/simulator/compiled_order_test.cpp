// The order of global accesses in kernels that Raddle compiles: what the language allows raises no
// alarm, and removing any instruction that orders them does.
#include "tests/simulator/mutation.h"
#include "tests/simulator/workload.h"

#include <numeric>

namespace raddle::simulator::testing {
namespace {

/// A kernel of two vectors, x and y, of which x starts as 0, 1, 2, …
class CompiledOrder : public ::testing::TestWithParam<const char *> {
protected:
  void compile(const std::string &body) {
    artifact = contiguousVariantOf(
        compileSource("kernel k(inout x: i32[N], inout y: i32[N]) {\n" + body + "\n}",
                      {.targets = GetParam(), .ignoreTuning = true}, "order.tile"));
    ptx = artifact.variants.front().ptx;
  }

  /// Launches that PTX so many times in a row. Gives the fault's message, or nothing.
  std::string run(const std::string &code, int32_t times = 1) {
    std::ranges::fill(y, 0);
    std::iota(x.begin(), x.end(), 0);
    Arguments arguments{Tensor{x.data(), RADDLE_I32, {size}}, Tensor{y.data(), RADDLE_I32, {size}}};
    std::shared_ptr<runtime::Device> device = createDevice({});
    std::string fault;
    while (times-- > 0 && fault.empty())
      fault = launchWithPtx(artifact, code, device, arguments);
    return fault;
  }

  ::testing::AssertionResult catches(const Mutation &mutation, int32_t times = 1) {
    return mutation.isCaughtAtEverySite(
        ptx, [&](const std::string &mutant) { return run(mutant, times); });
  }

  static constexpr int64_t size = 2048;
  DeviceVector<int32_t> x = DeviceVector<int32_t>(size), y = x;
  runtime::Artifact artifact;
  std::string ptx;
};

TEST_P(CompiledOrder, ItemsThatShareAnElementRace) {
  compile("parallel n in tiles(N, 4) { y[0] = y[0] + 4 }");
  EXPECT_TRUE(mentions(run(ptx), {"race", "byte 0 of tensor 'y'", "order.tile:2:"}));
  compile("parallel n in tiles(N, 256) { y[x[n] % 256] = x[n] }");
  EXPECT_TRUE(mentions(run(ptx), {"race", "tensor 'y'"}));
}

TEST_P(CompiledOrder, ItemsMayAddToOneElement) {
  compile("parallel n in tiles(N, 256) { y[x[n] % 2] += x[n] * 0 + 1 }");
  ASSERT_EQ(run(ptx), "");
  EXPECT_EQ(y[1], size / 2);
}

TEST_P(CompiledOrder, AScattersIndicesMayRepeat) {
  compile("parallel n in tiles(N, 1024) { y[x[n] / 1024 * 3 + x[n] % 3] = x[n] }");
  ASSERT_EQ(run(ptx), "");
  for (int32_t i = 0; i < 6; ++i)
    EXPECT_EQ(y[i] / 1024 * 3 + y[i] % 3, i);
}

TEST_P(CompiledOrder, AnItemReadsItsOwnStoresAfterABarrier) {
  compile(R"(parallel n in tiles(N, 256) {
    let mirrored = x[n] / 256 * 512 + 255 - x[n]
    y[n] = x[n]
    y[n] = y[mirrored]
  })");
  ASSERT_EQ(run(ptx), "");
  EXPECT_EQ(y[256], 511);
  EXPECT_TRUE(catches(removal("NoBarrier", R"(bar\.sync)", "race: .*tensor 'y'")));
}

TEST_P(CompiledOrder, AnIterationOverwritesTheLastOneAfterABarrier) {
  compile("parallel z in 1 { for i in N / 128 { y[span(i * 128, 256)] = i } }");
  ASSERT_EQ(run(ptx), "");
  EXPECT_EQ(y[128], 1);
  EXPECT_TRUE(mentions(run(removal("NoBarrier", R"(bar\.sync)", "").everywhere(ptx)), {"race"}));
}

TEST_P(CompiledOrder, EveryLaunchWaitsForTheOneBefore) {
  compile(R"(
    parallel n in tiles(N, 256) { y[n] = x[n] + 1 }
    parallel n in tiles(N, 128) { x[n] = y[n] * 2 }
    parallel n in tiles(N, 512) { x[n] = x[n] + 1 })");
  ASSERT_EQ(run(ptx, 2), "");
  EXPECT_EQ(y[10], 24);
  const char *const early = "race: no griddepcontrol.wait";
  EXPECT_TRUE(catches(removal("NoWait", R"(griddepcontrol\.wait)", early), 2));
  EXPECT_TRUE(catches(
      {"LateWait", R"((griddepcontrol\.wait;)([^]*?ld\.global[^;]*;))", "$2 $1", early}, 2));
}

/// Whether the second of two products may read the first one's result as its `a` or as its `b`,
/// where `b` is declared constant.
TEST_P(CompiledOrder, OnlyConstantsLoadUnderTheLaunchBefore) {
  runtime::Artifact product = contiguousVariantOf(compileSource(
      R"(kernel k(a: bf16[M, K], constant b: bf16[N, K], out c: bf16[M, N]) {
        parallel m in tiles(M, 64), n in tiles(N, 64) {
          var sum = zeros<f32>(64, 64)
          for k in tiles(K, 64) { sum += dot(a[m, k], b[n, k].T) }
          c[m, n] = bf16(sum)
        }
      })",
      {.targets = GetParam(), .ignoreTuning = true}, "order.tile"));
  constexpr int64_t side = 128;
  DeviceVector<uint16_t> weights(side * side), first = weights, second = weights;
  auto matrix = [](auto &elements) { return Tensor{elements.data(), RADDLE_BF16, {side, side}}; };
  auto chain = [&](const std::string &code, auto &a, auto &b) {
    std::shared_ptr<runtime::Device> device = createDevice({});
    std::string fault =
        launchWithPtx(product, code, device, {matrix(weights), matrix(weights), matrix(first)});
    return fault + launchWithPtx(product, code, device, {matrix(a), matrix(b), matrix(second)});
  };
  const std::string &code = product.variants.front().ptx;
  EXPECT_EQ(chain(code, first, weights), "");
  EXPECT_TRUE(
      mentions(chain(code, weights, first), {"race: no griddepcontrol.wait", "tensor 'b'"}));
  Mutation hasty{"LoaderDoesNotWait", R"(griddepcontrol\.wait;(?!\s*griddepcontrol))", "", ""};
  EXPECT_TRUE(mentions(chain(hasty.everywhere(code), first, weights), {"race", "tensor 'a'"}));
}

INSTANTIATE_TEST_SUITE_P(Targets, CompiledOrder, ::testing::Values("sm_90a", "sm_100a"));

} // namespace
} // namespace raddle::simulator::testing
