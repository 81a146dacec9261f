// Starts each tensor's gradient, and hands it to the caller. Where no element gets two adds, they
// become plain stores in the tensor's own type. Where only an unsorted table of ragged starts could
// give it two, they stay adds, but in that type.
//
//     sum[:] = 0;  sum[m, k] += t;  da[:] = T(sum[:])     →     da[m, k] = T(t)
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/halves.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

bool addOnce(ArrayRef<Operation *> writes, ArrayRef<Oversized> oversized, bool isDeterministic) {
  return !writes.empty() && llvm::all_of(writes, isAdd) &&
         (areDisjoint(writes) || (!isDeterministic && areDisjointIfSorted(writes))) &&
         accessesOf(tile::tensorAccessedBy(writes.front()), blockOf(writes.front()), isRead)
             .empty() &&
         !isSummedOverRounds(writes.front(), oversized);
}

void storeOnce(const Adjoint &adjoint, ArrayRef<Operation *> adds, const TileBuilder &atStart) {
  Value target = adjoint.wanted ? adjoint.wanted
                                : addTensorLike(adjoint.tensor, "d" + nameOf(adjoint.tensor),
                                                tile::Access::Scratch,
                                                gradientElementOf(elementOf(adjoint.tensor)));
  bool mayMeet = !areDisjoint(adds);
  if (mayMeet || !cover(adds))
    fillWithZeros(atStart, target);
  for (Operation *add : adds) {
    TileBuilder builder = TileBuilder::before(add);
    Address::of(add).in(target).store(builder, add->getOperand(0), mayMeet);
    add->erase();
  }
  for (Operation *read : accessesOf(adjoint.sum, kernelOf(target), isRead)) {
    TileBuilder builder = TileBuilder::before(read);
    read->getResult(0).replaceAllUsesWith(
        builder.widen(Address::of(read).in(target).load(builder)));
    read->erase();
  }
}

} // namespace

void settleSums(tile::KernelOp kernel, const Adjoints &adjoints, ArrayRef<Oversized> oversized,
                bool isDeterministic) {
  auto atEnd = TileBuilder(kernel.getLoc(), OpBuilder::atBlockEnd(kernel.getBody())),
       atStart = atEnd;
  auto blocks = kernel.getOps<tile::ParallelOp>();
  if (auto first = llvm::find_if_not(blocks, isForward); first != blocks.end())
    atStart.setInsertionPoint(*first);
  for (const Adjoint &adjoint : adjoints.all()) {
    if (!adjoint.sum) {
      if (adjoint.wanted)
        fillWithZeros(atStart, adjoint.wanted);
      continue;
    }
    SmallVector<Operation *> writes = accessesOf(adjoint.sum, kernel, isWrite);
    if (!adjoint.given && addOnce(writes, oversized, isDeterministic)) {
      storeOnce(adjoint, writes, atStart);
      continue;
    }
    Value sum = adjoint.sum;
    if (adjoint.wanted && sum != adjoint.given && sum.getType() == adjoint.wanted.getType()) {
      sum = adjoint.wanted;
      Value(adjoint.sum).replaceUsesWithIf(sum, [](OpOperand &use) {
        return !isa<tile::ShapeOp>(use.getOwner());
      });
    }
    if (!adjoint.given)
      fillWithZeros(atStart, sum);
    else if (adjoint.given != sum)
      copy(atStart, adjoint.given, sum);
    if (adjoint.wanted && adjoint.wanted != sum)
      copy(atEnd, sum, adjoint.wanted);
  }
}

} // namespace raddle::gradient
