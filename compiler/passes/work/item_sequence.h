// The work items of a box in a `WorkOrder`: the indices of the item at each position.
#pragma once

#include "compiler/passes/scalar_builder.h"
#include "compiler/passes/work/work_order.h"

namespace raddle {

/// One past the most items that a grid can have, so that the launch refuses such a count.
constexpr int64_t tooManyItems = int64_t{1} << 31;

/// A count of items, as a divisor.
mlir::Value extentOf(ScalarBuilder &scalars, mlir::Value count);

/// Sets `indices` along `axes`, the fastest first, to the digits of `position`.
void split(ScalarBuilder &scalars, mlir::Value position, llvm::ArrayRef<mlir::Value> lengths,
           llvm::ArrayRef<unsigned> axes, llvm::MutableArrayRef<mlir::Value> indices);

class ItemSequence {
public:
  ItemSequence(tile::ParallelOp work, const WorkOrder &order, bool persistent,
               llvm::ArrayRef<mlir::Value> extents, const Target &target, mlir::OpBuilder &builder);

  llvm::SmallVector<mlir::Value> itemAt(mlir::Value position);
  /// In a kernel with tickets, whose launch may or may not have `drawn` them.
  llvm::SmallVector<mlir::Value> itemOfTicket(mlir::Value position, mlir::Value items,
                                              mlir::Value drawn);
  /// Whether a launch has a counter, and is long enough to gain by drawing from it.
  mlir::Value drawsIfLong(mlir::Value hasCounter, mlir::Value items);
  /// How many items lie across a band, or 1 where the bands are narrow. Rounds of a multiple of
  /// that cover whole rectangles, which touch the fewest tiles.
  mlir::Value itemsAbreast();

private:
  mlir::Value planeItems();
  mlir::Value hasWideBands();
  llvm::SmallVector<mlir::Value> decode(mlir::Value position);
  mlir::Value longestFirst(mlir::Value position);
  mlir::Value longestTrips();
  mlir::Value beatsPairs(mlir::Value items);
  mlir::Value bounded(mlir::Value index, unsigned axis);
  mlir::Value lastIndex(unsigned axis);

  tile::ParallelOp work;
  WorkOrder order;
  bool persistent;
  llvm::ArrayRef<mlir::Value> extents;
  const Heuristics &tuned;
  int64_t multiprocessors; ///< Of the target's typical card.
  mlir::OpBuilder &builder;
  ScalarBuilder scalars;
};

} // namespace raddle
