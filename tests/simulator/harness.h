// Launches PTX on the simulator's device, as the runtime would.
#pragma once

#include "simulator/device.h"

#include <gtest/gtest.h>
#include <new>

namespace raddle::simulator::testing {

/// Aligns as `cudaMalloc` does, so that no test depends on where the heap puts its memory.
template <typename T>
struct DeviceAllocator {
  using value_type = T;
  static constexpr std::align_val_t alignment{256};

  T *allocate(size_t count) { return static_cast<T *>(operator new(count * sizeof(T), alignment)); }
  void deallocate(T *memory, size_t) { operator delete(memory, alignment); }
  bool operator==(const DeviceAllocator &) const = default;
};
template <typename T>
using DeviceVector = std::vector<T, DeviceAllocator<T>>;

/// A dense matrix of bf16, f16 or 32-bit floats, holding values that all of them can.
struct Matrix {
  Matrix(int64_t rows, int64_t columns, runtime::ElementType type = runtime::ElementType::BF16);

  float get(int64_t row, int64_t column) const;
  void set(int64_t row, int64_t column, float value);
  /// Fills it with integers from -3 to 3.
  Matrix &randomize(uint32_t seed);
  runtime::Tensor tensor(std::string_view name, runtime::Access access);

  int64_t rows, columns;
  runtime::ElementType type;
  DeviceVector<std::byte> bytes;
};

/// A float of up to 8 bits. It knows nothing of infinities and NaNs.
struct Minifloat {
  const char *name;
  int32_t exponentBits, mantissaBits;

  int32_t bits() const { return 1 + exponentBits + mantissaBits; }
  float decode(uint32_t code) const;
  /// The value must be one that it holds.
  uint8_t encode(float value) const;
  /// A matrix of bytes, each with one element, or two of 4 bits.
  Matrix pack(const Matrix &values) const;
};
constexpr Minifloat e4m3{"e4m3", 4, 3}, e5m2{"e5m2", 5, 2}, e2m1{"e2m1", 2, 1};

/// Random bytes, in rows of 32, as the operand of an MMA of integers.
Matrix randomBytes(int64_t rows, uint32_t seed);
/// Row i of such an `a` times row j of such a `b`.
int32_t dotOfBytes(const Matrix &a, bool aIsSigned, const Matrix &b, bool bIsSigned, int64_t i,
                   int64_t j);

Matrix transposed(const Matrix &matrix);

/// Row i of `a` times column j of `b`.
double dot(const Matrix &a, const Matrix &b, int64_t i, int64_t j);

Matrix product(const Matrix &a, const Matrix &b);

/// softmax(scale * q * k^T) * v
Matrix attend(const Matrix &q, const Matrix &k, const Matrix &v, double scale);

/// "wrong result…" for the first element that is off by more than the tolerance, or nothing.
std::string mismatch(const Matrix &actual, const Matrix &expected, float tolerance);

/// One launch, put together a parameter at a time.
class Simulation {
public:
  template <typename T>
  void addValue(const T &value) {
    auto bytes = std::as_bytes(std::span(&value, 1));
    parameters.emplace_back(bytes.begin(), bytes.end());
  }
  void addMap(Matrix &matrix, uint32_t boxRows, uint32_t boxColumns, int32_t swizzleBytes);
  void addMap(const runtime::TensorMapDescription &description);

  /// Runs the entry point `entry`. Gives the fault's message, or nothing.
  std::string runModule(const std::string &ptx);

  runtime::LaunchStep step{.entry = "test", .threads = 32, .sharedBytes = 32768};
  runtime::Launch launch{.ctas = 1};
  Options options;
  std::shared_ptr<runtime::Device> device; ///< Without one, each launch gets its own.
  std::vector<runtime::Tensor> tensors;
  std::vector<std::vector<std::byte>> parameters;
};

/// Runs the body of a kernel that has these at hand:
///
///     %t      the thread's index          %out     the address of `out`
///     %first  whether that is 0           %mine    that of `out[%t]`
///     %s      shared memory               %map0…   the tensor maps that were added
///     %bar    two barriers, which follow 16 KiB of buffer 'data'
///
/// and the scratch registers %p, %h, %r and %d, 0 to 199. Warp 0 is 'producer'; the next seven are
/// 'consumer'. `WAIT(barrier, parity)` stands for a loop around `mbarrier.try_wait.parity`.
class KernelTest : public ::testing::Test, public Simulation {
public:
  virtual std::string run(std::string body);

  // These try several seeds, since the verdict mustn't depend on the order in which warps run.
  void expectClean(const std::string &body);
  void expectFault(const std::string &body, std::initializer_list<std::string_view> parts);
  uint64_t seeds = 8;

  DeviceVector<uint32_t> out = DeviceVector<uint32_t>(8192);
  std::string target = "sm_90a";
  std::string directives;   ///< Of the entry point.
  std::string declarations; ///< Of the module.
};

/// Whether a fault's message has all of these parts.
::testing::AssertionResult mentions(const std::string &message,
                                    std::initializer_list<std::string_view> parts);

/// `{%r10, %r11, …}`
std::string registers(int32_t first, int32_t count);

/// The text with its first `from` replaced. There must be one.
std::string replaced(std::string text, std::string_view from, std::string_view to = "");

} // namespace raddle::simulator::testing
