// Where two warpgroups split a wide sum by columns, and each term's left operand is computed from
// another product, they take turns at computing it. One's arithmetic then runs under the other's
// products, no row is reduced across warpgroups, and each first product is twice as wide. The one
// whose turn it was hands the other the operand, and the columns of numbers that go with it.
//
//     for j {                        for j step 2 {
//       s = dot(q, k[j])               first warpgroup              second warpgroup
//       p = softmax(s)                 p0 = softmax(dot(q, k[j]))   s1 = dot(q, k[j + 1])
//       acc += dot(p, v[j])     →      left += dot(p0, v[j])        right += dot(p0, v[j])
//     }                                                             p1 = softmax(s1)
//                                      left += dot(p1, v[j + 1])    right += dot(p1, v[j + 1])
//                                    }

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/mma/seesaw_parts.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

constexpr int64_t turns = 2;

class Seesaw {
public:
  explicit Seesaw(SeesawParts &parts)
      : parts(parts), loop(parts.loop),
        builder(parts.store.getLoc(), loop->getParentOfType<RoleOp>()) {
    for (int64_t turn : llvm::seq(turns))
      operands.push_back(ChannelOp::create(builder, "turn" + std::to_string(turn + 1),
                                           RoleKind::Consumer, RoleKind::Consumer,
                                           Type(parts.store.getBuffer().getType())));
    builder.setInsertionPointToStart(loop->getParentOfType<RoleOp>().getBody());
    columns = AllocOp::create(builder, builder.getType<ScratchType>(),
                              std::max<int64_t>(turns * parts.published.size(), 1) * parts.rows() *
                                  sizeof(float));
    columns.setLasting(true);
    for (int64_t turn : llvm::seq(turns))
      hasTurn.push_back(InWarpgroupOp::create(builder, builder.getI1Type(), turn));
  }

  /// An odd iteration at the end is the first warpgroup's, in a loop of its own.
  void replaceLoop() {
    builder.setInsertionPoint(loop);
    ScalarBuilder scalars(builder, loop.getLoc());
    Value begin = loop.getLowerBound(), end = scalars.max(loop.getUpperBound(), begin);
    Value trips = scalars.sub(end, begin), pairs = scalars.div(trips, turns);
    Value paired = scalars.add(begin, scalars.mul(pairs, turns));
    auto addLoop = [&](Value from, Value to, ValueRange state, int64_t count) {
      return cast<AnyLoop>(*loop)
          .createLike(builder, {from, to, loop.getStep()}, state,
                      [&](ValueRange arguments) {
                        Value index = arguments.front();
                        return runTurns(count == 1 ? index
                                                   : scalars.add(begin, scalars.mul(index, count)),
                                        arguments.drop_front(), count);
                      })
          ->getResults();
    };
    ValueRange state =
        addLoop(paired, end, addLoop(scalars.get(0), pairs, loop.getInitArgs(), turns), 1);
    loop->replaceAllUsesWith(state);
    loop.erase();
  }

private:
  using State = SmallVector<Value>;

  /// One iteration of the source loop, as one warpgroup sees it.
  struct Iteration {
    int64_t turn = 0;
    IRMapping values;
    Value slot; ///< Through which the other warpgroup handed the operand, if it did.
  };

