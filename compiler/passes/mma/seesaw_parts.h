// Which ops of a seesaw's loop one warpgroup runs in its turn, and which both run.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// The *front* computes the operand that `store` shares, and the back is the rest.
class SeesawParts {
public:
  SeesawParts(mlir::scf::ForOp loop, sched::SmemStoreOp store);

  /// Why the warpgroups can't take turns at the front; empty if they can.
  llvm::StringRef obstacle();

  int64_t rows() { return sched::tileOf(store.getValue()).getDimSize(0); }
  bool isMadeInLoop(mlir::Value value) {
    return value.getDefiningOp() && value.getParentBlock() == loop.getBody();
  }
  /// Whether `value` needs one of this iteration's products.
  bool followsProduct(mlir::Value value) const { return afterProduct.contains(value); }
  llvm::SmallVector<mlir::Value> productsOfOperand();
  /// Whether the front uses `value`.
  bool needs(mlir::Value value) const;

  mlir::scf::ForOp loop;
  sched::SmemStoreOp store;
  llvm::DenseSet<mlir::Operation *> front;
  llvm::SmallVector<mlir::Value> published; ///< The front's columns that the back needs.

private:
  void addToFront(mlir::Operation *op);
  bool isColumn(mlir::Value value);
  bool followsFromColumns(mlir::Value value);
  llvm::StringRef obstacleIn(mlir::Operation &op);

  llvm::DenseSet<mlir::Value> afterProduct;
};

} // namespace raddle
