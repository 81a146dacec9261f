#include "compiler/analysis/ranges.h"

#include "dialects/sched/ops.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle {
namespace {

/// Whether every launch has `condition` true.
bool isRequired(Value condition) {
  return llvm::any_of(condition.getUsers(), [](Operation *user) {
    return isa<tile::RequireOp>(user) ||
           (isa<arith::AndIOp>(user) && isRequired(user->getResult(0)));
  });
}

bool provesPositive(arith::CmpFOp comparison, Value scalar) {
  using enum arith::CmpFPredicate;
  bool onLeft = comparison.getLhs() == scalar;
  bool strict = comparison.getPredicate() == (onLeft ? OGT : OLT);
  bool loose = comparison.getPredicate() == (onLeft ? OGE : OLE);
  APFloat limit(0.0F);
  if (!matchPattern(onLeft ? comparison.getRhs() : comparison.getLhs(), m_ConstantFloat(&limit)))
    return false;
  return !limit.isNegative() && (strict || (loose && !limit.isZero())) && isRequired(comparison);
}

/// The part of `range` that is left to an integer by the constants it is required to compare with.
ConstantIntRanges asRequired(Value scalar, ConstantIntRanges range) {
  if (matchPattern(scalar, m_Constant()))
    return range;
  APInt low = range.smin(), high = range.smax(), limit;
  for (Operation *user : scalar.getUsers()) {
    using enum arith::CmpIPredicate;
    auto comparison = dyn_cast<arith::CmpIOp>(user);
    // Folding puts a constant on the right.
    if (!comparison || !matchPattern(comparison.getRhs(), m_ConstantInt(&limit)) ||
        !isRequired(comparison))
      continue;
    arith::CmpIPredicate predicate = comparison.getPredicate();
    APInt margin(limit.getBitWidth(), predicate == sgt || predicate == slt);
    if (predicate == sgt || predicate == sge)
      low = llvm::APIntOps::smax(low, limit.sadd_sat(margin));
    if (predicate == slt || predicate == sle)
      high = llvm::APIntOps::smin(high, limit.ssub_sat(margin));
  }
  return low.sle(high) ? range.intersection(ConstantIntRanges::fromSigned(low, high)) : range;
}

} // namespace

ConstantIntRanges Ranges::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  ConstantIntRanges range = asRequired(value, infer(value));
  known.insert_or_assign(value, range);
  return range;
}

ConstantIntRanges Ranges::infer(Value value) {
  auto range = ConstantIntRanges::maxRange(ConstantIntRanges::getStorageBitwidth(value.getType()));
  auto argument = dyn_cast<BlockArgument>(value);
  if (auto loop =
          argument ? dyn_cast<sched::AnyLoop>(argument.getOwner()->getParentOp()) : nullptr) {
    if (value != loop.getInductionVar())
      return of(loop.getTiedLoopResult(argument));
    int64_t first = least(loop.getLowerBound());
    int64_t last = std::max(greatest(loop.getUpperBound()), first + 1) - 1;
    return ConstantIntRanges::fromSigned(APInt(64, first, true), APInt(64, last, true));
  }

  if (auto loop = value.getDefiningOp<sched::AnyLoop>()) {
    // A carried value that depends on itself is unbounded; one that doesn't is what it is given.
    known.try_emplace(value, range);
    unsigned index = cast<OpResult>(value).getResultNumber();
    ConstantIntRanges given =
        of(loop.getInits()[index]).rangeUnion(of(loop.getYieldedValues()[index]));
    known.insert_or_assign(loop.getRegionIterArgs()[index], given);
    return given;
  }
  if (auto branch = value.getDefiningOp<scf::IfOp>()) {
    unsigned index = cast<OpResult>(value).getResultNumber();
    return of(branch.thenYield().getOperand(index))
        .rangeUnion(of(branch.elseYield().getOperand(index)));
  }
  auto op = dyn_cast<InferIntRangeInterface>(argument ? argument.getOwner()->getParentOp()
                                                      : value.getDefiningOp());
  if (!op)
    return range;
  SmallVector<ConstantIntRanges> operands;
  for (Value operand : op->getOperands()) {
    bool isInteger = getElementTypeOrSelf(operand).isInteger();
    operands.push_back(isInteger ? of(operand) : ConstantIntRanges::maxRange(0));
  }
  op.inferResultRanges(operands, [&](Value result, const ConstantIntRanges &inferred) {
    if (result == value)
      range = inferred;
  });
  return range;
}

std::optional<std::pair<int64_t, int64_t>> wholeBounds(Value value, Ranges &ranges, int steps) {
  Type element = getElementTypeOrSelf(value);
  if (element.isInteger(1) || element.isUnsignedInteger())
    return tile::integerLimits(element);
  if (element.isInteger())
    return std::pair(ranges.least(value), ranges.greatest(value));
  if (tile::isNarrow(element) || steps == 0)
    return std::nullopt;
  std::optional<std::pair<int64_t, int64_t>> bounds;
  Operation *op = value.getDefiningOp();
  if (APFloat constant(0.0F); matchPattern(value, m_ConstantFloat(&constant))) {
    if (double number = constant.convertToDouble();
        constant.isInteger() && std::abs(number) < INT32_MAX)
      bounds = {number, number};
  } else if (isa_and_present<arith::AddFOp, arith::SubFOp>(op)) {
    auto lhs = wholeBounds(op->getOperand(0), ranges, steps - 1);
    if (auto rhs = lhs ? wholeBounds(op->getOperand(1), ranges, steps - 1) : std::nullopt;
        lhs && rhs)
      bounds = isa<arith::AddFOp>(op)
                   ? std::pair(lhs->first + rhs->first, lhs->second + rhs->second)
                   : std::pair(lhs->first - rhs->second, lhs->second - rhs->first);
  } else if (isa_and_present<tile::CastOp, tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp,
                             sched::ReinterpretOp>(op) &&
             op->getNumOperands() == 1) {
    bounds = wholeBounds(op->getOperand(0), ranges, steps - 1);
  }
  // Past these, rounding may move a bound.
  int64_t reach = int64_t{1} << cast<FloatType>(element).getFPMantissaWidth();
  return bounds && bounds->first >= -reach && bounds->second <= reach ? bounds : std::nullopt;
}

bool isPositive(Value scalar) {
  if (APFloat constant(0.0F); matchPattern(scalar, m_ConstantFloat(&constant)))
    return constant.isFiniteNonZero() && !constant.isNegative();
  // A factor below 1 could round the product to zero.
  auto product = scalar.getDefiningOp<arith::MulFOp>();
  if (APFloat factor(0.0F); product && matchPattern(product.getRhs(), m_ConstantFloat(&factor)) &&
                            factor.convertToDouble() >= 1 && isPositive(product.getLhs()))
    return true;
  return llvm::any_of(scalar.getUsers(), [&](Operation *user) {
    auto comparison = dyn_cast<arith::CmpFOp>(user);
    return comparison && provesPositive(comparison, scalar);
  });
}

bool isRequiredZero(Value scalar) {
  return llvm::any_of(scalar.getUsers(), [](Operation *user) {
    auto comparison = dyn_cast<arith::CmpIOp>(user);
    return comparison && comparison.getPredicate() == arith::CmpIPredicate::eq &&
           matchPattern(comparison.getRhs(), m_Zero()) && isRequired(comparison);
  });
}

} // namespace raddle
