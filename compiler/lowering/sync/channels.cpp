// Channels as mbarriers. Each stage has a "full" barrier, on which the filling threads arrive and
// TMA copies count their bytes, and an "empty" one, on which each reading warp arrives.
// In a pair of CTAs only the first has an issuer, so both signal the issuer in that CTA.
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

Int fullBarrier(Lowering &lowering, ChannelOp channel, Int stage) {
  if (channel.getRings() > 1)
    stage = stage + lowering.role.ring % channel.getRings() * channel.getStages();
  return stage * lowering.target.barriers.mbarrierBytes + lowering.barrierOffset(channel);
}

Int emptyBarrier(Lowering &lowering, ChannelOp channel, Int stage) {
  return fullBarrier(lowering, channel, stage) +
         channel.getStages() * channel.getRings() * lowering.target.barriers.mbarrierBytes;
}

/// Whether the arrivals of `from` that `to` waits for come from both CTAs of a pair.
bool crossesPair(Lowering &lowering, RoleKind from, RoleKind to) {
  return lowering.isPaired && to == RoleKind::Issuer && from != RoleKind::Issuer;
}

/// How many warps of a CTA work on one ring of a channel, on the side of `op`.
int64_t warpsOnRing(Operation *op) {
  bool servesEachRing = roleKindOf(op) == RoleKind::Rescaler;
  return warpsAt(op) / (servesEachRing ? 1 : channelOf(op).getRings());
}

Int bufferOffset(ChannelOp channel, Int stage, unsigned index) {
  return stage * channel.getSlotBytes() + (*channel.getOffset() + channel.getBufferOffset(index));
}

template <typename Op>
Operation *anyUser(ChannelOp channel) {
  auto user = llvm::find_if(channel->getUsers(), llvm::IsaPred<Op>);
  return user == channel->user_end() ? nullptr : *user;
}

bool isReadIntoRegisters(Operation *slotUser) {
  return isa<SlotBufferOp>(slotUser) &&
         llvm::any_of(slotUser->getUsers(), llvm::IsaPred<SmemLoadOp>);
}

bool isAsyncCopy(Operation *op) { return isa<CopyOp>(op) && cast<CopyOp>(op).getAsync(); }

/// Whether an MMA reads what cp.async wrote to the slot that `wait` takes.
bool multipliesAsyncCopy(WaitOp wait) {
  return llvm::any_of(wait.getChannel().getUsers(), isAsyncCopy) &&
         !llvm::all_of(wait->getUsers(), [](Operation *user) {
           return isa<ReleaseOp>(user) ||
                  (isa<SlotBufferOp>(user) &&
                   llvm::all_of(user->getUsers(), llvm::IsaPred<SmemLoadOp, SmemTransposeOp>));
         });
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
  // Lane i arrives in CTA i. While multicast is off, all those lanes arrive in their own CTA, so
  // the mbarrier expects the same count either way.
  Value cta = emit.select(lowering.scalar(channel.getMulticast()), lane % lowering.clusterSize,
                          emit.make<NVVM::ClusterId>(emit.getI32Type()));
  emit.ptx("@$1 mbarrier.arrive.shared::cluster.b64 _, [$0];", {},
           {lowering.clusterAddress(offset, cta), lane < lowering.clusterSize});
}

} // namespace

bool readerFences(ChannelOp channel) {
  return channel.getFiller() == RoleKind::Consumer && channel.getReader() == RoleKind::Consumer;
}

void inLeader(Lowering &lowering, function_ref<void()> body) {
  Emitter &emit = lowering.emit;
  if (lowering.role.isOneThread)
    return body();
  emit.when(lowering.role.warp == 0, [&] { emit.when(electLane(emit), body); });
}

void initializeBarriers(Lowering &lowering, ChannelOp channel) {
  Emitter &emit = lowering.emit;
  // Every thread that waits for a free slot also arrives, so none can fall a whole phase behind.
  int64_t fillers = 0;
  for (AcquireOp filler : fillersOf(channel))
    fillers += warpsOnRing(filler) * (isElected(filler) ? 1 : warpSize);
  if (fillers == 0)
    return;
  Operation *consumer = anyUser<WaitOp>(channel);
  // Where the channel's loop was folded away, its filler may still wait for the last releases.
  int64_t releasers = consumer ? warpsOnRing(consumer) : 1;
  if (crossesPair(lowering, channel.getFiller(), channel.getReader()))
    fillers *= lowering.clusterSize;
  if (channel.getMulticast() || crossesPair(lowering, channel.getReader(), channel.getFiller()))
    releasers *= lowering.clusterSize;
  Int barrier = emit.i32(lowering.barrierOffset(channel));
  for (int64_t count : {fillers, releasers})
    for (uint64_t slot = 0; slot < channel.getStages() * channel.getRings(); ++slot)
      emit.make<NVVM::MBarrierInitOp>(
          lowering.sharedPointer(
              std::exchange(barrier, barrier + lowering.target.barriers.mbarrierBytes)),
          emit.i32(count), Value());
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
  // The readers' loads may still be in flight after their release. The fence keeps TMA, which is
  // another proxy, from overwriting the slot under them.
  if (llvm::any_of(channel->getUsers(), isReadIntoRegisters))
    fenceAsyncProxy(lowering.emit);
  lowering.set(op, {stage});
}

void lower(Lowering &lowering, CopyOp op) {
  ChannelOp channel = op.getChannelOp();
  Int stage = lowering.integer(op.getSlot()), offset = bufferOffset(channel, stage, op.getIndex());
  if (op.getTma())
    inLeader(lowering,
             [&] { copyByTma(lowering, op, offset, fullBarrier(lowering, channel, stage)); });
  else if (op.getAsync())
    copyAsynchronously(lowering, op, offset);
  else
    copyByThreads(lowering, op, offset);
}

