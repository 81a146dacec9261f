// The arguments of a launch, made from --in, --dim and --seed.
#pragma once

#include "raddle/raddle.hpp"
#include "tools/raddle/npy.h"

namespace raddle::cli {

/// The arguments in host memory.
struct Problem {
  /// A missing input is random, and a missing `out` zero. Random integers would make a timing
  /// meaningless, since they are often lengths or indices; `inventIntegers` allows them.
  Problem(const Kernel &kernel, bool inventIntegers);
  /// Makes no random data. A missing tensor has a shape and no bytes, or no value if no size is
  /// given. A missing scalar has no value.
  static Problem outline(const Kernel &kernel);

  std::vector<raddle_argument_info> infos;
  std::vector<std::variant<Value, Array>> values;
  std::vector<bool> leftOut; ///< For each argument, whether it is an optional tensor set to None.
  std::string sizes;         ///< Such as "M=512 N=256".

  /// The fewest bytes that a launch reads and writes.
  size_t traffic() const;

private:
  /// Reads --in and --dim.
  explicit Problem(const Kernel &kernel);
  bool isMissing(size_t position) const;
  std::vector<int64_t> shapeOf(const Kernel &kernel, size_t position) const;
  void requireSizes(const Kernel &kernel);

  std::vector<int64_t> dimensions; ///< Negative where unknown.
};

/// A copy of the arguments on a device.
struct Placement {
  Placement(const Problem &problem, const Device &device);

  /// The tensor at an argument's position, as it is now.
  Array fetch(size_t position) const;

  const Problem &problem;
  Arguments arguments;
  std::map<size_t, Buffer> buffers;
};

} // namespace raddle::cli
