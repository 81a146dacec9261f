// Reads the tensors that other libraries lend through DLPack.
#pragma once

#include "python/binding/binding.h"

#include <dlpack/dlpack.h>

#include <optional>

namespace raddle::python {

/// The type of each lane of DLPack's type, if Raddle has it.
std::optional<raddle_type> laneType(DLDataType type);

/// The element whose indices are all 0.
inline uintptr_t addressOf(const DLTensor &tensor) {
  return reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset;
}

/// A tensor from DLPack. Its library keeps it alive until the last copy of this object is gone.
class Loan {
public:
  /// Takes over what `__dlpack__` returned. Raises TypeError if a kernel can't use it so.
  /// `ordinal` is the GPU that `__dlpack_device__` named, or -1 for the host.
  Loan(nb::handle capsule, int32_t ordinal, bool written);

  const DLTensor *operator->() const { return tensor.get(); }
  uintptr_t address() const { return addressOf(*tensor); }
  std::vector<int64_t> shape() const;
  std::vector<int64_t> strides() const;

  /// Raises TypeError if Raddle has no such type. Only one of 4 bits may have two lanes.
  raddle_type type() const;

private:
  std::shared_ptr<const DLTensor> tensor;
  uint64_t flags = 0;
};

} // namespace raddle::python
