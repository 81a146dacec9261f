// The derivative of each op that has no regions and touches no memory.
#pragma once

#include "compiler/gradient/cotangent.h"

namespace raddle::gradient {

/// What a rule may ask about the op's operands and its result.
struct RuleContext {
  TileBuilder &builder;
  /// The value again, as it is at the builder's place.
  llvm::function_ref<mlir::Value(mlir::Value)> primal;
};

/// The cotangent of one operand, from that of the result.
Cotangent pullBack(mlir::OpOperand &operand, const Cotangent &result, const RuleContext &context);

// By the file that holds them.
Cotangent pullThroughArithmetic(mlir::OpOperand &operand, const Cotangent &result,
                                const RuleContext &context);
Cotangent pullThroughMove(mlir::OpOperand &operand, const Cotangent &result,
                          const RuleContext &context);
Cotangent pullThroughProduct(mlir::OpOperand &operand, const Cotangent &result,
                             const RuleContext &context);

/// How many elements along the axis equal the extreme that `reduce` found.
mlir::Value countTies(TileBuilder &builder, tile::ReduceOp reduce);

/// The `u` of a divisor that is `c + exp(u)`, as in a sigmoid, or null. The quotient's rule goes
/// straight to that: where the exponential overflows, its own would multiply 0 by infinity.
mlir::Value logisticExponentOf(mlir::OpOperand &operand);

} // namespace raddle::gradient
