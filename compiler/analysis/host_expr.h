// The part of a kernel that the host evaluates at launch.
#pragma once

#include "dialects/tile/ops.h"
#include "runtime/signature.h"

#include <optional>

namespace raddle {

/// The value as an expression, if it is a scalar computed only from dimensions, extents, scalar
/// arguments and constants, by ops that the host has.
std::optional<runtime::Expr> toHostExpr(mlir::Value value);

/// Likewise for just the op that makes the value. `known` gives the expressions of its operands.
std::optional<runtime::Expr> toHostExpr(mlir::Value value,
                                        llvm::function_ref<runtime::Expr(mlir::Value)> known);

/// Whether the value is such an expression, and small enough for a grid's size to hold it several
/// times.
bool isSmallHostExpr(mlir::Value value);

runtime::ElementType toElementType(mlir::Type type);

} // namespace raddle
