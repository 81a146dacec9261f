// A mask that comes from data, such as each token's document, keeps most tiles whole. Whether it
// does takes a warp few instructions to tell, and it can tell while the product is still running.
// The comparisons and selections of each element then sit behind a branch. So does the read of a
// vector that only the mask needs: the vote reads it apart, each element in just one lane.
//
//     s = where(doc[i] == doc[j], x, -inf)   →   whole = sched.warp_all doc[i] == doc[j]
//                                                s = whole ? x : where(doc[i] == doc[j], x, -inf)

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/resources.h"
#include "compiler/passes/passes.h"

#include <numeric>

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// Whether any op of `block` that `value` needs is one of `Ops`.
template <typename... Ops>
bool needsIn(Block &block, Value value) {
  return llvm::any_of(sourcesIn(block, value.getDefiningOp()), llvm::IsaPred<Ops...>);
}

/// Whether a tile repeats a row, a column or a scalar.
bool isRepeated(Value tile) {
  auto reinterpret = tile.getDefiningOp<ReinterpretOp>();
  if (!reinterpret)
    return isa_and_present<tile::BroadcastOp, arith::ConstantOp>(tile.getDefiningOp());
  return tileOf(reinterpret.getSources().front()).getNumElements() < tileOf(tile).getNumElements();
}

/// Whether the extremes of a thread's few distinct values can show that `condition` is all true.
bool isQuickToTest(Value condition) {
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return condition.getDefiningOp<ReinterpretOp>() && isRepeated(condition);
  return comparison.getPredicate() != arith::CmpIPredicate::ne &&
         getElementTypeOrSelf(comparison.getLhs()).getIntOrFloatBitWidth() >= 32 &&
         llvm::all_of(comparison->getOperands(), isRepeated);
}

void collectConjuncts(Value condition, SmallVectorImpl<Value> &conjuncts) {
  auto both = condition.getDefiningOp<arith::AndIOp>();
  if (!both || !conjoinedMasks(condition).empty())
    return conjuncts.push_back(condition);
  for (Value part : both->getOperands())
    collectConjuncts(part, conjuncts);
}

DenseElementsAttr splatOf(Value tile) {
  SplatElementsAttr constant;
  return matchPattern(tile, m_Constant(&constant)) ? constant : nullptr;
}

/// Whether `op` repeats its first operand, converts it, or compares it with a constant.
bool followsFromOneTile(Operation *op) {
  if (isa_and_present<arith::CmpIOp, arith::CmpFOp>(op))
    return static_cast<bool>(splatOf(op->getOperand(1)));
  return isa_and_present<ReinterpretOp, tile::CastOp>(op) && op->getNumOperands() == 1;
}

/// A vector that is read from shared memory only to be repeated in a mask, and the ops that do so.
/// Every lane reads many of its elements, whereas a vote needs each in just one lane.
class MaskVector {
public:
  /// Empty if `tile` is anything else.
  explicit MaskVector(Value tile) {
    Block *block = tile.getParentBlock();
    while (followsFromOneTile(tile.getDefiningOp()) && tile.hasOneUse())
      tile = ops.emplace_back(tile.getDefiningOp())->getOperand(0);
    load = tile.getDefiningOp<SmemLoadOp>();
    if (!load || !tile.hasOneUse() || load->getBlock() != block || tileOf(tile).getRank() != 1 ||
        !load.getBuffer().getDefiningOp<SlotBufferOp>() ||
        tileOf(tile).getNumElements() % warpSize != 0 ||
        layoutOf(tile).valueCount() <= tileOf(tile).getNumElements() / warpSize)
      load = nullptr;
  }
  explicit operator bool() const { return load != nullptr; }

  /// Reads the vector again, spread over each warp's lanes.
  Value readAcrossLanes(ImplicitLocOpBuilder &builder) {
    RankedTensorType vector = load.getType();
    int64_t share = vector.getNumElements() / warpSize, run = std::gcd(share, int64_t{4});
    auto layout = RegisterLayout::fromDigits(
        1, {{warpSize, 0, run}, {layoutOf(load).threadCount() / warpSize}},
        {{run, 0, 1}, {share / run, 0, run * warpSize}});
    Value spread = SmemLoadOp::create(builder, withLayout(vector, layout), load.getBuffer());
    for (Operation *op : llvm::reverse(ops)) {
      if (isa<ReinterpretOp>(op))
        continue;
      IRMapping mapping;
      mapping.map(op->getOperand(0), spread);
      auto typeFor = [&](Value tile) { return tileOf(spread).clone(getElementTypeOrSelf(tile)); };
      for (Value constant : op->getOperands().drop_front())
        mapping.map(constant, arith::ConstantOp::create(
                                  builder, splatOf(constant).resizeSplat(typeFor(constant))));
      Type type = typeFor(op->getResult(0));
      spread = builder.clone(*op, mapping)->getResult(0);
      spread.setType(type);
    }
    return spread;
  }

