// Decides how many warpgroups compute, and whether they work on each item together or each takes
// whole items, as a replica. The work then moves into a role that records the choice.
//
//     tile.parallel { ... }     →     sched.role consumer replicas 1 warpgroups 2 {
//                                       tile.parallel { ... }
//                                     }
#include "compiler/model/resources.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/mma/operands.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

struct Choice {
  int64_t warpgroups = 1;
  int64_t replicas = 1;
  std::string reason;
};

class ConsumerChooser {
public:
  ConsumerChooser(tile::ParallelOp work, const PassContext &context)
      : work(work), context(context), tuned(context.target.heuristics) {
    work.walk([&](Operation *op) {
      if (const MmaAtom *atom = atomOf(op, context.target))
        atomRows = std::max(atomRows, llvm::divideCeilSigned(extentsOf(op).first, atom->rows()));
    });
  }

  FailureOr<Choice> choose() {
    const Knob &consumers = context.knobs.consumers;
    std::optional<int64_t> pin = consumers.pin;
    if (pin > mostConsumers()) {
      if (failed(reportMissed(consumers, work.getLoc(),
                              (atomRows > 0 ? "a kernel with MMAs has registers for at most "
                                            : "beside the producer that 'load_ahead' asks for, a "
                                              "CTA has room for at most ") +
                                  Twine(mostConsumers()))))
        return failure();
      pin.reset();
    }
    if (atomRows == 0)
      return pin ? Choice{*pin, 1, "pinned so"} : chooseStreaming();
    if (tuned.mmaConsumers && !pin)
      return Choice{*tuned.mmaConsumers, 1, "they have the most registers between them"};
    if (suitsReplicas())
      return Choice{1, 2,
                    "each takes its own work items, so that one's main loop runs under the "
                    "other's epilogue"};
    return pin ? Choice{*pin, 1, "pinned so"} : chooseCooperative();
  }

private:
  /// The rows and the columns of a dot's MMA, as far as they are known yet.
  std::pair<int64_t, int64_t> extentsOf(Operation *dot) const {
    RankedTensorType sum = tileOf(dot->getResult(0));
    bool swaps = decodesRightOperands(dot, context);
    return {sum.getDimSize(swaps), sum.getDimSize(!swaps)};
  }

  int64_t mostConsumers() const {
    if (atomRows > 0)
      return tuned.mostMmaConsumers;
    bool hasProducer =
        context.knobs.loadAhead.isPinnedOn() && !context.knobs.specialize.isPinnedOff();
    return context.target.maxThreads / warpgroupSize - hasProducer;
  }
  int64_t need(int64_t warpgroups) {
    return peakRegisters(*work.getBody(), warpgroups * warpgroupSize);
  }

  /// A product of few rows is padded to a whole atom, and so takes more than its tile's share.
  int64_t largestAccumulator(int64_t warpgroups) {
    int64_t largest = 0;
    work.walk([&](Operation *op) {
      if (const MmaAtom *atom = atomOf(op, context.target)) {
        auto [rows, columns] = extentsOf(op);
        MmaTiling tiling(*atom, rows, columns, warpgroups);
        largest = std::max(largest, tiling.paddedRows() * tiling.paddedColumns());
      }
    });
    return largest / (warpgroups * warpgroupSize);
  }

  Choice chooseStreaming() {
    int64_t warpgroups = 1;
    while (2 * warpgroups <= mostConsumers() && need(warpgroups) > tuned.streamingRegisters)
      warpgroups *= 2;
    return {warpgroups, 1, "the fewest that keep each thread's share of the tiles small"};
  }

  Choice chooseCooperative() {
    auto fits = [&](int64_t count) {
      return std::max(need(count), largestAccumulator(count)) <=
             tileRegisters(context.target, count, true);
    };
    for (int64_t count : {2, 3, 1})
      if (atomRows % count == 0 && fits(count))
        return {count, 1, "they split the rows of each product"};
    for (int64_t count : {2, 3, 4})
      if (fits(count))
        return {count, 1, "fewer can't hold the tiles"};
    return {2, 1, "they have the most registers between them"};
  }

  /// Replicas pay where consumers issue their own MMAs, the loops only multiply, and one warpgroup
  /// can hold a whole item. Loops that also compute pingpong inside each iteration instead.
  bool suitsReplicas() {
    const Knobs &knobs = context.knobs;
    if (context.target.mma.issuer != RoleKind::Consumer || knobs.pingpong.isPinnedOff() ||
        knobs.persistent.isPinnedOff() || knobs.specialize.isPinnedOff() ||
        knobs.consumers.pin.value_or(2) != 2 || !work.getOps<tile::ParallelOp>().empty() ||
        contains<tile::ExtractOp>(work))
      return false;
    bool multipliesInLoop = false, computesInLoop = false;
    work.walk([&](Operation *op) {
      if (!op->getParentOfType<scf::ForOp>() || op->getNumResults() != 1 ||
          !tileOf(op->getResult(0)))
        return;
      multipliesInLoop |= isa<tile::DotOp>(op);
      computesInLoop |= !isa<tile::DotOp, tile::PermuteOp, LoadOp>(op);
    });
    // A long epilogue is what replicas are for, so its temporaries mustn't count as whole tiles.
    return multipliesInLoop && !computesInLoop &&
           peakRegistersFused(*work.getBody(), warpgroupSize) + tuned.scalarRegisters <=
               tileRegisters(context.target, 2, true);
  }

  tile::ParallelOp work;
  const PassContext &context;
  const Heuristics &tuned;
  int64_t atomRows = 0; ///< The height of the tallest MMA, in atoms.
};

/// Folding erases a parallel block that stores nothing. This replaces it with one that has no
/// items, and a barrier that keeps it from being erased again.
tile::ParallelOp addIdleWork(tile::KernelOp kernel) {
  OpBuilder builder = OpBuilder::atBlockEnd(kernel.getBody());
  Value none = arith::ConstantIntOp::create(builder, kernel.getLoc(), 0, 64);
  auto work = tile::ParallelOp::create(builder, kernel.getLoc(), none);
  builder.setInsertionPointToStart(work.getBody());
  SyncOp::create(builder, kernel.getLoc());
  return work;
}

} // namespace

LogicalResult chooseConsumers(tile::KernelOp kernel, const PassContext &context) {
  auto blocks = llvm::to_vector(kernel.getOps<tile::ParallelOp>());
  if (blocks.size() > 1)
    return emitError(kernel.getLoc(),
                     "the passes take one 'parallel' block at a time; run split-blocks");
  tile::ParallelOp work = blocks.empty() ? addIdleWork(kernel) : blocks.front();

  // Tiles belong to threads, so the constants that folding moved out of the block move back in.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (op.getNumResults() == 1 && tileOf(op.getResult(0)))
      op.moveBefore(&work.getBody()->front());

  FailureOr<Choice> choice = ConsumerChooser(work, context).choose();
  if (failed(choice))
    return failure();
  remark(work.getLoc(), "consumers.count", "{warpgroups}: {reason}",
         choice->warpgroups * choice->replicas, choice->reason);

  OpBuilder builder = OpBuilder::atBlockEnd(kernel.getBody());
  auto role = RoleOp::create(builder, work.getLoc(), RoleKind::Consumer, choice->warpgroups,
                             choice->replicas, nullptr);
  Block &body = role.getRegion().emplaceBlock();
  work->moveBefore(&body, body.end());
  return success();
}

} // namespace raddle