void lower(Lowering &lowering, SmemTransposeOp op) {
  transposeInto(lowering, op,
                bufferOffset(op.getChannelOp(), lowering.integer(op.getSlot()), op.getIndex()));
}

void lower(Lowering &lowering, PrefetchOp op) {
  inLeader(lowering, [&] { prefetchByTma(lowering, op); });
}

void lower(Lowering &lowering, CommitOp op) {
  Emitter &emit = lowering.emit;
  Int bytes = emit.i32(0);
  bool usesTma = false, threadsWrote = false;
  for (Operation *user : op.getSlot().getUsers()) {
    if (auto copy = dyn_cast<CopyOp>(user)) {
      if (copy.getTma())
        bytes = bytes + bytesByTma(lowering, copy);
      usesTma |= copy.getTma();
      threadsWrote |= !copy.getTma() && !copy.getAsync();
    }
    threadsWrote |= isa<SmemTransposeOp>(user);
  }
  if (threadsWrote)
    fenceAsyncProxy(emit);
  Int offset = signalledBarrier(lowering, op);
  Value announces = lowering.role.isOneThread ? Value() : lowering.role.thread == 0;
  Value expected = emit.select(announces, bytes, emit.i32(0));
  ChannelOp channel = op.getChannelOp();
  if (llvm::any_of(op.getSlot().getUsers(), isAsyncCopy)) {
    // A thread's copies arrive for it once they have landed. Its stores need an arrival of their
    // own.
    Int barrier = lowering.sharedAddress(offset);
    if (!threadsWrote && usesTma)
      emit.ptx("@$2 mbarrier.expect_tx.shared::cta.b64 [$0], $1;", {}, {barrier, bytes, announces});
    emit.ptx(threadsWrote ? "cp.async.mbarrier.arrive.shared::cta.b64 [$0];"
                          : "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$0];",
             {}, barrier.value);
    if (!threadsWrote)
      return;
  }
  if (crossesPair(lowering, channel.getFiller(), channel.getReader()))
    emit.ptx("mbarrier.arrive.expect_tx.release.cluster.shared::cluster.b64 _, [$0], $1;", {},
             {lowering.clusterAddress(offset, emit.i32(0)), expected});
  else if (!usesTma)
    emit.make<NVVM::MBarrierArriveOp>(Type(), lowering.sharedPointer(offset), Value());
  else
    emit.make<NVVM::MBarrierArriveExpectTxOp>(Type(), lowering.sharedPointer(offset), expected,
                                              NVVM::MemScopeKind::CTA, false, Value());
}

void lower(Lowering &lowering, PollOp op) {
  Emitter &emit = lowering.emit;
  auto [stage, phase] = lowering.cursors.peek(emit, op);
  Value isFull = testBarrier(lowering, fullBarrier(lowering, op.getChannelOp(), stage), phase);
  if (readerFences(op.getChannelOp()))
    fenceAsyncProxy(emit);
  emit.write(lowering.cursors.polled(op), emit.wrap(emit.select(isFull, emit.i32(1), emit.i32(0))));
}

void lower(Lowering &lowering, WaitOp op) {
  Emitter &emit = lowering.emit;
  ChannelOp channel = op.getChannelOp();
  auto [stage, phase] = lowering.cursors.advance(emit, op);
  Value isFull;
  if (Value polled = lowering.cursors.polled(op)) {
    // An answer that is kept past its loop only holds a predicate register.
    if (!op->getBlock()->getOps<PollOp>().empty())
      isFull = emit.read(polled) == 1;
    emit.write(polled, emit.i32(0));
  }
  waitOnBarrier(lowering, fullBarrier(lowering, channel, stage), phase, channel.getName() + ".full",
                crossesPair(lowering, channel.getFiller(), channel.getReader()), isFull);
  // The threads that started the copies have long gone on, so the reader fences for them.
  if (multipliesAsyncCopy(op))
    fenceAsyncProxy(emit);
  else if (readerFences(channel))
    emit.when(
        isFull ? isFull : emit.constant(emit.getBoolAttr(false)), [] {},
        [&] { fenceAsyncProxy(emit); });
  lowering.set(op, {stage});
}

void lower(Lowering &lowering, SkipOp op) { lowering.cursors.advance(lowering.emit, op); }

void lower(Lowering &lowering, SlotBufferOp op) {
  lowering.set(op,
               {bufferOffset(op.getChannelOp(), lowering.integer(op.getSlot()), op.getIndex())});
}

void lower(Lowering &lowering, ReleaseOp op) {
  // A slot that was carried here is taken to be read as the channel's others are.
  ChannelOp channel = op.getChannelOp();
  Value named = op.getSlot().getDefiningOp<WaitOp>() ? Value(op.getSlot()) : channel;
  bool wasLoaded = llvm::any_of(named.getUsers(), isReadIntoRegisters);
  // Another CTA's loader can't fence for this one's loads, so the reader does.
  if (wasLoaded && channel.getMulticast())
    lowering.emit.ptx("@$0 fence.proxy.async.shared::cta;", {},
                      lowering.scalar(channel.getMulticast()));
  // One lane arrives for its warp, so the warp must have converged. A wait for an MMA does that.
  if (wasLoaded || op.getReaders().empty())
    syncWarp(lowering.emit);
  signalFree(lowering, op);
}

} // namespace raddle::lowering
