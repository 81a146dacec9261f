// Where two warpgroups split a wide sum by columns, and each term's left operand is computed from
// another product, they take turns at computing it. One's arithmetic then runs under the other's
// products, no row is reduced across warpgroups, and each first product is twice as wide. The one
// whose turn it was hands the other the operand, and the columns of numbers that go with it.
//
//     for j {                                for j step 2 {
//       p, top = softmax(dot(q, k[j]), top)    warpgroup 0: p0, top0 = softmax(dot(q, k[j]), top)
//       acc = acc * decay + dot(p, v[j])   →   warpgroup 1: p1, top = softmax(dot(q, k[j + 1]),
//       top0)
//     }                                        acc = acc * decay0 + dot(p0, v[j])
//                                              acc = acc * decay1 + dot(p1, v[j + 1])
//                                            }

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/resources.h"
#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

using OpSet = llvm::DenseSet<Operation *>;

constexpr int64_t turns = 2, warpsInTurn = warpgroupSize / warpSize;

bool isInRegisters(Value value) { return isa<RankedTensorType, PendingType>(value.getType()); }

/// The ops of a loop's body, divided by who runs them.
class Division {
public:
  Division(scf::ForOp loop, SmemStoreOp store) : loop(loop), store(store) {
    addToFront(store);
    // What reads a whole tile of the front joins it, until only columns are left.
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isa<ReleaseOp>(op) && llvm::any_of(op.getOperands(), [&](Value operand) {
            return front.contains(operand.getDefiningOp()) && !isColumn(operand) &&
                   followsProduct(operand);
          }))
        addToFront(&op);
    for (Operation &op : loop.getBody()->without_terminator())
      for (Value result : op.getResults())
        if (front.contains(&op) && followsProduct(result) &&
            llvm::any_of(result.getUsers(), [&](Operation *user) {
              return !front.contains(user) && !isa<ReleaseOp>(user);
            }))
          published.push_back(result);
  }

  /// Empty if there is none.
  StringRef obstacle() {
    for (Operation *op : front) {
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      // Anything else might move elements between warps, which takes a barrier of all warpgroups.
      auto isLine = [](Type type) {
        return llvm::is_contained(tileOf(type).getShape(), tileOf(type).getNumElements());
      };
      bool turnsLine = isa<tile::ReshapeOp>(op) && isLine(op->getOperand(0).getType()) &&
                       isLine(op->getResult(0).getType()) && !followsProduct(op->getResult(0));
      if (!(reduce ? reduce.getAxis() == 1
                   : op == store || turnsLine || isElementwise(op) ||
                         isa<MmaOp, AwaitOp, LoadOp, MaskOp, RampOp, tile::IotaOp,
                             tile::BroadcastOp, arith::ConstantOp>(op)))
        return "the left operand is rearranged on its way";
      if (auto mma = dyn_cast<MmaOp>(op);
          mma && llvm::is_contained(usersOfMemory(store.getBuffer()), op))
        return "the left operand depends on the sum";
    }
    if (llvm::none_of(front, llvm::IsaPred<MmaOp>) ||
        !llvm::all_of(published, [&](Value value) { return isColumn(value); }))
      return "more than a tile and some columns would pass between the warpgroups";
    for (Operation &op : loop.getBody()->without_terminator()) {
      bool isCarried =
          llvm::any_of(op.getOperands(), [&](Value operand) { return isVariable(operand); });
      if (op.getNumRegions() > 0 || writesGlobalMemory(&op) ||
          (isCarried &&
           !isInRegisters(op.getResults().empty() ? Value(op.getOperand(0)) : op.getResult(0))))
        return "the loop branches, stores, or carries a scalar";
      for (Value operand :
           front.contains(&op) ? op.getOperands() : OperandRange(op.getOperands().take_front(0)))
        if (isVariable(operand) && !(isColumn(operand) && followsFromColumns(nextOf(operand))))
          return "the left operand depends on the sum";
    }
    return "";
  }

  bool isVariable(Value value) { return llvm::is_contained(loop.getRegionIterArgs(), value); }
  Value nextOf(Value variable) {
    return loop.getTiedLoopYieldedValue(cast<BlockArgument>(variable))->get();
  }
  int64_t rows() { return tileOf(store.getValue()).getDimSize(0); }

  /// Whether `value` needs one of this iteration's products.
  bool followsProduct(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != loop.getBody())
      return false;
    if (!afterProduct.contains(op)) {
      bool follows = isa<MmaOp>(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
                       return followsProduct(operand);
                     });
      afterProduct[op] = follows;
    }
    return afterProduct[op];
  }

  scf::ForOp loop;
  SmemStoreOp store;
  OpSet front;                  ///< What the warpgroup whose turn it is computes.
  SmallVector<Value> published; ///< The columns of that which the rest of the loop needs.

