#include "compiler/passes/loops/list_scheduler.h"

#include "compiler/model/resources.h"
#include "compiler/passes/layout/layout_rules.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Each choice looks at every op that is left, so a long run is scheduled a window at a time.
constexpr size_t windowOps = 256;

bool isSmemLoad(Operation *op) {
  return op && op->getNumResults() == 1 && originOf(op->getResult(0)).getDefiningOp<SmemLoadOp>();
}

class ListScheduler {
public:
  ListScheduler(ArrayRef<Operation *> ops, const DependenceGraph &graph, const Target &target)
      : remaining(ops.begin(), ops.end()), graph(graph), target(target) {
    // The original order is a valid one, so going backward meets each op after its successors.
    for (Operation *op : llvm::reverse(ops))
      for (Operation *predecessor : graph.predecessorsOf(op))
        urgency[predecessor] = std::max(urgency[predecessor], urgency[op] + isa<AwaitOp>(op));
  }

  SmallVector<Operation *> run() {
    while (!remaining.empty())
      emit(pick());
    return order;
  }

private:
  bool isSmall(Operation *load) const {
    return layoutOf(originOf(load->getResult(0))).valueCount() <= target.heuristics.smallLoadValues;
  }

  /// The MMA that `await` waits for, or null if that was issued in an earlier pass.
  Operation *mmaOf(Operation *await) const {
    Operation *mma = await->getOperand(0).getDefiningOp();
    return llvm::is_contained(graph.predecessorsOf(await), mma) ? mma : nullptr;
  }

  /// Whether `op` can be reached without waiting for an MMA or for the other warpgroup's turn, and
  /// with `freely` without arithmetic.
  bool isReachable(Operation *op, bool freely, DenseMap<Operation *, bool> &known) {
    if (auto found = known.find(op); found != known.end())
      return found->second;
    bool reachable = llvm::all_of(graph.predecessorsOf(op), [&](Operation *predecessor) {
      if (!remaining.contains(predecessor))
        return true;
      bool isWork = predecessor->getNumResults() == 1 &&
                    isa<RankedTensorType>(predecessor->getResult(0).getType());
      bool blocks =
          isa<AwaitOp>(predecessor) || (isa<WaitOp>(predecessor) && isInTurn(predecessor));
      return !blocks && !(freely && isWork) && isReachable(predecessor, freely, known);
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
      return remaining.contains(user) && llvm::is_contained(graph.predecessorsOf(user), op) &&
             llvm::any_of(graph.predecessorsOf(user), [&](Operation *predecessor) {
               return isa<AwaitOp>(predecessor) && remaining.contains(predecessor) &&
                      !llvm::is_contained(predecessor->getUsers(), user);
             });
    };
    return cycles.sfu > cycles.alu && op->getParentOfType<RoleOp>().getWarpgroups() > 1 &&
           llvm::any_of(op->getUsers(), isHeldBack);
  }

  /// Whether every MMA that is left takes its left operand from registers.
  bool issuedAllFromShared() const {
    return llvm::none_of(remaining, [](Operation *op) {
      return isa<MmaOp>(op) && isa<BufferType>(op->getOperand(0).getType());
    });
  }

  Operation *pick() {
    if (Operation *release = firstReachable(llvm::IsaPred<ReleaseOp>, true, false))
      return release;
    // The other warpgroup is waiting for this, and an MMA would slow the stores.
    auto handsOver = [](Operation *op) { return isa<CommitOp>(op) && isInTurn(op); };
    if (Operation *commit = firstReachable(handsOver, false, false);
        commit && issuedAllFromShared())
      return commit;
    for (bool freely : {true, false})
      if (Operation *mma = firstReachable(llvm::IsaPred<MmaOp>, freely, true)) {
        // MMAs take most of shared memory's bandwidth, so a small load goes before the first.
        Operation *load = issueOrder.empty() ? smemLoadAfter(awaitOf(mma->getResult(0))) : nullptr;
        return load && isSmall(load) ? load : mma;
      }
    // A wait may block, and a tile that is loaded or made on demand would only hold registers, so
    // each comes just before its user.
    auto isArithmetic = [&](Operation *op) {
      return !op->hasTrait<Waits>() && !isa<SlotBufferOp, TransposeOp, ReleaseOp>(op) &&
             !isSmemLoad(op) &&
             !(op->getNumResults() == 1 && tileOf(op->getResult(0)) &&
               (isMadeOnDemand(op->getResult(0)) || isWidenedOnDemand(op->getResult(0))));
    };
    Operation *work = firstReachable(isArithmetic, false, false);
    if (work && !gainsByWaiting(work))
      return work;
    // MMAs finish in the order of their issue.
    Operation *oldest = nullptr;
    auto issued = [&](Operation *await) { return issueOrder.lookup(mmaOf(await)); };
    for (Operation *op : remaining)
      if (isa<AwaitOp>(op) && !remaining.contains(mmaOf(op)) &&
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
      for (Operation *other : graph.predecessorsOf(user)) {
        if (other->getNumResults() == 1 && isWidenedOnDemand(other->getResult(0))) {
          other = other->getOperand(0).getDefiningOp();
          isDirect = true;
        }
        if (remaining.contains(other) && isSmemLoad(other) && (isDirect || isSmall(other)))
          return other;
      }
    }
    return nullptr;
  }

  void emit(Operation *op) {
    if (!remaining.remove(op))
      return;
    for (Operation *predecessor : graph.predecessorsOf(op))
      emit(predecessor);
    order.push_back(op);
    // A slot that has been read into registers is free at once.
    for (Operation *user :
         isa<SmemLoadOp>(op) ? llvm::to_vector(remaining) : SmallVector<Operation *>())
      if (isa<ReleaseOp>(user) &&
          llvm::none_of(graph.predecessorsOf(user),
                        [&](Operation *earlier) { return remaining.contains(earlier); }))
        emit(user);
    if (isa<MmaOp>(op))
      issueOrder.try_emplace(op, issueOrder.size() + 1);
  }

  llvm::SetVector<Operation *> remaining;
  SmallVector<Operation *> order;
  const DependenceGraph &graph;
  const Target &target;
  DenseMap<Operation *, int> urgency; ///< The most waits on any path onward.
  DenseMap<Operation *, size_t> issueOrder;
};

} // namespace

Value originOf(Value tile) {
  while (auto reinterpret = tile.getDefiningOp<ReinterpretOp>())
    tile = reinterpret.getSources().front();
  return tile;
}

SmallVector<Operation *> listSchedule(ArrayRef<Operation *> ops, const DependenceGraph &graph,
                                      const Target &target) {
  SmallVector<Operation *> order;
  while (!ops.empty()) {
    // A fence is a window by itself.
    ArrayRef<Operation *> window = ops.take_front(windowOps).take_until(isFence);
    order.append(window.empty() ? SmallVector{ops.front()}
                                : ListScheduler(window, graph, target).run());
    ops = ops.drop_front(std::max<size_t>(window.size(), 1));
  }
  return order;
}

} // namespace raddle
