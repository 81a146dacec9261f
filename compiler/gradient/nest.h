// Questions about a block as a nest of ranges and loops.
#pragma once

#include "compiler/analysis/linear_form.h"
#include "compiler/gradient/builder.h"

namespace raddle::gradient {

/// The index of a parallel range or of a loop, which runs from 0 up to `count`.
struct Index {
  mlir::Value value, count;

  mlir::Operation *owner() const {
    return cast<mlir::BlockArgument>(value).getOwner()->getParentOp();
  }
  bool isParallel() const { return isa<tile::ParallelOp>(owner()); }
};

/// Those around `op`, from the outermost.
llvm::SmallVector<Index> indicesAround(mlir::Operation *op);
/// The outermost parallel op around `op`, or `op` itself.
tile::ParallelOp blockOf(mlir::Operation *op);
/// The innermost level of a block, which holds its work.
tile::ParallelOp itemOf(tile::ParallelOp block);

/// Whether `value` is computed from `source`, in one pass through the loops around it.
bool dependsOn(mlir::Value value, mlir::Value source, mlir::ValueRange barriers = {});

/// Whether two values of a block are computed alike. Unlike CSE, it sees past stores to other
/// tensors.
bool areEqual(mlir::Value a, mlir::Value b);

/// As LinearForm::of for a scalar, but it sees through `tile.freeze`.
LinearForm formOf(mlir::Value scalar);
/// A form that is at least 0 just where a comparison of integers gives `expected`.
std::optional<LinearForm> slackOf(mlir::Value test, bool expected);
/// `a - b`, if that is a constant.
std::optional<int64_t> distanceBetween(LinearForm a, const LinearForm &b);
/// Whether `a >= b` follows from the ranges of their terms.
bool isAtLeast(LinearForm a, const LinearForm &b);
/// The `extent` of a count that is `cdiv(extent, length)`, which may be the count itself.
std::optional<LinearForm> extentCutInto(mlir::Value count, int64_t length);

/// `scalar`, computed again at the builder's place if it isn't known there. Null if that would take
/// a loop, a branch, or memory that the kernel writes.
mlir::Value knownAt(TileBuilder &builder, mlir::Value scalar);

} // namespace raddle::gradient
