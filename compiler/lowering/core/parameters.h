// The parameters of an entry point, which are added as its code asks for them.
#pragma once

#include "compiler/lowering/core/emitter.h"
#include "compiler/lowering/lower.h"
#include "dialects/tile/ops.h"
#include "runtime/plan.h"

#include <map>

namespace raddle::lowering {

/// The least multiple of `step` that is at least `value`.
runtime::Expr roundUp(const runtime::Expr &value, int64_t step);

class Parameters {
public:
  Parameters(Emitter &emitter, LLVM::LLVMFuncOp function, tile::KernelOp kernel,
             const LoweringOptions &options);

  /// `type` is i32, i64 or f32.
  Value value(const runtime::Expr &expr, Type type);
  /// The address of a tensor argument in global memory.
  Int address(unsigned argument);
  Int extent(unsigned argument, size_t axis);
  Int stride(unsigned argument, size_t axis);
  /// The address of the kernel's ticket counters.
  Int counters();

  /// What the counters and the kernel's scratch tensors take together.
  const runtime::Expr &workspaceBytes() const { return scratchEnd; }
  std::vector<runtime::ScratchTensor> scratchTensors() const;
  /// Whether a tensor that has a map isn't empty; null for an argument, whose guard says so.
  Value hasElements(unsigned argument);
  /// A generic pointer to the map.
  Value tensorMap(const runtime::TensorMapParameter &map);
  SmallVector<Value> tensorMaps();

  /// Gives the function its final type, and returns what the runtime must pass.
  std::vector<runtime::Parameter> finish();

private:
  Value find(const runtime::Parameter &parameter, Type type);

  Emitter &emitter;
  LLVM::LLVMFuncOp function;
  std::vector<runtime::Parameter> list;

  std::map<unsigned, runtime::ScratchTensor> scratch; ///< By argument.
  runtime::Expr scratchEnd, ownCounters;
};

} // namespace raddle::lowering
