// Arithmetic on a launch's sizes that is written down rather than done, so that the runtime can do
// it at each launch.
#pragma once

#include "runtime/expr.h"

#include <map>
#include <span>

namespace raddle {

class Formula {
public:
  /// Gives a leaf with the expression's value. Equal expressions share one term.
  runtime::Expr add(runtime::Expr expr);
  /// Likewise for the last of another formula's terms.
  runtime::Expr add(std::span<const runtime::Expr> others);
  /// The terms that `results` need, and then one for each of those.
  std::vector<runtime::Expr> termsFor(std::span<const runtime::Expr> results) const;

private:
  std::vector<runtime::Expr> terms;
  std::map<std::vector<int64_t>, int64_t> positions;
};

/// A float in a formula. It stands in for a double, in code that is written for both.
class Symbol {
public:
  Symbol(double constant = 0) : leaf{.op = runtime::Expr::Op::Real, .real = constant} {}
  Symbol(Formula &formula, runtime::Expr real)
      : formula(&formula), leaf(formula.add(std::move(real))) {}

  const runtime::Expr &expr() const { return leaf; }

  friend Symbol operator+(const Symbol &a, const Symbol &b);
  friend Symbol operator-(const Symbol &a, const Symbol &b);
  friend Symbol operator*(const Symbol &a, const Symbol &b);
  friend Symbol operator/(const Symbol &a, const Symbol &b);
  friend Symbol min(const Symbol &a, const Symbol &b);
  friend Symbol max(const Symbol &a, const Symbol &b);
  /// For values from 0 up. One within a thousandth of a whole number is that number.
  friend Symbol ceil(const Symbol &a);
  Symbol &operator+=(const Symbol &more) { return *this = *this + more; }

private:
  bool is(double constant) const { return !formula && leaf.real == constant; }
  static Symbol apply(runtime::Expr::Op op, const Symbol &a, const Symbol &b, double ifConstant);

  Formula *formula = nullptr; ///< Null for a constant.
  runtime::Expr leaf;
};

} // namespace raddle
