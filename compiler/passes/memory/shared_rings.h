// Lets channels whose slots are never in use at the same time be one ring. Its slots pass from one
// loop to the next as they do from one iteration to the next, so the producer never has to stop.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// Whether `host`'s slots lie idle from `first` to `last`, which are in one block.
bool isIdleDuring(sched::ChannelOp host, mlir::Operation *first, mlir::Operation *last);

/// Of `hosts`, the one that grows least by taking over `guest`; null if none can.
sched::ChannelOp findHost(llvm::ArrayRef<sched::ChannelOp> hosts, sched::ChannelOp guest);

/// Makes the buffers of `guest` a layer of `host`, and erases `guest`.
void shareRing(sched::ChannelOp host, sched::ChannelOp guest);

} // namespace raddle
