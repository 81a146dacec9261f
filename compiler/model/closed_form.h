// The model in closed form: a launch's cycles as a formula in its sizes. It has the timeline's
// costs of ops, but blends them where the timeline plays them out. That makes it cheap enough to
// rank every candidate at many sizes, and to be stored with a variant.
//
// `Number` is a Symbol to write the formula down, or a double to evaluate it at once.
#pragma once

#include "compiler/model/coefficients.h"
#include "compiler/target/card.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace raddle {

/// The cycles of one run through a block of straight code, which no size changes.
struct StretchCosts {
  // That an SM's units work.
  double tensor = 0, shared = 0, vector = 0;
  double alone = 0;      ///< That one warpgroup takes for all but its MMAs.
  double copying = 0;    ///< That the producer's threads take.
  double stages = 0;     ///< The fewest of any channel that it reads; 0 if there is none.
  double channels = 0;   ///< That it waits for.
  double narrowRows = 0; ///< That TMA loads, of less than a cache line each.
  double masking = 0;    ///< Like `vector`, for what only the iterations at an edge do.
  bool awaitsLoad = false, isInLoop = false, overlaps = false, pingpongs = false,
       storesByTma = false;
};

template <typename Number>
struct Stretch {
  StretchCosts costs;
  Number runs{}, mostRuns{}; ///< In the mean work item, and in the longest.
  // The bytes of one run.
  Number loaded{}, stored{};
  Number requested{}, straddling{}; ///< Of L2, which multicast asks once for several CTAs.
  Number rows{};                    ///< How many separate runs of bytes threads load and store.
  Number filled{};                  ///< With zeros, by TMA.
};

/// How a block's work items share an SM.
struct Residency {
  double warpgroups = 1, replicas = 1, ctasPerSm = 1;
  bool isPersistent = false, hasClusters = false, hasChannels = false;
  double registerShare = 0; ///< Of an SM's, that one CTA takes.
  double crowding = 0; ///< The registers that the tiles need, over those that there are for them.
};

/// One launch of a scheduled block.
template <typename Number>
struct Sketch : Residency {
  Number items{};
  /// Rounded up. In a round, each CTA that the card holds has an item.
  Number rounds{}, pairedRounds{}, itemsPerSm{};
  Number draws{}; ///< 1 where CTAs draw tickets, else 0.
  Number memoryBytes{};
  Number reloaded{}; ///< The bytes that an item loads in one loop, and again in a later one.
  std::vector<Stretch<Number>> stretches;
};

/// The sketch with each of its numbers converted, always in the same order.
template <typename Number>
auto mapNumbers(const Sketch<Number> &sketch, auto convert) {
  Sketch<decltype(convert(sketch.items))> mapped{sketch,
                                                 convert(sketch.items),
                                                 convert(sketch.rounds),
                                                 convert(sketch.pairedRounds),
                                                 convert(sketch.itemsPerSm),
                                                 convert(sketch.draws),
                                                 convert(sketch.memoryBytes),
                                                 convert(sketch.reloaded)};
  for (const Stretch<Number> &each : sketch.stretches)
    mapped.stretches.push_back({each.costs, convert(each.runs), convert(each.mostRuns),
                                convert(each.loaded), convert(each.stored), convert(each.requested),
                                convert(each.straddling), convert(each.rows),
                                convert(each.filled)});
  return mapped;
}

/// The time of two things that run side by side, and never overlap perfectly.
template <typename Number>
Number blend(const Number &a, const Number &b, double share) {
  using std::max, std::min;
  Number larger = max(a, b), smaller = min(a, b);
  return larger + smaller * smaller * share / (larger + 1.0);
}

/// One run's cycles, loads aside: if it had the SM to itself, and what it takes of a shared one.
inline std::pair<double, double> cyclesOf(const StretchCosts &costs, double warpgroups,
                                          const Coefficients &fit) {
  double busy = blend(std::max(costs.tensor, fit.shared * costs.shared), fit.vector * costs.vector,
                      !costs.overlaps                      ? fit.serialBlend
                      : costs.pingpongs || warpgroups == 1 ? fit.pingpongBlend
                                                           : fit.inStepBlend);
  double lone = fit.alone * costs.alone;
  if (costs.tensor > 0) {
    double own = costs.tensor / warpgroups, between = fit.besideMmas * costs.alone;
    lone = fit.iteration + (costs.overlaps ? blend(own, between, fit.overlapBlend)
                                           : own + between + fit.mmaLatency);
  }
  lone += costs.awaitsLoad ? fit.loadLatency : 0;
  return {std::max({lone, busy, costs.copying}), busy};
}

/// The cycles of the mean work item.
template <typename Number>
struct ItemCycles {
  // If it had the SM to itself.
  Number multiplying{}, rest{};
  Number excess{}; ///< Of the longest item.
  // What it takes of a shared SM, of its tensor cores, and of L2.
  Number busy{}, tensor{}, requested{}, filled{};
  Number cold{}; ///< What the first item of a launch takes on top.

