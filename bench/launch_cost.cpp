// Prints the host's microseconds for a launch of a small GEMM, as JSON: as a bare call of the
// driver, whose parameters and tensor maps are ready, and through the C API. There the tensors stay
// the same, or change their addresses at every launch, or their sizes too.
//
//     launch_cost examples/kernels/gemm.tile

#include "raddle/raddle.hpp"
#include "runtime/c_boundary.h"
#include "runtime/cuda_driver.h"
#include "runtime/launch.h"

#include <fmt/format.h>

#include <chrono>

namespace {

using namespace raddle;
using runtime::CudaDriver;

/// Keeps the parameters that the runtime packs, to launch with them again and again.
class BareLaunch final : public runtime::Program {
public:
  BareLaunch(const runtime::Variant &variant, int64_t multiprocessors)
      : step(std::get<runtime::LaunchStep>(variant.steps.back())), sms(multiprocessors) {
    const std::string &image = variant.cubin.empty() ? variant.ptx : variant.cubin;
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    check(driver.cuLibraryLoadData(&library, image.c_str(), nullptr, nullptr, 0, nullptr, nullptr,
                                   0));
    check(driver.cuLibraryGetKernel(&kernel, library, step.entry.c_str()));
    check(driver.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      step.sharedBytes, kernel, /*dev=*/0));
    check(driver.cuKernelGetFunction(&function, kernel));
  }

  int64_t residentCtas(size_t) const override { return sms; }

  void launch(const runtime::Launch &launch) const override {
    ctas = launch.ctas;
    slots.resize(launch.parameters.size());
    for (std::span<const std::byte> bytes : launch.parameters) {
      runtime::TensorMap &slot = slots[pointers.size()];
      std::ranges::copy(bytes, slot.bits.begin());
      pointers.push_back(&slot);
    }
  }

  void repeat(CUstream stream) const {
    CUlaunchConfig config{ctas, 1, 1, static_cast<unsigned>(step.threads), 1, 1};
    config.sharedMemBytes = step.sharedBytes;
    config.hStream = stream;
    check(driver.cuLaunchKernelEx(&config, function, pointers.data(), nullptr));
  }

private:
  void check(CUresult result) const { driver.check(result, "launch by hand"); }

  const CudaDriver &driver = CudaDriver::get();
  const runtime::LaunchStep &step;
  int64_t sms;
  CUfunction function = nullptr;
  mutable unsigned ctas = 0;
  mutable std::vector<runtime::TensorMap> slots; // Each holds any parameter.
  mutable std::vector<void *> pointers;
};

/// The medians of batches taken in turn, each too short to fill the stream's queue.
std::map<std::string, double>
microseconds(const std::map<std::string, std::function<void()>> &calls,
             const std::function<void()> &drain) {
  constexpr int rounds = 101, batch = 200;
  std::map<std::string, std::vector<double>> samples;
  for (int round = 0; round < rounds; ++round)
    for (const auto &[name, call] : calls) {
      auto began = std::chrono::steady_clock::now();
      for (int i = 0; i < batch; ++i)
        call();
      std::chrono::duration<double, std::micro> spent = std::chrono::steady_clock::now() - began;
      samples[name].push_back(spent.count() / batch);
      drain();
    }
  std::map<std::string, double> medians;
  for (auto &[name, times] : samples) {
    std::ranges::sort(times);
    medians[name] = times[rounds / 2];
  }
  return medians;
}

void measure(const char *source) {
  Device gpu(RADDLE_DEVICE_GPU);
  // A program that uses CUDA has a context current.
  const CudaDriver &driver = CudaDriver::get();
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  driver.check(driver.cuDevicePrimaryCtxRetain(&context, 0), "create a context");
  driver.check(driver.cuCtxPushCurrent(context), "enter the context");
  driver.check(driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");

  std::array<int64_t, 2> rows{256, 256}, columns{256, 256};
  constexpr int64_t extraRows = 1000;
  std::vector<uint16_t> zeros((rows[0] + extraRows) * rows[1]);
  std::array<Buffer, 3> buffers{{{gpu, zeros}, {gpu, zeros}, {gpu, zeros}}};
  std::array<raddle_value, 3> values{};
  for (size_t i = 0; i < values.size(); ++i) {
    values[i].kind = RADDLE_VALUE_TENSOR;
    values[i].tensor = {buffers[i].data(), RADDLE_BF16, 2, (i == 1 ? columns : rows).data()};
  }
  auto load = [&](const std::map<std::string, std::string> &schedule) {
    return Kernel::load(compileFile(source, {.schedule = schedule, .targets = gpu.target()})
                            .emit(RADDLE_FORMAT_ARTIFACT_NO_FALLBACK));
  };
  // The bare call makes one launch, of no clusters.
  Kernel kernel = load({}), simple = load({{"split", "1"}, {"cluster", "1"}});

  runtime::Device &device = *gpu.get()->device;
  runtime::Kernel &inner = *simple.get()->kernel;
  const runtime::Variant &variant = *inner.variants().front();
  runtime::LoadedPlan loaded(inner.signature, variant, device,
                             std::make_unique<BareLaunch>(variant, device.info.multiprocessors));
  const auto &bare = static_cast<const BareLaunch &>(*loaded.program);
  std::unique_ptr<runtime::Bindings> bindings = bindIfGiven(inner, values.data(), values.size());
  runtime::ResolvedPlan plan(loaded);
  plan.resolve(*bindings, /*maxSms=*/0);
  plan.run(*bindings, {});

  raddle_launch_options options = LaunchOptions{.stream = stream}.get();
  auto launch = [&] {
    detail::check(
        raddle_kernel_launch(kernel.get(), gpu.get(), values.data(), values.size(), &options));
  };
  auto move = [&] {
    std::swap(values[0].tensor.data, values[1].tensor.data);
    std::swap(values[1].tensor.data, values[2].tensor.data);
    launch();
  };
  auto resize = [&, resizes = 0]() mutable {
    rows[0] = columns[0] + ++resizes % extraRows;
    move();
  };
  fmt::print(R"({{"card": "{}")", gpu.name());
  for (const auto &[name, cost] : microseconds({{"driver", [&] { bare.repeat(stream); }},
                                                {"same tensors", launch},
                                                {"new addresses", move},
                                                {"new sizes", resize}},
                                               [&] { gpu.synchronize(stream); }))
    fmt::print(R"(, "{}": {:.3f})", name, cost);
  fmt::print("}}\n");
}

} // namespace

int main(int argc, char **argv) try {
  measure(argc > 1 ? argv[1] : "examples/kernels/gemm.tile");
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "launch_cost: %s\n", error.what());
  return 1;
}
