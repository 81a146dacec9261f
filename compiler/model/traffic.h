// The bytes that loads and stores move, through the cache and past it.
#pragma once

#include "compiler/model/scalar_tracer.h"

namespace raddle {

/// How often the actors of a CTA, or of a launch, run each op between them.
using Runs = llvm::MapVector<mlir::Operation *, double>;

/// Of one run of an access, by all the actors that share it.
struct Traffic {
  double bytes = 0;
  /// What the SM asks the cache for: less under multicast, and more where rows straddle lines.
  double requestedBytes = 0;
  double straddle = 1;  ///< The lines that a row touches, over those that it would fill.
  double missShare = 1; ///< Of the bytes, what comes from memory or ends there.
};

/// The `together` CTAs that start together share what they load. Between one wave of work and
/// the next, the cache keeps only small tensors.
llvm::DenseMap<mlir::Operation *, Traffic> trafficOf(tile::KernelOp kernel, ScalarTracer &tracer,
                                                     const Card &card, const Runs &launch,
                                                     int64_t together);

} // namespace raddle
