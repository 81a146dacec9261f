// Recognizes a loop that only folds terms into its variables, so that runs of its iterations can
// be folded apart and joined afterwards.
#pragma once

#include "compiler/analysis/axis_groups.h"

#include "llvm/Support/Error.h"

namespace raddle {

/// What a loop does with one of its variables.
struct Fold {
  enum class Kind : uint8_t {
    Sum,
    Max,
    Min,
    /// A sum that is kept relative to another variable: `x · exp(rate · reference)` is a plain sum.
    Rescaled,
    /// What rescaled sums are relative to: a running maximum, or a value that stays near one.
    Reference,
    /// It only steers a reference, and nothing reads it after the loop.
    Steering,
  };

  Kind kind = Kind::Sum;

  // Of a rescaled sum.
  unsigned reference = 0;
  double rate = 1;
  mlir::Value rateFactor; ///< A positive scalar from before the loop that multiplies it, or null.
  llvm::SmallVector<int64_t> referenceShape; ///< In which the reference broadcasts to the sum.

  /// Of a reference: whether the work item would store the same with any other.
  bool isFree = false;
};

/// One for each variable of a loop in the body of `item`, or why the loop is no such fold. The rest
/// of the item is checked too: it must give the same results whichever reference the sums end with.
llvm::Expected<llvm::SmallVector<Fold>> foldsOf(mlir::scf::ForOp loop, tile::ParallelOp item);

/// Whether the item stores the same whatever is added to each row of `value`, as to the maximum
/// that a softmax subtracts.
bool isIndifferentTo(mlir::Value value, tile::ParallelOp item, const AxisGroups &groups);

} // namespace raddle
