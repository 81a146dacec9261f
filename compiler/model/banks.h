// Bank conflicts in shared memory, from the address that each lane names.
#pragma once

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>
#include <optional>

namespace mlir {
class Operation;
} // namespace mlir

namespace raddle {

/// Shared memory serves one word from each of its 32 banks in a pass, which takes a cycle.
struct BankUse {
  int64_t passes = 0;
  int64_t leastPasses = 0; ///< What the same instructions would take with no conflict.
  int64_t ways = 0;        ///< The most words that one pass wanted of one bank.

  void add(const BankUse &more, int64_t times = 1);
};

/// One instruction, in which each of `threads` threads moves `bytes` at its address, if it has one.
BankUse bankUseOf(int64_t threads, int64_t bytes,
                  llvm::function_ref<std::optional<int64_t>(int64_t thread)> address);

/// What all the threads that run `op` ask of shared memory. MMAs and TMA copies count for nothing.
BankUse bankUseOf(mlir::Operation *op);

} // namespace raddle