  /// Leaves the first read to `user`, in a side of `branch`.
  void sinkTo(Operation *user, scf::IfOp branch) {
    load->moveBefore(user);
    for (Operation *op : llvm::reverse(ops))
      op->moveBefore(user);
    Value slot = load.getBuffer().getDefiningOp<SlotBufferOp>().getSlot();
    for (Operation *release : llvm::make_filter_range(slot.getUsers(), llvm::IsaPred<ReleaseOp>))
      if (release->isBeforeInBlock(branch))
        release->moveAfter(branch);
  }

private:
  SmemLoadOp load;
  SmallVector<Operation *> ops; ///< From the mask back to the load.
};

Value warpAll(ImplicitLocOpBuilder &builder, Value condition) {
  return WarpAllOp::create(builder, builder.getI1Type(), condition);
}

/// Whether `comparison` holds throughout the warp, with the `spread` values as its operand `side`.
Value holdsForAll(ImplicitLocOpBuilder &builder, arith::CmpIOp comparison, unsigned side,
                  Value spread) {
  using enum arith::CmpIPredicate;
  assert(comparison.getPredicate() != ne && "the extremes can't show that all values differ");
  auto holdsAt = [&](tile::ReduceKind kind) {
    Value extreme = PartialReduceOp::create(builder, spread, 0, kind, true);
    Operation *copy = comparison->clone();
    copy->setOperand(
        side, ReinterpretOp::create(builder, comparison.getLhs().getType(), extreme,
                                    SmallVector<int32_t>(layoutOf(comparison).valueCount())));
    return warpAll(builder, builder.insert(copy)->getResult(0));
  };
  if (comparison.getPredicate() == eq) {
    Value atLeast = holdsAt(tile::ReduceKind::Min);
    return arith::AndIOp::create(builder, atLeast, holdsAt(tile::ReduceKind::Max));
  }
  bool ascends = comparison.getPredicate() == slt || comparison.getPredicate() == sle;
  return holdsAt(ascends == (side == 0) ? tile::ReduceKind::Max : tile::ReduceKind::Min);
}

/// Whether `conjunct` reaches nothing but the condition of `select`.
bool servesOnly(Value conjunct, arith::SelectOp select) {
  if (!conjunct.hasOneUse())
    return false;
  Operation *user = *conjunct.user_begin();
  return user == select || (isa<arith::AndIOp>(user) && servesOnly(user->getResult(0), select));
}

/// `condition ? kept : hidden`, behind a vote, where `original` selects between those two.
Value selectUnlessWhole(ImplicitLocOpBuilder &builder, Value condition, Value kept,
                        arith::SelectOp original) {
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  unsigned side = comparison && MaskVector(comparison.getRhs());
  MaskVector vector(comparison ? comparison->getOperand(side) : condition);
  bool spreads = vector && servesOnly(condition, original);
  Value isWhole = !spreads ? warpAll(builder, condition)
                  : comparison
                      ? holdsForAll(builder, comparison, side, vector.readAcrossLanes(builder))
                      : warpAll(builder, vector.readAcrossLanes(builder));

  auto branch = scf::IfOp::create(builder, kept.getType(), isWhole, true);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, kept);
  builder.setInsertionPointToStart(branch.elseBlock());
  auto select = arith::SelectOp::create(builder, condition, kept, original.getFalseValue());
  scf::YieldOp::create(builder, select.getResult());
  if (spreads) {
    vector.sinkTo(select, branch);
    if (comparison)
      comparison->moveBefore(select);
  }
  return branch.getResult(0);
}

void guard(arith::SelectOp select) {
  Block &body = *select->getBlock();
  SmallVector<Value> conjuncts;
  collectConjuncts(select.getCondition(), conjuncts);
  auto isGuarded = [&](Value condition) {
    return isQuickToTest(condition) && needsIn<LoadOp, GatherOp, SmemLoadOp>(body, condition) &&
           !needsIn<AwaitOp, TmemLoadOp>(body, condition);
  };
  if (llvm::none_of(conjuncts, isGuarded))
    return;

  remark(select.getLoc(), "split_masks.by_vote",
         "a warp whose part is wholly visible skips the mask");
  ImplicitLocOpBuilder builder(select.getLoc(), select);
  Value kept = select.getTrueValue(), others;
  for (Value condition : conjuncts) {
    if (isGuarded(condition))
      kept = selectUnlessWhole(builder, condition, kept, select);
    else
      others = others ? arith::AndIOp::create(builder, others, condition) : condition;
  }
  if (others)
    kept = arith::SelectOp::create(builder, others, kept, select.getFalseValue());
  select.replaceAllUsesWith(kept);
}

} // namespace

LogicalResult guardDataMasks(tile::KernelOp kernel, const PassContext &context) {
  if (context.knobs.splitMasks.isPinnedOff())
    return success();
  for (arith::SelectOp select : collect<arith::SelectOp>(consumerOf(kernel)))
    if ((isa<scf::ForOp>(select->getParentOp()) || isTurn(select->getParentOp())) &&
        tileOf(select.getCondition()) && getElementTypeOrSelf(select).isF32() &&
        cyclesOf(select, context.target).vector() >= context.target.heuristics.substantialCycles &&
        needsIn<AwaitOp, TmemLoadOp>(*select->getBlock(), select.getTrueValue()))
      guard(select);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
