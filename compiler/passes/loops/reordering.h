// Reorders the ops of a loop, within an iteration or across two, so that arithmetic overlaps MMAs.
#pragma once

#include "compiler/target/target.h"

#include "llvm/ADT/DenseSet.h"

namespace raddle {

// list_scheduler.cpp
/// Reorders `ops`, which are consecutive, hold no region, and wait once on each channel.
/// Each MMA is issued as soon as it can be, each slot is released as soon as it can be, and a wait
/// comes as late as it usefully can.
void listSchedule(llvm::ArrayRef<mlir::Operation *> ops, const Target &target);

/// Puts a `sched.order` before each MMA or wait that `isPoint` accepts and arithmetic precedes.
void finishArithmeticBefore(mlir::Block &block, llvm::function_ref<bool(mlir::Operation *)> isPoint,
                            const Target &target);

// loop_rotation.cpp
struct RotatedLoop {
  /// Has the loop's results. It holds the first early part, `steady`, and the last late part.
  mlir::scf::IfOp guard;
  sched::AnyLoop steady;
  /// The first op of `steady` that belongs to the early part.
  mlir::Operation *firstEarly = nullptr;
};

/// Builds, before `loop`, a copy whose iteration i runs the `late` ops of iteration i − 1 and the
/// other ops of iteration i. Whatever depends on a late op within an iteration must be late.
RotatedLoop rotateLoop(sched::AnyLoop loop, const llvm::DenseSet<mlir::Operation *> &late);

/// Replaces `loop` with such a copy, whose iterations end with the late ops instead of starting so.
RotatedLoop delayByAnIteration(sched::AnyLoop loop, const llvm::DenseSet<mlir::Operation *> &late);

} // namespace raddle
