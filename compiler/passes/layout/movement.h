// Finds the cheapest way to rearrange tiles in registers, from their layouts alone.
#pragma once

#include "dialects/sched/ops.h"

#include <variant>

namespace raddle {

/// Puts a tile's element at `start + strides · coordinate` of an imagined array.
struct Placement {
  mlir::RankedTensorType tile;
  llvm::SmallVector<int64_t> strides;
  int64_t start = 0;

  static Placement rowMajor(mlir::RankedTensorType tile);
};

/// Any rearrangement: the sources are put in an array, and the result is taken from it.
struct Movement {
  llvm::SmallVector<Placement, 2> sources;
  Placement result;

  static Movement conversion(mlir::RankedTensorType from, mlir::RankedTensorType to) {
    return {{Placement::rowMajor(from)}, Placement::rowMajor(to)};
  }
};

/// Every thread holds what it needs: value i of the result is value `picks[i]` of the sources.
/// Where values are narrower than a register, packing them anew may take byte permutations.
struct Reinterpretation {
  llvm::SmallVector<int32_t> picks;
};

/// The array is real, in shared memory.
struct SharedExchange {
  int64_t bytes = 0;
};

// NOLINTNEXTLINE(bugprone-exception-escape): the variant is never without a value.
struct MovementPlan {
  std::variant<Reinterpretation, sched::LaneProgram, SharedExchange> means;
  int64_t cycles = 0; ///< Issue slots of each warp.

  /// What it takes, as in "8 shuffles and 16 byte permutations".
  std::string describe() const;
};

MovementPlan planMovement(const Movement &movement);

} // namespace raddle
