// Launches among the CUDA objects of a host program: its streams, graphs and contexts.

#include "tests/execution/harness.h"

#include <cuda.h>
#include <dlfcn.h>

#include <future>

#define QUOTE(name) #name
/// Calls the driver, which this program can't link, by the versioned name that cuda.h gives.
#define DRIVER(name, ...)                                                                          \
  check(reinterpret_cast<decltype(&(name))>(dlsym(driver(), QUOTE(name)))(__VA_ARGS__), #name)

namespace raddle::test {
namespace {

void *driver() {
  static void *library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

void check(CUresult result, const std::string &function) {
  if (result != CUDA_SUCCESS)
    throw std::runtime_error(function + " failed with CUDA error " + std::to_string(result));
}

/// A new context with a stream, current on this thread.
struct Context {
  Context() {
    DRIVER(cuCtxCreate, &context, nullptr, 0, /*dev=*/0);
    DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  }
  Context(const Context &) = delete;
  ~Context() { EXPECT_NO_THROW(DRIVER(cuCtxDestroy, context)); }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

/// Products with the identity hand a matrix down a chain of buffers. A launch that ran out of
/// order, or with another launch's tensor maps, would break the chain.
class Chain {
public:
  static constexpr int64_t side = 512;

  explicit Chain(int launches) {
    std::vector<uint16_t> ones(side * side);
    for (int64_t i = 0; i < side; ++i)
      ones[i * side + i] = one;
    identity.write(ones.data());
    for (int i = 0; i <= launches; ++i)
      buffers.emplace_back(device(), std::vector<uint16_t>(side * side));
  }

  void start(int seed) {
    for (size_t i = 0; i < payload.size(); ++i)
      payload[i] = one + (i + seed) % 251;
    buffers.front().write(payload.data());
  }
  void launch(const Kernel &gemm, CUstream stream) const {
    for (size_t i = 1; i < buffers.size(); ++i)
      gemm.launch(device(), {matrix(buffers[i - 1]), matrix(identity), matrix(buffers[i])},
                  {.stream = stream});
  }
  bool arrived(CUstream stream) const {
    device().synchronize(stream);
    return buffers.back().read<uint16_t>() == payload;
  }
  bool run(const Kernel &gemm, CUstream stream, int seed) {
    start(seed);
    launch(gemm, stream);
    return arrived(stream);
  }

private:
  static constexpr uint16_t one = 0x3f80;
  static Tensor matrix(const Buffer &buffer) { return {buffer.data(), RADDLE_BF16, {side, side}}; }

  std::vector<uint16_t> payload = std::vector<uint16_t>(side * side);
  Buffer identity{device(), payload};
  std::vector<Buffer> buffers;
};

TEST(Streams, EachLaunchSeesWhatTheOneBeforeWrote) {
  SKIP_WITHOUT_GPU();
  Kernel gemm = libraryKernel("gemm");
  Chain chain(32);
  for (int seed = 0; seed < 20; ++seed)
    ASSERT_TRUE(chain.run(gemm, nullptr, seed)) << "round " << seed;
}

TEST(Streams, AGraphReplaysLaunchesOnDifferentTensors) {
  SKIP_WITHOUT_GPU();
  Context context;
  Kernel gemm = libraryKernel("gemm"); // Built and loaded only during the capture.
  Chain chain(8);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  DRIVER(cuStreamBeginCapture, context.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_NO_THROW(chain.launch(gemm, context.stream));
  DRIVER(cuStreamEndCapture, context.stream, &graph);
  DRIVER(cuGraphInstantiateWithFlags, &executable, graph, 0);
  for (int seed = 0; seed < 20; ++seed) {
    chain.start(seed);
    DRIVER(cuGraphLaunch, executable, context.stream);
    EXPECT_TRUE(chain.arrived(context.stream)) << "replay " << seed;
  }
  DRIVER(cuGraphExecDestroy, executable);
  DRIVER(cuGraphDestroy, graph);
}

TEST(Streams, OneKernelServesContextsThatComeAndGoOnAnyThread) {
  SKIP_WITHOUT_GPU();
  Kernel gemm = libraryKernel("gemm");
  auto inNewContext = [&] {
    Context context;
    Chain chain(2);
    return chain.run(gemm, context.stream, 1) && chain.run(gemm, nullptr, 2);
  };
  EXPECT_TRUE(inNewContext()) << "in the context that loaded the code";
  auto other = std::async(std::launch::async, inNewContext);
  EXPECT_TRUE(Chain(2).run(gemm, nullptr, 3)) << "in the primary context";
  EXPECT_TRUE(other.get()) << "on another thread";
}

} // namespace
} // namespace raddle::test
