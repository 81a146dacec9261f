// Where the elements of a matrix lie in shared memory.
#pragma once

#include "dialects/layout/layout.h"
#include "dialects/layout/swizzle.h"

#include "llvm/ADT/Hashing.h"

#include <array>
#include <bit>

namespace raddle::sched {

/// A matrix cut along its contiguous axis into slabs that are `swizzleBytes` wide, which is how
/// TMA writes and tensor cores read. Within a slab, 16-byte chunks are swizzled, so that
/// eight consecutive rows fall in different banks.
struct SharedLayout {
  static constexpr int64_t chunkBytes = 16;
  static constexpr int64_t rowsPerAtom = 8;
  static constexpr int64_t narrowestSwizzle = 32, widestSwizzle = 128;

  std::array<int64_t, 2> shape{}; ///< Padded: whole slabs, of whole atoms.
  int contiguousAxis = 1;
  int64_t elementBytes = 2;
  int64_t swizzleBytes = 128;
  /// Maps the first few coordinates along the contiguous axis, at most a chunk's, to their places.
  /// The pattern repeats. An MMA then sees its depth in that order, and its other operand must too.
  layout::Layout order;

  int outerAxis() const { return 1 - contiguousAxis; }
  int64_t slabWidth() const { return swizzleBytes / elementBytes; }
  int64_t slabCount() const { return shape[contiguousAxis] / slabWidth(); }
  int64_t slabBytes() const { return shape[outerAxis()] * swizzleBytes; }
  int64_t bytes() const { return slabCount() * slabBytes(); }

  /// Maps a coordinate along `axis` to bytes. An element is at the swizzled sum over both axes.
  layout::Layout offsets(int axis) const {
    if (axis != contiguousAxis)
      return {shape[axis], swizzleBytes};
    std::vector<layout::Layout> leaves;
    for (const layout::Layout &leaf : order.leaves())
      leaves.emplace_back(leaf.extent(), leaf.stride() * elementBytes);
    leaves.emplace_back(slabWidth() / order.size(), order.size() * elementBytes);
    leaves.emplace_back(slabCount(), slabBytes());
    return layout::Layout::tuple(std::move(leaves));
  }
  /// How many neighbours along the contiguous axis stay neighbours within a chunk.
  int64_t runLength() const {
    if (order.size() == 1)
      return chunkBytes / elementBytes;
    layout::Layout first = order.leaves().front();
    return first.stride() == 1 ? first.extent() : 1;
  }
  layout::Swizzle swizzle() const {
    return {std::countr_zero(static_cast<uint64_t>(swizzleBytes / chunkBytes)), 4, 3};
  }

  SharedLayout transposed() const {
    return {{shape[1], shape[0]}, outerAxis(), elementBytes, swizzleBytes, order};
  }

  bool operator==(const SharedLayout &) const = default;
};

inline llvm::hash_code hash_value(const SharedLayout &layout) {
  return llvm::hash_combine(layout.shape[0], layout.shape[1], layout.contiguousAxis,
                            layout.swizzleBytes);
}

} // namespace raddle::sched
