// What an inner loop needs from the levels around it, once it is interchanged with those. Loads and
// indices are computed again. Any other tile is *cut*: an earlier block stores it, and the loop
// loads it.
#pragma once

#include "compiler/gradient/phases.h"
#include "compiler/gradient/places.h"

namespace raddle::gradient {

struct Cut {
  Place place;
  /// The axis along which the tensor outgrows all that the source stores, as logits do.
  std::optional<int64_t> oversizedAxis;
};

class Cuts {
public:
  explicit Cuts(tile::ParallelOp block);

  /// The values to cut for `needs`, which stand in `loop`. Nothing if they can't be had elsewhere.
  std::optional<llvm::SmallVector<mlir::Value>> planFor(llvm::ArrayRef<mlir::Operation *> needs,
                                                        mlir::Operation *loop);
  /// Allocated, and the same at each call; null if the value has no place beside a stored tile.
  const Cut *beside(mlir::Value value);
  const Cut &of(mlir::Value value) const { return *known.at(value); }

private:
  const Cut *inRounds(mlir::Value value);

  tile::ParallelOp block;
  AxisGroups groups;
  llvm::SmallVector<mlir::Operation *> anchors;
  llvm::DenseMap<mlir::Value, std::unique_ptr<Cut>> known;
};

} // namespace raddle::gradient
