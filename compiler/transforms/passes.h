// Rewrites that need no threads and no layouts. Each is described where it is defined.
#pragma once

#include "compiler/transforms/context.h"

namespace raddle {

mlir::LogicalResult dropPrints(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult reuseOuterValues(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult guardIndices(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult simplify(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult hoistInvariants(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult nestRanges(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult resolveViews(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult stackGathers(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult formMasks(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult boundLoads(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult formRamps(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult relaxDivisions(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult foldScales(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult widenScaledDots(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult promoteSums(tile::KernelOp kernel, const PassContext &context);

} // namespace raddle
