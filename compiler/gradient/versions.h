// What a load gave, once its tensor has been overwritten.
//
// A load of what the tensor held when its block began, or when that ended, reads a *snapshot*,
// which is copied then. One between its own work item's stores, and a fetch, is put on a tape.
// Their names don't depend on which gradients are asked for, since halves pass them by name.
#pragma once

#include "compiler/gradient/tape.h"

namespace raddle::gradient {

class Versions {
public:
  explicit Versions(tile::KernelOp kernel);

  /// Reads again. `primal` maps the values and the indices around `read` to the builder's place.
  mlir::Value replay(TileBuilder &builder, mlir::Operation *read, const mlir::IRMapping &primal);

  /// Adds to the forward code the stores to the tapes that `replay` has made since the last call.
  void record();

  /// Once dead code is gone, throws a SourceError if a needed tape has no limit on its size.
  void verify() const;

private:
  mlir::Value snapshotOf(mlir::Value tensor, tile::ParallelOp reader, bool isAfter);
  const Tape &tapeOf(mlir::Operation *read);

  tile::KernelOp kernel;
  llvm::SmallVector<tile::ParallelOp> blocks; ///< The source's.
  llvm::SmallVector<mlir::Operation *> reads; ///< Likewise.
  /// By the tensor, and the count of the blocks before that write it.
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, mlir::Value> snapshots;
  llvm::MapVector<mlir::Operation *, Tape> tapes;
  size_t recorded = 0;
  llvm::SmallVector<mlir::Value> unlimited;
};

} // namespace raddle::gradient
