// Counts the ops of a sample of the CTAs, and simulates the heaviest CTA and a typical one. A
// launch lasts as long as those take in their waves, or as its busiest unit needs. The clock
// depends on the load, and memory's bytes per cycle on the clock, so both are found by iteration.
#include "compiler/model/estimate.h"

#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// More CTAs are sampled where tensors decide the work, since one CTA may then have most of it.
constexpr int64_t sampledCtas = 32, sampledUnevenCtas = 256;
/// The most events simulated for each actor. The time of a longer CTA is extrapolated.
constexpr size_t mostEvents = 12000;
/// A CTA's cycles depend little on the clock, so few simulations are enough.
constexpr int simulations = 2, clockSteps = 8;

/// A sampled CTA.
struct Sample {
  int64_t position = 0;
  Runs runs;
  Demand demand;
};

class Estimator {
public:
  Estimator(tile::KernelOp kernel, const Target &target, const Workload &workload)
      : kernel(kernel), target(target), card(workload.card ? *workload.card : cardFor(target.name)),
        workload(workload), tracer(kernel, workload) {}

  Estimate run(TensorClasses tensors, const Footprint &footprint) {
    result.actors = actorsOf(kernel);
    layOutGrid(footprint);
    countRuns();
    findCosts(tensors);
    setClock(card.topClock);
    if (result.ctas > 0)
      time();
    result.guesses = tracer.guesses;
    return std::move(result);
  }

private:
  void layOutGrid(const Footprint &footprint) {
    GridOp grid = gridOf(kernel);
    auto cluster = static_cast<int64_t>(grid.getClusterSize());
    result.occupancy = occupancyOf(footprint, target.sm);
    sms = result.multiprocessors =
        workload.multiprocessors > 0 ? workload.multiprocessors : card.multiprocessors;
    result.resident = std::max<int64_t>(result.occupancy.ctas * sms / cluster, 1) * cluster;
    std::optional<int64_t> units = tracer.valueOf(grid.getUnits());
    if (!units)
      tracer.guesses.control.insert(grid);
    units = std::clamp<int64_t>(units.value_or(result.resident), 0, int64_t{1} << 32);
    if (!grid.getUncounted())
      result.units = units;
    result.ctas = llvm::divideCeilSigned(*units, cluster) * cluster;
    if (grid.getPersistent()) {
      int64_t multiple = grid.getMultiple() ? tracer.valueOf(grid.getMultiple()).value_or(1) : 1;
      int64_t fewer = result.resident - result.resident % multiple;
      int64_t rounds = llvm::divideCeilSigned(result.ctas, result.resident);
      result.ctas = std::min(result.ctas, result.ctas <= rounds * fewer ? fewer : result.resident);
    }
    tracer.setCtaCount(result.ctas);
  }

  void countRuns() {
    bool hasData = llvm::any_of(workload.tensors, [](auto &entry) { return entry.second.data; });
    SmallVector<int64_t> positions =
        samplePositions(result.ctas, hasData ? sampledUnevenCtas : sampledCtas);
    for (int64_t position : positions) {
      Sample &sample = samples.emplace_back(Sample{position});
      for (const Actor &actor : result.actors)
        if (actor.rank == 0)
          tracer.sample(actor, position, std::ssize(positions), [&](Operation *op, double times) {
            sample.runs[op] += times * actorsAt(op);
          });
      for (auto [op, times] : sample.runs)
        result.runs[op] += times * result.ctas / std::ssize(positions);
    }
  }

  void findCosts(TensorClasses tensors) {
    DenseMap<Operation *, Traffic> traffic =
        trafficOf(kernel, tracer, card, result.runs, std::min(result.ctas, result.resident));
    for (RoleOp role : kernel.getOps<RoleOp>())
      role.walk([&](Operation *op) {
        if (op->getNumRegions() == 0)
          result.costs[op] = costOf(op, target, card, tensors, traffic.lookup(op));
      });
    for (Sample &sample : samples) {
      for (auto [op, times] : sample.runs)
        sample.demand.add(result.costs.at(op).demand, times);
      result.demand.add(sample.demand, static_cast<double>(result.ctas) / std::ssize(samples));
    }
  }

  void setClock(double clock) {
    result.clock = clock;
    result.memoryRate = card.memoryRate / clock / sms;
  }

  /// Grows with the time that the work takes, whichever unit does it.
  double weightOf(const Demand &demand) const {
    return llvm::sum_of(demand.cyclesAt(card.memoryRate / card.topClock / sms).values, 1.0);
  }

  std::vector<Track> tracksOf(const Sample &sample) {
    std::vector<Track> tracks;
    tracks.reserve(result.actors.size());
    for (const Actor &actor : result.actors)
      tracks.push_back({actor, actor.rank > 0 && !contains<InWarpgroupOp>(kernel)
                                   ? tracks.back().trace
                                   : std::make_shared<Trace>(
                                         tracer.unroll(actor, sample.position, mostEvents))});
    return tracks;
  }

