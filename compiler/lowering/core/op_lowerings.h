// The lowering of each op that all targets share, by the file that holds it.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::lowering {

// elementwise.cpp
/// False for an op that has no lowering.
bool lowerElementwise(Lowering &lowering, Operation *op);

// casts.cpp
/// What `tile.cast` makes of elements of the type `from`, in registers of `registerType`.
Registers castElements(Emitter &emit, ArrayRef<Value> values, Type from, Type to,
                       Type registerType);
/// Between floats of 16 bits or more.
Value convertFloat(Emitter &emit, Value value, Type to);
/// Of a type that tensor cores multiply.
StringRef ptxNameOf(Type element);

// decoding.cpp
/// Whole words of 8-bit integers, as bf16, f16 or f32.
Registers bytesToFloats(Emitter &emit, ArrayRef<Value> bytes, bool isSigned, Type to);
/// Nothing for a cast that is no faster done by tricks with its bits.
std::optional<Registers> decode(Lowering &lowering, tile::CastOp op);
/// False unless `op` takes whole numbers off decoded integers, and so can take the bias off too.
bool subtractZeroPoints(Lowering &lowering, Operation *op);

// bits.cpp
void lower(Lowering &lowering, tile::ShlOp op);
void lower(Lowering &lowering, tile::ShrOp op);
void lower(Lowering &lowering, tile::BitcastOp op);
void lower(Lowering &lowering, tile::RandomOp op);

// shuffles.cpp
void lower(Lowering &lowering, tile::ShuffleOp op);
void lower(Lowering &lowering, tile::ExtractOp op);

// lane_programs.cpp
void lower(Lowering &lowering, sched::ExchangeOp op);

// division.cpp
void lower(Lowering &lowering, tile::DivOp op);
void lower(Lowering &lowering, tile::ModOp op);

// math_functions.cpp
Value exp2(Emitter &emit, Value x);
/// Null for an op that is none of the functions.
Value mathFunction(Emitter &emit, Operation *op, ArrayRef<Value> operands);

// register_ops.cpp
void lower(Lowering &lowering, arith::ConstantOp op);
void lower(Lowering &lowering, tile::BroadcastOp op);
void lower(Lowering &lowering, tile::IotaOp op);
void lower(Lowering &lowering, sched::MaskOp op);
void lower(Lowering &lowering, sched::RampOp op);
void lower(Lowering &lowering, sched::WarpAllOp op);
void lower(Lowering &lowering, sched::ReinterpretOp op);
void lower(Lowering &lowering, sched::PartialReduceOp op);
/// False unless `op` is the conjunction of masks.
bool intersectMasks(Lowering &lowering, Operation *op);

// guarded_arithmetic.cpp
void lower(Lowering &lowering, sched::ScaledExpOp op);
/// False unless `op` divides a tile by few distinct values.
bool divideByRepeated(Lowering &lowering, Operation *op);
/// False unless `op` multiplies an MMA's accumulator by few distinct values.
bool rescaleAccumulator(Lowering &lowering, Operation *op);

// global_memory.cpp
void lower(Lowering &lowering, sched::LoadOp op);
void lower(Lowering &lowering, sched::StoreOp op);
void lower(Lowering &lowering, sched::GatherOp op);
void lower(Lowering &lowering, sched::ScatterOp op);
void lower(Lowering &lowering, sched::FetchOp op);
// searches.cpp
void lower(Lowering &lowering, sched::FindOp op);
void lower(Lowering &lowering, sched::CountOp op);

// async_copies.cpp
/// The role's threads start to copy a window into the buffer at `offset`.
void copyAsynchronously(Lowering &lowering, sched::CopyOp copy, Int offset);

// thread_copies.cpp
/// The role's threads copy a window into the buffer at `offset`, with zeros in its padding.
void copyByThreads(Lowering &lowering, sched::CopyOp copy, Int offset);

