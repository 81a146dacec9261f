#include "compiler/passes/tile/count_parts.h"

using namespace mlir;

namespace raddle {

Value fastestPartCount(const SplitCosts &costs, int64_t ctas, const Heuristics &tuned,
                       ScalarBuilder &scalars) {
  // Time is counted in the KiB that an SM loads meanwhile. The limits keep it from overflowing.
  constexpr int64_t unit = 1 << 10, mostTrips = 1 << 20;
  Value trips = scalars.min(costs.trips, mostTrips);
  Value perTrip = scalars.clamp(scalars.div(costs.bytesPerTrip, unit), 1, unit);
  Value items = scalars.min(costs.items, ctas * tuned.mostSplitRounds);
  Value leastRounds = scalars.ceilDiv(items, ctas);

  // A host expression can't pick a minimum's argument, so each count rides as the last digit of its
  // time, and the least of these numbers holds the best count.
  int64_t radix = tuned.mostParts + 1;
  auto timeAndCount = [&](Value rounds, Value count, int64_t perItem, int64_t once) {
    Value longest = scalars.add(scalars.div(scalars.sub(trips, 1), count), 1);
    // A CTA takes long items and short ones in turn.
    Value lacking =
        scalars.mul(scalars.div(rounds, 2), scalars.sub(SplitCosts::even, costs.evenness));
    Value loops = scalars.mul(scalars.mul(longest, perTrip),
                              scalars.sub(scalars.mul(rounds, SplitCosts::even), lacking));
    Value time = scalars.add(scalars.div(loops, SplitCosts::even),
                             scalars.add(scalars.mul(rounds, perItem / unit), once / unit));
    return scalars.add(scalars.mul(time, radix), count);
  };
  Value best = timeAndCount(leastRounds, scalars.get(1), tuned.itemStartBytes, 0);
  Value most = scalars.clamp(scalars.div(trips, costs.leastTrips), 1, tuned.mostParts);
  for (int64_t rounds : llvm::seq_inclusive<int64_t>(1, tuned.mostSplitRounds)) {
    Value count = scalars.clamp(scalars.div(rounds * ctas, items), 1, most);
    best = scalars.min(best, timeAndCount(scalars.max(leastRounds, rounds), count,
                                          tuned.itemStartBytes + 2 * costs.keptBytes,
                                          tuned.joinStartBytes));
  }
  return scalars.clamp(scalars.mod(best, radix), 1, tuned.mostParts);
}

} // namespace raddle
