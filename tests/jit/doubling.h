// A small kernel with tunable parameters, and data for it.
#pragma once

#include "raddle/raddle.hpp"

namespace raddle::test {

constexpr std::string_view doublingSource = R"(
kernel twice<BM = 8 in [8, 16]>(x: f32[M, N], out y: f32[M, N]) {
  parallel m in tiles(M, BM), n in tiles(N, 32) {
    y[m, n] = x[m, n] * 2
  }
})";

/// x counts up from 0, and y starts as -1.
struct Doubling {
  Doubling(const Device &device, int64_t rows, int64_t columns,
           const std::vector<int64_t> &strides = {})
      : device(device), x(device, counting(rows * columns, 1)),
        y(device, std::vector<float>(rows * columns, -1)),
        arguments{Tensor{x.data(), RADDLE_F32, {rows, columns}, strides},
                  Tensor{y.data(), RADDLE_F32, {rows, columns}, strides}} {}

  static std::vector<float> counting(int64_t size, float step) {
    std::vector<float> values(size);
    for (int64_t i = 0; i < size; ++i)
      values[i] = step * static_cast<float>(i);
    return values;
  }

  /// Launches the kernel, and checks that y is twice x.
  bool isDoubledBy(const Kernel &kernel) const {
    kernel.launch(device, arguments);
    return y.read<float>() == counting(y.size() / sizeof(float), 2);
  }

  Device device;
  Buffer x;
  Buffer y;
  Arguments arguments;
};

/// How many variants the kernel has built.
inline size_t countVariants(const Kernel &kernel) {
  std::string text = kernel.describe();
  size_t count = 0;
  for (size_t at = 0; (at = text.find("\nvariant for", at + 1)) != std::string::npos;)
    ++count;
  return count;
}

} // namespace raddle::test
