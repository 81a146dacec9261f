#include "compiler/passes/loops/modulo_scheduler.h"

#include "compiler/analysis/dependences.h"
#include "compiler/passes/loops/list_scheduler.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// Each retiming orders the whole kernel again.
constexpr size_t mostRetimings = 16;
/// An index may come from a load whose own index does.
constexpr int64_t earliestStage = -2;

/// What one SM can draw from L2 while the others leave it room.
constexpr int64_t peakBytesPerCycle = 64;

/// Whether an op had better run in its users' stage than have its result carried there.
bool followsItsUsers(Operation *op) {
  // Bytes are carried four to a word, and reordering them afterwards would mean packing them again.
  if (auto reinterpret = dyn_cast<ReinterpretOp>(op))
    return bytesOf(reinterpret.getType().getElementType()) > 1;
  return isa<WaitOp, SmemLoadOp, SlotBufferOp, TransposeOp, WindowOp, tile::BroadcastOp>(op);
}

/// The order that keeps as close to `preferred` as `edges` allow. It lacks the ops of any cycle.
SmallVector<Operation *> sortTopologically(ArrayRef<Operation *> preferred,
                                           ArrayRef<Dependence> edges) {
  DenseMap<Operation *, size_t> rank, missing;
  DenseMap<Operation *, SmallVector<Operation *>> successors;
  for (const Dependence &edge : edges) {
    successors[edge.from].push_back(edge.to);
    ++missing[edge.to];
  }
  std::set<size_t> ready;
  for (auto [position, op] : llvm::enumerate(preferred)) {
    rank[op] = position;
    if (missing[op] == 0)
      ready.insert(position);
  }
  SmallVector<Operation *> order;
  while (!ready.empty()) {
    order.push_back(preferred[ready.extract(ready.begin()).value()]);
    for (Operation *next : successors[order.back()])
      if (--missing[next] == 0)
        ready.insert(rank[next]);
  }
  return order;
}

/// Cuts `ops` before each MMA but the first.
SmallVector<ArrayRef<Operation *>> cutAtMmas(ArrayRef<Operation *> ops) {
  SmallVector<ArrayRef<Operation *>> runs;
  while (!ops.empty()) {
    size_t first = ops.take_until(llvm::IsaPred<MmaOp>).size();
    size_t lead = std::min(first + 1, ops.size());
    runs.push_back(
        ops.take_front(lead + ops.drop_front(lead).take_until(llvm::IsaPred<MmaOp>).size()));
    ops = ops.drop_front(runs.back().size());
  }
  return runs;
}

} // namespace

int64_t ModuloSchedule::lastStage() const {
  int64_t last = 0;
  for (int64_t stage : llvm::make_second_range(stages))
    last = std::max(last, stage);
  return last;
}

ModuloScheduler::ModuloScheduler(AnyLoop loop, const Target &target)
    : graph(loop, target), target(target),
      warpgroups(loop->getParentOfType<RoleOp>().getWarpgroups()) {}

ModuloSchedule ModuloScheduler::sequential() const {
  ModuloSchedule schedule;
  schedule.kernel.assign(graph.ops().begin(), graph.ops().end());
  schedule.interval = measure(schedule);
  return schedule;
}

int64_t ModuloScheduler::passesOf(const Dependence &edge, const ModuloSchedule &schedule) {
  return edge.distance + schedule.stageOf(edge.to) - schedule.stageOf(edge.from);
}

