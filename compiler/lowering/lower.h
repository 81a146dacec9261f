// Lowers a scheduled kernel to the LLVM and NVVM dialects.
#pragma once

#include "compiler/target/target.h"
#include "runtime/plan.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

struct LoweringOptions {
  llvm::ArrayRef<runtime::TensorClass> tensors;
  bool debugBarriers = false;
  /// The workspace starts with the ticket counters of all the launch's kernels.
  runtime::Expr counterBytes, ownCounters;
};

/// What the counters of one kernel take in each round; nothing for a kernel without tickets.
std::optional<runtime::Expr> counterBytesOf(tile::KernelOp kernel);

/// The code, and how to launch it.
struct LoweredKernel {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  runtime::LaunchStep launch;
  runtime::Expr workspaceBytes;
  std::vector<runtime::ScratchTensor> scratch;
};

mlir::FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                           const LoweringOptions &options);

/// Of a kernel's entry point.
std::string entryNameOf(llvm::StringRef kernel);

} // namespace raddle
