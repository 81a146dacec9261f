#include "compiler/analysis/dependences.h"

#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Accesses are compared in pairs, so any two of more than these are taken to overlap.
constexpr size_t mostCompared = 16;

/// The memory that a window, a buffer or some columns lie in.
Value memoryOf(Value place) {
  return llvm::TypeSwitch<Operation *, Value>(place.getDefiningOp())
      .Case([](WindowOp window) { return window.getTensor(); })
      .Case([](TransposeOp view) { return memoryOf(view.getSource()); })
      .Case([](SlotBufferOp buffer) { return buffer.getSlot(); })
      .Case([](SlotColumnsOp columns) {
        return columns.getSlot() ? Value(columns.getSlot()) : columns.getChannel();
      })
      .Default(place);
}

/// Whether the window moves by at least its own span from one iteration to the next.
bool advancesIn(WindowOp window, scf::ForOp loop) {
  for (auto [axis, offset] : llvm::enumerate(window.getOffsets())) {
    LinearForm form = *LinearForm::of(offset);
    int64_t step = std::abs(form.take(loop.getInductionVar()));
    auto isInvariant = [&](const auto &term) { return loop.isDefinedOutsideOfLoop(term.first); };
    if (step >= window.getSpan(axis) && llvm::all_of(form.terms, isInvariant))
      return true;
  }
  return false;
}

/// All the kernel's accesses to the tensor that `window` lies in.
SmallVector<GlobalAccess> accessesToTensor(WindowOp window) {
  SmallVector<GlobalAccess> accesses;
  for (Operation *other :
       llvm::make_filter_range(window.getTensor().getUsers(), llvm::IsaPred<WindowOp>))
    for (Operation *user : other->getUsers())
      if (auto access = dyn_cast<GlobalAccess>(user))
        accesses.push_back(access);
  return accesses;
}

/// Whether two windows on one tensor never meet, in any iterations of one work item.
bool areDisjoint(GlobalAccess first, GlobalAccess second) {
  if (first.isIndexed() || second.isIndexed())
    return false;
  auto isFixed = [](Value scalar) {
    return !scalar.getParentRegion()->getParentOfType<scf::ForOp>();
  };
  auto liesBefore = [&](WindowOp low, WindowOp high) {
    for (auto [axis, from, to] : llvm::enumerate(low.getOffsets(), high.getOffsets())) {
      LinearForm start = *LinearForm::of(from), gap = *LinearForm::of(to);
      if (llvm::all_of(llvm::make_first_range(start.terms), isFixed) && gap.add(start, -1) &&
          gap.terms.empty() && gap.constant >= low.getSpan(axis))
        return true;
    }
    for (auto [axis, upper] : llvm::zip(low.getBoundedAxes(), low.getUpper()))
      for (auto [other, lower] : llvm::zip(high.getBoundedAxes(), high.getLower()))
        if (axis == other && upper == lower && isFixed(upper))
          return true;
    return false;
  };
  return liesBefore(first.getWindowOp(), second.getWindowOp()) ||
         liesBefore(second.getWindowOp(), first.getWindowOp());
}

/// Whether `write` needs what `read` gives in the same iteration, and no later one reads what it
/// wrote.
bool waitsFor(GlobalAccess write, GlobalAccess read) {
  Block *common = read->getBlock();
  while (!common->findAncestorOpInBlock(*write))
    common = common->getParentOp()->getBlock();
  Operation *reader = common->findAncestorOpInBlock(*read);
  Operation *writer = common->findAncestorOpInBlock(*write);
  if (reader == writer || !sourcesIn(*common, writer).contains(reader) ||
      !Slice(write.getOperation()).contains(read.getOperation()))
    return false;
  for (auto loop = reader->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    if (read.getWindow() != write.getWindow() || read.isIndexed() || write.isIndexed() ||
        !advancesIn(read.getWindowOp(), loop))
      return false;
  return true;
}

/// The writes that wait for `replaced`, if any, don't count against it.
bool readsWhatIsWritten(Operation *op, Operation *replaced) {
  Slice slice = Slice::ofAnotherRole();
  slice.add(op);
  return llvm::any_of(slice.ops(), [&](Operation *needed) {
    auto read = dyn_cast<GlobalAccess>(needed);
    if (!read || read.writes())
      return isa<FetchOp>(needed);
    SmallVector<GlobalAccess> all = accessesToTensor(read.getWindowOp());
    return llvm::any_of(all, [&](GlobalAccess other) {
      return other.writes() &&
             (all.size() > mostCompared ||
              !(areDisjoint(read, other) || (needed == replaced && waitsFor(other, read))));
    });
  });
}

SmallVector<MemoryAccess, 2> accessesWithin(Operation *op) {
  SmallVector<MemoryAccess, 2> accesses;
  op->walk([&](Operation *nested) { accesses.append(accessesOf(nested)); });
  return accesses;
}

} // namespace

