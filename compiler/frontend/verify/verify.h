// What a kernel must pass before it is compiled or interpreted, by the file that holds each check.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::frontend {

// dialect_text.cpp
/// Whether normalized text is in the tile dialect rather than the tile language.
bool isDialectText(llvm::StringRef text);
/// Refuses text that is nested too deeply or is too large once its aliases are written out, as a
/// diagnostic would write them. Throws SourceError.
void checkDialectLimits(llvm::StringRef text, mlir::Location file);

// subset.cpp
/// Refuses ops, types and attributes that the language has no counterpart for.
mlir::LogicalResult verifySubset(tile::KernelOp kernel);

// normalize.cpp
/// Checks the kernel's structure and its contract with the host. On success, all tile work, loads
/// and control flow stand in the innermost `tile.parallel` of some block.
mlir::LogicalResult normalizeKernel(tile::KernelOp kernel);

// rounds.cpp
/// Refuses runs that overlap, and a shape or a requirement that depends on a round.
mlir::LogicalResult verifyRounds(tile::KernelOp kernel);

// blocks.cpp
/// Drops the custom gradients in the kernel's body that only dimensions and scalar arguments lead
/// to. They reach no tensor, and the host may need their values.
void dropGradientsOfScalars(tile::KernelOp kernel);
/// Copies loads, tile ops and control flow from the kernel's body into the blocks that use them. If
/// a block's ranges use such ops, it is first wrapped in a block of one work item.
mlir::LogicalResult isolateBlocks(tile::KernelOp kernel);

// size_limits.cpp
/// Takes linear time, so it runs before the checks that take longer.
mlir::LogicalResult verifySize(tile::KernelOp kernel);
/// Code is unrolled over each thread's elements, so its size follows from that of all the tiles.
/// The interpreter has no such limit.
mlir::LogicalResult verifyCodeSize(tile::KernelOp kernel);

} // namespace raddle::frontend
