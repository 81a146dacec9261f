#include "compiler/passes/memory/shared_operands.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Whether `store` is in a loop, and feeds one product that no later iteration needs. That product
/// can wait until the slowest warpgroup has made its part.
bool feedsOnlyStores(SmemStoreOp store) {
  auto loop = dyn_cast<scf::ForOp>(store->getParentOp());
  SmallVector<Operation *> readers = usersOfMemory(store.getBuffer());
  llvm::erase(readers, store.getOperation());
  if (!loop || !llvm::hasSingleElement(readers) || !isa<MmaOp>(readers.front()))
    return false;
  llvm::SetVector<Operation *> dependents(readers.begin(), readers.end());
  for (size_t next = 0; next < dependents.size(); ++next) {
    // Delaying a release would hold the other operand's slot for longer.
    Operation *op = dependents[next];
    if (op->getParentOp() != loop || isa<scf::YieldOp, scf::ForOp, ReleaseOp>(op) ||
        writesSharedMemory(op))
      return false;
    dependents.insert_range(op->getUsers());
  }
  return true;
}

/// Whether the loop can make the operand that `store` shares an iteration early.
bool canStoreEarly(SmemStoreOp store) {
  return isa<scf::ForOp>(store->getParentOp()) && isDecoded(store.getValue()) &&
         store.getBuffer().getDefiningOp<AllocOp>() &&
         llvm::all_of(usersOfMemory(store.getBuffer()), [&](Operation *user) {
           return user == store || (user->getBlock() == store->getBlock() && isa<MmaOp>(user));
         });
}

} // namespace

bool canRunAheadOfProduct(SmemStoreOp store) {
  return canStoreEarly(store) || feedsOnlyStores(store);
}

} // namespace raddle
