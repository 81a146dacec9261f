#include "compiler/model/formula.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace raddle {

using runtime::Expr;
using enum Expr::Op;

Expr Formula::add(Expr expr) {
  if (expr.operands.empty())
    return expr;
  std::vector<int64_t> key{static_cast<int64_t>(expr.op)};
  for (Expr &operand : expr.operands) {
    operand = add(std::move(operand));
    key.insert(key.end(), {static_cast<int64_t>(operand.op), operand.integer, operand.axis,
                           std::bit_cast<int64_t>(operand.real)});
  }
  auto [position, isNew] = positions.try_emplace(std::move(key), terms.size());
  if (isNew)
    terms.push_back(std::move(expr));
  return Expr::leaf(Term, position->second);
}

Expr Formula::add(std::span<const Expr> others) {
  std::vector<Expr> own;
  auto leafFor = [&](const Expr &leaf) { return leaf.op == Term ? own[leaf.integer] : leaf; };
  for (Expr term : others) {
    std::ranges::transform(term.operands, term.operands.begin(), leafFor);
    own.push_back(add(leafFor(term)));
  }
  return own.back();
}

std::vector<Expr> Formula::termsFor(std::span<const Expr> results) const {
  std::vector<Expr> kept;
  std::vector<int64_t> renumbered(terms.size(), -1);
  auto keep = [&](auto &self, Expr leaf) -> Expr {
    if (leaf.op != Term)
      return leaf;
    if (renumbered[leaf.integer] < 0) {
      Expr term = terms[leaf.integer];
      for (Expr &operand : term.operands)
        operand = self(self, operand);
      renumbered[leaf.integer] = std::ssize(kept);
      kept.push_back(std::move(term));
    }
    return Expr::leaf(Term, renumbered[leaf.integer]);
  };
  std::vector<Expr> last;
  for (const Expr &result : results)
    last.push_back(keep(keep, result));
  kept.insert(kept.end(), last.begin(), last.end());
  return kept;
}

Symbol Symbol::apply(Expr::Op op, const Symbol &a, const Symbol &b, double ifConstant) {
  Formula *formula = a.formula ? a.formula : b.formula;
  return formula ? Symbol(*formula, Expr::apply(op, {a.leaf, b.leaf})) : Symbol(ifConstant);
}

Symbol operator+(const Symbol &a, const Symbol &b) {
  return a.is(0) ? b : b.is(0) ? a : Symbol::apply(Add, a, b, a.leaf.real + b.leaf.real);
}

Symbol operator-(const Symbol &a, const Symbol &b) {
  return a.leaf == b.leaf ? 0 : b.is(0) ? a : Symbol::apply(Sub, a, b, a.leaf.real - b.leaf.real);
}

Symbol operator*(const Symbol &a, const Symbol &b) {
  if (a.is(0) || b.is(1))
    return a;
  return b.is(0) || a.is(1) ? b : Symbol::apply(Mul, a, b, a.leaf.real * b.leaf.real);
}

Symbol operator/(const Symbol &a, const Symbol &b) {
  return a.is(0) || b.is(1) ? a : Symbol::apply(Div, a, b, a.leaf.real / b.leaf.real);
}

Symbol min(const Symbol &a, const Symbol &b) {
  return a.leaf == b.leaf ? a : Symbol::apply(Min, a, b, std::min(a.leaf.real, b.leaf.real));
}

Symbol max(const Symbol &a, const Symbol &b) {
  return a.leaf == b.leaf ? a : Symbol::apply(Max, a, b, std::max(a.leaf.real, b.leaf.real));
}

Symbol ceil(const Symbol &a) {
  Symbol raised = a + 0.999;
  if (!a.formula)
    return std::floor(raised.leaf.real);
  return {*a.formula, Expr::apply(ToReal, {Expr::apply(ToInteger, {raised.leaf})})};
}

} // namespace raddle
