// The syntax tree of a .tile file. Its strings point into the source text.
#pragma once

#include "dialects/tile/ops.h"

#include <optional>
#include <vector>

namespace raddle::frontend::ast {

struct Name {
  llvm::StringRef text;
  mlir::Location location;
};

struct Expr {
  enum class Kind : uint8_t {
    Integer,
    Real,
    String, ///< `token` has its quotes.
    Name,
    Unary,     ///< `token` is the operator.
    Binary,    ///< Likewise.
    Choice,    ///< condition ? then : otherwise
    Call,      ///< `token` is the callee. The type in `zeros<T>(...)` is the first operand.
    Apply,     ///< A call of the first operand, as in `x.dtype(y)`. `token` is its text.
    Named,     ///< `token = operand`, among a call's arguments or a schedule's pins.
    Member,    ///< `operand.token`
    Subscript, ///< The first operand, indexed by the others.
    Range,     ///< start:end:step, each of which may be Omitted.
    Omitted,
    None,
    List,
  };

  Kind kind;
  llvm::StringRef token;
  mlir::Location location; ///< Of the token.
  std::vector<Expr> operands;
  llvm::StringRef source; ///< The whole expression as written.
  int height = 1;

  bool mentions(llvm::StringRef name) const;
  /// The source on one line, without its comments.
  std::string text() const;
};

/// `index in range`, in a `for` or a `parallel` header.
struct Iteration {
  Name index;
  Expr range;
  bool isStatic = false;
};

struct Argument {
  tile::Access access;
  Name name;
  Expr type;
  std::vector<Expr> shape; ///< Empty for a scalar.
  bool isOptional = false;
};

struct Statement;
using Block = std::vector<Statement>;

/// Of a kernel or a function.
struct Parameter {
  Name name;
  std::optional<Expr> value; ///< Its default.
  std::vector<Expr> candidates;

  bool isAuto() const { return value && value->kind == Expr::Kind::Name && value->token == "auto"; }
};

llvm::SmallVector<llvm::StringRef> namesOf(llvm::ArrayRef<Parameter> parameters);

/// `gradient(dy) { ... }` after a function's body.
struct GradientClause {
  mlir::Location location;
  std::vector<Name> parameters;
  Block body;
};

struct Function {
  Name name;
  std::vector<Parameter> parameters;
  Block body;
  std::optional<GradientClause> gradient;

  /// How many parameters have no default. They come first.
  size_t required() const;
};

struct Statement {
  enum class Kind : uint8_t {
    Let,
    Var,
    Assign,
    If,
    For,
    While,
    Break,
    Continue,
    Parallel,
    Return,
    Call,
    Scratch,
    Function
  };

  Kind kind;
  mlir::Location location;
  std::vector<Expr> targets; ///< Of Let, Var and Assign.
  llvm::StringRef update;    ///< The "+" of `+=`.
  /// What is assigned, tested, returned or called.
  std::optional<Expr> value;
  std::vector<Iteration> iterations;
  std::vector<Expr> pins;
  Block body;
  Block otherwise;
  std::optional<Argument> scratch;
  std::optional<Function> function;

  bool mentions(llvm::StringRef name) const;
  /// Whether it is a `break` or a `continue`, or an `if` that holds one.
  bool mayJump(bool orContinue = true) const;
  /// Whether a `break` in its body ends this loop.
  bool hasBreak() const;
};

struct Kernel {
  Name name;
  std::vector<Parameter> parameters;
  std::vector<Argument> arguments;
  std::vector<Expr> requirements;
  Block body;
  bool isInvariant = false;
};

struct File {
  std::vector<Name> imports;
  std::vector<Function> functions;
  std::vector<Statement> constants;
  std::vector<Kernel> kernels;
};

} // namespace raddle::frontend::ast