bool ModuloScheduler::startEarly(ModuloSchedule &schedule, Operation *load) const {
  auto isLoad = [](Operation *op) {
    return isa<LoadOp, GatherOp>(op) && !isWritable(cast<GlobalAccess>(op).getWindowOp());
  };
  ModuloSchedule moved = schedule;
  moved.stages[load] = std::min<int64_t>(moved.stageOf(load), -1);
  for (bool changed = true; changed;) {
    changed = false;
    for (const Dependence &edge : graph.edges()) {
      int64_t latest = moved.stageOf(edge.to) + edge.distance;
      // What changes nothing may pass a fence whose results it doesn't need.
      auto isFromSource = [&](Value input) { return graph.makerOf(input).first == edge.from; };
      if (moved.stageOf(edge.to) >= 0 ||
          (isFence(edge.from) && llvm::none_of(inputsOf(edge.to), isFromSource)))
        continue;
      if (isLoad(edge.from))
        latest = std::max(latest - 1, earliestStage);
      if (moved.stageOf(edge.from) <= latest)
        continue;
      if (!isLoad(edge.from) && !isPure(edge.from) && !isa<FindOp>(edge.from))
        return false;
      moved.stages[edge.from] = latest;
      changed = true;
    }
  }
  schedule = std::move(moved);
  return true;
}

/// Delays ops until none runs before what it depends on.
void ModuloScheduler::legalize(ModuloSchedule &schedule) const {
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Dependence &edge : graph.edges()) {
      if (int64_t passes = passesOf(edge, schedule); passes < 0) {
        schedule.stages[edge.to] -= passes;
        changed = true;
      }
    }
  }
}

bool ModuloScheduler::delay(ModuloSchedule &schedule, ArrayRef<Operation *> seeds) const {
  for (Operation *seed : seeds)
    ++schedule.stages[seed];
  legalize(schedule);
  for (Operation *op : llvm::reverse(graph.ops())) {
    // A seed is delayed in order to part it from the load that it reads.
    bool feedsSeed = isa<SmemLoadOp>(op) && llvm::any_of(op->getUsers(), [&](Operation *user) {
                       return llvm::is_contained(seeds, user) && !isa<MmaOp>(user);
                     });
    if (!followsItsUsers(op) || feedsSeed || schedule.stageOf(op) < 0)
      continue;
    std::optional<int64_t> needed;
    for (Operation *user : op->getUsers()) {
      int64_t stage = schedule.stageOf(op->getBlock()->findAncestorOpInBlock(*user));
      if (!isa<ReleaseOp>(user))
        needed = std::min(needed.value_or(stage), stage);
    }
    schedule.stages[op] = std::max(schedule.stageOf(op), needed.value_or(0));
  }
  legalize(schedule);

  auto startsFirst = [&](Operation *op) {
    return isa<AsyncMma, SmemLoadOp>(op) && schedule.stageOf(op) == 0;
  };
  return schedule.lastStage() < target.heuristics.mostStages &&
         llvm::any_of(graph.ops(), startsFirst) && complete(schedule);
}

