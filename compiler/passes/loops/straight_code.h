// What is done to a stretch of straight code once it is known which ops it holds.
#pragma once

#include "compiler/target/target.h"

namespace raddle {

/// Lets each MMA accumulate onto another that is still running, where it can.
void chainAccumulators(mlir::Block &block);

/// Chains and list-schedules the block.
void scheduleStraightCode(mlir::Block &block, const Target &target);

/// Puts a `sched.order` before each MMA or wait that `isPoint` accepts and arithmetic precedes.
void finishArithmeticBefore(mlir::Block &block, llvm::function_ref<bool(mlir::Operation *)> isPoint,
                            const Target &target);

/// Has the warpgroups issue each run of MMAs one after another, so that one's arithmetic runs while
/// another has the tensor cores.
void addPingpongBarriers(mlir::Block &block);

} // namespace raddle
