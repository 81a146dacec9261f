// Where a work item keeps a value for another block, which may have tiles of other sizes.
//
// A value lies *beside* a tile that the item stores: in a tensor with the axes that the two share,
// at the same positions. Items don't race for that tile, so they don't for the value either.
//
//     o[b, i, h, :] = …     →     kept[b, h, i] = total
#pragma once

#include "compiler/analysis/axis_groups.h"
#include "compiler/gradient/address.h"

namespace raddle::gradient {

/// The groups of a block's axes. Tiles without operands are first copied for each use, since a
/// shared constant would join axes that have nothing but their extent in common.
AxisGroups groupsOf(tile::ParallelOp block);

/// Whether every access along the group takes a whole axis, so that no tile size sets its extent.
bool isWhole(AxisGroups::Group group, const AxisGroups &groups, tile::ParallelOp block);

/// Whether values can lie beside this store: nothing that it leaves out is stored by another.
bool isAnchor(tile::StoreOp store, const AxisGroups &groups);

/// The axis of its tensor along which `read` has the positions that keep the work items of `anchor`
/// apart, and the anchor's view of those. What is read outside that view reaches no store.
std::optional<std::pair<int64_t, Address::Axis>>
ownedAxisOf(mlir::Operation *read, tile::StoreOp anchor, const AxisGroups &groups);

/// On a load from the gradient of what an anchor stored.
inline constexpr llvm::StringLiteral anchorAttribute = "gradient.anchor";

struct Place {
  Address address;                        ///< Its tensor is null until `allocate`.
  llvm::SmallVector<mlir::Value> extents; ///< On the host.
  Shape shape;                            ///< Of the value.

  /// The address is then known where the value is made.
  static std::optional<Place> beside(mlir::Value value, mlir::Operation *anchor,
                                     const AxisGroups &groups);

  void allocate(tile::KernelOp kernel, const llvm::Twine &name, mlir::Type element,
                mlir::Location location);
  Place mapped(const mlir::IRMapping &mapping) const {
    return {address.mapped(mapping), extents, shape};
  }
  mlir::Operation *store(TileBuilder &builder, mlir::Value value, bool adds = false) const;
  mlir::Value load(TileBuilder &builder) const;
};

} // namespace raddle::gradient
