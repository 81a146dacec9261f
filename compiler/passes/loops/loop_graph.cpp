#include "compiler/passes/loops/loop_graph.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

bool signals(Operation *op) { return isa<ChannelUse>(op) && cast<ChannelUse>(op).signals(); }

/// The commit or the release that hands on the slot which `take` takes, or the last turn that does.
Operation *signalFor(Operation *take) {
  auto found = llvm::filter_to_vector(take->getUsers(), signals);
  return found.empty() ? nullptr : spanIn(*take->getBlock(), found).second;
}

bool isLoaded(ChannelOp channel) {
  return llvm::is_contained({RoleKind::Loader, RoleKind::Transposer}, channel.getFiller());
}

/// Either side of a branch is taken to be as likely, and a loop to run once.
Cycles reservationOf(Operation *op, const Target &target) {
  Cycles total = cyclesOf(op, target);
  // A store stalls on its queue, or on its staging memory.
  constexpr int64_t cyclesPerStoredValue = 8;
  total.alu *= writesGlobalMemory(op) ? cyclesPerStoredValue : 1;
  int64_t sides = op->getNumRegions();
  for (Region &region : op->getRegions()) {
    Cycles side = region.empty() ? Cycles() : cyclesOf(region.front(), target);
    total = {total.tensor + side.tensor / sides, total.alu + side.alu / sides,
             total.sfu + side.sfu / sides};
  }
  return total;
}

} // namespace

bool awaitsReply(Operation *op) { return isa<WaitOp>(op) && !isLoaded(channelOf(op)); }

bool commitsTile(Operation *op) { return isa<CommitOp>(op) && !channelOf(op).isSignal(); }

AwaitOp chainableWait(MmaOp mma, Operation *maker) {
  auto await = dyn_cast_if_present<AwaitOp>(maker);
  if (!await || !await->hasOneUse() || !mma.getAcc().hasOneUse())
    return nullptr;
  // The tensor cores keep the order of instructions of one shape, whose depth follows from the
  // type.
  auto earlier = await.getPending().getDefiningOp<MmaOp>();
  bool isAlike = !earlier ||
                 tileOf(earlier.getRhs()).getElementType() == tileOf(mma.getRhs()).getElementType();
  return isAlike ? await : nullptr;
}

LoopGraph::LoopGraph(AnyLoop loop, const Target &target)
    : loop(loop), target(target),
      nodes(llvm::make_pointer_range(loop.getBody()->without_terminator())) {
  for (Operation *op : nodes)
    reservations[op] = reservationOf(op, target);
  addOrderInIteration();
  addCarriedValues();
  addCarriedMemory();
  addRings();
  addReplies();
  if (llvm::any_of(nodes, llvm::IsaPred<TmemMmaOp>))
    addIssuerOrder();
}

std::pair<Operation *, int64_t> LoopGraph::makerOf(Value value) const {
  int64_t distance = 0, most = loop->getNumResults();
  for (; value.getParentBlock() == loop.getBody() && distance <= most; ++distance) {
    if (Operation *op = value.getDefiningOp())
      return {op, distance};
    if (value == loop.getInductionVar())
      break;
    value = loop.getTiedLoopYieldedValue(cast<BlockArgument>(value))->get();
  }
  return {};
}

bool LoopGraph::accumulatesInPlace(AwaitOp await) const {
  auto mma = await.getPending().getDefiningOp<MmaOp>();
  Value start = mma.getAcc();
  while (auto earlier = start ? start.getDefiningOp<AwaitOp>() : nullptr)
    start = earlier.getPending().getDefiningOp<MmaOp>().getAcc();
  auto carried = dyn_cast_if_present<BlockArgument>(start);
  return carried && carried.getOwner() == loop.getBody() && carried.hasOneUse() &&
         isa<BufferType>(mma.getLhs().getType()) && await->hasOneUse() &&
         loop.getTiedLoopYieldedValue(carried)->get() == await;
}

void LoopGraph::keepTogether(Operation *first, Operation *second) {
  dependences.append({{.from = first, .to = second, .orders = false},
                      {.from = second, .to = first, .orders = false}});
}

void LoopGraph::addUse(Value value, Operation *user) {
  auto [maker, distance] = makerOf(value);
  if (!maker)
    return;
  auto mma = dyn_cast<MmaOp>(user);
  AwaitOp chained = mma && mma.getAcc() == value ? chainableWait(mma, maker) : nullptr;
  int64_t latency = isa<MmaOp>(maker) && isa<AwaitOp>(user) ? target.mma.latency : 0;
  // MMAs leave a load from shared memory little of the bandwidth.
  if (isa<SmemLoadOp>(maker))
    latency = target.mma.latency + layoutOf(value).valueCount();
  dependences.push_back({maker, user, distance, latency, !chained});
  if (chained)
    dependences.push_back({chained.getPending().getDefiningOp(), user, distance});
}

