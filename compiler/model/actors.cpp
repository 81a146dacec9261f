#include "compiler/model/actors.h"

#include "compiler/analysis/dependences.h"
#include "compiler/model/resources.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

int64_t actorsIn(WarpRangeOp range) { return range.getElected() ? range.getWarps() : 1; }

std::string nameOf(WarpRangeOp range) {
  llvm::SetVector<StringRef> channels;
  range.walk([&](AcquireOp acquire) { channels.insert(acquire.getChannelOp().getName()); });
  std::string name = stringifyRoleKind(range.getKind()).str();
  if (range.getKind() == RoleKind::Loader && startsUnderPredecessor(range))
    name = "constant " + name;
  bool isNamed = range.getKind() != RoleKind::Issuer && !channels.empty();
  return isNamed ? name + " of " + llvm::join(channels, ", ") : name;
}

std::string numbered(const std::string &name, int64_t position, int64_t count) {
  return count == 1 ? name : name + " " + std::to_string(position + 1);
}

} // namespace

std::vector<Actor> actorsOf(tile::KernelOp kernel) {
  std::vector<Actor> actors;
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    for (WarpRangeOp range : role.getOps<WarpRangeOp>())
      for (int64_t rank : llvm::seq(actorsIn(range)))
        actors.push_back({range, 0, rank, numbered(nameOf(range), rank, actorsIn(range))});
    int64_t count = role.getOps<WarpRangeOp>().empty() ? role.getTotalWarpgroups() : 0;
    auto perReplica = static_cast<int64_t>(role.getWarpgroups());
    for (int64_t position : llvm::seq(count))
      actors.push_back({role, position / perReplica, position % perReplica,
                        numbered(role.getName().str(), position, count)});
  }
  return actors;
}

int64_t actorsAt(Operation *op) {
  if (isInTurn(op))
    return 1;
  auto range = op->getParentOfType<WarpRangeOp>();
  return range ? actorsIn(range)
               : static_cast<int64_t>(op->getParentOfType<RoleOp>().getWarpgroups());
}

std::optional<Activity> activityOf(Operation *op, const Target &target) {
  using enum Activity;
  if (op->getNumRegions() > 0)
    return std::nullopt;
  if (isa<GlobalAccess>(op))
    return GlobalMemory;
  if (isa<AsyncMma>(op))
    return Mma;
  if (isa<AcquireOp>(op))
    return WaitForSlot;
  if (auto wait = dyn_cast<WaitOp>(op))
    return wait.getChannelOp().getFiller() == RoleKind::Issuer ? WaitForMma : WaitForData;
  if (op->hasTrait<Waits>())
    return isa<AwaitOp>(op) ? WaitForMma : WaitForOthers;
  if (llvm::any_of(accessesOf(op), std::mem_fn(&MemoryAccess::isShared)))
    return SharedMemory;
  Cycles cycles = cyclesOf(op, target);
  if (cycles.vector() == 0)
    return std::nullopt;
  return cycles.sfu > 0 ? SpecialFunctions : Arithmetic;
}

std::string describe(Operation *op, Activity activity) {
  if (auto access = dyn_cast<GlobalAccess>(op); access && activity == Activity::GlobalMemory)
    return (access.writes() ? "store " : "load ") + raddle::nameOf(access.getWindowOp());
  if (isa<WaitOp, AcquireOp>(op))
    return (isa<WaitOp>(op) ? "wait for " : "wait for a slot of ") + channelOf(op).getName().str();
  if (isa<PingpongWaitOp>(op))
    return "wait for pingpong";
  return std::string(nameOf(activity));
}

} // namespace raddle
