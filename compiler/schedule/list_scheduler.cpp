#include "compiler/schedule/list_scheduler.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/resources.h"
#include "compiler/schedule/buffers.h"
#include "compiler/schedule/layout_rules.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Arithmetic below this many cycles is not worth holding in place.
constexpr int64_t substantialCycles = 32;

/// Each choice looks at every op that is left, so a long run is scheduled a window at a time.
constexpr size_t windowOps = 256;

Operation *awaitOf(Value pending) {
  auto found = llvm::find_if(pending.getUsers(), llvm::IsaPred<AwaitOp>);
  return found == pending.user_end() ? nullptr : *found;
}

/// Whether `op` is a fetch, or another name for the registers of one.
bool isFetched(Operation *op) {
  while (isa_and_present<RenameOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return isa_and_present<FetchOp>(op);
}

bool isSmall(Operation *fetched) {
  constexpr int64_t mostValues = 16;
  while (isa<RenameOp>(fetched))
    fetched = fetched->getOperand(0).getDefiningOp();
  return layoutOf(fetched->getResult(0)).valueCount() <= mostValues;
}

class ListScheduler {
public:
  ListScheduler(ArrayRef<Operation *> ops, const Target &target)
      : remaining(ops.begin(), ops.end()), end(ops.back()->getNextNode()), target(target) {
    for (Operation *op : ops)
      llvm::copy_if(predecessorsOf(op), std::back_inserter(predecessors[op]),
                    [&](Operation *other) { return remaining.contains(other); });
    for (Operation *op : ops)
      if (auto mma = dyn_cast<MmaOp>(op))
        protectOperand(mma);
    // The original order is a valid one, so going backward meets each op after its successors.
    for (Operation *op : llvm::reverse(ops))
      for (Operation *predecessor : predecessors[op])
        urgency[predecessor] = std::max(urgency[predecessor], urgency[op] + isa<AwaitOp>(op));
  }

  void run() {
    while (!remaining.empty())
      emit(pick());
  }

private:
  /// A tile that is carried into an MMA has one set of registers, so whatever later takes its
  /// place, a tile of the same type, waits for that MMA.
  void protectOperand(MmaOp mma) {
    Operation *await = awaitOf(mma);
    Value operand = mma.getLhs();
    while (auto rename = operand.getDefiningOp<RenameOp>())
      operand = rename.getSources().front();
    if (!isa<BlockArgument>(operand) || !remaining.contains(await))
      return;
    for (Operation *op : remaining) {
      if (!llvm::is_contained(op->getResultTypes(), operand.getType()))
        continue;
      Operation *maker = op;
      while (isa_and_present<RenameOp>(maker))
        maker = maker->getOperand(0).getDefiningOp();
      if (remaining.contains(maker) && await->isBeforeInBlock(maker))
        predecessors[maker].push_back(await);
    }
  }

  /// Whether `op` can be reached without waiting for an MMA, and with `freely` without arithmetic.
  bool isReachable(Operation *op, bool freely, DenseMap<Operation *, bool> &known) {
    if (auto found = known.find(op); found != known.end())
      return found->second;
    bool reachable = llvm::all_of(predecessors[op], [&](Operation *predecessor) {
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

  /// An op that the special-function unit bounds leaves issue slots idle. If a wait holds back its
  /// users, waiting first lets them fill those slots, while other warpgroups use the tensor cores.
  bool gainsByWaiting(Operation *op) {
    Cycles cycles = cyclesOf(op, target);
    auto isHeldBack = [&](Operation *user) {
      return llvm::any_of(predecessors[user], [&](Operation *predecessor) {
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
        // MMAs leave a fetch little of shared memory's time, so a small one goes before the first.
        Operation *fetch = issueOrder.empty() ? fetchedFor(awaitOf(mma->getResult(0))) : nullptr;
        return fetch && isSmall(fetch) ? fetch : mma;
      }
    // A wait may block, and a tile that is fetched or made on demand would only hold registers, so
    // each comes just before its user.
    auto isArithmetic = [&](Operation *op) {
      return !isa<AwaitOp, WaitOp, AcquireOp, SyncOp, SlotBufferOp, TransposeOp>(op) &&
             !isFetched(op) &&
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
    Operation *fetch = fetchedFor(oldest);
    return fetch ? fetch : oldest;
  }

  /// A tile that will be fetched as soon as `await` ends, and may as well arrive meanwhile. A
  /// small one may be needed only after some arithmetic on each element.
  Operation *fetchedFor(Operation *await) {
    llvm::SmallDenseSet<Operation *> results{await};
    auto isResult = [&](Operation *op) { return results.contains(op); };
    for (Operation *user : remaining) {
      if (isa<MmaOp>(user) || llvm::none_of(predecessors[user], isResult))
        continue;
      if (isElementwise(user))
        results.insert(user);
      bool isDirect = llvm::is_contained(predecessors[user], await);
      for (Operation *other : predecessors[user])
        if (remaining.contains(other) && isFetched(other) && (isDirect || isSmall(other)))
          return other;
    }
    return nullptr;
  }

  void emit(Operation *op) {
    if (!remaining.remove(op))
      return;
    for (Operation *predecessor : predecessors[op])
      emit(predecessor);
    op->moveBefore(end);
    if (isa<MmaOp>(op))
      issueOrder.try_emplace(op, issueOrder.size() + 1);
  }

  llvm::SetVector<Operation *> remaining;
  Operation *end;
  const Target &target;
  DenseMap<Operation *, SmallVector<Operation *>> predecessors;
  DenseMap<Operation *, int> urgency; ///< The most waits on any path onward.
  DenseMap<Operation *, size_t> issueOrder;
};

} // namespace

bool sharesMemory(Operation *op) {
  if (auto await = dyn_cast<AwaitOp>(op)) {
    // An MMA of an earlier iteration may read anything.
    auto mma = await.getPending().getDefiningOp<MmaOp>();
    return !mma || sharesMemory(mma);
  }
  if (isa<MmaOp>(op))
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      auto alloc = storageOf(operand).getDefiningOp<AllocOp>();
      return alloc && alloc->getBlock() == op->getBlock();
    });
  if (isa<LoadOp, GatherOp>(op))
    return isWritable(op->getOperand(0).getDefiningOp<WindowOp>());
  return isa<SyncOp, StageOp, WriteOp, ReadOp, StoreOp, ScatterOp, BulkStoreOp>(op);
}

SmallVector<Operation *> predecessorsOf(Operation *op) {
  SmallVector<Operation *> predecessors;
  for (Value operand : op->getOperands())
    predecessors.push_back(operand.getDefiningOp());
  if (auto release = dyn_cast<ReleaseOp>(op))
    llvm::append_range(predecessors, llvm::map_range(release.getReaders(), awaitOf));
  if (auto commit = dyn_cast<CommitOp>(op))
    for (Operation *buffer : commit.getSlot().getUsers())
      if (isa<SlotBufferOp>(buffer))
        llvm::append_range(predecessors, buffer->getUsers());
  // Where the consumers are on both sides of a channel, each side's wait needs the other's signal.
  if (isa<WaitOp, AcquireOp>(op) && channelOf(op).getFiller() == channelOf(op).getReader())
    for (Operation *signal : channelOf(op)->getUsers())
      if (isa<CommitOp, ReleaseOp>(signal) && signal->getBlock() == op->getBlock() &&
          signal->isBeforeInBlock(op))
        predecessors.push_back(signal);
  if (sharesMemory(op)) {
    for (Operation *earlier = op->getPrevNode(); earlier; earlier = earlier->getPrevNode()) {
      if (isa<SyncOp>(earlier) || (isa<SyncOp>(op) && sharesMemory(earlier)))
        predecessors.push_back(earlier);
      if (isa<SyncOp>(earlier))
        break;
    }
  }
  llvm::erase_if(predecessors,
                 [&](Operation *other) { return !other || other->getBlock() != op->getBlock(); });
  return predecessors;
}

void listSchedule(ArrayRef<Operation *> ops, const Target &target) {
  for (; !ops.empty(); ops = ops.drop_front(std::min(ops.size(), windowOps)))
    ListScheduler(ops.take_front(windowOps), target).run();
}

void finishArithmeticBefore(Block &block, function_ref<bool(Operation *)> isPoint,
                            const Target &target) {
  auto isSubstantial = [&](Operation *op) {
    return cyclesOf(op, target).vector() >= substantialCycles;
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
          if (isa<RankedTensorType>(result.getType()) && !isa<RenameOp>(earlier) &&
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
