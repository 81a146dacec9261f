// Warpgroup MMAs.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::wgmma {

/// Lowers each MMA to one commit group, and each wait to a count of the groups issued since.
class WgmmaLowering : public lowering::Lowering {
public:
  using Lowering::Lowering;

private:
  bool lowerTargetOp(mlir::Operation *op) override;
  void finishMmas(llvm::MutableArrayRef<mlir::Value> accumulators) override;
  void lowerMma(sched::MmaOp op);
  void lowerAwait(sched::AwaitOp op);

  /// The operand registers that each pending MMA still reads.
  llvm::DenseMap<mlir::Value, lowering::Registers> operandsInFlight;
};

} // namespace raddle::wgmma
