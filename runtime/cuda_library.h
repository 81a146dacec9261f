#pragma once

#include "runtime/cuda_driver.h"

#include <atomic>
#include <memory>
#include <string>

namespace raddle::runtime {

/// Loaded code. Unlike a module it belongs to no context: the driver loads it into each that needs
/// it. It outlives this object for as long as a CUDA graph launches it.
class CudaLibrary {
public:
  /// `image` is a cubin or PTX.
  CudaLibrary(const CudaDriver &driver, const std::string &image);
  ~CudaLibrary();

  CUlibrary handle() const;

  /// If the stream is being captured, its graph keeps the code.
  void lendToCapture(CUstream stream) const;

private:
  struct Code;

  const CudaDriver &driver;
  std::unique_ptr<Code> code;
  mutable std::atomic<cuuint64_t> lastCapture = ~cuuint64_t{0};
};

/// Lets this thread load or unload code while a stream is being captured in a graph.
class RelaxedCapture {
public:
  explicit RelaxedCapture(const CudaDriver &driver) : driver(driver) { exchange(); }
  RelaxedCapture(const RelaxedCapture &) = delete;
  ~RelaxedCapture() { exchange(); }

private:
  void exchange() { driver.cuThreadExchangeStreamCaptureMode(&mode); }

  const CudaDriver &driver;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

} // namespace raddle::runtime
