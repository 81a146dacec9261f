// Builds the tile dialect's arithmetic and control flow as the language writes them.
#pragma once

#include "compiler/passes/scalar_builder.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace raddle::gradient {

using Shape = llvm::SmallVector<int64_t>;

inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value value) { return tile::shapeOf(value.getType()); }
inline int64_t rankOf(mlir::Value value) { return std::ssize(shapeOf(value)); }
inline bool isFloat(mlir::Value value) { return mlir::getElementTypeOrSelf(value).isFloat(); }
/// The axes whose extent isn't 1.
llvm::SmallVector<int64_t> longAxesOf(llvm::ArrayRef<int64_t> shape);
/// The scalar that a tile repeats, or null.
mlir::Value repeatedScalarOf(mlir::Value tile);

/// Operands broadcast, and a number takes the type of the value that it meets.
class TileBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Value = mlir::Value;

  struct Operand {
    Operand(Value value) : value(value) {}
    Operand(double number) : number(number) {}

    Value value;
    double number = 0;
  };

  static TileBuilder before(mlir::Operation *op) { return {op->getLoc(), op}; }
  static TileBuilder after(Value value);

  ScalarBuilder scalars() { return {*this, getLoc()}; }

  Value uniform(mlir::Type type, double number);
  Value zeros(llvm::ArrayRef<int64_t> shape) {
    return uniform(tile::valueType(shape, getF32Type()), 0);
  }
  /// The positions along one axis of `shape`, in a tile that has extent 1 along the others.
  Value positions(llvm::ArrayRef<int64_t> shape, int64_t axis);

  Value cast(Value value, mlir::Type element);
  Value widen(Value value) { return cast(value, getF32Type()); }

  template <typename Op>
  Value binary(Operand a, Operand b) {
    auto [lhs, rhs] = match(a, b);
    return createOrFold<Op>(lhs, rhs);
  }
  Value add(Operand a, Operand b) { return binary<mlir::arith::AddFOp>(a, b); }
  Value sub(Operand a, Operand b) { return binary<mlir::arith::SubFOp>(a, b); }
  Value mul(Operand a, Operand b) { return binary<mlir::arith::MulFOp>(a, b); }
  Value div(Operand a, Operand b) { return binary<mlir::arith::DivFOp>(a, b); }
  Value neg(Value value) { return createOrFold<mlir::arith::NegFOp>(value); }
  Value exp(Value value) { return createOrFold<mlir::math::ExpOp>(value); }
  Value compare(mlir::arith::CmpFPredicate predicate, Operand a, Operand b);
  Value compare(mlir::arith::CmpIPredicate predicate, Operand a, Operand b);
  Value equal(Operand a, Operand b) { return compare(mlir::arith::CmpFPredicate::OEQ, a, b); }
  /// Either may be null, which stands for true.
  Value both(Value a, Value b);
  Value negate(Value condition) { return binary<mlir::arith::XOrIOp>(condition, 1); }
  Value select(Value condition, Operand a, Operand b);

  Value broadcast(Value value, llvm::ArrayRef<int64_t> shape);
  /// An empty shape gives a scalar, and a scalar may become a tile of one element.
  Value reshape(Value value, llvm::ArrayRef<int64_t> shape);
  Value permute(Value tile, llvm::ArrayRef<int64_t> order);
  Value transpose(Value tile) { return permute(tile, {1, 0}); }
  Value slice(Value tile, int64_t axis, int64_t start, int64_t count, int64_t stride = 1);
  /// Puts zeros around the tile, so that it starts at `start` of `extent` along the axis.
  Value pad(Value tile, int64_t axis, int64_t start, int64_t extent);
  Value sum(Value tile, int64_t axis);
  /// Undoes a broadcast from `shape`.
  Value sumTo(Value value, llvm::ArrayRef<int64_t> shape);

private:
  std::pair<Value, Value> match(Operand a, Operand b);
};

/// A loop whose variables are declared as its body is built. The builder stands in the body until
/// `finish`, and then after the loop.
class LoopBuilder {
public:
  LoopBuilder(TileBuilder &builder, mlir::Value count);

  mlir::Value index() { return draft.getInductionVar(); }
  bool isInvariant(mlir::Value value) { return draft.isDefinedOutsideOfLoop(value); }
  /// Variables that start at these values.
  llvm::SmallVector<mlir::Value> carry(mlir::ValueRange initial);
  mlir::Value carryZeros(llvm::ArrayRef<int64_t> shape);
  /// `next` has the variables' values after an iteration.
  llvm::SmallVector<mlir::Value> finish(mlir::ValueRange next);

private:
  TileBuilder &builder;
  mlir::scf::ForOp draft;
  llvm::SmallVector<mlir::Value> inits;
};

/// Likewise a branch, whose results are known only once both sides are built.
class BranchBuilder {
public:
  BranchBuilder(TileBuilder &builder, mlir::Value condition);

  /// Moves the builder to the end of the first side or of the second.
  void enter(unsigned side);
  bool isInvariant(mlir::Value value) {
    return !draft->isAncestor(value.getParentBlock()->getParentOp());
  }
  llvm::SmallVector<mlir::Value> finish(mlir::ValueRange chosen, mlir::ValueRange otherwise);

private:
  TileBuilder &builder;
  mlir::scf::IfOp draft;
};

} // namespace raddle::gradient