  State runTurns(Value index, ValueRange carried, int64_t count) {
    Iteration first = start(0, index);
    State state = branchOnTurn(
        0, [&] { return runOwn(first, carried); },
        [&] { return count == 1 ? runOthers(first, carried) : State(carried); });
    if (count == 1)
      return state;

    Iteration second = start(1, ScalarBuilder(builder, loop.getLoc()).add(index, 1));
    auto runBoth = [&] {
      receive(first, state);
      for (auto [variable, next] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
        if (parts.needs(variable))
          second.values.map(variable, copyOf(next, first));
      runFront(second);
      second.values.map(loop.getRegionIterArgs(), runBack(first));
      return runBack(second);
    };
    return branchOnTurn(1, runBoth, [&, own = second] { return runOthers(own, state); });
  }

  State runOwn(Iteration iteration, ValueRange state) {
    iteration.values.map(loop.getRegionIterArgs(), state);
    runFront(iteration);
    return runBack(iteration);
  }

  State runOthers(Iteration iteration, ValueRange state) {
    receive(iteration, state);
    return runBack(iteration);
  }

  State branchOnTurn(int64_t turn, function_ref<State()> own, function_ref<State()> other) {
    auto branch = scf::IfOp::create(builder, loop.getResultTypes(), hasTurn[turn], true, true);
    OpBuilder::InsertionGuard restore(builder);
    for (auto [side, run] : llvm::zip(branch->getRegions(), std::array{own, other})) {
      builder.setInsertionPointToStart(&side.front());
      scf::YieldOp::create(builder, run());
    }
    return branch.getResults();
  }

  auto body() { return loop.getBody()->without_terminator(); }

  /// Clones what `value` needs of the body and hasn't got yet, and returns its copy.
  Value copyOf(Value value, Iteration &iteration) {
    if (!iteration.values.contains(value) && parts.isMadeInLoop(value))
      clone(value.getDefiningOp(), iteration);
    return iteration.values.lookupOrDefault(value);
  }

  void clone(Operation *op, Iteration &iteration) {
    if (iteration.values.contains(op))
      return;
    for (Value operand : op->getOperands())
      copyOf(operand, iteration);
    if (auto mma = dyn_cast<MmaOp>(builder.clone(*op, iteration.values)))
      mma.setAlone(parts.front.contains(op));
  }

  /// Both warpgroups take each slot, and so keep their cursors in step.
  Iteration start(int64_t turn, Value index) {
    Iteration iteration{turn};
    iteration.values.map(loop.getInductionVar(), index);
    for (Operation &op : body())
      if (isa<WindowOp>(op) || (isa<ChannelUse>(op) && !isConsumersRelease(&op)))
        clone(&op, iteration);
    return iteration;
  }

  static bool isConsumersRelease(Operation *op) {
    return isa<ReleaseOp>(op) && roleKindOf(op) == RoleKind::Consumer;
  }

  /// The warpgroup hands the results to the other one, and keeps them in its own registers.
  void runFront(Iteration &iteration) {
    for (Operation &op : body())
      if (parts.front.contains(&op) && &op != parts.store)
        clone(&op, iteration);
    ChannelOp channel = operands[iteration.turn];
    Value free = AcquireOp::create(builder, channel);
    for (auto [position, column] : llvm::enumerate(parts.published))
      WriteOp::create(builder, iteration.values.lookup(column), columns,
                      startOf(iteration.turn, position), ArrayRef<int64_t>{1, 0});
    iteration.values.map(parts.store.getBuffer(), operandIn(channel, free));
    clone(parts.store, iteration);
    CommitOp::create(builder, channel, free);
    iteration.values.map(parts.store.getBuffer(), copyOf(parts.store.getValue(), iteration));
  }

  void receive(Iteration &iteration, ValueRange state) {
    ChannelOp channel = operands[iteration.turn];
    iteration.slot = WaitOp::create(builder, channel);
    iteration.values.map(loop.getRegionIterArgs(), state);
    iteration.values.map(parts.store.getBuffer(), operandIn(channel, iteration.slot));
    for (auto [position, column] : llvm::enumerate(parts.published))
      iteration.values.map(column, ReadOp::create(builder, column.getType(), columns,
                                                  startOf(iteration.turn, position),
                                                  ArrayRef<int64_t>{1, 0}));
  }

  /// Returns the loop's next state.
  State runBack(Iteration &iteration) {
    auto ownCopiesOf = [&](auto &&values) {
      State copies;
      for (Value value : values)
        if (Value copy = iteration.values.lookupOrNull(value))
          copies.push_back(copy);
      return copies;
    };
    for (Operation &op : body()) {
      if (auto release = dyn_cast<ReleaseOp>(op); release && isConsumersRelease(release))
        ReleaseOp::create(builder, release.getChannel(), copyOf(release.getSlot(), iteration),
                          ownCopiesOf(release.getReaders()));
      else if (!parts.front.contains(&op) && !isa<AllocOp>(op))
        clone(&op, iteration);
    }
    if (iteration.slot)
      ReleaseOp::create(builder, operands[iteration.turn], iteration.slot,
                        ownCopiesOf(parts.productsOfOperand()));
    return llvm::map_to_vector(loop.getYieldedValues(),
                               [&](Value next) { return copyOf(next, iteration); });
  }

  Value operandIn(ChannelOp channel, Value slot) {
    return SlotBufferOp::create(builder, parts.store.getBuffer().getType(), channel, slot, 0);
  }

  Value startOf(int64_t turn, size_t position) {
    return arith::ConstantIntOp::create(
        builder, (turn * parts.published.size() + position) * parts.rows(), 64);
  }

  SeesawParts &parts;
  scf::ForOp loop;
  ImplicitLocOpBuilder builder;
  SmallVector<ChannelOp, turns> operands;
  SmallVector<Value, turns> hasTurn;
  AllocOp columns;
};

/// The last computed left operand of a loop whose products all have rows for just one warpgroup,
/// or null.
SmemStoreOp sharedOperandOf(scf::ForOp loop, const Target &target) {
  auto isSplit = [&](MmaOp mma) {
    return !mma.getSwapped() && MmaTiling(mma, target).atomGroups() == 1;
  };
  if (!llvm::all_of(collect<MmaOp>(loop), isSplit))
    return nullptr;
  SmemStoreOp operand;
  for (SmemStoreOp store : loop.getOps<SmemStoreOp>()) {
    auto takesItLeft = [&](Operation *user) {
      return user == store || (isa<MmaOp>(user) && user->getOperand(1) != store.getBuffer());
    };
    if (llvm::all_of(store.getBuffer().getUsers(), takesItLeft) &&
        tileOf(store.getValue()).getDimSize(0) <= target.mma.sixteenBit->rows())
      operand = store;
  }
  return operand;
}

/// What is left of shared memory with two slots in each ring that a loop reads, and for `operand`.
int64_t spareBytes(tile::KernelOp kernel, SmemStoreOp operand, const Target &target) {
  constexpr int64_t columnsAndBarriers = 3 * bufferAlignment;
  int64_t bytes = columnsAndBarriers + (turns - 1) * alignedBytes(operand.getBuffer().getType());
  for (AcquireOp acquire : collect<AcquireOp>(kernel))
    bytes += acquire.getChannelOp().getSlotBytes() *
             (acquire->getParentOfType<scf::ForOp>() ? turns : 1);
  for (AllocOp alloc : collect<AllocOp>(kernel))
    bytes += llvm::alignTo(alloc.getBytes(), bufferAlignment);
  return target.sharedBytes - bytes;
}

/// A small left operand of the front that is loaded once, alone in its channel, and that frees at
/// least `bytes` if the threads hold it instead; or null.
CopyOp findOperandForRegisters(SeesawParts &parts, int64_t bytes, const Target &target) {
  constexpr int64_t mostRegisters = 32;
  for (MmaOp mma : parts.loop.getOps<MmaOp>()) {
    CopyOp copy = copyInto(mma.getLhs());
    if (!copy || !parts.front.contains(mma) || parts.loop->isAncestor(copy) || copy.isIndexed() ||
        fillsPart(copy) || !mma.getLhs().hasOneUse() ||
        copy.getChannelOp().getBuffers().size() > 1 ||
        !target.mmaAtom(getElementTypeOrSelf(tileOf(mma.getLhs())))->lhs)
      continue;
    int64_t freed = copy.getChannelOp().getSlotBytes();
    if (freed >= bytes && freed <= mostRegisters * 4 * warpgroupSize)
      return copy;
  }
  return nullptr;
}

void loadIntoRegisters(CopyOp copy) {
  ChannelOp channel = copy.getChannelOp();
  OpBuilder builder(copy);
  Value tile =
      LoadOp::create(builder, copy.getLoc(), copy.getBufferType().getTile(), copy.getWindow());
  remark(copy.getLoc(), "seesaw.in_registers", "{tensor} stays in registers, to make room",
         channel.getName());
  for (Operation *user : channel->getUsers())
    if (isa<SlotBufferOp>(user))
      user->getResult(0).replaceAllUsesWith(tile);
  for (Operation *user : llvm::to_vector(channel->getUsers())) {
    user->dropAllUses();
    user->erase();
  }
  channel.erase();
}

/// Whether a tile would change warps within a turn, which takes a barrier of both warpgroups. Only
/// the layouts can tell, so they are assigned to a copy of the kernel.
bool needsBarrier(scf::ForOp loop, SmemStoreOp operand, const PassContext &context) {
  ScopedDiagnosticHandler silence(loop.getContext(), [](Diagnostic &) {});
  IRMapping copies;
  OwningOpRef trial = cast<tile::KernelOp>(loop->getParentOfType<tile::KernelOp>()->clone(copies));
  SeesawParts parts(cast<scf::ForOp>(copies.lookup(loop.getOperation())),
                    cast<SmemStoreOp>(copies.lookup(operand.getOperation())));
  Seesaw(parts).replaceLoop();
  eraseDeadOps(*trial);
  return failed(assignLayouts(*trial, context)) || failed(lowerMovement(*trial, context)) ||
         llvm::any_of(collect<AllocOp>(*trial), isInTurn);
}

/// Empty if the loop now seesaws.
StringRef trySeesaw(scf::ForOp loop, SmemStoreOp operand, const PassContext &context) {
  if (context.knobs.seesaw.isPinnedOff() || context.knobs.overlap.isPinnedOff())
    return "'overlap' is off";
  if (!matchPattern(loop.getStep(), m_One()))
    return "the loop has a step";
  if (collect<SmemStoreOp>(loop).size() > 1)
    return "the loop computes another operand too";
  if (!context.target.mmaAtom(getElementTypeOrSelf(operand.getValue()))->lhs)
    return "an MMA of this type takes no operand from registers";
  SeesawParts parts(loop, operand);
  if (StringRef obstacle = parts.obstacle(); !obstacle.empty())
    return obstacle;
  int64_t spare = spareBytes(loop->getParentOfType<tile::KernelOp>(), operand, context.target);
  CopyOp displaced = spare < 0 ? findOperandForRegisters(parts, -spare, context.target) : nullptr;
  if (spare < 0 && !displaced)
    return "shared memory doesn't hold two iterations' tiles; choose smaller ones";
  if (needsBarrier(loop, operand, context))
    return "a tile is rearranged or reduced across warps";

  remark(loop.getLoc(), "seesaw.on",
         "the warpgroups take turns at the left operand, and each sums its half");
  if (displaced)
    loadIntoRegisters(displaced);
  Seesaw(parts).replaceLoop();
  return "";
}

} // namespace

