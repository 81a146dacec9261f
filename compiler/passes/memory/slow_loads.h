// Reports the loads that miss the fast path, with what the model expects them to cost.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

/// Whether `type` has another form in registers than in memory, or isn't zero outside a tensor.
bool suitsNoCopy(mlir::Type type);

/// Whether the loop around `op` waits for a load that no copy can make.
bool waitsForMemoryAnyway(mlir::Operation *op);

/// The producer's threads move the window through their registers. `at` is where it is loaded.
void reportCopiedByThreads(sched::WindowOp window, mlir::Operation *at, llvm::StringRef reason,
                           const PassContext &context);

/// Reports the decoded operands that many work items compute alike.
void reportComputedOperands(sched::RoleOp role, const PassContext &context);

/// The consumers load the window when they need it, and wait.
void reportNotAhead(sched::WindowOp window, mlir::Operation *at, llvm::StringRef id,
                    llvm::StringRef reason, const PassContext &context);

} // namespace raddle
