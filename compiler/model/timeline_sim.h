// A discrete-event simulation of one CTA on one SM. Its actors run their traces in order, wait for
// each other at channels and barriers, and queue for the hardware units.
#pragma once

#include "compiler/model/costs.h"

namespace raddle {

struct Span {
  double begin = 0, end = 0;
  mlir::Operation *op = nullptr;
  Activity activity = Activity::Arithmetic;
  size_t actor = 0;
  std::optional<Unit> unit; ///< Set where it is the unit that is busy, on the actor's behalf.
};

struct SimResult {
  double cycles = 0;
  Demand done;
  bool isWhole = true; ///< Otherwise it stopped at the end of a path that isn't.
  std::vector<Span> spans;
  /// When the first actor to run each loop ended its iterations.
  llvm::MapVector<mlir::Operation *, std::vector<double>> iterationEnds;
};

/// An actor, and the events that it runs.
struct Track {
  Actor actor;
  std::shared_ptr<const Trace> trace;
};

/// The SM's share of memory moves `memoryRate` bytes a cycle.
SimResult simulate(llvm::ArrayRef<Track> tracks, const Costs &costs, double memoryRate);

} // namespace raddle
