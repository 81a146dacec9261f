// Small questions that several passes ask of the IR.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// The ops of one kind under `root`, inner before outer, safe to rewrite while going through them.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> found;
  root->walk([&](Op op) { found.push_back(op); });
  return found;
}

/// Whether `root` or any op inside it meets `predicate`.
bool containsOp(mlir::Operation *root, llvm::function_ref<bool(mlir::Operation *)> predicate);

template <typename... Ops>
bool contains(mlir::Operation *root) {
  return containsOp(root, llvm::IsaPred<Ops...>);
}

/// The use of `value`, if it has only one, in its own block.
mlir::OpOperand *soleUse(mlir::Value value);

/// The operand of a sum or a difference that is a product and shares its FMAs, or null.
mlir::OpOperand *fusedOperandOf(mlir::Operation *op);

/// Of a kernel whose work is mapped to CTAs.
sched::GridOp gridOf(tile::KernelOp kernel);

/// Null if the kernel has no such role.
sched::RoleOp roleOf(tile::KernelOp kernel, sched::RoleKind kind);
inline sched::RoleOp consumerOf(tile::KernelOp kernel) {
  return roleOf(kernel, sched::RoleKind::Consumer);
}

/// Whether any op under `root` is bound to that kind of role.
bool hasWorkFor(mlir::Operation *root, sched::RoleKind kind);

/// Whether `loop` is the work loop, or a loop around it.
inline bool isOverWorkItems(mlir::Operation *loop) { return contains<sched::WorkLoopOp>(loop); }

/// The ops that use a buffer or scratch memory, looking through transposed views.
llvm::SmallVector<mlir::Operation *> usersOfMemory(mlir::Value memory);

/// The first and the last op of `block` that is, or holds, one of `ops`.
std::pair<mlir::Operation *, mlir::Operation *> spanIn(mlir::Block &block,
                                                       llvm::ArrayRef<mlir::Operation *> ops);

/// Erases unused ops that have no effect, without folding any other.
void eraseDeadOps(mlir::Operation *root);

/// The innermost level of the kernel's one parallel block, which holds all its work.
tile::ParallelOp workOf(tile::KernelOp kernel);

/// Whether a level's counts are known only on the device.
bool isInnerLevel(tile::ParallelOp level);

/// Whether the CTAs of a cluster share their MMAs.
bool isPaired(tile::KernelOp kernel);

/// One acquire from each warp range or role that fills the channel.
llvm::SmallVector<sched::AcquireOp> fillersOf(sched::ChannelOp channel);

/// The most rings that any channel has.
int64_t ringsOf(tile::KernelOp kernel);

/// The producer's warps that aren't issuers, of which each ring has one.
int64_t loaderWarpsOf(tile::KernelOp kernel);

/// The most shared memory that mailboxes will take, once the roles are split.
int64_t mailboxBytesOf(tile::KernelOp kernel);

/// The columns of TMEM that a CTA allocates: a power of two, or none.
int64_t allocatedColumnsOf(tile::KernelOp kernel);

std::string nameOf(sched::WindowOp window);

/// Whether neighbours along some index of the parallel block compute `value` alike.
bool isSharedByWorkItems(mlir::Value value);

} // namespace raddle
