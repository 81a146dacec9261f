#include "compiler/model/resources.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "dialects/sched/ops.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Ops whose results are other names for their operands' registers.
bool isAlias(Operation *op) {
  return isa_and_present<ReinterpretOp, tile::BroadcastOp, tile::PermuteOp>(op) ||
         (isa_and_present<tile::ReshapeOp>(op) &&
          op->getOperand(0).getDefiningOp<tile::BroadcastOp>());
}

/// Whether a thread has so few distinct values of a tile that it takes their reciprocals first.
bool isRepeated(Value tile, size_t leastRepeats) {
  auto reinterpret = tile.getDefiningOp<ReinterpretOp>();
  if (!reinterpret)
    return isa_and_present<tile::BroadcastOp>(tile.getDefiningOp());
  ArrayRef<int32_t> picks = reinterpret.getPicks();
  return llvm::SmallDenseSet<int32_t>(picks.begin(), picks.end()).size() * leastRepeats <=
         picks.size();
}

/// Whether a tile is a dot's operand that is only picked from memory, reshaped or masked.
bool isLoadedOperand(Value tile) {
  Value source = tile;
  if (auto select = source.getDefiningOp<arith::SelectOp>())
    source = select.getTrueValue();
  if (auto reshape = source.getDefiningOp<tile::ReshapeOp>())
    source = reshape.getSource();
  return isa_and_present<LoadOp, GatherOp>(source.getDefiningOp()) &&
         isOnlyMultiplied(tile, /*orMasked=*/true);
}

/// Whether a tile is of the integers that indices and masks are made of, rather than of data.
bool isIndexLike(Value tile) {
  Type element = tileOf(tile).getElementType();
  return element.isInteger(1) || (element.isInteger(64) && !tile.getDefiningOp<tile::ShuffleOp>());
}

/// Whether an op goes on with a run that takes a thread's values one by one. A sine branches on its
/// argument's size, and ptxas interleaves nothing across a branch.
bool continuesRun(Operation *op) {
  auto isByValue = [](Operation *each) {
    if (auto reduce = dyn_cast_if_present<PartialReduceOp>(each))
      return !reduce.getAcrossLanes();
    return each && (isAlias(each) || each->hasTrait<OpTrait::Elementwise>()) &&
           !isa<math::SinOp, math::CosOp>(each);
  };
  return isByValue(op) && isByValue(op->getPrevNode());
}

class RegisterCounter {
public:
  RegisterCounter(int64_t threads, bool fuses) : threads(threads), fuses(fuses) {}

  int64_t peakOf(Block &block) {
    llvm::SetVector<Value> live;
    walk(block, live);
    return peak;
  }

private:
  /// Walks `block` backward from the values that are `live` after it, to those live before it.
  void walk(Block &block, llvm::SetVector<Value> &live) {
    for (Operation &op : llvm::reverse(block)) {
      for (Value result : op.getResults())
        live.remove(result);
      walkRegions(op, live);
      markOperands(op, live);
      if (fuses && continuesRun(&op))
        continue;
      peak = std::max(
          peak, llvm::sum_of(llvm::map_range(live, [&](Value v) { return of(v); }), int64_t{0}));
    }
    for (Value argument : block.getArguments())
      live.remove(argument);
  }

  void walkRegions(Operation &op, llvm::SetVector<Value> &live) {
    llvm::SetVector<Value> after = live;
    for (Region &region : op.getRegions()) {
      if (region.empty())
        continue;
      llvm::SetVector<Value> inside = after;
      // What a loop body uses from outside stays live for the next iteration.
      if (isa<AnyLoop>(op))
        region.walk([&](Operation *nested) {
          for (Value operand : nested->getOperands())
            if (!region.isAncestor(operand.getParentRegion()))
              mark(operand, inside);
        });
      walk(region.front(), inside);
      live.insert_range(inside);
    }
  }

  void markOperands(Operation &op, llvm::SetVector<Value> &live) {
    auto await = dyn_cast<AwaitOp>(op);
    if (isa<ReleaseOp>(op) || (await && await->use_empty()))
      return;
    if (auto mma = await ? await.getPending().getDefiningOp<MmaOp>() : nullptr)
      mark(mma.getLhs(), live);
    for (Value operand : op.getOperands())
      mark(operand, live);
  }

  void mark(Value value, llvm::SetVector<Value> &live) {
    if (!isAlias(value.getDefiningOp()) && !isWidenedOnDemand(value)) {
      if (of(value) > 0)
        live.insert(value);
      return;
    }
    for (Value source : value.getDefiningOp()->getOperands())
      mark(source, live);
  }

  int64_t of(Value value) const {
    RankedTensorType tile = tileOf(value);
    Operation *op = value.getDefiningOp();
    if (!tile || isa<BufferType, ColumnsType>(value.getType()) || isMadeOnDemand(value))
      return 0;
    // Indices and masks are computed where they are used, and a dot's loads stay in shared memory.
    if (op &&
        (isa<LoadOp>(op) ? isOnlyMultiplied(value) : isIndexLike(value) || isLoadedOperand(value)))
      return 0;
    int64_t values = tile.getEncoding() ? layoutOf(value).valueCount()
                                        : llvm::divideCeilSigned(tile.getNumElements(), threads);
    Type element = tile.getElementType();
    return llvm::divideCeilSigned(values * bytesOf(element), tile::isPacked(element) ? 8 : 4);
  }

