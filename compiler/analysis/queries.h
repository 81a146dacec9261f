// Small questions that several passes ask of the IR.
#pragma once

#include "dialects/sched/ops.h"

#include "mlir/IR/Iterators.h"

namespace raddle {

/// The ops of one kind under `root`, inner before outer, safe to rewrite while going through them.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> found;
  root->walk([&](Op op) { found.push_back(op); });
  return found;
}

template <typename... Ops>
bool contains(mlir::Operation *root) {
  return root
      ->walk([](mlir::Operation *op) {
        return llvm::isa<Ops...>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// The use of `value`, if it has only one, in its own block.
inline mlir::OpOperand *soleUse(mlir::Value value) {
  bool isSole = value.hasOneUse() && value.user_begin()->getBlock() == value.getParentBlock();
  return isSole ? &*value.use_begin() : nullptr;
}

/// Of a kernel whose work is mapped to blocks.
inline sched::GridOp gridOf(tile::KernelOp kernel) {
  return *kernel.getOps<sched::GridOp>().begin();
}

/// The role that computes. It is the last; those that serve it come before.
inline sched::RoleOp consumerOf(tile::KernelOp kernel) {
  return llvm::to_vector(kernel.getOps<sched::RoleOp>()).back();
}

/// The ops that use a buffer or scratch memory, looking through transposed views.
inline llvm::SmallVector<mlir::Operation *> usersOfMemory(mlir::Value memory) {
  llvm::SmallVector<mlir::Operation *> users;
  for (mlir::Operation *user : memory.getUsers()) {
    if (llvm::isa<sched::TransposeOp>(user))
      users.append(usersOfMemory(user->getResult(0)));
    else
      users.push_back(user);
  }
  return users;
}

/// The first and the last op of `block` that is, or holds, one of `ops`.
inline std::pair<mlir::Operation *, mlir::Operation *>
spanIn(mlir::Block &block, llvm::ArrayRef<mlir::Operation *> ops) {
  auto ancestors = llvm::map_to_vector(
      ops, [&](mlir::Operation *op) { return block.findAncestorOpInBlock(*op); });
  auto [first, last] = std::ranges::minmax(ancestors, [](mlir::Operation *a, mlir::Operation *b) {
    return a != b && a->isBeforeInBlock(b);
  });
  return {first, last};
}

/// Erases unused ops that have no effect, without folding any other.
inline void eraseDeadOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

/// The innermost level of the kernel's one parallel block, which holds all its work.
inline tile::ParallelOp workOf(tile::KernelOp kernel) {
  return collect<tile::ParallelOp>(kernel).front();
}

/// Whether a level's counts are known only on the device.
inline bool isInnerLevel(tile::ParallelOp level) {
  return llvm::isa<tile::ParallelOp>(level->getParentOp());
}

/// Whether the blocks of a cluster share their MMAs.
inline bool isPaired(tile::KernelOp kernel) {
  return llvm::any_of(collect<sched::TensorMmaOp>(kernel),
                      [](sched::TensorMmaOp mma) { return mma.getPaired(); });
}

/// How many parts of the consumers have channels of their own.
inline int64_t partsOf(tile::KernelOp kernel) {
  int64_t parts = 1;
  for (sched::ChannelOp channel : kernel.getOps<sched::ChannelOp>())
    parts = std::max<int64_t>(parts, channel.getParts());
  return parts;
}

/// The columns of tensor memory that a block allocates: a power of two, or none.
inline int64_t allocatedColumnsOf(tile::KernelOp kernel) {
  constexpr int64_t leastAllocation = 32;
  int64_t used = 0;
  for (sched::ChannelOp channel : kernel.getOps<sched::ChannelOp>())
    used = std::max<int64_t>(used, channel.getFirstColumn().value_or(0) +
                                       channel.getStages() * channel.getSlotColumns());
  return used == 0 ? 0 : llvm::PowerOf2Ceil(std::max(used, leastAllocation));
}

inline std::string nameOf(sched::WindowOp window) {
  return window->getParentOfType<tile::KernelOp>().getArgumentName(window.getArgument()).str();
}

} // namespace raddle
