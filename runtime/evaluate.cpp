#include "runtime/evaluate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace raddle::runtime {
namespace {

using Op = Expr::Op;

Word toWord(int64_t integer) { return {integer, false}; }
Word toWord(float real) { return {std::bit_cast<uint32_t>(real), true}; }

/// A leaf's position, or the bits of a constant.
int64_t immediateOf(const Expr &expr) {
  return expr.op == Op::Real ? toWord(static_cast<float>(expr.real)).bits : expr.integer;
}

/// Toward minus infinity. Dividing by zero gives 0.
int64_t quotient(int64_t left, int64_t right) {
  if (right == 0 || right == -1) // The processor traps on the most negative integer over -1 too.
    return static_cast<int64_t>(static_cast<uint64_t>(left) * right);
  return left / right - (left % right != 0 && (left < 0) != (right < 0));
}

int64_t arithmetic(Op op, int64_t left, int64_t right) {
  auto wrapping = [](int64_t value) { return static_cast<uint64_t>(value); };
  switch (op) {
  case Op::Add:
    return static_cast<int64_t>(wrapping(left) + right);
  case Op::Sub:
    return static_cast<int64_t>(wrapping(left) - right);
  case Op::Mul:
    return static_cast<int64_t>(wrapping(left) * right);
  case Op::Div:
    return quotient(left, right);
  case Op::Mod:
    return right == 0 ? 0 : static_cast<int64_t>(left - wrapping(quotient(left, right)) * right);
  default:
    return op == Op::Min ? std::min(left, right) : std::max(left, right);
  }
}

float arithmetic(Op op, float left, float right) {
  switch (op) {
  case Op::Add:
    return left + right;
  case Op::Sub:
    return left - right;
  case Op::Mul:
    return left * right;
  case Op::Div:
    return left / right;
  case Op::Mod:
    return left - std::floor(left / right) * right;
  default:
    if (std::isnan(right))
      return right;
    return op == Op::Min ? std::min(left, right) : std::max(left, right);
  }
}

int64_t saturate(float value) {
  if (std::isnan(value))
    return 0;
  if (value >= 0x1p63F)
    return std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::max(value, -0x1p63F));
}

int64_t fastDivisorPart(Op op, int64_t operand) {
  uint64_t divisor = std::clamp<int64_t>(operand, 1, int64_t{1} << 31);
  int64_t shift = std::bit_width(divisor - 1);
  if (op == Op::DivisorShift)
    return shift;
  return static_cast<int64_t>((((uint64_t{1} << shift) - divisor) << 32) / divisor + 1);
}

template <typename T>
Word binary(Op op, T left, T right) {
  if (op <= Op::Max)
    return toWord(arithmetic(op, left, right));
  return {op == Op::Equal ? left == right : op == Op::Less ? left < right : left <= right};
}

} // namespace

bool Bindings::settles(const Expr &expr) const {
  switch (expr.op) {
  case Op::Dimension:
    return dimensions[expr.integer] >= 0;
  case Op::Scalar:
  case Op::Extent:
  case Op::Stride:
    return !std::holds_alternative<std::monostate>(arguments[expr.integer]);
  default:
    return std::ranges::all_of(expr.operands, [&](const Expr &each) { return settles(each); });
  }
}

uint32_t ExprList::add(const Expr &expr) {
  Node node{.op = expr.op, .axis = expr.axis, .immediate = immediateOf(expr)};
  std::ranges::transform(expr.operands, node.operands.begin(),
                         [&](const Expr &operand) { return add(operand); });
  auto [position, isNew] = positions.try_emplace(node, nodes.size());
  if (isNew)
    nodes.push_back(node);
  return position->second;
}

template <typename Operand>
Word Evaluator::compute(Op op, int64_t immediate, int32_t axis, Operand operand) {
  switch (op) {
  case Op::Integer:
  case Op::Real:
    return {immediate, op == Op::Real};
  case Op::Dimension:
    return {bindings.dimensions[immediate]};
  case Op::Scalar:
    return std::visit([](auto number) { return toWord(number); },
                      std::get<Number>(bindings.arguments[immediate]));
  case Op::Extent:
    return {bindings.tensor(immediate).shape[axis]};
  case Op::Stride:
    return {bindings.tensor(immediate).strides[axis]};
  case Op::ResidentCtas:
    return {residentCtas};
  case Op::And:
    return {operand(0).bits != 0 && operand(1).bits != 0};
  case Op::Or:
    return {operand(0).bits != 0 || operand(1).bits != 0};
  case Op::Not:
    return {operand(0).bits == 0};
  case Op::Select:
    return operand(operand(0).bits != 0 ? 1 : 2);
  case Op::ToReal:
    return toWord(static_cast<float>(operand(0).bits));
  case Op::ToInteger:
    return {saturate(operand(0).real())};
  case Op::DivisorMultiplier:
  case Op::DivisorShift:
    return {fastDivisorPart(op, operand(0).bits)};
  default:
    Word left = operand(0), right = operand(1);
    if (left.isReal)
      return binary(op, left.real(), right.real());
    if (right.bits == 0 && (op == Op::Div || op == Op::Mod))
      sawZeroDivisor = true;
    return binary(op, left.bits, right.bits);
  }
}

Word Evaluator::evaluate(const Expr &expr) {
  return compute(expr.op, immediateOf(expr), expr.axis,
                 [&](size_t i) { return evaluate(expr.operands[i]); });
}

void Evaluator::evaluate(const ExprList &list, std::span<Word> words) {
  std::ranges::transform(list.nodes, words.begin(), [&](const ExprList::Node &node) {
    return compute(node.op, node.immediate, node.axis,
                   [&](size_t i) { return words[node.operands[i]]; });
  });
}

} // namespace raddle::runtime
