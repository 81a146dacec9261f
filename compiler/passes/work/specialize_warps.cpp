// Splits the one sequential role by the ends of its channels. A producer warpgroup takes the
// copies, the transposes and the issue of MMAs into TMEM, each with its own copy of the loops and
// scalars that it needs. A rescaler takes its ops, and the consumers keep the rest. Replicas of the
// consumers take the work units round-robin, and skip the slots of the others' units. A scalar
// that comes from a tile can't be copied, so the consumers send it.
//
//     role consumer {                      role producer { for { acquire; copy; commit } }
//       for { acquire; copy; commit   →    role consumer { for { wait; mma; release } }
//             wait; mma; release }
//     }
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Replaces each copy of a scalar from a tile by a message from its original in `from`.
void sendScalars(const Slice &slice, Block &from, const IRMapping &mapping) {
  auto consumer = from.getParent()->getParentOfType<RoleOp>();
  for (tile::ExtractOp extract : collect<tile::ExtractOp>(from.getParentOp())) {
    if (!slice.contains(extract.getOperation()))
      continue;
    ImplicitLocOpBuilder at(extract.getLoc(), consumer->getBlock(), consumer->getBlock()->begin());
    Value mailbox = MailboxOp::create(at);
    at.setInsertionPointAfter(extract);
    SendOp::create(at, extract, mailbox);
    Operation *copy = mapping.lookup(extract.getResult()).getDefiningOp();
    at.setInsertionPoint(copy);
    copy->replaceAllUsesWith(ReceiveOp::create(at, extract.getType(), mailbox));
    copy->erase();
    remark(extract.getLoc(), "specialize.sent_scalar",
           "the loads that this scalar steers wait until the consumers have sent it");
  }
}

/// Gives another role what `roots` need of the consumers' block.
void shareSlice(ArrayRef<Operation *> roots, Block &from, OpBuilder &builder, IRMapping &mapping) {
  Slice slice = Slice::ofAnotherRole();
  for (Operation *root : roots)
    slice.add(root);
  slice.clone(from, builder, mapping);
  sendScalars(slice, from, mapping);
}

bool isInItemLoop(Operation *op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return loop && !isOverWorkItems(loop);
}

/// The first loader that streams tiles draws the tickets. It wants its next item just early enough
/// for the loads to arrive in time.
void chooseDrawer(RoleOp producer) {
  for (AcquireOp acquire : collect<AcquireOp>(producer)) {
    if (!isInItemLoop(acquire) || roleKindOf(acquire) != RoleKind::Loader)
      continue;
    auto items = acquire->getParentOfType<WorkLoopOp>();
    return items.setDraws(items.getTicketed());
  }
}

/// A ring that an iteration needs all of can't load ahead, so its next tiles are prefetched into
/// L2. That goes before the wait for the iteration's first slot, which is the long one.
void prefetchWhileWaiting(RoleOp producer) {
  for (CopyOp copy : collect<CopyOp>(producer)) {
    auto loop = dyn_cast<scf::ForOp>(copy->getParentOp());
    SmallVector<AcquireOp> needed{copy.getSlot().getDefiningOp<AcquireOp>()};
    if (loop)
      needed = llvm::filter_to_vector(loop.getOps<AcquireOp>(), [&](AcquireOp acquire) {
        return acquire.getChannel() == copy.getChannel();
      });
    if (!copy.getTma() || (copy.getMulticast() && needed.size() == 1) ||
        copy.getChannelOp().getStages() > needed.size())
      continue;
    OpBuilder builder(needed.front());
    Value window;
    if (needed.size() > 1) {
      IRMapping mapping;
      mapping.map(loop.getBody()->getArguments(), loop.getBody()->getArguments());
      window = recompute(copy.getWindow(), loop.getRegion(), builder, mapping);
    }
    if (!window) {
      window = copy.getWindow();
      builder.setInsertionPoint(copy.getSlot().getDefiningOp());
    }
    PrefetchOp::create(builder, copy.getLoc(), window, copy.getChannel(), copy.getIndex());
  }
}

/// Gives each channel's ops to one of `warps`. If there are too few warps, the channels that are
/// filled once for a work item share one, so that none of them waits for a loop to end.
SmallVector<SmallVector<Operation *>> dealByChannel(ArrayRef<Operation *> ops, size_t warps) {
  llvm::SetVector<Operation *> channels, looped;
  for (Operation *op : ops) {
    channels.insert(channelOf(op));
    if (isInItemLoop(op))
      looped.insert(channelOf(op));
  }
  bool separates = warps > 1 && channels.size() > warps && looped.size() < channels.size();
  size_t loopWarps = separates ? std::min(looped.size(), warps - 1) : 0, inLoop = 0, others = 0;
  DenseMap<Operation *, size_t> warpOf;
  for (Operation *channel : channels)
    warpOf[channel] = separates && looped.contains(channel)
                          ? inLoop++ % loopWarps
                          : loopWarps + others++ % (warps - loopWarps);
  SmallVector<SmallVector<Operation *>> byWarp(warps);
  for (Operation *op : ops)
    byWarp[warpOf[channelOf(op)]].push_back(op);
  return byWarp;
}

