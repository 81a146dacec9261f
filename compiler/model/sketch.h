// Reads what the closed form needs off a kernel, as the passes go.
#pragma once

#include "compiler/analysis/access.h"
#include "compiler/model/closed_form.h"
#include "compiler/model/counts.h"

#include <deque>

namespace raddle {

/// See Sketch::crowding. Before the roles are made, it is on the low side.
double crowdingOf(tile::KernelOp kernel, const Target &target);

/// The places of the loops whose iterations overlap, and of those whose warpgroups alternate.
struct LoopSchedules {
  llvm::DenseSet<mlir::Location> overlapped, alternating;
};

class Sketcher {
public:
  Sketcher(tile::KernelOp kernel, const Target &target, const Card &card, Formula &formula);

  /// Before map-work, while the ranges and the loops are those of the source.
  void countWork(TensorClasses tensors);
  /// After map-work, which forms the clusters and keeps the ops.
  void countRequests();
  /// After expand-loops.
  Sketch<Symbol> finish(const LoopSchedules &schedules);

private:
  /// How often a block runs in a work item at each of the sampled places.
  using Runs = llvm::SmallVector<Symbol, 4>;

  void visit(mlir::Block &block, const Runs &runs, mlir::scf::ForOp loop);
  void addCosts(mlir::Operation *op, StretchCosts &costs) const;
  void addBytes(sched::GlobalAccess access, size_t stretch);
  Symbol spanInside(sched::WindowOp window, int64_t axis);

  struct Access {
    sched::GlobalAccess op;
    size_t stretch;
    Symbol bytes, outside, straddles;
  };

  tile::KernelOp kernel;
  const Target &target;
  const Card &card;
  Formula &formula;
  TensorClasses tensors;
  std::deque<Counts> places;

  Sketch<Symbol> sketch;
  std::vector<std::optional<mlir::Location>> loops; ///< One for each stretch.
  std::vector<Access> accesses;
};

} // namespace raddle
