#include "tests/explain/harness.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

#include <set>

namespace raddle::test {
namespace {

constexpr const char *cube = "M=4096 N=4096 K=4096";

Json launchOf(const Json &explanation) { return explanation["launches"][0]; }

Json named(const Json &list, const std::string &key, const std::string &name) {
  for (const Json &item : list.items())
    if (item[key].text() == name)
      return item;
  throw std::runtime_error("nothing has the " + key + " " + name);
}

bool contains(const std::string &text, const std::string &part) {
  return text.find(part) != std::string::npos;
}

TEST(Explain, CountsAGemmsIteration) {
  Json launch = launchOf(explained(libraryKernel("gemm", "BM=128 BN=256 BK=64 cluster=1"), cube));
  Json loop = launch["loops"][0];
  EXPECT_EQ(loop["line"].number(), 6);
  EXPECT_NEAR(loop["iterations"].number(), 512.0 * 64 / 128, 4);
  EXPECT_DOUBLE_EQ(loop["cycles"]["tensor"].number(), 128.0 * 256 * 64 / 2048);
  // Each of two warpgroups reads its half of a, and all of b.
  EXPECT_DOUBLE_EQ(loop["cycles"]["smem"].number(), 2.0 * (64 + 256) * 64 * 2 / 128);
  EXPECT_EQ(loop["cycles"]["sfu"].number(), 0);
  EXPECT_NEAR(loop["period"].number(), 1024, 10);
  EXPECT_NEAR(launch["tensor_flops"].number() / (2.0 * 4096 * 4096 * 4096), 1, 0.02);

  Json occupancy = launch["occupancy"];
  EXPECT_EQ(occupancy["blocks"].number(), 128);
  EXPECT_EQ(occupancy["resident_warps"].number(), 12);
  EXPECT_EQ(occupancy["capped_by"].text(), "shared_memory");
  EXPECT_DOUBLE_EQ(occupancy["waves"].number(), 512.0 / 128);
  EXPECT_NEAR(occupancy["idle_tail"].number(), 1 - 512.0 / (4 * 132), 0.02);
}

TEST(Explain, TheMemoryMapAddsUpToTheSharedMemory) {
  for (const char *target : {"sm_90a", "sm_100a"}) {
    Kernel kernel = libraryKernel("attention", "BM=128 BN=128", target);
    Json launch = launchOf(explained(kernel, Arguments()));
    Json last = launch["shared_memory"].items().back();
    EXPECT_EQ(last["offset"].number() + last["size"].number(), kernel.report().shared_bytes);
    Json keys = named(launch["shared_memory"], "name", "k");
    EXPECT_EQ(keys["size"].number(), keys["stages"].number() * 128 * 128 * 2);
    EXPECT_EQ(launch["tensor_memory"].items().empty(), target == std::string("sm_90a"));
  }
}

TEST(Explain, FewStagesExposeTheLoads) {
  auto waiting = [](const char *stages) {
    Json warps = launchOf(explained(libraryKernel("gemm", stages), cube))["warps"];
    return named(warps, "name", "consumer 1")["shares"]["wait_data"].number();
  };
  EXPECT_GT(waiting("stages=2"), waiting("stages=4") + 0.15);
}

TEST(Explain, CtasThatRunTogetherShareTheirLoads) {
  Json traffic = launchOf(explained(libraryKernel("attention_window", "causal=true"),
                                    "B=2 Sq=8192 Sk=8192 H=16 Hkv=16 window=1024"))["traffic"];
  double size = 2.0 * 8192 * 16 * 128 * 2;
  Json keys = named(traffic, "tensor", "k");
  EXPECT_NEAR(keys["l2_bytes"].number() / size, 8.4, 0.5);
  EXPECT_LT(keys["hbm_bytes"].number() / size, 2.5);
  EXPECT_NEAR(named(traffic, "tensor", "q")["hbm_bytes"].number() / size, 1, 0.05);
}

TEST(Explain, NamesEachKindOfLimiter) {
  auto limiter = [](const std::string &step, const std::string &sizes) {
    return explained(compile(R"(
kernel repeat(x: f32[M, 64], out y: f32[M, 64], count: i32) {
  parallel m in tiles(M, 64) {
    var t = x[m, :]
    for i in count { t = )" + step +
                             R"( }
    y[m, :] = t
  }
})"),
                     sizes)["limiter"]
        .text();
  };
  EXPECT_EQ(limiter("exp2(t)", "M=1000000 count=100"), "sfu");
  EXPECT_EQ(limiter("t * t + 1", "M=1000000 count=100"), "alu");
  EXPECT_EQ(limiter("t.T + 1", "M=1000000 count=100"), "smem");
  EXPECT_EQ(limiter("t + 1", "M=1000000 count=1"), "hbm");
  EXPECT_EQ(limiter("t + 1", "M=64 count=1"), "latency");
  EXPECT_EQ(explained(libraryKernel("gemm", "cluster=1"), "M=4096 N=4096 K=4056")["limiter"].text(),
            "l2");
}

/// A tile moves between threads through unpadded rows, so their length sets the conflicts.
TEST(Explain, FindsBankConflictsFromTheLayouts) {
  auto conflicts = [](const std::string &side) {
    return launchOf(explained(compile(R"(
kernel symmetric<S = 64>(x: f32[B, S, S], out y: f32[B, S, S]) {
  parallel b in B {
    let t = x[b, :, :]
    y[b, :, :] = t + t.T
  }
})",
                                      "S=" + side),
                              "B=4096"))["bank_conflicts"];
  };
  auto worst = [](const Json &list) {
    double ways = 1;
    for (const Json &conflict : list.items())
      ways = std::max(ways, conflict["ways"].number());
    return ways;
  };
  EXPECT_EQ(worst(conflicts("64")), 16);
  EXPECT_EQ(conflicts("64")[0]["line"].number(), 5);
  EXPECT_EQ(worst(conflicts("63")), 1);
}

TEST(Explain, SwizzledBuffersHaveNoConflicts) {
  for (const char *sizes : {cube, "M=4096 N=4096 K=4095"})
    EXPECT_TRUE(
        launchOf(explained(libraryKernel("gemm"), sizes))["bank_conflicts"].items().empty());
  Json launch = launchOf(explained(libraryKernel("attention_fp8"), Arguments()));
  EXPECT_TRUE(launch["bank_conflicts"].items().empty());
  EXPECT_GT(named(launch["conversions"], "text", "transposed in shared memory")["share"].number(),
            0);
}

TEST(Explain, DecodeIsBoundByMemoryAndFollowsItsLengths) {
  Kernel kernel = libraryKernel("attention_decode", "BN=64 split_every=16");
  Arguments arguments = argumentsAt(kernel, "B=16 Hkv=8 Pages=2048 Slots=128");
  Json guessed = explained(kernel, arguments);
  EXPECT_EQ(guessed["limiter"].text(), "hbm");
  EXPECT_EQ(guessed["launches"].items().size(), 2U);
  EXPECT_TRUE(contains(guessed["assumptions"][0].text(), "'lengths'"));

  for (int32_t length : {8192, 4096}) {
    std::vector<int32_t> lengths(16, length);
    give(kernel, arguments, "lengths", lengths);
    Json known = explained(kernel, arguments);
    EXPECT_EQ(known["limiter"].text(), "hbm");
    EXPECT_TRUE(known["assumptions"].items().empty());
    EXPECT_NEAR(named(launchOf(known)["traffic"], "tensor", "k")["hbm_bytes"].number() /
                    (16.0 * length * 8 * 128 * 2),
                1, 0.05);
  }
}

TEST(Explain, RowsOfARaggedViewMeetInTheCache) {
  Kernel kernel = compile(R"(
kernel ragged(a: bf16[M, K], b: bf16[N, K], starts: i32[3], out c: bf16[M, N]) {
  parallel e in 2, m in tiles(starts[e + 1] - starts[e], 128), n in tiles(N, 256) {
    var acc = zeros<f32>(128, 256)
    for k in tiles(K, 64) { acc += dot(a[starts[e]:starts[e + 1]][m, k], b[n, k].T) }
    c[starts[e]:starts[e + 1]][m, n] = bf16(acc)
  }
})");
  Arguments arguments = argumentsAt(kernel, "M=4096 N=4096 K=4096");
  for (int32_t split : {4096, 0}) {
    std::vector<int32_t> starts{0, split, 4096};
    give(kernel, arguments, "starts", starts);
    EXPECT_EQ(explained(kernel, arguments)["limiter"].text(), "tensor") << split;
  }
}

TEST(Explain, OneLongItemLeavesTheCardIdle) {
  Kernel kernel = compile(R"(
kernel fill(lengths: i32[M], out y: f32[M, N]) {
  parallel m in M {
    for n in tiles(lengths[m], 1024) { y[m, n] = zeros<f32>(1024) }
  }
})");
  Arguments arguments = argumentsAt(kernel, "M=132 N=4194304");
  std::vector<int32_t> lengths(132, 1024);
  lengths[77] = 4194304;
  give(kernel, arguments, "lengths", lengths);
  Json explanation = explained(kernel, arguments);
  EXPECT_EQ(explanation["limiter"].text(), "latency");
  EXPECT_GT(launchOf(explanation)["occupancy"]["idle_tail"].number(), 0.95);
  EXPECT_TRUE(contains(explanation["advice"][0]["text"].text(), "smaller work items"));
}

TEST(Explain, SaysWhatItHadToAssume) {
  Json explanation = explained(compile(R"(
kernel clip(x: f32[M, 128], out y: f32[M, 128], limit: f32, count: i32) {
  parallel m in M {
    if x[m, 0] < limit { y[m, :] = x[m, :] * f32(count) }
  }
})"),
                               Arguments());
  std::vector<std::string> assumptions;
  for (const Json &assumption : explanation["assumptions"].items())
    assumptions.push_back(assumption.text());
  EXPECT_EQ(assumptions,
            (std::vector<std::string>{"each size that isn't given is 4096", "'count' is 1024",
                                      "the code under the condition at line 4 runs"}));
}

TEST(Explain, TakesEmptyAndHugeProblems) {
  Kernel kernel = libraryKernel("gemm");
  Explanation empty = kernel.explain(argumentsAt(kernel, "M=0 N=64 K=64"));
  EXPECT_EQ(Json::parse(empty.json)["predicted_seconds"].number(), 0);
  for (const std::string &form : {empty.text, empty.html})
    EXPECT_FALSE(llvm::Regex("[^a-z](nan|inf)[^a-z)]").match(form));
  EXPECT_EQ(explained(kernel, "M=4194304 N=4194304 K=2147483584")["limiter"].text(), "tensor");
}

TEST(Advice, TheSuggestedFlagsGiveThePredictedTime) {
  std::string sizes = "M=1024 N=1024 K=4096";
  constexpr const char *source = R"(
kernel gemm<BM = 128 in [64, 128], BN = 256 in [64, 128, 256]>(
    a: bf16[M, K], b: bf16[N, K], out c: bf16[M, N]) {
  parallel m in tiles(M, BM), n in tiles(N, BN) schedule(split = 1) {
    var acc = zeros<f32>(BM, BN)
    for k in tiles(K, 64) { acc += dot(a[m, k], b[n, k].T) }
    c[m, n] = bf16(acc)
  }
})";
  Kernel kernel = compile(source);
  Json explanation = Json::parse(kernel.explain(argumentsAt(kernel, sizes)).json);
  Json advice = explanation["advice"][0];
  EXPECT_GT(advice["speedup"].number(), 1.5);

