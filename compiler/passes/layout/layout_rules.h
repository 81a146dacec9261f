// For each op, the layouts in which it costs no movement between threads.
#pragma once

#include "compiler/target/target.h"

namespace raddle {

/// Gives the tile dialect's ops their `LayoutRule`.
void registerLayoutRules(mlir::DialectRegistry &registry);

/// The layout that `op`'s result takes when a tile operand has `source`, if one follows.
std::optional<sched::RegisterLayout> resultLayout(mlir::Operation *op,
                                                  const sched::RegisterLayout &source);

/// The layout that suits `operand` when `op`'s result has `result`, if one follows.
std::optional<sched::RegisterLayout> operandLayout(mlir::Operation *op, mlir::Value operand,
                                                   const sched::RegisterLayout &result);

/// The layout of an MMA's accumulator and result.
sched::RegisterLayout accumulatorLayout(sched::MmaOp mma, const Target &target);

/// Whether `op` works on each value of a thread by itself, and so needs one layout throughout.
bool isElementwise(mlir::Operation *op);

} // namespace raddle
