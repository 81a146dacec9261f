// What an expression of the language evaluates to.
#pragma once

#include "compiler/frontend/syntax/ast.h"

#include <variant>

namespace raddle::frontend {

/// A compile-time number with no type yet: it takes the type of what it meets.
struct Literal {
  /// A division of whole numbers that left a remainder.
  struct Rounding {
    int64_t dividend, divisor;
    mlir::Location location;
  };

  std::variant<int64_t, double> number;
  std::optional<Rounding> rounding; ///< One that this number comes from.
  bool followsIndex = false;        ///< It comes from the index of a static loop.

  bool isInteger() const { return std::holds_alternative<int64_t>(number); }
  int64_t integer() const { return std::get<int64_t>(number); }
  /// Throws if there was a rounding: where a float follows, a fraction was likely meant.
  void checkNotRounded() const;
  double real() const {
    checkNotRounded();
    return isInteger() ? integer() : std::get<double>(number);
  }
};

struct Span {
  mlir::Value start;
  int64_t length = 0;
  mlir::Value index; ///< Null unless the span comes from `tiles`.
};

/// Text for `print`.
struct String {
  llvm::StringRef text;
};

/// `None`: a tensor or a value that was left out.
struct None {};

struct Builtin;
struct Closure;
struct Module;

using View = mlir::TypedValue<tile::ViewType>;

/// A value of the language, and the place in the source that gave it.
struct Item {
  using List = std::vector<Item>;

  /// An `mlir::Value` is a scalar or a tile. A scalar is compile-time if it is a constant.
  std::variant<Literal, mlir::Value, mlir::Type, Span, View, String, List, None, const Closure *,
               const Builtin *>
      held;
  mlir::Location location;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&held);
  }

  bool isFunction() const { return as<const Closure *>() || as<const Builtin *>(); }

  /// Null unless this is a compile-time scalar. A literal is an i64 or an f64.
  mlir::TypedAttr constant() const;
  /// Empty unless this is a compile-time boolean.
  std::optional<bool> knownTruth() const;
  /// Empty unless this is a compile-time integer.
  std::optional<int64_t> knownInteger() const;

  /// The integer, which must be compile-time; `role` names it in the error.
  int64_t staticInteger(const llvm::Twine &role) const;
  /// The type that this must be.
  mlir::Type elementType() const;

  /// A type or a compile-time scalar as the language writes it.
  std::string spelling() const;
  /// For messages: "the number 3", "a tile of f32[64, 1]".
  std::string describe() const;
};

struct Binding {
  llvm::StringRef name;
  Item item;
  bool isVariable = false;
};

/// A `fn`, with the names that were in scope where it stands.
struct Closure {
  const ast::Function *function;
  const Module *module;
  std::vector<Binding> captured; ///< Empty at the top of a file.
};

/// The language's element types.
llvm::SmallVector<std::pair<llvm::StringRef, mlir::Type>> namedTypes(mlir::MLIRContext *context);

/// A scalar or tile type as the language writes it: "bool", "f32[64, 1]".
std::string spell(mlir::Type type);
/// "[64, 1]"
std::string spell(llvm::ArrayRef<int64_t> shape);
/// A constant as the language writes it.
std::string spell(mlir::TypedAttr constant);

/// The type of a scalar or tile of this shape, within the limits.
mlir::Type checkedType(llvm::ArrayRef<int64_t> shape, mlir::Type element, mlir::Location location);

/// Whether a float type holds the literal to its full precision.
bool holdsPrecisely(mlir::FloatType type, const Literal &literal);

/// Throws if the literal would overflow `element`, or underflow it to nothing.
void checkRange(const Item &literal, mlir::Type element);

} // namespace raddle::frontend
