#include "runtime/evaluate.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

namespace raddle::runtime {
namespace {

using Op = Expr::Op;

Word toWord(std::integral auto integer) { return {static_cast<int64_t>(integer), false}; }
Word toWord(float real) { return {std::bit_cast<uint32_t>(real), true}; }

/// A leaf's position, or the bits of a constant.
int64_t immediateOf(const Expr &expr) {
  return expr.op == Op::Real ? toWord(static_cast<float>(expr.real)).bits : expr.integer;
}

uint64_t wrapping(int64_t value) { return value; }
float wrapping(float value) { return value; }

/// Toward minus infinity. Dividing by zero gives 0.
int64_t quotient(int64_t left, int64_t right) {
  if (right == 0 || right == -1) // The processor traps on the most negative integer over -1 too.
    return static_cast<int64_t>(wrapping(left) * right);
  return left / right - (left % right != 0 && (left < 0) != (right < 0));
}
float quotient(float left, float right) { return left / right; }

uint64_t modulo(int64_t left, int64_t right) {
  return right == 0 ? 0 : left - wrapping(quotient(left, right)) * right;
}
float modulo(float left, float right) { return left - std::floor(left / right) * right; }

uint64_t shiftLeft(uint64_t value, uint64_t count) { return count < 64 ? value << count : 0; }
int64_t shiftRight(int64_t value, uint64_t count) { return value >> std::min<uint64_t>(count, 63); }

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

bool givesReal(const Expr &expr, bool onReals, const Signature &signature) {
  if (expr.op == Op::Scalar)
    return isFloat(signature.arguments[expr.integer].type);
  bool keepsKind = (expr.op >= Op::Add && expr.op <= Op::Max) || expr.op == Op::Select;
  return keepsKind ? onReals : expr.op == Op::Real || expr.op == Op::ToReal;
}

uint32_t ExprList::add(const Expr &expr, std::span<const uint32_t> terms) {
  if (expr.op == Op::Term)
    return terms[expr.integer];
  Node node{.op = expr.op, .axis = expr.axis, .immediate = immediateOf(expr)};
  for (size_t i = 0; i < expr.operands.size(); ++i) {
    node.operands[i] = add(expr.operands[i], terms);
    node.onReals = nodes[node.operands[i]].isReal;
  }
  node.isReal = givesReal(expr, node.onReals, *signature);
  auto [position, isNew] = positions.try_emplace(node, nodes.size());
  if (isNew)
    nodes.push_back(node);
  if (isNew && node.op != Op::Integer && node.op != Op::Real)
    computed.emplace_back(*position);
  return position->second;
}

std::vector<uint32_t> ExprList::addTerms(std::span<const Expr> terms) {
  std::vector<uint32_t> added;
  added.reserve(terms.size());
  for (const Expr &term : terms)
    added.push_back(add(term, added));
  return added;
}

std::vector<int64_t> ExprList::initialWords() const {
  std::vector<int64_t> words(nodes.size());
  std::ranges::transform(nodes, words.begin(), &Node::immediate);
  return words;
}

// Inlined, since a launch at new sizes runs this for every node of its lists.
template <typename Operand>
[[gnu::always_inline]] inline Word Evaluator::compute(Op op, int64_t immediate, int32_t axis,
                                                      Operand operand) {
  auto binary = [&](auto function, bool divides = false) {
    Word left = operand(0), right = operand(1);
    if (left.isReal)
      return toWord(function(left.real(), right.real()));
    if (divides && right.bits == 0)
      sawZeroDivisor = true;
    return toWord(function(left.bits, right.bits));
  };
  auto onBits = [&](auto function) { return toWord(function(operand(0).bits, operand(1).bits)); };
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
  case Op::HasWorkspace:
    return {bindings.hasWorkspace};
  case Op::Add:
    return binary([](auto a, auto b) { return wrapping(a) + b; });
  case Op::Sub:
    return binary([](auto a, auto b) { return wrapping(a) - b; });
  case Op::Mul:
    return binary([](auto a, auto b) { return wrapping(a) * b; });
  case Op::Div:
    return binary([](auto a, auto b) { return quotient(a, b); }, /*divides=*/true);
  case Op::Mod:
    return binary([](auto a, auto b) { return modulo(a, b); }, /*divides=*/true);
  case Op::Min:
    return binary([](auto a, auto b) { return std::isnan(b) ? b : std::min(a, b); });
  case Op::Max:
    return binary([](auto a, auto b) { return std::isnan(b) ? b : std::max(a, b); });
  case Op::Equal:
    return binary(std::equal_to());
  case Op::Less:
    return binary(std::less());
  case Op::LessEqual:
    return binary(std::less_equal());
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
  case Op::Term:
    return terms[immediate];
  case Op::BitAnd:
    return onBits(std::bit_and());
  case Op::BitOr:
    return onBits(std::bit_or());
  case Op::BitXor:
    return onBits(std::bit_xor());
  case Op::ShiftLeft:
    return onBits(shiftLeft);
  case Op::ShiftRight:
    return onBits(shiftRight);
  }
  __builtin_unreachable();
}

Evaluator &Evaluator::withTerms(std::span<const Expr> more) {
  terms.reserve(more.size());
  for (const Expr &term : more)
    terms.push_back(evaluate(term));
  return *this;
}

Word Evaluator::evaluate(const Expr &expr) {
  return compute(expr.op, immediateOf(expr), expr.axis,
                 [&](size_t i) { return evaluate(expr.operands[i]); });
}

void Evaluator::evaluate(const ExprList &list, std::span<int64_t> words) {
  for (const auto &[node, position] : list.computed) {
    auto operand = [&](size_t i) { return Word{words[node.operands[i]], node.onReals}; };
    words[position] = compute(node.op, node.immediate, node.axis, operand).bits;
  }
}

} // namespace raddle::runtime
