#include "compiler/target/occupancy.h"

#include <gtest/gtest.h>

#include <random>

#if __has_include(<cuda_occupancy.h>)
#include <cuda_occupancy.h>
#endif

namespace raddle {
namespace {

constexpr SmLimits sm{.tmemColumns = 512};

TEST(Occupancy, NamesWhatCapsIt) {
  auto expect = [](const Footprint &cta, int64_t ctas, std::string_view cap) {
    EXPECT_EQ(occupancyOf(cta, sm).ctas, ctas) << cap;
    EXPECT_EQ(occupancyOf(cta, sm).cap, cap);
  };
  expect({.threads = 384, .registers = 168, .sharedBytes = 232448}, 1, "shared_memory");
  expect({.threads = 384, .registers = 168, .sharedBytes = 65536}, 1, "registers");
  expect({.threads = 128, .registers = 73}, 6, "registers");
  expect({.threads = 128, .registers = 24}, 16, "warps");
  expect({.threads = 128, .registers = 24, .barriers = 16}, 4, "barriers");
  expect({.threads = 32, .registers = 24}, 32, "blocks");
  expect({.threads = 128, .registers = 24, .tmemColumns = 256}, 2, "tensor_memory");
}

/// The toolkit's header holds the driver's rules.
TEST(Occupancy, AgreesWithTheToolkit) {
#if __has_include(<cuda_occupancy.h>)
  cudaOccDeviceProp card;
  card.maxThreadsPerBlock = 1024;
  card.maxThreadsPerMultiprocessor = 2048;
  card.regsPerBlock = card.regsPerMultiprocessor = 65536;
  card.warpSize = 32;
  card.sharedMemPerBlock = 49152;
  card.sharedMemPerMultiprocessor = 233472;
  card.sharedMemPerBlockOptin = 232448;
  card.reservedSharedMemPerBlock = 1024;
  card.numSms = 132;

  std::mt19937 random(1);
  auto upTo = [&](int most) { return static_cast<int>(1 + random() % most); };
  for (int trial = 0; trial < 20000; ++trial) {
    std::tie(card.computeMajor, card.computeMinor) =
        std::array{std::pair(9, 0), std::pair(10, 0), std::pair(10, 3)}[trial % 3];
    Footprint cta{32 * upTo(upTo(32)), upTo(upTo(255)), upTo(upTo(upTo(232448))) - 1,
                  upTo(upTo(17)) - 1};
    cudaOccFuncAttributes function;
    function.maxThreadsPerBlock = 1024;
    function.numRegs = cta.registers;
    function.numBlockBarriers = cta.barriers;
    function.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    function.maxDynamicSharedSizeBytes = cta.sharedBytes;
    cudaOccDeviceState state;
    cudaOccResult expected;
    ASSERT_EQ(cudaOccMaxActiveBlocksPerMultiprocessor(&expected, &card, &function, &state,
                                                      cta.threads, cta.sharedBytes),
              CUDA_OCC_SUCCESS);
    ASSERT_EQ(occupancyOf(cta, sm).ctas, expected.activeBlocksPerMultiprocessor)
        << cta.threads << " threads, " << cta.registers << " registers, " << cta.sharedBytes
        << " bytes, " << cta.barriers << " barriers, on sm_" << card.computeMajor;
  }
#else
  GTEST_SKIP() << "the CUDA headers lack cuda_occupancy.h";
#endif
}

} // namespace
} // namespace raddle
