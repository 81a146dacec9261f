// Software-pipelines each innermost loop that holds an MMA, across two iterations. Each
// way to cut the dependence graph at an MMA or at its wait is expanded, list-scheduled and timed by
// the resource model, and the fastest that fits the registers is kept.
//
//     for j {                               s = await mma(q, k[0]); p = softmax(s)
//       s = await mma(q, k[j])              for j from 1 {
//       p = softmax(s)                →       next = mma(q, k[j]); last = mma(p, v[j - 1], acc)
//       acc = await mma(p, v[j], acc)         p = softmax(await next); acc = await last
//     }                                     }
//                                           acc = await mma(p, v[last], acc)
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"
#include "compiler/passes/loops/reordering.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

using OpSet = llvm::DenseSet<Operation *>;

SmallVector<Operation *> opsIn(llvm::iterator_range<Block::iterator> range) {
  return llvm::to_vector(llvm::make_pointer_range(range));
}

/// `seeds` with all that depends on them, and the ops that cost nothing and serve only those.
OpSet latePart(Block &body, ArrayRef<Operation *> seeds) {
  OpSet late(seeds.begin(), seeds.end());
  auto isLate = [&](Operation *op) { return late.contains(op); };
  SmallVector<Operation *> ops = opsIn(body.without_terminator());
  DependenceGraph graph(ops);
  for (Operation *op : ops)
    if (llvm::any_of(graph.predecessorsOf(op), isLate))
      late.insert(op);
  // The loop carries bytes packed four to a word. Reordering them after the cut would mean
  // repacking, so that stays in the early part.
  auto costsNothing = [](Operation *op) {
    if (auto reinterpret = dyn_cast<ReinterpretOp>(op))
      return bytesOf(reinterpret.getType().getElementType()) > 1;
    return isa<WaitOp, SmemLoadOp, SlotBufferOp, TransposeOp, WindowOp, tile::BroadcastOp>(op);
  };
  for (Operation *op : llvm::reverse(ops))
    if (costsNothing(op) && llvm::all_of(op->getUsers(), isLate))
      late.insert(op);
  return late;
}

/// Whether an MMA only adds to its own result from the iteration before, and so needs no wait.
bool accumulatesInPlace(MmaOp mma, AwaitOp await, scf::ForOp loop) {
  Value start = mma.getAcc();
  while (auto earlier = start ? start.getDefiningOp<AwaitOp>() : nullptr)
    start = earlier.getPending().getDefiningOp<MmaOp>().getAcc();
  auto carried = dyn_cast_if_present<BlockArgument>(start);
  return carried && carried.getOwner() == loop.getBody() && carried.hasOneUse() &&
         isa<BufferType>(mma.getLhs().getType()) && await->hasOneUse() &&
         loop.getTiedLoopYieldedValue(carried)->get() == await;
}

SmallVector<OpSet> candidateCuts(scf::ForOp loop) {
  constexpr size_t maxCuts = 16; // Each is tried on a copy of the whole body.
  Block &body = *loop.getBody();
  SmallVector<OpSet> cuts;
  SmallVector<Operation *> chainEnds;
  for (AwaitOp await : body.getOps<AwaitOp>()) {
    auto mma = await.getPending().getDefiningOp<MmaOp>();
    if (accumulatesInPlace(mma, await, loop))
      chainEnds.push_back(await);
    if (cuts.size() >= maxCuts)
      continue;
    // What prepares the accumulator may wait for the next iteration too.
    Operation *preparation = mma.getAcc() ? mma.getAcc().getDefiningOp() : nullptr;
    if (preparation && preparation->getBlock() == &body && !isa<AwaitOp>(preparation))
      cuts.push_back(latePart(body, preparation));
    cuts.push_back(latePart(body, mma.getOperation()));
  }
  if (!chainEnds.empty())
    cuts.push_back(latePart(body, chainEnds));
  llvm::erase_if(cuts, [&](const OpSet &late) {
    return llvm::all_of(body.getOps<MmaOp>(), [&](MmaOp mma) { return late.contains(mma); });
  });
  return cuts;
}