  int64_t threads;
  bool fuses;
  int64_t peak = 0;
};

bool isMadeOnDemandWithin(Value tile, int steps) {
  Operation *op = tile.getDefiningOp();
  if (isa_and_present<arith::ConstantOp, RampOp, MaskOp>(op) ||
      (isa_and_present<tile::BroadcastOp>(op) && !tileOf(op->getOperand(0))))
    return true;
  if (steps == 0 || !op || !isPure(op) || op->getNumRegions() > 0 || !tile.hasOneUse() ||
      tile.user_begin()->getBlock() != op->getBlock() || isa<MmaOp>(*tile.user_begin()))
    return false;
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return operand.getType().isIntOrFloat() || isMadeOnDemandWithin(operand, steps - 1);
  });
}

/// For one element. Shifts, masks and permutes run at half the rate of other instructions.
int64_t cyclesToCast(Type from, Type to) {
  if (isa<Float4E2M1FNType>(from))
    return 4;
  if (from.isInteger(8) && isa<FloatType>(to))
    return to.isF16() ? 2 : 4;
  return tile::isPacked(from) ? 2 : 1;
}

} // namespace

bool isMadeOnDemand(Value tile) {
  constexpr int longestChain = 16; // Each tile of a chain is asked about, and walks it again.
  return isMadeOnDemandWithin(tile, longestChain);
}

bool isWidenedOnDemand(Value tile) {
  auto cast = tile.getDefiningOp<tile::CastOp>();
  OpOperand *use = cast && tileOf(tile) ? soleUse(tile) : nullptr;
  return use && use->getOwner()->hasTrait<OpTrait::Elementwise>() &&
         bytesOf(getElementTypeOrSelf(cast.getSource())) < bytesOf(getElementTypeOrSelf(tile));
}

int64_t peakRegisters(Block &block, int64_t threads) {
  return RegisterCounter(threads, /*fuses=*/false).peakOf(block);
}

int64_t peakRegistersFused(Block &block, int64_t threads) {
  return RegisterCounter(threads, /*fuses=*/true).peakOf(block);
}

Cycles cyclesOf(Operation *op, const Target &target) {
  if (auto mma = dyn_cast<MmaOp>(op)) {
    RankedTensorType lhs = tileOf(mma.getLhs());
    int64_t products = layoutOf(mma).valueCount() * warpgroupSize * lhs.getDimSize(1);
    return {.tensor = products / target.mmaAtom(lhs.getElementType())->productsPerCycle};
  }
  if (auto mma = dyn_cast<TmemMmaOp>(op)) {
    RankedTensorType lhs = tileOf(mma.getLhs());
    Type element = lhs.getElementType();
    int64_t products = llvm::alignTo(lhs.getDimSize(0), bandRows) * mma.getColumns() *
                       lhs.getDimSize(1) / op->getParentOfType<RoleOp>().getWarpgroups();
    return {.tensor = products / target.mmaAtom(element)->productsPerCycle};
  }
  if (op->getNumRegions() > 0)
    return {};
  if (auto exchange = dyn_cast<ExchangeOp>(op))
    return {.alu = exchange.getProgram().getValue().cycles()};
  // The parts of a store are charged where it was deferred.
  if (isAlias(op) || op->hasTrait<OpTrait::IsTerminator>() ||
      isa<arith::ConstantOp, AwaitOp, OrderOp, StorePartOp>(op))
    return {};
  if (OpOperand *use = isa<arith::MulFOp>(op) ? soleUse(op->getResult(0)) : nullptr;
      use && fusedOperandOf(use->getOwner()) == use)
    return {};
  int64_t values = 0;
  for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (isa<RankedTensorType>(type))
      values = std::max(values, layoutOf(type).valueCount());
  constexpr int64_t perRandomRound = 4;
  if (isa<tile::RandomOp>(op))
    return {.alu = values * tile::RandomOp::rounds * perRandomRound};
  if (auto load = dyn_cast<SmemLoadOp>(op); load && tile::isPacked(getElementTypeOrSelf(load)))
    return {.alu = values / runLength(load.getType(), load.getBuffer().getType().getLayout())};
  if (isa<tile::CastOp>(op) && values > 0)
    return {.alu = values * cyclesToCast(getElementTypeOrSelf(op->getOperand(0)),
                                         getElementTypeOrSelf(op->getResult(0)))};
  if (auto division = dyn_cast<arith::DivFOp>(op);
      division && isRelaxed(division) &&
      isRepeated(division.getRhs(), target.heuristics.leastRepeats))
    return {.alu = values};
  bool special = isa<ScaledExpOp, arith::DivFOp>(op) ||
                 (isa<math::MathDialect>(op->getDialect()) && !isa<math::AbsFOp, math::FmaOp>(op));
  if (special)
    return {.alu = 2 * values, .sfu = values * target.cyclesPerSpecialFunction};
  return {.alu = values};
}

Cycles cyclesOf(Block &block, const Target &target) {
  Cycles total;
  block.walk([&](Operation *op) {
    Cycles cycles = cyclesOf(op, target);
    total = {total.tensor + cycles.tensor, total.alu + cycles.alu, total.sfu + cycles.sfu};
  });
  return total;
}

} // namespace raddle
