// Rebuilds a loop so that one part of each iteration runs a pass before the rest.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// Whatever depends on a late op within an iteration must be late too.
using IsLate = llvm::function_ref<bool(mlir::Operation *)>;
/// Is told of each scalar op that the late part computes again rather than have it carried.
using OnRepeat = llvm::function_ref<void(mlir::Operation *)>;

/// Replaces `loop` with a branch that, if the loop runs at all, runs the first early part, a loop
/// of the late part of iteration i − 1 and the early part of i, and the last late part. Returns
/// that inner loop.
sched::AnyLoop rotateLoop(sched::AnyLoop loop, IsLate isLate, OnRepeat onRepeat);

/// Likewise, for an early part that does no harm past the last iteration. It needs no branch and no
/// last part, since the new loop runs the late part of iteration i and the early part of i + 1.
sched::AnyLoop rotateSpeculatively(sched::AnyLoop loop, IsLate isLate, OnRepeat onRepeat);

} // namespace raddle