  std::string settings = advice["flags"].text();
  for (size_t dash; (dash = settings.find('-')) != std::string::npos;)
    settings.erase(dash, 2);
  EXPECT_NEAR(explanation["predicted_seconds"].number() /
                  explained(compile(source, settings), sizes)["predicted_seconds"].number(),
              advice["speedup"].number(), 1e-9);
}

TEST(Advice, DropsAPinThatHurtsAndLeavesAGoodScheduleAlone) {
  auto first = [](const std::string &settings) {
    Kernel kernel = libraryKernel("gemm", settings);
    return Json::parse(kernel.explain(argumentsAt(kernel, cube)).json)["advice"][0];
  };
  EXPECT_TRUE(contains(first("specialize=false")["text"].text(), "drop -S specialize=false"));
  EXPECT_TRUE(first("")["flags"].isNull());
}

TEST(Advice, NamesTheSlowPathAndItsReason) {
  Json advice =
      explained(libraryKernel("gemm", "repack=false"), "M=4096 N=4096 K=4095")["advice"][0];
  EXPECT_TRUE(contains(advice["text"].text(), "let TMA load"));
  EXPECT_TRUE(contains(advice["text"].text(), "16-byte aligned"));
  EXPECT_EQ(advice["line"].number(), 7);
}

TEST(Explain, ADecisionHasAnIdAndFields) {
  auto decisions = explained(libraryKernel("gemm", "stages=3"), cube)["decisions"].items();
  auto found = std::ranges::find(decisions, "stages.count",
                                 [](const Json &each) { return each["id"].text(); });
  ASSERT_NE(found, decisions.end());
  EXPECT_EQ((*found)["fields"]["channel"].text(), "a+b");
  EXPECT_EQ((*found)["fields"]["stages"].number(), 3);
  EXPECT_EQ((*found)["text"].text(), "a+b has 3 of 49152 bytes");
}

