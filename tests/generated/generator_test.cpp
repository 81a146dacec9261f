// The tools themselves: they must notice a failure, survive it, and shrink it.
#include "tests/generated/generate.h"
#include "tests/generated/gradients/differences.h"
#include "tests/generated/shrink.h"
#include "tests/generated/worker.h"

#include <gtest/gtest.h>

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>

namespace raddle::test {
namespace {

bool has(const std::string &text, std::string_view part) { return text.find(part) != text.npos; }

TEST(Generator, RepeatsAKernelFromItsChoices) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    Chooser random(seed);
    std::string text = generateKernel(random);
    Chooser again(random.made());
    EXPECT_EQ(generateKernel(again), text);
  }
}

TEST(Generator, CoversTheLanguage) {
  std::string all;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    Chooser chooser(seed);
    all += generateKernel(chooser);
  }
  for (
      const char *part :
      {"dot(",           "dot_scaled(",     "fast = true",    ".T",        "permute(",  "reshape(",
       "concat(",        "interleave(",     "cumsum(",        "rowmax(",   "colsum(",   "where(",
       "exp2(",          "log1p(",          "expm1(",         "cdiv(",     "} else {",  "in static",
       "scratch",        "] += ",           "] - 1",          "invariant", "constant ", "requires",
       "ascending",      "-S cluster",      "bool[",          "i8[",       "u8[",       "i64[",
       "tf32[",          "e5m2[",           "e2m1[",          "e8m0[",     "fn f",      "<apply",
       "let C",          ".shape[",         ".dtype(",        "absent",    "aligned=4", "repeated=",
       "workspace=none", "-S tickets=true", "-S repack=true", "colmin(",   "4294967296"})
    EXPECT_TRUE(has(all, part)) << part;
}

TEST(Generator, GivesIntegersSelectionAndControlAFairShare) {
  constexpr int seeds = 2000;
  std::vector<std::string> kernels;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    Chooser chooser(seed);
    kernels.push_back(generateKernel(chooser));
  }
  for (std::string_view part : {" & ",        " | ",
                                " ^ ",        "~",
                                " << ",       " >> ",
                                "0x",         "bitcast<",
                                "u32[",       "i4[",
                                "u4[",        "= zeros<i32>(",
                                "repeat(",    "from_operand_order(",
                                "argmax(",    "argmin(",
                                "topk(",      "sort(",
                                "scan(",      "scan([",
                                "any(",       "all(",
                                "= span(j",   "while true",
                                "{ break }",  "{ continue }",
                                "fetch_add(", "fetch_max(",
                                "fetch_min(", "random(",
                                "floor(",     "ceil(",
                                "round(",     "pow(",

                                "axis = "})
    EXPECT_GE(
        std::ranges::count_if(kernels, [&](const std::string &text) { return has(text, part); }),
        seeds / 100)
        << part;
}

TEST(Generator, CoversWhatHasADerivative) {
  std::string all;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    Chooser chooser(seed);
    all += generateDifferentiableKernel(chooser);
  }
  for (const char *part :
       {"dot(",    "dot_scaled(",   "decay",     "rowmax(",     "cumsum(",     "scan([",
        "sort(",   "topk(",         "concat(",   "interleave(", "repeat(",     "permute(",
        "argmax(", "random(",       "erf(",      "pow(",        "expm1(",      "log1p(",
        "rsqrt(",  "floor(",        "} else {",  "while ",      "{ break }",   "{ continue }",
        "scratch", "inout",         "] += ",     "gradient(d",  "return None", "holes",
        "valid=",  "shuffled",      "ascending", "requires",    "= auto",      "T = bf16",
        "T = f16", "deterministic", "apart"})
    EXPECT_TRUE(has(all, part)) << part;
}

