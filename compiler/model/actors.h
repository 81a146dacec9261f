// The threads of a CTA, divided into those that move through a scheduled kernel together.
#pragma once

#include "compiler/model/activity.h"
#include "compiler/target/target.h"

namespace raddle {

/// A warpgroup of a role, an elected thread, or a whole warp range that elects none.
struct Actor {
  mlir::Operation *scope = nullptr; ///< Its role, or its warp range.
  int64_t replica = 0;
  /// Among the actors of its replica or warp range, which all take the same path.
  int64_t rank = 0;
  std::string name; ///< Such as "consumer 2" or "loader of k".
};

/// In the order of their warps.
std::vector<Actor> actorsOf(tile::KernelOp kernel);

/// How many actors share the work of `op`.
int64_t actorsAt(mlir::Operation *op);

/// Nothing for an op that takes no time to speak of.
std::optional<Activity> activityOf(mlir::Operation *op, const Target &target);

/// The activity with what it concerns, such as "wait for k" or "store c".
std::string describe(mlir::Operation *op, Activity activity);

} // namespace raddle
