// cuda.h checks each definition here against its prototype, and gives it its versioned name.
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "tests/runtime/mock_driver.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): the driver's opaque types.
struct CUctx_st {
  CUdevice device;
};
struct CUkern_st {
  std::string name;
  int sharedLimit = 48 << 10;
};
struct CUlib_st {
  std::list<CUkern_st> kernels;
};
struct CUuserObject_st {
  void *pointer;
  CUhostFn destroy;
  ~CUuserObject_st() { destroy(pointer); }
};
struct CUgraph_st {
  cuuint64_t id = 0;
  int launches = 0;
  std::vector<std::shared_ptr<CUuserObject_st>> retained;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph capture = nullptr;
  double clock = 0;
};
struct CUevent_st {
  double clock = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr int multiprocessors = 132;
constexpr int sharedPerSm = 227 << 10;

struct Card {
  const char *name;
  int major;
};
constexpr Card cards[] = {{"Mock H100", 9}, {"Mock A100", 8}, {"Mock B200", 10}};

struct Allocation {
  size_t bytes;
  CUdevice device;
};

std::mutex mutex;
std::map<CUdeviceptr, Allocation, std::greater<>> allocations;
CUctx_st primaries[] = {{0}, {1}, {2}};
CUctx_st seconds[] = {{0}, {1}, {2}};
int captures = 0;
thread_local std::vector<CUcontext> contexts;
thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;

/// A capture forbids calls that may wait for the device, unless the thread has relaxed it.
bool isForbidden() { return captures > 0 && captureMode != CU_STREAM_CAPTURE_MODE_RELAXED; }

template <typename Body>
CUresult inContext(Body body) {
  if (contexts.empty())
    return CUDA_ERROR_INVALID_CONTEXT;
  std::scoped_lock lock(mutex);
  if constexpr (std::is_void_v<decltype(body())>)
    return body(), CUDA_SUCCESS;
  else
    return body();
}

template <typename T>
CUresult give(T *out, std::type_identity_t<T> value) {
  *out = value;
  return CUDA_SUCCESS;
}

template <typename T>
CUresult destroy(T *object) {
  delete object;
  return CUDA_SUCCESS;
}

CUkernel kernelOf(CUfunction function) { return reinterpret_cast<CUkernel>(function); }

int ctasPerSm(CUfunction function, size_t sharedBytes) {
  if (sharedBytes > static_cast<size_t>(kernelOf(function)->sharedLimit))
    return 0;
  return std::min<int>(sharedPerSm / std::max<size_t>(sharedBytes, 1), 8);
}

} // namespace

mock::Record &mock::record() {
  static Record instance;
  return instance;
}

CUcontext mock::secondContext(CUdevice device) { return &seconds[device]; }

CUresult cuInit(unsigned) {
  if (const char *path = std::getenv("MOCK_CUDA_STARTED"))
    std::ofstream(path) << "started\n";
  return CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int *version) {
  const char *chosen = std::getenv("MOCK_CUDA_VERSION");
  return give(version, chosen ? std::stoi(chosen) : CUDA_VERSION);
}
CUresult cuGetErrorName(CUresult, const char **text) { return give(text, "CUDA_ERROR_MOCK"); }
CUresult cuGetErrorString(CUresult, const char **text) { return give(text, "the mock refused"); }

