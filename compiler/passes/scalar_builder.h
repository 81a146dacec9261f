// Builds i64 arithmetic in the tile dialect without ceremony.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle {

class ScalarBuilder {
public:
  /// A value, or a constant to be made into one.
  struct Operand {
    Operand(mlir::Value value) : value(value) {}
    template <typename Type>
    Operand(mlir::detail::TypedValue<Type> value) : value(value) {}
    Operand(mlir::BlockArgument value) : value(value) {}
    Operand(int64_t constant) : constant(constant) {}
    Operand(int constant) : constant(constant) {}
    mlir::Value value;
    int64_t constant = 0;
  };

  ScalarBuilder(mlir::OpBuilder &builder, mlir::Location location)
      : builder(builder), location(location) {}

  mlir::Value get(Operand operand) {
    if (operand.value)
      return operand.value;
    return mlir::arith::ConstantIntOp::create(builder, location, operand.constant, 64);
  }
  mlir::Value add(Operand a, Operand b) { return apply<mlir::arith::AddIOp>(a, b); }
  mlir::Value sub(Operand a, Operand b) { return apply<mlir::arith::SubIOp>(a, b); }
  mlir::Value mul(Operand a, Operand b) { return apply<mlir::arith::MulIOp>(a, b); }
  mlir::Value div(Operand a, Operand b) { return apply<tile::DivOp>(a, b); }
  mlir::Value mod(Operand a, Operand b) { return apply<tile::ModOp>(a, b); }
  mlir::Value min(Operand a, Operand b) { return apply<mlir::arith::MinSIOp>(a, b); }
  mlir::Value max(Operand a, Operand b) { return apply<mlir::arith::MaxSIOp>(a, b); }
  mlir::Value clamp(Operand a, Operand low, Operand high) { return min(max(a, low), high); }
  mlir::Value ceilDiv(Operand a, int64_t b) { return div(add(a, b - 1), b); }
  mlir::Value equal(Operand a, Operand b) { return compare(mlir::arith::CmpIPredicate::eq, a, b); }
  mlir::Value less(Operand a, Operand b) { return compare(mlir::arith::CmpIPredicate::slt, a, b); }
  mlir::Value select(mlir::Value condition, Operand a, Operand b) {
    return builder.createOrFold<mlir::arith::SelectOp>(location, condition, get(a), get(b));
  }

private:
  template <typename Op>
  mlir::Value apply(Operand a, Operand b) {
    return builder.createOrFold<Op>(location, get(a), get(b));
  }
  mlir::Value compare(mlir::arith::CmpIPredicate predicate, Operand a, Operand b) {
    return builder.createOrFold<mlir::arith::CmpIOp>(location, predicate, get(a), get(b));
  }

  mlir::OpBuilder &builder;
  mlir::Location location;
};

} // namespace raddle