void LoopGraph::addOrderInIteration() {
  DependenceGraph graph(nodes);
  for (Operation *op : nodes) {
    llvm::SmallDenseSet<Operation *> makers;
    for (Value input : inputsOf(op)) {
      if (!input.getDefiningOp())
        continue;
      addUse(input, op);
      makers.insert(input.getDefiningOp());
    }
    for (Operation *earlier : graph.predecessorsOf(op))
      if (!makers.contains(earlier))
        dependences.push_back({earlier, op});
    // ptxas serializes any other MMA that is still running where an iteration ends.
    if (auto await = dyn_cast<AwaitOp>(op); await && !accumulatesInPlace(await))
      keepTogether(await.getPending().getDefiningOp(), await);
  }
}

void LoopGraph::addCarriedValues() {
  for (Operation *op : nodes)
    for (Value input : inputsOf(op))
      if (!input.getDefiningOp())
        addUse(input, op);
}

void LoopGraph::addCarriedMemory() {
  auto touching = llvm::filter_to_vector(nodes, std::not_fn(isMemoryEffectFree));
  for (auto [position, later] : llvm::enumerate(touching))
    for (Operation *earlier : ArrayRef(touching).take_front(position))
      // The two ends of a channel have a cursor each.
      if (conflictAcrossIterations(earlier, later) &&
          !(isa<AcquireOp>(earlier) && isa<WaitOp>(later)))
        dependences.push_back({later, earlier, 1});
}

/// A ring of n slots is an edge that spans n takes: from the release of a slot to the wait for its
/// next tile, or to the acquire where the loop fills the ring itself.
void LoopGraph::addRings() {
  llvm::MapVector<Operation *, SmallVector<Operation *>> waitsOf;
  for (Operation *op : nodes)
    if (isa<WaitOp>(op) && signalFor(op))
      waitsOf[channelOf(op)].push_back(op);

  for (const auto &[declaration, waits] : waitsOf) {
    auto channel = cast<ChannelOp>(declaration);
    int64_t count = std::ssize(waits), slots = channel.getStages();
    for (auto [position, wait] : llvm::enumerate(waits)) {
      int64_t reuse = position + slots;
      dependences.push_back({signalFor(wait), waits[reuse % count], reuse / count});
      if (isLoaded(channel))
        loadedSlots.push_back(
            {wait, signalFor(wait), channel.getSlotBytes(), static_cast<double>(slots) / count});
      // One warp may fill several rings, and then a full one holds up the others.
      for (Operation *other : nodes)
        if (isa<WaitOp>(other)
                ? channelOf(other) != channel && isLoaded(channel) && isLoaded(channelOf(other))
                : isa<AcquireOp>(other) && channelOf(other) == channel)
          dependences.push_back({signalFor(wait), other, std::max<int64_t>(slots / count, 1)});
    }
  }
}

/// What other warps compute is taken to answer the last tile that was committed before.
void LoopGraph::addReplies() {
  Operation *commit = nullptr;
  for (Operation *op : nodes) {
    if (commitsTile(op))
      commit = op;
    else if (commit && awaitsReply(op))
      dependences.push_back({commit, op, 0, target.heuristics.replyCycles});
  }
}

/// The roles that an issuer serves keep the source's order, and any of its signals may be what they
/// wait for. So it keeps that order within an iteration, waits for them only once the iteration
/// before has been issued whole, and acquires a slot only once the one before its last use has.
void LoopGraph::addIssuerOrder() {
  auto steps = llvm::filter_to_vector(
      nodes, llvm::IsaPred<AsyncMma, AcquireOp, CommitOp, WaitOp, ReleaseOp>);
  for (auto [earlier, later] : llvm::zip(steps, llvm::drop_begin(steps)))
    dependences.push_back({earlier, later});

  // It waits for its own MMAs where one channel is about to overwrite another's columns.
  bool reusesColumns = llvm::any_of(steps, [](Operation *step) {
    return takesSlot(step) && channelOf(step).getFiller() == channelOf(step).getReader();
  });
  for (Operation *take : llvm::make_filter_range(steps, takesSlot)) {
    ChannelOp channel = channelOf(take);
    if (isLoaded(channel))
      continue;
    // Channels that share their TMEM have one name, and so their uses stay in one stage.
    int64_t acquires = 0;
    for (Operation *user : channel->getUsers()) {
      if (user->getBlock() != loop.getBody())
        continue;
      keepTogether(take, user);
      acquires += isa<AcquireOp>(user);
    }
    // A bare signal says that all the MMAs before it have finished.
    bool hasRoom = isa<AcquireOp>(take) && !reusesColumns && !channel.isSignal() &&
                   std::cmp_less_equal(acquires, channel.getStages());
    dependences.push_back({steps.back(), take, hasRoom ? 2 : 1});
  }
}

} // namespace raddle
