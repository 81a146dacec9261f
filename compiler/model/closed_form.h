// The model in closed form: a launch's cycles as a formula in its sizes. It has the timeline's
// costs of ops, but blends them where the timeline plays them out. That makes it cheap enough to
// rank every candidate at many sizes, and to be stored with a variant.
//
// `Number` is a Symbol to write the formula down, or a double to evaluate it at once.
#pragma once

#include "compiler/model/coefficients.h"
#include "compiler/model/sketch.h"
#include "compiler/target/card.h"

#include <algorithm>

namespace raddle {

/// The time of two things that run side by side, and never overlap perfectly.
template <typename Number>
Number blend(const Number &a, const Number &b, double share) {
  using std::max, std::min;
  Number larger = max(a, b), smaller = min(a, b);
  return larger + smaller * smaller * share / (larger + 1.0);
}

/// 0 up to 0, and 1 from 1 on.
template <typename Number>
Number saturate(const Number &x) {
  using std::max, std::min;
  return min(max(x, Number(0)), Number(1));
}

inline const Coefficients::OfBlock &kindOf(const Residency &block, const Coefficients &fit) {
  if (block.decodes)
    return fit.decoding;
  return !block.hasChannels ? fit.unfed : block.multiplies ? fit.multiplying : fit.streaming;
}

/// One run's cycles, loads aside: if it had the SM to itself, and what it takes of a shared one.
inline std::pair<double, double> cyclesOfRun(const StretchCosts &costs, const Residency &block,
                                             const Coefficients &fit) {
  const Coefficients::OfBlock &kind = kindOf(block, fit);
  double overhead = costs.signals * fit.signal + costs.accesses * kind.access;
  double issue = blend(kind.vector * costs.vector + overhead * block.warpgroups,
                       fit.special * costs.special, fit.specialBlend);
  double waiting = kind.latency * costs.latency + overhead * kind.overhead;
  // The chain of one warpgroup's ops.
  double chain = kind.alone * costs.alone + waiting;
  double loading = costs.awaitsLoad ? kind.loadLatency : 0;
  double least = std::max(costs.loadsEarly ? fit.earlyLoad : 0, costs.copying);
  if (block.decodes && costs.tensor > 0) {
    // An MMA that reads registers holds up the arithmetic of all warps.
    double busy = blend(costs.tensor, issue + fit.amongDecoding * costs.tensor, fit.tensorBlend);
    chain += fit.afterDecoding * costs.tensor / block.warpgroups + loading;
    return {std::max(blend(chain, busy, fit.decodingBlend), least), busy};
  }
  const Coefficients::OfLoop &loop = costs.overlaps ? fit.overlapped : fit.serial;
  double busy = blend(std::max(costs.tensor, fit.shared * costs.shared), issue,
                      block.warpgroups == 1 ? loop.loneBlend
                      : costs.pingpongs     ? loop.pingpongBlend
                                            : loop.inStepBlend);
  if (costs.tensor > 0) {
    // Ops are slower while any MMA is running.
    bool hasCompany = costs.overlaps || block.warpgroups * block.ctasPerSm > 1;
    double own = costs.tensor / block.warpgroups;
    double between = (hasCompany ? fit.besideMmas : fit.afterMmas) * costs.alone + waiting;
    chain = costs.overlaps ? blend(own, between, fit.overlapBlend) : own + between + fit.mmaLatency;
  }
  chain = std::max(chain + loading, costs.loadsEarly ? fit.earlyLoad : 0);
  double both = costs.tensor == 0      ? std::max(chain, busy)
                : block.warpgroups > 1 ? blend(chain, busy, fit.chainBlend)
                                       : chain;
  return {std::max(both, costs.copying), busy};
}

/// The cycles of the mean work item.
template <typename Number>
struct ItemCycles {
  // If it had the SM to itself.
  Number multiplying{}, rest{};
  Number excess{}; ///< Of the longest item.
  Number busy{};   ///< What it takes of a shared SM.
  Number cold{};   ///< What the first item of a launch takes on top.

