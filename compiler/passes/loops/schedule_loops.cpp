// Finds a modulo schedule for each loop that multiplies or works on a channel, in every role.
// Small loads move to stages before the first, since no iteration is long enough to hide them. Then
// products, and waits for other warps, move to later stages for as long as that shortens the
// initiation interval and the tiles fit the registers. expand-loops carries the schedule out.
// A loop that spends much on decoding its left operands keeps one stage, with its MMAs among the
// decoding.
//
//     for j {                               for j {
//       page = load(table[j])                 page = load(table[j])           stage -1
//       s = await mma(q, k[page])       →     s = await mma(q, k[page])       stage 0
//       p = softmax(s)                        p = softmax(s)                  stage 0
//       acc = await mma(p, v[page], acc)      acc = await mma(p, v[page], …)  stage 1
//     }                                     } pingpong

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/loops/expander.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/passes.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// The ops of `loop` that no inner loop holds.
template <typename Op>
SmallVector<Op> ownOps(AnyLoop loop) {
  return llvm::filter_to_vector(
      collect<Op>(loop), [&](Op op) { return op->template getParentOfType<AnyLoop>() == loop; });
}

/// What the knobs were found to apply to.
struct Findings {
  bool overlaps = false, interleaves = false, pingpongs = false, loadsAhead = false;
  std::optional<Location> meeting; ///< Where the warpgroups of a loop wait for one another.
  /// Each role has its own copy of a load, and one remark speaks for all.
  llvm::DenseSet<std::pair<Location, Value>> reportedLoads;
};

class LoopPlanner {
public:
  LoopPlanner(AnyLoop loop, const PassContext &context, Findings &findings)
      : loop(loop), role(loop->getParentOfType<RoleOp>()), context(context), findings(findings),
        scheduler(loop, context.target), best(scheduler.sequential()),
        budget(tileRegisters(context.target, role.getTotalWarpgroups(), true)) {}

  LogicalResult plan() {
    startLoadsEarly();
    bool interleaves = interleave();
    if (!interleaves && failed(overlap()))
      return failure();
    annotate(loop, best);
    if (!interleaves)
      choosePingpong();
    return success();
  }

private:
  void startLoadsEarly() {
    // Each holds its registers for an iteration more.
    constexpr int64_t mostEarlyLoads = 32;
    int64_t tried = 0;
    for (GlobalAccess load : isOverWorkItems(loop)
                                 ? SmallVector<GlobalAccess>()
                                 : llvm::to_vector(loop.getBody()->getOps<GlobalAccess>())) {
      // A larger one would hold its registers twice. plan-shared-memory has tried to give it a
      // ring.
      if (!isa<LoadOp, GatherOp>(load) ||
          (tileOf(load->getResult(0)) && layoutOf(load->getResult(0)).valueCount() >
                                             context.target.heuristics.mostValuesInFlight))
        continue;
      StringRef obstacle;
      if (context.knobs.loadAhead.isPinnedOff())
        obstacle = "pinned so";
      else if (++tried > mostEarlyLoads)
        obstacle = "the loop has too many small loads; load them as one tile";
      else if (isWritable(load.getWindowOp()))
        obstacle = "the kernel may write it";
      else if (ModuloSchedule moved = best;
               scheduler.startEarly(moved, load) && scheduler.complete(moved))
        best = std::move(moved);
      else
        obstacle = "its place depends on a product";
      findings.loadsAhead |= obstacle.empty();

      std::string tensor = nameOf(load.getWindowOp());
      if (!findings.reportedLoads.insert({load.getLoc(), load.getWindowOp().getTensor()}).second)
        continue;
      if (obstacle.empty())
        remark(load.getLoc(), "load_ahead.in_registers", "{tensor} is loaded an iteration early",
               tensor);
      else
        remark(load.getLoc(), "load_ahead.missed",
               "{tensor} is loaded into registers when it is needed: {reason}", tensor, obstacle);
    }
  }

  /// A warp issues nothing else while an MMA reads its registers, so a later stage would hide
  /// little of the decoding, and hold the operand twice. Other warps fill the short gaps instead.
  bool interleave() {
    SmallVector<MmaOp> mmas = ownOps<MmaOp>(loop);
    // Arithmetic on a product, and making a right operand, do gain from a stage of their own.
    auto onlyDecodes = [&](MmaOp mma) {
      Value lhs = mma.getLhs();
      auto slot = storageOf(mma.getRhs()).getDefiningOp<SlotBufferOp>();
      Operation *await = awaitOf(mma);
      return isInRegisters(lhs) && lhs.getParentBlock() == loop.getBody() && isDecoded(lhs) &&
             slot && slot.getChannelOp().getFiller() == RoleKind::Loader && await &&
             llvm::all_of(await->getUsers(), llvm::IsaPred<scf::YieldOp, MmaOp>);
    };
    if (context.knobs.overlap.pin || context.knobs.pingpong.isPinnedOn() || mmas.empty() ||
        !llvm::all_of(mmas, onlyDecodes) || loadsForItself(loop))
      return false;
    Cycles cycles = cyclesOf(*loop.getBody(), context.target);
    if (cycles.vector() * context.target.heuristics.interleavedShare < cycles.tensor)
      return false;
    for (MmaOp mma : mmas)
      mma.setInterleaved(true);
    findings.overlaps = findings.interleaves = true;
    remark(loop.getLoc(), "overlap.interleaved",
           "{tensor} cycles of MMAs are issued among the {arithmetic} that decode their operands",
           cycles.tensor, cycles.vector());
    return true;
  }

