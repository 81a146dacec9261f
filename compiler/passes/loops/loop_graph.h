// The dependences among the ops of a loop, within an iteration and from one to later ones.
#pragma once

#include "compiler/model/resources.h"

namespace raddle {

/// `to` of iteration i + `distance` starts at least `latency` cycles after `from` of iteration i.
struct Dependence {
  mlir::Operation *from = nullptr, *to = nullptr;
  int64_t distance = 0;
  int64_t latency = 0;
  /// If false, it only keeps `from` out of too late a stage, and either op may run first.
  bool orders = true;
};

/// A slot of a ring that the producer fills, from its wait to its release.
struct Refill {
  mlir::Operation *wait = nullptr, *release = nullptr;
  int64_t bytes = 0;
  double iterations = 0; ///< That the ring's slots last for.
};

/// Its nodes are the ops of the body, each with all that its regions hold.
class LoopGraph {
public:
  LoopGraph(sched::AnyLoop loop, const Target &target);

  llvm::ArrayRef<mlir::Operation *> ops() const { return nodes; }
  llvm::ArrayRef<Dependence> edges() const { return dependences; }
  llvm::ArrayRef<Refill> refills() const { return loadedSlots; }
  /// How long an op keeps each unit busy.
  Cycles cyclesOf(mlir::Operation *op) const { return reservations.lookup(op); }

  /// The op of the body that makes `value`, and how many iterations earlier; null if none does.
  std::pair<mlir::Operation *, int64_t> makerOf(mlir::Value value) const;
  /// Whether the MMA only adds to its own result, and so may run on into the next iteration.
  bool accumulatesInPlace(sched::AwaitOp await) const;

private:
  void addOrderInIteration();
  void addCarriedValues();
  void addCarriedMemory();
  void addRings();
  void addReplies();
  void addIssuerOrder();
  /// Adds the edges that a use of `value` by `user` needs.
  void addUse(mlir::Value value, mlir::Operation *user);
  void keepTogether(mlir::Operation *first, mlir::Operation *second);

  mutable sched::AnyLoop loop;
  const Target &target;
  llvm::SmallVector<mlir::Operation *> nodes;
  llvm::SmallVector<Dependence> dependences;
  llvm::SmallVector<Refill> loadedSlots;
  llvm::DenseMap<mlir::Operation *, Cycles> reservations;
};

/// Whether `op` waits for other warps to compute something, rather than to load it.
bool awaitsReply(mlir::Operation *op);

/// Whether `op` hands other warps a tile, and not a bare signal.
bool commitsTile(mlir::Operation *op);

/// The wait whose MMA `mma` could accumulate onto while that still runs; else null.
sched::AwaitOp chainableWait(sched::MmaOp mma, mlir::Operation *maker);

} // namespace raddle
