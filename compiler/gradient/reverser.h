// Builds the backward block of one forward block. Its work items are the same. Each computes its
// values again, and then goes through its ops in reverse. The adjoint of a store loads from the
// tensor's gradient, and that of a load adds to it.
//
//     parallel m { y[m] = exp(x[m]) }     →     parallel m { dx[m] += dy[m] * exp(x[m]) }
//
// The methods are spread over one file for each kind of op.
#pragma once

#include "compiler/gradient/adjoints.h"
#include "compiler/gradient/grid.h"
#include "compiler/gradient/residuals.h"
#include "compiler/gradient/versions.h"

namespace raddle::gradient {

class Reverser {
public:
  Reverser(tile::ParallelOp block, const Activity &activity, const Adjoints &adjoints,
           Versions &versions);

  /// Appends the backward block to the kernel, and adds to the forward one what that must keep.
  tile::ParallelOp run();

private:
  using Value = mlir::Value;
  using Values = llvm::SmallVector<Value>;
  using Cotangents = llvm::MapVector<Value, Cotangent>;

  /// A loop whose iterations have gradients that don't depend on each other.
  struct FoldLoop {
    llvm::SmallVector<Fold> folds;
    std::optional<Residuals> residuals;
    std::optional<Grid> grid;
  };

  /// Of a maximum or a minimum over a loop.
  struct Extreme {
    Value term; ///< In the forward loop.
    Cotangent share;
    Value best, firstWinner;
  };

  /// One level of a recurrence's checkpoints: a tape for each variable, written every `stride`
  /// steps.
  struct Checkpoints {
    Value stride;
    std::vector<Tape> tapes;
    /// With a stride of 1, also the step's small results that would be costly to compute again.
    std::vector<std::pair<Value, Tape>> results;
  };

  /// The iterations from `first` on, of a loop that is no fold.
  struct Steps {
    mlir::scf::ForOp loop;
    Value first, count;
    llvm::ArrayRef<Checkpoints> levels;
  };

  // reverser.cpp
  void analyze(mlir::scf::ForOp loop);
  void findClippedGroups();
  Value now(Value value) const { return primal.lookupOrDefault(value); }
  Values now(mlir::ValueRange values) const;
  bool hasGradient(mlir::Operation *op) const;
  Conditions conditionsOn(Value value) const;
  void accumulate(Value value, const Cotangent &cotangent);
  std::optional<Cotangent> take(Value value);
  /// What `action` accumulates, apart from all that is pending.
  Cotangents collect(llvm::function_ref<void()> action);
  void reverse(mlir::Block &block);
  void reverse(mlir::Operation *op);
  void reverseRead(mlir::Operation *read);
  void reverseWrite(mlir::Operation *write);
  void reverse(mlir::scf::IfOp branch);
  void reverse(tile::CustomGradientOp custom);
  /// A loop that also sums what `body` accumulates for the values outside it.
  Values sumOver(Value count, mlir::ValueRange carried,
                 llvm::function_ref<Values(Value index, mlir::ValueRange carried)> body);

  // replay.cpp
  /// Computes the block's values again, without its stores. If it `willReverse` them next, its
  /// recurrences leave checkpoints.
  void replay(mlir::Block &block, bool willReverse = false);
  void replay(mlir::Operation *op, bool willReverse);
  void replay(mlir::scf::IfOp branch);
  /// Gives the count of the iterations that ran.
  Value replay(mlir::scf::ForOp loop);
  Values replayIteration(mlir::scf::ForOp loop, Value index, mlir::ValueRange state,
                         bool willReverse = false);

  // reverse_folds.cpp
  void reverseFold(mlir::scf::ForOp loop, const FoldLoop &fold);
  void reverseRescaling(mlir::scf::ForOp loop, llvm::ArrayRef<Fold> folds, unsigned position,
                        Cotangent &sum);
  Extreme findWinners(mlir::scf::ForOp loop, unsigned position, const Cotangent &result);
  Value weightOf(Value term);

  // reverse_recurrences.cpp
  void record(mlir::scf::ForOp loop);
  llvm::SmallVector<Checkpoints> planCheckpoints(mlir::scf::ForOp loop, Value trips);
  Values slotOf(Value index);
  Values step(mlir::scf::ForOp loop, Value index, mlir::ValueRange state, bool willReverse = false);
  Values advance(const Steps &steps, mlir::ValueRange state);
  void findDeadLines(mlir::scf::ForOp loop);
  void reverseRecurrence(mlir::scf::ForOp loop);
  Values reverseSteps(const Steps &steps, mlir::ValueRange state, mlir::ValueRange cotangents);
  Values reverseStep(mlir::scf::ForOp loop, Value index, mlir::ValueRange state,
                     mlir::ValueRange cotangents);
  Values carriedFor(mlir::scf::ForOp loop, mlir::ValueRange values);

  tile::ParallelOp block, item;
  const Activity &activity;
  const Adjoints &adjoints;
  Versions &versions;
  AxisGroups groups;
  TileBuilder builder;

  llvm::MapVector<mlir::Operation *, FoldLoop> foldLoops;
  llvm::SetVector<mlir::Operation *> anchors;
  /// The positions past which a group of axes reaches no store.
  llvm::MapVector<AxisGroups::Group, llvm::SmallVector<Bound>> clips;
  /// The count of each recurrence's iterations, and its checkpoints.
  llvm::DenseMap<mlir::Operation *, std::pair<Value, llvm::SmallVector<Checkpoints>>> recorded;

  mlir::IRMapping primal;
  /// Values that a replay takes as given.
  llvm::DenseMap<Value, Value> pinned;
  /// Loads that a replay masks.
  llvm::DenseMap<Value, Conditions> floors;
  /// Of a recurrence's variables: the conditions that hold for their cotangents at every step.
  llvm::DenseMap<Value, Conditions> deadLines;
  /// Values that count as constants.
  llvm::DenseSet<Value> stopped;
  Cotangents pending;
};

/// The other operand of a variable's `max(variable, term)` or `min`, or null.
mlir::Value termOfExtreme(mlir::scf::ForOp loop, unsigned position);

} // namespace raddle::gradient
