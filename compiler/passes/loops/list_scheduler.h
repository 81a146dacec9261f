// Orders straight-line code so that arithmetic runs while MMAs do.
#pragma once

#include "compiler/target/target.h"

namespace raddle {

/// Reorders `ops`, which are consecutive, hold no region, and wait once on each channel.
/// Each MMA is issued as soon as it can be, each slot is released as soon as it can be, and a wait
/// comes as late as it usefully can.
void listSchedule(llvm::ArrayRef<mlir::Operation *> ops, const Target &target);

/// Adds a `sched.order` before each MMA or wait of `block` that `isPoint`, if arithmetic precedes
/// it.
void finishArithmeticBefore(mlir::Block &block, llvm::function_ref<bool(mlir::Operation *)> isPoint,
                            const Target &target);

} // namespace raddle
