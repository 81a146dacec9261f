// Divides shared memory. Allocations whose lives don't overlap share bytes, unless they are small.
// Channels whose lives don't overlap share a ring. Rings that a loop reads get as many stages as
// then fit, and stores get what is left or borrow a slot. While there is room, large loads into
// registers get rings too, or slots of one that is idle, and so do operands that the warpgroups
// make for one another. What is still left deepens the rings that are too shallow, one by one.
//
//     sched.channel "k" stages 1              sched.channel "k" stages 2 at 32768
//     sched.load %window                      sched.smem_load %channel[%slot]
//     sched.store %o, %window           →     sched.staged_store tma %o, %window through %staging
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"
#include "compiler/passes/memory/buffered_loads.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/memory/shared_operands.h"
#include "compiler/passes/memory/shared_rings.h"
#include "compiler/passes/memory/slow_loads.h"
#include "compiler/passes/memory/staged_stores.h"
#include "compiler/passes/passes.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Which allocations keep their bytes past their last use, so that none follows them behind a
/// barrier.
enum class Roomy : uint8_t { None, InLoops, All };

/// Gives each allocation the lowest offset that is free throughout its life. Returns the total.
int64_t packAllocations(RoleOp role, DenseMap<Operation *, int64_t> &offsets,
                        Roomy roomy = Roomy::None, Operation *omitted = nullptr) {
  DenseMap<Operation *, int64_t> time;
  role.walk([&](Operation *op) { time.try_emplace(op, time.size()); });
  struct Placed {
    int64_t begin, end, death;
  };
  SmallVector<Placed> live;
  int64_t total = 0;
  for (AllocOp alloc : collect<AllocOp>(role)) {
    if (alloc == omitted)
      continue;
    llvm::erase_if(live, [&](const Placed &placed) { return placed.death < time[alloc]; });
    llvm::sort(live, [](const Placed &a, const Placed &b) { return a.begin < b.begin; });
    int64_t bytes = llvm::alignTo(alloc.getBytes(), bufferAlignment), offset = 0;
    for (const Placed &placed : live)
      if (placed.begin < offset + bytes)
        offset = std::max(offset, placed.end);
    Operation *loop = roomy == Roomy::InLoops ? alloc->getParentOfType<scf::ForOp>() : nullptr;
    Operation *lastUse = roomy == Roomy::All ? role
                         : loop ? loop
                                : spanIn(*alloc->getBlock(), usersOfMemory(alloc)).second;
    live.push_back({offset, offset + bytes, time[lastUse]});
    offsets[alloc] = offset;
    total = std::max(total, offset + bytes);
  }
  return total;
}

bool isStreamed(ChannelOp channel) {
  return llvm::any_of(channel->getUsers(), [](Operation *user) {
    return isa<AcquireOp>(user) && user->getParentOfType<scf::ForOp>();
  });
}

/// Whether threads read each slot into their registers as soon as they get it.
bool isReadAtOnce(ChannelOp channel) {
  return llvm::all_of(channel->getUsers(), [](Operation *user) {
    return !isa<SlotBufferOp>(user) || llvm::all_of(user->getUsers(), llvm::IsaPred<SmemLoadOp>);
  });
}

