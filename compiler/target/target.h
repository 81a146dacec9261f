// The description of a GPU: plain data, which the passes, the model and the lowering all read.
#pragma once

#include "compiler/target/heuristics.h"
#include "compiler/target/occupancy.h"
#include "dialects/sched/ops.h"

namespace raddle {

/// One tensor-core instruction at its narrowest, with its tiles as one warpgroup holds them. If
/// the last value digit runs along the rows, a second warpgroup can hold that digit instead.
struct MmaAtom {
  sched::RegisterLayout accumulator;
  /// The layout of a left operand that threads supply, if the instruction takes one.
  std::optional<sched::RegisterLayout> lhs;
  int64_t depth = 0;
  int64_t maxColumns = 256;
  /// Whether an operand in shared memory may be contiguous along rows or columns, not only depth.
  bool transposes = false;
  int64_t productsPerCycle = 0;
  /// Where the accumulator is shorter than f32, the most products that it may be trusted to sum.
  std::optional<int64_t> promotionInterval;

  int64_t rows() const { return accumulator.shape()[0]; }
  int64_t columnStep() const { return accumulator.shape()[1]; }
};

/// Where to store a left operand of `bits` bits that threads widen for a 16-bit atom. It maps
/// places in a row to the depth, and repeats. Each word then holds what one thread needs, with the
/// two elements of a register in the same place of its halves, so that one mask takes both.
layout::Layout operandOrder(const MmaAtom &atom, int64_t bits);

enum class MmaInstruction : uint8_t { Wgmma, Tcgen05 };
enum class Storage : uint8_t { Registers, Tmem };

struct TensorCores {
  MmaInstruction instruction = MmaInstruction::Wgmma;
  /// Who starts an MMA, and so reads the channels of its operands.
  sched::RoleKind issuer = sched::RoleKind::Consumer;
  Storage accumulator = Storage::Registers;
  Storage computedLhs = Storage::Registers; ///< Where it reads a left operand that threads made.
  bool takesBlockScales = false;
  bool spansCtaPairs = false; ///< Whether one MMA can serve two CTAs, which replaces multicast.
  int64_t latency = 96;       ///< From an MMA's last cycle to its result.
  std::optional<MmaAtom> tf32, sixteenBit, fp8, int8, packedFp4;
};

/// What the tensor memory accelerator can address, and how fast.
struct Tma {
  int64_t rank = 5;
  int64_t boxExtent = 256;
  int64_t alignmentBytes = 16;
  int64_t sharedAlignmentBytes = 128; ///< Of a box's place in shared memory.
  int64_t latency = 2048;             ///< Of a load that misses L2, in cycles.
};

/// A channel has two mbarriers for each stage. Named barrier 0 belongs to the whole CTA.
struct Barriers {
  int64_t mbarrierBytes = 8;
  int64_t firstForSync = 1;     ///< One named barrier for each replica follows.
  int64_t firstForPingpong = 8; ///< One for each warpgroup follows.
};

/// The defaults are Hopper's.
struct Target {
  llvm::StringRef name;

  int64_t sharedBytes = 232448; ///< For one CTA.
  int64_t maxThreads = 1024;    ///< Likewise.
  int64_t registerFile = 65536;
  int64_t maxRegisters = 255; ///< For one thread.
  int64_t minRegisters = 24;  ///< That a role can shrink to.
  int64_t registerStep = 8;
  SmLimits sm;

  int64_t cyclesPerSpecialFunction = 8; ///< For one instruction of a warp.
  int64_t cacheBytesPerCycle = 40;      ///< That each SM can draw from L2 while all do.

  int64_t floatAtomicBytes = 16; ///< The widest vector that a thread adds atomically.

  TensorCores mma;
  Tma tma;
  Barriers barriers;
  Heuristics heuristics;

  /// The instruction that multiplies operands of this type, or null. Pairs are of e2m1.
  const MmaAtom *mmaAtom(mlir::Type operand) const;
};

llvm::ArrayRef<Target> everyTarget();

/// Null for an unknown name.
const Target *findTarget(llvm::StringRef name);

/// What to tell someone who gave such a name.
std::string unknownTargetMessage(llvm::StringRef name);

} // namespace raddle
