// A work item often works out again what its range was computed from. It takes those values from
// the outer level instead. CSE would stop at the loads, but no outer level reads what the block
// writes.
//
//     parallel b in B {                        parallel b in B {
//       n = lengths[b]                   →       n = lengths[b]
//       parallel i in n {                        parallel i in n { x[:n][i] ... }
//         m = lengths[b]; x[:m][i] ... }       }
//     }
#include "compiler/passes/tile/reuse_outer_values.h"

#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

/// The ops of the levels around one, by a hash of what they compute.
using KnownOps = DenseMap<llvm::hash_code, SmallVector<Operation *, 1>>;

static void reuseIn(Block &level, KnownOps &known) {
  using Equivalence = OperationEquivalence;
  bool isOuter = !level.getOps<tile::ParallelOp>().empty();
  for (Operation &op : llvm::make_early_inc_range(level.without_terminator())) {
    if (auto inner = dyn_cast<tile::ParallelOp>(op))
      return reuseIn(*inner.getBody(), known);
    auto &alike =
        known[Equivalence::computeHash(&op, Equivalence::directHashValue,
                                       Equivalence::ignoreHashValue, Equivalence::IgnoreLocations)];
    auto *same = llvm::find_if(alike, [&](Operation *each) {
      return Equivalence::isEquivalentTo(each, &op, Equivalence::IgnoreLocations);
    });
    if (same != alike.end()) {
      op.replaceAllUsesWith(*same);
      op.erase();
    } else if (isOuter && llvm::none_of(op.getResultTypes(), llvm::IsaPred<RankedTensorType>)) {
      alike.push_back(&op); // A tile would hold its registers for as long as the block runs.
    }
  }
}

void reuseOuterValuesIn(tile::KernelOp kernel) {
  for (auto block : kernel.getOps<tile::ParallelOp>()) {
    KnownOps known;
    reuseIn(*block.getBody(), known);
  }
}

LogicalResult reuseOuterValues(tile::KernelOp kernel, const PassContext &) {
  reuseOuterValuesIn(kernel);
  return success();
}

} // namespace raddle