TEST(Differences, SeeOneElementThatIsSlightlyWrongBesideKinks) {
  // y = x² + |x|, where every tenth x lies at the kink.
  Array x(RADDLE_F32, {200}, Data::Normal);
  for (size_t i = 0; i < x.values.size(); i += 10)
    x.values[i] = 0;
  x.values.back() = 1;
  auto function = [](const Arrays &given) {
    Array y = given.at("x");
    for (double &value : y.values)
      value = roundTo(RADDLE_F32, value * value + std::abs(value));
    return Arrays{{"y", y}};
  };
  Differences differences(function, {{"x", x}}, {"x"}, {"y"}, 0);
  EXPECT_TRUE(differences.isConclusive());

  Array gradient = differences.weights().at("y");
  for (size_t i = 0; i < x.values.size(); ++i)
    gradient.values[i] *= 2 * x.values[i] + (x.values[i] < 0 ? -1 : 1);
  EXPECT_EQ(differences.check({{"x", gradient}}), "");
  gradient.values.back() *= 1.02;
  EXPECT_NE(differences.check({{"x", gradient}}), "");
}

TEST(Trial, NoticesAWrongGradientClause) {
  auto verdictOf = [](const std::string &slope) {
    return tryKernel(
               "# run: -D grad.inputs=x -D grad.outputs=y\n# tensor x: from=-2 to=2 real\n"
               "fn f(x) { return x * x } gradient(d) { return d * x * " +
                   slope +
                   " }\n"
                   "kernel k(x: f32[9], out y: f32[9]) { parallel i in 1 { y[:] = f(x[:]) } }\n",
               Device(RADDLE_DEVICE_INTERPRETER), "")
        .verdict;
  };
  EXPECT_EQ(verdictOf("2"), Verdict::Agrees);
  EXPECT_EQ(verdictOf("2.02"), Verdict::Wrong);
}

TEST(Shrinker, KeepsOnlyWhatFails) {
  auto fails = [](const std::string &text) { return has(text, "rowmax("); };
  auto lines = [](const std::string &text) { return std::ranges::count(text, '\n'); };
  for (uint64_t seed = 0, tried = 0; tried < 3; ++seed) {
    Chooser chooser(seed);
    if (std::string text = generateKernel(chooser); !fails(text) || lines(text) < 70)
      continue;
    ++tried;
    std::string shrunk = shrink(chooser.made(), generateKernel, fails, 300);
    EXPECT_TRUE(fails(shrunk));
    EXPECT_LT(lines(shrunk), 35) << shrunk;
  }
}

TEST(Trial, HoldsResultsToTheirTolerance) {
  // exp multiplies by log2(e) first, and so differs in its last bits.
  std::string kernel =
      "# tensor x: from=-9 to=9\n"
      "kernel k(x: f32[64], out y: f32[64]) { parallel i in 1 { y[:] = exp(x[:]) } }\n";
  Device simulator(RADDLE_DEVICE_SIMULATOR);
  EXPECT_EQ(tryKernel(kernel, simulator, "sm_90a").verdict, Verdict::Wrong);

  Outcome outcome =
      tryKernel("# run: -S stages=3\n# tensor y: tolerance=0.1\n" + kernel, simulator, "sm_90a");
  EXPECT_EQ(outcome.verdict, Verdict::Agrees) << outcome.message;
  EXPECT_EQ(outcome.measures.refusedPins, 1);
}

TEST(Worker, OutlivesACrash) {
  Worker worker(
      [](const std::string &text, const std::string &) {
        if (text == "crash")
          std::raise(SIGKILL);
        return Outcome{Verdict::Wrong, text};
      },
      600);
  EXPECT_EQ(worker("crash", "").verdict, Verdict::Crash);
  EXPECT_EQ(worker("next", "").message, "next");
}

TEST(Worker, StopsAHang) {
  Worker worker([](const std::string &, const std::string &) { return pause(), Outcome(); }, 1);
  EXPECT_EQ(worker("", "").verdict, Verdict::Hang);
}

} // namespace
} // namespace raddle::test
