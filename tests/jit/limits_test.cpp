// The limits of docs/limits.md.
#include "raddle/raddle.hpp"
#include "tests/jit/allocations.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>

namespace raddle::test {
namespace {

/// Each '@' becomes the copy's number, from 2, and each '`' the one before.
std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int copy = 2; copy < times + 2; ++copy)
    for (char c : text)
      result += c == '@' || c == '`' ? std::to_string(copy - (c == '`')) : std::string(1, c);
  return result;
}

/// A kernel in which `body` works on a tile `t` and an integer `s`.
std::string around(std::string_view body, std::string_view earlierBlocks = "") {
  return fmt::format(R"(
fn square(t, i) {{ return t * t + i }}
kernel k(x: f32[M, N], a: bf16[M, K], b: bf16[N, K], n: i64, out y: f32[M, N], out z: i64[M]) {{
  {}
  parallel m in tiles(M, 64), c in tiles(N, 16) {{
    var t, s = x[m, c], n + m.start
    {}
    y[m, c], z[m.start] = t, s
  }}
}})",
                     earlierBlocks, body);
}

std::string toPtx(const std::string &source, const std::string &path = "") {
  return compileSource(source, {.lazy = true, .ignoreCache = true}, path).emit(RADDLE_FORMAT_PTX);
}

void expectQuickRefusal(const std::function<void()> &work, const std::string &message) {
  Allocations cost = allocationsOf(
      [&] { EXPECT_THAT(work, testing::ThrowsMessage<Error>(testing::HasSubstr(message))); });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  EXPECT_LT(cost.calls, 5'000'000U) << message;
  EXPECT_LT(usage.ru_maxrss, 1 << 20) << message; // In KiB.
  fmt::print("{:8} allocations, {:4} MiB so far: {}\n", cost.calls, usage.ru_maxrss >> 10, message);
}

void expectQuickRefusal(const std::string &source, const std::string &message,
                        const std::string &path = "") {
  expectQuickRefusal([&] { toPtx(source, path); }, message);
}

TEST(Limits, OfAnArtifact) {
  std::string path = fmt::format("{}raddle-{}.raddle", testing::TempDir(), getpid());
  ASSERT_TRUE(std::ofstream(path));
  std::filesystem::resize_file(path, size_t{3} << 30);
  expectQuickRefusal([&] { Kernel::loadFile(path); }, "larger than the limit of 1024 MiB");
  std::filesystem::remove(path);
  expectQuickRefusal([] { Kernel::loadFile("/dev/zero"); }, "not a Raddle artifact");
}

