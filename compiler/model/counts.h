// A kernel's integers as formulas in the launch's sizes, for a work item at a given place.
#pragma once

#include "compiler/model/formula.h"
#include "dialects/sched/ops.h"

namespace raddle {

class Counts {
public:
  /// Each index of a parallel block lies at `sixths` / 6 of its range, and that of a loop halfway.
  Counts(Formula &formula, int64_t sixths) : formula(formula), sixths(sixths) {}

  /// An integer or a bool, as a float that is at least 0. What the tensors hold is guessed.
  Symbol of(mlir::Value integer);
  /// Likewise. Tiles of a length from memory leave half of the last one empty, on average.
  Symbol itemsOf(mlir::Value count);
  Symbol extentOf(mlir::Value tensor, int64_t axis);

private:
  runtime::Expr exprOf(mlir::Value integer);
  runtime::Expr derive(mlir::Value integer);
  runtime::Expr guessLoaded(sched::WindowOp window, mlir::Value loaded);

  Formula &formula;
  int64_t sixths;
  llvm::DenseMap<mlir::Value, runtime::Expr> known;
};

} // namespace raddle
