// Lowers a scheduled kernel to the LLVM and NVVM dialects.
#pragma once

#include "compiler/target/target.h"
#include "runtime/plan.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

struct LoweringOptions {
  llvm::ArrayRef<runtime::TensorClass> tensors;
  bool debugBarriers = false;
};

/// The code, and how to launch it.
struct LoweredKernel {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  runtime::LaunchStep launch;
  runtime::Expr workspaceBytes;
  std::vector<runtime::ScratchTensor> scratch;
};

mlir::FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                           const LoweringOptions &options);

} // namespace raddle