/// The tensor cores run MMAs in order, so one may accumulate onto another that is still running.
void chainAccumulators(Block &block) {
  for (MmaOp mma : block.getOps<MmaOp>()) {
    auto await = mma.getAcc() ? mma.getAcc().getDefiningOp<AwaitOp>() : nullptr;
    if (!await || await->getBlock() != &block || !await->hasOneUse())
      continue;
    // Only instructions of one shape are ordered, and the operands' type sets the depth.
    auto earlier = await.getPending().getDefiningOp<MmaOp>();
    if (!earlier ||
        tileOf(earlier.getRhs()).getElementType() == tileOf(mma.getRhs()).getElementType())
      mma.getAccMutable().assign(await.getPending());
  }
}

/// Moves the releases and arrivals that follow the loop ahead of its epilogue, the last late part,
/// unless the epilogue still needs what they give up.
void signalBeforeDrain(scf::ForOp loop, RotatedLoop rotated, const OpSet &late) {
  auto concernsLatePart = [&](Operation *signal) {
    auto release = dyn_cast<ReleaseOp>(signal);
    if (!release)
      return llvm::any_of(late, llvm::IsaPred<WaitOp>);
    for (Operation *buffer : release.getSlot().getUsers())
      for (Operation *mma : isa<SlotBufferOp>(buffer) ? usersOfMemory(buffer->getResult(0))
                                                      : SmallVector<Operation *>())
        if (llvm::any_of(mma->getUsers(), [&](Operation *await) { return late.contains(await); }))
          return true;
    return false;
  };
  for (Operation *op : opsIn({std::next(loop->getIterator()), loop->getBlock()->end()})) {
    if (isPure(op))
      continue;
    if (!isa<ReleaseOp, PingpongArriveOp>(op))
      break;
    if (!concernsLatePart(op) && !llvm::any_of(op->getOperandTypes(), llvm::IsaPred<PendingType>)) {
      OpBuilder(rotated.guard.elseYield()).clone(*op);
      op->moveAfter(rotated.steady);
    }
  }
}

/// Schedules each run of ops in `block` that lies between loops.
void scheduleAroundLoops(Block &block, const Target &target) {
  chainAccumulators(block);
  SmallVector<Operation *> run;
  for (Operation *op : opsIn(block)) {
    if (isa<scf::ForOp, scf::YieldOp>(op))
      listSchedule(std::exchange(run, {}), target);
    else
      run.push_back(op);
  }
}

/// The tensor cores would idle during the arithmetic on an iteration's last product. So if several
/// earlier MMAs feed only the next iteration, the last of those is moved behind that product.
void coverLastProduct(Block &body) {
  auto awaits = llvm::to_vector(body.getOps<AwaitOp>());
  auto isForNextIteration = [&](AwaitOp await) {
    return await->hasOneUse() && *await->user_begin() == body.getTerminator();
  };
  if (awaits.empty() || isForNextIteration(awaits.back()))
    return;
  Operation *last = awaits.back().getPending().getDefiningOp();
  llvm::erase_if(awaits, [&](AwaitOp await) {
    return !isForNextIteration(await) || await->isBeforeInBlock(last);
  });
  if (awaits.size() < 2)
    return;
  AwaitOp await = awaits.back();
  auto mma = await.getPending().getDefiningOp<MmaOp>();
  if (isOrderedByBarriers(mma) || !mma->isBeforeInBlock(last))
    return;
  mma->moveAfter(last);
  await->moveBefore(body.getTerminator());
  for (Operation *user : mma->getUsers())
    if (isa<ReleaseOp>(user))
      user->moveBefore(body.getTerminator());
}

