#include "compiler/explain/collect/survey_parts.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::explain {
using namespace sched;
namespace {

constexpr size_t shownIterations = 4;

/// What a loop of one role or warp range does in the whole launch.
struct LoopWork {
  AnyLoop loop;
  Demand demand;
  double trips = 0;

  double weight() const { return llvm::sum_of(demand.cycles.values, 0.0); }
};

/// Some iterations that follow each other.
struct Stretch {
  double begin = 0, end = 0;
  size_t iterations = 0;
};

/// Of all the runs of a few iterations, the one of median length.
Stretch typicalStretch(ArrayRef<double> ends) {
  if (ends.size() < 2)
    return {};
  size_t count = std::min(shownIterations, ends.size() - 1);
  std::vector<Stretch> stretches;
  for (size_t first = 0; first + count < ends.size(); ++first)
    stretches.push_back({ends[first], ends[first + count], count});
  std::ranges::sort(stretches, {},
                    [](Stretch each) { return std::pair(each.end - each.begin, each.begin); });
  return stretches[(stretches.size() - 1) / 2];
}

std::string meansOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::string>(op)
      .Case([](ExchangeOp exchange) {
        const LaneProgram &program = exchange.getProgram().getValue();
        return llvm::formatv("{0} shuffles and {1} byte permutations",
                             program.count(LaneStep::Kind::Shuffle),
                             program.count(LaneStep::Kind::Permute));
      })
      .Case<WriteOp, ReadOp>([](auto) { return "through shared memory"; })
      .Case([](SmemStoreOp) { return "into shared memory, for an MMA"; })
      .Case([](SmemTransposeOp) { return "transposed in shared memory"; })
      .Default(std::string());
}

std::string accessOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::string>(op)
      .Case([](ReadOp) { return "reading a tile that changes threads"; })
      .Case([](WriteOp) { return "writing a tile that changes threads"; })
      .Case([](SmemStoreOp) { return "writing an MMA's operand"; })
      .Case([](SmemTransposeOp) { return "transposing an MMA's operand"; })
      .Default([](Operation *other) { return "to " + describe(other, Activity::GlobalMemory); });
}

/// Finds the item that `matches`, or else appends `blank`.
template <typename Item, typename Predicate>
Item &entryOf(std::vector<Item> &items, Item blank, Predicate matches) {
  auto found = llvm::find_if(items, matches);
  return found == items.end() ? items.emplace_back(std::move(blank)) : *found;
}

class Profiler {
public:
  Profiler(tile::KernelOp kernel, const Estimate &estimate, Launch &launch)
      : kernel(kernel), estimate(estimate), simulated(estimate.longest), launch(launch) {}

  void run() {
    addActors();
    addLoops();
    for (auto [op, times] : estimate.runs) {
      addTransfer(op, times / actorsAt(op));
      addConversion(op);
      addBankConflict(op, times / actorsAt(op));
    }
    launch.opening = timelineOf(0, openingEnd());
  }

private:
  void addActors() {
    for (const Actor &actor : estimate.actors) {
      auto range = dyn_cast<WarpRangeOp>(actor.scope);
      int64_t warps = !range ? warpgroupSize / warpSize : range.getElected() ? 1 : range.getWarps();
      launch.actors.push_back({actor.name, warps});
    }
    for (const Span &span : simulated.spans) {
      if (span.unit)
        continue;
      double share = (std::min(span.end, simulated.cycles) - span.begin) / simulated.cycles;
      launch.actors[span.actor].shares[span.activity] += std::max(share, 0.0);
      if (!isWaiting(span.activity))
        shareOf[span.op] += std::max(share, 0.0) / actorsAt(span.op);
    }
  }

  LoopWork workOf(AnyLoop loop) const {
    LoopWork work{loop};
    loop->walk([&](Operation *op) {
      if (double times = estimate.runs.lookup(op); times > 0)
        work.demand.add(estimate.costs.at(op).demand, times);
    });
    Operation *end = loop.getBody()->getTerminator();
    work.trips = estimate.runs.lookup(end) / actorsAt(end);
    if (isa<WorkLoopOp>(loop)) // Each replica steps over the others' items.
      work.trips /= loop->getParentOfType<RoleOp>().getReplicas();
    return work;
  }

  /// Scheduling copies and splits a source loop. This keeps, for each role or warp range, the copy
  /// that does the most work.
  std::map<Place, llvm::MapVector<Operation *, LoopWork>> innermostLoops() {
    std::map<Place, llvm::MapVector<Operation *, LoopWork>> inner, overItems;
    DenseSet<Operation *> outer;
    kernel.walk([&](AnyLoop loop) {
      outer.insert(loop->getParentOfType<AnyLoop>());
      LoopWork work = workOf(loop);
      if (work.weight() == 0 || (outer.contains(loop) && !isa<WorkLoopOp>(loop)))
        return;
      Operation *scope = loop->getParentOfType<WarpRangeOp>();
      LoopWork &heaviest =
          (isa<WorkLoopOp>(loop) ? overItems
                                 : inner)[placeOf(loop.getLoc())][scope ? scope : roleOf(loop)];
      heaviest = work.weight() > heaviest.weight() ? work : heaviest;
    });
    return inner.empty() ? overItems : inner;
  }

