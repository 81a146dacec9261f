// The passes that decide threads, layouts, memory and order. Each is described where it is defined.
#pragma once

#include "compiler/transforms/context.h"
#include "dialects/sched/ops.h"

namespace raddle {

mlir::LogicalResult splitAccumulators(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult chooseConsumers(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult selectMmas(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult formChannels(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult useTensorMemory(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult planTensorMemory(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult pairBlocks(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult assignLayouts(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult permuteDepth(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult loadAhead(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult deferSums(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult lowerMovement(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult planSharedMemory(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult synchronize(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult mapWork(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult specializeWarps(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult pipelineLoops(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult issueAhead(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult splitMaskedLoops(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult alternateWarpgroups(tile::KernelOp kernel, const PassContext &context);
mlir::LogicalResult budgetRegisters(tile::KernelOp kernel, const PassContext &context);

} // namespace raddle
