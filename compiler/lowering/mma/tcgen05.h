// TMEM, and the MMAs that one thread issues into it.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::tcgen05 {

/// ".cta_group::1", or 2 in a pair of CTAs. Every instruction of a kernel names the same.
std::string ctaGroup(const lowering::Lowering &lowering);

/// The channel whose slot holds `columns`.
inline sched::ChannelOp channelHolding(mlir::Value columns) {
  return sched::channelOf(columns.getDefiningOp());
}

/// The bands of `columns` that this thread's ring works on: the first, and how many.
std::pair<lowering::Int, int64_t> ownBands(lowering::Lowering &lowering, mlir::Value columns);

// copy/tmem.cpp
void lower(lowering::Lowering &lowering, sched::TmemLoadOp op);
void lower(lowering::Lowering &lowering, sched::TmemStoreOp op);
void lower(lowering::Lowering &lowering, sched::RescaleOp op);

// tcgen05_mma.cpp
void lower(lowering::Lowering &lowering, sched::TmemMmaOp op);

/// What an instruction descriptor says of one MMA. Its sum is f32.
struct InstructionShape {
  mlir::Type lhs, rhs;
  mlir::Type scale; ///< Null without block scales.
  int64_t rows = 0, columns = 0;
  bool transposesLhs = false, transposesRhs = false;
  int64_t firstScale = 0; ///< Within its column of four.
};
uint32_t instructionDescriptor(const InstructionShape &shape);

} // namespace raddle::tcgen05
