// Into how many parts a launch splits a loop. The host works it out from the sizes.
#pragma once

#include "compiler/passes/scalar_builder.h"
#include "compiler/target/heuristics.h"

namespace raddle {

struct SplitCosts {
  static constexpr int64_t even = 16;

  mlir::Value items, trips, bytesPerTrip; ///< The trips are the longest item's.
  mlir::Value evenness;                   ///< The shortest item's share of them, up to `even`.
  int64_t keptBytes = 0;                  ///< That a part stores, and the join loads.
  int64_t leastTrips = 1;                 ///< Of a part.
};

/// Compares no split with those that fill `ctas` once, twice and so on.
mlir::Value fastestPartCount(const SplitCosts &costs, int64_t ctas, const Heuristics &tuned,
                             ScalarBuilder &scalars);

} // namespace raddle
