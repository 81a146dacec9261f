// What the runtime asks of something that runs PTX: a GPU, or the simulator.
#pragma once

#include "runtime/error.h"
#include "runtime/plan.h"
#include "runtime/tensor.h"

#include <functional>
#include <memory>
#include <span>

namespace raddle::runtime {

/// A tiled TMA map with no interleave, element strides of 1 and zeros outside. Axis 0 is the
/// contiguous one. The device refuses what the hardware would.
struct TensorMapDescription {
  ElementType type = ElementType::F32;
  std::byte *base = nullptr;
  int32_t rank = 0;
  std::array<uint64_t, maxMapRank> extents{};
  std::array<uint64_t, maxMapRank> strideBytes{}; ///< That of axis 0 is the element's size.
  std::array<uint32_t, maxMapRank> box{};
  int32_t swizzleBytes = 0; ///< 0, 32, 64 or 128.
  bool holdsCodes = false;  ///< Whether each of its bytes is two elements of the tensor.
};

/// An encoded map, whose bits only its device understands.
struct alignas(128) TensorMap {
  std::array<std::byte, 128> bits{};
};

/// One start of an entry point.
struct Launch {
  size_t step = 0; ///< The position of a LaunchStep among the variant's steps.
  int64_t ctas = 0;
  /// The bytes of each of the entry point's parameters, in order.
  std::span<const std::span<const std::byte>> parameters;
  void *stream = nullptr;

  // For a device that checks what it runs.
  std::span<const Tensor> tensors; ///< With the workspace, all the memory that may be touched.
  std::span<std::byte> workspace;
  uint64_t seed = 0;
  /// May be empty. Must not be called from two threads at once.
  std::function<void(int64_t done, int64_t total)> progress;
};

/// A variant loaded on a device. The variant and the device outlive it.
class Program {
public:
  virtual ~Program() = default;

  /// How many CTAs of that LaunchStep the whole device holds at once.
  virtual int64_t residentCtas(size_t step) const = 0;

  /// A fault found in the running kernel is an Error with RADDLE_KERNEL_FAULT.
  virtual void launch(const Launch &launch) const = 0;
};

struct DeviceInfo {
  raddle_device_kind kind = RADDLE_DEVICE_GPU;
  std::string name;
  std::string target; ///< Such as "sm_90a".
  int32_t multiprocessors = 0;
};

/// Failures are thrown as Error. Every method may be called from several threads at once.
class Device {
public:
  explicit Device(DeviceInfo info) : info(std::move(info)) {}
  virtual ~Device() = default;

  virtual std::unique_ptr<Program> load(const Variant &variant) = 0;
  virtual TensorMap encode(const TensorMapDescription &description) = 0;

  // The defaults below suit a device that works in host memory and finishes a launch at once.

  virtual void *allocate(size_t bytes);
  virtual void free(void *memory) noexcept;
  virtual void write(void *memory, const void *host, size_t bytes);
  virtual void read(void *host, const void *memory, size_t bytes);
  virtual void clear(void *memory, size_t bytes, void *stream);
  /// The simulator fills scratch memory with NaN, so that a read before any write shows.
  virtual void poison(std::span<std::byte> memory) {}
  virtual void synchronize(void *stream) {}

  /// Does the work with the device's context current. `reaches`, `encode`, `clear` and a program's
  /// `launch` are called only inside it, so that a launch enters the context once.
  virtual void inContext(const std::function<void()> &work) { work(); }

  /// Whether a kernel on this stream can use the address.
  virtual bool reaches(const void *address, void *stream) { return true; }

  /// Puts launches on the stream that it is given.
  using Work = std::function<void(void *stream)>;
  /// Returns a function that does the work once more and tells the device's seconds for it.
  virtual std::function<double()> stopwatch(Work work);

  const DeviceInfo info;
};

} // namespace raddle::runtime