std::vector<ModuloSchedule> ModuloScheduler::retimings(const ModuloSchedule &schedule,
                                                       bool repliesOnly) const {
  if (llvm::any_of(graph.ops(), isFence))
    return {};
  SmallVector<SmallVector<Operation *>> moves;
  SmallVector<Operation *> replies, sums;
  for (Operation *op : graph.ops()) {
    auto isAskedInThisPass = [&](const Dependence &edge) {
      return edge.to == op && edge.latency > 0 && passesOf(edge, schedule) == 0;
    };
    if (awaitsReply(op) && llvm::any_of(graph.edges(), isAskedInThisPass))
      replies.push_back(op);
    auto await = dyn_cast<AwaitOp>(op);
    if (!await || repliesOnly)
      continue;
    if (graph.accumulatesInPlace(await))
      sums.push_back(await);
    // What prepares an accumulator may wait for the next pass too.
    auto mma = await.getPending().getDefiningOp<MmaOp>();
    Operation *preparation = mma.getAcc() ? mma.getAcc().getDefiningOp() : nullptr;
    if (preparation && preparation->getBlock() == op->getBlock() && !isa<AwaitOp>(preparation))
      moves.push_back({preparation});
    moves.push_back({mma});
    // A left operand may be read from shared memory a pass before it is decoded.
    Operation *decoding = mma.getLhs().getDefiningOp();
    auto isLoaded = [](Value operand) { return operand.getDefiningOp<SmemLoadOp>(); };
    if (decoding && decoding->getBlock() == op->getBlock() &&
        llvm::any_of(decoding->getOperands(), isLoaded))
      moves.push_back({decoding});
  }
  // MMAs that share a left operand in registers go together, or it would be needed in both stages.
  for (SmallVector<Operation *> &seeds : moves) {
    Operation *seed = seeds.front();
    auto mma = dyn_cast<MmaOp>(isa<MmaOp>(seed) ? seed : *seed->user_begin());
    for (Operation *other : mma ? graph.ops() : ArrayRef<Operation *>())
      if (auto sibling = dyn_cast<MmaOp>(other);
          sibling && sibling != mma && isa<RankedTensorType>(mma.getLhs().getType()) &&
          originOf(sibling.getLhs()) == originOf(mma.getLhs()))
        seeds.push_back(sibling);
  }
  for (auto [position, reply] : llvm::enumerate(replies))
    moves.emplace_back(ArrayRef(replies).drop_front(position));
  moves.truncate(std::min(moves.size(), mostRetimings));
  if (!sums.empty())
    moves.push_back(sums);

  std::vector<ModuloSchedule> found;
  for (ArrayRef<Operation *> seeds : moves)
    if (ModuloSchedule retimed = schedule; delay(retimed, seeds))
      found.push_back(std::move(retimed));
  return found;
}

std::vector<ModuloSchedule> ModuloScheduler::reorderings(const ModuloSchedule &schedule) const {
  auto isForNextIteration = [](Operation *mma) {
    Operation *await = awaitOf(mma->getResult(0));
    return await->hasOneUse() && *await->user_begin() == await->getBlock()->getTerminator();
  };
  auto mmas = llvm::filter_to_vector(schedule.kernel, llvm::IsaPred<MmaOp>);
  std::vector<ModuloSchedule> found;
  if (schedule.ordering != Ordering::Eager || mmas.empty() || isForNextIteration(mmas.back()))
    return found;
  for (Operation *mma : llvm::make_filter_range(llvm::reverse(mmas), isForNextIteration)) {
    ModuloSchedule reordered = schedule;
    reordered.trailing = mma;
    if (complete(reordered))
      found.push_back(std::move(reordered));
  }
  return found;
}

/// The dependences within one pass through the kernel.
SmallVector<Dependence> ModuloScheduler::kernelEdges(const ModuloSchedule &schedule) const {
  auto edges = llvm::filter_to_vector(graph.edges(), [&](const Dependence &edge) {
    return edge.orders && edge.from != edge.to && passesOf(edge, schedule) == 0;
  });
  for (Operation *op : graph.ops()) {
    // Other warps get their work before this one waits for theirs.
    for (Operation *commit : awaitsReply(op) ? graph.ops() : ArrayRef<Operation *>())
      if (commitsTile(commit) && schedule.stageOf(commit) < schedule.stageOf(op))
        edges.push_back({commit, op});

    auto mma = dyn_cast<MmaOp>(op);
    if (!mma)
      continue;
    if (schedule.trailing && schedule.trailing != op)
      edges.push_back({op, schedule.trailing});
    // A left operand from the pass before has one set of registers, which its MMA still reads.
    Operation *maker = originOf(mma.getLhs()).getDefiningOp();
    if (maker && maker->getBlock() == op->getBlock() &&
        isa<RankedTensorType>(mma.getLhs().getType()) &&
        schedule.stageOf(maker) < schedule.stageOf(mma))
      edges.push_back({awaitOf(mma), maker});
  }
  return edges;
}

