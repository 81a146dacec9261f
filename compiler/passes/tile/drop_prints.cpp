// Takes the prints out, since only the interpreter runs them. This comes early, so that whatever
// only they use is dead, and the code is that of the kernel without them.
//
//     %top = tile.reduce max %s axis 1           %top = tile.reduce max %s axis 1
//     tile.print ["top", ""] of %top       →
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

LogicalResult dropPrints(tile::KernelOp kernel, const PassContext &) {
  // Unrolling and inlining make many ops of one print in the source.
  DenseSet<Location> warned;
  kernel.walk([&](tile::PrintOp print) {
    if (warned.insert(print.getLoc()).second)
      emitWarning(print.getLoc(), "print runs only on the interpreter, and compiled code leaves it "
                                  "out; to see it, run with --on interp");
    print.erase();
  });
  return success();
}

} // namespace raddle
