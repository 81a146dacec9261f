// The passes. Each is described where it is defined, and pipeline.cpp gives their order.
#pragma once

#include "compiler/passes/context.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// With `only`, the kernels of all other blocks of the source are left out.
mlir::LogicalResult splitBlocks(mlir::ModuleOp module, std::optional<size_t> only = std::nullopt);

using PassFunction = mlir::LogicalResult(tile::KernelOp kernel, const PassContext &context);

// tile/
PassFunction markRounds, dropPrints, dropGradients, packRows, findUnusedRows, splitReductions,
    reuseOuterValues, guardIndices, expandSorts, simplify, nestRanges;
// prepare/
PassFunction resolveViews, splitBranchingLoops, compactLoops, unrollLoops, stackGathers, formMasks,
    boundLoads, formRamps, relaxDivisions, foldScales, narrowArithmetic, hoistInvariants,
    relaxAlignments, hoistSmallLoads;
// mma/
PassFunction widenScaledDots, promoteSums, splitAccumulators, chooseConsumers, selectMmas, seesaw;
// tmem/
PassFunction useTensorMemory, planTensorMemory, pairBlocks;
// layout/
PassFunction assignLayouts, permuteDepth, deferReductions, lowerMovement;
// memory/
PassFunction formChannels, bufferShortLoops, keepRereadRows, streamQuantized, planSharedMemory,
    synchronize;
// work/
PassFunction mapWork, specializeWarps, loadConstantsEarly, deferStores, prefetchConstants,
    awaitPredecessor, budgetRegisters;
// loops/
PassFunction guardDataMasks, scheduleLoops, expandLoops, splitMaskedLoops, pollAhead;

} // namespace raddle