SmallVector<MemoryAccess, 2> accessesOf(Operation *op) {
  if (auto await = dyn_cast<AwaitOp>(op); await && await.getPending().getDefiningOp())
    op = await.getPending().getDefiningOp();
  SmallVector<MemoryEffects::EffectInstance, 2> effects;
  if (auto declared = dyn_cast<MemoryEffectOpInterface>(op))
    declared.getEffects(effects);
  SmallVector<MemoryAccess, 2> accesses;
  for (const MemoryEffects::EffectInstance &effect : effects) {
    Value place = effect.getValue();
    if (!place || isa<MemoryEffects::Allocate>(effect.getEffect()))
      continue;
    MemoryAccess &access = accesses.emplace_back(
        MemoryAccess{effect.getResource(), place.getDefiningOp() ? memoryOf(place) : place,
                     isa<MemoryEffects::Write>(effect.getEffect())});
    auto global = dyn_cast<GlobalAccess>(op);
    access.isAtomic = access.isGlobal() && global && global.getAdd();
  }
  return accesses;
}

bool writesGlobalMemory(Operation *op) {
  return llvm::any_of(accessesOf(op),
                      [](auto access) { return access.writes && access.isGlobal(); });
}

bool writesSharedMemory(Operation *op) {
  return llvm::any_of(accessesOf(op),
                      [](auto access) { return access.writes && access.isShared(); });
}

bool needsPredecessor(Operation *op) {
  // The next item may come from a counter in global memory.
  if (isa<NextItemOp>(op))
    return cast<WorkLoopOp>(op->getParentOp()).getDraws();
  return llvm::any_of(accessesOf(op), [](const MemoryAccess &access) {
    return access.isGlobal() && !tile::isConstant(access.memory);
  });
}

bool startsUnderPredecessor(Operation *scope) {
  return !containsOp(scope,
                     [](Operation *op) { return !isa<NextItemOp>(op) && needsPredecessor(op); });
}

bool isWritable(WindowOp window) {
  return llvm::any_of(accessesToTensor(window),
                      [](GlobalAccess access) { return access.writes(); });
}

bool dependsOnWrites(Operation *op) { return readsWhatIsWritten(op, nullptr); }

bool followsWrites(Operation *load) { return readsWhatIsWritten(load, load); }

bool isControlledByWrites(Operation *op) {
  return isa<scf::ForOp, scf::IfOp>(op->getParentOp()) && dependsOnWrites(op->getParentOp());
}

/// Whether the ops stand on the two sides of a branch that a work item takes once.
static bool areAlternatives(Operation *a, Operation *b) {
  auto branch = dyn_cast<scf::IfOp>(a->getParentOp());
  return branch && b->getParentOp() == branch && a->getBlock() != b->getBlock() &&
         !isTurn(branch) && !branch->getParentOfType<scf::ForOp>();
}

bool needsOrdering(GlobalAccess access) {
  WindowOp window = access.getWindowOp();
  SmallVector<GlobalAccess> all = accessesToTensor(window);
  bool isCompared = all.size() <= mostCompared;
  // A copy into a channel is over before any write that could touch its elements.
  llvm::erase_if(all, [&](GlobalAccess other) {
    return isa<CopyOp>(other) || (isCompared && other != access && areDisjoint(access, other)) ||
           areAlternatives(access, other);
  });
  if (isa<CopyOp>(access) ||
      llvm::none_of(all, [](GlobalAccess other) { return other.writes(); }) ||
      llvm::all_of(all, [](GlobalAccess other) { return other.getAdd(); }))
    return false;
  if (all.size() > 1)
    return true;
  for (auto loop = access->getParentOfType<scf::ForOp>(); loop;
       loop = loop->getParentOfType<scf::ForOp>())
    if (access.isIndexed() || !advancesIn(window, loop))
      return true;
  return false;
}

bool isOrderedByBarriers(Operation *op) {
  return containsOp(op, [&](Operation *nested) {
    // An MMA of an earlier iteration may read anything.
    if (auto await = dyn_cast<AwaitOp>(nested); await && !await.getPending().getDefiningOp<MmaOp>())
      return true;
    if (auto access = dyn_cast<GlobalAccess>(nested); access && isWritable(access.getWindowOp()))
      return true;
    // A channel guards the reads of its slots, and an allocation is written only in its own block.
    return llvm::any_of(accessesOf(nested), [&](const MemoryAccess &access) {
      auto alloc = access.memory.getDefiningOp<AllocOp>();
      return access.isShared() &&
             (access.writes || (alloc && op->getBlock()->findAncestorOpInBlock(*alloc)));
    });
  });
}

bool takesSlot(Operation *op) { return isa<ChannelUse>(op) && cast<ChannelUse>(op).takesSlot(); }

