// Leaves the cache to rows that a work item reads twice, as a norm does. The last pass would
// push out the rows that other items have yet to read again, so its accesses take no room in L1.
//
//     for n { load x[m, n] }                 for n { load x[m, n] }
//     for n { load x[m, n]; load w[n]   →    for n { load transient x[m, n]; load w[n]
//             store y[m, n] }                        store transient y[m, n] }
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Whether each instruction of a warp covers whole sectors. Otherwise the next one needs the rest
/// of them in the cache.
bool coversSectors(Value tile, WindowOp window, const PassContext &context) {
  std::optional<int> axis = contiguousAxis(window, context.tensors);
  if (!tileOf(tile) || !axis)
    return false;
  const RegisterLayout &layout = layoutOf(tile);
  int64_t covered = vectorLength(window, context.tensors, layout.runLength(*axis));
  if (covered == 1) // The rows may start anywhere.
    return false;
  for (int64_t lane = 1; lane < warpSize && layout.threadCoordinate(lane)[*axis] == covered;
       lane *= 2)
    covered *= 2;
  return covered * bytesOf(window.getElementType()) >= sectorBytes * elementsPerByte(window);
}

} // namespace

LogicalResult keepRereadRows(tile::KernelOp kernel, const PassContext &context) {
  // The loops that step through each tensor, in a part that is the item's own.
  DenseMap<unsigned, llvm::SetVector<scf::ForOp>> passes;
  for (scf::ForOp loop : workOf(kernel).getOps<scf::ForOp>())
    for (LoadOp load : loop.getOps<LoadOp>())
      if (moves(load.getWindow(), loop.getInductionVar()) && !isSharedByWorkItems(load.getWindow()))
        passes[load.getWindowOp().getArgument()].insert(loop);

  for (auto &[tensor, loops] : passes) {
    if (loops.size() < 2)
      continue;
    scf::ForOp last = loops.back();
    for (LoadOp load : last.getOps<LoadOp>())
      if (load.getWindowOp().getArgument() == tensor &&
          coversSectors(load, load.getWindowOp(), context))
        load.setTransient(true);
    for (StoreOp store : last.getOps<StoreOp>())
      store.setTransient(!store.getAdd() && !needsOrdering(store) &&
                         coversSectors(store.getValue(), store.getWindowOp(), context));
  }
  return success();
}

} // namespace raddle
