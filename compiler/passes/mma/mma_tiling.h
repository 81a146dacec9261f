// How the warpgroups of a replica share a matrix product.
#pragma once

#include "compiler/target/target.h"

namespace raddle {

/// The instruction for a `tile.dot` or `tile.dot_scaled`; null if none serves, or for any other op.
const MmaAtom *atomOf(mlir::Operation *op, const Target &target);

/// Warpgroups split the rows as far as the atom allows, since a row's reduction and a chained
/// product then stay in one warpgroup, and split the columns among the rest.
class MmaTiling {
public:
  MmaTiling(const MmaAtom &atom, int64_t rows, int64_t columns, int64_t warpgroups);
  MmaTiling(sched::MmaOp mma, const Target &target);

  bool splitsColumns() const { return columnGroups > 1; }
  /// Whether warpgroups hold whole atoms.
  bool splitsOnlyByAtom() const { return columnGroups == 1 && sharers == 1; }
  int64_t atomGroups() const { return rowGroups; }
  int64_t groupRows() const { return rowsPerGroup; }
  int64_t groupColumns() const { return columnsPerGroup; }
  int64_t paddedRows() const { return rowsPerGroup * rowGroups; }
  int64_t paddedColumns() const { return columnsPerGroup * columnGroups; }

  sched::RegisterLayout accumulator() const;
  /// The left operand in registers, where the atom takes one and the columns aren't split.
  sched::RegisterLayout lhs(int64_t depth) const;
  /// A row to a thread, which TMEM allows where the warpgroups split only by atom.
  sched::RegisterLayout wholeRows(int64_t columns) const;

private:
  /// Repeats an atom's fragment over this warpgroup's rows and over `columns`.
  sched::RegisterLayout repeat(const sched::RegisterLayout &fragment, int64_t columns) const;

  const MmaAtom &atom;
  int64_t rowGroups, sharers, columnGroups, rowsPerGroup, columnsPerGroup;
  int64_t bystanders = 1; ///< Where one warpgroup multiplies: all those of the replica.
};

/// Adds two tiles of products as an MMA would: integers saturate.
mlir::Value addSums(mlir::ImplicitLocOpBuilder &builder, mlir::Value lhs, mlir::Value rhs);

} // namespace raddle