/// A wait takes its channel's next slot, so two on one channel can't change places.
bool waitsTwiceOnAChannel(scf::ForOp loop) {
  llvm::SmallDenseSet<Value> channels;
  return !llvm::all_of(loop.getOps<WaitOp>(),
                       [&](WaitOp wait) { return channels.insert(wait.getChannel()).second; });
}

class Pipeliner {
public:
  Pipeliner(scf::ForOp loop, const PassContext &context)
      : loop(loop), role(loop->getParentOfType<RoleOp>()), context(context),
        budget(tileRegisters(context.target, role.getTotalWarpgroups(), true)) {}

  /// Why the loop stays as it is; empty if it was pipelined.
  std::string run() {
    if (llvm::any_of(*loop.getBody(), [](Operation &op) { return op.getNumRegions() > 0; }))
      return "its body has control flow of its own";
    if (loadsForItself(loop))
      return "its warpgroups fill their own channels";
    if (waitsTwiceOnAChannel(loop))
      return "an iteration takes several slots of one channel";
    if (!waitsForConsumers(loop).empty())
      return lagSharedProducts();

    std::string obstacle = "no order of its MMAs is faster";
    LoopTiming sequential = time(loop), best = contains<SyncOp>(loop) ? timeInPlace() : sequential;
    std::optional<OpSet> chosen;
    for (OpSet &late : hasSpareStages() ? candidateCuts(loop) : SmallVector<OpSet>()) {
      if (leavesNoSlotToFill(late))
        continue;
      RotatedLoop trial = rotateLoop(loop, late);
      scheduleAroundLoops(*trial.steady.getBody(), context.target);
      LoopTiming timing = time(trial.steady);
      int64_t need = peakRegisters(*trial.guard.thenBlock(), role.getReplicaThreads());
      if (timing < best && need > budget && !context.knobs.overlap.isPinnedOn())
        obstacle = llvm::formatv("it would need {0} registers for tiles, of {1}", need, budget);
      else if (timing < best)
        std::tie(best, chosen) = std::pair(timing, std::move(late));
      trial.guard.erase();
    }
    if (!chosen) {
      scheduleInPlace(*loop.getBody());
      return hasSpareStages() ? obstacle : "a channel has only one stage";
    }
    remark(loop.getLoc(), "overlap.rotated",
           "part of each iteration runs under the next, which takes a warpgroup {cycles} cycles "
           "rather than {before}",
           best.alone, sequential.alone);
    commit(*chosen);
    return "";
  }

private:
  LoopTiming time(AnyLoop candidate) {
    return timeLoop(*candidate.getBody(), context.target, role.getWarpgroups());
  }

  /// A rotated loop holds one iteration's slot while it waits for the next one's.
  bool hasSpareStages() {
    return llvm::all_of(loop.getOps<WaitOp>(),
                        [](WaitOp wait) { return wait.getChannelOp().getStages() > 1; });
  }

  /// Delays by an iteration the MMAs on tiles that the warpgroups make for one another. A warpgroup
  /// then waits only for another that is a whole iteration behind.
  std::string lagSharedProducts() {
    OpSet late =
        latePart(*loop.getBody(), llvm::to_vector_of<Operation *>(waitsForConsumers(loop)));
    auto isLoaded = [](Operation *op) {
      return isa<WaitOp>(op) && channelOf(op).getFiller() != RoleKind::Consumer;
    };
    if (contains<SyncOp>(loop) || llvm::any_of(late, isLoaded)) {
      scheduleInPlace(*loop.getBody());
      return "its warpgroups wait for one another, so MMAs overlap only within an iteration";
    }
    remark(loop.getLoc(), "overlap.lagged", "products of shared tiles run an iteration late");
    RotatedLoop rotated = delayByAnIteration(loop, late);
    eraseDeadOps(rotated.guard);
    scheduleInPlace(*rotated.steady.getBody());
    scheduleAroundLoops(*rotated.guard.thenBlock(), context.target);
    return "";
  }

