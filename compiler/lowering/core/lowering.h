// Lowers a scheduled kernel to the code of one thread.
//
// A tile becomes the list of scalars that the thread holds, in the order of its layout's values.
// An integer is kept in 32 bits wherever its range allows. Shared memory is addressed by byte
// offsets, and a slot is its stage's number.
//
//     %y = arith.addf %a, %b : tensor<64x8xf32, #layout>     →     four llvm.fadd
#pragma once

#include "compiler/analysis/access.h"
#include "compiler/analysis/ranges.h"
#include "compiler/lowering/core/idle_scalars.h"
#include "compiler/lowering/core/parameters.h"
#include "compiler/lowering/lower.h"
#include "compiler/lowering/sync/cursors.h"
#include "compiler/lowering/sync/mailboxes.h"
#include "compiler/lowering/sync/tickets.h"

namespace raddle::lowering {

using Registers = SmallVector<Value, 4>;

/// The LLVM type that holds an element. One of 8 or 4 bits is its code, in an i8.
Type storedType(Type element);

Value sharedPointerTo(Emitter &emit, Int address);

/// The role being lowered, as one of its threads sees it.
struct Role {
  sched::RoleOp op;
  Int replica;
  Int thread; ///< In the replica, or the warp range.
  Int warp;   ///< Likewise; provably the same for all lanes.
  Int lane;
  /// This thread's ring of a channel, modulo the number of rings.
  Int ring;
  /// Set within an elected warp range.
  bool isOneThread = false;
  bool isInTurn = false;
};

class Lowering {
public:
  Lowering(tile::KernelOp kernel, const Target &target, const LoweringOptions &options);
  virtual ~Lowering() = default;

  FailureOr<LoweredKernel> run();

  // Values.
  Registers get(Value source);
  Value scalar(Value source) { return get(source).front(); }
  Int integer(Value source) { return emit.wrap(scalar(source)); }
  void set(Value source, Registers registers);
  /// The type of each register of `source`.
  Type registerType(Value source);
  /// The host's expression for a scalar that is the same throughout the launch, or null.
  const runtime::Expr *hostExpr(Value source) const;

  // Layouts.
  /// The part of an element's coordinate that comes from threads `firstThread` or more apart.
  SmallVector<Int> threadCoordinate(const sched::RegisterLayout &layout, int64_t firstThread = 1);
  /// Whether each value of this thread is inside the tile rather than padding; null where it is so
  /// in every thread.
  Registers inside(RankedTensorType tile);
  /// Whether this thread is the one that stores a value which threads `firstThread` or more apart
  /// hold too; null if none do.
  Value isOwner(const sched::RegisterLayout &layout, int64_t firstThread = 1);

  // Shared memory.
  Int sharedAddress(Int offset) { return sharedBase + offset; }
  Value sharedPointer(Int offset) { return sharedPointerTo(emit, sharedAddress(offset)); }
  /// Where a channel's "full" mbarriers start; its "empty" ones follow.
  int64_t barrierOffset(sched::ChannelOp channel) const { return barrierOffsets.lookup(channel); }
  /// An mbarrier that never completes a phase.
  int64_t idleBarrierOffset() const { return sharedBytes - target.barriers.mbarrierBytes; }
  /// The address, in the cluster's shared memory, of an offset in the CTA of this rank.
  Int clusterAddress(Int offset, Value rank);

  tile::KernelOp kernel;
  const Target &target;
  const LoweringOptions &options;
  Emitter emit;
  OwningOpRef<ModuleOp> module;
  LLVM::LLVMFuncOp function;
  Parameters parameters;
  Ranges ranges;
  Role role;
  int64_t clusterSize = 1;
  bool isPaired = false; ///< Whether the CTAs of a cluster share their MMAs.
  Cursors cursors;
  Tickets tickets;
  Mailboxes mailboxes{*this};

  /// Leaves out the terminator.
  void lowerBlock(Block &block);

protected:
  /// Lowers an op that differs between targets; false for any other.
  virtual bool lowerTargetOp(Operation *op) = 0;
  /// Waits for every MMA in flight, and passes the registers of one through the wait.
  virtual void finishMmas(MutableArrayRef<Value> accumulators) {}
  virtual void startLoop(sched::AnyLoop loop) {}
  virtual void finishLoop(sched::AnyLoop loop) {}
  /// Every thread runs `startCta` before its role, and `finishRole` after.
  virtual void startCta() { setUpBarriers(/*orders=*/false); }
  virtual void finishRole() {}
  /// Initializes the mbarriers, if there are any, and ends with `syncAll`.
  void setUpBarriers(bool orders);
  /// Waits for all threads of the cluster. With `orders`, what they wrote is then visible.
  void syncAll(bool orders = false);
  void lowerWarpRange(sched::WarpRangeOp range);

  /// Eight bytes of shared memory for the target's own use, where a kernel has channels.
  int64_t spareOffset = 0;
  Int warpInCta;

private:
  void layOutSharedMemory();
  void lowerEachRing(sched::EachRingOp op);
  void lowerRole(sched::RoleOp op, Int thread, Int warp);
  void lowerOp(Operation *op);
  bool leaveToHost(Operation *op);
  void lowerLoop(sched::AnyLoop loop);
  void lowerIf(scf::IfOp branch);
  void packNow(Value source);
  void lowerCast(Value source, Value result);
  /// Values as they cross control flow, with narrow elements packed into words.
  SmallVector<Value> flatten(ValueRange sources, ValueRange targets);
  void unflatten(ValueRange sources, ValueRange flat);
  FailureOr<runtime::Expr> gridCtas();

  DenseMap<Value, Registers> values;
  IdleScalars idleScalars;
  DenseMap<Value, runtime::Expr> hostExprs;
  DenseMap<Operation *, int64_t> barrierOffsets;
  int64_t sharedBytes = 0;
  Int sharedBase;
  Block *prefetchPoint = nullptr; ///< Run by one thread, before anything else.
  bool hasFailed = false;
};

} // namespace raddle::lowering
