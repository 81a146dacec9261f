// Scratch memory with a slot for each run of a value: each work item, and each of some indices.
#pragma once

#include "compiler/gradient/places.h"

namespace raddle::gradient {

/// A host's limit on the index's count, or null.
mlir::Value hostLimitOf(const Index &index);

int64_t bitsOf(mlir::Value value);
int64_t stateBitsOf(mlir::scf::ForOp loop);
/// Whether the state is too large, beside what a step loads, to be kept at every step.
bool isThin(mlir::scf::ForOp loop);

class Tape {
public:
  /// `limits` are those of the indices that pick a slot, on the host.
  Tape(tile::KernelOp kernel, const llvm::Twine &name, mlir::Type type,
       llvm::ArrayRef<mlir::Value> limits, mlir::Location location);

  void store(TileBuilder &builder, mlir::ValueRange indices, mlir::Value value) const;
  mlir::Value load(TileBuilder &builder, mlir::ValueRange indices) const;
  mlir::Value tensor() const { return place.address.tensor; }

private:
  Place slotAt(TileBuilder &builder, mlir::ValueRange indices) const;

  Place place;
  mlir::Type element;
  llvm::SmallVector<mlir::Value> limits;
};

} // namespace raddle::gradient
