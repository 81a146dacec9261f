// A parsed kernel, as its caller sees it.
#pragma once

#include "dialects/tile/ops.h"
#include "runtime/signature.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::frontend {

/// What the kernel asks of its caller. Never fails for a kernel that `parseKernel` gave.
runtime::Signature signatureOf(tile::KernelOp kernel);

/// The one kernel in a module that `parseKernel` gave.
inline tile::KernelOp kernelOf(mlir::ModuleOp module) {
  return *module.getOps<tile::KernelOp>().begin();
}

} // namespace raddle::frontend
