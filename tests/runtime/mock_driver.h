// A stand-in for libcuda.so.1 that runs nothing, records what it is asked, and refuses what the
// driver's manual forbids. It has three cards of 132 SMs: sm_90, sm_80 and sm_100.
// MOCK_CUDA_VERSION sets its version, and MOCK_CUDA_STARTED names a file that cuInit makes.
#pragma once

#include <cuda.h>

#include <string>
#include <vector>

namespace mock {

struct Launch {
  std::string entry; ///< "memset" for a clear, whose size is in `blocks`.
  size_t ctas = 0;
  unsigned threads = 0;
  unsigned sharedBytes = 0;
  CUstream stream = nullptr;
  CUcontext context = nullptr;
  bool startsEarly = false; ///< By programmatic dependent launch.
  std::vector<std::string> parameters;

  bool operator==(const Launch &) const = default;
};

/// What the mock puts in a CUtensorMap.
struct Map {
  void *base;
  uint64_t ones; ///< Bits 64 to 127, all set.
  CUtensorMapDataType type;
  CUtensorMapSwizzle swizzle;
  CUtensorMapL2promotion promotion;
  uint32_t rank;
  uint32_t extents[5];
  uint32_t box[5];
  uint64_t strides[4];
};

struct Record {
  std::vector<size_t> parameterSizes; ///< Says how much of each parameter to record.
  CUresult launchResult = CUDA_SUCCESS;

  std::vector<Launch> launches;
  std::vector<std::string> loadedImages;
  int liveLibraries = 0;
  int allocations = 0;
  int waits = 0;
};

/// The time that every launch is said to take.
constexpr double launchSeconds = 20e-6;

__attribute__((visibility("default"))) Record &record();

/// A context other than the card's primary one.
__attribute__((visibility("default"))) CUcontext secondContext(CUdevice device);

} // namespace mock
