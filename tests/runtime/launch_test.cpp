// What the runtime asks of the driver.

#include "tests/runtime/mock_driver.h"
#include "tests/runtime/sample.h"

#include <functional>
#include <random>
#include <thread>

namespace raddle::test {
namespace {

class Launches : public testing::Test {
protected:
  Launches() { record = {}; }

  Arguments rows(int64_t m, int64_t n = 64, const std::vector<int64_t> &strides = {}) const {
    return {Tensor{x.data(), RADDLE_BF16, {m, n}, strides}, Tensor{y.data(), RADDLE_BF16, {m, n}},
            0.5, 1};
  }
  template <typename T>
  T parameter(size_t position) const {
    T value;
    record.launches.back().parameters.at(position).copy(reinterpret_cast<char *>(&value),
                                                        sizeof value);
    return value;
  }

  mock::Record &record = mock::record();
  Device gpu{RADDLE_DEVICE_GPU};
  Buffer x{gpu, 1 << 20};
  Buffer y{gpu, 1 << 20};
  Kernel kernel = load(sampleArtifact());
};

TEST_F(Launches, PackEveryKindOfParameter) {
  record.parameterSizes = {4, 128, 8, 8, 8};
  Buffer workspace(gpu, std::vector<int32_t>(100, 7));
  kernel.launch(gpu, rows(100, 64, {72, 1}),
                {.workspace = workspace.data(), .workspaceBytes = workspace.size()});

  ASSERT_EQ(record.launches.size(), 2U);
  EXPECT_EQ(workspace.read<int32_t>()[0], 0);
  EXPECT_EQ(workspace.read<int32_t>()[1], 7);
  const mock::Launch &launch = record.launches.back();
  EXPECT_EQ(std::tuple(launch.entry, launch.ctas, launch.threads, launch.sharedBytes),
            std::tuple("fast", 100U, 384U, 200U << 10));
  EXPECT_EQ(parameter<float>(0), 0.5F);
  EXPECT_EQ(parameter<void *>(2), y.data());
  EXPECT_EQ(parameter<int64_t>(3), 64);
  EXPECT_EQ(parameter<void *>(4), workspace.data());
  auto map = parameter<mock::Map>(1);
  EXPECT_EQ(std::tuple(map.base, map.type, map.swizzle, map.promotion),
            std::tuple(x.data(), CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, CU_TENSOR_MAP_SWIZZLE_128B,
                       CU_TENSOR_MAP_L2_PROMOTION_L2_128B));
  EXPECT_EQ(std::tuple(map.rank, map.extents[0], map.extents[1], map.strides[0], map.box[1]),
            std::tuple(2U, 64U, 100U, 144U, 128U));
}

TEST_F(Launches, FetchWholeCacheLinesOnlyForRowsThatStraddleThem) {
  record.parameterSizes = {4, 128, 8, 8, 8};
  auto promotion = [&](size_t offsetBytes, int64_t rowStride) {
    Arguments arguments = rows(100);
    arguments[0] =
        Tensor{static_cast<char *>(x.data()) + offsetBytes, RADDLE_BF16, {100, 64}, {rowStride, 1}};
    kernel.launch(gpu, arguments);
    return parameter<mock::Map>(1).promotion;
  };
  EXPECT_EQ(promotion(0, 64), CU_TENSOR_MAP_L2_PROMOTION_NONE);
  EXPECT_EQ(promotion(0, 72), CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  EXPECT_EQ(promotion(128, 512), CU_TENSOR_MAP_L2_PROMOTION_NONE);
  EXPECT_EQ(promotion(32, 512), CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
}

TEST_F(Launches, ClearBit85InTheMapsOfSmallTensorsOnBlackwell) {
  record.parameterSizes = {4, 128, 8, 8, 8};
  auto clearedBits = [&](const Device &card, int64_t m, int64_t rowStride) {
    runtime::Artifact artifact = sampleArtifact();
    artifact.variants[0].target = card.target();
    Buffer from(card, 1 << 20), to(card, 1 << 20);
    load(artifact).launch(card, {Tensor{from.data(), RADDLE_BF16, {m, 64}, {rowStride, 1}},
                                 Tensor{to.data(), RADDLE_BF16, {m, 64}}, 0.5, 1});
    return ~parameter<mock::Map>(1).ones;
  };
  constexpr uint64_t bit85 = uint64_t{1} << (85 - 64);
  Device blackwell(RADDLE_DEVICE_GPU, 2);
  EXPECT_EQ(clearedBits(blackwell, 4, 72), bit85);
  EXPECT_EQ(clearedBits(blackwell, 2, 65464), bit85); // 16 bytes short of 128 KiB.
  EXPECT_EQ(clearedBits(blackwell, 2, 65472), 0U);
  EXPECT_EQ(clearedBits(blackwell, 2000, 72), 0U);
  EXPECT_EQ(clearedBits(gpu, 4, 72), 0U);
}

TEST_F(Launches, DependOnNoEarlierLaunch) {
  record.parameterSizes = {4, 128, 8, 8, 8};
  Buffer workspace(gpu, 1 << 10);
  std::string artifact = writeArtifact(sampleArtifact());
  std::mt19937 random(1);
  auto either = [&](const auto &first, decltype(first) second) {
    return random() % 2 ? first : second;
  };
  auto within = [&](const Buffer &buffer) {
    return static_cast<char *>(buffer.data()) + either(0, either(2, 32));
  };
  for (int trial = 0; trial < 3000; ++trial) {
    int64_t m = either(8, 200);
    std::vector<int64_t> strides = either(std::vector<int64_t>{}, {either(64, 72), 1});
    Arguments arguments{Tensor{within(x), RADDLE_BF16, {m, 64}},
                        Tensor{within(y), RADDLE_BF16, {m, 64}, strides}, either(0.5, 2.0), 1};
    LaunchOptions options{.workspace = either(workspace.data(), nullptr),
                          .workspaceBytes = workspace.size(),
                          .maxSms = either(0, 7)};
    auto launchesOf = [&](const Kernel &launched) {
      launched.launch(gpu, arguments, options);
      return std::exchange(record.launches, {});
    };
    ASSERT_EQ(launchesOf(kernel), launchesOf(Kernel::load(artifact))) << trial;
  }
}

TEST_F(Launches, AreNotSpoiledByARefusedOne) {
  // Far more sizes than a kernel remembers, so that each takes over the memory of another.
  for (int64_t m = 1; m <= 300; ++m) {
    Arguments arguments = rows(m);
    arguments[2] = -1.0;
    for (int again = 0; again < 2; ++again)
      ASSERT_TRUE(
          fails(RADDLE_INVALID_ARGUMENT, "factor > 0", [&] { kernel.launch(gpu, arguments); }));
    kernel.launch(gpu, rows(m));
    ASSERT_EQ(record.launches.back().ctas, std::min<size_t>(m, 132));
  }
}

TEST_F(Launches, TakeManyParameters) {
  runtime::Artifact artifact = sampleArtifact();
  auto &step = std::get<runtime::LaunchStep>(artifact.variants[0].steps[1]);
  step.parameters.clear();
  for (int64_t i = 0; i < 200; ++i)
    step.parameters.emplace_back(runtime::ValueParameter{apply(Op::Mul, dimension(0), number(i))});
  record.parameterSizes.assign(200, 4);
  load(artifact).launch(gpu, rows(3));
  EXPECT_EQ(parameter<int32_t>(199), 597);
}

TEST_F(Launches, CheckTheirAddressesEveryTime) {
  kernel.launch(gpu, rows(4));
  std::vector<uint16_t> host(256);
  for (auto [data, text] : {std::pair<void *, const char *>{nullptr, "null address"},
                            {y.data(), "overlaps"},
                            {host.data(), "can't reach"}}) {
    Arguments arguments = rows(4);
    arguments[0] = Tensor{data, RADDLE_BF16, {4, 64}};
    EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, text, [&] { kernel.launch(gpu, arguments); }));
  }
}

TEST_F(Launches, InventAStrideForAnAxisOfOne) {
  record.parameterSizes = {4, 128, 8, 8, 8};
  kernel.launch(gpu, rows(1, 511));
  EXPECT_EQ(parameter<mock::Map>(1).strides[0], 1024U);
  EXPECT_EQ(parameter<int64_t>(3), 0);
  EXPECT_EQ(parameter<void *>(4), nullptr);
}

TEST_F(Launches, TakeTheFirstVariantThatFits) {
  for (const Arguments &arguments : {rows(4), rows(4, 511), rows(4, 64, {1, 8}), rows(8), rows(0)})
    kernel.launch(gpu, arguments);
  std::string entries;
  for (const mock::Launch &launch : record.launches)
    entries += launch.entry + " ";
  EXPECT_EQ(entries, "fast general general fast ");
  EXPECT_EQ(record.loadedImages, (std::vector<std::string>{"fast cubin", "general ptx"}));
}

TEST_F(Launches, NameTheArgumentThatNoVariantFits) {
  runtime::Artifact artifact = sampleArtifact();
  artifact.variants.pop_back();
  EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT,
                    "no code for the strides and alignment of argument 'x'",
                    [&] { load(artifact).launch(gpu, rows(4, 511)); }));
}