  void add(const Stretch<Number> &stretch, const Residency &block, const Coefficients &fit) {
    using std::max, std::min;
    const StretchCosts &costs = stretch.costs;
    auto [lone, shared] = cyclesOf(costs, block.warpgroups, fit);
    Number extra = stretch.straddling * fit.straddling + stretch.rows * fit.threadRow +
                   costs.narrowRows * fit.narrowRow;
    Number loading = (stretch.loaded + extra) / fit.portRate;
    Number storing = stretch.stored / (costs.storesByTma ? fit.tmaStoreRate : fit.threadStoreRate);
    // A producer loads for the next item while the consumers finish this one.
    Number run = costs.isInLoop || !block.hasChannels
                     ? blend<Number>(lone, loading + storing, fit.portBlend)
                     : lone + storing;
    if (costs.stages > 0 && costs.isInLoop) {
      double held = (costs.channels > 1 ? fit.heldBySeveral : fit.heldByOne) * (1 + costs.overlaps);
      run = max(run, (loading + (fit.refill + held * lone)) / costs.stages);
    }

    Number isEntered = min(stretch.runs, Number(1));
    double once = fit.masking * costs.masking + (costs.overlaps ? fit.drain * lone : 0);
    (costs.isInLoop && costs.tensor > 0 ? multiplying : rest) +=
        stretch.runs * run + isEntered * once;
    excess += (stretch.mostRuns - stretch.runs) * run;
    busy += stretch.runs * max(Number(shared), loading + storing);
    tensor += stretch.runs * costs.tensor;
    requested += stretch.runs * (stretch.requested + extra) / fit.cacheRate;
    filled += stretch.runs * stretch.filled / fit.fillRate;
    cold += isEntered * (stretch.loaded * (costs.stages > 0 ? fit.firstTile / fit.cacheRate : 0) +
                         fit.fetch * costs.alone);
  }
};

/// Until the last SM is done, if memory kept up.
template <typename Number>
Number cyclesOfSms(const Sketch<Number> &sketch, const ItemCycles<Number> &item, const Card &card,
                   const Coefficients &fit) {
  using std::max, std::min;
  Number rest = item.rest + (sketch.isPersistent ? fit.itemStart : fit.ctaStart);
  Number whole = item.multiplying + rest, excess = max(item.excess, Number(0));
  // One replica's loop runs under the rest of the other's item.
  Number period = sketch.replicas > 1 ? blend(item.multiplying, rest, fit.replicaBlend) : whole;

  // Uneven items are drawn longest first, or else dealt in pairs of a long one and a short one.
  constexpr double fullyUneven = 0.125;
  Number isUneven = min(excess / whole / fullyUneven, Number(1));
  Number hasMore = min(max(sketch.itemsPerSm - 1.0, Number(0)), Number(1));
  Number rounds = sketch.rounds;
  if (sketch.isPersistent)
    rounds += isUneven * (1.0 - sketch.draws) * hasMore * (sketch.pairedRounds - rounds);
  Number spared = isUneven * sketch.draws * (1 - fit.drawnTail);
  Number perSm = sketch.items / static_cast<double>(card.multiprocessors);
  auto withTail = [&](const Number &exact, const Number &roundedUp) {
    return roundedUp - spared * (roundedUp - exact);
  };

  Number cycles =
      max(withTail(perSm / sketch.ctasPerSm, rounds) * period + (whole - period), whole + excess);
  if (sketch.ctasPerSm > 1)
    cycles = blend(cycles,
                   withTail(perSm, sketch.itemsPerSm) *
                       (item.busy + fit.laterWarpgroups * sketch.warpgroups),
                   fit.residentBlend);
  return cycles + excess * hasMore * fit.longTail;
}

/// At the card's top clock.
template <typename Number>
Number cyclesOf(const Sketch<Number> &sketch, const Card &card, const Coefficients &fit) {
  using std::max, std::min;
  ItemCycles<Number> item;
  for (const Stretch<Number> &stretch : sketch.stretches)
    item.add(stretch, sketch, fit);

  auto sms = static_cast<double>(card.multiprocessors);
  Number cache = sketch.items / sms * max(item.requested, item.filled);
  constexpr double alwaysKept = 0.3;
  Number pressure = min(sketch.items, Number(sms * sketch.ctasPerSm)) * sketch.reloaded /
                    (fit.keptCache * card.cacheBytes);
  Number missed = sketch.reloaded * min(max(pressure - alwaysKept, Number(0)), Number(1));
  Number memory =
      (sketch.memoryBytes + missed * sketch.items) * (fit.memory * card.topClock / card.memoryRate);
  Number working = cyclesOfSms(sketch, item, card, fit) +
                   sketch.items / sms * item.tensor * fit.tensorPower + cache * fit.cachePower;
  // Where an SM has room for one CTA more, it sets that up while the launch before is running.
  Number isEarly = min(max(sketch.ctasPerSm - sketch.itemsPerSm, Number(0)), Number(1));
  Number start =
      item.cold + (1.0 - isEarly) * (sketch.hasChannels ? fit.lateStart : 0) +
      ((sketch.hasChannels ? fit.firstLoad : 0) + (sketch.hasClusters ? fit.clusterStart : 0)) +
      min(sketch.itemsPerSm, Number(sketch.ctasPerSm)) * (fit.firstWarpgroups * sketch.warpgroups);
  return blend(working, blend(memory, cache, fit.cacheBlend), fit.memoryBlend) + start;
}

/// Of launches in a row. One with no items is skipped.
template <typename Number>
Number cyclesOf(const std::vector<Sketch<Number>> &launches, const Card &card,
                const Coefficients &fit = {}) {
  using std::max, std::min;
  constexpr double mostlyTaken = 0.8;
  Number cycles{}, toStart = fit.launch;
  for (const Sketch<Number> &sketch : launches) {
    Number runs = min(sketch.items, Number(1));
    cycles += runs * (cyclesOf(sketch, card, fit) + toStart);
    double next = sketch.registerShare > mostlyTaken ? fit.blockedLaunch : fit.laterLaunch;
    toStart += runs * (next - toStart);
  }
  return cycles;
}

} // namespace raddle
