// Checks what depends on each `tile.round`.
#include "compiler/frontend/verify/verify.h"

using namespace mlir;

namespace raddle::frontend {

LogicalResult verifyRounds(tile::KernelOp kernel) {
  DenseMap<Operation *, tile::RoundOp> repeatedBy;
  for (tile::RoundOp round : kernel.getOps<tile::RoundOp>()) {
    for (Operation *dependent : round.getDependents())
      if (isa<tile::ShapeOp, tile::RequireOp>(dependent))
        return dependent->emitError()
               << (isa<tile::ShapeOp>(dependent) ? "a shape" : "a requirement")
               << " holds for the whole launch, so it can't depend on a round";
    for (tile::ParallelOp block : round.getRun()) {
      auto [earlier, isNew] = repeatedBy.try_emplace(block, round);
      if (isNew)
        continue;
      InFlightDiagnostic error =
          block.emitError("this block lies in the runs of two rounds, which may not overlap");
      for (tile::RoundOp each : {earlier->second, round})
        error.attachNote(each.getLoc()) << "this round repeats it";
      return error;
    }
  }
  return success();
}

} // namespace raddle::frontend
