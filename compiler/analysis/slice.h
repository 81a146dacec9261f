// What a value or an op needs in order to be computed.
#pragma once

#include "dialects/tile/ops.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/SetVector.h"

namespace raddle {

/// The values and ops that some others depend on, through operands, loop-carried values and the
/// bounds and conditions of enclosing control flow. Dependences through memory are not followed.
class Slice {
public:
  Slice() = default;
  explicit Slice(mlir::Value value) { add(value); }
  explicit Slice(mlir::Operation *op) { add(op); }

  /// An empty slice for a role other than the consumers. It gets each scalar that is taken from a
  /// tile from them, and so needs nothing of that tile.
  static Slice ofAnotherRole() {
    Slice slice;
    slice.receivesScalars = true;
    return slice;
  }

  void add(mlir::Value value);
  void add(mlir::Operation *op);

  bool contains(mlir::Value value) const { return values.contains(value); }
  bool contains(mlir::Operation *op) const { return operations.contains(op); }
  /// Whether it may vary with `index`. A scalar from a tile may, by way of shared memory.
  bool mayVaryWith(mlir::Value index) const {
    return contains(index) || llvm::any_of(operations, llvm::IsaPred<tile::ExtractOp>);
  }
  const llvm::DenseSet<mlir::Operation *> &ops() const { return operations; }

  /// Clones the part of `block` that is in the slice, without its terminator. Loops and
  /// conditionals keep only the results that are in it.
  void clone(mlir::Block &block, mlir::OpBuilder &builder, mlir::IRMapping &mapping) const;

private:
  void close();
  void visit(mlir::Value value);
  void visit(mlir::Operation *op);

  llvm::DenseSet<mlir::Value> values;
  llvm::DenseSet<mlir::Operation *> operations;
  llvm::SmallVector<mlir::Value> worklist;
  bool receivesScalars = false;
};

/// `seeds`, and what one pass through `scope` computes from them, also by way of bounds and
/// conditions. Nothing is followed through the values in `barriers`, which are left out.
llvm::DenseSet<mlir::Value> dependentsOf(mlir::ValueRange seeds, mlir::Block &scope,
                                         mlir::ValueRange barriers = {});

/// `op`, and the ops of `block` that it needs in the same pass through that block. Empty if `op`
/// isn't in the block.
llvm::SetVector<mlir::Operation *> sourcesIn(mlir::Block &block, mlir::Operation *op);

/// Whether `index` moves an address, rather than only the number of times that it is read.
bool moves(mlir::Value address, mlir::Value index);

/// Computes `value` again at the builder's place, from `mapping` and from values outside `region`.
/// Null if pure ops can't do that; dead ones may then be left behind.
mlir::Value recompute(mlir::Value value, mlir::Region &region, mlir::OpBuilder &builder,
                      mlir::IRMapping &mapping);

} // namespace raddle
