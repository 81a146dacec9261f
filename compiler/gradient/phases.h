// What is done before and after the backward blocks are built, by the file that does it and in
// order.
#pragma once

#include "compiler/gradient/adjoints.h"

namespace raddle::gradient {

/// A scratch tensor that is too large to hold whole, and the axis to cut it along.
struct Oversized {
  mlir::Value tensor;
  int64_t axis;
};

// group_steps.cpp
void groupSteps(tile::KernelOp kernel);

// merge_adds.cpp
void mergeAdds(tile::ParallelOp block);

// narrow_tapes.cpp
void narrowTapes(tile::ParallelOp block, const Adjoints &adjoints);

// split_sweeps.cpp
void splitSweeps(tile::ParallelOp block);

// distribute.cpp
/// Replaces the block with several.
llvm::SmallVector<Oversized> distribute(tile::ParallelOp block, bool isDeterministic);

// settle_sums.cpp
void settleSums(tile::KernelOp kernel, const Adjoints &adjoints,
                llvm::ArrayRef<Oversized> oversized, bool isDeterministic);

// rounds.cpp
void cutIntoRounds(llvm::ArrayRef<Oversized> oversized);
/// Whether the rounds will each add a part of what `add` adds to an element.
bool isSummedOverRounds(mlir::Operation *add, llvm::ArrayRef<Oversized> oversized);

// regroup.cpp
void regroup(tile::ParallelOp block);

// fixed_point.cpp
void addInFixedPoint(tile::ParallelOp block);

} // namespace raddle::gradient
