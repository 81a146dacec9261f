// How a CTA's registers are shared among its roles.
#pragma once

#include "compiler/target/target.h"

namespace raddle {

/// Divides `pool`, the registers of one thread from each of `warpgroups`, equally.
inline int64_t shareOf(const Target &target, int64_t pool, int64_t warpgroups) {
  int64_t share = pool / warpgroups;
  return std::min(target.maxRegisters, share - share % target.registerStep);
}

/// Each thread's share when all of a CTA's warpgroups share alike, as they do at its start.
inline int64_t evenRegisters(const Target &target, int64_t warpgroups) {
  return shareOf(target, target.registerFile / sched::warpgroupSize, warpgroups);
}

/// The most that a thread of `consumers` warpgroups can spend on tiles.
inline int64_t tileRegisters(const Target &target, int64_t consumers, bool hasProducer) {
  int64_t pool = evenRegisters(target, consumers + 1) * (consumers + 1);
  return (hasProducer ? shareOf(target, pool - target.minRegisters, consumers)
                      : evenRegisters(target, consumers)) -
         target.heuristics.scalarRegisters;
}

} // namespace raddle
