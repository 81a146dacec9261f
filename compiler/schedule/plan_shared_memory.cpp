// Divides shared memory. Allocations whose lives don't overlap share bytes, unless they are small.
// Channels that a loop reads get as many stages as then fit, and stores get what is left or borrow
// a channel's slot. While there is room, large loads into registers get channels too, and so do
// operands that the warpgroups make for one another.
//
//     sched.channel "k" stages 1              sched.channel "k" stages 2 at 32768
//     sched.load %window                      sched.fetch %channel[%slot]
//     sched.store %o, %window           →     sched.bulk_store %o, %window through %staging
#include "compiler/analysis/queries.h"
#include "compiler/analysis/resources.h"
#include "compiler/schedule/bulk_stores.h"
#include "compiler/schedule/fetched_loads.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/shared_operands.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

constexpr int64_t usefulStages = 8;
constexpr int64_t barrierBytesPerStage = 16;

/// Bytes that are reused need a barrier between their uses. This many more may be spent on
/// avoiding that, while the channels keep this many stages.
constexpr int64_t mostBytesForRoom = 8 << 10, enoughStages = 4;

/// Gives each allocation the lowest offset that is free throughout its life, or if `roomy` bytes of
/// its own. Returns the total.
int64_t packAllocations(RoleOp role, DenseMap<Operation *, int64_t> &offsets, bool roomy) {
  DenseMap<Operation *, int64_t> time;
  role.walk([&](Operation *op) { time.try_emplace(op, time.size()); });
  struct Placed {
    int64_t begin, end, death;
  };
  SmallVector<Placed> live;
  int64_t total = 0;
  for (AllocOp alloc : collect<AllocOp>(role)) {
    llvm::erase_if(live, [&](const Placed &placed) { return placed.death < time[alloc]; });
    llvm::sort(live, [](const Placed &a, const Placed &b) { return a.begin < b.begin; });
    int64_t bytes = llvm::alignTo(alloc.getBytes(), bufferAlignment), offset = 0;
    for (const Placed &placed : live)
      if (placed.begin < offset + bytes)
        offset = std::max(offset, placed.end);
    Operation *lastUse = roomy ? role : spanIn(*alloc->getBlock(), usersOfMemory(alloc)).second;
    live.push_back({offset, offset + bytes, time[lastUse]});
    offsets[alloc] = offset;
    total = std::max(total, offset + bytes);
  }
  return total;
}

int64_t bufferBytes(BufferType buffer) {
  return llvm::alignTo(buffer.getLayout().bytes(), bufferAlignment);
}

bool isStreamed(ChannelOp channel) {
  return llvm::any_of(channel->getUsers(), [](Operation *user) {
    return isa<AcquireOp>(user) && user->getParentOfType<scf::ForOp>();
  });
}

class SharedMemoryPlanner {
public:
  SharedMemoryPlanner(tile::KernelOp kernel, const PassContext &context)
      : kernel(kernel), role(consumerOf(kernel)), context(context), teams(role.getTeams()) {
    teamBytes = packAllocations(role, offsets, /*roomy=*/false);
    for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
      if (channel.getBuffers().empty())
        signalBytes += channel.getStages() * channel.getParts() * barrierBytesPerStage;
      else
        (isStreamed(channel) ? streamed : resident).push_back(channel);
    }
  }

  LogicalResult plan() {
    if (failed(planFetches(/*isInLoop=*/true)) || failed(planFetches(/*isInLoop=*/false)))
      return failure();
    if (streamed.empty())
      std::swap(streamed, resident);
    const Knob &knob = context.knobs.stages;
    if (knob.isPinnedOn() && streamed.empty())
      return decline(knob, role.getLoc(), "no load goes to the tensor cores through a channel");
    if (spare(knob.pin.value_or(1)) < 0)
      return refuse(knob.pin.value_or(1));
    planSharedOperands();
    spreadAllocations();
    stages = mostStages();
    if (failed(planStores()))
      return failure();
    place();
    return success();
  }

