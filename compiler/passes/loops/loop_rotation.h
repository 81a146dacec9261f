// Rebuilds a loop so that part of each iteration runs during the next.
#pragma once

#include "dialects/sched/ops.h"

#include "llvm/ADT/DenseSet.h"

namespace raddle {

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
