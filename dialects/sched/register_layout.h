// Which thread holds which element of a tile.
#pragma once

#include "dialects/layout/layout.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace raddle::sched {

constexpr int64_t warpSize = 32;
constexpr int64_t warpgroupSize = 128;

using Coordinate = llvm::SmallVector<int64_t, 4>;

/// One leaf of a layout, read as a move along one axis of the tile.
struct Digit {
  int64_t extent = 1;
  int axis = -1; ///< -1 for a stride of 0: its threads hold the same elements.
  int64_t stride = 0;

  bool operator==(const Digit &) const = default;
};
using Digits = llvm::SmallVector<Digit, 8>;

/// Maps (thread, value) to a column-major position in `shape`, the tile's shape padded to what the
/// threads cover. Elements in the padding hold anything, and never reach a result.
///
/// The WGMMA accumulator of a 128×16 tile, on two warpgroups, is
///
///     threads (4,8,4,2):(256,1,16,64)    lane in quad, quad, warp, warpgroup
///     values  (2,2,2):(128,8,1024)
///
/// No leaf straddles two axes, nor the boundary between lanes and warps.
class RegisterLayout {
public:
  RegisterLayout() = default;
  RegisterLayout(llvm::ArrayRef<int64_t> shape, layout::Layout threads, layout::Layout values);
  /// The layout with these digits, least significant first, over the shape that they span.
  static RegisterLayout fromDigits(int rank, llvm::ArrayRef<Digit> threads,
                                   llvm::ArrayRef<Digit> values);

  llvm::ArrayRef<int64_t> shape() const { return paddedShape; }
  int rank() const { return static_cast<int>(paddedShape.size()); }
  const layout::Layout &threads() const { return threadMode; }
  const layout::Layout &values() const { return valueMode; }
  int64_t threadCount() const { return threadMode.size(); }
  int64_t valueCount() const { return valueMode.size(); }

  Digits threadDigits() const { return digitsOf(threadMode); }
  Digits valueDigits() const { return digitsOf(valueMode); }

  /// An element's coordinate is the sum of these two.
  Coordinate threadCoordinate(int64_t thread) const { return coordinateOf(threadMode(thread)); }
  Coordinate valueCoordinate(int64_t value) const { return coordinateOf(valueMode(value)); }

  /// Whether each element of the padded shape has exactly one owner, ignoring digits of stride 0.
  bool coversShape() const;

  /// How many consecutive values are consecutive along `axis`, starting at a multiple of that.
  int64_t runLength(int axis) const;

  /// The same elements in each thread, with its neighbours along `axis` made consecutive values.
  RegisterLayout inRuns(int axis) const;

  /// Whether elements whose indices along `axis` differ only in these bits lie in one warp, where
  /// each bit is one of a lane's number or of a value's.
  bool keepsInWarp(int axis, int64_t bits) const;

  /// The same registers, where axis i of the result is axis `sources[i]`, or a new axis of extent
  /// 1 for -1. An axis that is left out is collapsed: its threads then hold the same elements.
  RegisterLayout withAxes(llvm::ArrayRef<int64_t> sources) const;
  /// The layout of a reduction along `axis`, and so of what is broadcast along it.
  RegisterLayout collapsed(int axis) const;
  /// The same threads, with just enough values to cover `extent` along `axis`.
  RegisterLayout resized(int axis, int64_t extent) const;
  /// The layout of every `step`th element along `axis`, if each thread has whole steps.
  std::optional<RegisterLayout> decimated(int axis, int64_t step) const;
  /// The layout in which each element along `axis` has become `count` neighbours.
  RegisterLayout expanded(int axis, int64_t count) const;
  /// One partial result for each position along `axis` of the threads that are `firstThread` or
  /// more apart: 1 keeps every thread's own, `warpSize` every warp's.
  RegisterLayout partial(int axis, int64_t firstThread) const;
  /// One partial result for each warp, as a reduce-scatter leaves them: each bit of the lanes
  /// along `axis` halves a thread's values, for as long as those are even.
  RegisterLayout scattered(int axis) const;
  /// The same registers for a tile of `shape` with as many elements, in row-major order, if the
  /// new axes cut no digit unevenly.
  std::optional<RegisterLayout> reshaped(llvm::ArrayRef<int64_t> shape) const;

  bool operator==(const RegisterLayout &) const = default;

private:
  Digits digitsOf(const layout::Layout &mode) const;
  Coordinate coordinateOf(int64_t position) const;

  Coordinate paddedShape;
  layout::Layout threadMode, valueMode;
};

llvm::hash_code hash_value(const RegisterLayout &layout);

/// Describes a matrix whose warps hold bands of 16 rows as 8×8 fragments, two neighbours to a lane,
/// which is the form that accumulators have and that matrix stores take.
struct WarpRows {
  static constexpr int64_t rows = 16;
  int64_t columns = 0; ///< In each band; a multiple of 16.
  int64_t bands = 0;   ///< In each warp; they are consecutive in its values.
};
std::optional<WarpRows> warpRowsOf(const RegisterLayout &layout);

/// Spreads a tile so that neighbouring lanes hold neighbouring runs of up to `runLength` elements
/// along `contiguousAxis`, and warps take different rows where there are enough.
RegisterLayout coalescedLayout(llvm::ArrayRef<int64_t> shape, int contiguousAxis, int64_t runLength,
                               int64_t warpgroups);

} // namespace raddle::sched