private:
  bool isColumn(Value value) {
    return isa<RankedTensorType>(value.getType()) && getElementTypeOrSelf(value).isF32() &&
           tileOf(value).getShape() == ArrayRef<int64_t>{rows(), 1};
  }

  bool followsFromColumns(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != loop.getBody() || llvm::is_contained(published, value))
      return true;
    return isPure(op) && (!isInRegisters(value) || tileOf(value).getShape().back() == 1) &&
           llvm::all_of(op->getOperands(),
                        [&](Value operand) { return followsFromColumns(operand); });
  }

  void addToFront(Operation *op) {
    if (!front.insert(op).second)
      return;
    for (Value operand : op->getOperands())
      if (isInRegisters(operand) && operand.getDefiningOp() &&
          operand.getParentBlock() == loop.getBody())
        addToFront(operand.getDefiningOp());
  }

  DenseMap<Operation *, bool> afterProduct;
};

class Seesaw {
public:
  explicit Seesaw(Division &division)
      : parts(division), loop(division.loop),
        builder(division.store.getLoc(), loop->getParentOfType<RoleOp>()) {
    RoleOp role = loop->getParentOfType<RoleOp>();
    for (int64_t turn : llvm::seq(turns))
      operands.push_back(ChannelOp::create(builder, "turn" + std::to_string(turn + 1),
                                           RoleKind::Consumer, RoleKind::Consumer,
                                           Type(parts.store.getBuffer().getType())));
    handOver = ChannelOp::create(builder, "hand_over", RoleKind::Consumer, RoleKind::Consumer);
    builder.setInsertionPointToStart(role.getBody());
    columns = AllocOp::create(builder, builder.getType<ScratchType>(),
                              std::max<int64_t>(turns * parts.published.size(), 1) * parts.rows() *
                                  sizeof(float));
    columns.setLasting(true);
  }

  /// An odd iteration at the end is the first warpgroup's, in a loop of its own.
  void replaceLoop() {
    builder.setInsertionPoint(loop);
    ScalarBuilder scalars(builder, loop.getLoc());
    Value begin = loop.getLowerBound(), end = scalars.max(loop.getUpperBound(), begin);
    Value paired =
        scalars.add(begin, scalars.mul(scalars.div(scalars.sub(end, begin), turns), turns));
    ValueRange state = loop.getInitArgs();
    for (auto [from, to, count] :
         {std::tuple(begin, paired, turns), std::tuple(paired, end, int64_t{1})})
      state = cast<AnyLoop>(*loop)
                  .createLike(builder, {from, to, scalars.get(count)}, state,
                              [&](ValueRange arguments) { return runTurns(arguments, count); })
                  ->getResults();
    loop->replaceAllUsesWith(state);
    loop.erase();
  }

private:
  SmallVector<Value> runTurns(ValueRange arguments, int64_t count) {
    std::vector<IRMapping> mappings(count);
    for (auto [turn, mapping] : llvm::enumerate(mappings)) {
      mapping.map(loop.getInductionVar(),
                  ScalarBuilder(builder, loop.getLoc()).add(arguments.front(), int64_t(turn)));
      if (turn == 0)
        mapping.map(loop.getRegionIterArgs(), arguments.drop_front());
      runFront(turn, count, mapping, mappings.front());
    }
    SmallVector<Value> state(arguments.drop_front());
    for (auto [turn, mapping] : llvm::enumerate(mappings)) {
      mapping.map(loop.getRegionIterArgs(), state);
      runBack(turn, mapping);
      state = llvm::map_to_vector(loop.getYieldedValues(),
                                  [&](Value v) { return mapping.lookupOrDefault(v); });
    }
    return state;
  }

  Value startOf(int64_t turn, size_t position) {
    return arith::ConstantIntOp::create(
        builder, (turn * parts.published.size() + position) * parts.rows(), 64);
  }

  void readColumns(int64_t turn, IRMapping &mapping) {
    for (auto [position, column] : llvm::enumerate(parts.published))
      mapping.map(column, ReadOp::create(builder, column.getType(), columns,
                                         startOf(turn, position), ArrayRef<int64_t>{1, 0}));
  }

