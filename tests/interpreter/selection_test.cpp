// Sorts, scans, scalars from tiles, jumps and atomics, by the definitions of the manual.
#include "tests/interpreter/fixture.h"

namespace raddle::interpreter {
namespace {

TEST_F(Interpreter, TiesGoToTheLowerIndex) {
  std::string line = "reshape(i64(t) % 3, 6)"; // 1 2 0 1 2 0
  expectTile("argmax(" + line + ", 0)", {1});
  expectTile("argmin(" + line + ", 0)", {2});
  expectTile("topk(" + line + ", 3, 0)[0]", {2, 2, 1});
  expectTile("sort(" + line + ", 0)[1]", {1, 4, 0, 3, 2, 5});
  expectTile("sort(" + line + ", 0, ascending = true)[1]", {2, 5, 0, 3, 1, 4});
  expectTile("sort(t, 0)[0]", {4, 5, 6, 1, 2, 3});
}

TEST_F(Interpreter, NanSortsFirstAndZerosTie) {
  std::string odd = "where(t == 2 || t == 6, inf - inf, where(t == 1, inf, t))";
  expectTile("sort(" + odd + ", 1)[1]", {1, 0, 2, 2, 1, 0});
  expectTile("sort(" + odd + ", 1, ascending = true)[1]", {1, 2, 0, 2, 0, 1});
  expectTile("argmax((t - 2) * 0, 1)", {0, 0});
  expectTile("1 / topk(-t * 0, 1, 1)[0]", {INFINITY, INFINITY});
}

TEST_F(Interpreter, AScanPassesTheEarlierElementsFirst) {
  expectTile("scan(i64(t) % 3, 1, max)", {1, 2, 2, 1, 2, 2});
  EXPECT_EQ(run("fn compose(a1, b1, a2, b2) { return a1 * a2, b1 * a2 + b2 }\n"
                "y[span(0, 6)] = scan([full<f32>(6, 10), reshape(x[:, :], 6)], 0, compose)[1]",
                6),
            (Floats{1, 12, 123, 1234, 12345, 123456}));
}

TEST_F(Interpreter, TakesScalarsFromTiles) {
  expectScalar("x[:, :][1, 2]", 6);
  expectScalar("x[:, :][one, one - 1]", 4);
  expectScalar("x[:, :][item + 2, 0] + x[:, :][0, item - 1]", 0);
  expectScalar("any(x[:, :] > 5) && !any(x[:, :] > 6)", 1);
  expectScalar("all(x[:, :] > 0) && !all(x[:, :] > 1)", 1);
  expectTile("t[:, one]", {2, 5});
  expectTile("f32(1 / (t * -0.0)[:, one] < 0)", {1, 1});
  expectTile("repeat(max(t, axis = 0), 2, 1)", {4, 4, 5, 5, 6, 6});
}

TEST_F(Interpreter, AJumpEndsTheInnermostLoopOrTheItem) {
  EXPECT_EQ(run("var n = 0\nwhile n < 9 {\nn += 1\nif n == 2 { continue }\nif n == 4 { break }\n"
                "for j in 9 {\nif j == n { break }\ny[n] += 1\n}\n}\ny[0] = f32(n)",
                6),
            (Floats{4, 0, -1, 2, -1, -1}));
  EXPECT_EQ(run("if i == 1 { continue }\ny[i] = 0", 3, "i in 3"), (Floats{0, -1, 0}));
}

TEST_F(Interpreter, AFetchGivesTheOldValueOrZeroOutside) {
  EXPECT_EQ(run("y[1] = fetch_add(y[0], 5)\ny[2] = fetch_max(y[0], 7)\ny[3] = fetch_min(y[0], 2)\n"
                "y[4] = fetch_add(y[5 * one], 1)",
                5),
            (Floats{2, -1, 4, 7, 0}));
  EXPECT_EQ(run("y[1] = sum(fetch_add(y[zeros<i64>(4)], 1), 0)[0]", 2),
            (Floats{3, -1 + 0 + 1 + 2}));
}

TEST_F(Interpreter, AnAtomicExtremeOrdersZerosAndTakesNan) {
  Floats y = run("fetch_max(y[0], inf - inf)\nfetch_min(y[1], inf - inf)\n"
                 "y[2] = 0\nfetch_min(y[2], -0.0)\ny[3] = -0.0\nfetch_max(y[3], 0)",
                 4);
  EXPECT_TRUE(std::isnan(y.at(0)) && std::isnan(y.at(1)));
  EXPECT_TRUE(std::signbit(y.at(2)) && !std::signbit(y.at(3)));
}

TEST_F(Interpreter, ItemsShareAnElementOnlyByOneKindOfAtomic) {
  EXPECT_EQ(
      run("fetch_max(y[0], x[i, 1])\nfetch_min(y[1], -x[i, 1])\nfetch_add(y[2], 1)\ny[2] += 1", 3,
          "i in 2"),
      (Floats{5, -5, 3}));
  auto raceOf = [&](const std::string &first, const std::string &second) {
    return raceIn("if i == 0 { " + first + " } else { " + second + " }", "i in 2");
  };
  EXPECT_EQ(raceOf("fetch_max(y[0], 1)", "fetch_min(y[0], 1)"),
            "race: work item (1) lowers y[0], which work item (0) raises");
  EXPECT_EQ(raceOf("y[0] += 1", "fetch_max(y[0], 1)"),
            "race: work item (1) raises y[0], which work item (0) adds to");
  EXPECT_EQ(raceOf("fetch_min(y[0], 1)", "y[1] = y[0]"),
            "race: work item (1) reads y[0], which work item (0) lowers");
}

} // namespace
} // namespace raddle::interpreter
