// Traces an actor's way through a scheduled kernel, by computing only its integers.
#pragma once

#include "compiler/model/actors.h"
#include "compiler/model/workload.h"

#include "llvm/ADT/SetVector.h"

namespace raddle {

/// One run of an op that takes time, or that ends an iteration.
struct Event {
  mlir::Operation *op = nullptr;
  int32_t ring = -1;  ///< Set within `sched.each_ring`.
  int32_t after = -1; ///< The position of the load or MMA whose result it needs.
};

struct Trace {
  std::vector<Event> events;
  bool isWhole = true;
};

/// Where the workload didn't determine the control flow, and what was assumed instead.
struct Guesses {
  llvm::SetVector<unsigned> tensors;          ///< Arguments; see `guessedInteger`.
  llvm::SetVector<mlir::Operation *> control; ///< A branch is taken, and a loop has `guessedTrips`.

  bool empty() const { return tensors.empty() && control.empty(); }
};

/// Up to `most` positions that stand for all of [0, count).
llvm::SmallVector<int64_t> samplePositions(int64_t count, int64_t most);

class ScalarTracer {
public:
  /// Is given an op, and how many runs of it this one stands for.
  using Visitor = llvm::function_ref<void(mlir::Operation *, double times)>;

  ScalarTracer(tile::KernelOp kernel, const Workload &workload);

  void setCtaCount(int64_t count) { ctas = count; }

  /// Visits a spread of each loop's iterations, which is thinner the more CTAs are sampled.
  void sample(const Actor &actor, int64_t cta, int64_t sampledCtas, Visitor visitor);
  /// Visits the CTA's first work item, and the first iterations of its loops.
  void sampleStart(const Actor &actor, int64_t cta, Visitor visitor);
  /// The first `limit` events.
  Trace unroll(const Actor &actor, int64_t cta, size_t limit);

  /// As it is at the op being visited.
  std::optional<int64_t> valueOf(mlir::Value integer) const;
  int64_t extentOf(mlir::Value tensor, int64_t axis) const;
  /// In elements.
  int64_t strideOf(mlir::Value tensor, int64_t axis) const;

  Guesses guesses;

private:
  enum class Mode : uint8_t { Spread, Start, Unroll };
  struct Known {
    mlir::Attribute number;
    int32_t guessedFrom = -1; ///< A tensor argument.
    int32_t after = -1;       ///< As for an event.
  };

  void start(const Actor &actor, int64_t cta, Mode mode, Visitor visitor);
  void run(mlir::Block &body, double times);
  void run(mlir::scf::IfOp branch, double times);
  void run(sched::AnyLoop loop, double times);
  void search(mlir::Operation *op);
  /// The CTA's ticket number `count`. CTAs that draw are taken to do so back and forth.
  int64_t ticketAt(int64_t count) const;
  int64_t ticketsBefore(int64_t ticket) const;
  llvm::SmallVector<int64_t> chooseTrips(sched::AnyLoop loop, int64_t trips) const;
  void perform(mlir::Operation *op, double times);
  void compute(mlir::Operation *op, Known &result);
  void load(sched::WindowOp window, Known &result);
  mlir::Attribute fold(mlir::Operation *op) const;
  void assign(mlir::ValueRange targets, mlir::ValueRange sources);
  void set(mlir::Value value, int64_t number);
  std::optional<int64_t> steer(mlir::Value value, mlir::Operation *control);

  const Workload &workload;
  llvm::DenseMap<mlir::Value, tile::ShapeOp> shapes;
  llvm::DenseMap<mlir::Value, Known> known;
  int64_t ctas = 1;

  // Of the walk in progress.
  const Actor *actor = nullptr;
  int64_t cta = 0;
  int64_t breadth = 1;  ///< The product of the samples of the loops around.
  bool hasItem = false; ///< Whether it has entered a work loop.
  int32_t ring = -1;
  int64_t rank = 0, takers = 1; ///< Among the CTAs that share a queue of tickets.
  int64_t ticketRun = 0;        ///< Zero where they are drawn.
  Mode mode = Mode::Spread;
  Visitor visitor;
  Trace trace;
  size_t limit = 0;
};

} // namespace raddle