  LogicalResult overlap() {
    const Knob &knob = context.knobs.overlap;
    Block &body = *loop.getBody();
    bool multiplies = !ownOps<MmaOp>(loop).empty();
    bool replies = !body.getOps<AsyncMma>().empty() &&
                   llvm::any_of(llvm::make_pointer_range(body), awaitsReply);
    // A work loop's order matters little beside that of a loop inside it.
    if (!(multiplies || replies) || (isOverWorkItems(loop) && collect<AnyLoop>(loop).size() > 1))
      return success();
    findings.overlaps = true;
    // Waiting for other warps a pass later costs no registers, so a fallback keeps that.
    if (knob.isPinnedOff() && !(knob.isFallback && replies))
      return reportMissed(knob, loop.getLoc(), "");
    if (loadsForItself(loop) && multiplies)
      return reportMissed(knob, loop.getLoc(), "its warpgroups fill their own channels");
    if (isSteeredByConsumers())
      return reportMissed(knob, loop.getLoc(), "its loads wait for a scalar from the last pass");

    InitiationInterval sequential = best.interval;
    ModuloSchedule inPlace = best;
    if (multiplies)
      inPlace.ordering = Ordering::Eager;
    scheduler.complete(inPlace);
    if (multiplies && registersOf(inPlace) > std::max(budget, registersOf(best))) {
      inPlace.ordering = Ordering::Frugal;
      scheduler.complete(inPlace);
    }
    best = inPlace;
    inPlace.ordering = multiplies ? Ordering::Eager : Ordering::AsWritten;
    // The model is too kind to a single stage, whose MMAs are issued apart, unless barriers keep
    // the warpgroups in step anyway. And each further stage costs code and registers.
    InitiationInterval toBeat =
        contains<SyncOp>(loop) ? std::min(best.interval, sequential) : sequential;
    for (ModuloSchedule from = inPlace;
         improve(scheduler.retimings(from, knob.isPinnedOff()), toBeat);) {
      from = best;
      toBeat = {best.interval.shared -
                best.interval.shared / context.target.heuristics.negligibleShare};
    }
    for (ModuloSchedule &reordered : scheduler.reorderings(best))
      if (reordered.interval < best.interval)
        best = std::move(reordered);

    // A seesaw overlaps its iterations by itself.
    if (best.lastStage() == 0 && containsOp(loop, isTurn))
      return success();
    if (best.lastStage() == 0)
      return reportMissed(knob, loop.getLoc(), obstacle(),
                          refused ? 100 * best.interval.shared / refused->interval.shared - 100
                                  : 0);
    // Where the units limit either schedule, the gain is in one warpgroup's latency.
    auto gain = best.interval.shared < sequential.shared ? &InitiationInterval::shared
                                                         : &InitiationInterval::alone;
    remark(
        loop.getLoc(), "overlap.stages",
        "each iteration runs in {stages} stages, which takes {cycles} cycles rather than {before}",
        best.lastStage() + 1, best.interval.*gain, sequential.*gain);
    return success();
  }

  /// Takes the fastest candidate that is fast enough and fits the registers.
  bool improve(std::vector<ModuloSchedule> candidates, InitiationInterval toBeat) {
    std::ranges::stable_sort(candidates, {}, &ModuloSchedule::interval);
    for (ModuloSchedule &candidate : candidates) {
      bool isForced = context.knobs.overlap.isPinnedOn() && best.lastStage() == 0;
      if (candidate.interval >= toBeat &&
          !(isForced && candidate.lastStage() > 0 && !hasSingleSlot()))
        break;
      int64_t need = role.getKind() == RoleKind::Consumer ? registersOf(candidate) : 0;
      if (need <= budget || need <= registersOf(best) || isForced) {
        best = std::move(candidate);
        return true;
      }
      if (!refused || need < refused->registers)
        refused = {need, candidate.interval};
    }
    return false;
  }

  /// Of an expanded copy.
  int64_t registersOf(const ModuloSchedule &schedule) {
    annotate(loop, schedule);
    OpBuilder builder(loop);
    auto trial = scf::ExecuteRegionOp::create(builder, loop.getLoc(), loop->getResultTypes());
    builder.createBlock(&trial.getRegion());
    Operation *copy = builder.clone(*loop);
    scf::YieldOp::create(builder, loop.getLoc(), copy->getResults());
    expand(cast<AnyLoop>(copy), context.target);
    int64_t need = peakRegisters(trial.getRegion().front(), role.getReplicaThreads());
    trial.erase();
    return need;
  }