bool ModuloScheduler::complete(ModuloSchedule &schedule) const {
  // Early loads go first. Then the oldest iteration does, unless it waits for other warps.
  bool oldestFirst = llvm::none_of(graph.ops(), awaitsReply);
  auto preferred = llvm::to_vector(graph.ops());
  std::ranges::stable_sort(preferred, {}, [&](Operation *op) {
    int64_t stage = schedule.stageOf(op);
    return std::pair(stage >= 0, oldestFirst ? -stage : stage);
  });
  SmallVector<Dependence> edges = kernelEdges(schedule);
  SmallVector<Operation *> valid = sortTopologically(preferred, edges);
  if (valid.size() < preferred.size())
    return false;

  schedule.kernel = valid;
  if (schedule.ordering != Ordering::AsWritten) {
    auto order = DependenceGraph::unordered(valid);
    for (const Dependence &edge : edges)
      order.addEdge(edge.from, edge.to);
    schedule.kernel.clear();
    for (ArrayRef<Operation *> run : schedule.ordering == Ordering::Frugal
                                         ? cutAtMmas(valid)
                                         : SmallVector<ArrayRef<Operation *>>{valid})
      schedule.kernel.append(listSchedule(run, order, target));
  }
  schedule.interval = measure(schedule);
  return true;
}

/// One warpgroup goes through the kernel until it is steady. It issues in order, and the tensor
/// cores take its MMAs in order.
InitiationInterval ModuloScheduler::measure(const ModuloSchedule &schedule) const {
  constexpr int64_t warmUpPasses = 6, timedPasses = 6;
  DenseMap<Operation *, SmallVector<Dependence, 2>> slow;
  // Other warps run the same loop, so they have answered by the next pass.
  for (const Dependence &edge : graph.edges())
    if (edge.latency > 0 && !(awaitsReply(edge.to) && passesOf(edge, schedule) > 0))
      slow[edge.to].push_back(edge);

  DenseMap<std::pair<Operation *, int64_t>, int64_t> finished;
  int64_t now = 0, start = 0, tensorFreeAt = 0;
  for (int64_t pass : llvm::seq(warmUpPasses + timedPasses)) {
    start = pass == warmUpPasses ? now : start;
    for (Operation *op : schedule.kernel) {
      for (const Dependence &edge : slow[op])
        if (auto source = finished.find({edge.from, pass - passesOf(edge, schedule)});
            source != finished.end())
          now = std::max(now, source->second + edge.latency);
      Cycles cycles = graph.cyclesOf(op);
      now += cycles.vector();
      if (cycles.tensor > 0)
        tensorFreeAt = std::max(now, tensorFreeAt) + cycles.tensor;
      now = isFence(op) ? std::max(now, tensorFreeAt) : now;
      finished[{op, pass}] = isa<MmaOp>(op) ? tensorFreeAt : now;
    }
  }

  Cycles total;
  for (Operation *op : schedule.kernel) {
    Cycles cycles = graph.cyclesOf(op);
    total = {total.tensor + cycles.tensor, total.alu + cycles.alu, total.sfu + cycles.sfu};
  }
  int64_t alone = (now - start) / timedPasses, bytes = 0;
  for (const Refill &refill : graph.refills())
    bytes += refill.bytes;
  int64_t bound = std::max({alone, warpgroups * std::max(total.tensor, total.vector()),
                            bytes / target.cacheBytesPerCycle}),
          shared = bound;

  // A ring's slots must last for as long as one is held and then filled again.
  for (const Refill &refill : graph.refills()) {
    int64_t last = warmUpPasses + timedPasses - 1;
    double held = static_cast<double>(finished.at({refill.release, last}) -
                                      finished.at({refill.wait, last})) *
                  bound / std::max<int64_t>(alone, 1);
    double passes =
        refill.iterations - schedule.stageOf(refill.release) + schedule.stageOf(refill.wait);
    double filling =
        target.heuristics.refillCycles + static_cast<double>(refill.bytes) / peakBytesPerCycle;
    shared = std::max(shared, static_cast<int64_t>((held + filling) / std::max(passes, 0.5)));
  }
  return {shared, alone};
}

} // namespace raddle
