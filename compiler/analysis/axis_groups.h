// Which axes of a work item's tiles run side by side. In `c[m, n] = dot(a[m, k], b[k, n])`, the
// rows of a, of the product and of c are one group.
#pragma once

#include "dialects/tile/ops.h"

#include "llvm/ADT/IntEqClasses.h"

namespace raddle {

/// For the tile dialect. An axis of extent 1 is in no group.
class AxisGroups {
public:
  using Group = unsigned;

  explicit AxisGroups(mlir::Operation *root);

  std::optional<Group> groupOf(mlir::Value tile, int64_t axis) const;
  /// Nothing for a value that has no axis in the group, or several.
  std::optional<int64_t> axisOf(mlir::Value value, Group group) const;
  /// Whether no op takes elements from one position along the group to another, as a reduction, a
  /// product's depth and a slice do. Each position is then a computation of its own.
  bool isIndependent(Group group) const { return !mixed.contains(group); }

  /// Changes the extent in the types of the group's tiles. The caller mends the ops that make such
  /// tiles from positions: loads, stores and iotas.
  void resize(Group group, int64_t extent);

  /// Positions along a group from `extent - offset` on are stored nowhere.
  struct Clip {
    mlir::Value offset, extent;
  };
  /// Nothing unless the group is independent, and all of `item`'s stores end alike along it. Both
  /// values are known before the item's first loop.
  std::optional<Clip> clipOf(Group group, tile::ParallelOp item) const;

private:
  unsigned nodeOf(mlir::Value tile, int64_t axis);
  void join(mlir::Value a, int64_t axisOfA, mlir::Value b, int64_t axisOfB);
  void joinAll(mlir::Value a, mlir::Value b);
  void visit(mlir::Operation *op);
  void visitReshape(tile::ReshapeOp reshape);
  void visitProduct(mlir::ValueRange lhs, mlir::ValueRange rhs, mlir::Value acc,
                    mlir::Value result);

  llvm::MapVector<mlir::Value, unsigned> firstNodes;
  unsigned nodes = 0;
  llvm::IntEqClasses classes;
  llvm::DenseSet<unsigned> mixed;
};

/// What `tile.shape` says of a tensor argument.
mlir::ValueRange declaredExtentsOf(mlir::Value tensor);

} // namespace raddle
