// Channels as mbarriers. Each stage has a "full" barrier, on which the filling threads arrive and
// bulk copies count their bytes, and an "empty" one, on which each reading warp arrives.
// In a pair of blocks only the first has an issuer, so whatever is meant for one arrives there.
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/targets/common/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

Int fullBarrier(Lowering &lowering, ChannelOp channel, Int stage) {
  if (channel.getParts() > 1)
    stage = stage + lowering.role.part % channel.getParts() * channel.getStages();
  return stage * mbarrierBytes + lowering.barrierOffset(channel);
}

Int emptyBarrier(Lowering &lowering, ChannelOp channel, Int stage) {
  return fullBarrier(lowering, channel, stage) +
         channel.getStages() * channel.getParts() * mbarrierBytes;
}

/// Whether the arrivals of `from` that `to` waits for come from both blocks of a pair.
bool crossesPair(Lowering &lowering, Party from, Party to) {
  return lowering.isPaired && to == Party::Issuer && from != Party::Issuer;
}

/// How many warps of a block work on one ring of a channel, on the side of `op`.
int64_t warpsOnRing(Operation *op) {
  bool servesEachPart = partyOf(op) == Party::Rescaler;
  return warpsAt(op) / (servesEachPart ? 1 : channelOf(op).getParts());
}

Int bufferOffset(ChannelOp channel, Int stage, unsigned index) {
  return stage * channel.getSlotBytes() + (*channel.getOffset() + channel.getBufferOffset(index));
}

template <typename Op>
Operation *anyUser(ChannelOp channel) {
  auto user = llvm::find_if(channel->getUsers(), llvm::IsaPred<Op>);
  return user == channel->user_end() ? nullptr : *user;
}

/// Runs `body` in the one thread that starts the role's bulk copies.
void inLeader(Lowering &lowering, function_ref<void()> body) {
  Emitter &emit = lowering.emit;
  if (lowering.role.isOneThread)
    return body();
  emit.when(lowering.role.warp == 0, [&] { emit.when(electLane(emit), body); });
}

void signalFree(Lowering &lowering, Operation *op) {
  Emitter &emit = lowering.emit;
  ChannelOp channel = channelOf(op);
  Int offset = signalledBarrier(lowering, op), lane = lowering.role.lane;
  if (crossesPair(lowering, channel.getReader(), channel.getFiller())) {
    emit.ptx("@$1 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [$0];", {},
             {lowering.clusterAddress(offset, emit.i32(0)), lane == 0});
    return;
  }
  if (!channel.getMulticast()) {
    emit.ptx("@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", {},
             {lowering.sharedAddress(offset), lane == 0});
    return;
  }
  // Lane i tells block i. While blocks work apart, all tell their own, which keeps the count.
  Value block = emit.select(lowering.scalar(channel.getMulticast()), lane % lowering.clusterSize,
                            emit.make<NVVM::ClusterId>(emit.getI32Type()));
  emit.ptx("@$1 mbarrier.arrive.shared::cluster.b64 _, [$0];", {},
           {lowering.clusterAddress(offset, block), lane < lowering.clusterSize});
}

} // namespace

void initializeBarriers(Lowering &lowering, ChannelOp channel) {
  Emitter &emit = lowering.emit;
  Operation *filler = anyUser<AcquireOp>(channel), *consumer = anyUser<WaitOp>(channel);
  if (!filler)
    return;
  // Every thread that waits for a free slot also arrives, so none can fall a whole phase behind.
  int64_t fillers = warpsOnRing(filler) * (isElected(filler) ? 1 : warpSize);
  // Where the channel's loop was folded away, its filler may still wait for the last releases.
  int64_t releasers = consumer ? warpsOnRing(consumer) : 1;
  if (crossesPair(lowering, channel.getFiller(), channel.getReader()))
    fillers *= lowering.clusterSize;
  if (channel.getMulticast() || crossesPair(lowering, channel.getReader(), channel.getFiller()))
    releasers *= lowering.clusterSize;
  Int barrier = emit.i32(lowering.barrierOffset(channel));
  for (int64_t count : {fillers, releasers})
    for (uint64_t slot = 0; slot < channel.getStages() * channel.getParts(); ++slot)
      emit.make<NVVM::MBarrierInitOp>(
          lowering.sharedPointer(std::exchange(barrier, barrier + mbarrierBytes)), emit.i32(count),
          Value());
}

