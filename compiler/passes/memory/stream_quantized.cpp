// Sends all that an MMA's left operand is decoded from through one slot: the codes, their scales
// and their zeros. Where the MMA's right operand has a channel, they join its slot, and the
// iteration waits once.
//
//     %full = sched.wait %x                     %full = sched.wait %"x+w+s"
//     %w = sched.load %codes                    %w = sched.smem_load %"x+w+s"[%full][1]
//     %s = sched.load %scales             →     %s = sched.smem_load %"x+w+s"[%full][2]
//     sched.mma (%w * %s), %x[%full][0]         sched.mma (%w * %s), %"x+w+s"[%full][0]
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/memory/buffered_loads.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/remarks.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

constexpr int64_t halfBytesInWord = 8;

/// The loads in `user`'s own block that its first operand is made from, and that TMA can do.
SmallVector<LoadOp> loadsBehind(Operation *user, const PassContext &context) {
  SmallVector<LoadOp> loads;
  for (Operation *op : sourcesIn(*user->getBlock(), user->getOperand(0).getDefiningOp()))
    if (auto load = dyn_cast<LoadOp>(op); load && tileOf(load) && !dependsOnWrites(load) &&
                                          bufferingObstacle(load, context).empty() &&
                                          tmaObstacleTo(load, context).empty())
      loads.push_back(load);
  llvm::sort(loads, [](LoadOp a, LoadOp b) { return a != b && a->isBeforeInBlock(b); });
  return loads;
}

bool holdsCodes(LoadOp load) {
  Type element = getElementTypeOrSelf(load);
  return element.isInteger() || tile::isPacked(element);
}

/// The wait for the slot that holds the right operand, if more loads can go in that slot.
WaitOp hostOf(Operation *user) {
  auto mma = dyn_cast<MmaOp>(user);
  auto buffer = mma ? storageOf(mma.getRhs()).getDefiningOp<SlotBufferOp>() : nullptr;
  return buffer && buffer->getBlock() == user->getBlock() &&
                 buffer.getChannelOp().getFiller() == RoleKind::Loader
             ? buffer.getSlot().getDefiningOp<WaitOp>()
             : nullptr;
}

/// Moves the load into the slot that `wait` takes. False if its place is known too late.
bool join(LoadOp load, WaitOp wait, const PassContext &context) {
  ChannelOp channel = wait.getChannelOp();
  auto only = [&]<typename Op>(Op) {
    return cast<Op>(*llvm::find_if(channel->getUsers(), llvm::IsaPred<Op>));
  };
  AcquireOp acquire = only(AcquireOp());
  CommitOp commit = only(CommitOp());
  if (!hoistBefore(load.getWindow(), acquire))
    return false;
  // The slot is filled and taken before the first of its readers.
  if (load->isBeforeInBlock(commit)) {
    SmallVector<Operation *> filling(acquire->getUsers());
    llvm::sort(filling, [](Operation *a, Operation *b) { return a != b && a->isBeforeInBlock(b); });
    for (Operation *op : filling)
      for (Value operand : op->getOperands())
        if (operand != acquire && !hoistBefore(operand, load))
          return false;
    acquire->moveBefore(load);
    for (Operation *op : filling)
      op->moveBefore(load);
  }
  if (load->isBeforeInBlock(wait))
    wait->moveBefore(load);

  BufferType buffer = bufferFor(load, context);
  auto index = std::ssize(channel.getBuffers());
  SmallVector<Attribute> buffers(channel.getBuffers().getValue());
  buffers.push_back(TypeAttr::get(buffer));
  ImplicitLocOpBuilder builder(load.getLoc(), acquire);
  Value window = copiedWindow(builder, load.getWindowOp(), buffer);
  builder.setInsertionPoint(commit);
  channel.setBuffersAttr(builder.getArrayAttr(buffers));
  channel.setName((channel.getName() + "+" + nameOf(load.getWindowOp())).str());
  CopyOp::create(builder, window, channel, acquire, index).setTma(true);
  builder.setInsertionPoint(load);
  load.replaceAllUsesWith(readBuffer(builder, tileOf(load),
                                     SlotBufferOp::create(builder, buffer, channel, wait, index)));
  if (ReleaseOp release = only(ReleaseOp()); release->isBeforeInBlock(load))
    release->moveAfter(load);
  load.erase();
  return true;
}

void stream(Operation *user, const PassContext &context) {
  SmallVector<LoadOp> loads = loadsBehind(user, context);
  int64_t bytes = 0;
  for (LoadOp load : loads)
    bytes += alignedBytes(bufferFor(load, context));
  if (llvm::none_of(loads, holdsCodes) ||
      !hasRoomFor(user->getParentOfType<tile::KernelOp>(), 2 * bytes, context.target))
    return;
  WaitOp wait = hostOf(user);
  for (LoadOp load : loads) {
    std::string name = nameOf(load.getWindowOp());
    remark(load.getLoc(), "load_ahead.with_operand",
           "{tensor} is loaded ahead by TMA, with the rest of its MMA's operands", name);
    std::optional<int> axis = contiguousAxis(load.getWindowOp(), context.tensors);
    if (tile::isPacked(getElementTypeOrSelf(load)) &&
        tileOf(load).getNumElements() == tileOf(user->getOperand(0)).getNumElements() &&
        layoutOf(load).inRuns(*axis).runLength(*axis) < halfBytesInWord)
      remark(load.getLoc(), "decode.by_bytes",
             "a thread's elements of {tensor} don't fill words; to_operand_order stores them so",
             name);
    if (wait && join(load, wait, context))
      continue;
    Value channel = loadThroughChannel(load, context).getChannel();
    wait = cast<WaitOp>(*llvm::find_if(channel.getUsers(), llvm::IsaPred<WaitOp>));
  }
}

} // namespace

LogicalResult streamQuantized(tile::KernelOp kernel, const PassContext &context) {
  SmallVector<Operation *> users;
  kernel.walk([&](Operation *op) {
    if (isa<MmaOp, TmemStoreOp>(op) && isInRegisters(op->getOperand(0)) && !isInTurn(op) &&
        isDecoded(op->getOperand(0)))
      users.push_back(op);
  });
  for (Operation *user : users)
    stream(user, context);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
