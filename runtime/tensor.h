// A launch's tensor argument, and what follows from where it lies in memory.
#pragma once

#include "raddle/raddle.h"
#include "runtime/plan.h"
#include "runtime/signature.h"

#include <array>
#include <cstddef>
#include <string_view>

namespace raddle::runtime {

constexpr int32_t maxRank = RADDLE_MAX_RANK;
constexpr int32_t maxMapRank = 5;
/// The widest access, and the alignment that TMA needs.
constexpr int64_t vectorBytes = 16;
/// A tensor map holds strides below this many bytes.
constexpr int64_t mapStrideLimit = int64_t{1} << 40;

constexpr int64_t bitWidth(ElementType type) {
  switch (type) {
  case ElementType::E2M1:
  case ElementType::I4:
  case ElementType::U4:
    return 4;
  case ElementType::Bool:
  case ElementType::I8:
  case ElementType::U8:
  case ElementType::E4M3:
  case ElementType::E5M2:
  case ElementType::E8M0:
    return 8;
  case ElementType::F16:
  case ElementType::BF16:
    return 16;
  case ElementType::I32:
  case ElementType::U32:
  case ElementType::F32:
  case ElementType::TF32:
    return 32;
  case ElementType::I64:
    return 64;
  }
  return 0;
}

/// Rounded up: for a packed type, see `Tensor::inWholeBytes`.
constexpr int64_t byteWidth(ElementType type) { return (bitWidth(type) + 7) / 8; }

/// Whether two elements share a byte.
constexpr bool isPacked(ElementType type) { return bitWidth(type) == 4; }

constexpr bool isUnsigned(ElementType type) {
  return type == ElementType::U4 || type == ElementType::U8 || type == ElementType::U32;
}

constexpr bool isFloat(ElementType type) {
  return type >= ElementType::F32 && type != ElementType::I8 && type != ElementType::I4 &&
         !isUnsigned(type);
}

constexpr bool isNarrowFloat(ElementType type) { return isFloat(type) && bitWidth(type) <= 8; }

/// Whether the type, which is no float, has this value.
constexpr bool holds(ElementType type, __int128 value) {
  __int128 count = __int128{1} << (type == ElementType::Bool ? 1 : bitWidth(type));
  __int128 least = type == ElementType::Bool || isUnsigned(type) ? 0 : -count / 2;
  return least <= value && value < least + count;
}

/// The addresses from `begin` up to `end`.
struct ByteRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

struct Tensor {
  std::string_view name; ///< The argument's.
  Access access = Access::In;
  ElementType type = ElementType::F32;
  std::byte *data = nullptr; ///< The element whose indices are all 0.
  int32_t rank = 0;
  std::array<int64_t, maxRank> shape{};
  std::array<int64_t, maxRank> strides{}; ///< In elements; 0 where the extent is 1.
  bool isAbsent = false;                  ///< An optional tensor that was left out. It is empty.

  bool empty() const {
    for (int32_t axis = 0; axis < rank; ++axis)
      if (shape[axis] == 0)
        return true;
    return false;
  }

  /// The same memory. A packed tensor becomes one of u8, half as long along its axis of stride 1.
  Tensor inWholeBytes() const;

  /// From the tensor's lowest byte to its highest, with any gaps.
  ByteRange hull() const;
};

/// The strictest class that admits the tensor.
TensorClass classify(const Tensor &tensor);

/// Whether code that assumes `assumed` may run on the tensor.
bool admits(TensorClass assumed, const Tensor &tensor);

} // namespace raddle::runtime
