// A kernel of bench/cliffs, which is its file's `plain` with one ordinary change, keeps the full
// schedule and most of the speed.
#include "tests/explain/harness.h"

#include <numeric>
#include <set>

namespace raddle::test {
namespace {

struct Cliff {
  std::string file, kernel;
  std::string decision; ///< The id of the remark that says how the change was handled.
  double leastSpeed;    ///< Beside `plain`.
};

void PrintTo(const Cliff &cliff, std::ostream *out) { *out << cliff.file << ' ' << cliff.kernel; }

Kernel compileCliff(const std::string &file, const std::string &kernel) {
  return compileFile(sourcePath("bench/cliffs/" + file + ".tile"),
                     {.kernel = kernel, .lazy = true});
}

/// Every index picks a row of its own, and every block is kept.
Json explainedAtFullWork(const std::string &file, const std::string &name) {
  Kernel kernel = compileCliff(file, name);
  Arguments arguments = argumentsAt(kernel, file == "gemm" ? "M=4096 N=4096 K=4096 Rows=4096 R=64"
                                            : name == "two_loops" ? "H=66 S=4096 P=2048 R=2048"
                                                                  : "H=66 S=4096 P=4096");
  std::vector<int32_t> counting(4096);
  std::iota(counting.begin(), counting.end(), 1);
  for (const char *tensor : {"index", "picked", "keep"})
    give(kernel, arguments, tensor, counting);
  return explained(kernel, arguments);
}

class Cliffs : public testing::TestWithParam<Cliff> {};

TEST_P(Cliffs, KeepsTheScheduleAndTheSpeed) {
  const Cliff &cliff = GetParam();
  Json changed = explainedAtFullWork(cliff.file, cliff.kernel);
  std::set<std::string> ids;
  for (const Json &decision : changed["decisions"].items())
    ids.insert(decision["id"].text());
  EXPECT_TRUE(ids.contains(cliff.decision));
  EXPECT_TRUE(ids.contains("overlap.stages") || ids.contains("overlap.interleaved"));
  for (const char *slow : {"load.by_threads", "load.not_ahead", "load_ahead.missed"})
    EXPECT_FALSE(ids.contains(slow)) << slow;

  double speed = explainedAtFullWork(cliff.file, "plain")["predicted_seconds"].number() /
                 changed["predicted_seconds"].number();
  EXPECT_GT(speed, cliff.leastSpeed);
  // A model that left out some of the work would pass too.
  EXPECT_LT(speed, 1.05);
}

INSTANTIATE_TEST_SUITE_P(
    Bench, Cliffs,
    testing::Values(Cliff{"gemm", "two_loops", "stages.shared_ring", 0.92},
                    Cliff{"gemm", "gathered", "load.by_cp_async", 0.8},
                    Cliff{"gemm", "skipping", "loop.compacted", 0.92},
                    Cliff{"gemm", "gained", "load_ahead.by_copy", 0.92},
                    Cliff{"gemm", "widened", "load_ahead.with_operand", 0.8},
                    Cliff{"gemm", "residual", "stages.shared_ring", 0.92},
                    Cliff{"gemm", "two_blocks", "load.by_tma", 0.8},
                    Cliff{"attention", "two_loops", "stages.shared_ring", 0.92},
                    Cliff{"attention", "skipping", "loop.compacted", 0.92},
                    Cliff{"attention", "branching", "pingpong.in_loop", 0.92},
                    Cliff{"attention", "documents", "split_masks.by_vote", 0.92},
                    Cliff{"attention", "biased", "load_ahead.by_copy", 0.8},
                    Cliff{"attention", "gathered", "load.by_cp_async", 0.8}),
    [](const auto &info) { return info.param.file + "_" + info.param.kernel; });

} // namespace
} // namespace raddle::test