CUresult cuDeviceGetCount(int *count) { return give(count, std::size(cards)); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  std::strncpy(name, cards[device].name, length);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, cards[device].major);
  return give(value, which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? multiprocessors : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return give(context, &primaries[device]);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) {
  return give(context, contexts.empty() ? nullptr : contexts.back());
}
CUresult cuCtxGetDevice(CUdevice *device) {
  return inContext([&] { *device = contexts.back()->device; });
}
CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext *context) {
  return inContext([&] {
    *context = contexts.back();
    contexts.pop_back();
  });
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  return inContext([&] {
    if (bytes == 0 || bytes > size_t{80} << 30)
      return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_OUT_OF_MEMORY;
    *address = reinterpret_cast<CUdeviceptr>(std::aligned_alloc(256, (bytes + 255) / 256 * 256));
    allocations[*address] = {bytes, contexts.back()->device};
    ++mock::record().allocations;
    return CUDA_SUCCESS;
  });
}
CUresult cuMemFree(CUdeviceptr address) {
  return inContext([&] {
    allocations.erase(address);
    std::free(reinterpret_cast<void *>(address));
  });
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return inContext([&] { std::memcpy(reinterpret_cast<void *>(to), from, bytes); });
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return inContext([&] { std::memcpy(to, reinterpret_cast<void *>(from), bytes); });
}
CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  return inContext([&] {
    std::memset(reinterpret_cast<void *>(address), value, bytes);
    mock::record().launches.push_back({.entry = "memset", .ctas = bytes, .stream = stream});
  });
}
CUresult cuPointerGetAttribute(void *data, CUpointer_attribute, CUdeviceptr address) {
  return inContext([&] {
    auto found = allocations.lower_bound(address);
    if (found == allocations.end() || address >= found->first + found->second.bytes ||
        found->second.device != contexts.back()->device)
      return CUDA_ERROR_INVALID_VALUE;
    return give(static_cast<CUdeviceptr *>(data), address);
  });
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void *base, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return inContext([&] {
    if (reinterpret_cast<uintptr_t>(encoded) % 64 != 0 ||
        reinterpret_cast<uintptr_t>(base) % 16 != 0 || rank < 1 || rank > 5 ||
        interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
      return CUDA_ERROR_INVALID_VALUE;
    mock::Map map{base, UINT64_MAX, type, swizzle, promotion, rank};
    for (cuuint32_t i = 0; i < rank; ++i) {
      if (extents[i] == 0 || box[i] == 0 || box[i] > 256 || elementStrides[i] != 1)
        return CUDA_ERROR_INVALID_VALUE;
      map.extents[i] = extents[i];
      map.box[i] = box[i];
    }
    for (cuuint32_t i = 0; i + 1 < rank; ++i) {
      if (strides[i] % 16 != 0 || strides[i] >> 40 != 0)
        return CUDA_ERROR_INVALID_VALUE;
      map.strides[i] = strides[i];
    }
    std::memcpy(encoded, &map, sizeof map);
    return CUDA_SUCCESS;
  });
}

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *, void **, unsigned,
                           CUlibraryOption *, void **, unsigned) {
  std::scoped_lock lock(mutex);
  if (isForbidden())
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  mock::record().loadedImages.emplace_back(static_cast<const char *>(code));
  ++mock::record().liveLibraries;
  return give(library, new CUlib_st);
}
CUresult cuLibraryUnload(CUlibrary library) {
  std::scoped_lock lock(mutex);
  if (isForbidden())
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  --mock::record().liveLibraries;
  return destroy(library);
}
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
  return give(kernel, &library->kernels.emplace_back(CUkern_st{name}));
}
CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel kernel, CUdevice) {
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    return CUDA_SUCCESS;
  return value > sharedPerSm ? CUDA_ERROR_INVALID_VALUE : give(&kernel->sharedLimit, value);
}
CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
  return inContext([&] { *function = reinterpret_cast<CUfunction>(kernel); });
}
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *ctas, CUfunction function, int,
                                                     size_t sharedBytes) {
  return inContext([&] { *ctas = ctasPerSm(function, sharedBytes); });
}
CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *config) {
  return inContext([&] {
    if (config->numAttrs != 1 || config->attrs->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION ||
        config->gridDimX % config->attrs->value.clusterDim.x != 0)
      return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    // As on real cards, a few SMs can join no cluster.
    return give(clusters, ctasPerSm(function, config->sharedMemBytes) * (multiprocessors - 4) /
                              config->attrs->value.clusterDim.x);
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
                          void **) {
  return inContext([&] {
    if (config->gridDimX == 0 || ctasPerSm(function, config->sharedMemBytes) == 0)
      return CUDA_ERROR_INVALID_VALUE;
    CUstream stream = config->hStream;
    mock::Launch launch{kernelOf(function)->name,
                        size_t{config->gridDimX} * config->gridDimY * config->gridDimZ,
                        config->blockDimX * config->blockDimY * config->blockDimZ,
                        config->sharedMemBytes,
                        stream,
                        contexts.back()};
    for (const CUlaunchAttribute &attribute : std::span(config->attrs, config->numAttrs))
      if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        launch.startsEarly = attribute.value.programmaticStreamSerializationAllowed != 0;
    std::span<const size_t> sizes = mock::record().parameterSizes;
    for (size_t size : sizes.first(parameters ? sizes.size() : 0))
      launch.parameters.emplace_back(static_cast<const char *>(*parameters++), size);
    mock::record().launches.push_back(launch);
    if (stream && stream->capture)
      ++stream->capture->launches;
    return mock::record().launchResult;
  });
}

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  return inContext([&] { *stream = new CUstream_st; });
}
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream) {
  return inContext([&] { ++mock::record().waits; });
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (!stream)
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  static std::atomic<cuuint64_t> begun;
  ++captures;
  return give(&stream->capture, new CUgraph_st{.id = ++begun});
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  --captures;
  return give(graph, std::exchange(stream->capture, nullptr));
}
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return give(mode, std::exchange(captureMode, *mode));
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return give(status, stream && stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                : CU_STREAM_CAPTURE_STATUS_NONE);
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                CUgraph *graph, const CUgraphNode **, const CUgraphEdgeData **,
                                size_t *) {
  if (stream && stream->capture) {
    *id = stream->capture->id;
    *graph = stream->capture;
  }
  return cuStreamIsCapturing(stream, status);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *pointer, CUhostFn destructor, unsigned,
                            unsigned) {
  return give(object, new CUuserObject_st{pointer, destructor});
}
CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned) {
  graph->retained.emplace_back(object);
  return CUDA_SUCCESS;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
  return inContext([&] { *executable = new CUgraphExec_st{*graph}; });
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return inContext([&] { stream->clock += executable->launches * mock::launchSeconds; });
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return destroy(executable); }

CUresult cuEventCreate(CUevent *event, unsigned) {
  return inContext([&] { *event = new CUevent_st; });
}
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return give(&event->clock, stream->clock);
}
CUresult cuEventSynchronize(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent stop) {
  return give(milliseconds, static_cast<float>((stop->clock - start->clock) * 1e3));
}
