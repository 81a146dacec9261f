// How values change if the reference of a softmax's sums is moved. With m moved by d, `s - m` moves
// by -d, `exp(s - m)` is multiplied by exp(-d), and a quotient of two such sums stays as it is.
#pragma once

#include "compiler/analysis/axis_groups.h"

namespace raddle {

struct Response {
  enum class Kind : uint8_t {
    Added,      ///< The value moves by the sum of `rates` times the moves.
    Multiplied, ///< It is multiplied by the exponential of that.
    Unknown,
  };

  Kind kind = Kind::Added;
  /// To a move of the reference as an iteration finds it, and as it leaves it.
  std::array<double, 2> rates{};
  mlir::Value factor;  ///< A scalar that multiplies both rates, or null.
  bool isBare = false; ///< Whether the value is made of the reference alone.

  bool isNone() const;
  /// Apart from `isBare`.
  bool matches(const Response &other) const;
};

class ReferenceShift {
public:
  /// `seeds` are the values whose responses are given. Others respond through them, within `scope`.
  ReferenceShift(mlir::Block &scope, mlir::Value reference, const AxisGroups &groups,
                 llvm::DenseMap<mlir::Value, Response> seeds);

  Response of(mlir::Value value);

private:
  Response derive(mlir::Operation *op);
  mlir::Value unlessEmpty(mlir::arith::SelectOp select);
  Response common(mlir::ValueRange values);
  Response sum(mlir::Value lhs, mlir::Value rhs, double sign);
  Response product(mlir::Value lhs, mlir::Value rhs, double power);
  Response stretch(Response added, mlir::Value by, double power) const;
  Response compare(mlir::arith::CmpFOp comparison);
  bool keepsRows(mlir::Operation *op);

  mlir::Block &scope;
  const AxisGroups &groups;
  llvm::SmallVector<AxisGroups::Group> rows; ///< Each of which has a reference of its own.
  llvm::DenseMap<mlir::Value, Response> known;
  llvm::DenseSet<mlir::Value> dependents;
};

/// The x of `where(x == -inf, constant, x)`, which keeps a row that has seen no score from NaN.
/// Null for any other op.
mlir::Value guardedBy(mlir::Operation *op);

/// The one value of a constant scalar or tile of floats.
std::optional<double> uniformFloatOf(mlir::Value value);

} // namespace raddle
