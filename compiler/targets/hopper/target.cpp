#include "compiler/targets/hopper/target.h"

#include "compiler/targets/common/tensor_cores.h"
#include "compiler/targets/hopper/wgmma.h"

namespace raddle::hopper {
namespace {

/// Each warp holds 16 of 64 rows.
sched::RegisterLayout fragment(int64_t columns, int64_t run = 2) {
  return lowering::fragment(columns, run, {4, 0, 16});
}

class Hopper : public Target {
public:
  Hopper() {
    name = "sm_90a";
    mmaLatency = 96;
    loadLatency = 2048;
    cacheBytesPerCycle = 40;
  }

  const MmaAtom *mmaAtom(mlir::Type operand) const override {
    if (operand.isBF16() || operand.isF16())
      return &sixteenBit;
    if (tile::isFp8(operand))
      return &fp8;
    return operand.isTF32() ? &tf32 : nullptr;
  }

  mlir::FailureOr<LoweredKernel> lower(tile::KernelOp kernel,
                                       const LoweringOptions &options) const override {
    return WgmmaLowering(kernel, *this, options).run();
  }

private:
  MmaAtom sixteenBit{.accumulator = fragment(8),
                     .lhs = fragment(16),
                     .depth = 16,
                     .maxColumns = 256,
                     .transposes = true,
                     .productsPerCycle = 2048};
  /// Its accumulator keeps about 14 bits.
  MmaAtom fp8{.accumulator = fragment(8),
              .lhs = fragment(32, 4),
              .depth = 32,
              .maxColumns = 256,
              .productsPerCycle = 4096,
              .promotionInterval = 256};
  MmaAtom tf32{.accumulator = fragment(8), .depth = 8, .maxColumns = 256, .productsPerCycle = 1024};
};

} // namespace

const Target &target() {
  static const Hopper hopper;
  return hopper;
}

} // namespace raddle::hopper
