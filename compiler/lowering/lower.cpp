#include "compiler/lowering/lower.h"

#include "compiler/lowering/mma/tensor_cores.h"

namespace raddle {

mlir::FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                           const LoweringOptions &options) {
  switch (target.mma.instruction) {
  case MmaInstruction::Wgmma:
    return wgmma::lowerKernel(kernel, target, options);
  case MmaInstruction::Tcgen05:
    return tcgen05::lowerKernel(kernel, target, options);
  }
  llvm_unreachable("an MMA instruction without a lowering");
}

} // namespace raddle
