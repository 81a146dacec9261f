// NumPy's .npy files.
#pragma once

#include "compiler/jit/elements.h"

#include <string>
#include <vector>

namespace raddle::cli {

/// A row-major tensor in host memory.
struct Array {
  runtime::ElementType type = runtime::ElementType::F32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  /// Fails if the size can't be represented.
  static Array zeros(runtime::ElementType type, std::vector<int64_t> shape);

  size_t size() const { return bytes.size() * 8 / bitWidth(type); }
  double at(size_t index) const { return jit::loadElement(type, bytes.data(), index); }
};

/// Reads booleans, integers or floats of any width, byte order and memory order, and the types
/// of ml_dtypes. Floats are rounded to `type`; an integer type takes only integers that fit.
Array readNpy(const std::string &path, runtime::ElementType type);
/// The same, from the bytes of the file at `path`.
Array parseNpy(std::string_view bytes, const std::string &path, runtime::ElementType type);

/// The bytes of a file. Every float type is saved as float32, and a 4-bit integer as a byte.
std::string toNpy(const Array &array);

} // namespace raddle::cli
