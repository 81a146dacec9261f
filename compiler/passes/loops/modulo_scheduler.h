// Modulo scheduling, decomposed: retiming puts each op of a loop in a stage, and list scheduling
// orders the kernel, in which an op of stage s works on the iteration that began s passes ago.
#pragma once

#include "compiler/passes/loops/loop_graph.h"

namespace raddle {

/// The cycles from one pass through the kernel to the next.
struct InitiationInterval {
  int64_t shared = 0; ///< While all the warpgroups share the units.
  int64_t alone = 0;  ///< For a warpgroup that has them to itself.

  auto operator<=>(const InitiationInterval &) const = default;
};

/// How freely the kernel's ops change places.
enum class Ordering : uint8_t {
  AsWritten,
  /// Each MMA stays behind the arithmetic written before it, and so takes its registers no sooner.
  Frugal,
  Eager,
};

struct ModuloSchedule {
  /// A missing op is in stage 0. A stage below that runs ahead even past the last iteration.
  llvm::DenseMap<mlir::Operation *, int64_t> stages;
  Ordering ordering = Ordering::AsWritten;
  /// An MMA that only the next iteration needs, and that is issued after all others; or null.
  mlir::Operation *trailing = nullptr;

  llvm::SmallVector<mlir::Operation *> kernel; ///< The ops, in the order that follows.
  InitiationInterval interval;

  int64_t stageOf(mlir::Operation *op) const { return stages.lookup(op); }
  int64_t lastStage() const;
};

class ModuloScheduler {
public:
  ModuloScheduler(sched::AnyLoop loop, const Target &target);

  /// The source's order, in one stage.
  ModuloSchedule sequential() const;

  /// Moves a load and what it needs to stages before the first. False if that isn't only arithmetic
  /// and other such loads.
  bool startEarly(ModuloSchedule &schedule, mlir::Operation *load) const;

  /// Fills in the kernel and its interval. False if no order honours the stages.
  bool complete(ModuloSchedule &schedule) const;

  /// The schedules in which one more product, or with `repliesOnly` one more wait for other warps,
  /// runs a stage later.
  std::vector<ModuloSchedule> retimings(const ModuloSchedule &schedule, bool repliesOnly) const;

  /// The schedules with a trailing MMA, which runs under the arithmetic on the last product.
  std::vector<ModuloSchedule> reorderings(const ModuloSchedule &schedule) const;

private:
  /// The passes through the kernel that lie between an edge's ends.
  static int64_t passesOf(const Dependence &edge, const ModuloSchedule &schedule);
  bool delay(ModuloSchedule &schedule, llvm::ArrayRef<mlir::Operation *> seeds) const;
  void legalize(ModuloSchedule &schedule) const;
  llvm::SmallVector<Dependence> kernelEdges(const ModuloSchedule &schedule) const;
  InitiationInterval measure(const ModuloSchedule &schedule) const;

  LoopGraph graph;
  const Target &target;
  int64_t warpgroups;
};

} // namespace raddle
