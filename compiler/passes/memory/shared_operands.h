// Operands that a replica's warpgroups make for one another, passed through a channel of their own
// so that no barrier keeps those warpgroups in step.
#pragma once

#include "dialects/sched/ops.h"

namespace raddle {

/// Whether `stage` is in a loop, and feeds one product that no later iteration needs. That product
/// can wait until the slowest warpgroup has made its part.
bool feedsOnlyStores(sched::SmemStoreOp store);

/// Replaces the buffer of `stage` with the slots of a new channel, from `Consumer` to `reader`.
sched::ChannelOp storeThroughChannel(sched::SmemStoreOp store, llvm::StringRef name,
                                     sched::RoleKind reader);

/// The waits of a loop's body for what the consumers themselves commit there.
llvm::SmallVector<sched::WaitOp> waitsForConsumers(sched::AnyLoop loop);

/// Whether the consumers run the loads of `loop` too, for want of a producer.
bool loadsForItself(sched::AnyLoop loop);

} // namespace raddle
