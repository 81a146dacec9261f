#include "runtime/cuda_device.h"

#include "runtime/cuda_driver.h"
#include "runtime/cuda_library.h"
#include "runtime/cuda_tensor_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

namespace raddle::runtime {
namespace {

CUstream asStream(void *stream) { return static_cast<CUstream>(stream); }
CUdeviceptr asAddress(const void *memory) { return reinterpret_cast<CUdeviceptr>(memory); }

/// One card, and its primary context once that is needed.
class Card {
public:
  Card(const CudaDriver &driver, CUdevice device) : driver(driver), device(device) {}
  ~Card() {
    if (primary)
      driver.cuDevicePrimaryCtxRelease(device);
  }

  CUcontext primaryContext() {
    std::scoped_lock lock(mutex);
    if (!primary)
      driver.check(driver.cuDevicePrimaryCtxRetain(&primary, device), "create a CUDA context");
    return primary;
  }

  const CudaDriver &driver;
  const CUdevice device;

private:
  std::mutex mutex;
  CUcontext primary = nullptr;
};

/// Makes sure that a context on the card is current. Even encoding a tensor map needs one.
class ContextScope {
public:
  explicit ContextScope(Card &card) : driver(card.driver) {
    CUcontext current = nullptr;
    CUdevice device = 0;
    if (driver.cuCtxGetCurrent(&current) == CUDA_SUCCESS && current &&
        driver.cuCtxGetDevice(&device) == CUDA_SUCCESS && device == card.device)
      return;
    driver.check(driver.cuCtxPushCurrent(card.primaryContext()), "enter the CUDA context");
    pushed = true;
  }
  ContextScope(const ContextScope &) = delete;
  ~ContextScope() {
    CUcontext popped = nullptr;
    if (pushed)
      driver.cuCtxPopCurrent(&popped);
  }

private:
  const CudaDriver &driver;
  bool pushed = false;
};

CUlaunchConfig configure(const LaunchStep &step, int64_t ctas) {
  return {.gridDimX = static_cast<unsigned>(ctas),
          .gridDimY = 1,
          .gridDimZ = 1,
          .blockDimX = static_cast<unsigned>(step.threads),
          .blockDimY = 1,
          .blockDimZ = 1,
          .sharedMemBytes = static_cast<unsigned>(step.sharedBytes)};
}

/// A driver object and the function that destroys it.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

class CudaProgram final : public Program {
public:
  CudaProgram(Card &card, const Variant &variant, int32_t multiprocessors)
      : card(card), driver(card.driver),
        library(driver, variant.cubin.empty() ? variant.ptx : variant.cubin) {
    ContextScope scope(card);
    RelaxedCapture relaxed(driver);
    for (const Step &step : variant.steps) {
      const auto *launch = std::get_if<LaunchStep>(&step);
      entries.push_back(launch ? prepare(*launch, multiprocessors) : Entry{});
    }
  }

  int64_t residentCtas(size_t step) const override { return entries[step].residentCtas; }

  void launch(const Launch &launch) const override {
    const Entry &entry = entries[launch.step];
    // Given one pointer for each parameter, the driver lays them out as the entry point declares.
    std::array<void *, 64> few;
    std::vector<void *> many(launch.parameters.size() > few.size() ? launch.parameters.size() : 0);
    std::span pointers = many.empty() ? std::span<void *>(few) : many;
    std::ranges::transform(launch.parameters, pointers.begin(),
                           [](auto bytes) { return const_cast<std::byte *>(bytes.data()); });
    CUlaunchConfig config = configure(*entry.step, launch.ctas);
    config.hStream = asStream(launch.stream);
    CUlaunchAttribute earlyStart{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    earlyStart.value.programmaticStreamSerializationAllowed = 1;
    if (entry.step->awaitsPredecessor) {
      config.attrs = &earlyStart;
      config.numAttrs = 1;
    }
    CUresult result =
        driver.cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(entry.kernel),
                                launch.parameters.empty() ? nullptr : pointers.data(), nullptr);
    if (result != CUDA_SUCCESS)
      driver.check(result, fmt::format("launch {} with {} blocks of {} threads", entry.step->entry,
                                       launch.ctas, entry.step->threads));
    library.lendToCapture(config.hStream);
  }

private:
  struct Entry {
    const LaunchStep *step = nullptr;
    CUkernel kernel = nullptr;
    int64_t residentCtas = 0;
  };

