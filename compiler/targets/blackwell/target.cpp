#include "compiler/targets/blackwell/target.h"

#include "compiler/targets/blackwell/tcgen05.h"
#include "compiler/targets/common/tensor_cores.h"

namespace raddle::blackwell {
namespace {

/// Each warp reaches 32 of tensor memory's 128 lanes, and moves 16 of them at a time.
sched::RegisterLayout fragment(int64_t columns, int64_t run = 2) {
  return lowering::fragment(columns, run, {4, 0, 32}, {2, 0, 16});
}

/// Every instruction takes 32 bytes of depth. The rates are the published ones, and the
/// latencies are Hopper's.
MmaAtom atom(int64_t elementBytes) {
  MmaAtom atom{.accumulator = fragment(16),
               .depth = 32 / elementBytes,
               .maxColumns = 256,
               .transposes = elementBytes < 4,
               .productsPerCycle = 16384 / elementBytes / 2};
  if (elementBytes < 4)
    atom.lhs = fragment(atom.depth, 4 / elementBytes);
  return atom;
}

class Blackwell : public Target {
public:
  Blackwell(llvm::StringRef chip, int64_t specialFunctionCycles) {
    name = chip;
    mmaLatency = 96;
    cyclesPerSpecialFunction = specialFunctionCycles;
    loadLatency = 2048;
    cacheBytesPerCycle = 40;
    tensorColumns = 512;
  }

  const MmaAtom *mmaAtom(mlir::Type operand) const override {
    if (operand.isBF16() || operand.isF16())
      return &sixteenBit;
    if (tile::isFp8(operand))
      return &fp8;
    if (operand.isSignlessInteger(8))
      return &packedFp4;
    return operand.isTF32() ? &tf32 : nullptr;
  }

  mlir::FailureOr<LoweredKernel> lower(tile::KernelOp kernel,
                                       const LoweringOptions &options) const override {
    return Tcgen05Lowering(kernel, *this, options).run();
  }

private:
  MmaAtom tf32 = atom(4), sixteenBit = atom(2), fp8 = atom(1), packedFp4 = atom(1);
};

} // namespace

const Target &sm100() {
  static const Blackwell target("sm_100a", 8);
  return target;
}

const Target &sm103() {
  static const Blackwell target("sm_103a", 4);
  return target;
}

} // namespace raddle::blackwell