TEST_F(Launches, FillTheCardWithinTheCap) {
  auto ctas = [&](int32_t cluster, int32_t maxSms) {
    load(sampleArtifact(cluster)).launch(gpu, rows(1000), {.maxSms = maxSms});
    return record.launches.back().ctas;
  };
  EXPECT_EQ(ctas(1, 0), 132U);
  EXPECT_EQ(ctas(1, 7), 7U);
  EXPECT_EQ(ctas(1, 500), 132U);
  EXPECT_EQ(ctas(2, 0), 128U);
  EXPECT_EQ(ctas(2, 7), 6U);
  EXPECT_EQ(ctas(2, 1), 2U);
  EXPECT_EQ(record.liveLibraries, 0);
}

TEST_F(Launches, NeitherAllocateNorWaitNorLoadOncePrepared) {
  kernel.prepare(gpu);
  EXPECT_EQ(record.loadedImages.size(), 1U);
  kernel.launch(gpu, rows(4));
  EXPECT_EQ(std::tuple(record.loadedImages.size(), record.allocations, record.waits),
            std::tuple(1U, 0, 0));
}

TEST_F(Launches, UseTheCallersContextOnlyIfItIsOnTheCard) {
  for (CUdevice card : {0, 1}) {
    CUcontext context = mock::secondContext(card);
    cuCtxPushCurrent(context);
    kernel.launch(gpu, rows(4));
    CUcontext left = nullptr;
    cuCtxPopCurrent(&left);
    EXPECT_EQ(left, context);
    EXPECT_EQ(record.launches.back().context == context, card == 0);
  }
}