  Entry prepare(const LaunchStep &step, int32_t multiprocessors) const {
    constexpr int32_t portableClusterSize = 8;
    Entry entry{&step};
    driver.check(driver.cuLibraryGetKernel(&entry.kernel, library.handle(), step.entry.c_str()),
                 "find the entry point " + step.entry);
    driver.check(driver.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             step.sharedBytes, entry.kernel, card.device),
                 fmt::format("give {} {} bytes of shared memory", step.entry, step.sharedBytes));
    if (step.clusterSize > portableClusterSize)
      driver.check(driver.cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
                                               1, entry.kernel, card.device),
                   "allow a large cluster");
    // This also ends the driver's lazy loading, which would otherwise fall to the first launch.
    CUfunction function = nullptr;
    driver.check(driver.cuKernelGetFunction(&function, entry.kernel), "load " + step.entry);
    entry.residentCtas = step.clusterSize == 1 ? ctasPerSm(function, step) * multiprocessors
                                               : clusters(function, step) * step.clusterSize;
    if (entry.residentCtas == 0)
      throw Error(
          RADDLE_UNAVAILABLE,
          fmt::format("this card can't hold a cluster of {} blocks of {}, each with {} "
                      "threads and {} bytes of shared memory; use smaller tiles or clusters",
                      step.clusterSize, step.entry, step.threads, step.sharedBytes));
    return entry;
  }

  int64_t ctasPerSm(CUfunction function, const LaunchStep &step) const {
    int ctas = 0;
    driver.check(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(&ctas, function, step.threads,
                                                                    step.sharedBytes),
                 "count resident blocks");
    return ctas;
  }

  int64_t clusters(CUfunction function, const LaunchStep &step) const {
    auto size = static_cast<unsigned>(step.clusterSize);
    CUlaunchAttribute cluster{.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    cluster.value.clusterDim = {size, 1, 1};
    CUlaunchConfig config = configure(step, size);
    config.attrs = &cluster;
    config.numAttrs = 1;
    int count = 0;
    driver.check(driver.cuOccupancyMaxActiveClusters(&count, function, &config),
                 "count resident clusters");
    return count;
  }

  Card &card;
  const CudaDriver &driver;
  CudaLibrary library;
  std::vector<Entry> entries; // One for each step.
};

/// Replays work as a graph, so that the host's cost of launching stays out of the time.
class GraphTimer {
public:
  GraphTimer(Card &card, const Device::Work &work)
      : card(card), driver(card.driver), stream(nullptr, driver.cuStreamDestroy),
        start(nullptr, driver.cuEventDestroy), stop(nullptr, driver.cuEventDestroy),
        executable(nullptr, driver.cuGraphExecDestroy) {
    ContextScope scope(card);
    create(stream, driver.cuStreamCreate, CU_STREAM_NON_BLOCKING);
    create(start, driver.cuEventCreate, CU_EVENT_DEFAULT);
    create(stop, driver.cuEventCreate, CU_EVENT_DEFAULT);
    create(executable, driver.cuGraphInstantiateWithFlags, capture(work).get(), 0);
  }

  double measure() const {
    ContextScope scope(card);
    check(driver.cuEventRecord(start.get(), stream.get()));
    check(driver.cuGraphLaunch(executable.get(), stream.get()));
    check(driver.cuEventRecord(stop.get(), stream.get()));
    check(driver.cuEventSynchronize(stop.get()));
    float milliseconds = 0;
    check(driver.cuEventElapsedTime(&milliseconds, start.get(), stop.get()));
    return milliseconds * 1e-3;
  }

private:
  void check(CUresult result) const { driver.check(result, "time the kernel"); }

  template <typename Owner>
  void create(Owner &owner, auto function, auto... arguments) const {
    typename Owner::pointer handle = nullptr;
    check(function(&handle, arguments...));
    owner.reset(handle);
  }

  Owned<CUgraph> capture(const Device::Work &work) const {
    check(driver.cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_RELAXED));
    std::exception_ptr failure;
    try {
      work(stream.get());
    } catch (...) {
      failure = std::current_exception();
    }
    CUgraph handle = nullptr;
    CUresult result = driver.cuStreamEndCapture(stream.get(), &handle);
    Owned<CUgraph> graph(handle, driver.cuGraphDestroy);
    if (failure)
      std::rethrow_exception(failure);
    check(result);
    return graph;
  }