Int signalledBarrier(Lowering &lowering, Operation *op) {
  Int stage = lowering.integer(op->getOperand(1));
  return isa<CommitOp>(op) ? fullBarrier(lowering, channelOf(op), stage)
                           : emptyBarrier(lowering, channelOf(op), stage);
}

void lower(Lowering &lowering, AcquireOp op) {
  ChannelOp channel = op.getChannelOp();
  auto [stage, phase] = lowering.cursors.advance(lowering.emit, op);
  // The phase before the first counts as complete, so a fresh slot is free.
  waitOnBarrier(lowering, emptyBarrier(lowering, channel, stage), phase ^ 1,
                channel.getName() + ".empty",
                crossesPair(lowering, channel.getReader(), channel.getFiller()));
  // A release can overtake the reads before it, which the copy engine doesn't queue behind.
  if (anyUser<FetchOp>(channel) && !channel.getMulticast())
    fenceAsyncProxy(lowering.emit);
  lowering.set(op, {stage});
}

void lower(Lowering &lowering, CopyOp op) {
  ChannelOp channel = op.getChannelOp();
  Int stage = lowering.integer(op.getSlot()), offset = bufferOffset(channel, stage, op.getIndex());
  if (op.getBulk())
    inLeader(lowering,
             [&] { copyInBulk(lowering, op, offset, fullBarrier(lowering, channel, stage)); });
  else
    copyByThreads(lowering, op, offset);
}

void lower(Lowering &lowering, RelayOp op) {
  relayInto(lowering, op,
            bufferOffset(op.getChannelOp(), lowering.integer(op.getSlot()), op.getIndex()));
}

void lower(Lowering &lowering, PrefetchOp op) {
  inLeader(lowering, [&] { prefetchInBulk(lowering, op); });
}

void lower(Lowering &lowering, CommitOp op) {
  Emitter &emit = lowering.emit;
  int64_t bytes = 0;
  bool threadsWrote = false;
  for (Operation *user : op.getSlot().getUsers()) {
    if (auto copy = dyn_cast<CopyOp>(user)) {
      bytes += copy.getBulk() ? copiedBytes(copy) : 0;
      threadsWrote |= !copy.getBulk();
    }
    threadsWrote |= isa<RelayOp>(user);
  }
  if (threadsWrote)
    fenceAsyncProxy(emit);
  Int offset = signalledBarrier(lowering, op);
  Value announces = lowering.role.isOneThread ? Value() : lowering.role.thread == 0;
  Value expected = emit.select(announces, emit.i32(bytes), emit.i32(0));
  ChannelOp channel = op.getChannelOp();
  if (crossesPair(lowering, channel.getFiller(), channel.getReader()))
    emit.ptx("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [$0], $1;", {},
             {lowering.clusterAddress(offset, emit.i32(0)), expected});
  else if (bytes == 0)
    emit.make<NVVM::MBarrierArriveOp>(Type(), lowering.sharedPointer(offset), Value());
  else
    emit.make<NVVM::MBarrierArriveExpectTxOp>(Type(), lowering.sharedPointer(offset), expected,
                                              NVVM::MemScopeKind::CTA, false, Value());
}

void lower(Lowering &lowering, WaitOp op) {
  ChannelOp channel = op.getChannelOp();
  auto [stage, phase] = lowering.cursors.advance(lowering.emit, op);
  waitOnBarrier(lowering, fullBarrier(lowering, channel, stage), phase, channel.getName() + ".full",
                crossesPair(lowering, channel.getFiller(), channel.getReader()));
  lowering.set(op, {stage});
}

void lower(Lowering &lowering, SkipOp op) { lowering.cursors.advance(lowering.emit, op); }

void lower(Lowering &lowering, SlotBufferOp op) {
  lowering.set(op,
               {bufferOffset(op.getChannelOp(), lowering.integer(op.getSlot()), op.getIndex())});
}

void lower(Lowering &lowering, ReleaseOp op) {
  // One lane speaks for its warp, which a wait on an MMA has already brought together.
  if (op.getReaders().empty())
    syncWarp(lowering.emit);
  signalFree(lowering, op);
}

void lower(Lowering &lowering, FetchOp op) {
  ChannelOp channel = op.getChannelOp();
  lowering.set(op, readBuffer(lowering, op.getType(), channel.getBufferType(0).getLayout(),
                              bufferOffset(channel, lowering.integer(op.getSlot()), 0)));
  // Another block's loader can't wait for these reads.
  if (channel.getMulticast())
    fenceAsyncProxy(lowering.emit);
  syncWarp(lowering.emit);
  signalFree(lowering, op);
}

} // namespace raddle::lowering
