// The resource model: registers, and cycles on each unit.
#pragma once

#include "compiler/target/target.h"

#include "mlir/IR/Block.h"

namespace raddle {

/// Whether a tile is made from indices and scalars alone, a value at a time as its one user needs.
bool isMadeOnDemand(mlir::Value tile);

/// Whether a tile is a wider cast of another, a value at a time as its one user needs.
bool isWidenedOnDemand(mlir::Value tile);

/// The most registers that each of `threads` threads spends on tiles at any point of `block`.
/// Tiles that have no layout yet are taken to spread evenly.
int64_t peakRegisters(mlir::Block &block, int64_t threads);

/// Likewise, where each run of elementwise ops goes value by value, and so holds only the tiles
/// that enter and leave it.
int64_t peakRegistersFused(mlir::Block &block, int64_t threads);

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

/// Whether a CTA of `warpgroups` starts with all the registers, and moves the producer's to
/// consumers whose tiles take `need`.
inline bool tradesRegisters(const Target &target, int64_t warpgroups, int64_t need) {
  int64_t even = evenRegisters(target, warpgroups);
  return even < target.maxRegisters && need + target.heuristics.slackToKeep.value_or(even) >= even;
}

/// How long one warpgroup keeps each unit busy.
struct Cycles {
  int64_t tensor = 0;
  int64_t alu = 0; ///< Issue slots, which every instruction takes.
  int64_t sfu = 0;

  /// What the warps themselves spend; the tensor cores work meanwhile.
  int64_t vector() const { return std::max(alu, sfu); }
};

Cycles cyclesOf(mlir::Operation *op, const Target &target);
Cycles cyclesOf(mlir::Block &block, const Target &target);

} // namespace raddle
