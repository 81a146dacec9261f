// Edits of the buffers that MMAs read, which several passes make.
#pragma once

#include "compiler/target/target.h"
#include "dialects/sched/ops.h"

namespace raddle {

/// The buffer itself, where `buffer` may be a transposed view of it.
mlir::Value storageOf(mlir::Value buffer);

/// The copy that fills a buffer of a channel, or one of those that do; else null.
sched::CopyOp copyInto(mlir::Value storage);

/// Whether a copy fills only some rows of its buffer.
bool fillsPart(sched::CopyOp copy);

/// Changes the type of a buffer, with its views and its channel's declaration.
void retype(mlir::Value storage, sched::BufferType type);

/// Lets the MMAs that read what `stores` wrote read the buffers of one slot of `channel` instead,
/// between a wait and a release. Erases `stores`, which are in one block.
void readThrough(sched::ChannelOp channel, llvm::ArrayRef<sched::SmemStoreOp> stores);

/// Replaces the buffer of `store` with the slots of a new channel, from the consumers to `reader`.
sched::ChannelOp storeThroughChannel(sched::SmemStoreOp store, llvm::StringRef name,
                                     sched::RoleKind reader);

/// Whether shared memory holds two slots of every channel, beside `bytes` more.
bool hasRoomFor(tile::KernelOp kernel, int64_t bytes, const Target &target);

/// Moves what `value` needs from later in the block to before `point`, if that changes nothing.
bool hoistBefore(mlir::Value value, mlir::Operation *point);

} // namespace raddle
