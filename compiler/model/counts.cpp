#include "compiler/model/counts.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/workload.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
namespace {

using runtime::Expr;
using enum Expr::Op;

/// The size that the kernel clamps a loaded integer to, or null.
Value clampOf(Value loaded) {
  constexpr size_t mostVisited = 32;
  llvm::SetVector<Value> reached;
  reached.insert(loaded);
  for (size_t next = 0; next < std::min(reached.size(), mostVisited); ++next) {
    for (OpOperand &use : reached[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<arith::MinSIOp>(user))
        if (Value other = user->getOperand(1 - use.getOperandNumber());
            toHostExpr(other) && !other.getDefiningOp<arith::ConstantOp>())
          return other;
      if (isa<scf::YieldOp>(user))
        reached.insert(user->getParentOp()->getResult(use.getOperandNumber()));
      else if (user->getNumResults() == 1 && user->getResult(0).getType().isSignlessInteger())
        reached.insert(user->getResult(0));
    }
  }
  return nullptr;
}

} // namespace

Symbol Counts::of(Value integer) {
  Expr value = exprOf(integer);
  if (value.op == Integer)
    return std::max<double>(static_cast<double>(value.integer), 0);
  return {formula, Expr::apply(ToReal, {Expr::apply(Max, {value, Expr::constant(0)})})};
}

Symbol Counts::itemsOf(Value count) {
  auto tiles = count.getDefiningOp<tile::DivOp>();
  std::optional<int64_t> length = tiles ? getConstantIntValue(tiles.getRhs()) : std::nullopt;
  if (length < 2 || llvm::none_of(Slice(count).ops(), llvm::IsaPred<sched::LoadOp>))
    return of(count);
  // The dividend is already rounded up by a tile.
  Symbol mean = of(tiles.getLhs()) / static_cast<double>(*length) - 0.5;
  return min(of(count), 1) * max(mean, 1);
}

Symbol Counts::extentOf(Value tensor, int64_t axis) { return of(declaredExtentsOf(tensor)[axis]); }

Expr Counts::exprOf(Value integer) {
  if (auto found = known.find(integer); found != known.end())
    return found->second;
  Expr value = formula.add(derive(integer));
  return known[integer] = value;
}

Expr Counts::derive(Value integer) {
  auto along = [&](Value count, int64_t share) {
    Expr last = Expr::apply(Sub, {exprOf(count), Expr::constant(1)});
    return Expr::apply(Div, {Expr::apply(Add, {Expr::apply(Mul, {last, Expr::constant(share)}),
                                               Expr::constant(3)}),
                             Expr::constant(6)});
  };
  Operation *op = integer.getDefiningOp();
  if (auto argument = dyn_cast<BlockArgument>(integer)) {
    Operation *owner = argument.getOwner()->getParentOp();
    if (auto level = dyn_cast<tile::ParallelOp>(owner))
      return along(level.getCounts()[argument.getArgNumber()], sixths);
    if (auto loop = dyn_cast<scf::ForOp>(owner))
      return argument == loop.getInductionVar() ? along(loop.getUpperBound(), 3)
                                                : exprOf(loop.getTiedLoopInit(argument)->get());
  }
  if (auto branch = dyn_cast_if_present<scf::IfOp>(op)) {
    unsigned position = cast<OpResult>(integer).getResultNumber();
    return Expr::apply(Select, {exprOf(branch.getCondition()),
                                exprOf(branch.thenYield().getOperand(position)),
                                exprOf(branch.elseYield().getOperand(position))});
  }
  if (isa_and_present<tile::FreezeOp>(op))
    return exprOf(op->getOperand(0));
  // A search is taken to find every iteration worth running.
  if (isa_and_present<sched::CountOp>(op))
    return Expr::apply(Sub, {exprOf(op->getOperand(1)), exprOf(op->getOperand(0))});
  if (auto load = dyn_cast_if_present<sched::LoadOp>(op);
      load && integer.getType().isInteger() && !integer.getType().isInteger(1))
    return guessLoaded(load.getWindowOp(), integer);
  if (std::optional<Expr> own = toHostExpr(integer, [&](Value operand) { return exprOf(operand); }))
    return *own;
  return integer.getType().isFloat()
             ? Expr{.op = Real, .real = 1}
             : Expr::constant(integer.getType().isInteger(1) ? 1 : guessedInteger);
}

/// A list that is read in one place holds lengths, which are taken to be the greatest. One that is
/// read in several holds the ends of equal groups.
Expr Counts::guessLoaded(sched::WindowOp window, Value loaded) {
  llvm::SmallDenseSet<Value> places;
  Value limit;
  for (Operation *user : window.getTensor().getUsers()) {
    if (auto other = dyn_cast<sched::WindowOp>(user); other && !other.getOffsets().empty()) {
      places.insert(other.getOffsets().back());
      for (Operation *load : other->getUsers())
        if (!limit && load->getNumResults() == 1)
          limit = clampOf(load->getResult(0));
    }
  }
  if (Value own = clampOf(loaded))
    limit = own;
  if (places.size() < 2)
    return limit ? exprOf(limit) : Expr::constant(guessedInteger);
  Expr groups = Expr::apply(Add, {exprOf(window.getOffsets().back()), Expr::constant(1)});
  if (!limit)
    return Expr::apply(Mul, {groups, Expr::constant(guessedInteger)});
  return Expr::apply(Div, {Expr::apply(Mul, {groups, exprOf(limit)}),
                           exprOf(declaredExtentsOf(window.getTensor()).back())});
}

} // namespace raddle
