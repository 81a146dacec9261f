#include "compiler/frontend/signature.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/frontend/diagnostics.h"

using namespace mlir;

namespace raddle::frontend {

namespace {

runtime::Access toRuntime(tile::Access access) {
  switch (access) {
  case tile::Access::In:
    return runtime::Access::In;
  case tile::Access::Constant:
    return runtime::Access::Constant;
  case tile::Access::Out:
    return runtime::Access::Out;
  default:
    return runtime::Access::InOut;
  }
}

} // namespace

runtime::Signature signatureOf(tile::KernelOp kernel) {
  runtime::Signature signature{.name = kernel.getSymName().str()};
  for (StringRef name : kernel.getDimensions().getAsValueRange<StringAttr>())
    signature.dimensions.push_back(name.str());

  for (auto [position, type] : llvm::enumerate(kernel.getBody()->getArgumentTypes())) {
    auto view = dyn_cast<tile::ViewType>(type);
    tile::Access access = kernel.getArgumentAccess(position);
    if (access == tile::Access::Scratch)
      break;
    signature.arguments.push_back({.name = kernel.getArgumentName(position).str(),
                                   .type = toElementType(view ? view.getElementType() : type),
                                   .isTensor = static_cast<bool>(view),
                                   .access = toRuntime(access)});
  }
  for (auto shape : kernel.getOps<tile::ShapeOp>()) {
    unsigned position = tile::rootOf(shape.getArgument()).getArgNumber();
    if (kernel.isScratch(position))
      continue;
    runtime::Argument &argument = signature.arguments[position];
    for (auto [extent, text] : llvm::zip(shape.getExtents(), shape.getTexts())) {
      argument.shape.push_back(*toHostExpr(extent));
      argument.shapeText.push_back(cast<StringAttr>(text).str());
    }
  }
  for (auto require : kernel.getOps<tile::RequireOp>())
    signature.requirements.push_back(
        {*toHostExpr(require.getCondition()), require.getText().str(), describe(require.getLoc())});
  return signature;
}

} // namespace raddle::frontend
