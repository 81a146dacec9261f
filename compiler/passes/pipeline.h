// The passes between the tile dialect and the lowering, in order.
#pragma once

#include "compiler/passes/context.h"

#include "mlir/Pass/PassManager.h"

namespace raddle {

struct KernelPass {
  llvm::StringRef name;
  llvm::StringRef summary;
  mlir::LogicalResult (*run)(tile::KernelOp, const PassContext &);
  /// Whether later passes rely on the form that it leaves. The kernel's `sched.form` names the last
  /// such pass that ran, and a pass refuses any other than the one before it.
  bool changesForm = false;
};

/// What runs on a kernel while it still has all its blocks.
llvm::ArrayRef<KernelPass> wholeKernelPasses();

/// What runs on each kernel after `split-blocks`.
llvm::ArrayRef<KernelPass> pipeline();

/// Runs one pass on a configured kernel. `verifies` checks the IR that it leaves.
mlir::LogicalResult runPass(const KernelPass &pass, tile::KernelOp kernel, bool verifies = true);

/// Adds the passes to a module's manager, up to and including `last`. False if none has that name.
bool addPasses(mlir::OpPassManager &manager, llvm::StringRef last = pipeline().back().name);

/// Lets a pipeline's text, and so a reproducer, name each pass.
void registerPasses();

/// Adds the dialects that the passes make, and the interfaces that they attach.
void registerPassDialects(mlir::DialectRegistry &registry);

} // namespace raddle
