// Orders straight-line code so that arithmetic runs while MMAs do.
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"
#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/loops/reordering.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Each choice looks at every op that is left, so a long run is scheduled a window at a time.
constexpr size_t windowOps = 256;

/// The op that filled the registers of `op`'s result, looking through reinterpretations.
Operation *originOf(Operation *op) {
  while (isa_and_present<ReinterpretOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op;
}

bool isSmemLoad(Operation *op) { return isa_and_present<SmemLoadOp>(originOf(op)); }

class ListScheduler {
public:
  ListScheduler(ArrayRef<Operation *> ops, const Target &target)
      : remaining(ops.begin(), ops.end()), end(ops.back()->getNextNode()), target(target),
        graph(ops) {
    for (Operation *op : ops)
      if (auto mma = dyn_cast<MmaOp>(op))
        protectOperand(mma);
    // The original order is a valid one, so going backward meets each op after its successors.
    for (Operation *op : llvm::reverse(ops))
      for (Operation *predecessor : graph.predecessorsOf(op))
        urgency[predecessor] = std::max(urgency[predecessor], urgency[op] + isa<AwaitOp>(op));
  }

  void run() {
    while (!remaining.empty())
      emit(pick());
  }

private:
  bool isSmall(Operation *load) const {
    return layoutOf(originOf(load)->getResult(0)).valueCount() <= target.heuristics.smallLoadValues;
  }

  /// A left operand that the loop carries has one set of registers. So the op that makes its next
  /// value, a tile of the same type, must wait for the MMA that reads the current one.
  void protectOperand(MmaOp mma) {
    Operation *await = awaitOf(mma);
    Value operand = mma.getLhs();
    while (auto reinterpret = operand.getDefiningOp<ReinterpretOp>())
      operand = reinterpret.getSources().front();
    if (!isa<BlockArgument>(operand) || !remaining.contains(await))
      return;
    for (Operation *op : remaining) {
      if (!llvm::is_contained(op->getResultTypes(), operand.getType()))
        continue;
      Operation *maker = originOf(op);
      if (remaining.contains(maker) && await->isBeforeInBlock(maker))
        graph.addEdge(await, maker);
    }
  }

  /// Whether `op` can be reached without waiting for an MMA, and with `freely` without arithmetic.
  bool isReachable(Operation *op, bool freely, DenseMap<Operation *, bool> &known) {
    if (auto found = known.find(op); found != known.end())
      return found->second;
    bool reachable = llvm::all_of(graph.predecessorsOf(op), [&](Operation *predecessor) {
      if (!remaining.contains(predecessor))
        return true;
      bool isWork = predecessor->getNumResults() == 1 &&
                    isa<RankedTensorType>(predecessor->getResult(0).getType());
      return !isa<AwaitOp>(predecessor) && !(freely && isWork) &&
             isReachable(predecessor, freely, known);
    });
    return known[op] = reachable;
  }

  Operation *firstReachable(function_ref<bool(Operation *)> filter, bool freely, bool byUrgency) {
    Operation *best = nullptr;
    DenseMap<Operation *, bool> known;
    for (Operation *op : remaining)
      if ((!best || (byUrgency && urgency[op] > urgency[best])) && filter(op) &&
          isReachable(op, freely, known))
        best = op;
    return best;
  }

  /// An op that is bound by the special-function unit leaves issue slots idle. If its users also
  /// need an MMA's result, waiting for that first lets them fill those slots.
  bool gainsByWaiting(Operation *op) {
    Cycles cycles = cyclesOf(op, target);
    auto isHeldBack = [&](Operation *user) {
      return remaining.contains(user) &&
             llvm::any_of(graph.predecessorsOf(user), [&](Operation *predecessor) {
               return isa<AwaitOp>(predecessor) && remaining.contains(predecessor) &&
                      !llvm::is_contained(predecessor->getUsers(), user);
             });
    };
    return cycles.sfu > cycles.alu && op->getParentOfType<RoleOp>().getWarpgroups() > 1 &&
           llvm::any_of(op->getUsers(), isHeldBack);
  }

  Operation *pick() {
    if (Operation *release = firstReachable(llvm::IsaPred<ReleaseOp>, true, false))
      return release;
    for (bool freely : {true, false})
      if (Operation *mma = firstReachable(llvm::IsaPred<MmaOp>, freely, true)) {
        // MMAs take most of shared memory's bandwidth, so a small load goes before the first.
        Operation *load = issueOrder.empty() ? smemLoadAfter(awaitOf(mma->getResult(0))) : nullptr;
        return load && isSmall(load) ? load : mma;
      }
    // A wait may block, and a tile that is loaded or made on demand would only hold registers, so
    // each comes just before its user.
    auto isArithmetic = [&](Operation *op) {
      return !op->hasTrait<Waits>() && !isa<SlotBufferOp, TransposeOp>(op) && !isSmemLoad(op) &&
             !(op->getNumResults() == 1 && tileOf(op->getResult(0)) &&
               isMadeOnDemand(op->getResult(0)));
    };
    Operation *work = firstReachable(isArithmetic, false, false);
    if (work && !gainsByWaiting(work))
      return work;
    // MMAs finish in the order of their issue.
    Operation *oldest = nullptr;
    auto issued = [&](Operation *await) {
      return issueOrder.lookup(await->getOperand(0).getDefiningOp());
    };
    for (Operation *op : remaining)
      if (isa<AwaitOp>(op) && !remaining.contains(op->getOperand(0).getDefiningOp()) &&
          (!oldest || issued(op) < issued(oldest)))
        oldest = op;
    if (!oldest)
      return work ? work : remaining.front();
    Operation *load = smemLoadAfter(oldest);
    return load ? load : oldest;
  }

  /// An `smem_load` whose tile is needed as soon as `await` ends, and so may run during the wait.
  /// A small one also counts if some elementwise arithmetic comes first.
  Operation *smemLoadAfter(Operation *await) {
    llvm::SmallDenseSet<Operation *> results{await};
    auto isResult = [&](Operation *op) { return results.contains(op); };
    for (Operation *user : remaining) {
      if (isa<MmaOp>(user) || llvm::none_of(graph.predecessorsOf(user), isResult))
        continue;
      if (isElementwise(user))
        results.insert(user);
      bool isDirect = llvm::is_contained(graph.predecessorsOf(user), await);
      for (Operation *other : graph.predecessorsOf(user))
        if (remaining.contains(other) && isSmemLoad(other) && (isDirect || isSmall(other)))
          return other;
    }
    return nullptr;
  }

  void emit(Operation *op) {
    if (!remaining.remove(op))
      return;
    for (Operation *predecessor : graph.predecessorsOf(op))
      emit(predecessor);
    op->moveBefore(end);
    if (isa<MmaOp>(op))
      issueOrder.try_emplace(op, issueOrder.size() + 1);
  }

  llvm::SetVector<Operation *> remaining;
  Operation *end;
  const Target &target;
  DependenceGraph graph;
  DenseMap<Operation *, int> urgency; ///< The most waits on any path onward.
  DenseMap<Operation *, size_t> issueOrder;
};

} // namespace

