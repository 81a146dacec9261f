#include "tests/jit/doubling.h"
#include "tests/runtime/sample.h"

#include <fstream>

namespace raddle::test {
namespace {

namespace fs = std::filesystem;

/// The larger tiles leave all the work to one SM, and reach far past the last row.
constexpr std::string_view slowByDefault = R"(
kernel twice<BM = 4096 in [4096, 2048, 128]>(x: f32[M, N], out y: f32[M, N]) {
  parallel m in tiles(M, BM) {
    for r in tiles(BM, 64) {
      for n in tiles(N, 32) {
        y[span(m.start + r.start, 64), n] = x[span(m.start + r.start, 64), n] * 2
      }
    }
  }
})";

class Tuning : public testing::Test {
protected:
  Tuning() {
    std::string pattern = testing::TempDir() + "raddle-XXXXXX";
    cache = mkdtemp(pattern.data());
    setenv("RADDLE_CACHE_DIR", cache.c_str(), /*overwrite=*/1);
  }
  ~Tuning() override { fs::remove_all(cache); }

  fs::path recordFile() const {
    for (const fs::directory_entry &entry : fs::recursive_directory_iterator(cache))
      if (entry.is_regular_file())
        return entry.path();
    return {};
  }

  /// Replaces the record with one for 32 × 64 on the simulator.
  void forge(int format, std::string_view parameters) const {
    std::ofstream(recordFile()) << R"({"format": )" << format << R"(, "card": "simulator",
        "target": "sm_90a", "bounds": [32, 64], "schedule": {}, "parameters": )"
                                << parameters << R"(, "tensors": [{"unit_axis": 1, "alignment": 2},
        {"unit_axis": 1, "alignment": 2}]})";
  }

  /// Whether a fresh compilation launches with tuned settings.
  bool usesRecord(std::string_view source, int64_t rows = 32, CompileOptions options = {}) const {
    options.lazy = true;
    Kernel kernel = compileSource(source, options);
    Doubling other(simulator, rows, 64);
    if (kernel.tunedSettings(simulator, other.arguments).empty())
      return false;
    EXPECT_EQ(kernel.workspaceSize(other.arguments), 0U);
    EXPECT_TRUE(other.isDoubledBy(kernel));
    return true;
  }

  static std::string edited(std::string_view from, std::string_view to) {
    return std::string(doublingSource).replace(doublingSource.find(from), from.size(), to);
  }

  fs::path cache;
  Device simulator{RADDLE_DEVICE_SIMULATOR};
  Doubling data{simulator, 32, 64};
};

TEST_F(Tuning, TriesEachValueAndLeavesTheArgumentsAlone) {
  std::string table = compileSource(doublingSource).tune(simulator, data.arguments);
  EXPECT_NE(table.find("us  the defaults"), std::string::npos) << table;
  EXPECT_NE(table.find("us  -D BM=16"), std::string::npos) << table;
  EXPECT_EQ(data.y.read<float>(), std::vector<float>(size_t{32} * 64, -1));
}

TEST_F(Tuning, ServesLaterCompilationsOfTheSameKernelAndSizeClass) {
  // The default is too large to compile, so another candidate must win.
  std::string source = edited("BM = 8", "BM = 16384");
  compileSource(source, {.lazy = true}).tune(simulator, data.arguments);
  EXPECT_TRUE(usesRecord(source));
  EXPECT_TRUE(usesRecord(source, 17));
  EXPECT_FALSE(usesRecord(source, 33));
  EXPECT_FALSE(usesRecord(source, 32, {.ignoreTuning = true}));
  EXPECT_FALSE(usesRecord(source, 32, {.parameters = {{"BM", "8"}}}));
  EXPECT_FALSE(usesRecord(source + "\n# edited"));
}

TEST_F(Tuning, ReachesAnArtifact) {
  compileSource(doublingSource).tune(simulator, data.arguments);
  forge(1, R"({"BM": "16"})");
  auto artifact = [](const CompileOptions &options) {
    return Kernel::load(compileSource(doublingSource, options).emit(RADDLE_FORMAT_ARTIFACT));
  };
  EXPECT_EQ(artifact({.ignoreTuning = true}).describe().find("BM=16"), std::string::npos);
  Kernel tuned = artifact({});
  EXPECT_NE(tuned.describe().find("BM=16"), std::string::npos) << tuned.describe();
  EXPECT_TRUE(data.isDoubledBy(tuned));
  EXPECT_TRUE(Doubling(simulator, 70, 64).isDoubledBy(tuned));
}

