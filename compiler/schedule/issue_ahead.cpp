// An issuer that waits for the consumers' operand leaves the tensor cores idle meanwhile. So what
// it can start without them, it starts an iteration early.
//
//     for j {                               mma(q, k[0]); commit s
//       mma(q, k[j]); commit s              for j from 1 {
//       wait p; mma(p, v[j])          →       mma(q, k[j]); commit s
//     }                                       wait p; mma(p, v[j - 1])
//                                           }
//                                           wait p; mma(p, v[last])
#include "compiler/analysis/queries.h"
#include "compiler/schedule/loop_rotation.h"
#include "compiler/schedule/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The last commit of a sum before the issuer first waits for anything but a load, or null.
Operation *findCut(Block &body) {
  Operation *cut = nullptr;
  for (Operation &op : body) {
    if (isa<WaitOp>(op) && channelOf(&op).getFiller() != Party::Loader)
      return cut;
    if (isa<CommitOp>(op) && channelOf(&op).getSlotColumns() > 0)
      cut = &op;
  }
  return nullptr;
}

StringRef obstacleTo(scf::ForOp loop, const llvm::DenseSet<Operation *> &late) {
  if (llvm::any_of(*loop.getBody(), [](Operation &op) { return op.getNumRegions() > 0; }))
    return "its body has control flow of its own";
  if (llvm::any_of(loop.getYieldedValues(),
                   [&](Value v) { return late.contains(v.getDefiningOp()); }))
    return "the next iteration depends on the end of this one";
  for (Operation &op : *loop.getBody()) {
    if (!isa<AcquireOp, WaitOp>(op))
      continue;
    ChannelOp channel = channelOf(&op);
    if (channel.getFiller() == Party::Loader && channel.getStages() == 1)
      return "a channel has only one stage";
    auto isAcrossCut = [&](Operation *user) {
      return user->getBlock() == op.getBlock() && late.contains(user) != late.contains(&op) &&
             (channel.getFiller() != Party::Loader || isa<WaitOp>(user));
    };
    // The consumers free no slot of this iteration until the last one's products are all issued.
    auto isEarlyAcquire = [&](Operation *user) {
      return isa<AcquireOp>(user) && user->getBlock() == op.getBlock() && !late.contains(user);
    };
    if (channel.getFiller() == channel.getReader() ||
        std::cmp_greater(llvm::count_if(channel->getUsers(), isEarlyAcquire),
                         channel.getStages()) ||
        llvm::any_of(channel->getUsers(), isAcrossCut))
      return "its products share tensor memory";
  }
  return "";
}

} // namespace

LogicalResult issueAhead(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.overlap;
  llvm::SetVector<scf::ForOp> loops;
  kernel.walk([&](TensorMmaOp mma) {
    if (auto loop = dyn_cast<scf::ForOp>(mma->getParentOp()); loop && findCut(*loop.getBody()))
      loops.insert(loop);
  });
  // Without such a loop, an issuer runs as far ahead as its channels allow.
  if (!loops.empty() && knob.isPinnedOff())
    return decline(knob, kernel.getLoc(), "");
  for (scf::ForOp loop : loops) {
    llvm::DenseSet<Operation *> late;
    Block &body = *loop.getBody();
    for (Operation *op = findCut(body)->getNextNode(); op != body.getTerminator();
         op = op->getNextNode())
      late.insert(op);
    if (StringRef obstacle = obstacleTo(loop, late); !obstacle.empty()) {
      if (failed(decline(knob, loop.getLoc(), obstacle)))
        return failure();
      continue;
    }
    remark(loop.getLoc(), knob.name)
        << "each iteration's first product starts before the last one's second";
    delayByAnIteration(loop, late);
  }
  return success();
}

} // namespace raddle
