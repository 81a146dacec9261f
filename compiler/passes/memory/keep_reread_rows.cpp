// Leaves the cache to rows that a work item reads twice, as a norm does. The second pass would
// push out the rows that other items have yet to read again, so its accesses take no room there.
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

/// Whether each instruction of a load takes all that its warp wants of its sectors. Otherwise the
/// next one needs them in the cache.
bool takesWholeSectors(LoadOp load, const PassContext &context) {
  WindowOp window = load.getWindowOp();
  std::optional<int> axis = contiguousAxis(window, context.tensors);
  if (!tileOf(load) || !axis)
    return false;
  int64_t run = layoutOf(load).runLength(*axis);
  return run > 1 && vectorLength(window, context.tensors, run) == run;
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
      if (load.getWindowOp().getArgument() == tensor && takesWholeSectors(load, context))
        load.setTransient(true);
    for (StoreOp store : last.getOps<StoreOp>())
      store.setTransient(!store.getAdd() && !needsOrdering(store));
  }
  return success();
}

} // namespace raddle
