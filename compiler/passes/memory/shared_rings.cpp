#include "compiler/passes/memory/shared_rings.h"

#include "compiler/analysis/queries.h"
#include "compiler/passes/remarks.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// From a slot's acquire to its release, or to the branch in which the warpgroups release it.
using Life = std::pair<Operation *, Operation *>;

SmallVector<Life> livesOf(ChannelOp channel) {
  SmallVector<Life> lives;
  size_t taken = 0;
  channel->getParentOp()->walk([&](ChannelUse use) {
    if (use.getChannel() != channel)
      return;
    if (isa<AcquireOp>(use))
      lives.emplace_back(use, use);
    else if (isa<WaitOp>(use))
      lives[taken++].second = spanIn(*use->getBlock(), llvm::to_vector(use->getUsers())).second;
  });
  return lives;
}

bool areApart(Life a, Life b) {
  Block *common = a.first->getBlock();
  while (!common->findAncestorOpInBlock(*b.first))
    common = common->getParentOp()->getBlock();
  auto [aFirst, aLast] = spanIn(*common, {a.first, a.second});
  auto [bFirst, bLast] = spanIn(*common, {b.first, b.second});
  if (aFirst == bFirst)
    return true; // They are on the two sides of a branch.
  // Within one iteration, the modulo scheduler may overlap them.
  bool isInOneLoop =
      aFirst->getParentOfType<scf::ForOp>() && (aFirst == a.first || bFirst == b.first);
  return !isInOneLoop && (aLast->isBeforeInBlock(bFirst) || bLast->isBeforeInBlock(aFirst));
}

} // namespace

bool isIdleDuring(ChannelOp host, Operation *first, Operation *last) {
  return llvm::all_of(livesOf(host), [&](Life life) { return areApart(life, {first, last}); });
}

ChannelOp findHost(ArrayRef<ChannelOp> hosts, ChannelOp guest) {
  SmallVector<Life> lives = livesOf(guest);
  ChannelOp best;
  auto misfit = [&](ChannelOp host) {
    int64_t excess = guest.getSlotBytes() - host.getSlotBytes();
    return std::pair(std::max<int64_t>(excess, 0), std::abs(excess));
  };
  for (ChannelOp host : hosts)
    if (host.getFiller() == guest.getFiller() && host.getFiller() != RoleKind::Consumer &&
        host.getReader() == guest.getReader() && (!best || misfit(host) < misfit(best)) &&
        llvm::all_of(lives, [&](Life life) { return isIdleDuring(host, life.first, life.second); }))
      best = host;
  return best;
}

void shareRing(ChannelOp host, ChannelOp guest) {
  if (guest.getName() == host.getName())
    remark(guest.getLoc(), "stages.shared_ring",
           "this load of {channel} shares a ring with another", guest.getName());
  else
    remark(guest.getLoc(), "stages.shared_ring", "{channel} takes turns with {host} in one ring",
           guest.getName(), host.getName());
  int64_t first = std::ssize(host.getBuffers());
  for (Operation *user : guest->getUsers())
    llvm::TypeSwitch<Operation *>(user).Case<CopyOp, SmemTransposeOp, SlotBufferOp>(
        [&](auto naming) { naming.setIndex(naming.getIndex() + first); });

  SmallVector<int64_t> layers(host.getLayers());
  layers.push_back(first);
  for (int64_t layer : guest.getLayers())
    layers.push_back(first + layer);
  host.setLayers(layers);
  auto buffers = llvm::to_vector(
      llvm::concat<const Attribute>(host.getBuffers().getValue(), guest.getBuffers().getValue()));
  host.setBuffersAttr(ArrayAttr::get(host.getContext(), buffers));
  if (!host.getName().ends_with("/" + guest.getName().str()) && host.getName() != guest.getName())
    host.setName((host.getName() + "/" + guest.getName()).str());
  guest.replaceAllUsesWith(host.getResult());
  guest.erase();
}

} // namespace raddle
