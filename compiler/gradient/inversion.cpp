#include "compiler/gradient/inversion.h"

#include "compiler/analysis/ranges.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Beyond any position, and small enough to multiply by a tile's length.
constexpr int64_t far = int64_t{1} << 40;

std::optional<int64_t> constantDivisorOf(Value value) {
  auto quotient = value.getDefiningOp<tile::DivOp>();
  std::optional<int64_t> divisor = quotient ? getConstantIntValue(quotient.getRhs()) : std::nullopt;
  return divisor > 0 && divisor <= tile::maxTileElements ? divisor : std::nullopt;
}

LinearForm times(const LinearForm &form, int64_t sign) {
  LinearForm result;
  (void)result.add(form, sign); // A sign changes no magnitude.
  return result;
}

/// Whether `a >= b`, where the two are quotients by one constant, or else as they are.
std::optional<bool> isGreater(Value a, Value b) {
  if (std::optional<int64_t> divisor = constantDivisorOf(a);
      divisor && divisor == constantDivisorOf(b))
    std::tie(a, b) = std::pair(a.getDefiningOp()->getOperand(0), b.getDefiningOp()->getOperand(0));
  std::optional<int64_t> distance = distanceBetween(formOf(a), formOf(b));
  return distance ? std::optional(*distance >= 0) : std::nullopt;
}

Value tighter(ScalarBuilder scalars, Value a, Value b, bool isLow) {
  if (!a || !b)
    return a ? a : b;
  if (std::optional<bool> greater = isGreater(a, b))
    return *greater == isLow ? a : b;
  return isLow ? scalars.max(a, b) : scalars.min(a, b);
}

/// `(sign · value + shift) / divisor`, with like terms joined.
Value quotientOf(TileBuilder &builder, Value value, int64_t sign, int64_t shift, int64_t divisor) {
  LinearForm dividend = times(formOf(value), sign);
  dividend.constant += shift;
  Value sum = dividend.build(builder, builder.getLoc());
  return divisor == 1 ? sum : builder.scalars().div(sum, divisor);
}

} // namespace

Interval Interval::intersection(TileBuilder &builder, const Interval &other) const {
  return {tighter(builder.scalars(), low, other.low, /*isLow=*/true),
          tighter(builder.scalars(), high, other.high, /*isLow=*/false),
          builder.both(holds, other.holds)};
}

Value Inverter::build(const LinearForm &form) const {
  ScalarBuilder scalars = builder.scalars();
  Value sum = scalars.get(form.constant);
  for (auto [term, factor] : form.terms)
    sum = scalars.add(scalars.mul(copy(term), factor), sum);
  return sum;
}

std::optional<Interval> Inverter::solve(const LinearForm &slack, Value index) const {
  return solve(slack, builder.scalars().get(0), index);
}

/// For `slack + offset >= 0`, where the offset is of the new nest.
std::optional<Interval> Inverter::solve(LinearForm slack, Value offset, Value index) const {
  ScalarBuilder scalars = builder.scalars();
  SmallVector<Value> unknown = llvm::filter_to_vector(slack.terms.keys(), varies);
  if (unknown.size() > 1)
    return std::nullopt;
  int64_t factor = unknown.empty() ? 0 : slack.take(unknown.front());
  Value rest = scalars.add(build(slack), offset);
  if (factor == 0)
    return Interval{.holds = scalars.less(-1, quotientOf(builder, rest, 1, 0, 1))};
  // The inequality is now `sign · term + rest >= 0`.
  int64_t sign = factor > 0 ? 1 : -1;
  if (!Ranges().within(rest, -far, far))
    rest = scalars.clamp(rest, -far, far);
  int64_t step = std::abs(factor);
  Value term = unknown.front();
  if (term == index)
    return sign > 0 ? Interval{.low = quotientOf(builder, rest, -1, step - 1, step)}
                    : Interval{.high = quotientOf(builder, rest, 1, step, step)};
  rest = quotientOf(builder, rest, 1, 0, step);
  Operation *op = term.getDefiningOp();
  auto solveFor = [&](unsigned operand, Value shift) {
    return solve(times(formOf(op->getOperand(operand)), sign), shift, index);
  };
  if (std::optional<int64_t> divisor = constantDivisorOf(term))
    return solveFor(0, scalars.add(scalars.mul(rest, *divisor), sign > 0 ? 0 : *divisor - 1));
  if (!isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
    return std::nullopt;
  std::optional<Interval> first = solveFor(0, rest), second = solveFor(1, rest);
  if (!first || !second)
    return std::nullopt;
  return isa<arith::MinSIOp>(op) == (sign > 0) ? first->intersection(builder, *second)
                                               : unite(*first, *second);
}

std::optional<Interval> Inverter::unite(const Interval &a, const Interval &b) const {
  ScalarBuilder scalars = builder.scalars();
  if ((a.low || b.low) && (a.high || b.high))
    return std::nullopt;
  if (!a.low && !b.low && !a.high && !b.high)
    return Interval{.holds = builder.binary<arith::OrIOp>(a.holds, b.holds)};
  // Both are open at the same end, so each is one edge: far out if it is everything or nothing.
  bool isLow = a.low || b.low;
  auto edgeOf = [&](const Interval &each) {
    Value edge = isLow ? each.low : each.high;
    edge = edge ? edge : scalars.get(isLow ? -far : far);
    return each.holds ? scalars.select(each.holds, edge, isLow ? far : -far) : edge;
  };
  Value first = edgeOf(a), second = edgeOf(b);
  return isLow ? Interval{.low = scalars.min(first, second)}
               : Interval{.high = scalars.max(first, second)};
}

Value Inverter::limitOf(const LinearForm &form,
                        function_ref<std::optional<LinearForm>(Value)> endOf) const {
  ScalarBuilder scalars = builder.scalars();
  auto limitOfTerm = [&](Value term) -> Value {
    if (std::optional<LinearForm> end = endOf(term)) {
      --end->constant;
      return limitOf(*end, endOf);
    }
    Operation *op = term.getDefiningOp();
    auto of = [&](unsigned operand) { return limitOf(formOf(op->getOperand(operand)), endOf); };
    if (std::optional<int64_t> divisor = constantDivisorOf(term)) {
      Value dividend = of(0);
      return dividend ? scalars.div(dividend, *divisor) : nullptr;
    }
    if (isa_and_present<arith::MinSIOp>(op)) {
      unsigned steadier = varies(op->getOperand(0)) ? 1 : 0;
      Value limit = of(steadier);
      return limit ? limit : of(1 - steadier);
    }
    if (!isa_and_present<arith::MaxSIOp, arith::SelectOp>(op))
      return nullptr;
    Value first = of(op->getNumOperands() - 2), second = of(op->getNumOperands() - 1);
    return first && second ? scalars.max(first, second) : nullptr;
  };
  LinearForm known = form;
  known.terms.remove_if([&](const auto &term) { return varies(term.first); });
  Value sum = build(known);
  for (auto [term, factor] : form.terms) {
    if (!varies(term) || (factor < 0 && Ranges().least(term) >= 0))
      continue;
    Value limit = factor > 0 ? limitOfTerm(term) : nullptr;
    if (!limit)
      return nullptr;
    sum = scalars.add(scalars.mul(limit, factor), sum);
  }
  return sum;
}

} // namespace raddle::gradient
