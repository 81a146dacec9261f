#include "compiler/passes/memory/shared_operands.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/memory/buffers.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
using namespace sched;

bool feedsOnlyStores(SmemStoreOp store) {
  auto loop = dyn_cast<scf::ForOp>(store->getParentOp());
  SmallVector<Operation *> readers = usersOfMemory(store.getBuffer());
  llvm::erase(readers, store.getOperation());
  if (!loop || !llvm::hasSingleElement(readers) || !isa<MmaOp>(readers.front()))
    return false;
  llvm::SetVector<Operation *> dependents(readers.begin(), readers.end());
  for (size_t next = 0; next < dependents.size(); ++next) {
    // Delaying a release would hold the other operand's slot for longer.
    Operation *op = dependents[next];
    if (op->getParentOp() != loop || isa<scf::YieldOp, scf::ForOp, ReleaseOp>(op) ||
        writesSharedMemory(op))
      return false;
    dependents.insert_range(op->getUsers());
  }
  return true;
}

ChannelOp storeThroughChannel(SmemStoreOp store, StringRef name, RoleKind reader) {
  ImplicitLocOpBuilder builder(store.getLoc(), store->getParentOfType<RoleOp>());
  Type type = store.getBuffer().getType();
  auto channel = ChannelOp::create(builder, name, RoleKind::Consumer, reader, type);
  builder.setInsertionPoint(store);
  Value free = AcquireOp::create(builder, channel);
  SmemStoreOp::create(builder, store.getValue(),
                      SlotBufferOp::create(builder, type, channel, free, 0), store.getZeroed());
  CommitOp::create(builder, channel, free);
  Operation *alloc = store.getBuffer().getDefiningOp();
  readThrough(channel, store);
  alloc->erase();
  return channel;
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

} // namespace raddle
