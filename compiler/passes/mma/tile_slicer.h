// Computes a part of a tile from the same part of what the tile is made of.
#pragma once

#include "compiler/passes/scalar_builder.h"
#include "dialects/sched/ops.h"

namespace raddle {

/// A range of coordinates along one axis.
struct Part {
  int64_t axis = 0;
  int64_t begin = 0;
  int64_t extent = 0;
};

/// That part of `tile`. A load becomes a smaller load, where the original stands. Elementwise ops
/// and dots that nothing else uses are done again at the builder's place, on parts, so that the
/// whole need never exist.
mlir::Value slice(mlir::OpBuilder &builder, mlir::Value tile, Part part);

/// That part of a dot's operand, whose arithmetic stays where it is.
mlir::Value sliceOperand(mlir::OpBuilder &builder, mlir::Value operand, Part part);

/// A copy of `whole` that starts `distance` further along its tile's `axis`, and holds `content`.
sched::WindowOp shiftWindow(mlir::OpBuilder &builder, mlir::Location location,
                            sched::WindowOp whole, int64_t axis, ScalarBuilder::Operand distance,
                            mlir::RankedTensorType content);

} // namespace raddle