  /// Then a pass that waited early for its tiles would hold up the scalar that they wait for.
  bool isSteeredByConsumers() {
    RoleOp consumer = consumerOf(role->getParentOfType<tile::KernelOp>());
    return role != consumer && llvm::any_of(collect<SendOp>(consumer), [&](SendOp send) {
             auto around = send->getParentOfType<scf::ForOp>();
             return isOverWorkItems(loop) || (around && !isOverWorkItems(around));
           });
  }

  bool hasSingleSlot() const {
    return llvm::any_of(ownOps<WaitOp>(loop),
                        [](WaitOp wait) { return wait.getChannelOp().getStages() == 1; });
  }

  std::string obstacle() {
    if (refused)
      return llvm::formatv("it would need {0} registers for tiles, of {1}; choose smaller tiles",
                           refused->registers, budget);
    if (llvm::any_of(llvm::make_pointer_range(*loop.getBody()), isFence))
      return "a product, a store or a buffered load is inside a branch or an inner loop, so MMAs "
             "overlap only within that";
    if (hasSingleSlot())
      return "a channel has only one stage; choose smaller tiles";
    return "no order of its MMAs is faster";
  }

  /// Left alone, the warpgroups would want the same unit at once.
  void choosePingpong() {
    const Knob &knob = context.knobs.pingpong;
    if (knob.isPinnedOff() || role.getWarpgroups() == 1 || role.getReplicas() > 1 ||
        ownOps<MmaOp>(loop).empty() || loadsForItself(loop))
      return;
    // Warpgroups that wait for one another's tiles find a better stagger by themselves.
    // In a seesaw they don't even issue as many MMAs as each other.
    SmallVector<Operation *> meetings;
    loop->walk([&](Operation *op) {
      if (isa<SyncOp>(op) || isTurn(op))
        meetings.push_back(op);
    });
    if (!knob.isPinnedOn())
      llvm::copy_if(ownOps<WaitOp>(loop), std::back_inserter(meetings), awaitsReply);
    if (!meetings.empty()) {
      findings.meeting = meetings.front()->getLoc();
      return;
    }
    Cycles cycles = cyclesOf(*loop.getBody(), context.target);
    if (cycles.vector() * context.target.heuristics.negligibleShare < cycles.tensor &&
        !knob.isPinnedOn())
      return;
    findings.pingpongs = true;
    loop->setAttr(pingpongAttribute, UnitAttr::get(loop.getContext()));
    remark(loop.getLoc(), "pingpong.in_loop",
           "warpgroups alternate: {arithmetic} cycles of arithmetic under {tensor} of MMAs",
           cycles.vector(), cycles.tensor);
  }

  AnyLoop loop;
  RoleOp role;
  const PassContext &context;
  Findings &findings;
  ModuloScheduler scheduler;
  ModuloSchedule best;
  int64_t budget; ///< Registers for tiles.
  /// The faster schedule that came nearest to fitting.
  struct Refused {
    int64_t registers;
    InitiationInterval interval;
  };
  std::optional<Refused> refused;
};

/// Says why a knob that no loop had a use for is off.
LogicalResult reportUnused(tile::KernelOp kernel, const PassContext &context,
                           const Findings &findings) {
  const Knobs &knobs = context.knobs;
  RoleOp role = consumerOf(kernel);
  // An issuer runs as far ahead as its channels allow, and use-tensor-memory staggers its rings.
  bool hasIssuer = hasWorkFor(kernel, RoleKind::Issuer);
  if (!findings.overlaps && !hasIssuer && knobs.overlap.pin &&
      failed(reportMissed(knobs.overlap, kernel.getLoc(), "no loop holds an MMA")))
    return failure();
  if (!findings.loadsAhead && !contains<SmemLoadOp>(kernel) && knobs.loadAhead.isPinnedOn())
    return reportMissed(
        knobs.loadAhead, kernel.getLoc(),
        "no loop has a load that could start early; without MMAs, that takes over " +
            Twine(context.target.heuristics.mostValuesInFlight) + " values a thread");
  if (findings.pingpongs || hasIssuer || role.getReplicas() > 1 ||
      (!contains<MmaOp>(role) && !knobs.pingpong.pin))
    return success();
  if (findings.interleaves)
    return reportMissed(knobs.pingpong, role.getLoc(), "the MMAs are issued among the arithmetic");
  if (findings.meeting)
    return reportMissed(knobs.pingpong, *findings.meeting,
                        "the warpgroups wait for one another in every iteration");
  return reportMissed(
      knobs.pingpong, role.getLoc(),
      role.getWarpgroups() == 1
          ? "there is only one consumer"
          : "no loop runs arithmetic beside its MMAs, and one warpgroup can't take a "
            "whole work item, which would hide the epilogue");
}

} // namespace

LogicalResult scheduleLoops(tile::KernelOp kernel, const PassContext &context) {
  Findings findings;
  for (AnyLoop loop : collect<AnyLoop>(kernel))
    if ((!ownOps<AsyncMma>(loop).empty() || !ownOps<ChannelUse>(loop).empty()) &&
        failed(LoopPlanner(loop, context, findings).plan()))
      return failure();
  return reportUnused(kernel, context, findings);
}

} // namespace raddle
