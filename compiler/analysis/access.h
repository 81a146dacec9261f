// How a window meets its tensor's memory.
#pragma once

#include "compiler/target/target.h"
#include "runtime/plan.h"

namespace raddle {

using TensorClasses = llvm::ArrayRef<runtime::TensorClass>;

/// The least that one access moves to or from global memory.
constexpr int64_t sectorBytes = 32;

/// The axis of the window's tile along which elements are neighbours in memory, if any.
std::optional<int> contiguousAxis(sched::WindowOp window, TensorClasses tensors);

/// The most elements, up to `limit`, that one aligned access can move along the contiguous axis,
/// such that each access is wholly inside or wholly outside.
int64_t vectorLength(sched::WindowOp window, TensorClasses tensors, int64_t limit);

/// Likewise for a store, which may run on into the padding of a scratch tensor's rows.
int64_t storedVectorLength(sched::WindowOp window, TensorClasses tensors, int64_t limit);

/// Whether a store may write all of the 16 bytes that a row of the window's tensor ends in.
bool takesWholeVectors(sched::WindowOp window, TensorClasses tensors);

/// How many of a thread's values at a time are neighbours in a buffer too.
int64_t runLength(mlir::RankedTensorType tile, const sched::SharedLayout &buffer);

/// Whether a tile is whole matrix fragments, which move to and from a buffer four at a time.
bool movesAsMatrices(mlir::RankedTensorType tile, const sched::SharedLayout &buffer);

/// Likewise for narrow elements, of which each lane holds a word of every such matrix.
bool movesAsWords(mlir::RankedTensorType tile, const sched::SharedLayout &buffer);

/// Whether the tile ends where its tensor does along `axis`, so that its padding is outside.
bool endsWithTensor(sched::WindowOp window, int axis);

/// The most bytes, up to 16, that a tensor's rows are known to start and to end at multiples of.
int64_t wholeVectorBytes(runtime::TensorClass tensor);

/// Whether a tile serves only as an operand of dots; with `orMasked`, also through a `where`.
bool isOnlyMultiplied(mlir::Value tile, bool orMasked = false);

/// Whether `tile` is made inside a loop, from loads and not from any product.
bool isDecoded(mlir::Value tile);

/// The loads whose rows make up a matrix, from the top; none if it is anything else.
llvm::SmallVector<sched::LoadOp> stackedLoads(mlir::Value tile);

/// Whether `window` is one of several whose rows fill `buffer`.
bool isPartOf(sched::WindowOp window, sched::BufferType buffer);

/// How many rows of its buffer a TMA copy of `window` fills.
int64_t copiedRows(sched::WindowOp window, sched::BufferType buffer);
int64_t copiedBytes(sched::CopyOp copy);

/// On a parallel block, and then on its kernel: pairs of an argument and one of its axes, past
/// whose end the loads may give anything.
constexpr llvm::StringLiteral unusedRowsAttribute = "sched.unused_rows";

/// Whether TMA leaves the buffer's rows past the tensor's end as they are, and counts no bytes for
/// them.
bool skipsOutsideRows(sched::CopyOp copy);
/// Likewise for the slabs that lie wholly past the end of its rows.
bool skipsOutsideSlabs(sched::CopyOp copy);

/// How many elements each load of a copy by threads moves.
int64_t vectorLength(sched::CopyOp copy, TensorClasses tensors);

/// Whether a tile's transpose is whole matrix fragments, as the result of a swapped MMA is.
bool isTransposedFragments(mlir::Value tile);

/// The layout in which a warp stages each piece of its rows, or of its columns.
sched::SharedLayout pieceOf(mlir::Value tile, int64_t pieceBytes);
int64_t piecesOf(mlir::Value tile, const sched::SharedLayout &piece);
/// How many of those pieces `sched.store_part` sends at a time.
int64_t piecesInPart(const sched::SharedLayout &piece);

/// Why TMA can't move the window in slabs of `slabBytes` along its `axis`; empty if it can.
llvm::StringRef tmaObstacle(sched::WindowOp window, int axis, int64_t slabBytes,
                            TensorClasses tensors, const Target &target);

/// The bytes that each `cp.async` can move of rows that run along the window's `axis`: 16, 8 or 4.
/// Zero if it can't move them.
int64_t asyncBytes(sched::WindowOp window, int axis, TensorClasses tensors);

/// Likewise, and no more than a slab's row.
int64_t asyncBytes(sched::CopyOp copy, TensorClasses tensors);
/// Whether cp.async copies a tile of one axis, which takes just one warp.
bool isRowCopy(sched::CopyOp copy);

/// The axis of the window's tile that runs along the rows of a buffer. A vector is one row.
int rowAxisOf(sched::WindowOp window, const sched::SharedLayout &buffer);

/// Whether a view's edge may run between the rows of a matrix that is contiguous along `axis`.
bool hasBoundedRows(sched::WindowOp window, int axis);

/// 2 for a window on a tensor of 4-bit elements, and otherwise 1.
int64_t elementsPerByte(sched::WindowOp window);

} // namespace raddle