  /// A slot that both parts multiply is held through two iterations, and a third must be loading.
  bool leavesNoSlotToFill(const OpSet &late) {
    return llvm::any_of(loop.getOps<ReleaseOp>(), [&](ReleaseOp release) {
      auto isLate = [&](Value pending) { return late.contains(pending.getDefiningOp()); };
      return release.getChannelOp().getStages() < 3 && llvm::any_of(release.getReaders(), isLate) &&
             !llvm::all_of(release.getReaders(), isLate);
    });
  }

  LoopTiming timeInPlace() {
    auto trial = cast<scf::ForOp>(OpBuilder(loop).clone(*loop));
    scheduleInPlace(*trial.getBody());
    LoopTiming timing = time(trial);
    trial.erase();
    return timing;
  }

  /// MMAs that are issued sooner hold their registers longer. If too many, each stays behind
  /// the arithmetic that was written before it.
  void scheduleInPlace(Block &body) {
    auto need = [&] { return peakRegisters(*role.getBody(), role.getReplicaThreads()); };
    SmallVector<Operation *> written = opsIn(body.without_terminator());
    int64_t before = need();
    scheduleAroundLoops(body, context.target);
    if (need() <= std::max(budget, before)) {
      coverLastProduct(body);
      return finishArithmeticBefore(body, llvm::IsaPred<AwaitOp>, context.target);
    }
    for (Operation *op : written)
      op->moveBefore(body.getTerminator());
    SmallVector<Operation *> run;
    for (Operation *op : written) {
      if (isa<MmaOp>(op) && llvm::any_of(run, llvm::IsaPred<MmaOp>))
        listSchedule(std::exchange(run, {}), context.target);
      run.push_back(op);
    }
    listSchedule(run, context.target);
    finishArithmeticBefore(body, llvm::IsaPred<MmaOp>, context.target);
  }

  void commit(const OpSet &late) {
    RotatedLoop rotated = rotateLoop(loop, late);
    scheduleAroundLoops(*rotated.steady.getBody(), context.target);
    finishArithmeticBefore(*rotated.steady.getBody(), llvm::IsaPred<AwaitOp>, context.target);
    scheduleAroundLoops(*rotated.guard.thenBlock(), context.target);
    signalBeforeDrain(loop, rotated, late);
    loop->replaceAllUsesWith(rotated.guard);
    loop.erase();
  }

  scf::ForOp loop;
  RoleOp role;
  const PassContext &context;
  int64_t budget; ///< Registers for tiles.
};

} // namespace

LogicalResult pipelineLoops(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.overlap;
  if (hasWorkFor(kernel, RoleKind::Issuer))
    return success();
  SmallVector<scf::ForOp> loops = collect<scf::ForOp>(consumerOf(kernel));
  // `lagSharedProducts` costs no registers, so it applies even with the knob off.
  if (knob.isPinnedOff()) {
    llvm::erase_if(loops, [](scf::ForOp loop) { return waitsForConsumers(loop).empty(); });
    if (loops.empty())
      return reportMissed(knob, kernel.getLoc(), "");
  }
  llvm::erase_if(loops, [](scf::ForOp loop) {
    bool multiplies = collect<scf::ForOp>(loop).size() == 1 ? contains<MmaOp>(loop)
                                                            : !loop.getOps<MmaOp>().empty();
    return isOverWorkItems(loop) || !multiplies;
  });
  for (scf::ForOp loop : loops) {
    Location location = loop.getLoc();
    std::string obstacle = Pipeliner(loop, context).run();
    if (!obstacle.empty() && failed(reportMissed(knob, location, obstacle)))
      return failure();
  }
  return loops.empty() && knob.pin ? reportMissed(knob, kernel.getLoc(), "no loop holds an MMA")
                                   : success();
}

} // namespace raddle
