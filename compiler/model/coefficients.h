// What the closed form leaves to measurement. bench/fit_model.cpp fits all of these together, to
// times on an H100 and an H200, so none is a measurement of one effect by itself.
#pragma once

namespace raddle {

/// Those named `…Blend` say how much the smaller of two costs that run side by side still adds.
struct Coefficients {
  /// What differs between blocks with channels and MMAs, those of them that mostly decode their
  /// operands, blocks with channels alone, and those without channels.
  struct OfBlock {
    // Cycles.
    double itemStart, loadLatency;
    double access, row; ///< Of a thread's instruction, and of a row that threads move.
    double storeRate;   ///< In bytes a cycle.
    // Factors on the costs of ops.
    double vector, alone, latency, overhead;
    double fetch;       ///< For the first run through any code.
    double unevenStart; ///< The items that the fullest SM has beyond its share.
    double portBlend, residentBlend, lastBlend;
    double stores; ///< A factor on their time in memory.
  };
  OfBlock multiplying{.itemStart = 7.76,
                      .loadLatency = 1960,
                      .access = 6.36,
                      .row = 0.974,
                      .storeRate = 6.54,
                      .vector = 0.529,
                      .alone = 0.569,
                      .latency = 0.196,
                      .overhead = 2.56,
                      .fetch = 0.933,
                      .unevenStart = 0.0303,
                      .portBlend = 0.183,
                      .residentBlend = 0.125,
                      .lastBlend = 0.259,
                      .stores = 1};
  OfBlock decoding{.itemStart = 230,
                   .loadLatency = 1130,
                   .access = 5.3,
                   .row = 0.798,
                   .storeRate = 41.4,
                   .vector = 0.875,
                   .alone = 0.248,
                   .latency = 0.145,
                   .overhead = 6.88,
                   .fetch = 0.227,
                   .unevenStart = 0.0983,
                   .portBlend = 0.0813,
                   .residentBlend = 0.108,
                   .lastBlend = 0.237,
                   .stores = 1};
  OfBlock streaming{.itemStart = 33.5,
                    .loadLatency = 532,
                    .access = 0.74,
                    .row = 3.36,
                    .storeRate = 25.8,
                    .vector = 0.199,
                    .alone = 0.644,
                    .latency = 0.654,
                    .overhead = 0.0608,
                    .fetch = 0.0275,
                    .unevenStart = 0.0203,
                    .portBlend = 0.0123,
                    .residentBlend = 0.00198,
                    .lastBlend = 0.354,
                    .stores = 0.963};
  OfBlock unfed{.itemStart = 101,
                .loadLatency = 511,
                .access = 24.4,
                .row = 1.02,
                .storeRate = 28.9,
                .vector = 0.215,
                .alone = 0.685,
                .latency = 0.902,
                .overhead = 0.161,
                .fetch = 0.227,
                .unevenStart = 0.00307,
                .portBlend = 0.96,
                .residentBlend = 0.428,
                .lastBlend = 0.639,
                .stores = 0.867};

  /// How arithmetic blends with MMAs: for one warpgroup, for several that alternate, and otherwise.
  struct OfLoop {
    double loneBlend, pingpongBlend, inStepBlend;
  };
  OfLoop overlapped{.loneBlend = 4.35, .pingpongBlend = 1.54, .inStepBlend = 1.65};
  OfLoop serial{.loneBlend = 0.672, .pingpongBlend = 2.71, .inStepBlend = 2.9};

  // Cycles.
  double launch = 2420;
  double firstLoad = 494; ///< Until a channel's first tile starts to arrive.
  double lateStart = 727; ///< What that adds, for a CTA that had to wait for room.
  double clusterStart = 578;
  double warpgroupStart = 118;
  double signal = 9.42;   ///< Of a warpgroup's op on a barrier, or of its issuing an MMA.
  double mmaLatency = 38; ///< In an iteration that doesn't overlap the next.
  double refill = 1110;   ///< Of a channel's slot.
  double earlyLoad = 712; ///< The least for an iteration that starts the next one's load.
  double box = 3.09, piece = 1.24, straddling = 3.09, storedPiece = 0.616; ///< Of TMA.
  double firstTile = 0.0109; ///< For each of its bytes.

  // Bytes a cycle, for each SM.
  double portRate = 101;
  double tmaStoreRate = 13.1;
  double partRate = 19.7; ///< At which L2 takes the parts of a split reduction.
  double addRate = 7.54;  ///< At which L2 takes the atomic adds of threads.
  double missRate = 70.8; ///< At which threads that wait for their loads get them from memory.
  double fillRate = 26.2; ///< Of the zeros that TMA gives outside a tensor.

  // Bytes that a request costs beyond its own.
  double pieceBytes = 123, straddlingBytes = 7.43, threadRowBytes = 20.9, memoryRowBytes = 4.87;

  // The share of the other CTAs that want a line whose requests a GPC merges with one's own.
  double mergedInPair = 0.664, mergedInCluster = 0.557;
  double mergedByChance = 0.361, mergedClusters = 0.539;
  double drift = 0.0658;         ///< How fast that share falls with the rounds.
  double drawnDrift = 0.0543;    ///< Likewise, with tickets.
  double driftCycles = 2.12e+06; ///< After which it has halved in a single round.

  // Factors on the costs of ops.
  double cache = 0.786;
  double memory = 0.958;
  double shared = 1.13;
  double special = 0.311;
  double besideMmas = 1.36; ///< For one warpgroup's ops between its MMAs, while others run.
  double afterMmas = 0.778; ///< Likewise, while none does.
  double masking = 7.06;
  /// For MMAs among their decoding: in the SM's time, and in one warpgroup's.
  double amongDecoding = 0.528, afterDecoding = 0.834;

  // What a channel's slot is taken for: shares of an iteration, and of its own loading.
  double heldByOne = 1.2, heldBySeveral = 0.421, filling = 1.17;
  double heldAlone = 0.0865; ///< On top, where it is its ring's only one.

  double chainBlend = 0.136, tensorBlend = 0.152, decodingBlend = 0.196;
  double overlapBlend = 0.337;
  double specialBlend = 0.159, replicaBlend = 0.792, cacheBlend = 0.299, steadyBlend = 0.207;

  double partlyEarly = 0.104;      ///< What unequal shares add to the time of memory and L2.
  double unevenClusters = 0.0229;  ///< Like `unevenStart`, for those of more than two CTAs.
  double largeClusters = 0.0603;   ///< What those add to L2's time, over several rounds.
  double exposedEpilogue = 0.0476; ///< The share of the last one that no load runs beside.
  double longTail = 0.764;         ///< The share of the longest item's excess that ends the launch.
  double keptCache = 1.21;   ///< Rows that are read again, over L2's size, at which it keeps none.
  double alwaysKept = 0.105; ///< The share of that which they fill without loss.
  double idleSms = 0.528;    ///< The share of `lateStart` that starting on those saves.
  /// The share of a ring of constants that loads in time for which memory would be idle, and the
  /// most that this saves of memory's time.
  double earlyRing = 0.397, mostEarly = 0.142;
};

} // namespace raddle
