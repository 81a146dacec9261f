// Starts the MMAs that need nothing from the consumers an iteration early. Otherwise the tensor
// cores would idle while the issuer waits for a computed operand.
//
//     for j {                               mma(q, k[0]); commit s
//       mma(q, k[j]); commit s              for j from 1 {
//       wait p; mma(p, v[j])          →       mma(q, k[j]); commit s
//     }                                       wait p; mma(p, v[j - 1])
//                                           }
//                                           wait p; mma(p, v[last])
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/loops/reordering.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The last commit of a sum before the issuer first waits for anything but a load, or null.
Operation *findCut(Block &body) {
  Operation *cut = nullptr;
  for (Operation &op : body) {
    if (isa<WaitOp>(op) && channelOf(&op).getFiller() != RoleKind::Loader)
      return cut;
    if (isa<CommitOp>(op) && channelOf(&op).getSlotColumns() > 0)
      cut = &op;
  }
  return nullptr;
}

StringRef obstacleTo(AnyLoop loop, const llvm::DenseSet<Operation *> &late) {
  if (llvm::any_of(*loop.getBody(), [](Operation &op) { return op.getNumRegions() > 0; }))
    return "its body has control flow of its own";
  if (llvm::any_of(loop.getYieldedValues(),
                   [&](Value v) { return late.contains(v.getDefiningOp()); }))
    return "the next iteration depends on the end of this one";
  for (Operation &op : *loop.getBody()) {
    if (!takesSlot(&op))
      continue;
    ChannelOp channel = channelOf(&op);
    if (channel.getFiller() == RoleKind::Loader && channel.getStages() == 1)
      return "a channel has only one stage";
    auto isAcrossCut = [&](Operation *user) {
      return user->getBlock() == op.getBlock() && late.contains(user) != late.contains(&op) &&
             (channel.getFiller() != RoleKind::Loader || isa<WaitOp>(user));
    };
    // The consumers release this iteration's slots only after the previous iteration's last MMA is
    // issued, so the early part must not acquire more slots than the channel has.
    auto isEarlyAcquire = [&](Operation *user) {
      return isa<AcquireOp>(user) && user->getBlock() == op.getBlock() && !late.contains(user);
    };
    if (channel.getFiller() == channel.getReader() ||
        std::cmp_greater(llvm::count_if(channel->getUsers(), isEarlyAcquire),
                         channel.getStages()) ||
        llvm::any_of(channel->getUsers(), isAcrossCut))
      return "its products share TMEM";
  }
  return "";
}

} // namespace

LogicalResult issueAhead(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.overlap;
  llvm::SetVector<AnyLoop> loops;
  kernel.walk([&](AsyncMma mma) {
    auto loop = dyn_cast<AnyLoop>(mma->getParentOp());
    if (loop && roleKindOf(mma) == RoleKind::Issuer && findCut(*loop.getBody()))
      loops.insert(loop);
  });
  // Without such a loop, an issuer runs as far ahead as its channels allow.
  if (!loops.empty() && knob.isPinnedOff())
    return reportMissed(knob, kernel.getLoc(), "");
  for (AnyLoop loop : loops) {
    llvm::DenseSet<Operation *> late;
    Block &body = *loop.getBody();
    for (Operation *op = findCut(body)->getNextNode(); op != body.getTerminator();
         op = op->getNextNode())
      late.insert(op);
    if (StringRef obstacle = obstacleTo(loop, late); !obstacle.empty()) {
      if (failed(reportMissed(knob, loop.getLoc(), obstacle)))
        return failure();
      continue;
    }
    remark(loop.getLoc(), "overlap.issued_ahead",
           "each iteration's first product starts before the last one's second");
    delayByAnIteration(loop, late);
  }
  return success();
}

} // namespace raddle
