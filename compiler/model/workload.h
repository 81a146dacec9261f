// A launch, as far as the resource model needs to know it.
#pragma once

#include "compiler/target/card.h"

#include <cstddef>
#include <map>
#include <vector>

namespace raddle {

struct Workload {
  struct Tensor {
    std::vector<int64_t> strides;
    const std::byte *data = nullptr; ///< Of integers that are known, in host memory.
  };

  std::vector<int64_t> dimensions;    ///< In the kernel's order.
  int64_t multiprocessors = 0;        ///< 0 stands for all of the card's.
  std::map<size_t, int64_t> integers; ///< Scalar arguments, by their position.
  std::map<size_t, Tensor> tensors;   ///< Likewise. One that is left out is row-major.
  const Card *card = nullptr;         ///< Null stands for the target's typical one.
};

/// Stands in for an integer that isn't given. The elements of a tensor are its multiples, which
/// serve as lengths and as offsets alike.
constexpr int64_t guessedInteger = 1024;
/// Likewise for the iterations of a loop that isn't counted.
constexpr int64_t guessedTrips = 8;

} // namespace raddle
