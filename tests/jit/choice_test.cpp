// What the compiler chooses for `auto`, and how many variants that takes.
#include "tests/jit/doubling.h"
#include "tests/runtime/sample.h"

#include <bit>

namespace raddle::test {
namespace {

constexpr std::string_view productSource = R"(
kernel product<BM = auto, BN = auto, BK = auto>(a: bf16[M, K], b: bf16[N, K], out c: bf16[M, N]) {
  parallel m in tiles(M, BM), n in tiles(N, BN) {
    var acc = zeros<f32>(BM, BN)
    for k in tiles(K, BK) { acc += dot(a[m, k], b[n, k].T) }
    c[m, n] = bf16(acc)
  }
})";

constexpr std::string_view openDoubling = R"(
kernel twice<BM = auto, BN = auto>(x: f32[M, N], out y: f32[M, N]) {
  parallel m in tiles(M, BM), n in tiles(N, BN) { y[m, n] = x[m, n] * 2 }
})";

/// Nothing reads the tensors, which lie at made-up addresses.
Arguments productOf(int64_t m, int64_t n, int64_t k) {
  auto tensor = [](uintptr_t terabytes, int64_t rows, int64_t columns) {
    return Tensor{std::bit_cast<void *>(terabytes << 40), RADDLE_BF16, {rows, columns}};
  };
  return {tensor(1, m, k), tensor(2, n, k), tensor(3, m, n)};
}

Kernel compileLazily(std::string_view source, CompileOptions options = {}) {
  options.lazy = true;
  options.targets = "sm_90a";
  return compileSource(source, options);
}

TEST(Choices, ASweepOfRowsBuildsFewVariantsAndWarmingBuildsThemAll) {
  Device simulator(RADDLE_DEVICE_SIMULATOR);
  Kernel kernel = compileLazily(productSource);
  kernel.warm(simulator, productOf(1, 4096, 4096), {{"M", 1, 8192}});
  size_t warmed = countVariants(kernel);
  EXPECT_GE(warmed, 4U);
  EXPECT_LE(warmed, 12U);
  for (int64_t rows = 1; rows <= 8192; ++rows)
    kernel.workspaceSize(productOf(rows, 4096, 4096));
  EXPECT_EQ(countVariants(kernel), warmed);
}

TEST(Choices, SplitOnlyWhereTheCardWouldIdle) {
  Kernel kernel = compileLazily(productSource);
  EXPECT_GT(kernel.workspaceSize(productOf(16, 256, 32768)), 0U);
  EXPECT_EQ(kernel.workspaceSize(productOf(8192, 8192, 1024)), 0U);
}

TEST(Choices, SplitUnevenItemsThatWouldLeaveItIdle) {
  auto workspaceFor = [](const char *causal) {
    Kernel kernel =
        compileLazily(R"(
kernel rows<causal = false>(a: bf16[M, K], b: bf16[128, K], out c: bf16[M, 128]) {
  parallel m in tiles(M, 128) {
    var acc = zeros<f32>(128, 128)
    for k in tiles(causal ? min(K, m.end) : K, 64) { acc += dot(a[m, k], b[:, k].T) }
    c[m, :] = bf16(acc)
  }
})",
                      {.parameters = {{"causal", causal}}, .schedule = {{"split", "132"}}});
    return kernel.workspaceSize(productOf(16'384, 128, 16'384));
  };
  constexpr size_t onePart = size_t{128} * 128 * 128 * sizeof(float);
  EXPECT_LT(workspaceFor("false"), onePart);
  EXPECT_GE(workspaceFor("true"), 2 * onePart);
}

TEST(Choices, ASweepOfColumnMajorRowsIsOneClassToo) {
  Kernel kernel = compileLazily(productSource);
  for (int64_t rows = 128; rows <= 8192; rows += 64) {
    Arguments arguments = productOf(rows, 2048, 1024);
    arguments.front() =
        Tensor{std::bit_cast<void *>(uintptr_t{1} << 40), RADDLE_BF16, {rows, 1024}, {1, rows}};
    kernel.workspaceSize(arguments);
  }
  EXPECT_LE(countVariants(kernel), 12U);
}

TEST(Choices, FitTheTilesOfAWeightsGradientToTheCard) {
  Kernel kernel = compileLazily(productSource);
  for (auto [m, n] : {std::pair<int64_t, int64_t>{3072, 768}, {3072, 2048}, {5120, 2560}}) {
    constexpr int64_t tokens = 1024, sms = 132;
    auto transposed = [](uintptr_t terabytes, int64_t rows) {
      return Tensor{std::bit_cast<void *>(terabytes << 40), RADDLE_BF16, {rows, tokens}, {1, rows}};
    };
    std::string code = kernel.emit(
        RADDLE_FORMAT_SCHED, {transposed(1, m), transposed(2, n), productOf(m, n, tokens).back()});
    auto tile = [&](const std::string &name) {
      return std::stoll(code.substr(code.find(name + " = ") + name.size() + 3));
    };
    auto count = [](int64_t whole, int64_t part) { return (whole + part - 1) / part; };
    int64_t rounds = count(count(m, tile("BM")) * count(n, tile("BN")), sms);
    EXPECT_GT(100 * m * n / (rounds * sms * tile("BM") * tile("BN")), 85) << m << " x " << n;
  }
}

