#include "tests/jit/doubling.h"
#include "tests/runtime/sample.h"

#include <thread>

namespace raddle::test {
namespace {

TEST(Jit, TellsTheSignatureWithoutBuildingCode) {
  Kernel kernel = compileSource(doublingSource, {.lazy = true});
  EXPECT_EQ(kernel.signature(), "twice(x: f32[M, N], out y: f32[M, N])");
  EXPECT_EQ(kernel.dimensions(), (std::vector<std::string>{"M", "N"}));
  EXPECT_EQ(kernel.arguments().at(1).access, RADDLE_OUT);
  EXPECT_TRUE(Doubling(Device(RADDLE_DEVICE_INTERPRETER), 9, 33).isDoubledBy(kernel));
  EXPECT_EQ(countVariants(kernel), 0U);
}

TEST(Jit, QuotesSourceThatIsNotOnDisk) {
  EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, "memory.tile:1:", [] {
    compileSource("kernel k(x: f33[N]) {}", {}, "memory.tile");
  }));
  EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, "kernel k(x: f33[N]) {}",
                    [] { compileSource("kernel k(x: f33[N]) {}"); }));
  EXPECT_TRUE(fails(RADDLE_IO_ERROR, "missing.tile", [] { compileFile("missing.tile"); }));
}

TEST(Jit, RefusesWhatTheBackendRefusesAtOnce) {
  EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, "stagez",
                    [] { compileSource(doublingSource, {.schedule = {{"stagez", "2"}}}); }));
  EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, "sm_12",
                    [] { compileSource(doublingSource, {.targets = "sm_12"}); }));
}

TEST(Jit, BuildsOneVariantForEachLayoutAcrossThreads) {
  Kernel kernel = compileSource(doublingSource);
  Device simulator(RADDLE_DEVICE_SIMULATOR);
  EXPECT_EQ(countVariants(kernel), 1U);
  std::vector<std::jthread> threads(4);
  for (std::jthread &thread : threads)
    thread = std::jthread([&] {
      for (const Doubling &data : {Doubling(simulator, 9, 64), Doubling(simulator, 9, 33),
                                   Doubling(simulator, 8, 5, {1, 8}), Doubling(simulator, 3, 32)})
        EXPECT_TRUE(data.isDoubledBy(kernel));
    });
  threads.clear();
  EXPECT_EQ(countVariants(kernel), 3U);
}

TEST(Jit, AnArtifactServesAnyLayout) {
  Kernel kernel = Kernel::load(compileSource(doublingSource).emit(RADDLE_FORMAT_ARTIFACT));
  Device simulator(RADDLE_DEVICE_SIMULATOR);
  EXPECT_TRUE(Doubling(simulator, 9, 64).isDoubledBy(kernel));
  EXPECT_TRUE(Doubling(simulator, 7, 5, {1, 7}).isDoubledBy(kernel));
  EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, "needs the kernel's source",
                    [&] { kernel.emit(RADDLE_FORMAT_TILE); }));
}

TEST(Jit, ARaceIsAKernelFault) {
  Kernel kernel = compileSource(R"(
kernel racy(x: f32[M, N], out y: f32[M, N]) {
  parallel m in M {
    y[m, span(0, 4)] = y[m + 1, span(0, 4)]
  }
})",
                                {.lazy = true});
  Device interpreter(RADDLE_DEVICE_INTERPRETER);
  EXPECT_TRUE(fails(RADDLE_KERNEL_FAULT, "race",
                    [&] { kernel.launch(interpreter, Doubling(interpreter, 4, 4).arguments); }));
}

} // namespace
} // namespace raddle::test
