// Loads into registers that go through a channel, so that the producer starts them early.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

/// Whether `load` is in or before a loop of MMAs, and too large to wait in registers.
bool isWorthBuffering(sched::LoadOp load, const Target &target);

/// The buffer in which TMA would put the tile.
sched::BufferType bufferFor(sched::LoadOp load, const PassContext &context);

/// Why `load` can't go through a channel, whatever the room; empty if it can.
llvm::StringRef bufferingObstacle(sched::LoadOp load, const PassContext &context);

/// Replaces `load` with a copy into a new channel, and an `smem_load` from it.
sched::ChannelOp loadThroughChannel(sched::LoadOp load, const PassContext &context);

} // namespace raddle
