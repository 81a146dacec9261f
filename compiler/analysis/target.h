// What the scheduler knows of a GPU.
#pragma once

#include "dialects/sched/register_layout.h"
#include "dialects/tile/ops.h"
#include "runtime/plan.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// One tensor-core instruction at its narrowest, with its tiles as one warpgroup holds them. Where
/// a last value digit runs along the rows, a second warpgroup can take it over.
struct MmaAtom {
  sched::RegisterLayout accumulator;
  /// Where the left operand may come from registers, their layout.
  std::optional<sched::RegisterLayout> lhs;
  int64_t depth = 0;
  int64_t maxColumns = 0;
  /// Whether an operand in shared memory may be contiguous along rows or columns, not only depth.
  bool transposes = false;
  int64_t productsPerCycle = 0;
  /// Where the accumulator is shorter than f32, the most products that it may be trusted to sum.
  std::optional<int64_t> promotionInterval;

  int64_t rows() const { return accumulator.shape()[0]; }
  int64_t columnStep() const { return accumulator.shape()[1]; }
};

/// What the copy engine can address.
struct BulkCopyLimits {
  int64_t rank = 5;
  int64_t boxExtent = 256;
  int64_t alignmentBytes = 16;
  int64_t sharedAlignmentBytes = 128; ///< Of a box's place in shared memory.
};

/// A kernel in the LLVM and NVVM dialects, and how to launch it.
struct LoweredKernel {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  runtime::LaunchStep launch;
  runtime::Expr workspaceBytes;
  std::vector<runtime::ScratchTensor> scratch;
};

struct LoweringOptions {
  llvm::ArrayRef<runtime::TensorClass> tensors;
  bool debugBarriers = false;
};

class Target {
public:
  virtual ~Target() = default;

  /// The instruction that multiplies operands of this type, or null. Bytes are pairs of e2m1.
  virtual const MmaAtom *mmaAtom(mlir::Type operand) const = 0;
  virtual mlir::FailureOr<LoweredKernel> lower(tile::KernelOp kernel,
                                               const LoweringOptions &options) const = 0;

  bool hasTensorMemory() const { return tensorColumns > 0; }

  // What has a value here is the same on every target so far.
  llvm::StringRef name;
  int64_t sharedBytes = 232448; ///< For one block.
  int64_t registerFile = 65536;
  int64_t maxRegisters = 255; ///< For one thread.
  int64_t minRegisters = 24;  ///< That a role can shrink to.
  int64_t registerStep = 8;
  int64_t mmaLatency = 0;               ///< From an MMA's last cycle to its result.
  int64_t cyclesPerSpecialFunction = 8; ///< For one instruction of a warp.
  int64_t loadLatency = 0;              ///< Of a bulk copy that misses the cache, in cycles.
  int64_t cacheBytesPerCycle = 0;       ///< That each SM can draw while all do.
  int64_t tensorColumns = 0;            ///< Of tensor memory. Without any, sums are in registers.
  BulkCopyLimits bulkCopy;
};

} // namespace raddle