private:
  static int64_t stageBytes(ArrayRef<ChannelOp> channels) {
    int64_t bytes = 0;
    for (ChannelOp channel : channels)
      bytes += channel.getSlotBytes() + barrierBytesPerStage;
    return bytes;
  }

  int64_t spare(int64_t streamedStages) const {
    return context.target.sharedBytes - signalBytes - teams * teamBytes -
           residentStages * stageBytes(resident) - streamedStages * stageBytes(streamed);
  }

  int64_t mostStages() const {
    int64_t count = 1;
    while (count < usefulStages && spare(count + 1) >= 0)
      ++count;
    return context.knobs.stages.pin.value_or(count);
  }

  void spreadAllocations() {
    DenseMap<Operation *, int64_t> spread;
    int64_t more = packAllocations(role, spread, /*roomy=*/true) - teamBytes;
    int64_t kept = context.knobs.stages.pin.value_or(std::min(mostStages(), enoughStages));
    if (more > mostBytesForRoom || spare(kept) < teams * more)
      return;
    offsets = std::move(spread);
    teamBytes += more;
  }

  LogicalResult planFetches(bool isInLoop) {
    const Knob &knob = context.knobs.loadAhead;
    for (LoadOp load : collect<LoadOp>(role)) {
      if (!isWorthFetching(load) || isInLoop != (load->getParentOfType<scf::ForOp>() != nullptr))
        continue;
      std::string name = nameOf(load.getWindowOp());
      int64_t least = context.knobs.stages.pin.value_or(isInLoop ? 2 : ampleStages());
      int64_t bytes = bufferBytes(fetchBufferOf(load, context)) + barrierBytesPerStage;
      StringRef obstacle = fetchObstacle(load, context);
      if (obstacle.empty() && spare(least) < (isInLoop ? least : 1) * bytes) {
        obstacle = "shared memory has no room for it";
        if (knob.isPinnedOn() && isInLoop)
          return decline(knob, load.getLoc(), "shared memory has no room for " + name);
      }
      InFlightDiagnostic note = remark(load.getLoc(), knob.name) << name;
      if (!obstacle.empty()) {
        note << " is loaded into registers when it is needed: " << obstacle;
        continue;
      }
      note << " is loaded ahead by the copy engine, and fetched from shared memory";
      SmallVector<ChannelOp> &channels = isInLoop ? streamed : resident;
      channels.insert(channels.begin(), fetchThroughChannel(load, context));
    }
    return success();
  }

  /// Only pipeline-loops makes use of the slack that a channel gives, and only beside a producer.
  void planSharedOperands() {
    const Knobs &knobs = context.knobs;
    if (role.getWarpgroups() == 1 || streamed.empty() ||
        (knobs.overlap.isPinnedOff() && !knobs.overlap.hasRetreated) ||
        knobs.specialize.isPinnedOff() || knobs.stages.pin == 1)
      return;
    int64_t least = knobs.stages.pin.value_or(2);
    for (StageOp stage : collect<StageOp>(role)) {
      int64_t bytes = bufferBytes(stage.getBuffer().getType()) + barrierBytesPerStage;
      if (!feedsOnlyStores(stage) || spare(least) < least * bytes)
        continue;
      remark(stage.getLoc(), knobs.overlap.name)
          << "the warpgroups share this tile through a channel, and so needn't keep step";
      streamed.insert(streamed.begin(), stageThroughChannel(stage, "staged", Party::Consumer));
      offsets.clear();
      teamBytes = packAllocations(role, offsets, /*roomy=*/false);
    }
  }

  /// Once a loop's loads are this far ahead, memory serves better at the ends of a work item.
  int64_t ampleStages() const {
    int64_t cycles = 1;
    for (ChannelOp channel : streamed)
      for (Operation *user : channel->getUsers())
        cycles = std::max<int64_t>(cycles, RoleOp(role).getWarpgroups() *
                                               cyclesOf(*user->getBlock(), context.target).tensor);
    return 1 + llvm::divideCeilSigned(context.target.loadLatency, cycles);
  }

  void giveUpStagesFor(int64_t bytes) {
    int64_t ample = ampleStages();
    while (!context.knobs.stages.pin && stages > ample && spare(stages) < bytes)
      --stages;
  }

  LogicalResult planStores() {
    const Knob &knob = context.knobs.bulkStores;
    if (knob.isPinnedOff())
      return decline(knob, role.getLoc(), "");
    BulkStores stores(role, context);
    if (stores.empty())
      return knob.pin ? decline(knob, role.getLoc(), "no store suits the copy engine") : success();

    giveUpStagesFor(teams * std::max(stores.leastBytes(), stores.mostBytes() / 2) +
                    stageBytes(resident));
    // Only a slot that the consumers wait for can be lent to them.
    ChannelOp lender = streamed.empty() ? nullptr : streamed.back();
    auto isLarge = [&](ChannelOp channel) {
      return channel.getBufferType(0).getLayout().bytes() >= stores.leastBytes();
    };
    for (ChannelOp channel : llvm::reverse(streamed))
      if (!isLarge(lender) && channel.getReader() == Party::Consumer && isLarge(channel))
        lender = channel;
    if (lender && lender.getReader() != Party::Consumer) {
      lender = nullptr;
      while (!context.knobs.stages.pin && stages > 2 && spare(stages) < stores.leastBytes())
        --stages;
    }
    if (spare(stages) >= teams * stores.leastBytes() + stageBytes(resident))
      residentStages = 2;
    int64_t room = spare(stages) / teams;
    if (room >= stores.leastBytes()) {
      int64_t bytes = std::min(stores.mostBytes(), room - room % stores.leastBytes());
      offsets[stores.stageInOwnMemory(bytes)] = std::exchange(teamBytes, teamBytes + bytes);
      return success();
    }
    // A team may wait on a channel only during its turn.
    if (!lender || teams > 1 || stores.anyInLoop() || !isLarge(lender))
      return decline(knob, role.getLoc(), "no shared memory is left to stage them in");
    stores.stageInSlots(lender);
    return success();
  }

  void place() {
    int64_t offset = 0;
    auto placeChannels = [&](ArrayRef<ChannelOp> channels, int64_t count) {
      for (ChannelOp channel : channels) {
        channel.setStages(count);
        channel.setOffset(std::exchange(offset, offset + count * channel.getSlotBytes()));
        remark(channel.getLoc(), "stages") << channel.getName() << " has " << count << " of "
                                           << channel.getSlotBytes() << " bytes";
      }
    };
    // A second slot lets the next work item's tile arrive during this one.
    placeChannels(resident, spare(stages) >= stageBytes(resident) ? 2 : residentStages);
    placeChannels(streamed, stages);
    for (auto [op, inTeam] : offsets) {
      cast<AllocOp>(op).setOffset(offset + inTeam);
      cast<AllocOp>(op).setTeamStride(teamBytes);
    }
  }

  LogicalResult refuse(int64_t count) {
    SmallVector<int64_t> extents;
    SmallVector<std::string> parts;
    for (ChannelOp channel : llvm::concat<ChannelOp>(resident, streamed)) {
      int64_t slots = llvm::is_contained(streamed, channel) ? count : 1;
      parts.push_back(
          llvm::formatv("{0} for {1}", slots * channel.getSlotBytes(), channel.getName()));
      for (unsigned index : llvm::seq<unsigned>(channel.getBuffers().size()))
        llvm::append_range(extents, channel.getBufferType(index).getTile().getShape());
    }
    if (teamBytes > 0)
      parts.push_back(llvm::formatv("{0} for tiles that change threads", teams * teamBytes));
    role.walk([&](Operation *op) {
      if (isa<StageOp, WriteOp>(op))
        llvm::append_range(extents, tileOf(op->getOperand(0)).getShape());
    });
    int64_t budget = context.target.sharedBytes;
    return emitError(role.getLoc())
           << "the tiles need " << budget - spare(count) << " bytes of shared memory ("
           << llvm::join(parts, ", ") << "), and " << context.target.name << " has " << budget
           << ". " << shrinkAdvice(kernel, extents) << (count > 1 ? ", or fewer stages" : "");
  }

  tile::KernelOp kernel;
  RoleOp role;
  const PassContext &context;
  int64_t teams, teamBytes = 0, stages = 1, residentStages = 1;
  int64_t signalBytes = barrierBytesPerStage; ///< Barriers that guard no buffer.
  DenseMap<Operation *, int64_t> offsets;     ///< Of each allocation, in its team's bytes.
  SmallVector<ChannelOp> streamed;            ///< Refilled in a loop.
  SmallVector<ChannelOp> resident;            ///< Filled once for a work item.
};

} // namespace

LogicalResult planSharedMemory(tile::KernelOp kernel, const PassContext &context) {
  return SharedMemoryPlanner(kernel, context).plan();
}

} // namespace raddle