  static Operation *roleOf(Operation *op) { return op->getParentOfType<RoleOp>(); }

  void addLoops() {
    std::vector<std::pair<Loop, Stretch>> loops;
    for (auto &[place, copies] : innermostLoops()) {
      Loop loop{place};
      Demand iteration;
      for (const LoopWork &work : llvm::make_second_range(copies)) {
        iteration.add(work.demand, 1 / work.trips);
        loop.iterations = std::max(loop.iterations, work.trips / estimate.ctas);
      }
      // SMs without a CTA leave their share of memory's time to the others.
      double share = std::max(1.0, static_cast<double>(estimate.multiprocessors) / estimate.ctas);
      loop.cycles = iteration.cyclesAt(estimate.memoryRate * share);
      AnyLoop consumers = copies.back().second.loop;
      loop.isWorkItem = isa<WorkLoopOp>(consumers);
      Stretch stretch = typicalStretch(simulated.iterationEnds.lookup(consumers));
      // A loop of one or two iterations never reaches a steady state.
      if (stretch.iterations > 0 && (loop.isWorkItem || tripsEachTime(copies.back().second) > 2))
        loop.period = (stretch.end - stretch.begin) / stretch.iterations;
      loops.emplace_back(loop, loop.period ? stretch : Stretch{});
    }
    std::ranges::sort(loops, {}, [](const auto &entry) {
      return std::pair(-entry.first.iterations * entry.first.cycles.most(), entry.first.place);
    });
    llvm::append_range(launch.loops, llvm::make_first_range(loops));
    if (!loops.empty())
      launch.steadyState = timelineOf(loops.front().second.begin, loops.front().second.end);
  }

  double tripsEachTime(const LoopWork &work) const {
    return work.trips / std::max(workOf(work.loop->getParentOfType<AnyLoop>()).trips, 1.0);
  }

  void addTransfer(Operation *op, double times) {
    auto access = dyn_cast<GlobalAccess>(op);
    if (!access)
      return;
    Transfer blank{placeOf(op->getLoc()), raddle::nameOf(access.getWindowOp()), !access.writes(),
                   access.getTma()};
    Transfer &transfer = entryOf(launch.transfers, blank, [&](const Transfer &other) {
      return other.tensor == blank.tensor && other.isLoad == blank.isLoad &&
             other.isTma == blank.isTma;
    });
    const Traffic &traffic = estimate.costs.at(op).traffic;
    transfer.bytes += traffic.bytes * times;
    transfer.memoryBytes += traffic.bytes * traffic.missShare * times;
    transfer.straddle = std::max(transfer.straddle, traffic.straddle);
    transfer.copyingShare += isa<CopyOp>(op) && !access.getTma() ? shareOf.lookup(op) : 0;
  }

  void addConversion(Operation *op) {
    Conversion blank{placeOf(op->getLoc()), meansOf(op)};
    if (!blank.means.empty())
      entryOf(launch.conversions, blank, [&](const Conversion &other) {
        return other.place == blank.place && other.means == blank.means;
      }).share += shareOf.lookup(op);
  }

  void addBankConflict(Operation *op, double times) {
    const BankUse &use = estimate.costs.at(op).banks;
    if (use.ways <= 1)
      return;
    BankConflict blank{placeOf(op->getLoc()), accessOf(op), use.ways};
    entryOf(launch.bankConflicts, blank, [&](const BankConflict &other) {
      return other.place == blank.place && other.access == blank.access && other.ways == use.ways;
    }).share += (use.passes - use.leastPasses) * times / estimate.multiprocessors / estimate.cycles;
  }

  /// Where the first replica ends its second work item.
  double openingEnd() const {
    size_t shownItems = estimate.actors.back().replica + 2;
    for (const auto &[loop, ends] : simulated.iterationEnds)
      if (isa<WorkLoopOp>(loop) && roleOf(loop) == estimate.actors.back().scope &&
          ends.size() > shownItems)
        return ends[shownItems - 1];
    return simulated.cycles;
  }

  Timeline timelineOf(double begin, double end) const {
    Timeline timeline{begin, end};
    for (const Span &span : simulated.spans)
      if (span.end > begin && span.begin < end)
        timeline.bars.push_back({std::max(span.begin, begin), std::min(span.end, end), span.actor,
                                 span.unit, span.activity, describe(span.op, span.activity),
                                 placeOf(span.op->getLoc()).line});
    return timeline;
  }

  tile::KernelOp kernel;
  const Estimate &estimate;
  const SimResult &simulated;
  Launch &launch;
  DenseMap<Operation *, double> shareOf; ///< An op's share of its actors' time.
};

} // namespace

void addProfile(tile::KernelOp kernel, const Estimate &estimate, Launch &launch) {
  Profiler(kernel, estimate, launch).run();
}

} // namespace raddle::explain