  /// Memory serves the SMs in proportion to what they ask.
  std::pair<double, SimResult> simulateCta(const Sample &sample, ArrayRef<Track> tracks) const {
    double rivals = result.demand.memoryBytes / std::max(sample.demand.memoryBytes, 1.0);
    double rate = result.memoryRate * sms / std::clamp<double>(rivals, 1, sms);
    SimResult simulated = simulate(tracks, result.costs, rate);
    double cycles = simulated.cycles;
    if (!simulated.isWhole)
      cycles *= std::max(1.0, weightOf(sample.demand) / weightOf(simulated.done));
    return {cycles, std::move(simulated)};
  }

  void time() {
    Demand mean;
    mean.add(result.demand, 1.0 / result.ctas);
    auto weight = [&](const Sample &sample) { return weightOf(sample.demand); };
    const Sample &heaviest = *std::ranges::max_element(samples, {}, weight);
    const Sample &typical = *std::ranges::min_element(samples, {}, [&](const Sample &sample) {
      return std::abs(weight(sample) - weightOf(mean));
    });
    bool hasWaves = result.ctas > result.resident;
    std::vector<Track> heaviestTracks = tracksOf(heaviest), typicalTracks;
    if (hasWaves && weight(typical) < weight(heaviest))
      typicalTracks = tracksOf(typical);

    for (int simulation = 0; simulation < simulations; ++simulation) {
      double longest = 0;
      std::tie(longest, result.longest) = simulateCta(heaviest, heaviestTracks);
      double usual = typicalTracks.empty()
                         ? longest / weight(heaviest)
                         : simulateCta(typical, typicalTracks).first / weight(typical);
      // With enough items to draw, the last CTA ends half an item after the average one.
      auto isDrawn = [&](TicketsOp tickets) { return tracer.valueOf(tickets.getDrawn()) != 0; };
      if (llvm::any_of(collect<TicketsOp>(kernel), isDrawn) &&
          result.units >= target.heuristics.balancingRounds * result.ctas)
        longest = usual * weightOf(mean) * (1 + 0.5 * result.ctas / *result.units);
      settle(longest, usual * weightOf(mean), mean);
      if (result.clock == card.topClock)
        break;
    }
  }

  /// Takes the cycles of the longest CTA and of the mean one, each alone on its SM.
  void settle(double longest, double usual, const Demand &mean) {
    int64_t waves = llvm::divideCeilSigned(result.ctas, result.resident);
    int64_t perSm = llvm::divideCeilSigned(result.ctas, sms);
    double working = std::max({longest, waves * usual, perSm * mean.cycles.most()});
    // In a single wave, the CTAs that have less to do end early.
    double filled = static_cast<double>(result.ctas) / (perSm * sms);
    result.idleShare =
        1 -
        filled * (perSm == 1 && working > 0 ? std::max(usual, mean.cycles.most()) / working : 1);

    for (int step = 0; step < clockSteps; ++step) {
      result.busy = result.demand.cyclesAt(result.memoryRate);
      double streaming = result.busy[Unit::Hbm] / sms + card.cacheLatency + card.missLatency;
      result.cycles = std::max(working, streaming) + card.launchLatency;
      for (double &share : result.busy.values)
        share /= sms * result.cycles;
      // The SMs that the caller leaves out draw little power.
      double used = std::min(1.0, static_cast<double>(sms) / card.multiprocessors);
      setClock(card.clockAt(result.busy[Unit::Tensor] * used));
    }
  }

  tile::KernelOp kernel;
  const Target &target;
  const Card &card;
  const Workload &workload;
  ScalarTracer tracer;
  int64_t sms = 0;
  std::vector<Sample> samples;
  Estimate result;
};

} // namespace

Footprint likelyFootprint(tile::KernelOp kernel, const Target &target) {
  // Threads that load for themselves keep more addresses.
  int64_t otherRegisters = contains<AsyncMma>(kernel) || contains<ChannelOp>(kernel) ? 24 : 32;
  Footprint footprint;
  int64_t traded = 0;
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    int64_t threads = role.getTotalWarpgroups() * warpgroupSize;
    footprint.threads += threads;
    traded += threads * role.getRegisters().value_or(0);
    footprint.registers =
        std::max(footprint.registers,
                 peakRegisters(*role.getBody(), role.getReplicaThreads()) + otherRegisters);
    role.walk([&](AllocOp alloc) {
      footprint.sharedBytes =
          std::max<int64_t>(footprint.sharedBytes,
                            *alloc.getOffset() + role.getReplicas() * *alloc.getReplicaStride());
    });
  }
  footprint.registers = std::min({traded > 0 ? traded / footprint.threads : footprint.registers,
                                  target.maxRegisters, target.registerFile / footprint.threads});
  for (ChannelOp channel : kernel.getOps<ChannelOp>())
    footprint.sharedBytes =
        std::max<int64_t>(footprint.sharedBytes, channel.getOffset().value_or(0) +
                                                     channel.getStages() * channel.getSlotBytes());
  footprint.tmemColumns = allocatedColumnsOf(kernel);
  return footprint;
}

Estimate estimate(tile::KernelOp kernel, const Target &target, TensorClasses tensors,
                  const Footprint &footprint, const Workload &workload) {
  return Estimator(kernel, target, workload).run(tensors, footprint);
}

} // namespace raddle
