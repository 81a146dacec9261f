// Loads into registers that go through a channel, so that the producer starts them early.
#pragma once

#include "compiler/transforms/context.h"
#include "dialects/sched/ops.h"

namespace raddle {

/// Whether `load` is in or before a loop of MMAs, and too large to wait in registers.
bool isWorthFetching(sched::LoadOp load);

/// The buffer in which the copy engine would put the tile.
sched::BufferType fetchBufferOf(sched::LoadOp load, const PassContext &context);

/// Why `load` can't go through a channel, whatever the room; empty if it can.
llvm::StringRef fetchObstacle(sched::LoadOp load, const PassContext &context);

/// Replaces `load` with a copy into a new channel, and a fetch from it.
sched::ChannelOp fetchThroughChannel(sched::LoadOp load, const PassContext &context);

} // namespace raddle
