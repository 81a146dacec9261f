#include "compiler/model/timeline_sim.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

enum SignalKind : uint8_t { Full, Empty, Pingpong, Together };

/// A barrier: its channel or role, its kind, and which of several rings, warpgroups or replicas.
using Signal = std::tuple<Operation *, unsigned, int64_t>;

struct Phase {
  int64_t missing = -1; ///< Arrivals; negative before the first.
  double time = 0;
};

/// The phase that an event waits for, if any. Those before the first count as complete.
struct Awaited {
  Signal signal;
  int64_t phase = -1;
};

struct Progress {
  const Track &track;
  size_t next = 0;
  double now = 0;
  double copiesDone = 0, mmasDone = 0;
  std::vector<double> results; ///< When each event's is ready.
  std::map<Signal, int64_t> waits, arrivals;
  bool hasArrived = false; ///< At the barrier that its next event waits on.

  bool isOver() const { return next == track.trace->events.size(); }
  const Event &event() const { return track.trace->events[next]; }
};

class TimelineSim {
public:
  TimelineSim(ArrayRef<Track> tracks, const Costs &costs, double memoryRate)
      : costs(costs), memoryRate(memoryRate) {
    for (const Track &track : tracks)
      actors.push_back({track});
  }

  SimResult simulate() {
    while (Progress *actor = earliest()) {
      advance(*actor);
      if (actor->isOver() && !actor->track.trace->isWhole) {
        simulated.isWhole = false;
        simulated.cycles = actor->now;
        break;
      }
    }
    return std::move(simulated);
  }

private:
  /// Where a guess has misled an actor, all may be stuck. The earliest then goes on regardless.
  Progress *earliest() {
    Progress *best = nullptr;
    std::pair<bool, double> least;
    for (Progress &actor : actors) {
      if (actor.isOver())
        continue;
      std::optional<double> start = startOf(actor);
      if (std::pair key(!start, start.value_or(actor.now)); !best || key < least)
        std::tie(best, least) = std::pair(&actor, key);
    }
    return best;
  }

  /// Nothing while the next event waits for something that has yet to begin.
  std::optional<double> startOf(Progress &actor) {
    const Event &event = actor.event();
    if (isa<SyncOp>(event.op) && !std::exchange(actor.hasArrived, true))
      arrive(actor, syncBarrier(actor), actor.now, actorsAt(event.op));
    double start = std::max(actor.now, event.after < 0 ? 0 : actor.results[event.after]);
    std::optional<Awaited> awaited = awaitedBy(actor);
    if (!awaited || awaited->phase < 0)
      return start;
    const Phase &phase = phaseOf(awaited->signal, awaited->phase);
    return phase.missing == 0 ? std::optional(std::max(start, phase.time)) : std::nullopt;
  }

  std::optional<Awaited> awaitedBy(Progress &actor) const {
    auto nextOf = [&](Signal signal, int64_t head) {
      return Awaited{signal, actor.waits[signal] - head};
    };
    return llvm::TypeSwitch<Operation *, std::optional<Awaited>>(actor.event().op)
        .Case([&](WaitOp) { return nextOf(ring(actor, Full), 0); })
        .Case(
            [&](AcquireOp op) { return nextOf(ring(actor, Empty), op.getChannelOp().getStages()); })
        .Case([&](SyncOp) { return nextOf(syncBarrier(actor), 0); })
        .Case([&](PingpongWaitOp) {
          return nextOf(pingpong(actor, 0), std::get<2>(pingpong(actor, 0)) == 0);
        })
        .Default(std::nullopt);
  }

  static Signal ring(const Progress &actor, SignalKind side) {
    const Event &event = actor.event();
    ChannelOp channel = channelOf(event.op);
    return {channel, side,
            (event.ring < 0 ? actor.track.actor.rank : event.ring) % channel.getRings()};
  }

  static Signal syncBarrier(const Progress &actor) {
    return {actor.track.actor.scope, Together, actor.track.actor.replica};
  }

  static Signal pingpong(const Progress &actor, int64_t ahead) {
    const Actor &who = actor.track.actor;
    auto role = actor.event().op->getParentOfType<RoleOp>();
    return {role, Pingpong, (who.replica + who.rank + ahead) % role.getTotalWarpgroups()};
  }

  Phase &phaseOf(Signal signal, int64_t position) {
    std::vector<Phase> &all = phases[signal];
    all.resize(std::max<size_t>(all.size(), position + 1));
    return all[position];
  }

  void arrive(Progress &actor, Signal signal, double time, int64_t expected) {
    Phase &phase = phaseOf(signal, actor.arrivals[signal]++);
    phase.missing = std::max<int64_t>((phase.missing < 0 ? expected : phase.missing) - 1, 0);
    phase.time = std::max(phase.time, time);
  }