TEST_F(Launches, WorkFromManyNewThreadsAndLoadOnce) {
  std::vector<std::jthread> threads(8);
  for (std::jthread &thread : threads)
    thread = std::jthread([&] {
      for (int i = 0; i < 100; ++i)
        kernel.launch(Device(RADDLE_DEVICE_GPU), rows(4));
      CUcontext left = nullptr;
      cuCtxGetCurrent(&left);
      EXPECT_EQ(left, nullptr);
    });
  threads.clear();
  EXPECT_EQ(record.launches.size(), 800U);
  EXPECT_EQ(record.loadedImages.size(), 1U);
}

TEST_F(Launches, ReportTheDriversFailures) {
  record.launchResult = CUDA_ERROR_LAUNCH_FAILED;
  EXPECT_TRUE(fails(RADDLE_DEVICE_ERROR,
                    "cannot launch fast with 4 blocks of 384 threads: the mock refused",
                    [&] { kernel.launch(gpu, rows(4)); }));
  EXPECT_TRUE(
      fails(RADDLE_OUT_OF_MEMORY, "cannot allocate", [&] { Buffer(gpu, size_t{1} << 40); }));
}

TEST_F(Launches, NeedADeviceOfTheirTarget) {
  EXPECT_EQ(Device().name(), "Mock H100");
  EXPECT_TRUE(fails(RADDLE_UNAVAILABLE, "compiled for sm_90a, but the Mock A100 runs sm_80",
                    [&] { kernel.launch(Device(RADDLE_DEVICE_GPU, 1), rows(4)); }));
  EXPECT_TRUE(fails(RADDLE_UNAVAILABLE, "there is no GPU 3", [] { Device(RADDLE_DEVICE_GPU, 3); }));
  EXPECT_TRUE(fails(RADDLE_UNAVAILABLE, "the interpreter runs source",
                    [&] { kernel.launch(Device(RADDLE_DEVICE_INTERPRETER), rows(4)); }));
}

