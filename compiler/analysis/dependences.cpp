#include "compiler/analysis/dependences.h"

#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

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

bool isWritable(WindowOp window) {
  return llvm::any_of(accessesToTensor(window),
                      [](GlobalAccess access) { return access.writes(); });
}

bool dependsOnWrites(Operation *op) {
  return llvm::any_of(Slice(op).ops(), [](Operation *needed) {
    auto access = dyn_cast<GlobalAccess>(needed);
    return access && !access.writes() && isWritable(access.getWindowOp());
  });
}

bool isControlledByWrites(Operation *op) {
  return isa<scf::ForOp, scf::IfOp>(op->getParentOp()) && dependsOnWrites(op->getParentOp());
}

bool needsOrdering(GlobalAccess access) {
  WindowOp window = access.getWindowOp();
  SmallVector<GlobalAccess> all = accessesToTensor(window);
  if (!isWritable(window) || llvm::all_of(all, [](GlobalAccess other) { return other.getAdd(); }))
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
  // An MMA of an earlier iteration may read anything.
  if (auto await = dyn_cast<AwaitOp>(op); await && !await.getPending().getDefiningOp<MmaOp>())
    return true;
  if (auto access = dyn_cast<GlobalAccess>(op); access && isWritable(access.getWindowOp()))
    return true;
  // A channel guards the reads of its slots, and an allocation is written only in its own block.
  return llvm::any_of(accessesOf(op), [&](const MemoryAccess &access) {
    auto alloc = access.memory.getDefiningOp<AllocOp>();
    return access.isShared() && (access.writes || (alloc && alloc->getBlock() == op->getBlock()));
  });
}

bool takesSlot(Operation *op) { return isa<ChannelUse>(op) && cast<ChannelUse>(op).takesSlot(); }

Operation *awaitOf(Value pending) {
  auto found = llvm::find_if(pending.getUsers(), llvm::IsaPred<AwaitOp>);
  return found == pending.user_end() ? nullptr : *found;
}

SmallVector<WaitOp> waitsForConsumers(AnyLoop loop) {
  return llvm::filter_to_vector(loop.getBody()->getOps<WaitOp>(), [](WaitOp wait) {
    return wait.getChannelOp().getFiller() == RoleKind::Consumer;
  });
}

bool loadsForItself(AnyLoop loop) {
  return llvm::any_of(collect<AcquireOp>(loop),
                      [](AcquireOp acquire) { return roleKindOf(acquire) != RoleKind::Consumer; });
}

DependenceGraph::DependenceGraph(ArrayRef<Operation *> ops) {
  for (Operation *op : ops)
    predecessors.try_emplace(op);
  for (Operation *op : ops) {
    for (Value operand : op->getOperands())
      addEdge(operand.getDefiningOp(), op);
    addChannelEdges(op);
    addBarrierEdges(op);
    addMemoryEdges(op);
  }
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
  // Where one role is at both ends of a channel, each end waits for the other's signals.
  if (!takesSlot(op) || channelOf(op).getFiller() != channelOf(op).getReader())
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

void DependenceGraph::addMemoryEdges(Operation *op) {
  for (const MemoryAccess &access : accessesOf(op)) {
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