bool carriesRows(ChannelOp channel) {
  return llvm::all_of(channel->getUsers(), [](Operation *op) {
    return !isa<CopyOp>(op) || isRowCopy(cast<CopyOp>(op));
  });
}

class RoleSplitter {
public:
  explicit RoleSplitter(RoleOp consumer)
      : consumer(consumer), builder(consumer),
        rings(ringsOf(consumer->getParentOfType<tile::KernelOp>())),
        warps(loaderWarpsOf(consumer->getParentOfType<tile::KernelOp>())) {
    consumer.walk([&](Operation *op) {
      if (std::optional<RoleKind> kind = roleKindOf(op); kind && kind != RoleKind::Consumer)
        work[*kind].push_back(op);
    });
  }

  void split() {
    addProducer();
    if (!work[RoleKind::Rescaler].empty())
      addRescaler();
    llvm::DenseSet<Operation *> moved;
    for (const auto &[kind, ops] : work)
      moved.insert_range(ops);
    consumer.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (moved.contains(op) || (op != consumer && isOpTriviallyDead(op)))
        op->erase();
    });
  }

private:
  RoleOp addRole(RoleKind kind) {
    builder.setInsertionPoint(consumer);
    auto role = RoleOp::create(builder, consumer.getLoc(), kind, 1, 1, nullptr);
    builder.createBlock(&role.getRegion());
    return role;
  }

  void addWork(ArrayRef<Operation *> ops) {
    SmallVector<Operation *> roots(ops);
    llvm::append_range(roots, consumer.getOps<TicketsOp>());
    IRMapping mapping;
    shareSlice(roots, *consumer.getBody(), builder, mapping);
  }

  void addWarpRange(RoleKind kind, ArrayRef<Operation *> ops, int64_t first, int64_t count,
                    bool elected) {
    if (ops.empty())
      return;
    auto range = WarpRangeOp::create(builder, consumer.getLoc(), kind, first, count, elected);
    OpBuilder::InsertionGuard guard(builder);
    builder.createBlock(&range.getRegion());
    addWork(ops);
  }

  /// A TMA copy takes one thread, so each channel gets a warp of its own and never waits behind a
  /// full one. Transposes take all those warps but one, and single rows by cp.async take one. If
  /// threads copy more from global memory, all warps work on every channel. The last warps are
  /// issuers, one for each ring.
  void addProducer() {
    RoleOp producer = addRole(RoleKind::Producer);
    // A whole warp searches a range many times faster than one thread.
    bool isElected = !contains<FindOp>(consumer);
    bool transposes = !work[RoleKind::Transposer].empty();
    SmallVector<Operation *> ofRows, others;
    for (Operation *op : work[RoleKind::Loader])
      (!transposes && carriesRows(channelOf(op)) ? ofRows : others).push_back(op);
    if (llvm::all_of(others,
                     [](Operation *op) { return !isa<CopyOp>(op) || cast<CopyOp>(op).getTma(); })) {
      int64_t left = warps - (ofRows.empty() ? 0 : 1);
      for (auto [warp, ops] : llvm::enumerate(dealByChannel(others, transposes ? 1 : left)))
        addWarpRange(RoleKind::Loader, ops, warp, 1, isElected);
      addWarpRange(RoleKind::Loader, ofRows, left, 1, false);
      addWarpRange(RoleKind::Transposer, work[RoleKind::Transposer], 1, warps - 1, false);
    } else {
      addWarpRange(RoleKind::Loader,
                   llvm::to_vector(llvm::concat<Operation *>(work[RoleKind::Loader],
                                                             work[RoleKind::Transposer])),
                   0, warps, false);
    }
    addWarpRange(RoleKind::Issuer, work[RoleKind::Issuer], warps, warpgroupSize / warpSize - warps,
                 true);
    prefetchWhileWaiting(producer);
    chooseDrawer(producer);
  }

  /// One warpgroup serves all rings. It repeats each rescaling, from its first wait to its commit.
  void addRescaler() {
    RoleOp rescaler = addRole(RoleKind::Rescaler);
    addWork(work[RoleKind::Rescaler]);
    for (RescaleOp rescale : rings > 1 ? collect<RescaleOp>(rescaler) : SmallVector<RescaleOp>()) {
      Operation *first = rescale, *last = rescale;
      while (first->getPrevNode() && channelOf(first->getPrevNode()) &&
             !isa<CommitOp>(first->getPrevNode()))
        first = first->getPrevNode();
      while (!isa<CommitOp>(last))
        last = last->getNextNode();
      builder.setInsertionPoint(first);
      Block &body = EachRingOp::create(builder, rescale.getLoc(), rings).getRegion().emplaceBlock();
      body.getOperations().splice(body.end(), first->getBlock()->getOperations(),
                                  first->getIterator(), std::next(last->getIterator()));
    }
  }

  RoleOp consumer;
  OpBuilder builder;
  int64_t rings, warps; ///< The warps are the producer's that issue no MMAs.
  std::map<RoleKind, SmallVector<Operation *>> work;
};

