#include "dialects/tile/ops.h"

using namespace mlir;

namespace raddle::tile {
namespace {

SmallVector<Type> gradientTypesOf(ValueRange values) {
  return llvm::map_to_vector(values.getTypes(), gradientType);
}

} // namespace

Type gradientType(Type type) {
  return valueType(shapeOf(type), Float32Type::get(type.getContext()));
}

void CustomGradientOp::build(OpBuilder &, OperationState &state, ValueRange values,
                             ValueRange inputs) {
  state.addOperands(values);
  state.addOperands(inputs);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {
      static_cast<int32_t>(values.size()), static_cast<int32_t>(inputs.size())};
  state.addTypes(values.getTypes());
  Block &body = state.addRegion()->emplaceBlock();
  for (Type type : gradientTypesOf(values))
    body.addArgument(type, state.location);
}

LogicalResult CustomGradientOp::verifyRegions() {
  if (getValues().empty())
    return emitOpError("needs at least one value");
  if (!llvm::equal(getBody()->getArgumentTypes(), gradientTypesOf(getValues())))
    return emitOpError("needs a body that takes an f32 gradient for each value, of its shape");
  auto gradients = dyn_cast<GradientsOp>(getBody()->back());
  if (!gradients || !llvm::equal(gradients.getOperandTypes(), gradientTypesOf(getInputs())))
    return emitOpError("must end in a tile.gradients with an f32 value for each input, of its "
                       "shape");
  WalkResult walked = getBody()->walk([](Operation *op) -> WalkResult {
    if (hasEffect<MemoryEffects::Write>(op))
      return op->emitOpError("can't stand in a tile.custom_gradient, which may only load");
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

void dropCustomGradients(Operation *root) {
  root->walk([](CustomGradientOp op) {
    op.replaceAllUsesWith(op.getValues());
    op.erase();
  });
}

} // namespace raddle::tile
