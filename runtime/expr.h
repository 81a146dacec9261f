// Scalar expressions that the host evaluates at launch: shapes, requirements, grids, parameters.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace raddle::runtime {

/// An expression tree over a launch's dimensions and arguments. A value is an i64 (booleans are 0
/// and 1) or a float; the operands of an operator are all of one kind.
struct Expr {
  /// The numbers are stored in artifacts: append, never renumber.
  enum class Op : uint8_t {
    // Leaves.
    Integer,   ///< `integer`.
    Real,      ///< `real`.
    Dimension, ///< The dimension at position `integer` of the signature.
    Scalar,    ///< The scalar argument at position `integer`.
    Extent,    ///< The extent of tensor argument `integer` along `axis`.
    Stride,    ///< Its stride there, in elements; 0 where the extent is 1.
    /// How many CTAs of this launch the card holds at once, within the caller's cap on SMs: a
    /// positive multiple of the cluster size.
    ResidentCtas,

    // Arithmetic. Integers wrap, and their Div and Mod round toward minus infinity.
    Add,
    Sub,
    Mul,
    Div,
    Mod,
    Min,
    Max,
    Equal,
    Less,
    LessEqual,
    And,
    Or,
    Not,
    Select,
    ToReal,    ///< Integer to f32.
    ToInteger, ///< Toward zero, saturating.

    /// With d = clamp(operand, 1, 2³¹), s = ⌈log₂ d⌉ and m = ⌊2³²·(2ˢ − d) / d⌋ + 1, every
    /// 0 ≤ n < 2³¹ has n / d = (n + (n·m >> 32)) >> s.
    DivisorMultiplier, ///< m.
    DivisorShift,      ///< s.
    HasWorkspace,      ///< A leaf: whether the caller gave a workspace.
    Term, ///< A leaf: the term at position `integer` of the variant, or of the formula.
    // On the bits of integers. A shift by a count outside 0 to 63 moves all of them out.
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight, ///< Keeps the sign.
  };

  Op op = Op::Integer;
  int64_t integer = 0;
  int32_t axis = 0;
  double real = 0;
  std::vector<Expr> operands;

  static Expr constant(int64_t value) { return {.op = Op::Integer, .integer = value}; }
  static Expr leaf(Op op, int64_t position = 0, int32_t axis = 0) {
    return {.op = op, .integer = position, .axis = axis};
  }
  static Expr apply(Op op, std::vector<Expr> operands) {
    return {.op = op, .operands = std::move(operands)};
  }

  bool operator==(const Expr &) const = default;
};

} // namespace raddle::runtime
