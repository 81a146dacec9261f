// Takes out the derivatives that functions declare, with whatever only they use. The code is then
// that of the kernel without them.
//
//     %r = math.roundeven %x                        %r = math.roundeven %x
//     %y = tile.custom_gradient %r of %x { … }  →   tile.store %r
//     tile.store %y
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

LogicalResult dropGradients(tile::KernelOp kernel, const PassContext &) {
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>()) {
    if (!contains<tile::CustomGradientOp>(block))
      continue;
    tile::dropCustomGradients(block);
    eraseDeadOps(block);
  }
  return success();
}

} // namespace raddle
