// Goes through a role's ops, and lowers control flow.
#include "compiler/lowering/core/op_lowerings.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// How many of a tile's values share a word as they cross control flow.
int64_t packingOf(Value source) {
  Type element = getElementTypeOrSelf(source);
  if (!isa<RankedTensorType>(source.getType()) || element.isInteger(1) || bytesOf(element) > 2)
    return 1;
  int64_t perWord = 4 / bytesOf(element);
  return layoutOf(source).valueCount() % perWord == 0 ? perWord : 1;
}

int64_t registerCount(Value source) {
  return isInRegisters(source) ? layoutOf(source).valueCount() : 1;
}

int64_t flatCount(Value source) { return registerCount(source) / packingOf(source); }

bool isInteger64(Value source) { return getElementTypeOrSelf(source).isInteger(64); }

/// Faults by a store to address 0. Any `trap` stops ptxas using uniform registers in loops.
void faultUnless(Emitter &emit, Value condition) {
  emit.ptx("@!$0 st.global.u8 [$1], 0;", {}, {condition, emit.i64(0)});
}

} // namespace

void Lowering::lowerBlock(Block &block) {
  for (Operation &op : block)
    if (!op.hasTrait<OpTrait::IsTerminator>())
      lowerOp(&op);
}

void Lowering::lowerOp(Operation *op) {
  // Line tables take one place: the innermost, for code that was inlined.
  if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
    emit.setLoc(place);
  if (leaveToHost(op) || lowerTargetOp(op) || lowerProbe(*this, op))
    return;
  Type i32 = emit.getI32Type();
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](AnyLoop loop) {
        idleScalars.parkAround(emit, loop, role.lane, [&] { lowerLoop(loop); });
      })
      .Case([&](scf::IfOp branch) { lowerIf(branch); })
      .Case([&](CtaIdOp id) { set(id, {emit.make<NVVM::BlockIdXOp>(i32)}); })
      .Case([&](CtaCountOp count) { set(count, {emit.make<NVVM::GridDimXOp>(i32)}); })
      .Case([&](ReplicaOp replica) { set(replica, {role.replica}); })
      .Case([&](InWarpgroupOp in) {
        set(in, {role.warp / (warpgroupSize / warpSize) == static_cast<int64_t>(in.getPosition())});
      })
      .Case([&](TransposeOp transpose) { set(transpose, get(transpose.getSource())); })
      .Case([&](WarpRangeOp range) { lowerWarpRange(range); })
      .Case([&](EachRingOp each) { lowerEachRing(each); })
      .Case<tile::CastOp, arith::UIToFPOp>([&](auto cast) { lowerCast(op->getOperand(0), cast); })
      .Case([&](cf::AssertOp check) { faultUnless(emit, scalar(check.getArg())); })
      .Case([&](AwaitPredecessorOp) { emit.ptx("griddepcontrol.wait;", {}, {}); })
      .Case([](WindowOp) {})
      .Case([&](tile::ContinuesOp test) { set(test, get(test.getCondition())); })
      .Case<SendOp, ReceiveOp>([&](auto known) { mailboxes.lower(known); })
      .Case([&](TicketsOp source) { tickets.start(source); })
      .Case<arith::ConstantOp, tile::BroadcastOp, tile::IotaOp, tile::DivOp, tile::ModOp,
            tile::ShlOp, tile::ShrOp, tile::BitcastOp, tile::RandomOp, tile::ShuffleOp,
            tile::ExtractOp, FetchOp, MaskOp, RampOp, WarpAllOp, FindOp, CountOp, ReinterpretOp,
            ExchangeOp, PartialReduceOp, ScaledExpOp, LoadOp, StoreOp, GatherOp, ScatterOp,
            StagedStoreOp, StorePartOp, AllocOp, SmemStoreOp, WriteOp, ReadOp, AcquireOp, CopyOp,
            SmemTransposeOp, PrefetchOp, CommitOp, PollOp, WaitOp, SkipOp, SlotBufferOp, ReleaseOp,
            SmemLoadOp, SyncOp, PingpongWaitOp, PingpongArriveOp, OrderOp>(
          [&](auto known) { lower(*this, known); })
      .Default([&](Operation *) {
        if (intersectMasks(*this, op) || divideByRepeated(*this, op) ||
            rescaleAccumulator(*this, op) || subtractZeroPoints(*this, op) ||
            lowerElementwise(*this, op))
          return;
        emitError(op->getLoc()) << "'" << op->getName() << "' can't be compiled for "
                                << target.name;
        hasFailed = true;
        for (Value result : op->getResults())
          set(result, Registers(registerCount(result), emit.zero(registerType(result))));
      });
  if (auto reinterpret = dyn_cast<ReinterpretOp>(op);
      reinterpret && packingOf(reinterpret) == 4 &&
      !tile::isPacked(getElementTypeOrSelf(reinterpret)))
    packNow(reinterpret);
}

/// ptxas lets conversions write the parts of one register only if the same basic block packs them.
void Lowering::packNow(Value source) {
  if (packingOf(source) > 1)
    set(source, Registers(emit.unpack(emit.pack(get(source)), registerType(source))));
}

