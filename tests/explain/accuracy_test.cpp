// Holds the model against what was measured on an H100.
#include "tests/explain/harness.h"

#include "llvm/Support/FormatVariadic.h"

#include <fstream>
#include <sstream>

namespace raddle::test {
namespace {

double microseconds(const Json &explanation) {
  return explanation["predicted_seconds"].number() * 1e6;
}

/// Prints each case, so that a run with `--gtest_filter` shows where the model is off.
TEST(Accuracy, PredictsMeasuredTimes) {
  std::ifstream file(sourcePath("tests/explain/h100_times.txt"));
  std::vector<double> errors;
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    double measured = 0;
    std::string name, sizes, settings;
    if (!(fields >> measured >> name))
      continue;
    std::getline(std::getline(fields, sizes, '|'), settings);
    Json explanation = explained(libraryKernel(name, settings + " split=1 pack=1"), sizes);
    double error = microseconds(explanation) / measured - 1;
    std::cout
        << llvm::formatv("{0,6:P0} {1,-8}{2}\n", error, explanation["limiter"].text(), line).str();
    EXPECT_TRUE(explanation["assumptions"].items().empty()) << line;
    errors.push_back(std::abs(error));
  }
  ASSERT_GE(errors.size(), 50U);
  llvm::sort(errors);
  std::cout << llvm::formatv("median {0:P1}, worst {1:P1}\n", errors[errors.size() / 2],
                             errors.back())
                   .str();
  EXPECT_LT(errors[errors.size() / 2], 0.15);
  EXPECT_LT(errors.back(), 0.35);
}

/// The expected shares were measured with ncu.
TEST(Accuracy, FindsTheUnitsAsBusyAsTheyAre) {
  Json gemm = explained(libraryKernel("gemm"), "M=4096 N=4096 K=4096");
  EXPECT_EQ(gemm["limiter"].text(), "tensor");
  EXPECT_NEAR(gemm["busy"]["tensor"].number(), 0.89, 0.1);

  Json wide = explained(libraryKernel("attention"), "B=4 Sq=4096 Sk=4096 H=16 Hkv=16");
  EXPECT_EQ(wide["limiter"].text(), "tensor");
  EXPECT_NEAR(wide["busy"]["tensor"].number(), 0.79, 0.15);
  EXPECT_NEAR(wide["busy"]["sfu"].number(), 0.41, 0.1);

  Json narrow =
      explained(libraryKernel("attention", "D=64 BM=192"), "B=4 Sq=4096 Sk=4096 H=32 Hkv=32");
  EXPECT_EQ(narrow["limiter"].text(), "sfu");
  EXPECT_NEAR(narrow["busy"]["sfu"].number(), 0.60, 0.2);
}

TEST(Accuracy, ASkinnyGemmIsBoundByMemoryWhateverItsTiles) {
  for (const char *tiles : {"", "BM=16 BN=128 BK=128"})
    EXPECT_EQ(explained(libraryKernel("gemm", tiles), "M=16 N=14336 K=4096")["limiter"].text(),
              "hbm")
        << tiles;
}

} // namespace
} // namespace raddle::test