LogicalResult seesaw(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.seesaw;
  RoleOp role = consumerOf(kernel);
  bool isPossible = role.getWarpgroups() == turns &&
                    context.target.mma.issuer == RoleKind::Consumer &&
                    !context.knobs.specialize.isPinnedOff() && context.knobs.stages.pin != 1;
  bool seesaws = false;
  SmallVector<std::pair<Location, StringRef>> missed;
  for (scf::ForOp loop : isPossible ? collect<scf::ForOp>(role) : SmallVector<scf::ForOp>()) {
    SmemStoreOp operand = sharedOperandOf(loop, context.target);
    if (!operand)
      continue;
    if (StringRef obstacle = trySeesaw(loop, operand, context); !obstacle.empty())
      missed.emplace_back(loop.getLoc(), obstacle);
    else
      seesaws = true;
  }
  if (seesaws)
    eraseDeadOps(kernel);
  else if (missed.empty() && knob.isPinnedOn())
    missed.emplace_back(
        kernel.getLoc(),
        "no loop has two warpgroups split a sum by columns, with a computed left operand");
  // One loop is enough to honour a pin.
  Knob unpinned{knob.name};
  return success(llvm::all_of(missed, [&](const auto &miss) {
    return succeeded(reportMissed(seesaws ? unpinned : knob, miss.first, miss.second));
  }));
}

} // namespace raddle
