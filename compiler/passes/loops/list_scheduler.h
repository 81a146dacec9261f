// Orders straight-line code so that arithmetic runs while MMAs do.
#pragma once

#include "compiler/analysis/dependences.h"
#include "compiler/target/target.h"

namespace raddle {

/// The tile whose registers `tile` is another name for, or `tile` itself.
mlir::Value originOf(mlir::Value tile);

/// Returns a better order of `ops`, which are in one that `graph` allows. Each MMA is issued as
/// soon as it can be, each slot is released as soon as it can be, and a wait comes as late as it
/// usefully can.
llvm::SmallVector<mlir::Operation *> listSchedule(llvm::ArrayRef<mlir::Operation *> ops,
                                                  const DependenceGraph &graph,
                                                  const Target &target);

} // namespace raddle
