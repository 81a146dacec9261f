// No alignment speeds up a tensor whose elements are only accessed one by one, so a launch needn't
// check its alignment. From here on, nothing may be derived from it either.
//
//     tile.kernel @k(%lengths, %x) {      →     tile.kernel @k(%lengths, %x)
//       sched.load %lengths[%b]                     attributes {sched.by_element = [0]} {
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

LogicalResult relaxAlignments(tile::KernelOp kernel, const PassContext &) {
  auto isTile = [](Operation *user) {
    auto window = dyn_cast<sched::WindowOp>(user);
    return window && !window.getShape().empty();
  };
  SmallVector<int32_t> positions;
  for (BlockArgument argument : kernel.getBody()->getArguments())
    if (!kernel.isScratch(argument.getArgNumber()) && llvm::none_of(argument.getUsers(), isTile))
      positions.push_back(static_cast<int32_t>(argument.getArgNumber()));
  kernel->setAttr(byElementAttribute, DenseI32ArrayAttr::get(kernel.getContext(), positions));
  return success();
}

} // namespace raddle
