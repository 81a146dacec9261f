// The results of a loop's parts: where they are kept, and how a later block joins them.
#pragma once

#include "compiler/analysis/folds.h"
#include "compiler/target/heuristics.h"

namespace raddle {

/// One of a loop's results, and the scratch tensor that has a slot of it for each part.
struct PartialResult {
  Fold fold;
  mlir::Value view; ///< Null for a result that nothing needs.
};

/// A slot leaves out the tile's axes of extent 1.
llvm::SmallVector<int64_t> slotShapeOf(mlir::Type result);

void storePart(mlir::ImplicitLocOpBuilder &builder, mlir::Value result, mlir::Value view,
               mlir::Value slot);

/// Replaces `loop` with one that joins `count` parts, `batchSize` at a time. Each view must hold
/// just those.
void joinParts(mlir::scf::ForOp loop, llvm::ArrayRef<PartialResult> partials, mlir::Value count,
               int64_t batchSize);

/// A tile or a scalar of `type` whose elements are all `number`.
mlir::Value uniform(mlir::ImplicitLocOpBuilder &builder, mlir::Type type, double number);

/// `reference`, with 0 for -inf.
mlir::Value finite(mlir::ImplicitLocOpBuilder &builder, mlir::Value reference);

} // namespace raddle
