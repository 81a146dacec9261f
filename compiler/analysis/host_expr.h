// The part of a kernel that the host evaluates at launch.
#pragma once

#include "dialects/tile/ops.h"
#include "runtime/signature.h"

#include <optional>

namespace raddle {

/// The value as an expression, if it is a scalar computed only from dimensions, extents, scalar
/// arguments, rounds and constants, by ops that the host has.
std::optional<runtime::Expr> toHostExpr(mlir::Value value);

/// Likewise for just the op that makes the value. `known` gives the expressions of its operands.
std::optional<runtime::Expr> toHostExpr(mlir::Value value,
                                        llvm::function_ref<runtime::Expr(mlir::Value)> known);

/// Whether the value is such an expression, and small enough for a grid's size to hold it several
/// times.
bool isSmallHostExpr(mlir::Value value);

/// The round of a `tile.round`. The runtime has no such leaf: this is a marked 0, so an expression
/// that holds it has its value in the first round.
runtime::Expr roundExpr();
bool dependsOnRound(const runtime::Expr &expr);
/// Whether the value is such an expression, and holds the round.
bool dependsOnRound(mlir::Value value);
void substituteRound(runtime::Expr &expr, int64_t round);

runtime::ElementType toElementType(mlir::Type type);

} // namespace raddle