TEST(Choices, DependOnNoEarlierLaunch) {
  Kernel fresh = compileLazily(productSource, {.ignoreCache = true});
  Kernel used = compileLazily(productSource, {.ignoreCache = true});
  used.workspaceSize(productOf(3000, 1024, 1024));
  used.workspaceSize(productOf(70, 1024, 1024));
  Arguments arguments = productOf(700, 1024, 1024);
  EXPECT_EQ(used.emit(RADDLE_FORMAT_SCHED, arguments), fresh.emit(RADDLE_FORMAT_SCHED, arguments));
}

TEST(Choices, PassOverValuesThatDoNotFit) {
  Kernel kernel = compileLazily(R"(
kernel twice<BM = auto in [16384, 2048, 8]>(x: f32[M, N], out y: f32[M, N]) {
  parallel m in tiles(M, BM), n in tiles(N, 32) { y[m, n] = x[m, n] * 2 }
})");
  EXPECT_EQ(kernel.report().spilled_bytes, 0);
  EXPECT_TRUE(Doubling(Device(RADDLE_DEVICE_SIMULATOR), 40, 64).isDoubledBy(kernel));
}

TEST(Choices, DoNotSpillWhereOperandsAreRepacked) {
  Kernel kernel = compileLazily(productSource);
  EXPECT_EQ(kernel.report(productOf(4096, 4096, 4095)).spilled_bytes, 0);
}

TEST(Choices, MeetRequirementsThatDependOnThem) {
  Kernel kernel = compileLazily(R"(
kernel twice<BN = auto in [128, 48, 20]>(x: f32[M, N], out y: f32[M, N]) requires N % BN == 0 {
  parallel m in M, n in tiles(N, BN) { y[m, n] = x[m, n] * 2 }
})");
  for (raddle_device_kind kind : {RADDLE_DEVICE_SIMULATOR, RADDLE_DEVICE_INTERPRETER}) {
    for (int64_t columns : {256, 144, 100})
      EXPECT_TRUE(Doubling(Device(kind), 3, columns).isDoubledBy(kernel)) << columns;
    EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, "N % BN == 0",
                      [&] { Doubling(Device(kind), 3, 28).isDoubledBy(kernel); }));
  }
}

TEST(Choices, AnArtifactMeetsRequirementsOutsideItsRanges) {
  Kernel kernel = Kernel::load(compileLazily(R"(
kernel twice<BN = auto in [16, 1024]>(x: f32[M, N], out y: f32[M, N]) requires N % BN == 0 {
  parallel m in M, n in tiles(N, BN) { y[m, n] = x[m, n] * 2 }
})",
                                             {.ranges = {{"N", 4096, 4096}}})
                                   .emit(RADDLE_FORMAT_ARTIFACT));
  EXPECT_TRUE(Doubling(Device(RADDLE_DEVICE_SIMULATOR), 3, 48).isDoubledBy(kernel));
}

TEST(Choices, AnArtifactHoldsThemAndServesOtherSizesToo) {
  Kernel kernel =
      Kernel::load(compileLazily(productSource,
                                 {.ranges = {{"M", 1, 4096}, {"N", 512, 512}, {"K", 16384, 16384}}})
                       .emit(RADDLE_FORMAT_ARTIFACT_NO_FALLBACK));
  EXPECT_GE(countVariants(kernel), 3U);
  EXPECT_LE(countVariants(kernel), 12U);
  EXPECT_GT(kernel.workspaceSize(productOf(8, 512, 16384)), 0U);
  EXPECT_EQ(kernel.workspaceSize(productOf(20'000, 8192, 64)), 0U);

  Kernel doubling = Kernel::load(
      compileLazily(openDoubling, {.ranges = {{"M", 1, 8}}}).emit(RADDLE_FORMAT_ARTIFACT));
  Device simulator(RADDLE_DEVICE_SIMULATOR);
  EXPECT_TRUE(Doubling(simulator, 3, 640).isDoubledBy(doubling));
  EXPECT_TRUE(Doubling(simulator, 70, 5, {1, 70}).isDoubledBy(doubling));
}

TEST(Choices, RefuseABadRange) {
  auto refuses = [](std::vector<SizeRange> ranges, const char *message) {
    return fails(RADDLE_INVALID_ARGUMENT, message,
                 [&] { compileLazily(openDoubling, {.ranges = std::move(ranges)}); });
  };
  EXPECT_TRUE(refuses({{"Q", 1, 2}}, "'Q' names no dimension; the kernel has M, N"));
  EXPECT_TRUE(refuses({{"M", 9, 2}}, "the smaller first"));
  EXPECT_TRUE(refuses({{"M", -1, 2}}, "give sizes from 0"));
  EXPECT_TRUE(refuses({{"M", 1, 2}, {"M", 3, 4}}, "is given twice"));
}

} // namespace
} // namespace raddle::test
