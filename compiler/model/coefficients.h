// What the closed form leaves to measurement. bench/fit_model.cpp fits all of these together, to
// times on an H100 and an H200, so none is a measurement of one effect by itself.
#pragma once

namespace raddle {

/// Those named `…Blend` say how much the smaller of two costs that run side by side still adds.
struct Coefficients {
  /// What differs between blocks with channels and MMAs, with channels alone, and without channels.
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
  };
  OfBlock multiplying{.itemStart = 39.5,
                      .loadLatency = 493,
                      .access = 4.61,
                      .row = 1.13,
                      .storeRate = 5.9,
                      .vector = 0.553,
                      .alone = 0.536,
                      .latency = 0.281,
                      .overhead = 2.91,
                      .fetch = 1.06,
                      .unevenStart = 0.247,
                      .portBlend = 0.0658,
                      .residentBlend = 0.182,
                      .lastBlend = 0.213};
  OfBlock streaming{.itemStart = 49.9,
                    .loadLatency = 720,
                    .access = 2.88,
                    .row = 2.04,
                    .storeRate = 18.4,
                    .vector = 0.291,
                    .alone = 0.505,
                    .latency = 1.06,
                    .overhead = 0.281,
                    .fetch = 0.224,
                    .unevenStart = 0.0707,
                    .portBlend = 0.0311,
                    .residentBlend = 0.0183,
                    .lastBlend = 0.153};
  OfBlock unfed{.itemStart = 526,
                .loadLatency = 445,
                .access = 22.9,
                .row = 0.368,
                .storeRate = 253,
                .vector = 0.628,
                .alone = 2.06,
                .latency = 1.05,
                .overhead = 0.454,
                .fetch = 1.05,
                .unevenStart = 0.00702,
                .portBlend = 1.89,
                .residentBlend = 0.0503,
                .lastBlend = 0.655};

  // Cycles.
  double launch = 1520;
  double laterLaunch = 1180;   ///< Of one that needs the results of the one before it.
  double blockedLaunch = 2690; ///< Likewise, where that one holds nearly all the registers.
  double firstLoad = 1200;     ///< Until a channel's first tile starts to arrive.
  double lateStart = 736;      ///< What that adds, for a CTA that had to wait for room.
  double clusterStart = 223;
  double warpgroupStart = 131;
  double signal = 5.17;     ///< Of a warpgroup's op on a barrier, or of its issuing an MMA.
  double mmaLatency = 55.5; ///< In an iteration that doesn't overlap the next.
  double refill = 1370;     ///< Of a channel's slot.
  double box = 18.6, piece = 1.05, straddling = 2.11, storedPiece = 0.22; ///< Of TMA.
  double firstTile = 0.013; ///< For each of its bytes.

  // Bytes a cycle, for each SM.
  double portRate = 80.5;
  double cacheRate = 81.4;
  double tmaStoreRate = 11.8;
  double partRate = 14.3; ///< At which L2 takes the parts of a split reduction.
  double fillRate = 17.6; ///< Of the zeros that TMA gives outside a tensor.

  // Bytes that a request costs beyond its own.
  double pieceBytes = 124, straddlingBytes = 39.5, threadRowBytes = 161, memoryRowBytes = 5.38;

  // The share of the other CTAs that want a line whose requests a GPC merges with one's own.
  double mergedInPair = 0.87, mergedInCluster = 0.789;
  double mergedByChance = 0.428, mergedClusters = 1.16;
  double drift = 0.461; ///< The share of that which is lost after the first round.

  // Factors on the costs of ops.
  double memory = 0.933;
  double shared = 1.09;
  double special = 0.451;
  double besideMmas = 1.53; ///< For one warpgroup's ops, between its MMAs.
  double masking = 5.05;

  // What a channel's slot is taken for: shares of an iteration, and of its own loading.
  double heldByOne = 0.775, heldBySeveral = 0.179, filling = 1.19;
  double heldAlone = 0.181; ///< On top, where it is its ring's only one.

  // The clock falls with power, which costs this share of the cycles that each unit works.
  double tensorPower = 0.0653, sharedPower = 0.023, cachePower = 0.0678;

  double pingpongBlend = 1.89, inStepBlend = 2.3, serialBlend = 2.77, overlapBlend = 0.317;
  double specialBlend = 0.0881, replicaBlend = 0.534, cacheBlend = 0.297, steadyBlend = 0.172;

  double partlyEarly = 0.312;      ///< What unequal shares add to the time of memory and L2.
  double unevenClusters = 0.0924;  ///< Like `unevenStart`, for those of more than two CTAs.
  double exposedEpilogue = 0.0647; ///< The share of the last one that no load runs beside.
  double longTail = 0.322;         ///< The share of the longest item's excess that ends the launch.
  double keptCache = 0.398;        ///< The share of L2 that holds rows until they are read again.
};

} // namespace raddle
