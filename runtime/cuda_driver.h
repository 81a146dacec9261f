// The CUDA driver, opened at run time so that Raddle also loads where there is none.
#pragma once

#include <cuda.h>

#include <string_view>

// cuda.h defines some of these names as macros for their current versions, such as cuMemAlloc_v2.
// The members and the symbols looked up both follow those macros, so they match the prototypes.
#define RADDLE_DRIVER_FUNCTIONS(X)                                                                 \
  X(cuCtxGetCurrent)                                                                               \
  X(cuCtxGetDevice)                                                                                \
  X(cuCtxPopCurrent)                                                                               \
  X(cuCtxPushCurrent)                                                                              \
  X(cuDeviceGet)                                                                                   \
  X(cuDeviceGetAttribute)                                                                          \
  X(cuDeviceGetCount)                                                                              \
  X(cuDeviceGetName)                                                                               \
  X(cuDevicePrimaryCtxRelease)                                                                     \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuDriverGetVersion)                                                                            \
  X(cuEventCreate)                                                                                 \
  X(cuEventDestroy)                                                                                \
  X(cuEventElapsedTime)                                                                            \
  X(cuEventRecord)                                                                                 \
  X(cuEventSynchronize)                                                                            \
  X(cuGetErrorName)                                                                                \
  X(cuGetErrorString)                                                                              \
  X(cuGraphDestroy)                                                                                \
  X(cuGraphExecDestroy)                                                                            \
  X(cuGraphInstantiateWithFlags)                                                                   \
  X(cuGraphLaunch)                                                                                 \
  X(cuGraphRetainUserObject)                                                                       \
  X(cuInit)                                                                                        \
  X(cuKernelGetFunction)                                                                           \
  X(cuKernelSetAttribute)                                                                          \
  X(cuLaunchKernelEx)                                                                              \
  X(cuLibraryGetKernel)                                                                            \
  X(cuLibraryLoadData)                                                                             \
  X(cuLibraryUnload)                                                                               \
  X(cuMemAlloc)                                                                                    \
  X(cuMemFree)                                                                                     \
  X(cuMemcpyDtoH)                                                                                  \
  X(cuMemcpyHtoD)                                                                                  \
  X(cuMemsetD8Async)                                                                               \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                   \
  X(cuOccupancyMaxActiveClusters)                                                                  \
  X(cuPointerGetAttribute)                                                                         \
  X(cuStreamBeginCapture)                                                                          \
  X(cuStreamCreate)                                                                                \
  X(cuStreamDestroy)                                                                               \
  X(cuStreamEndCapture)                                                                            \
  X(cuStreamGetCaptureInfo)                                                                        \
  X(cuStreamIsCapturing)                                                                           \
  X(cuStreamSynchronize)                                                                           \
  X(cuTensorMapEncodeTiled)                                                                        \
  X(cuThreadExchangeStreamCaptureMode)                                                             \
  X(cuUserObjectCreate)

namespace raddle::runtime {

struct CudaDriver {
#define RADDLE_DECLARE(name) decltype(&::name) name = nullptr; // NOLINT(bugprone-macro-parentheses)
  RADDLE_DRIVER_FUNCTIONS(RADDLE_DECLARE)
#undef RADDLE_DECLARE

  /// The initialized driver. Where there is none, an Error with RADDLE_UNAVAILABLE.
  static const CudaDriver &get();

  /// A driver that is too old for Raddle's code is an Error with RADDLE_UNAVAILABLE.
  void checkVersion() const;

  /// Turns a failure into an Error that reads "cannot <action>: <the driver's words>".
  void check(CUresult result, std::string_view action) const;
};

} // namespace raddle::runtime