class SharedMemoryPlanner {
public:
  SharedMemoryPlanner(tile::KernelOp kernel, const PassContext &context)
      : kernel(kernel), role(consumerOf(kernel)), context(context),
        tuned(context.target.heuristics),
        barrierBytesPerStage(2 * context.target.barriers.mbarrierBytes),
        replicas(role.getReplicas()), budget(context.target.sharedBytes) {
    replicaBytes = packAllocations(role, offsets);
    signalBytes += mailboxBytesOf(kernel);
    for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
      if (channel.getBuffers().empty())
        signalBytes += channel.getStages() * channel.getRings() * barrierBytesPerStage;
      else if (channel.getFiller() == RoleKind::Consumer &&
               channel.getReader() == RoleKind::Consumer)
        single.push_back(channel);
      else
        (isStreamed(channel) ? streamed : resident).push_back(channel);
    }
  }

  LogicalResult plan() {
    reportComputedOperands(role, context);
    shareRings();
    for (Place place : {Place::InLoop, Place::BeforeLoop, Place::AfterLoop})
      for (LoadOp load : collect<LoadOp>(role))
        if (placeToBuffer(load, context) == place && failed(planBufferedLoad(load, place)))
          return failure();
    eraseDeadOps(role);
    if (streamed.empty())
      std::swap(streamed, resident);
    const Knob &knob = context.knobs.stages;
    if (knob.isPinnedOn() && streamed.empty())
      return reportMissed(knob, role.getLoc(), "no load goes through a channel");
    if (spare(knob.pin.value_or(1)) < 0)
      return refuse(knob.pin.value_or(1));
    planSharedOperands();
    spreadAllocations();
    stages = mostStages();
    leaveRoomForAnother();
    if (failed(planStores()))
      return failure();
    place();
    return success();
  }

