// What ops do to memory, read from their declared effects, and the order that follows from it.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

struct MemoryAccess {
  mlir::SideEffects::Resource *resource = nullptr;
  /// What may alias nothing else: a tensor argument, an allocation, a slot, or a channel's cursor.
  mlir::Value memory;
  bool writes = false;
  bool isAtomic = false;

  bool isGlobal() const { return llvm::isa<tile::GlobalResource>(resource); }
  bool isShared() const { return llvm::isa<sched::SmemResource>(resource); }
  bool conflictsWith(const MemoryAccess &other) const {
    return memory == other.memory && (writes || other.writes) && !(isAtomic && other.isAtomic);
  }
};

/// Those of `op` itself, not of its regions. An MMA reads until it is awaited, so a wait has the
/// accesses of its MMA.
llvm::SmallVector<MemoryAccess, 2> accessesOf(mlir::Operation *op);

bool writesGlobalMemory(mlir::Operation *op);
bool writesSharedMemory(mlir::Operation *op);

/// Whether `op` itself touches memory that an earlier launch may still be using.
bool needsPredecessor(mlir::Operation *op);

/// Whether all that `scope` does in its first work item can run under the launch before.
bool startsUnderPredecessor(mlir::Operation *scope);

/// Whether the parallel block writes the window's tensor.
bool isWritable(sched::WindowOp window);

/// Whether `op` needs anything that is read from where the work item may write. If so, no other
/// role can run it ahead of the consumers.
bool dependsOnWrites(mlir::Operation *op);
/// Likewise, for a load that a copy replaces for all its users. Writes that wait for it don't
/// count.
bool followsWrites(mlir::Operation *load);
/// Likewise, for the conditions and the bounds of the loops around `op` alone.
bool isControlledByWrites(mlir::Operation *op);

/// Whether another thread of the same work item may touch the elements that `access` does, with one
/// of the two writing. Atomic adds need no order among themselves.
bool needsOrdering(sched::GlobalAccess access);

/// Whether `op`, or one inside it, shares memory with other threads, and so must not move across a
/// barrier of its block.
bool isOrderedByBarriers(mlir::Operation *op);

/// Whether `op` moves its end of a channel on to the next slot.
bool takesSlot(mlir::Operation *op);

/// The wait for an MMA's result, or null.
mlir::Operation *awaitOf(mlir::Value pending);

/// Whether the consumers run the loads of `loop` too, for want of a producer.
bool loadsForItself(sched::AnyLoop loop);

/// The operands of `op`, and the values from outside that its regions use.
llvm::SetVector<mlir::Value> inputsOf(mlir::Operation *op);

/// Whether `op` is a loop or a branch that waits or multiplies, or a `send`. Nothing moves across
/// one.
bool isFence(mlir::Operation *op);

/// Whether two ops must keep their order because of memory or a barrier, whichever iterations they
/// are of.
bool conflictAcrossIterations(mlir::Operation *first, mlir::Operation *second);

/// The order that consecutive ops must keep: that of values, of conflicting accesses, of barriers,
/// and of each channel's protocol. An op counts with all that its regions hold.
class DependenceGraph {
public:
  explicit DependenceGraph(llvm::ArrayRef<mlir::Operation *> ops);
  /// A graph without edges.
  static DependenceGraph unordered(llvm::ArrayRef<mlir::Operation *> ops);

  /// The ops that must come directly before `op`.
  llvm::ArrayRef<mlir::Operation *> predecessorsOf(mlir::Operation *op) const {
    return predecessors.at(op).getArrayRef();
  }
  /// Does nothing unless `earlier` is one of the graph's ops.
  void addEdge(mlir::Operation *earlier, mlir::Operation *later);

private:
  void addChannelEdges(mlir::Operation *op);
  void addBarrierEdges(mlir::Operation *op);
  void addFenceEdges(mlir::Operation *op);
  void addMemoryEdges(mlir::Operation *op);

  llvm::DenseMap<mlir::Operation *, llvm::SmallSetVector<mlir::Operation *, 4>> predecessors;

  // What has been seen so far, while the graph is built.
  mlir::Operation *lastBarrier = nullptr, *lastFence = nullptr;
  llvm::SmallVector<mlir::Operation *> sinceBarrier, sinceFence, guarded;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<std::pair<mlir::Operation *, MemoryAccess>>>
      sinceWrite;
};

} // namespace raddle