Operation *awaitOf(Value pending) {
  auto found = llvm::find_if(pending.getUsers(), llvm::IsaPred<AwaitOp>);
  return found == pending.user_end() ? nullptr : *found;
}

bool loadsForItself(AnyLoop loop) {
  return llvm::any_of(collect<AcquireOp>(loop),
                      [](AcquireOp acquire) { return roleKindOf(acquire) != RoleKind::Consumer; });
}

llvm::SetVector<Value> inputsOf(Operation *op) {
  llvm::SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

bool isFence(Operation *op) {
  // Another role may need the scalar for a load that this one is about to wait for.
  if (isa<SendOp>(op))
    return true;
  return op->getNumRegions() > 0 && containsOp(op, [](Operation *nested) {
           return nested->hasTrait<Waits>() || isa<AsyncMma, ChannelUse>(nested);
         });
}

bool conflictAcrossIterations(Operation *first, Operation *second) {
  auto isHeldBy = [](Operation *op, Operation *barrier) {
    return isa<SyncOp>(barrier) && (isa<SyncOp>(op) || isOrderedByBarriers(op));
  };
  if (isHeldBy(first, second) || isHeldBy(second, first))
    return true;
  // Each iteration has its own of the slots that the loop takes.
  SmallVector<MemoryAccess, 2> others = accessesWithin(second);
  return llvm::any_of(accessesWithin(first), [&](const MemoryAccess &access) {
    bool isOwn = isa<SlotType>(access.memory.getType()) &&
                 first->getParentRegion()->isAncestor(Value(access.memory).getParentRegion());
    return !isOwn && llvm::any_of(others, [&](auto &other) { return access.conflictsWith(other); });
  });
}

DependenceGraph::DependenceGraph(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    predecessors.try_emplace(op);
  for (Operation *op : ops) {
    for (Value input : inputsOf(op))
      addEdge(input.getDefiningOp(), op);
    addChannelEdges(op);
    addBarrierEdges(op);
    addFenceEdges(op);
    addMemoryEdges(op);
  }
}

DependenceGraph DependenceGraph::unordered(ArrayRef<Operation *> ops) {
  DependenceGraph graph({});
  for (Operation *op : ops)
    graph.predecessors.try_emplace(op);
  return graph;
}

void DependenceGraph::addEdge(Operation *earlier, Operation *later) {
  if (earlier != later && predecessors.contains(earlier))
    predecessors[later].insert(earlier);
}

void DependenceGraph::addChannelEdges(Operation *op) {
  // These MMAs may have started in an earlier iteration.
  if (auto release = dyn_cast<ReleaseOp>(op))
    for (Value reader : release.getReaders())
      addEdge(awaitOf(reader), op);
  // Channels guard what passes through lasting scratch memory.
  auto isGuarded = [](Operation *access) {
    return isa<ReadOp, WriteOp>(access) &&
           accessesOf(access).front().memory.getDefiningOp<AllocOp>().getLasting();
  };
  auto isStep = [](Operation *step) { return takesSlot(step) || isa<CommitOp, ReleaseOp>(step); };
  if (isGuarded(op) || isStep(op)) {
    for (Operation *earlier : guarded)
      if (isGuarded(op) != isGuarded(earlier))
        addEdge(earlier, op);
    guarded.push_back(op);
  }
  // The ring may have no slot to give until the earlier ones are handed over.
  if (!takesSlot(op))
    return;
  for (Operation *user : channelOf(op)->getUsers())
    if (predecessors.contains(user) && cast<ChannelUse>(user).signals() &&
        user->isBeforeInBlock(op))
      addEdge(user, op);
}

void DependenceGraph::addBarrierEdges(Operation *op) {
  if (isa<SyncOp>(op)) {
    for (Operation *earlier : llvm::reverse(sinceBarrier))
      addEdge(earlier, op);
    sinceBarrier.clear();
    addEdge(std::exchange(lastBarrier, op), op);
  } else if (isOrderedByBarriers(op)) {
    addEdge(lastBarrier, op);
    sinceBarrier.push_back(op);
  }
}

void DependenceGraph::addFenceEdges(Operation *op) {
  addEdge(lastFence, op);
  if (!isFence(op))
    return sinceFence.push_back(op);
  for (Operation *earlier : std::exchange(sinceFence, {}))
    addEdge(earlier, op);
  lastFence = op;
}

void DependenceGraph::addMemoryEdges(Operation *op) {
  for (const MemoryAccess &access : accessesWithin(op)) {
    auto &earlier = sinceWrite[access.memory];
    for (const auto &[other, its] : earlier)
      if (access.conflictsWith(its))
        addEdge(other, op);
    if (access.writes && !access.isAtomic)
      earlier.clear();
    earlier.emplace_back(op, access);
  }
}

} // namespace raddle