TEST_F(Tuning, TellsImportsAndOptionalTensorsApart) {
  std::string source =
      edited("BM = 8 in [8, 16]>(x: f32[M, N], out y: f32[M, N]",
             "BM = 16384 in [8]>(x: f32[M, N], out y: f32[M, N], z: f32[M] = None");
  auto compile = [&](const char *text) {
    return compileSource(source, {.lazy = true, .imports = {{.text = text}}});
  };
  Arguments without = data.arguments, with = data.arguments;
  without.emplace_back();
  with.emplace_back(Tensor{data.x.data(), RADDLE_F32, {32}});
  compile("let A = 1").tune(simulator, without);
  EXPECT_NE(compile("let A = 1").tunedSettings(simulator, without), "");
  EXPECT_EQ(compile("let A = 1").tunedSettings(simulator, with), "");
  EXPECT_EQ(compile("let A = 2").tunedSettings(simulator, without), "");
  data.arguments = without;
  EXPECT_TRUE(data.isDoubledBy(compile("let A = 1")));
}

TEST_F(Tuning, ServesAKernelThatWasLaunchedBefore) {
  Kernel kernel = compileSource(slowByDefault, {.lazy = true});
  Doubling tall(simulator, 512, 32);
  kernel.launch(simulator, tall.arguments);
  kernel.tune(simulator, tall.arguments);
  kernel.launch(simulator, tall.arguments);
  size_t launched = countVariants(kernel);
  // On a busy machine, the default may win by chance.
  EXPECT_EQ(launched, kernel.tunedSettings(simulator, tall.arguments).empty() ? 1U : 2U);
}

TEST_F(Tuning, RefusesTooManyCandidates) {
  std::string lists;
  for (char name : std::string_view("ABCD"))
    lists += name + std::string(" = 1 in [1, 2, 3, 4, 5, 6, 7, 8, 9], ");
  Kernel kernel = compileSource(edited("BM = 8", lists + "BM = 8"), {.lazy = true});
  EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, "more than 4096 candidates",
                    [&] { kernel.tune(simulator, data.arguments); }));
}

TEST_F(Tuning, GivesTheDiagnosticIfNothingCompiles) {
  Kernel kernel = compileSource(doublingSource, {.parameters = {{"BM", "16384"}}, .lazy = true});
  EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, "error: the tiles need",
                    [&] { kernel.tune(simulator, data.arguments); }));
}

TEST_F(Tuning, LeavesAnInvariantKernelAlone) {
  Kernel kernel = compileSource(edited("kernel", "invariant kernel"));
  EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, "an invariant kernel is not tuned",
                    [&] { kernel.tune(simulator, data.arguments); }));
}

TEST_F(Tuning, PassesOverARecordThatItCannotUse) {
  compileSource(doublingSource).tune(simulator, data.arguments);
  forge(1, R"({"BM": "16"})");
  EXPECT_TRUE(usesRecord(doublingSource));
  forge(2, R"({"BM": "16"})");
  EXPECT_FALSE(usesRecord(doublingSource));
  forge(1, R"({"Gone": "16"})");
  EXPECT_FALSE(usesRecord(doublingSource));
  fs::resize_file(recordFile(), 40);
  EXPECT_FALSE(usesRecord(doublingSource));
}

TEST_F(Tuning, RejectsACandidateWithOtherResults) {
  Kernel kernel = compileSource(edited("* 2", "* BM / 4"));
  std::string table = kernel.tune(simulator, data.arguments);
  EXPECT_NE(table.find("rejected  -D BM=16: its results differ"), std::string::npos) << table;
  EXPECT_TRUE(data.isDoubledBy(kernel));
}

TEST_F(Tuning, DropsWhatTheModelPredictsToBeSlowButNeverTheDefault) {
  Doubling tall(simulator, 512, 32);
  std::string table = compileSource(slowByDefault, {.lazy = true}).tune(simulator, tall.arguments);
  EXPECT_NE(table.find("rejected  -D BM=2048: predicted to take"), std::string::npos) << table;
  EXPECT_NE(table.find("us  -D BM=128"), std::string::npos) << table;
  EXPECT_NE(table.find("us  the defaults"), std::string::npos) << table;
}

TEST_F(Tuning, NamesTheWinnerThatItCannotKeep) {
  std::ofstream(cache / "tuning") << "a file where the folder belongs";
  EXPECT_TRUE(fails(RADDLE_IO_ERROR, "The winner was",
                    [&] { compileSource(doublingSource).tune(simulator, data.arguments); }));
}

} // namespace
} // namespace raddle::test