TEST(Limits, OfText) {
  expectQuickRefusal(std::string(2 << 20, ' '), "larger than the limit of 1 MiB");
  expectQuickRefusal(std::string(1 << 20, 'x'), "longer than 4096 bytes");
  expectQuickRefusal(around("t = " + std::string(1'000'000, '(')), "more than 200 deep");
  expectQuickRefusal(around("t = [" + repeated("1,", 500'000)), "more than 512 elements");
  expectQuickRefusal(repeated("kernel k@(){}", 50'000), "there are several kernels here");
}

TEST(Limits, OfImports) {
  std::string folder = std::filesystem::temp_directory_path() / "raddle-test-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  for (int i = 0; i < 40; ++i) {
    std::ofstream(fmt::format("{}/deep{}", folder, i)) << fmt::format("import \"deep{}\"", i + 1);
    std::ofstream(fmt::format("{}/wide{}", folder, i)) << std::string(100'000, ' ');
  }
  expectQuickRefusal("import \"deep0\"", "more than 32 deep", folder + "/main");
  expectQuickRefusal(repeated("import \"wide@\"\n", 30), "with this import, the source is larger",
                     folder + "/main");
  std::filesystem::remove_all(folder);
}

TEST(Limits, OfTranslation) {
  expectQuickRefusal(around(repeated("s=n;", 110'000)), "more than 200000 steps");
  expectQuickRefusal(around("for i in static 1000000000000 { t = square(t, i) }"),
                     "more than 200000 steps");
  expectQuickRefusal(around(repeated("var v@ = s\n", 2000) + repeated("for i in n {}\n", 50'000)),
                     "more than 200000 steps");
  expectQuickRefusal(around(repeated("let v@ = n\n", 50'000)), "more than 2048 names");
  expectQuickRefusal("fn f(n) { return f(n) }" + around("s = f(s)"), "more than 64 deep");
  expectQuickRefusal(around("t = zeros<f32>(65536, 65536)"), "limit of 1048576 elements");
  expectQuickRefusal("kernel k(x: f32[2147483648]) {}", "between 0 and 2147483647");
  expectQuickRefusal("kernel k(x: f32[" + repeated("1,", 9) + "]) {}", "at most 8 axes");
}

TEST(Limits, OfAKernel) {
  expectQuickRefusal(around("for i in static 21000 { s = s * s }"), "more than 20000 operations");
  expectQuickRefusal(around("", repeated("parallel i in 1 { z[i] = n }\n", 10'000)),
                     "10001 parallel blocks, and the limit is 64");
  expectQuickRefusal("kernel k(n: i64) " + repeated("requires n > @\n", 10'000) + "{}",
                     "10000 requirements, and the limit is 256");
  expectQuickRefusal(around(repeated("let x = x[1:, :]\n", 2000) + "t += x[m, c]"),
                     "views are nested more than 16 deep");
  expectQuickRefusal(around("var u = x[span(0, 1024), span(0, 1024)]\n" +
                            repeated("u = u * u\n", 40) + "t += u[0:64, 0:16]"),
                     "more than 33554432 elements");
}

TEST(Limits, OfTheDialectsText) {
  constexpr const char *user = "module attributes {a.b = #a60} {}";
  expectQuickRefusal(repeated("module {", 100'000), "more than 800 deep");
  expectQuickRefusal("#a1 = 0\n" + repeated("#a@ = [#a`]\n", 1000) + user, "more than 800 deep");
  expectQuickRefusal("#a1 = 0\n" + repeated("#a@ = [#a`, #a`]\n", 60) + user,
                     "with its aliases written out");
  expectQuickRefusal("module attributes {a.b = affine_map<(i) -> (" + repeated("- ", 500'000),
                     "no use for an affine_map");
}

TEST(Limits, OfWorkItemsThatTheDeviceCounts) {
  Device simulator(RADDLE_DEVICE_SIMULATOR);
  for (const char *target : {"sm_90a", "sm_100a"}) {
    Kernel kernel = compileSource(R"(
kernel k(counts: i64[B, 2], out y: f32[B, N, N]) {
  parallel b in B, i in counts[b, 0], j in counts[b, 1] { y[b, i, j] = 1 }
})",
                                  {.targets = target});
    auto launch = [&](int64_t rows, int64_t columns) {
      Buffer counts(simulator, std::vector{rows, columns}), y(simulator, std::vector<float>(4));
      kernel.launch(simulator, {Tensor{counts.data(), RADDLE_I64, {1, 2}},
                                Tensor{y.data(), RADDLE_F32, {1, 2, 2}}});
      return y.read<float>();
    };
    constexpr int64_t tooMany = int64_t{1} << 31;
    EXPECT_THAT(launch(2, 1), testing::ElementsAre(1, 0, 1, 0));
    EXPECT_THAT(launch(tooMany, 0), testing::Each(0));
    for (auto [rows, columns] :
         {std::pair<int64_t, int64_t>{tooMany, 1}, {1 << 16, 1 << 15}, {INT64_MAX, INT64_MAX}})
      EXPECT_THAT([&] { launch(rows, columns); },
                  testing::ThrowsMessage<Error>(testing::HasSubstr("2^31 work items")));
  }
}

TEST(Limits, OfTheSearchForARangesLimit) {
  EXPECT_THAT(toPtx(R"(
kernel k(keep: i32[B, 64], out y: i32[B, N]) {
  parallel b in B, i in count(keep, b) { y[b, i] = 1 }
}
fn count(keep, b) {
  var n = 1
  for j in static 64 { n = keep[b, j] > 0 ? n + 1 : n }
  return n
})"),
              testing::HasSubstr(".entry"));
}

/// One way for a kernel to be long.
struct Growth {
  const char *name;
  const char *line; ///< Repeated `length` times, and then ten times as often.
  int length = 30;
  const char *before = "";
  const char *after = "";

  std::string source(int times) const { return around(before + repeated(line, times) + after); }
};

void PrintTo(const Growth &growth, std::ostream *out) { *out << growth.name; }

void expectLinear(const std::string &shorter, const std::string &longer) {
  constexpr size_t allowed = 15;
  toPtx(around("")); // LLVM starts up once.
  Allocations before = allocationsOf([&] { toPtx(shorter); });
  Allocations after = allocationsOf([&] { toPtx(longer); });
  fmt::print("{:.1f} times the allocations, {:.1f} times the bytes\n",
             1.0 * after.calls / before.calls, 1.0 * after.bytes / before.bytes);
  EXPECT_GT(after.calls, before.calls);
  EXPECT_LE(after.calls, allowed * before.calls);
  EXPECT_LE(after.bytes, allowed * before.bytes);
}

class TenTimesAsLong : public testing::TestWithParam<Growth> {};

TEST_P(TenTimesAsLong, TakesAboutTenTimesTheWork) {
  const Growth &growth = GetParam();
  expectLinear(growth.source(growth.length), growth.source(10 * growth.length));
}

constexpr const char *mainLoop =
    "for k in tiles(K, 16) { let w = b[c, k]; t += dot(a[m, k], w.T)\n";

INSTANTIATE_TEST_SUITE_P(
    Limits, TenTimesAsLong,
    testing::Values(Growth{"statements", "t = t * t + @\n", 100},
                    Growth{"scalars", "s = s * s + @\n", 100},
                    Growth{"calls", "t = square(t, @)\n", 100},
                    Growth{"unrolling", "for i in static 10 { t = t * t + i }\n", 10},
                    Growth{"branches", "if s > @ { t = t * t }\n"},
                    Growth{"loops", "for i in n { t = t * t + @ }\n"},
                    Growth{"masks", "s += n * @ + m.start; t = where(rows(m) < s, t, t * 2)\n"},
                    Growth{"loads", "t += x[span(m.start + @, 64), c]\n"},
                    Growth{"scalarLoads", "t *= x[m.start + @, c.start]\n"},
                    Growth{"stores", "y[m, span(c.start + 16 * @, 16)] = t + @\n"},
                    Growth{"reductions", "t = exp(t - rowmax(t))\n"},
                    Growth{"transposes", "t += reshape(t.T, 64, 16)\n"},
                    Growth{"dots", "t = dot(bf16(t), w)\n", 30, "let w = b[c, c]\n"},
                    Growth{"statementsInAMainLoop", "t = t * t + @\n", 50, mainLoop, "}"},
                    Growth{"loadsInAMainLoop", "t *= x[k.start + @, 0]\n", 30, mainLoop, "}"},
                    Growth{"dotsInAMainLoop", "t = dot(bf16(t), w)\n", 30, mainLoop, "}"}),
    testing::PrintToStringParamName());

TEST(Limits, TenTimesTheVariablesOfALoopTakeAboutTenTimesTheWork) {
  auto withVariables = [](int count) {
    return around(repeated("var v@ = 128 * @\n", count) + "for i in n {\n" +
                  "t += x[m, span(v2, 16)]\nvar least = v2\n" +
                  repeated("least = min(least, v@)\n", count) +
                  repeated("v@ += least + 4 * @\n", count) + "}\n");
  };
  expectLinear(withVariables(3), withVariables(30));
}

TEST(Limits, TenTimesTheBlocksTakeAboutTenTimesTheWork) {
  auto source = [](int blocks) {
    return around("", repeated("parallel i in tiles(M, 64) { y[i, 0] = x[i, @] }\n", blocks - 1));
  };
  expectLinear(source(6), source(60));
}

} // namespace
} // namespace raddle::test
