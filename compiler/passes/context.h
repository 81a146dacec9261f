// What every pass is given. All of it is read from the kernel's attributes, so the IR before a pass
// is enough to run that pass again.
#pragma once

#include "compiler/passes/remarks.h"
#include "compiler/target/target.h"
#include "runtime/plan.h"

namespace raddle {

struct PassContext {
  const Target &target;
  Knobs knobs;
  /// What may be assumed of each argument's memory.
  std::vector<runtime::TensorClass> tensors;
  /// In an earlier attempt. The producer then gets as few registers as it can have, or more if it
  /// had those; a kernel without one gets any count; and a split loop nest keeps fewer scalars.
  bool hasSpilled = false;
};

/// What the driver sets after ptxas has run out of registers: the names of those blocks' kernels.
constexpr llvm::StringLiteral spilledFallback = "sched.spilled";
constexpr llvm::StringLiteral noOverlapFallback = "sched.no_overlap";

/// How many CTAs of a kernel without a producer or MMAs are meant to share an SM.
constexpr llvm::StringLiteral residentCtasAttribute = "sched.resident_ctas";

/// The positions of the arguments whose alignment the kernel must not rely on.
constexpr llvm::StringLiteral byElementAttribute = "sched.by_element";
bool isAccessedByElement(tile::KernelOp kernel, size_t position);
runtime::TensorClass withoutAlignment(runtime::TensorClass tensor);

/// On a parallel block that joins the parts of the one before it, and then on its kernel.
constexpr llvm::StringLiteral joinAttribute = "sched.join";

/// The knobs of one block of a kernel that still has all of them. The caller's pins bind only the
/// first.
mlir::FailureOr<Knobs> knobsOf(tile::ParallelOp block);

/// Sets `sched.target`, `sched.pins` and `sched.tensors`. `pins` override the kernel's own. Tensors
/// beyond `tensors` are row-major, and as aligned as their static extents allow.
void configure(tile::KernelOp kernel, llvm::StringRef target, const Pins &pins,
               llvm::ArrayRef<runtime::TensorClass> tensors = {});
/// Of a configured kernel's arguments, with the scratch tensors that passes have added.
std::vector<runtime::TensorClass> tensorClassesOf(tile::KernelOp kernel);
void setTensorClasses(tile::KernelOp kernel, llvm::ArrayRef<runtime::TensorClass> tensors);

bool isConfigured(tile::KernelOp kernel);

mlir::FailureOr<PassContext> contextOf(tile::KernelOp kernel);

} // namespace raddle