  void add(const Stretch<Number> &stretch, const Residency &block, const Coefficients &fit) {
    using std::max, std::min;
    const StretchCosts &costs = stretch.costs;
    const Coefficients::OfBlock &kind = kindOf(block, fit);
    auto [lone, occupied] = cyclesOfRun(costs, block, fit);
    Number loading =
        max(stretch.loaded / fit.portRate, stretch.pieces * fit.piece + costs.boxes * fit.box) +
        stretch.straddling * fit.straddling + stretch.rows * kind.row;
    Number storing = stretch.stored / (costs.storesByTma ? fit.tmaStoreRate : kind.storeRate) +
                     stretch.storedPieces * fit.storedPiece;
    // A producer loads for the next item while the consumers finish this one, given a second slot.
    Number run = costs.isInLoop || !block.hasChannels
                     ? blend<Number>(lone, loading + storing, kind.portBlend)
                     : lone + storing + (costs.stages == 1 ? loading + fit.refill : Number(0));
    if (costs.stages > 0 && costs.isInLoop) {
      double held = (costs.channels > 1 ? fit.heldBySeveral : fit.heldByOne) * (1 + costs.overlaps);
      held += costs.stages == 1 ? fit.heldAlone : 0;
      run = max(run, (loading * fit.filling + (fit.refill + held * lone)) / costs.stages);
    }

    Number isEntered = min(stretch.runs, Number(1));
    (costs.isInLoop && costs.tensor > 0 ? multiplying : rest) +=
        stretch.runs * run + isEntered * (fit.masking * costs.masking);
    excess += (stretch.mostRuns - stretch.runs) * run;
    busy += stretch.runs * max(Number(occupied), loading + storing);
    cold += isEntered *
            (stretch.loaded * (costs.stages > 0 ? fit.firstTile : 0) + kind.fetch * costs.alone);
  }
};

/// Until the last of `sms` SMs is done, if L2 and memory kept up.
template <typename Number>
Number cyclesOfSms(const Sketch<Number> &sketch, const ItemCycles<Number> &item, double sms,
                   const Coefficients &fit) {
  using std::max, std::min;
  const Coefficients::OfBlock &kind = kindOf(sketch, fit);
  Number rest = item.rest + kind.itemStart;
  // Threads that load for themselves stand still while memory answers.
  if (!sketch.hasChannels)
    for (const Stream<Number> &stream : sketch.streams)
      if (!stream.writes)
        rest += stream.fromMemory / max(sketch.items, Number(1)) / fit.missRate;
  Number whole = item.multiplying + rest, excess = max(item.excess, Number(0));
  // One replica's loop runs under the rest of the other's item.
  Number period = sketch.replicas > 1 ? blend(item.multiplying, rest, fit.replicaBlend) : whole;

  // Uneven items that aren't drawn are dealt in pairs of a long one and a short one.
  constexpr double fullyUneven = 0.125;
  Number hasMore = saturate(sketch.itemsPerSm - 1.0), rounds = sketch.rounds;
  if (sketch.isPersistent)
    rounds += min(excess / whole / fullyUneven, Number(1)) * (1.0 - sketch.draws) * hasMore *
              (sketch.pairedRounds - rounds);

  Number cycles = max(rounds * period + (whole - period), whole + excess);
  if (sketch.ctasPerSm > 1) {
    // CTAs that start under the launch before go where there is room, and not evenly.
    Number crowd = saturate(sketch.ctasPerSm - sketch.itemsPerSm) * saturate(sketch.items / sms) *
                   (sketch.cluster > 2 ? fit.unevenClusters : kind.unevenStart);
    cycles = blend(
        cycles, (sketch.itemsPerSm + crowd) * (item.busy + fit.warpgroupStart * sketch.warpgroups),
        kind.residentBlend);
  }
  return cycles + excess * hasMore * fit.longTail;
}

/// That the GPCs' ports to L2 are busy. Each asks once for a line that several of its SMs want at
/// about the same time, unless their pieces straddle lines.
template <typename Number>
Number cyclesOfCache(const Sketch<Number> &sketch, const Number &working, const Card &card,
                     const Coefficients &fit) {
  using std::max;
  constexpr double leastStraddling = 8; // One piece in so many, if any does.
  // Unless multicast keeps them in step, CTAs drift apart in time, and from one item to the next.
  // Tickets give neighbouring items to those that are ready together.
  Number drift = fit.drift + sketch.draws * (fit.drawnDrift - fit.drift), cycles{};
  Number inStep =
      1.0 / (1.0 + max(sketch.rounds - 1.0, Number(0)) * drift + working / fit.driftCycles);
  for (const Stream<Number> &stream : sketch.streams) {
    if (stream.adds && !stream.byTma)
      cycles += stream.bytes / fit.addRate;
    if (stream.writes)
      continue;
    Number merged = (stream.near * (sketch.cluster > 1 ? fit.mergedInCluster : fit.mergedInPair) +
                     stream.far * (sketch.cluster > 2 ? fit.mergedClusters : fit.mergedByChance)) *
                    inStep * (1.0 - saturate(stream.straddles * leastStraddling));
    Number sharers = 1.0 + merged + stream.multicasts * (stream.near - merged);
    Number bytes = stream.bytes +
                   stream.pieces * (stream.straddles * fit.straddlingBytes + fit.pieceBytes) +
                   stream.rows * (stream.byTma ? 0 : fit.threadRowBytes);
    cycles += bytes / sharers * (fit.cache / card.cacheRate) + stream.filled / fit.fillRate;
  }
  return cycles * sketch.items / static_cast<double>(card.multiprocessors);
}

/// That memory is busy.
template <typename Number>
Number cyclesOfMemory(const Sketch<Number> &sketch, const Card &card, const Coefficients &fit) {
  using std::min;
  Number inFlight =
      min(sketch.items, Number(static_cast<double>(card.multiprocessors) * sketch.ctasPerSm));
  Number pressure = inFlight * sketch.reloaded / (fit.keptCache * card.cacheBytes);
  Number bytes = sketch.items * sketch.reloaded * saturate(pressure - fit.alwaysKept);
  // Short rows open many of its pages.
  for (const Stream<Number> &stream : sketch.streams)
    bytes += stream.fromMemory * (stream.writes ? kindOf(sketch, fit).stores : 1) *
             (1.0 + stream.rows * fit.memoryRowBytes / (stream.bytes + 1.0));
  return bytes * (fit.memory * card.topClock / card.memoryRate);
}

/// At the card's top clock.
template <typename Number>
Number cyclesOfLaunch(const Sketch<Number> &sketch, const Card &card, const Coefficients &fit) {
  using std::max, std::min;
  const Coefficients::OfBlock &kind = kindOf(sketch, fit);
  ItemCycles<Number> item;
  for (const Stretch<Number> &stretch : sketch.stretches)
    item.add(stretch, sketch, fit);

  auto sms = static_cast<double>(card.multiprocessorsFor(static_cast<int64_t>(sketch.cluster)));
  Number working = cyclesOfSms(sketch, item, sms, fit);
  Number moving = blend(cyclesOfMemory(sketch, card, fit),
                        cyclesOfCache(sketch, working, card, fit), fit.cacheBlend);
  // Rings of constants fill under the launch before.
  if (sketch.earlyBytes > 0)
    moving = moving - min(min(sketch.items, Number(sms)) *
                              (sketch.earlyBytes * fit.earlyRing * card.topClock / card.memoryRate),
                          moving * fit.mostEarly);
  // Where only some of the next launch's CTAs fit beside this one's, the SMs get unequal shares.
  if (sketch.isPersistent)
    moving =
        moving * (1.0 + saturate(sketch.ctasPerSm - sketch.itemsPerSm) *
                            saturate(sketch.itemsPerSm * 2.0 - sketch.ctasPerSm) * fit.partlyEarly);
  // The last round takes its time however few items it has, and no load runs beside its epilogue.
  Number rounds = max(sketch.rounds, Number(1)), last = working / rounds;
  Number earlier = (rounds - 1.0) * (sms * sketch.ctasPerSm) / max(sketch.items, Number(1));
  Number exposed = sketch.hasChannels ? min(item.rest, last) * fit.exposedEpilogue : Number(0);
  Number cycles = blend(working - last, moving * earlier, fit.steadyBlend) +
                  blend(last - exposed, moving * (1.0 - earlier), kind.lastBlend) + exposed;

  if (sketch.cluster > 2)
    cycles += moving * earlier * fit.largeClusters;

  Number perSm = sketch.items / static_cast<double>(card.multiprocessors);
  for (const Stream<Number> &stream : sketch.streams)
    if (stream.isPart && stream.writes)
      cycles += perSm * stream.bytes / fit.partRate;

  // Where the card has room for as many CTAs again, it sets those up during the launch before.
  Number fillsOverHalf = saturate(sketch.items * 2.0 - static_cast<double>(card.multiprocessors));
  Number isLate = (1.0 - saturate(sketch.ctasPerSm - sketch.itemsPerSm)) *
                  (1.0 - (1.0 - fillsOverHalf) * fit.idleSms);
  if (sketch.hasChannels)
    cycles +=
        isLate * fit.lateStart + (fit.firstLoad + (sketch.cluster > 1 ? fit.clusterStart : 0));
  return cycles + item.cold;
}

/// Of launches in a row. One with no items is skipped.
template <typename Number>
Number cyclesOf(const std::vector<Sketch<Number>> &launches, const Card &card,
                const Coefficients &fit = {}) {
  using std::max, std::min;
  Number cycles{};
  for (const Sketch<Number> &sketch : launches) {
    Number runs = min(sketch.items, Number(1));
    cycles += runs * (cyclesOfLaunch(sketch, card, fit) + fit.launch) * sketch.repeats;
  }
  return cycles;
}

} // namespace raddle
