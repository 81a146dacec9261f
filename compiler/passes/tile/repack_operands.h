// Copies of unaligned operands, made before the block that loads them.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

struct Repacking {
  mlir::Value pays; ///< Whether a launch makes the copies; null if none does.
  /// Each argument that is copied, and the scratch tensor that takes it.
  llvm::SmallVector<std::pair<unsigned, unsigned>, 2> copies;
};

/// Chooses what to copy for `block`, and adds the scratch tensors to its kernel.
Repacking planRepacking(tile::ParallelOp block, const PassContext &context);

/// Takes a kernel of just that block, and puts those that copy and that use the copies before it.
void repack(tile::KernelOp kernel, const Repacking &plan);

/// Whether some launches load the window from a copy instead.
bool isRepacked(sched::WindowOp window);

} // namespace raddle
