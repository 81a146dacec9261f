// Puts a barrier wherever one thread of a replica may touch memory that another wrote or still
// reads. Every write first gets barriers of its own, and the redundant ones are then removed.
//
//     sched.write %a, %scratch            sched.sync       if these bytes may still be in use
//     %b = sched.read %scratch      →     sched.write %a, %scratch
//                                         sched.sync
//                                         %b = sched.read %scratch
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// A barrier stays if more ops than this lie between it and the next, which keeps the pass linear.
constexpr int mostOpsSearched = 512;

struct Access {
  Value tensor;               ///< Null for shared memory.
  int64_t begin = 0, end = 1; ///< The bytes of shared memory.
  bool writes = false;

  bool conflictsWith(const Access &other) const {
    return (writes || other.writes) && tensor == other.tensor && begin < other.end &&
           other.begin < end;
  }
};

/// A lasting allocation is guarded by a channel, or private to each warp.
bool needsBarriers(AllocOp alloc) { return alloc && !alloc.getLasting(); }

/// What may run on one side of a barrier before another barrier does.
class Side {
public:
  enum Direction : uint8_t { Before, After };

  Side(SyncOp sync, Direction direction) : direction(direction) { searchFrom(sync); }

  bool conflictsWith(const Side &other) const {
    return isCutShort() || other.isCutShort() || llvm::any_of(accesses, [&](const Access &access) {
             return llvm::any_of(other.accesses,
                                 [&](const Access &rival) { return access.conflictsWith(rival); });
           });
  }

private:
  bool isCutShort() const { return searched > mostOpsSearched; }

  Operation *neighbour(Operation *op) const {
    return direction == Before ? op->getPrevNode() : op->getNextNode();
  }

  Operation *entryTo(Block &block) const {
    return direction == Before ? &block.back() : &block.front();
  }

  void searchFrom(Operation *op) {
    if (!reachesEdge(neighbour(op), /*inThisItem=*/true))
      return;
    Operation *parent = op->getParentOp();
    // Work items use the same shared memory, but can't depend on each other's tensors.
    if (isa<scf::ForOp, tile::ParallelOp>(parent))
      reachesEdge(entryTo(*op->getBlock()), isa<scf::ForOp>(parent));
    if (!isa<RoleOp>(parent))
      searchFrom(parent);
  }

  /// Notes the accesses from `op` on. Barriers in nested loops and conditions don't count: they may
  /// not run, and an MMA on an outer buffer may yet be moved past them.
  bool reachesEdge(Operation *op, bool inThisItem) {
    for (; op && !isa<SyncOp>(op) && !isCutShort(); op = neighbour(op)) {
      if (auto level = dyn_cast<tile::ParallelOp>(op)) {
        reachesEdge(entryTo(*level.getBody()), /*inThisItem=*/false);
        continue;
      }
      op->walk([&](Operation *nested) {
        note(nested, inThisItem);
        return isCutShort() ? WalkResult::interrupt() : WalkResult::advance();
      });
    }
    return !op;
  }

  void note(Operation *op, bool inThisItem) {
    ++searched;
    for (const MemoryAccess &access : accessesOf(op)) {
      if (auto alloc = access.memory.getDefiningOp<AllocOp>(); needsBarriers(alloc)) {
        int64_t begin = *alloc.getOffset();
        accesses.push_back(
            {nullptr, begin, begin + static_cast<int64_t>(alloc.getBytes()), access.writes});
      } else if (access.isGlobal() && inThisItem && needsOrdering(cast<GlobalAccess>(op))) {
        accesses.push_back({.tensor = access.memory, .writes = access.writes});
      }
    }
  }

  Direction direction;
  SmallVector<Access> accesses;
  int searched = 0;
};

} // namespace

LogicalResult synchronize(tile::KernelOp kernel, const PassContext &) {
  // The barriers before an access are more often needless, so they are tried first.
  SmallVector<SyncOp> beforeAccesses, afterWrites, beforeLoops;
  auto syncBefore = [](Operation *op, SmallVector<SyncOp> &added) {
    OpBuilder builder(op);
    if (!isa_and_present<SyncOp>(op->getPrevNode()))
      added.push_back(SyncOp::create(builder, op->getLoc()));
  };
  for (AllocOp alloc : collect<AllocOp>(kernel)) {
    if (!needsBarriers(alloc))
      continue;
    SmallVector<Operation *> writers;
    llvm::copy_if(alloc->getUsers(), std::back_inserter(writers), writesSharedMemory);
    auto [first, last] = spanIn(*alloc->getBlock(), writers);
    syncBefore(first, beforeAccesses);
    syncBefore(last->getNextNode(), afterWrites);
  }
  for (WindowOp window : collect<WindowOp>(kernel))
    for (Operation *access : window->getUsers())
      if (needsOrdering(cast<GlobalAccess>(access))) {
        syncBefore(access, beforeAccesses);
        // One barrier there may do for all iterations.
        if (auto loop = dyn_cast<scf::ForOp>(access->getParentOp()))
          syncBefore(loop, beforeLoops);
      }

  for (SyncOp sync : llvm::concat<SyncOp>(beforeAccesses, afterWrites, beforeLoops))
    if (!Side(sync, Side::Before).conflictsWith(Side(sync, Side::After)))
      sync.erase();
  return success();
}

} // namespace raddle