  void arriveOnRing(Progress &actor, SignalKind side, double time) {
    Operation *op = actor.event().op;
    auto rings = static_cast<int64_t>(channelOf(op).getRings());
    // A turn may release a slot that all the warpgroups took.
    Operation *take = op->getOperand(1).getDefiningOp();
    int64_t ends = side == Full ? std::ssize(fillersOf(channelOf(op))) : 1;
    arrive(actor, ring(actor, side), std::max({actor.now, actor.mmasDone, time}),
           ends * std::max<int64_t>(actorsAt(take ? take : op) / rings, 1));
  }

  void advance(Progress &actor) {
    const Event &event = actor.event();
    const Cost &cost = costs.at(event.op);
    double start = startOf(actor).value_or(actor.now);
    bool waitsItself = cost.activity && isWaiting(*cost.activity);
    record(actor, waitsItself ? *cost.activity : Activity::WaitForData, actor.now, start);
    if (std::optional<Awaited> awaited = awaitedBy(actor))
      ++actor.waits[awaited->signal];

    double result = occupyUnits(actor, cost, start);
    record(actor, Activity::WaitForUnit, start, std::max(start, actor.now - cost.duration));
    if (cost.activity)
      record(actor, *cost.activity, actor.now - cost.duration, actor.now);
    signal(actor, result);
    actor.results.push_back(result);
    simulated.done.add(cost.demand);
    simulated.cycles = std::max({simulated.cycles, actor.now, result});
    actor.hasArrived = false;
    ++actor.next;
  }

  /// Moves the actor's clock past the op, and returns when its result is ready.
  double occupyUnits(Progress &actor, const Cost &cost, double start) {
    Operation *op = actor.event().op;
    PerUnit cycles = cost.demand.cyclesAt(memoryRate);
    // An MMA holds the tensor cores while it reads, and the cache takes stores at once.
    if (cost.activity == Activity::Mma) {
      double reading = std::exchange(cycles[Unit::Smem], 0),
             begin = std::max(start, freeAt[Unit::Tensor]);
      record(actor, Activity::Mma, begin, begin + reading, Unit::Smem);
      cycles[Unit::Tensor] = std::max(cycles[Unit::Tensor], reading);
    }
    if (writesGlobalMemory(op))
      cycles[Unit::Hbm] = 0;
    actor.now = start + cost.duration;
    double finished = start;
    for (Unit unit : units) {
      if (cycles[unit] == 0)
        continue;
      double begin = std::max(start, freeAt[unit]), end = freeAt[unit] = begin + cycles[unit];
      record(actor, cost.activity.value_or(Activity::Arithmetic), begin, end, unit);
      bool runsBeside = unit == Unit::Tensor || unit == Unit::L2 || unit == Unit::Hbm;
      double &until = runsBeside ? finished : actor.now;
      until = std::max(until, end);
    }
    return std::max(actor.now, finished + cost.latency);
  }

  void signal(Progress &actor, double result) {
    llvm::TypeSwitch<Operation *>(actor.event().op)
        .Case([&](CopyOp) { actor.copiesDone = std::max(actor.copiesDone, result); })
        .Case([&](TmemMmaOp) { actor.mmasDone = result; })
        .Case([&](CommitOp) { arriveOnRing(actor, Full, actor.copiesDone); })
        .Case([&](ReleaseOp) { arriveOnRing(actor, Empty, 0); })
        .Case([&](PingpongArriveOp) { arrive(actor, pingpong(actor, 1), actor.now, 1); })
        .Case([&](SkipOp) {
          ++actor.waits[ring(actor, Full)];
          ++actor.arrivals[ring(actor, Empty)];
        })
        .Case<scf::YieldOp, NextItemOp>([&](Operation *end) {
          Operation *loop = end->getParentOp();
          if (isa<AnyLoop>(loop) && firstToRun.try_emplace(loop, &actor).first->second == &actor)
            simulated.iterationEnds[loop].push_back(actor.now);
        });
  }

  void record(const Progress &actor, Activity activity, double begin, double end,
              std::optional<Unit> unit = {}) {
    constexpr double rounding = 1e-3;
    if (end > begin + rounding)
      simulated.spans.push_back({begin, end, actor.event().op, activity,
                                 static_cast<size_t>(&actor - actors.data()), unit});
  }

  const Costs &costs;
  double memoryRate;
  std::vector<Progress> actors;
  DenseMap<Signal, std::vector<Phase>> phases;
  DenseMap<Operation *, const Progress *> firstToRun;
  PerUnit freeAt;
  SimResult simulated;
};

} // namespace

SimResult simulate(ArrayRef<Track> tracks, const Costs &costs, double memoryRate) {
  return TimelineSim(tracks, costs, memoryRate).simulate();
}

} // namespace raddle
