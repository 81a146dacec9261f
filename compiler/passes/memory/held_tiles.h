// Tiles of tensors that a work item without channels keeps in shared memory, row by row. Loads
// start together, so that the item waits for memory once, and none fetches what is already there.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// Whether two windows of a tensor differ at most in their offset along the axis `except`.
bool areAlike(sched::WindowOp a, sched::WindowOp b, int64_t except = -1);

class HeldTiles {
public:
  explicit HeldTiles(sched::RoleOp role) : threads(role.getReplicaThreads()) {}

  bool hasRoomFor(mlir::RankedTensorType tile) const;
  /// Scratch memory that holds the window's tile when `user` runs.
  mlir::Value load(sched::WindowOp window, mlir::Operation *user);
  /// Scratch memory for `maker` to fill, which is stored or added to the window after it.
  mlir::Value storeAfter(mlir::Operation *maker, sched::WindowOp window, bool adds);
  /// Has a load that follows others in its block go through shared memory too, if there is room.
  void serve(sched::LoadOp load);

private:
  struct Held {
    sched::GlobalAccess access; ///< That loads or stores it.
    mlir::Value scratch;
  };

  /// What still holds the window's tile when `user` runs, or null.
  const Held *find(sched::WindowOp window, mlir::Operation *user) const;
  /// Whether a load fills scratch memory in the block of `user`, and before it.
  bool followsHeldLoad(mlir::Operation *user) const;
  mlir::Value allocate(mlir::ImplicitLocOpBuilder &builder, mlir::RankedTensorType tile);

  int64_t threads, bytes = 0;
  llvm::SmallVector<Held> tiles;
};

} // namespace raddle