void Lowering::lowerCast(Value source, Value result) {
  if (auto op = result.getDefiningOp<tile::CastOp>())
    if (std::optional<Registers> decoded = decode(*this, op))
      return set(result, *decoded);
  set(result, castElements(emit, get(source), getElementTypeOrSelf(source),
                           getElementTypeOrSelf(result), registerType(result)));
  // Bytes that are about to be reordered are packed after that. ptxas 13.0 crashes if a converted
  // pair is packed into two different words.
  if (packingOf(result) == 2 || !result.hasOneUse() || !isa<ReinterpretOp>(*result.user_begin()))
    packNow(result);
}

SmallVector<Value> Lowering::flatten(ValueRange sources, ValueRange targets) {
  SmallVector<Value> flat;
  for (auto [source, target] : llvm::zip(sources, targets)) {
    Registers registers = get(source);
    if (packingOf(source) > 1)
      llvm::append_range(flat, emit.pack(registers));
    else
      for (Value value : registers)
        flat.push_back(isInteger64(source) ? emit.resize(value, registerType(target)) : value);
  }
  return flat;
}

void Lowering::unflatten(ValueRange sources, ValueRange flat) {
  for (Value source : sources) {
    Registers registers(flat.take_front(flatCount(source)));
    flat = flat.drop_front(registers.size());
    set(source, packingOf(source) > 1 ? Registers(emit.unpack(registers, registerType(source)))
                                      : registers);
  }
}

void Lowering::lowerWarpRange(WarpRangeOp range) {
  Role whole = role;
  int64_t first = range.getFirstWarp(), warps = range.getWarps();
  emit.when(emit.both(role.warp >= first, role.warp < first + warps), [&] {
    role.ring = role.warp = whole.warp - first;
    role.thread = whole.thread - first * warpSize;
    role.isOneThread = range.getElected();
    emit.when(role.isOneThread ? electLane(emit) : Value(), [&] { lowerBlock(*range.getBody()); });
  });
  role = whole;
}

void Lowering::lowerEachRing(EachRingOp op) {
  // The cursors of all rings are equal, so each pass starts from the same ones.
  SmallVector<std::pair<Value, Int>> places;
  for (Value variable : cursors.variables())
    places.emplace_back(variable, emit.read(variable));
  for (int64_t ring : llvm::seq<int64_t>(op.getRings())) {
    for (auto [variable, place] : places)
      emit.write(variable, place);
    role.ring = emit.i32(ring);
    lowerBlock(*op.getBody());
  }
}

void Lowering::lowerLoop(AnyLoop loop) {
  Int begin = integer(loop.getLowerBound()), step = integer(loop.getStep());
  Int end = integer(loop.getUpperBound());
  bool isNarrow = ranges.within(loop.getLowerBound(), 0, INT32_MAX) &&
                  ranges.within(loop.getStep(), 1, INT32_MAX) &&
                  ranges.greatest(loop.getUpperBound()) <= INT32_MAX;
  auto work = dyn_cast<WorkLoopOp>(loop.getOperation());
  bool isTicketed = work && work.getTicketed();
  if (isTicketed) {
    begin = tickets.current();
    isNarrow = begin.value.getType().isInteger(32);
  }
  if (isNarrow && ranges.least(loop.getUpperBound()) < 0)
    end = max(end, end.like(0));
  auto sized = [&](Int bound) { return isNarrow ? bound.i32() : bound.i64(); };
  auto advance = [&](Int index) {
    if (Value goesOn = tile::continuationOf(loop))
      return emit.wrap(
          emit.select(scalar(goesOn), emit.make<LLVM::AddOp>(index, sized(step)), sized(end)));
    return isTicketed ? tickets.advance(work.getDraws())
                      : emit.wrap(emit.make<LLVM::AddOp>(index, sized(step)));
  };
  auto body = [&](Int index, ValueRange state) {
    if (role.op.getKind() != RoleKind::Consumer)
      emit.keepRolled();
    set(loop.getInductionVar(), {index});
    unflatten(loop.getRegionIterArgs(), state);
    lowerBlock(*loop.getBody());
    return flatten(loop.getYieldedValues(), loop->getResults());
  };
  // ptxas serializes MMAs whose accumulators meet in flight anywhere but at the head of a loop.
  auto leave = [&](MutableArrayRef<Value> state) {
    for (Value result : loop->getResults()) {
      if (isa<PendingType>(result.getType()))
        finishMmas(state.take_front(flatCount(result)));
      state = state.drop_front(flatCount(result));
    }
  };
  startLoop(loop);
  unflatten(loop->getResults(),
            emit.loop(sized(begin), sized(end), advance,
                      flatten(loop.getInits(), loop->getResults()), body, leave));
  finishLoop(loop);
}

void Lowering::lowerIf(scf::IfOp branch) {
  llvm::SaveAndRestore inTurn(role.isInTurn, role.isInTurn || isTurn(branch));
  auto side = [&](Block *block) {
    if (!block)
      return SmallVector<Value>();
    lowerBlock(*block);
    return flatten(block->getTerminator()->getOperands(), branch.getResults());
  };
  unflatten(branch.getResults(),
            emit.choose(
                scalar(branch.getCondition()), [&] { return side(branch.thenBlock()); },
                [&] { return side(branch.elseBlock()); }));
}

} // namespace raddle::lowering
