// Finds the sums that can stay in TMEM from one MMA to the next.
#pragma once

#include "compiler/target/target.h"

#include <variant>

namespace raddle {

/// Every row of the sum is multiplied by one factor, on its way to the next MMA.
struct Rescaling {
  mlir::arith::MulFOp product;
  unsigned factorOperand; ///< The broadcast of a scalar, or of a tile of one column.
};

/// The sum becomes a value that a loop carries, and later the loop's result.
struct LoopEntry {
  mlir::OpOperand *init;
};
struct LoopExit {
  mlir::OpOperand *init;
};

/// A sum that nothing reads between its first step and its last, which are in one block.
struct ResidentSum {
  llvm::SmallVector<std::variant<sched::MmaOp, Rescaling, LoopEntry, LoopExit>> steps;
  sched::MmaOp firstMma;
  /// Holds what the first step adds to, if anything. The MMAs start from zero without it.
  mlir::OpOperand *start = nullptr;
  mlir::Value end;
};

/// Each MMA of `role` is in one of the sums, which are in the order of their first steps.
llvm::SmallVector<ResidentSum, 0> findResidentSums(sched::RoleOp role, const Target &target);

} // namespace raddle