/// A release by an issuer or by another CTA arrives asynchronously, and must not find this CTA
/// gone. So the filler ends by acquiring every slot. A channel that only signals can do without:
/// its last release comes before that of a sum, which is waited for.
void awaitLastReleases(tile::KernelOp kernel) {
  for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
    if (!channel.getMulticast() && (channel.getReader() != RoleKind::Issuer || channel.isSignal()))
      continue;
    Operation *filler = *llvm::find_if(channel->getUsers(), llvm::IsaPred<AcquireOp>);
    while (!isa<WarpRangeOp, RoleOp>(filler))
      filler = filler->getParentOp();
    auto builder = OpBuilder::atBlockEnd(&filler->getRegion(0).front());
    for (uint64_t stage = 0; stage < channel.getStages(); ++stage)
      AcquireOp::create(builder, channel.getLoc(), channel);
  }
}

/// Each replica waits on channels only between its pingpong barriers. That staggers the replicas.
/// It also keeps one that has skipped ahead from mistaking an old phase of a slot for its own.
void divideAmongReplicas(RoleOp role) {
  AnyLoop units = *role.getOps<WorkLoopOp>().begin();
  Location location = units.getLoc();
  IRRewriter rewriter(units);
  ScalarBuilder scalars(rewriter, location);
  auto waits = llvm::to_vector_of<Operation *>(collect<WaitOp>(role));
  Value replica = ReplicaOp::create(rewriter, location);

  scf::IfOp branch;
  AnyLoop loop =
      units.createLike(rewriter, units->getOperands(), scalars.get(0), [&](ValueRange arguments) {
        Value owner = arguments[1];
        branch = scf::IfOp::create(rewriter, location, scalars.equal(owner, replica), true);
        Value next = scalars.add(owner, 1);
        return SmallVector{
            scalars.select(scalars.equal(next, int64_t(role.getReplicas())), 0, next)};
      });

  IRMapping mapping;
  mapping.map(units.getInductionVar(), loop.getInductionVar());
  rewriter.setInsertionPointToStart(branch.elseBlock());
  shareSlice(waits, *units.getBody(), rewriter, mapping);
  for (WaitOp wait : collect<WaitOp>(branch)) {
    rewriter.setInsertionPoint(wait);
    SkipOp::create(rewriter, wait.getLoc(), wait.getChannel());
    wait.erase();
  }

  auto [first, last] = spanIn(*units.getBody(), waits);
  rewriter.setInsertionPoint(first);
  PingpongWaitOp::create(rewriter, location);
  rewriter.setInsertionPointAfter(last);
  PingpongArriveOp::create(rewriter, location);
  rewriter.eraseOp(units.getBody()->getTerminator());
  rewriter.inlineBlockBefore(units.getBody(), branch.thenYield(), loop.getInductionVar());
  rewriter.eraseOp(units);
}

} // namespace

LogicalResult specializeWarps(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.specialize;
  RoleOp consumer = consumerOf(kernel);
  if (knob.isPinnedOff() && hasWorkFor(kernel, RoleKind::Issuer))
    return emitError(knob.location.value_or(consumer.getLoc()))
           << "'" << knob.text() << "' can't be honoured: on " << context.target.name
           << ", MMAs are issued by a role of their own. Remove the pin";
  if (knob.isPinnedOff() || !contains<ChannelOp>(kernel)) {
    consumer.setReplicas(1);
    return reportMissed(knob, consumer.getLoc(), "no load goes through a channel");
  }
  remark(consumer.getLoc(), "specialize.on", "a producer warpgroup loads ahead of the consumers");
  RoleSplitter(consumer).split();
  awaitLastReleases(kernel);
  if (consumer.getReplicas() > 1)
    divideAmongReplicas(consumer);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
