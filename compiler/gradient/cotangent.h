// The gradient with respect to one value, and which of its elements count.
//
// An element that a `where` hides, or that lies past the end of what is stored, may hold NaN. A
// zero times that would still be NaN, so the gradient there is *dead* rather than zero. Dead
// elements are zeroed only when they are about to meet live ones, in a sum or a product.
#pragma once

#include "compiler/gradient/address.h"

namespace raddle::gradient {

/// Elements are dead where this is false. It is a `test`, a `bound`, or one thing said both ways.
struct Condition {
  mlir::Value test;
  bool expected = true;
  std::optional<Bound> bound;
  llvm::SmallVector<int64_t, 2> axes; ///< The cotangent's, one for each that it varies along.
  bool isApplied = false;             ///< Whether the dead elements are zero at present.

  /// The clauses of a condition, each of which is in the shape that it varies in.
  static llvm::SmallVector<Condition, 2> of(mlir::Value test, bool expected);
  /// Those of the elements that lie inside the view.
  static llvm::SmallVector<Condition, 2> of(const Address &address);

  bool variesAlong(int64_t axis) const { return llvm::is_contained(axes, axis); }
  llvm::SmallVector<mlir::Value> operands() const;
  bool operator==(const Condition &other) const;
};

using Conditions = llvm::SmallVector<Condition, 2>;

/// That the indices of a gather or a scatter, which run along that axis of its tile, lie inside.
Conditions insideAlong(TileBuilder &builder, const Address &address, int64_t along);

/// `tile`, with zeros where a condition fails.
mlir::Value mask(TileBuilder &builder, mlir::Value tile, llvm::ArrayRef<Condition> conditions);

/// Stands for `where(conditions, value, 0) * factor`, in f32.
struct Cotangent {
  mlir::Value value;
  mlir::Value factor; ///< A scalar that is kept apart until after the sums and products; or null.
  Conditions conditions;

  /// With another value, computed from this one's element by element.
  Cotangent with(mlir::Value other) const;
  Cotangent restricted(llvm::ArrayRef<Condition> more) const;
  Cotangent times(TileBuilder &builder, mlir::Value scalar) const;
  Cotangent plus(TileBuilder &builder, Cotangent other) const;

  /// Zeroes the elements that the chosen conditions call dead, and forgets those conditions.
  Cotangent settled(TileBuilder &builder, llvm::function_ref<bool(const Condition &)> chosen) const;
  /// With its elements rearranged by `move`. `axisAfter` tells where an axis goes, or -1 if it
  /// isn't kept whole.
  Cotangent moved(TileBuilder &builder, llvm::function_ref<int64_t(int64_t)> axisAfter,
                  llvm::function_ref<mlir::Value(mlir::Value)> move) const;
  /// With its factor multiplied in.
  Cotangent scaled(TileBuilder &builder) const;
  mlir::Value materialize(TileBuilder &builder) const;
};

} // namespace raddle::gradient
