#include "compiler/schedule/shared_operands.h"

#include "compiler/analysis/queries.h"
#include "compiler/schedule/buffers.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
using namespace sched;

bool feedsOnlyStores(StageOp stage) {
  auto loop = dyn_cast<scf::ForOp>(stage->getParentOp());
  SmallVector<Operation *> readers = usersOfMemory(stage.getBuffer());
  llvm::erase(readers, stage.getOperation());
  if (!loop || !llvm::hasSingleElement(readers) || !isa<MmaOp>(readers.front()))
    return false;
  llvm::SetVector<Operation *> followers(readers.begin(), readers.end());
  for (size_t next = 0; next < followers.size(); ++next) {
    // A release is of another operand's slot, which would be held for longer.
    Operation *op = followers[next];
    if (op->getParentOp() != loop || isa<scf::YieldOp, scf::ForOp, ReleaseOp, StageOp, WriteOp>(op))
      return false;
    followers.insert_range(op->getUsers());
  }
  return true;
}

ChannelOp stageThroughChannel(StageOp stage, StringRef name, Party reader) {
  ImplicitLocOpBuilder builder(stage.getLoc(), stage->getParentOfType<RoleOp>());
  Type type = stage.getBuffer().getType();
  auto channel = ChannelOp::create(builder, name, Party::Consumer, reader, type);
  builder.setInsertionPoint(stage);
  Value free = AcquireOp::create(builder, channel);
  StageOp::create(builder, stage.getValue(), SlotBufferOp::create(builder, type, channel, free, 0),
                  stage.getZeroed());
  CommitOp::create(builder, channel, free);
  Operation *alloc = stage.getBuffer().getDefiningOp();
  readThrough(channel, stage);
  alloc->erase();
  return channel;
}

SmallVector<WaitOp> waitsForConsumers(scf::ForOp loop) {
  return llvm::filter_to_vector(loop.getOps<WaitOp>(), [](WaitOp wait) {
    return wait.getChannelOp().getFiller() == Party::Consumer;
  });
}

bool loadsForItself(scf::ForOp loop) {
  return llvm::any_of(collect<AcquireOp>(loop),
                      [](AcquireOp acquire) { return partyOf(acquire) != Party::Consumer; });
}

} // namespace raddle
