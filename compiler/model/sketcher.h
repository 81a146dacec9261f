// Reads what the closed form needs off a kernel, as the passes go.
#pragma once

#include "compiler/analysis/access.h"
#include "compiler/model/counts.h"
#include "compiler/model/sketch.h"
#include "compiler/target/card.h"

#include <deque>

namespace raddle {

/// See Sketch::crowding. Before the roles are made, it is on the low side.
double crowdingOf(tile::KernelOp kernel, const Target &target);

/// The places of the loops whose iterations overlap, and of those whose warpgroups alternate.
struct LoopSchedules {
  llvm::DenseSet<mlir::Location> overlapped, interleaved, alternating;
};

class Sketcher {
public:
  Sketcher(tile::KernelOp kernel, const Target &target, const Card &card, Formula &formula);

  /// Before map-work, while the ranges and the loops are those of the source.
  void countWork(TensorClasses tensors);
  /// Likewise. `axes` and `band` are those of the work's order.
  void countSharers(llvm::ArrayRef<unsigned> axes, int64_t band, int64_t cluster);
  /// After map-work, which keeps the ops.
  void countRequests();
  /// After expand-loops.
  Sketch<Symbol> finish(const LoopSchedules &schedules);

private:
  /// How often a block runs in a work item at each of the sampled places.
  using Runs = llvm::SmallVector<Symbol, 4>;

  void visit(mlir::Block &block, const Runs &runs, mlir::scf::ForOp loop);
  void addCosts(mlir::Operation *op, StretchCosts &costs) const;
  void addBytes(sched::GlobalAccess access, size_t stretch);
  Symbol bytesIn(mlir::Value tensor);
  Symbol copiedBytesOf(sched::CopyOp copy);
  double spanOf(sched::WindowOp window, int64_t axis) const;
  Symbol spanInside(sched::WindowOp window, int64_t axis);
  Symbol straddlingShare(sched::WindowOp window, int64_t pieceBytes);

  struct Access {
    sched::GlobalAccess op;
    size_t stretch;
    Symbol pieces; ///< Of one run.
  };

  tile::KernelOp kernel;
  const Target &target;
  const Card &card;
  Formula &formula;
  TensorClasses tensors;
  std::deque<Counts> places;

  Sketch<Symbol> sketch;
  std::vector<std::optional<mlir::Location>> loops; ///< One for each stretch.
  std::vector<Access> accesses;                     ///< One for each stream.
};

} // namespace raddle