void listSchedule(ArrayRef<Operation *> ops, const Target &target) {
  for (; !ops.empty(); ops = ops.drop_front(std::min(ops.size(), windowOps)))
    ListScheduler(ops.take_front(windowOps), target).run();
}

void finishArithmeticBefore(Block &block, function_ref<bool(Operation *)> isPoint,
                            const Target &target) {
  auto isSubstantial = [&](Operation *op) {
    return cyclesOf(op, target).vector() >= target.heuristics.substantialCycles;
  };
  SmallVector<Operation *> overlapped;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!isa<AwaitOp, MmaOp>(op)) {
      overlapped.push_back(&op);
      continue;
    }
    auto isLater = [&](OpOperand &use) {
      return !block.findAncestorOpInBlock(*use.getOwner())->isBeforeInBlock(&op);
    };
    SmallVector<Value> finished;
    if (isPoint(&op) && llvm::any_of(overlapped, isSubstantial))
      for (Operation *earlier : overlapped)
        for (Value result : earlier->getResults())
          if (isa<RankedTensorType>(result.getType()) && !isa<ReinterpretOp>(earlier) &&
              !isMadeOnDemand(result) && getElementTypeOrSelf(result).isF32() &&
              llvm::any_of(result.getUses(), isLater))
            finished.push_back(result);
    overlapped.clear();
    if (finished.empty())
      continue;
    OpBuilder builder(&op);
    auto order = OrderOp::create(builder, op.getLoc(), ValueRange(finished).getTypes(), finished);
    for (auto [before, after] : llvm::zip(finished, order.getResults()))
      before.replaceUsesWithIf(after, isLater);
  }
}

} // namespace raddle
