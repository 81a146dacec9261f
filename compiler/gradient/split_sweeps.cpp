// Gives a block of its own to a recurrence's forward sweep, if the loop multiplies. The reversed
// loop can then load its tape ahead. Any other sweep stays, so that its tape is still in the cache.
//
//     parallel h {                                 parallel h { for t { tape[h, t] = s; s = … } }
//       for t { tape[h, t] = s; s = … }      →     parallel h { for t reversed { … tape[h, t] } }
//       for t reversed { … tape[h, t] } }
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {

static bool isSweep(scf::ForOp loop) {
  tile::ParallelOp block = blockOf(loop);
  SmallVector<Operation *> writes = llvm::filter_to_vector(collect<Operation *>(loop), isWrite);
  auto fillsTape = [&](Operation *write) {
    Value tensor = tile::tensorAccessedBy(write);
    return !isAdd(write) && accessesOf(tensor, kernelOf(tensor), isWrite).size() == 1 &&
           accessesOf(tensor, block, isRead).size() ==
               accessesOf(tensor, kernelOf(tensor), isRead).size() &&
           accessOf(tensor) == tile::Access::Scratch &&
           llvm::none_of(Slice(write).ops(), [&](Operation *op) {
             return isRead(op) && tile::writes(block, tile::tensorAccessedBy(op));
           });
  };
  return loop->use_empty() && contains<tile::DotOp>(loop) && !writes.empty() &&
         llvm::all_of(writes, fillsTape);
}

void splitSweeps(tile::ParallelOp block) {
  SmallVector<scf::ForOp> sweeps =
      llvm::filter_to_vector(itemOf(block).getOps<scf::ForOp>(), isSweep);
  if (sweeps.empty())
    return;
  IRMapping mapping;
  OpBuilder(block).clone(*block, mapping);
  for (Operation *write : llvm::filter_to_vector(collect<Operation *>(block), isWrite)) {
    bool moves = llvm::any_of(sweeps, [&](scf::ForOp loop) { return loop->isAncestor(write); });
    (moves ? write : mapping.lookup(write))->erase();
  }
}

} // namespace raddle::gradient
