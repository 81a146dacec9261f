// What the forward pass keeps of its folds, so that the backward pass needn't run them again.
//
// A result is kept if it fits beside a tile that the work item stores. Sums that are rescaled by a
// running maximum may end relative to any reference, and are kept relative to the one that makes
// their weights add up to 1. Of a softmax's mean that leaves the log-sum-exp, and the output
// itself.
//
//     top, total, acc = for j { … }             saved[b, h, i] = top + log(total)
//     o[b, i, h, :] = T(acc / total)     →      top, total, acc = saved[b, h, i], 1, o[b, i, h, :]
#pragma once

#include "compiler/analysis/folds.h"
#include "compiler/gradient/activity.h"
#include "compiler/gradient/places.h"

namespace raddle::gradient {

/// Of the variables that are relative to `reference`, one that sums the exponentials themselves.
std::optional<unsigned> totalOf(mlir::scf::ForOp loop, llvm::ArrayRef<Fold> folds,
                                unsigned reference);

/// The rate of a rescaled sum, as a scalar at the builder's place.
mlir::Value rateOf(TileBuilder &builder, const Fold &fold, const mlir::IRMapping &mapping = {});

class Residuals {
public:
  /// Nothing if no result can be kept.
  static std::optional<Residuals> of(mlir::scf::ForOp loop, llvm::ArrayRef<Fold> folds,
                                     const Activity &activity, const AxisGroups &groups);

  /// Maps the results that are kept.
  void restore(TileBuilder &builder, mlir::IRMapping &primal) const;
  /// Adds the stores to the forward code.
  void save() const;

private:
  struct Kept {
    Place place;
    bool isOutput = false; ///< Whether the work item stores it anyway.
  };

  Residuals(mlir::scf::ForOp loop, llvm::ArrayRef<Fold> folds) : loop(loop), folds(folds) {}

  bool isInFamily(unsigned position) const;
  void chooseReference(const Activity &activity);
  std::optional<Place> outputOf(mlir::Value result) const;

  mlir::scf::ForOp loop;
  llvm::SmallVector<Fold> folds;
  llvm::MapVector<unsigned, Kept> kept;
  std::optional<unsigned> total; ///< Whose reference is moved, so that it comes near 1.
  bool totalIsOne = false;
};

/// Whether a block's values between its loops are the same for all tile sizes, as those of a block
/// that takes its moments about its first tile's mean are not.
bool isTileFree(tile::ParallelOp block, const AxisGroups &groups);

/// The lengths that are reduced in the blocks which may store other values for other lengths: a
/// maximum that is held and the sums beside it, or what isn't tile-free and is meant for a later
/// block.
llvm::SmallVector<int64_t> boundLengthsOf(tile::KernelOp kernel);

} // namespace raddle::gradient
