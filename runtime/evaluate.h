// The value of an Expr at one launch.
#pragma once

#include "runtime/expr.h"
#include "runtime/tensor.h"

#include <bit>
#include <map>
#include <span>
#include <variant>
#include <vector>

namespace raddle::runtime {

using Number = std::variant<int64_t, float>;

/// An argument's value; empty while it isn't known.
using Value = std::variant<std::monostate, Tensor, Number>;

/// A launch's arguments and dimensions, each in the signature's order.
struct Bindings {
  std::vector<Value> arguments;
  std::vector<int64_t> dimensions; ///< Negative while unknown.
  bool hasWorkspace = true;

  const Tensor &tensor(int64_t position) const { return std::get<Tensor>(arguments[position]); }
  /// Whether everything that the expression reads has a value.
  bool settles(const Expr &expr) const;
};

/// An expression's value, in the bytes that a kernel's parameter takes.
struct Word {
  int64_t bits = 0; ///< An integer, or an f32 in the low half.
  bool isReal = false;

  float real() const { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
};

/// Whether the value is a float, given whether its last operand is one.
bool givesReal(const Expr &expr, bool onReals, const Signature &signature);

/// Expressions in one list, operands first, that holds each common subexpression once. A launch's
/// grid and parameters repeat the same tile counts many times.
class ExprList {
public:
  explicit ExprList(const Signature &signature) : signature(&signature) {}

  /// Gives the position of the expression's value. `terms` are those of a formula's earlier terms.
  uint32_t add(const Expr &expr, std::span<const uint32_t> terms = {});
  /// Gives the positions of terms, each of which may use those before it.
  std::vector<uint32_t> addTerms(std::span<const Expr> terms);
  /// A word for each position, with the constants already in place.
  std::vector<int64_t> initialWords() const;

private:
  friend class Evaluator;

  struct Node {
    Expr::Op op = Expr::Op::Integer;
    bool onReals = false, isReal = false; ///< Known here, so that a launch handles only bits.
    int32_t axis = 0;
    int64_t immediate = 0;
    std::array<uint32_t, 3> operands{};

    auto operator<=>(const Node &) const = default;
  };

  const Signature *signature;
  std::vector<Node> nodes;
  std::vector<std::pair<Node, uint32_t>> computed; ///< All but the constants, with their positions.
  std::map<Node, uint32_t> positions;
};

/// For expressions that have been verified.
class Evaluator {
public:
  explicit Evaluator(const Bindings &bindings, int64_t residentCtas = 1)
      : bindings(bindings), residentCtas(residentCtas) {}

  /// Evaluates the terms that later expressions may use.
  Evaluator &withTerms(std::span<const Expr> more);

  /// And, Or and Select skip the operand that doesn't matter.
  Word evaluate(const Expr &expr);
  int64_t integer(const Expr &expr) { return evaluate(expr).bits; }
  /// Completes the list's `initialWords`, with the bits of each value. It skips no operand.
  void evaluate(const ExprList &list, std::span<int64_t> words);

  /// Whether an integer was divided by zero so far, which gave 0.
  bool dividedByZero() const { return sawZeroDivisor; }

private:
  /// One operator, whose operands are `operand(0)` and so on.
  template <typename Operand>
  Word compute(Expr::Op op, int64_t immediate, int32_t axis, Operand operand);

  const Bindings &bindings;
  int64_t residentCtas;
  std::vector<Word> terms;
  bool sawZeroDivisor = false;
};

} // namespace raddle::runtime
