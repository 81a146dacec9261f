// The thresholds that passes decide by. They were measured on Hopper, and a target may change any.
#pragma once

#include <cstdint>
#include <optional>

namespace raddle {

struct Heuristics {
  // Consumer warpgroups.
  int64_t mostMmaConsumers = 4;
  /// For a kernel with MMAs. If unset, the count follows from the tiles.
  std::optional<int64_t> mmaConsumers;
  /// For a kernel without. Few registers let several CTAs share an SM and hide memory latency.
  int64_t streamingRegisters = 48;

  // Registers of one thread.
  int64_t scalarRegisters = 16;          ///< What a consumer spends on addresses and counters.
  int64_t tmaProducerRegisters = 40;     ///< Enough not to spill while starting TMA copies.
  int64_t threadProducerRegisters = 88;  ///< Likewise, while copying elements.
  int64_t walkingProducerRegisters = 56; ///< It holds the scalars of an outer range too.
  int64_t rescalerRegisters = 56;        ///< It holds a piece of a row.
  int64_t issuerRegisters = 120;         ///< It keeps a cursor in every channel.
  int64_t comfortableSlack = 40;         ///< With this many to spare, a consumer needs no more.
  /// Consumers with this many to spare take none from the producer. The CTA then holds only what it
  /// uses, and the next launch can start beside it. If unset, they always take them.
  std::optional<int64_t> slackToKeep = 80;
  int64_t spillFactor = 3;      ///< Tiles may spill up to this multiple of the budget.
  int toleratedSpillBytes = 16; ///< Spilling these costs less than giving up overlap.
  /// The bytes of a consumer thread that double a launch's time. If unset, the search shuns all
  /// spills.
  std::optional<float> spillThatDoubles = 2048;

  // Products.
  /// Operands are swapped in a kernel whose products would all be padded by this factor.
  std::optional<int64_t> thinPadding = 4;
  int64_t swapGain = 2;       ///< One product is swapped if that cuts its padded area this much.
  int64_t narrowestHalf = 64; ///< With fewer columns, an MMA waits for its left operand.
  int64_t harmlessAccumulator = 64; ///< A product of no more registers is never split.
  int64_t mostIdleScalars = 12;     ///< That stay in uniform registers during a main loop.

  // Shared memory.
  int64_t usefulStages = 8;
  /// Rings that are this deep in half of an SM's memory leave the other half to a second CTA, which
  /// may be the next launch's. If unset, none does.
  std::optional<int64_t> stagesToShare = 5;
  /// Bytes that are reused need a barrier between their uses. Up to `spareBytes` more are spent to
  /// avoid that, as long as the channels keep `enoughStages`.
  int64_t spareBytes = 8 << 10, enoughStages = 4;
  /// A load of more values for each thread goes through a channel. Started an iteration early, it
  /// would hold its registers twice.
  int64_t mostValuesInFlight = 8;

  // The order of instructions.
  int64_t mostStages = 3;         ///< That one iteration is spread over, besides its early loads.
  int64_t cacheLatency = 400;     ///< Of a load that hits L2.
  int64_t refillCycles = 1024;    ///< From a slot's release until the producer has filled it again.
  int64_t replyCycles = 2048;     ///< From a commit until other warps have answered it.
  int64_t mostUnrolled = 8;       ///< Iterations of an inner loop of dots.
  int64_t mostUnrolledDots = 16;  ///< In all of those iterations.
  int64_t substantialCycles = 32; ///< Less arithmetic is not worth holding in place.
  int64_t smallLoadValues = 16;   ///< A load from shared memory of no more may start early.
  int64_t negligibleShare = 8;    ///< Arithmetic under 1/8 of the MMAs' time needs no pingpong.
  int64_t interleavedShare = 3;   ///< Decoding of over 1/3 of the MMAs' time goes among them.
  int64_t cyclesPerPart = 2048;   ///< Of a deferred store. Any closer, and the parts hold up loads.
  size_t leastRepeats = 8; ///< A vote on repeated values pays once each serves this many elements.

  // Operands that TMA can't address. Costs are in cycles of one SM for each KiB.
  int64_t repackCost = 130; ///< Of copying one into the workspace.
  /// What a load costs beyond TMA's, where rows are aligned to 4 bytes and where to fewer.
  int64_t wordCost = 32, unalignedCost = 90;
  int64_t repackLaunchCycles = 5000;

  // Split reductions. Costs are in the bytes that an SM would load meanwhile.
  int64_t mostParts = 32;
  int64_t mostSplitRounds = 4;        ///< Of parts, one after another on each SM.
  int64_t itemStartBytes = 32 << 10;  ///< What it costs to start and to end a work item.
  int64_t joinStartBytes = 128 << 10; ///< Likewise, the launch that joins the parts.
  int64_t joinedElements = 512;       ///< Of one part, in a work item of that launch.
  int64_t partsInFlight = 8;          ///< That it loads at once.

  // The order of work.
  int64_t groupBytes = 32 << 20; ///< What a group of work items may stream, and still meet in L2.
  int64_t balancingRounds = 3;   ///< Of items sorted by length, after which all CTAs end together.
  /// A shorter launch gains less from tickets than it takes to clear their counter.
  int64_t leastTicketedCycles = 300'000;
  int64_t clusterSize = 2;
  /// More CTAs would wait too much for one another's slots. A larger cluster only puts them in one
  /// GPC, which asks L2 once for the lines that several of its SMs want.
  int64_t mostMulticast = 4;
  int64_t narrowBand = 4;      ///< The side of a square of items that one GPC takes.
  int64_t itemsPerGroup = 128; ///< Counting this many outer items takes tens of microseconds.
  int64_t fewRounds = 2;       ///< Work of no more rounds gains little from being dealt evenly.
};

} // namespace raddle
