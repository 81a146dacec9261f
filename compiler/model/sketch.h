// What the closed form needs to know of a launch. `Number` is a Symbol for what follows from the
// sizes, or a double at given ones.
#pragma once

#include <vector>

namespace raddle {

/// One run through a block of straight code, which no size changes.
struct StretchCosts {
  // The cycles that an SM's units work.
  double tensor = 0, shared = 0, vector = 0, special = 0;
  double masking = 0; ///< Like `vector`, for what only the iterations at an edge do.
  double copying = 0; ///< That the producer's threads take.
  // The cycles that one warpgroup issues for, and waits for results, in all but its MMAs.
  double alone = 0, latency = 0;

  // Counts.
  double stages = 0;   ///< The fewest of any channel that it reads; 0 if there is none.
  double channels = 0; ///< That it waits for.
  double signals = 0;  ///< Ops on barriers, and MMAs.
  double accesses = 0; ///< A thread's loads and stores of global memory.
  double boxes = 0;    ///< That TMA loads.
  bool awaitsLoad = false, loadsEarly = false; ///< Into registers; early is by one iteration.
  bool isInLoop = false, overlaps = false, pingpongs = false, storesByTma = false;
};

template <typename Number>
struct Stretch {
  StretchCosts costs;
  Number runs{}, mostRuns{}; ///< In the mean work item, and in the longest.
  // In one run.
  Number loaded{}, stored{}; ///< Bytes.
  Number rows{};             ///< Separate runs of bytes that threads load and store.
  /// The rows of the boxes that TMA loads, those of them that lie in two cache lines, and the rows
  /// of the boxes that it stores.
  Number pieces{}, straddling{}, storedPieces{};
};

/// What one access moves between L2 and the mean work item.
template <typename Number>
struct Stream {
  bool writes = false, adds = false, byTma = false;
  bool isPart = false; ///< Of a split reduction. Those stay in L2.
  Number bytes{}, rows{}, pieces{};
  Number filled{};    ///< The bytes of zeros that TMA gives outside the tensor.
  Number straddles{}; ///< The share of the pieces that lie in two cache lines.
  /// How many other CTAs load the same bytes meanwhile: in its cluster, and on average in the rest
  /// of its GPC.
  Number near{}, far{};
  Number multicasts{}; ///< 1 or 0.
  Number fromMemory{}; ///< The bytes, for the whole launch.
};

/// How a block's work items share an SM.
struct Residency {
  double warpgroups = 1, replicas = 1, ctasPerSm = 1, cluster = 1;
  bool isPersistent = false, hasChannels = false, multiplies = false;
  bool decodes = false;  ///< Whether its MMAs are interleaved with making their operands.
  double earlyBytes = 0; ///< That a CTA can load under the launch before.
  double crowding = 0;   ///< The registers that the tiles need, over those that there are for them.
  double repeats = 1;    ///< How often a `tile.round` launches it. All take as long as the first.
};

/// One launch of a scheduled block.
template <typename Number>
struct Sketch : Residency {
  Number items{};
  /// Rounded up. In a round, each CTA that the card holds has an item.
  Number rounds{}, pairedRounds{}, itemsPerSm{};
  Number draws{};    ///< 1 where CTAs draw tickets, else 0.
  Number reloaded{}; ///< The bytes that an item loads in one loop, and again in a later one.
  std::vector<Stretch<Number>> stretches;
  std::vector<Stream<Number>> streams;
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
                                                 convert(sketch.reloaded)};
  for (const Stretch<Number> &each : sketch.stretches)
    mapped.stretches.push_back({each.costs, convert(each.runs), convert(each.mostRuns),
                                convert(each.loaded), convert(each.stored), convert(each.rows),
                                convert(each.pieces), convert(each.straddling),
                                convert(each.storedPieces)});
  for (const Stream<Number> &each : sketch.streams)
    mapped.streams.push_back({each.writes, each.adds, each.byTma, each.isPart, convert(each.bytes),
                              convert(each.rows), convert(each.pieces), convert(each.filled),
                              convert(each.straddles), convert(each.near), convert(each.far),
                              convert(each.multicasts), convert(each.fromMemory)});
  return mapped;
}

} // namespace raddle