// shared_memory.cpp
void lower(Lowering &lowering, sched::AllocOp op);
void lower(Lowering &lowering, sched::SmemStoreOp op);
void lower(Lowering &lowering, sched::WriteOp op);
void lower(Lowering &lowering, sched::ReadOp op);
void lower(Lowering &lowering, sched::SmemLoadOp op);
Int evaluate(const layout::Layout &layout, Int index);
/// The unswizzled byte offset of a coordinate along one axis of a buffer.
Int offsetAlong(const sched::SharedLayout &layout, int axis, Int coordinate);
Int swizzled(const sched::SharedLayout &layout, Int offset);
/// Makes this thread's writes to shared memory visible to TMA and the tensor cores.
void fenceAsyncProxy(Emitter &emit);
/// Moves four 8×8 matrices of 16-bit elements. Each lane names one row, by its address.
SmallVector<Value> loadMatrices(Emitter &emit, Int address, bool transposed);
void storeMatrices(Emitter &emit, Int address, ArrayRef<Value> words, bool transposed = false);

// smem_transpose.cpp
/// Carries out `op`, into the buffer at `offset`.
void transposeInto(Lowering &lowering, sched::SmemTransposeOp op, Int offset);

// tma_loads.cpp
/// Starts the copy into the buffer at `offset`, to complete on the mbarrier at `barrier`. In a CTA
/// pair, an issuer's mbarrier is in the first CTA.
void copyByTma(Lowering &lowering, sched::CopyOp op, Int offset, Int barrier);
/// What that copy signals.
Int bytesByTma(Lowering &lowering, sched::CopyOp op);
void prefetchByTma(Lowering &lowering, sched::PrefetchOp op);

// staged_stores.cpp
void lower(Lowering &lowering, sched::StagedStoreOp op);
void lower(Lowering &lowering, sched::StorePartOp op);
/// Waits until at most `pending` of this warp's groups of TMA stores still read shared memory.
void awaitTmaStores(Lowering &lowering, int64_t pending);

// probes.cpp
/// False unless `op` is of the trace dialect.
bool lowerProbe(Lowering &lowering, Operation *op);

// channels.cpp
/// The offset of the mbarrier on which a commit or a release arrives.
Int signalledBarrier(Lowering &lowering, Operation *op);
void initializeBarriers(Lowering &lowering, sched::ChannelOp channel);
void lower(Lowering &lowering, sched::AcquireOp op);
void lower(Lowering &lowering, sched::CopyOp op);
void lower(Lowering &lowering, sched::SmemTransposeOp op);
void lower(Lowering &lowering, sched::PrefetchOp op);
void lower(Lowering &lowering, sched::CommitOp op);
void lower(Lowering &lowering, sched::PollOp op);
void lower(Lowering &lowering, sched::WaitOp op);
void lower(Lowering &lowering, sched::SkipOp op);
void lower(Lowering &lowering, sched::SlotBufferOp op);
void lower(Lowering &lowering, sched::ReleaseOp op);
/// Runs `body` in the one thread that starts the role's TMA copies.
void inLeader(Lowering &lowering, function_ref<void()> body);

// barriers.cpp
void lower(Lowering &lowering, sched::SyncOp op);
void lower(Lowering &lowering, sched::PingpongWaitOp op);
void lower(Lowering &lowering, sched::PingpongArriveOp op);
void lower(Lowering &lowering, sched::OrderOp op);
/// Lets the role's first warpgroup through its first pingpong barrier.
void startPingpong(Lowering &lowering);
/// Waits until the mbarrier at `offset` has completed the phase of this parity. With `seesPeers`,
/// what other CTAs wrote before they arrived is then visible too.
void waitOnBarrier(Lowering &lowering, Int offset, Int parity, const Twine &name, bool seesPeers,
                   Value hasPassed = {});
/// Whether such a wait would pass at once. If so, the test has ordered memory as the wait would.
Value testBarrier(Lowering &lowering, Int offset, Int parity);
/// Whether a channel's reader, and not the threads that fill it, fences their stores for the async
/// proxy. A fence waits for the thread's own stores, which are slow while MMAs run.
bool readerFences(sched::ChannelOp channel);
void syncWarp(Emitter &emit);
/// True in one lane of the warp, always the same.
Value electLane(Emitter &emit);

} // namespace raddle::lowering