  /// Clones what `op` needs of the body and hasn't got yet, and then `op`.
  void clone(Operation *op, IRMapping &mapping) {
    for (Value operand : op->getOperands())
      if (!mapping.contains(operand) && operand.getDefiningOp() &&
          operand.getParentBlock() == loop.getBody())
        clone(operand.getDefiningOp(), mapping);
    builder.clone(*op, mapping);
  }

  /// Both warpgroups take each slot, and so keep their cursors in step.
  void runFront(int64_t turn, int64_t count, IRMapping &mapping, const IRMapping &first) {
    for (Operation &op : loop.getBody()->without_terminator()) {
      bool isLoaders =
          isa<AcquireOp, CopyOp, CommitOp>(op) || roleKindOf(&op) == RoleKind::Transposer;
      if ((isLoaders || isa<WindowOp>(op)) && !mapping.contains(&op))
        clone(&op, mapping);
      for (Value operand : parts.front.contains(&op) ? ValueRange(op.getOperands()) : ValueRange())
        if (!isInRegisters(operand) && operand != parts.store.getBuffer() &&
            !mapping.contains(operand) && operand.getDefiningOp() &&
            operand.getParentBlock() == loop.getBody())
          clone(operand.getDefiningOp(), mapping);
    }

    auto range =
        WarpRangeOp::create(builder, RoleKind::Consumer, turn * warpsInTurn, warpsInTurn, false);
    builder.createBlock(&range.getRegion());
    IRMapping own = mapping, before = first;
    bool hasColumns = false;
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (!parts.front.contains(&op) || &op == parts.store)
        continue;
      // The second turn starts from the first one's columns, as late as it can.
      for (Value operand : op.getOperands()) {
        if (!parts.isVariable(operand) || own.contains(operand))
          continue;
        if (!std::exchange(hasColumns, true))
          receiveColumns(before);
        own.map(operand, recompute(parts.nextOf(operand), loop.getRegion(), builder, before));
      }
      builder.clone(op, own);
    }
    publish(turn, own, turn + 1 < count && needsColumns());
    builder.setInsertionPointAfter(range);

    for (ReleaseOp release : loop.getOps<ReleaseOp>())
      if (servesOnlyFront(release))
        ReleaseOp::create(builder, release.getChannel(), mapping.lookup(release.getSlot()),
                          ValueRange());
  }

  bool needsColumns() {
    return llvm::any_of(parts.front, [&](Operation *op) {
      return llvm::any_of(op->getOperands(),
                          [&](Value operand) { return parts.isVariable(operand); });
    });
  }

  bool servesOnlyFront(ReleaseOp release) {
    return !release.getReaders().empty() && llvm::all_of(release.getReaders(), [&](Value reader) {
      return parts.front.contains(reader.getDefiningOp());
    });
  }

  void receiveColumns(IRMapping &mapping) {
    Value signal = WaitOp::create(builder, handOver);
    readColumns(0, mapping);
    ReleaseOp::create(builder, handOver, signal, ValueRange());
  }

  void publish(int64_t turn, IRMapping &own, bool signals) {
    Value free = AcquireOp::create(builder, operands[turn]);
    for (auto [position, column] : llvm::enumerate(parts.published))
      WriteOp::create(builder, own.lookup(column), columns, startOf(turn, position),
                      ArrayRef<int64_t>{1, 0});
    own.map(
        parts.store.getBuffer(),
        SlotBufferOp::create(builder, parts.store.getBuffer().getType(), operands[turn], free, 0));
    builder.clone(*parts.store, own);
    CommitOp::create(builder, operands[turn], free);
    if (signals)
      CommitOp::create(builder, handOver, AcquireOp::create(builder, handOver));
  }

  void runBack(int64_t turn, IRMapping &mapping) {
    Value full = WaitOp::create(builder, operands[turn]);
    mapping.map(
        parts.store.getBuffer(),
        SlotBufferOp::create(builder, parts.store.getBuffer().getType(), operands[turn], full, 0));
    readColumns(turn, mapping);
    SmallVector<Value> products;
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (auto release = dyn_cast<ReleaseOp>(op);
          release && roleKindOf(release) == RoleKind::Consumer) {
        auto readers = llvm::filter_to_vector(release.getReaders(),
                                              [&](Value v) { return mapping.contains(v); });
        if (!servesOnlyFront(release))
          ReleaseOp::create(
              builder, release.getChannel(), mapping.lookup(release.getSlot()),
              llvm::map_to_vector(readers, [&](Value v) { return mapping.lookup(v); }));
      } else if (!parts.front.contains(&op) && !mapping.contains(&op) && !isa<AllocOp>(op)) {
        clone(&op, mapping);
      }
      if (isa<MmaOp>(op) && llvm::is_contained(usersOfMemory(parts.store.getBuffer()), &op))
        products.push_back(mapping.lookup(op.getResult(0)));
    }
    ReleaseOp::create(builder, operands[turn], full, products);
    for (Value next : loop.getYieldedValues())
      if (!mapping.contains(next) && next.getDefiningOp() &&
          next.getParentBlock() == loop.getBody())
        clone(next.getDefiningOp(), mapping);
  }

  Division &parts;
  scf::ForOp loop;
  ImplicitLocOpBuilder builder;
  SmallVector<ChannelOp, turns> operands;
  ChannelOp handOver; ///< Tells the second turn that the first one's columns are there.
  AllocOp columns;
};

