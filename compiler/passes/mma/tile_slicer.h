// Computes a part of a tile from the same part of what the tile is made of.
#pragma once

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

} // namespace raddle
