#include "compiler/passes/memory/buffers.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
using namespace sched;

Value storageOf(Value buffer) {
  auto transpose = buffer.getDefiningOp<TransposeOp>();
  return transpose ? transpose.getSource() : buffer;
}

CopyOp copyInto(Value storage) {
  auto slot = storage.getDefiningOp<SlotBufferOp>();
  if (!slot)
    return nullptr;
  for (Operation *user : slot.getChannel().getUsers())
    if (auto copy = dyn_cast<CopyOp>(user); copy && copy.getIndex() == slot.getIndex())
      return copy;
  return nullptr;
}

bool fillsPart(CopyOp copy) { return isPartOf(copy.getWindowOp(), copy.getBufferType()); }

void retype(Value storage, BufferType type) {
  storage.setType(type);
  for (Operation *user : storage.getUsers())
    if (isa<TransposeOp>(user))
      user->getResult(0).setType(transposed(type));
  if (auto slot = storage.getDefiningOp<SlotBufferOp>()) {
    ChannelOp channel = slot.getChannelOp();
    SmallVector<Attribute> types(channel.getBuffers().getValue());
    types[slot.getIndex()] = TypeAttr::get(type);
    channel.setBuffersAttr(ArrayAttr::get(type.getContext(), types));
  }
}

void readThrough(ChannelOp channel, ArrayRef<SmemStoreOp> stores) {
  SmallVector<Operation *> readers;
  for (SmemStoreOp store : stores)
    llvm::copy_if(usersOfMemory(store.getBuffer()), std::back_inserter(readers),
                  llvm::IsaPred<MmaOp>);
  Block &block = *stores.front()->getBlock();
  auto [first, last] = spanIn(block, readers);
  OpBuilder builder(first);
  Location location = channel.getLoc();
  Value full = WaitOp::create(builder, location, channel);
  for (auto [index, store] : llvm::enumerate(llvm::to_vector(stores))) {
    Value written = store.getBuffer();
    store.erase();
    Value buffer = SlotBufferOp::create(builder, location, written.getType(), channel, full, index);
    for (Operation *user : llvm::to_vector(written.getUsers()))
      if (isa<TransposeOp>(user))
        user->moveBefore(first);
    written.replaceAllUsesWith(buffer);
  }

  // Only consumers name the MMAs. An issuer's release takes effect when its MMAs finish.
  llvm::SetVector<Value> pending;
  for (Operation *reader : readers)
    if (reader->getBlock() == &block && channel.getReader() == RoleKind::Consumer)
      pending.insert(reader->getResult(0));
  builder.setInsertionPointAfter(pending.contains(isa<MmaOp>(last) ? last->getResult(0) : Value())
                                     ? *last->user_begin()
                                     : last);
  ReleaseOp::create(builder, location, channel, full, pending.getArrayRef());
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

bool hasRoomFor(tile::KernelOp kernel, int64_t bytes, const Target &target) {
  for (AcquireOp acquire : collect<AcquireOp>(kernel))
    bytes +=
        acquire.getChannelOp().getSlotBytes() * (acquire->getParentOfType<scf::ForOp>() ? 2 : 1);
  for (AllocOp alloc : collect<AllocOp>(kernel))
    bytes += alloc.getBytes();
  return bytes + 2 * target.heuristics.spareBytes <= target.sharedBytes;
}

bool hoistBefore(Value value, Operation *point) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != point->getBlock() || op->isBeforeInBlock(point))
    return true;
  bool isFree = isPure(op) || (isa<LoadOp, GatherOp>(op) && !dependsOnWrites(op));
  if (op == point || !isFree || op->getNumRegions() != 0 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return hoistBefore(operand, point); }))
    return false;
  op->moveBefore(point);
  return true;
}

} // namespace raddle
