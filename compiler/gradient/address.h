// An access to memory, as a place in a tensor argument, so that another tensor of that shape can be
// accessed alike.
#pragma once

#include "compiler/gradient/nest.h"

#include "mlir/IR/IRMapping.h"

namespace raddle::gradient {

/// Holds where `slack + slope · position >= 0`, for the position along one axis of a tile. Without
/// a slope it holds for the whole tile or for none of it.
struct Bound {
  LinearForm slack;
  int64_t slope = 0;

  bool operator==(const Bound &other) const {
    return slope == other.slope && distanceBetween(slack, other.slack) == 0;
  }
};

struct Address {
  /// One axis of the tensor. An offset counts from the clamped start of the view.
  struct Axis {
    mlir::Value offset;
    mlir::Value start, end; ///< Null where the view has the whole axis.
    int64_t length = 0;     ///< Of the tile along this axis; 0 if it has no such axis.
    mlir::Value indices;    ///< Of a gather or a scatter along this axis.
  };

  mlir::Value tensor;
  llvm::SmallVector<Axis> axes;

  /// For an op that accesses memory, once views are flat.
  static Address of(mlir::Operation *access);

  Shape shape() const;
  /// The tensor's axis for each of the tile's.
  llvm::SmallVector<int64_t> tileAxes() const;
  llvm::SmallVector<mlir::Value> values() const;
  bool isGather() const;
  /// Whether both reach the same elements.
  bool isLike(const Address &other) const;

  /// The same place in another tensor.
  Address in(mlir::Value other) const;
  /// With `change` applied to each of its values. Nothing if that gives null for one.
  std::optional<Address> changed(llvm::function_ref<mlir::Value(mlir::Value)> change) const;
  Address mapped(const mlir::IRMapping &mapping) const;

  /// What holds for the positions along an axis that lie inside the view, and may not for others.
  llvm::SmallVector<Bound> boundsAlong(int64_t axis) const;

  mlir::Value load(TileBuilder &builder) const;
  /// Casts the value to the tensor's type.
  mlir::Operation *store(TileBuilder &builder, mlir::Value value, bool adds = false) const;
  void fetchMax(TileBuilder &builder, mlir::Value value) const;

private:
  mlir::Value viewAt(TileBuilder &builder) const;
};

/// Leaves each access at most one view, which keeps all its tensor's axes. Extents become
/// arithmetic on the dimensions.
void flattenViews(tile::KernelOp kernel);

mlir::Type elementOf(mlir::Value tensor);
bool isRead(mlir::Operation *op);
bool isWrite(mlir::Operation *op);
/// Whether `op` is a `+=`.
bool isAdd(mlir::Operation *op);
/// In order.
llvm::SmallVector<mlir::Operation *> accessesOf(mlir::Value tensor, mlir::Operation *root,
                                                bool (*kind)(mlir::Operation *));

} // namespace raddle::gradient
