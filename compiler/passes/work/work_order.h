// The order in which CTAs take work items.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

/// Axes are positions among a parallel block's indices.
struct WorkOrder {
  llvm::SmallVector<unsigned> axes; ///< The fastest first.

  /// Where above 1, the fastest axis is cut into bands this wide, and the second runs through a
  /// band before the next begins. The items in flight then cover a square rather than a strip.
  /// Where nearly all are in flight at once, the bands are narrower, and each GPC gets a square.
  int64_t band = 1;

  /// Where set, items grow longer (+1) or shorter (−1) along the fastest axis.
  int trend = 0;

  /// Whether CTAs may draw their items at run time, and whether a pin says that they always do
  /// where the launch has a workspace.
  bool isTicketed = false, alwaysDraws = false;
  /// The loop whose trips grow, or else the first that streams tiles.
  mlir::scf::ForOp mainLoop;
  int64_t bytesPerTrip = 0; ///< That it keeps in the cache for its neighbours.
  int64_t cyclesPerTrip = 0;
  /// Neighbours along the fastest axis form clusters of this size, and share `multicast` copies.
  int64_t cluster = 1;
  llvm::SmallVector<sched::CopyOp> multicast;
};

/// Puts items that load the same tiles side by side, so that they meet in the cache or a cluster.
mlir::FailureOr<WorkOrder> chooseWorkOrder(tile::ParallelOp work, const PassContext &context);

} // namespace raddle