/// The one computed operand of a loop whose products all have rows for just one warpgroup, or null.
SmemStoreOp sharedOperandOf(scf::ForOp loop, const Target &target) {
  SmallVector<SmemStoreOp> stores = collect<SmemStoreOp>(loop);
  auto isSplit = [&](MmaOp mma) {
    return !mma.getSwapped() && MmaTiling(mma, target).atomGroups() == 1;
  };
  auto isLeftOperand = [&](Operation *user) {
    return user == stores.front() ||
           (isa<MmaOp>(user) && user->getOperand(1) != stores.front().getBuffer());
  };
  bool suits = stores.size() == 1 && stores.front()->getBlock() == loop.getBody() &&
               matchPattern(loop.getStep(), m_One()) &&
               llvm::all_of(collect<MmaOp>(loop), isSplit) &&
               llvm::all_of(stores.front().getBuffer().getUsers(), isLeftOperand) &&
               tileOf(stores.front().getValue()).getDimSize(0) <= target.mma.sixteenBit->rows();
  return suits ? stores.front() : nullptr;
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
CopyOp findOperandForRegisters(Division &division, int64_t bytes, const Target &target) {
  constexpr int64_t mostRegisters = 32;
  for (MmaOp mma : division.loop.getOps<MmaOp>()) {
    CopyOp copy = copyInto(mma.getLhs());
    if (!copy || !division.front.contains(mma) || division.loop->isAncestor(copy) ||
        copy.isIndexed() || fillsPart(copy) || !mma.getLhs().hasOneUse() ||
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

} // namespace

LogicalResult seesaw(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.seesaw;
  RoleOp role = consumerOf(kernel);
  bool isPossible = role.getWarpgroups() == turns &&
                    context.target.mma.issuer == RoleKind::Consumer &&
                    !context.knobs.specialize.isPinnedOff() && context.knobs.stages.pin != 1;
  for (scf::ForOp loop : isPossible ? collect<scf::ForOp>(role) : SmallVector<scf::ForOp>()) {
    SmemStoreOp operand = sharedOperandOf(loop, context.target);
    if (!operand)
      continue;
    Division division(loop, operand);
    StringRef obstacle = division.obstacle();
    int64_t spare = spareBytes(kernel, operand, context.target);
    CopyOp displaced =
        spare < 0 ? findOperandForRegisters(division, -spare, context.target) : nullptr;
    if (obstacle.empty() && spare < 0 && !displaced)
      obstacle = "shared memory doesn't hold two iterations' tiles; choose smaller ones";
    if (knob.isPinnedOff() || context.knobs.overlap.isPinnedOff() || !obstacle.empty())
      return reportMissed(knob, loop.getLoc(), obstacle.empty() ? "'overlap' is off" : obstacle);

    remark(loop.getLoc(), "seesaw.on",
           "the warpgroups take turns at the left operand, and each sums its half");
    if (displaced)
      loadIntoRegisters(displaced);
    Seesaw(division).replaceLoop();
    eraseDeadOps(kernel);
    return success();
  }
  if (!knob.isPinnedOn())
    return success();
  return reportMissed(
      knob, kernel.getLoc(),
      "no loop has two warpgroups split a sum by columns, with a computed left operand");
}

} // namespace raddle
