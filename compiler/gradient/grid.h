// Puts the spans of a loop on a grid that all work items share, so that the loop can later be
// interchanged with their indices.
//
//     for j in tiles(i.start - window, i.end, BN)
//         →     for t in cdiv(i.end, BN) - first { j = span((first + t) * BN, BN) }
//
// Where the start is no multiple of the length, that moves positions from one iteration to another,
// and adds some. So each must be a term of its own, and a mask must hide those that are added.
#pragma once

#include "compiler/analysis/folds.h"
#include "compiler/gradient/cotangent.h"
#include "compiler/gradient/places.h"

namespace raddle::gradient {

struct Grid {
  mlir::Value start; ///< Of an iteration's span.
  mlir::Value first; ///< Of the first iteration's.
  LinearForm end;
  int64_t length = 0;
  /// No work item reads before these, so there the loads along the span must give zeros.
  llvm::SmallVector<LinearForm> floors;

  /// Nothing if the loop has no need of a grid, or can't take one.
  static std::optional<Grid> of(mlir::scf::ForOp loop, llvm::ArrayRef<Fold> folds,
                                const AxisGroups &groups);
};

} // namespace raddle::gradient
