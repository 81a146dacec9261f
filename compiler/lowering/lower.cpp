#include "compiler/lowering/lower.h"

#include "compiler/lowering/mma/tcgen05.h"
#include "compiler/lowering/mma/wgmma.h"

namespace raddle {

mlir::FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                           const LoweringOptions &options) {
  switch (target.mma.instruction) {
  case MmaInstruction::Wgmma:
    return wgmma::WgmmaLowering(kernel, target, options).run();
  case MmaInstruction::Tcgen05:
    return tcgen05::Tcgen05Lowering(kernel, target, options).run();
  }
  llvm_unreachable("an MMA instruction without a lowering");
}

} // namespace raddle
