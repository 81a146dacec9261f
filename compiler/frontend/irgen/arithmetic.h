// The typing rules of scalars and tiles, and the elementwise ops that follow from them.
#pragma once

#include "compiler/frontend/irgen/item.h"

namespace raddle::frontend {

/// The result of `op`, which was just built, or what it folds to. `x * 0` and `x - x` stay as they
/// are if `x` may come from outside a view, since they are then outside too.
mlir::Value fold(mlir::OpBuilder &builder, mlir::Operation *op);

/// Emits ops for one place in the source, folding what is known at compile time.
class Arithmetic {
public:
  /// The values that were rounded where the source doesn't show it.
  struct Roundings {
    llvm::DenseSet<mlir::Value> sums;      ///< The casts back to their operands' type.
    llvm::DenseSet<mlir::Value> quotients; ///< The constant zeros of `1 / 8` and the like.
  };

  Arithmetic(mlir::OpBuilder &builder, Roundings &roundings, mlir::Location location)
      : builder(builder), roundings(roundings), location(location) {}

  template <typename Op, typename... Operands>
  mlir::Value emit(Operands &&...operands) {
    return fold(builder, Op::create(builder, location, std::forward<Operands>(operands)...));
  }

  /// Emits an op that has no result.
  template <typename Op, typename... Operands>
  void perform(Operands &&...operands) {
    Op::create(builder, location, std::forward<Operands>(operands)...);
  }

  Item item(decltype(Item::held) held) const { return {std::move(held), location}; }
  mlir::Value constant(mlir::TypedAttr attribute);
  mlir::Value integer(int64_t value) { return constant(builder.getI64IntegerAttr(value)); }
  mlir::Value boolean(bool value);

  /// The indices along `axis` of a tile of this shape, as a line of the same rank.
  mlir::Value positions(llvm::ArrayRef<int64_t> shape, int64_t axis);
  /// Whether the operand holds integers, other than bools.
  static bool isInteger(const Item &operand);

  /// The scalar or tile; a literal becomes an i64 or an f32.
  mlir::Value value(const Item &operand);
  /// The integer scalar as an i64. `role` names it in the error, as it does below.
  mlir::Value index(const Item &operand, const llvm::Twine &role);
  /// The tile, which must have `rank` axes unless that is 0.
  mlir::Value tileOf(const Item &operand, const llvm::Twine &role, int64_t rank = 0);
  /// The boolean scalar.
  mlir::Value condition(const Item &operand);
  /// The operand as a value of `type`, for a store or an assignment to `target`.
  mlir::Value coerce(const Item &operand, mlir::Type type, const llvm::Twine &target);
  /// The type in which two operands meet. `user` names what combines them.
  mlir::Type commonType(const Item &lhs, const Item &rhs, llvm::StringRef user);

  /// Converts where the source has no cast, so a literal must lie in the type's range.
  mlir::Value cast(const Item &operand, mlir::Type element);
  /// The language's T(x).
  mlir::Value explicitCast(const Item &operand, mlir::Type element);
  /// An f32 sum as a float of its operand's type.
  mlir::Value roundSum(mlir::Value sum, mlir::Type element);
  /// The operand, or if `roundSum` made it, the f32 that it was rounded from.
  Item unrounded(const Item &operand);
  mlir::Value broadcast(mlir::Value source, llvm::ArrayRef<int64_t> shape);
  mlir::Value reshape(mlir::Value source, llvm::ArrayRef<int64_t> shape);

  /// `name` is an operator, or "abs".
  Item unary(llvm::StringRef name, const Item &operand);
  /// `name` is an operator, or "min", "max" or "cdiv".
  Item binary(llvm::StringRef name, const Item &lhs, const Item &rhs);
  Item select(const Item &condition, const Item &chosen, const Item &otherwise);
  /// Applies a function of floats: `fold` to a literal, and `apply` to anything else.
  Item floatFunction(llvm::StringRef name, const Item &operand, double (*fold)(double),
                     llvm::function_ref<mlir::Value(mlir::Value)> apply);

private:
  llvm::SmallVector<int64_t> commonShape(llvm::ArrayRef<int64_t> lhs, llvm::ArrayRef<int64_t> rhs,
                                         llvm::StringRef user);
  mlir::Value convert(const Item &operand, llvm::ArrayRef<int64_t> shape, mlir::Type element);
  mlir::Value castLiteral(const Item &literal, mlir::Type element);
  /// The f32 sum that `value` was rounded from, with the same slices and reshapes applied; or null.
  mlir::Value unroundedSum(mlir::Value value);
  /// Returns `value`, and records it if `operand` is an integer quotient that was rounded to 0.
  mlir::Value noteQuotient(const Item &operand, mlir::Value value);
  /// An integer quotient among the factors of `value` that is probably 0 by mistake; or null.
  mlir::Value lostFraction(mlir::Value value);
  /// The type that arithmetic on `element` is done in.
  mlir::Type workingType(mlir::Type element);
  /// A result in the working type, as the type that the language gives it.
  Item finish(mlir::Value result, mlir::Type element);

  Item foldLiterals(llvm::StringRef name, Literal lhs, Literal rhs);
  mlir::Value integerOrComparison(llvm::StringRef name, mlir::Value lhs, mlir::Value rhs);
  mlir::Value floatOp(llvm::StringRef name, mlir::Value lhs, mlir::Value rhs);
  mlir::Value booleanOp(llvm::StringRef name, mlir::Value lhs, mlir::Value rhs);

  // integers.cpp
  /// Of operands in i64. `name` is no comparison.
  mlir::Value integerOp(llvm::StringRef name, mlir::Value lhs, mlir::Value rhs);
  mlir::Value subtract(mlir::Value lhs, mlir::Value rhs);
  mlir::Value bitOp(llvm::StringRef name, mlir::Value lhs, mlir::Value rhs);

  mlir::OpBuilder &builder;
  Roundings &roundings;
  mlir::Location location;
};

} // namespace raddle::frontend
