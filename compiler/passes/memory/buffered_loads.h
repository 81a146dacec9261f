// Loads into registers that go through a channel, so that the producer starts them early.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

/// Where a load stands among the loops that multiply.
enum class Place : uint8_t { InLoop, BeforeLoop, AfterLoop };

/// Nothing for a load that is small enough to wait in registers, or that has nothing to hide under.
std::optional<Place> placeToBuffer(sched::LoadOp load, const PassContext &context);

/// The buffer in which a copy would put a tile.
sched::BufferType bufferFor(mlir::RankedTensorType tile, int contiguousAxis);
sched::BufferType bufferFor(sched::LoadOp load, const PassContext &context);

/// Why TMA can't fill a padded buffer: its box would take in elements that others write.
llvm::StringRef paddingObstacle(sched::WindowOp window, sched::BufferType buffer);

/// Why no copy can load a large tile of this type for arithmetic; empty if one can.
llvm::StringRef typeObstacle(mlir::Type element);

/// Why `load` can't go through a channel, whatever the room, and what to do; empty if it can.
llvm::StringRef bufferingObstacle(sched::LoadOp load, const PassContext &context);

/// Replaces the uses of `tile` with an `smem_load` from a new channel. Returns the copy that fills
/// it, which has no engine yet.
sched::CopyOp readThroughChannel(mlir::Value tile, sched::WindowOp window,
                                 sched::BufferType buffer);

/// Likewise for a load, which is erased. TMA copies it where it can.
sched::CopyOp loadThroughChannel(sched::LoadOp load, const PassContext &context);

/// Where a copy brings the same window to the consumers' MMAs, reads the tile from there.
bool readFromOperand(sched::LoadOp load);

/// Replaces `load` with loads of equal parts that each fit `bytes`; none if the threads' values
/// don't divide so.
llvm::SmallVector<sched::LoadOp> splitLoad(sched::LoadOp load, int64_t bytes,
                                           const PassContext &context);

llvm::StringRef tmaObstacleTo(sched::LoadOp load, const PassContext &context);

/// The window that a copy into `buffer` names: one of pairs, if the buffer holds those.
mlir::Value copiedWindow(mlir::OpBuilder &builder, sched::WindowOp window,
                         sched::BufferType buffer);
/// Reads a slot's buffer into a tile of this type.
mlir::Value readBuffer(mlir::ImplicitLocOpBuilder &builder, mlir::RankedTensorType tile,
                       mlir::Value buffer);

} // namespace raddle
