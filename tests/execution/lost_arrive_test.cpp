// A kernel that has lost an arrive must stop and name the mbarrier, not hang.
#include "runtime/artifact.h"
#include "tests/execution/problems.h"

#include <unistd.h>

#include <iostream>

namespace raddle::test {
namespace {

Kernel debugGemm() {
  return compileFile(sourcePath("examples/kernels/gemm.tile"),
                     {.parameters = {{"BM", "64"}, {"BN", "64"}},
                      .schedule = {{"cluster", "1"}},
                      .debugBarriers = true,
                      .lazy = true});
}

/// The kernel without the arrive by which its producer commits a slot.
Kernel withoutCommit(const Kernel &kernel) {
  runtime::Artifact artifact = runtime::readArtifact(kernel.emit(RADDLE_FORMAT_ARTIFACT));
  runtime::Variant &variant = artifact.variants.front();
  size_t arrive = variant.ptx.find("mbarrier.arrive.expect_tx");
  variant.ptx.insert(variant.ptx.rfind('\n', arrive) + 1, "//");
  variant.cubin.clear();
  return Kernel::load(runtime::writeArtifact(std::move(artifact)));
}

/// One work item of one trip, so that only the consumer is left waiting.
std::string errorOf(const Kernel &kernel) {
  try {
    return Gemm(64, 64, 64, Data::SmallIntegers).check(kernel).message();
  } catch (const std::exception &error) {
    return error.what();
  }
}

TEST(DebugBarriers, LeaveASoundKernelAlone) {
  EXPECT_TRUE(Gemm(130, 72, 1000, Data::SmallIntegers).check(debugGemm()));
}

TEST(DebugBarriers, TheSimulatorNamesTheMbarrierOfALostArrive) {
  if (device().kind() != RADDLE_DEVICE_SIMULATOR)
    GTEST_SKIP() << "needs the simulator";
  std::string error = errorOf(withoutCommit(debugGemm()));
  EXPECT_NE(error.find("a+b.full"), std::string::npos) << error;
}

TEST(DebugBarriersDeathTest, AGpuStopsAndNamesTheMbarrierOfALostArrive) {
  SKIP_WITHOUT_GPU();
  // A device assertion ends the CUDA context, which doesn't survive a fork either.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto launch = [] {
    Kernel kernel = withoutCommit(debugGemm());
    kernel.prepare(device());
    constexpr unsigned patienceSeconds = 15;
    alarm(patienceSeconds);
    std::string error = errorOf(kernel);
    std::cerr << error << "\n";
    std::fflush(nullptr);
    std::_Exit(error.empty() ? 0 : 1);
  };
  EXPECT_EXIT(launch(), testing::ExitedWithCode(1),
              "gemm, consumer.*the wait on barrier a\\+b\\.full ends within");
}

} // namespace
} // namespace raddle::test