TEST(Page, EscapesTheAuthorsTextAndFetchesNothing) {
  Kernel kernel = compileSource(R"(# </td></table><script>alert("1 & 2")</script> {0} é
kernel copy<BN = 128>(x: f32[N], out y: f32[N]) {
  parallel n in tiles(N, BN) { y[n] = x[n] }
})",
                                {.lazy = true, .ignoreCache = true}, "<img src='a\xff'>.tile");
  Explanation explanation = kernel.explain();
  const std::string &page = explanation.html;
  EXPECT_TRUE(contains(page, "&lt;script&gt;alert(&quot;1 &amp; 2&quot;)&lt;/script&gt; {0} é"));
  EXPECT_TRUE(contains(page, "copy&lt;BN = 128&gt;"));
  EXPECT_TRUE(contains(page, "&lt;img src=&apos;a"));
  for (const char *part : {"<script", "<img", "<link", "href", "url(", "@import"})
    EXPECT_FALSE(contains(page, part)) << part;
  EXPECT_TRUE(llvm::json::isUTF8(page));
  EXPECT_EQ(launchOf(Json::parse(explanation.json))["file"].text(), "<img src='a\uFFFD'>.tile");
}

/// Reads the bars of the first timeline, which is that of the main loop.
TEST(Page, ShowsOneWarpgroupsExponentialsUnderTheOthersMmas) {
  Kernel kernel = libraryKernel("attention");
  std::string page = kernel
                         .explain(argumentsAt(kernel, "B=4 Sq=4096 Sk=4096 H=16 Hkv=16"),
                                  {.skipAlternatives = true})
                         .html;
  llvm::StringRef figure =
      llvm::StringRef(page).split("aria-label=\"timeline\"").second.split("</svg>").first;
  auto covered = [&](llvm::StringRef tip, llvm::StringRef style) {
    std::set<int> pixels;
    for (llvm::StringRef bar : llvm::split(figure, "<rect")) {
      if (!bar.contains(tip) || !bar.contains(style))
        continue;
      auto number = [&](llvm::StringRef key) { return std::stoi(bar.split(key).second.str()); };
      for (int step = 0; step < number("width=\""); ++step)
        pixels.insert(number(" x=\"") + step);
    }
    return pixels;
  };
  std::set<int> exponentials = covered("consumer 1: special", "class=\"sfu\"");
  std::set<int> products = covered("consumer 2: MMA", "class=\"hue");
  ASSERT_GT(exponentials.size(), 100U);
  EXPECT_GT(llvm::count_if(exponentials, [&](int x) { return products.contains(x); }),
            0.6 * exponentials.size());
}

} // namespace
} // namespace raddle::test
