// What the closed form leaves to measurement. bench/fit_model.cpp fits all of these together, to
// times on an H200, so none is a measurement of one effect by itself.
#pragma once

namespace raddle {

struct Coefficients {
  // Cycles.
  double launch = 274;
  double laterLaunch = 2500;   ///< Of one that needs the results of the one before it.
  double blockedLaunch = 5500; ///< Likewise, where that one holds nearly all the registers.
  double firstLoad = 1700;     ///< Until a channel's first tile starts to arrive.
  double lateStart = 1000;     ///< What that adds, for a CTA that had to wait for room.
  double clusterStart = 78.3;
  double ctaStart = 159;
  double itemStart = 210;
  double firstWarpgroups = 194;  ///< For each that an SM starts with.
  double laterWarpgroups = 42.7; ///< That it takes an SM to start any one.
  double iteration = 13.7;       ///< Of a loop with MMAs.
  double mmaLatency = 117;       ///< In an iteration that doesn't overlap the next.
  double loadLatency = 838;      ///< Of threads' loads.
  double refill = 2180;          ///< Of a channel's slot.

  // Bytes a cycle, for each SM.
  double portRate = 206;
  double cacheRate = 56.7;
  double threadStoreRate = 10.8;
  double tmaStoreRate = 25.6;
  double fillRate = 15.3; ///< Of the zeros that TMA gives outside a tensor.

  // Bytes that a row costs beyond its own.
  double threadRow = 120;
  double narrowRow = 28;

  // Factors on the costs of ops.
  double memory = 1;
  double shared = 1.27;
  double vector = 0.528;
  double besideMmas = 1.14; ///< For one warpgroup's ops, between its MMAs.
  double alone = 0.887;     ///< Likewise, where it has none.
  double masking = 4.3;
  double straddling = 0.219;
  double fetch = 0.702; ///< For the first run through any code.
  double firstTile = 1.67;

  // Shares of an iteration.
  double drain = 0.0855;    ///< That a pipelined loop takes to start and to end.
  double heldByOne = 0.567; ///< For which it holds the slot of its one channel.
  double heldBySeveral = 0.329;

  // The clock falls with power, which costs this share of the cycles that each unit works.
  double tensorPower = 0.169;
  double cachePower = 0.0891;

  // How much the smaller of two costs that run side by side still adds.
  double pingpongBlend = 0.799, inStepBlend = 1.03, serialBlend = 1.57, overlapBlend = 0.666;
  double portBlend = 0.786, replicaBlend = 0.525, residentBlend = 0.0992;
  double memoryBlend = 0.199, cacheBlend = 0.156;

  double drawnTail = 0.574; ///< The share of the last round's idle places that tickets leave idle.
  double longTail = 0.274;  ///< The share of the longest item's excess that ends the launch.
  double keptCache = 0.471; ///< The share of L2 that holds rows until they are read again.
};

} // namespace raddle