TEST_F(Launches, PickTheTargetOfTheCard) {
  runtime::Artifact artifact = sampleArtifact();
  artifact.variants[1].target = "sm_100a";
  Kernel both = load(artifact);
  EXPECT_EQ(raddle_gpu_count(), 3);
  both.prepare(Device(RADDLE_DEVICE_AUTO, 2));
  both.prepare(gpu);
  EXPECT_EQ(record.loadedImages, (std::vector<std::string>{"general ptx", "fast cubin"}));
  EXPECT_TRUE(fails(RADDLE_UNAVAILABLE, "compiled for sm_90a, sm_100a, but the Mock A100 runs",
                    [&] { both.prepare(Device(RADDLE_DEVICE_GPU, 1)); }));
}

TEST_F(Launches, RunTheirStepsInOrderAndStartEarlyOnlyIfTheyWait) {
  runtime::Artifact artifact = sampleArtifact();
  artifact.variants[0].steps.push_back(artifact.variants[1].steps[0]);
  load(artifact).launch(gpu, rows(4));
  ASSERT_EQ(record.launches.size(), 2U);
  EXPECT_EQ(std::tuple(record.launches[0].entry, record.launches[0].startsEarly),
            std::tuple("fast", true));
  EXPECT_EQ(std::tuple(record.launches[1].entry, record.launches[1].startsEarly),
            std::tuple("general", false));
}

CUgraph capture(const std::function<void(CUstream)> &work) {
  CUcontext context = mock::secondContext(0);
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  cuCtxPushCurrent(context);
  cuStreamCreate(&stream, 0);
  cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  work(stream);
  cuStreamEndCapture(stream, &graph);
  cuStreamDestroy(stream);
  cuCtxPopCurrent(&context);
  return graph;
}

TEST_F(Launches, LoadAndUnloadCodeDuringACapture) {
  cuGraphDestroy(capture([&](CUstream stream) {
    EXPECT_NO_THROW(kernel.launch(gpu, rows(4), {.stream = stream}));
    EXPECT_NO_THROW(load(sampleArtifact()).prepare(gpu));
    EXPECT_EQ(record.launches.at(0).stream, stream);
  }));
  EXPECT_EQ(record.liveLibraries, 1);
}

TEST_F(Launches, LeaveTheirCodeLoadedWhileAGraphHoldsThem) {
  CUgraph graph = capture(
      [&](CUstream stream) { load(sampleArtifact()).launch(gpu, rows(4), {.stream = stream}); });
  load(sampleArtifact()).prepare(gpu);
  EXPECT_EQ(record.liveLibraries, 1);
  cuGraphDestroy(graph);
  load(sampleArtifact()).prepare(gpu);
  EXPECT_EQ(record.liveLibraries, 0);
}

TEST(Devices, AreNeverTheSimulatorByDefault) {
  EXPECT_TRUE(fails(RADDLE_UNAVAILABLE, "GPU 1, the Mock A100, runs sm_80, and Raddle's targets",
                    [] { Device({}, 1); }));
  EXPECT_TRUE(fails(RADDLE_UNAVAILABLE, "there is no GPU 3", [] { Device({}, 3); }));
}

TEST_F(Launches, FallBackOnRequestToTheSimulatorWhoseErrorsKeepTheirStatus) {
  EXPECT_EQ(Device(RADDLE_DEVICE_GPU_OR_SIMULATOR).name(), "Mock H100");
  Device simulator(RADDLE_DEVICE_GPU_OR_SIMULATOR, 1);
  ASSERT_EQ(simulator.kind(), RADDLE_DEVICE_SIMULATOR);
  EXPECT_TRUE(fails(RADDLE_KERNEL_FAULT, "PTX", [&] { kernel.prepare(simulator); }));
}

TEST_F(Launches, AreTimedInAGraphOverTheSetsInTurn) {
  std::vector<Arguments> sets{rows(3), rows(5)};
  EXPECT_NEAR(kernel.time(gpu, sets), mock::launchSeconds, 1e-9);
  const mock::Launch &last = record.launches.back();
  EXPECT_NE(last.stream, nullptr);
  EXPECT_EQ(last.ctas + record.launches.end()[-2].ctas, 8U);
}

} // namespace
} // namespace raddle::test