  Card &card;
  const CudaDriver &driver;
  Owned<CUstream> stream;
  Owned<CUevent> start;
  Owned<CUevent> stop;
  Owned<CUgraphExec> executable;
};

int attribute(const CudaDriver &driver, CUdevice device, CUdevice_attribute which) {
  int value = 0;
  driver.check(driver.cuDeviceGetAttribute(&value, which, device), "query the GPU");
  return value;
}

DeviceInfo query(const CudaDriver &driver, CUdevice device) {
  std::array<char, 256> name{};
  driver.check(driver.cuDeviceGetName(name.data(), name.size() - 1, device), "query the GPU");
  int major = attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  int minor = attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return {RADDLE_DEVICE_GPU, name.data(),
          fmt::format("sm_{}{}{}", major, minor, major >= 9 ? "a" : ""),
          attribute(driver, device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
}

class CudaDevice final : public Device {
public:
  CudaDevice(const CudaDriver &driver, CUdevice device)
      : Device(query(driver, device)), driver(driver), card(driver, device),
        major(attribute(driver, device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) {}

  std::unique_ptr<Program> load(const Variant &variant) override {
    return std::make_unique<CudaProgram>(card, variant, info.multiprocessors);
  }

  TensorMap encode(const TensorMapDescription &map) override {
    return encodeTensorMap(driver, major, map);
  }

  void *allocate(size_t bytes) override {
    ContextScope scope(card);
    CUdeviceptr address = 0;
    driver.check(driver.cuMemAlloc(&address, std::max<size_t>(bytes, 1)),
                 fmt::format("allocate {} bytes on the GPU", bytes));
    return reinterpret_cast<void *>(address);
  }

  void free(void *memory) noexcept override {
    try {
      ContextScope scope(card);
      driver.cuMemFree(asAddress(memory));
    } catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
      // Without a context, as when the process is ending, the memory is already gone.
    }
  }

  void write(void *memory, const void *host, size_t bytes) override {
    ContextScope scope(card);
    driver.check(driver.cuMemcpyHtoD(asAddress(memory), host, bytes), "copy to the GPU");
    synchronize(nullptr); // A copy from pageable memory returns before it ends.
  }

  void read(void *host, const void *memory, size_t bytes) override {
    ContextScope scope(card);
    driver.check(driver.cuMemcpyDtoH(host, asAddress(memory), bytes), "copy from the GPU");
  }

  void clear(void *memory, size_t bytes, void *stream) override {
    driver.check(driver.cuMemsetD8Async(asAddress(memory), 0, bytes, asStream(stream)),
                 "clear the workspace");
  }

  void synchronize(void *stream) override {
    ContextScope scope(card);
    driver.check(driver.cuStreamSynchronize(asStream(stream)), "finish the work on the GPU");
  }

  void inContext(const std::function<void()> &work) override {
    ContextScope scope(card);
    work();
  }

  bool reaches(const void *address, void *stream) override {
    CUdeviceptr mapped = 0;
    if (driver.cuPointerGetAttribute(&mapped, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                     asAddress(address)) != CUDA_ERROR_INVALID_VALUE)
      return true;
    // Memory that a graph allocates is mapped only when the graph runs.
    CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver.cuStreamIsCapturing(asStream(stream), &capture) == CUDA_SUCCESS &&
           capture != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  std::function<double()> stopwatch(Work work) override {
    return [timer = std::make_shared<GraphTimer>(card, work)] { return timer->measure(); };
  }

private:
  const CudaDriver &driver;
  Card card;
  int major;
};

} // namespace

int32_t countCudaDevices() noexcept {
  try {
    int count = 0;
    return CudaDriver::get().cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
  } catch (const std::exception &) {
    return 0;
  }
}

std::unique_ptr<Device> openCudaDevice(int32_t ordinal) {
  const CudaDriver &driver = CudaDriver::get();
  driver.checkVersion();
  int count = 0;
  driver.check(driver.cuDeviceGetCount(&count), "count the GPUs");
  if (ordinal < 0 || ordinal >= count)
    throw Error(
        RADDLE_UNAVAILABLE,
        fmt::format("there is no GPU {}: the driver sees {}, numbered from 0", ordinal, count));
  CUdevice device = 0;
  driver.check(driver.cuDeviceGet(&device, ordinal), "open the GPU");
  return std::make_unique<CudaDevice>(driver, device);
}

} // namespace raddle::runtime