private:
  int64_t stageBytes(ArrayRef<ChannelOp> channels) const {
    int64_t bytes = 0;
    for (ChannelOp channel : channels)
      bytes += channel.getSlotBytes() + barrierBytesPerStage;
    return bytes;
  }

  int64_t spare(int64_t streamedStages) const {
    return budget - signalBytes - replicas * replicaBytes - residentStages * stageBytes(resident) -
           stageBytes(shallow) - stageBytes(single) - streamedStages * stageBytes(streamed);
  }

  int64_t mostStages() const {
    int64_t count = 1;
    while (count < tuned.usefulStages && spare(count + 1) >= 0)
      ++count;
    return context.knobs.stages.pin.value_or(count);
  }

  void leaveRoomForAnother() {
    const Target &target = context.target;
    int64_t registers =
        peakRegisters(*role.getBody(), role.getReplicaThreads()) + tuned.comfortableSlack;
    if (!tuned.stagesToShare || context.knobs.stages.pin || streamed.empty() ||
        registers > evenRegisters(target, 2 * (role.getTotalWarpgroups() + 1)))
      return;
    // The barriers take the rest of a last KiB, and results need some bytes to leave through.
    int64_t half = target.sm.sharedBytes / 2 - target.sm.reservedBytes - bufferAlignment;
    int64_t given = budget - half + tuned.spareBytes;
    if (spare(*tuned.stagesToShare) < given)
      return;
    while (spare(stages) < given)
      --stages;
    budget = half;
  }

  void spreadAllocations() {
    int64_t kept = context.knobs.stages.pin.value_or(std::min(mostStages(), tuned.enoughStages));
    for (Roomy roomy : {Roomy::All, Roomy::InLoops}) {
      DenseMap<Operation *, int64_t> spread;
      int64_t more = packAllocations(role, spread, roomy) - replicaBytes;
      if (more > tuned.spareBytes || spare(kept) < replicas * more)
        continue;
      offsets = std::move(spread);
      replicaBytes += more;
      return;
    }
  }

  void shareRings() {
    for (ChannelOp channel : std::exchange(streamed, {})) {
      if (ChannelOp host = findHost(streamed, channel))
        shareRing(host, channel);
      else
        streamed.push_back(channel);
    }
    // A tile for the whole work item arrives sooner in bytes of its own, unless those cost a stage.
    for (ChannelOp channel : llvm::to_vector(resident)) {
      ChannelOp host = findHost(streamed, channel);
      int64_t count =
          context.knobs.stages.pin.value_or(std::min(mostStages() + 1, ampleStages() + 1));
      if (!host || channel.getSlotBytes() > host.getSlotBytes() || spare(count) >= 0)
        continue;
      llvm::erase(resident, channel);
      shareRing(host, channel);
    }
  }

  CopyOp buffer(LoadOp load) {
    CopyOp copy = loadThroughChannel(load, context);
    remark(copy.getLoc(), "load_ahead.by_copy",
           "{tensor} is loaded ahead by {engine}, and read from shared memory",
           nameOf(copy.getWindowOp()), copy.getTma() ? "TMA" : "cp.async");
    return copy;
  }

  /// Sends the load through slots of a ring that is idle meanwhile, in as many parts as that takes.
  bool borrowSlots(LoadOp load, Place place) {
    ChannelOp host;
    for (ChannelOp channel : llvm::concat<ChannelOp>(streamed, shallow))
      if (channel.getFiller() == RoleKind::Loader && channel.getReader() == RoleKind::Consumer &&
          (!host || channel.getSlotBytes() > host.getSlotBytes()) &&
          isIdleDuring(channel, load, load))
        host = channel;
    if (!host ||
        (place == Place::InLoop && alignedBytes(bufferFor(load, context)) > host.getSlotBytes()))
      return false;
    SmallVector<LoadOp> parts = splitLoad(load, host.getSlotBytes(), context);
    for (LoadOp part : parts)
      shareRing(host, buffer(part).getChannelOp());
    return !parts.empty();
  }

  LogicalResult planBufferedLoad(LoadOp load, Place place) {
    const Knob &knob = context.knobs.loadAhead;
    WindowOp window = load.getWindowOp();
    if (!knob.isPinnedOff() && readFromOperand(load)) {
      remark(window.getLoc(), "load_ahead.from_operand",
             "{tensor} is read from the buffer that an MMA reads", nameOf(window));
      return success();
    }
    if (StringRef obstacle = bufferingObstacle(load, context); !obstacle.empty()) {
      reportNotAhead(window, load, "load_ahead.missed", obstacle, context);
      return success();
    }

    int64_t bytes = alignedBytes(bufferFor(load, context)) + barrierBytesPerStage;
    int64_t least = context.knobs.stages.pin.value_or(place == Place::InLoop ? 2 : ampleStages());
    auto addTo = [&](SmallVector<ChannelOp> &channels) {
      channels.insert(channels.begin(), buffer(load).getChannelOp());
      return success();
    };
    // After the loop, its slots come free just when they are wanted.
    if (place != Place::BeforeLoop && borrowSlots(load, place))
      return success();
    if (place == Place::InLoop && spare(least) >= least * bytes)
      return addTo(streamed);
    // A slot that is read at once has nearly a whole iteration in which to be filled again.
    if (spare(least) >= bytes)
      return addTo(place == Place::InLoop ? shallow : resident);
    if (place == Place::BeforeLoop && borrowSlots(load, place))
      return success();
    if (knob.isPinnedOn() && place == Place::InLoop)
      return reportMissed(knob, load.getLoc(), "shared memory has no room for " + nameOf(window));
    reportNotAhead(window, load, "load_ahead.missed",
                   "shared memory has no room for it; choose smaller tiles", context);
    return success();
  }

  /// Frees `bytes`, if need be by leaving one slot to rings that are read at once.
  bool makeRoom(int64_t bytes, int64_t leastStages) {
    SmallVector<ChannelOp> givers;
    auto isEnough = [&] {
      return spare(leastStages) + (leastStages - 1) * stageBytes(givers) >= bytes;
    };
    for (ChannelOp channel : streamed)
      if (!isEnough() && isReadAtOnce(channel) && !context.knobs.stages.pin)
        givers.push_back(channel);
    if (!isEnough())
      return false;
    llvm::erase_if(streamed,
                   [&](ChannelOp channel) { return llvm::is_contained(givers, channel); });
    shallow.append(givers);
    return true;
  }

  /// Gives a channel to each operand that the warpgroups make for one another, so that no barrier
  /// keeps them in step. That helps only if schedule-loops can part it from its MMA, which needs a
  /// producer.
  void planSharedOperands() {
    const Knobs &knobs = context.knobs;
    if (role.getWarpgroups() == 1 || streamed.empty() ||
        (knobs.overlap.isPinnedOff() && !knobs.overlap.isFallback) ||
        knobs.specialize.isPinnedOff() || knobs.stages.pin == 1)
      return;
    int64_t least = knobs.stages.pin.value_or(2);
    for (SmemStoreOp store : collect<SmemStoreOp>(role)) {
      int64_t bytes = alignedBytes(store.getBuffer().getType()) + barrierBytesPerStage;
      if (!canRunAheadOfProduct(store))
        continue;
      // The operand's own bytes come free, unless other allocations share them.
      DenseMap<Operation *, int64_t> others;
      int64_t freed = replicaBytes -
                      packAllocations(role, others, Roomy::None, store.getBuffer().getDefiningOp());
      if (!makeRoom(least * bytes - freed, least))
        continue;
      remark(store.getLoc(), "overlap.shared_operand",
             "the warpgroups share this tile through a channel, and so needn't keep step");
      streamed.insert(streamed.begin(), storeThroughChannel(store, "staged", RoleKind::Consumer));
      offsets.clear();
      replicaBytes = packAllocations(role, offsets);
    }
  }

  /// Enough to cover a load's latency. Memory beyond that is better spent on an item's first loads
  /// and its stores.
  int64_t ampleStages() const {
    int64_t cycles = 1;
    for (ChannelOp channel : streamed)
      for (Operation *user : channel->getUsers())
        cycles = std::max<int64_t>(cycles, RoleOp(role).getWarpgroups() *
                                               cyclesOf(*user->getBlock(), context.target).tensor);
    return 1 + llvm::divideCeilSigned(context.target.tma.latency, cycles);
  }

  void giveUpStagesFor(int64_t bytes) {
    int64_t ample = ampleStages();
    while (!context.knobs.stages.pin && stages > std::max<int64_t>(ample, single.empty() ? 0 : 3) &&
           spare(stages) < bytes)
      --stages;
  }

  LogicalResult planStores() {
    const Knob &knob = context.knobs.tmaStores;
    if (knob.isPinnedOff())
      return reportMissed(knob, role.getLoc(), "");
    StagedStores stores(role, context);
    if (stores.empty())
      return knob.pin ? reportMissed(knob, role.getLoc(), "no store suits TMA") : success();

    giveUpStagesFor(replicas * std::max(stores.leastBytes(), stores.mostBytes() / 2) +
                    stageBytes(resident));
    // Only a slot that the consumers wait for can be lent to them.
    ChannelOp lender = streamed.empty() ? nullptr : streamed.back();
    auto isLarge = [&](ChannelOp channel) {
      return channel.getBufferType(0).getLayout().bytes() >= stores.leastBytes();
    };
    for (ChannelOp channel : llvm::reverse(streamed))
      if (!isLarge(lender) && channel.getReader() == RoleKind::Consumer && isLarge(channel))
        lender = channel;
    if (lender && lender.getReader() != RoleKind::Consumer) {
      lender = nullptr;
      while (!context.knobs.stages.pin && stages > 2 && spare(stages) < stores.leastBytes())
        --stages;
    }
    if (spare(stages) >= replicas * stores.leastBytes() + stageBytes(resident))
      residentStages = 2;
    int64_t room = spare(stages) / replicas;
    if (room >= stores.leastBytes()) {
      int64_t bytes = std::min(stores.mostBytes(), room - room % stores.leastBytes());
      offsets[stores.stageInOwnMemory(bytes)] = std::exchange(replicaBytes, replicaBytes + bytes);
      return success();
    }
    // A replica may wait on a channel only between its pingpong barriers.
    if (!lender || replicas > 1 || stores.anyInLoop() || !isLarge(lender))
      return reportMissed(knob, role.getLoc(), "no shared memory is left to stage them in");
    stores.stageInSlots(lender);
    return success();
  }

  /// Rings of one depth share their cursors, so they differ only while they are too shallow.
  void deepenRings() {
    int64_t room = spare(stages),
            ample = context.knobs.stages.pin.value_or(std::min(ampleStages(), tuned.usefulStages));
    for (int64_t depth = 2; depth <= ample; ++depth) {
      for (ChannelOp channel : llvm::concat<ChannelOp>(streamed, shallow)) {
        if (std::cmp_not_equal(channel.getStages() + 1, depth) || room < stageBytes(channel))
          continue;
        channel.setStages(depth);
        room -= stageBytes(channel);
      }
    }
  }

  void place() {
    // A second slot lets the next work item's tile arrive during this one.
    if (spare(stages) >= stageBytes(resident))
      residentStages = 2;
    for (ChannelOp channel : resident)
      channel.setStages(residentStages);
    for (ChannelOp channel : streamed)
      channel.setStages(stages);
    deepenRings();

    int64_t offset = 0;
    for (ChannelOp channel : llvm::concat<ChannelOp>(resident, single, shallow, streamed)) {
      channel.setOffset(
          std::exchange(offset, offset + channel.getStages() * channel.getSlotBytes()));
      remark(channel.getLoc(), "stages.count", "{channel} has {stages} of {bytes} bytes",
             channel.getName(), channel.getStages(), channel.getSlotBytes());
    }
    for (auto [op, inReplica] : offsets) {
      cast<AllocOp>(op).setOffset(offset + inReplica);
      cast<AllocOp>(op).setReplicaStride(replicaBytes);
    }
  }

  LogicalResult refuse(int64_t count) {
    SmallVector<int64_t> extents;
    SmallVector<std::string> parts;
    for (ChannelOp channel : llvm::concat<ChannelOp>(resident, single, shallow, streamed)) {
      int64_t slots = llvm::is_contained(streamed, channel) ? count : 1;
      parts.push_back(
          llvm::formatv("{0} for {1}", slots * channel.getSlotBytes(), channel.getName()));
      for (unsigned index : llvm::seq<unsigned>(channel.getBuffers().size()))
        llvm::append_range(extents, channel.getBufferType(index).getTile().getShape());
    }
    if (replicaBytes > 0)
      parts.push_back(llvm::formatv("{0} for tiles that change threads", replicas * replicaBytes));
    role.walk([&](Operation *op) {
      if (writesSharedMemory(op) && !isa<GlobalAccess, ChannelUse>(op))
        llvm::append_range(extents, tileOf(op->getOperand(0)).getShape());
    });
    return emitError(role.getLoc())
           << "the tiles need " << budget - spare(count) << " bytes of shared memory ("
           << llvm::join(parts, ", ") << "), and " << context.target.name << " has " << budget
           << ". " << shrinkAdvice(kernel, extents) << (count > 1 ? ", or fewer stages" : "");
  }

  tile::KernelOp kernel;
  RoleOp role;
  const PassContext &context;
  const Heuristics &tuned;
  int64_t barrierBytesPerStage, replicas, budget, replicaBytes = 0, stages = 1, residentStages = 1;
  int64_t signalBytes = barrierBytesPerStage; ///< Of mailboxes, and mbarriers that guard no buffer.
  DenseMap<Operation *, int64_t> offsets;     ///< Of each allocation, in its replica's bytes.
  SmallVector<ChannelOp> streamed;            ///< Refilled in a loop.
  SmallVector<ChannelOp> shallow;  ///< Likewise, but with room for only one slot at first.
  SmallVector<ChannelOp> single;   ///< A seesaw's, which has one for each turn.
  SmallVector<ChannelOp> resident; ///< Filled once for a work item.
};

} // namespace

LogicalResult planSharedMemory(tile::KernelOp kernel, const PassContext &context) {
  return SharedMemoryPlanner(kernel, context).plan();
}

} // namespace raddle
