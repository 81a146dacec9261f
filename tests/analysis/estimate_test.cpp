#include "compiler/jit/compilation.h"
#include "compiler/model/estimate.h"
#include "compiler/passes/context.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <set>

namespace raddle {
namespace {

using jit::Configuration;

/// Empty if the model had to guess, as it does for a trip count that is read from memory.
std::optional<double> predict(jit::Compilation &compilation, const Workload &workload) {
  const Target &target = *findTarget(runtime::defaultTarget);
  std::optional<double> cycles = 0;
  auto inspect = [&](const Schedule &schedule) {
    for (auto kernel : mlir::ModuleOp(schedule.module).getOps<tile::KernelOp>()) {
      Estimate own = estimate(kernel, target, tensorClassesOf(kernel),
                              likelyFootprint(kernel, target), workload);
      cycles = cycles && own.guesses.empty() ? std::optional(*cycles + own.cycles) : std::nullopt;
    }
  };
  compilation.compile({runtime::defaultTarget}, {.level = CodeLevel::Sched, .inspect = inspect});
  return cycles;
}

std::optional<double> predict(frontend::Source source, const Configuration &configuration,
                              const Workload &workload) {
  jit::Compilation compilation({.source = std::move(source), .configuration = configuration});
  return predict(compilation, workload);
}

double library(const std::string &name, const Configuration &configuration,
               const Workload &workload) {
  return predict(jit::readSource(RADDLE_KERNELS + name + ".tile"), configuration, workload)
      .value_or(NAN);
}

Configuration tiles(int rows, int columns, jit::Settings more = {}) {
  more["BM"] = std::to_string(rows);
  more["BN"] = std::to_string(columns);
  return {more};
}

double gemm(int64_t m, int64_t n, int64_t k, const Configuration &configuration = {},
            int64_t multiprocessors = 0) {
  return library("gemm", configuration, {{m, k, n}, multiprocessors});
}

/// 16384 tokens and 16 heads.
double attention(int64_t length, const Configuration &configuration) {
  return library("attention", configuration, {{16384 / length, length, 16, length, 16}});
}

TEST(Estimate, EveryTargetHasACardOfItsOwn) {
  for (const Target &target : everyTarget())
    EXPECT_EQ(cardFor(target.name).target, target.name.str());
}

TEST(Estimate, ALargeGemmTakesLittleMoreThanItsTensorCycles) {
  // Four waves of 128 × 256 tiles, at 2048 products a cycle.
  double tensorCycles = 4.0 * 128 * 256 * 4096 / 2048;
  double cycles = gemm(4096, 4096, 4096, tiles(128, 256));
  EXPECT_GT(cycles, tensorCycles);
  EXPECT_LT(cycles, 1.05 * tensorCycles);
}

TEST(Estimate, CountsWholeWaves) {
  for (const char *persistent : {"true", "false"}) {
    Configuration schedule = tiles(128, 256);
    schedule.schedule = {{"persistent", persistent}, {"cluster", "1"}};
    auto items = [&](int64_t count) { return gemm(128 * count, 256, 8192, schedule, 8); };
    EXPECT_NEAR(items(8) / items(1), 1, 0.01);
    EXPECT_NEAR(items(9) / items(8), 2, 0.05);
  }
}

TEST(Estimate, SmallProblemsFavourSmallTiles) {
  EXPECT_LT(gemm(1024, 1024, 1024, tiles(64, 128)), gemm(1024, 1024, 1024, tiles(128, 256)));
  EXPECT_GT(gemm(4096, 4096, 4096, tiles(64, 128)), gemm(4096, 4096, 4096, tiles(128, 256)));
}

TEST(Estimate, MulticastRelievesTheCache) {
  auto clustered = [](const char *size) {
    return gemm(4096, 4096, 4096, {tiles(128, 128).parameters, {{"cluster", size}}});
  };
  EXPECT_LT(clustered("2"), clustered("1"));
}

TEST(Estimate, FollowsTripCountsThatVaryByItem) {
  EXPECT_NEAR(attention(16384, {{{"causal", "true"}}}) / attention(16384, {}), 0.5, 0.05);
}

TEST(Estimate, FollowsAScalarArgument) {
  auto windowed = [](int64_t keys) {
    return library("attention_window", {{{"causal", "true"}}},
                   {{1, 16384, 16, 16384, 16}, 0, {{5, keys}}});
  };
  EXPECT_NEAR(windowed(2048) / windowed(1024), 1.75, 0.2);
}

TEST(Estimate, AKernelWithoutMmasIsBoundByItsBytes) {
  frontend::Source copy{"copy.tile", R"(
kernel copy(x: f32[M, N], out y: f32[M, N]) {
  parallel m in tiles(M, 32), n in tiles(N, 128) { y[m, n] = x[m, n] }
})"};
  auto cycles = [&](int64_t columns) {
    return predict(copy, {}, {{1 << 20, columns}}).value_or(NAN);
  };
  EXPECT_NEAR(cycles(256) / cycles(128), 2, 0.05);
  EXPECT_NEAR(cycles(64) / cycles(128), 0.5, 0.05);
}

TEST(Estimate, CoversEveryShippedKernelWhoseSizesSetItsTripCounts) {
  const std::set<std::string> ragged{"attention_decode", "attention_varlen",
                                     "gemm_grouped",     "gemm_grouped_fp8",
                                     "latent_decode",    "moe",
                                     "moe_fp8",          "sample"};
  for (const auto &file : std::filesystem::directory_iterator(RADDLE_KERNELS)) {
    if (file.is_directory())
      continue;
    jit::Compilation compilation({jit::readSource(file.path())});
    Workload workload{std::vector<int64_t>(compilation.signature().dimensions.size(), 256)};
    for (size_t position = 0; position < compilation.signature().arguments.size(); ++position)
      workload.integers[position] = 64;
    auto cycles = predict(compilation, workload);
    EXPECT_EQ(cycles > 0, !ragged.contains(file.path().stem())) << file.path();
  }
}

TEST(Estimate, TakesEmptyAndHugeProblems) {
  EXPECT_EQ(gemm(0, 4096, 4096), 0);
  EXPECT_LT(gemm(128, 256, 0), gemm(128, 256, 4096));
  EXPECT_GT(gemm(1 << 22, 1 << 22, INT32_MAX), 1e17);
}

TEST(Estimate, GivesNothingWhereTheDataSetsATripCount) {
  frontend::Source ragged{"ragged.tile", R"(
kernel ragged(lengths: i32[M], out y: f32[M, N]) {
  parallel m in M {
    for n in tiles(lengths[m], 128) { y[m, n] = zeros<f32>(128) }
  }
})"};
  EXPECT_EQ(predict(ragged, {}, {{8, 1024}}), std::nullopt);
}

/// The tuner's margin must exceed the model's error. Each ratio of times was measured on Hopper.
TEST(Estimate, StaysNearMeasuredRatios) {
  auto expectNear = [](double predicted, double measured) {
    constexpr double error = 1.35;
    EXPECT_LT(predicted, measured * error);
    EXPECT_GT(predicted, measured / error);
  };
  auto square = [](int rows, int columns) { return gemm(4096, 4096, 4096, tiles(rows, columns)); };
  expectNear(square(256, 128) / square(128, 256), 798.0 / 794);
  expectNear(square(128, 128) / square(128, 256), 798.0 / 778);
  auto narrow = [](int rows, int columns) {
    return attention(4096, tiles(rows, columns, {{"D", "64"}}));
  };
  expectNear(narrow(128, 128) / narrow(192, 128), 538.0 / 455);
  expectNear(narrow(128, 192) / narrow(192, 128), 538.0 / 451);
  expectNear(attention(4096, tiles(128, 176)) / attention(4096, tiles(128, 128)), 697.0 / 681);
  expectNear(attention(16384, tiles(128, 128)) / attention(16384, tiles(128, 192)), 732.0 / 705);
}

} // namespace
} // namespace raddle
