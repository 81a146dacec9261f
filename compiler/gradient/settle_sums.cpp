// Starts each tensor's gradient, and hands it to the caller. Where no element gets two adds, they
// become plain stores in the tensor's own type. Where only an unsorted table of ragged starts could
// give it two, they stay adds, but in that type.
//
//     sum[:] = 0;  sum[m, k] += t;  da[:] = T(sum[:])     →     da[m, k] = T(t)
//
// Adds to one element take turns in L2. So where all work items add to one vector, as to a norm's
// weights, they share out several copies of it.
//
//     sum[n] += t;  dw[:] = T(sum[:])     →     copies[m % 32, n] += t;  dw[:] = T(colsum(copies))
#include "compiler/analysis/axis_groups.h"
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
  SmallVector<Operation *> reads = accessesOf(adjoint.sum, kernelOf(target), isRead);
  if (mayMeet || !cover(adds) ||
      (!reads.empty() && blockOf(reads.front())->isBeforeInBlock(blockOf(adds.front()))))
    fillWithZeros(atStart, target);
  for (Operation *add : adds) {
    TileBuilder builder = TileBuilder::before(add);
    Address::of(add).in(target).store(builder, add->getOperand(0), mayMeet);
    add->erase();
  }
  for (Operation *read : reads) {
    TileBuilder builder = TileBuilder::before(read);
    read->getResult(0).replaceAllUsesWith(
        builder.widen(Address::of(read).in(target).load(builder)));
    read->erase();
  }
}

/// The work items' indices that don't move an add.
SmallVector<Index> rivalsOf(Operation *add) {
  SmallVector<Value> address = Address::of(add).values();
  return llvm::filter_to_vector(indicesAround(add), [&](const Index &index) {
    return index.isParallel() &&
           llvm::none_of(address, [&](Value each) { return dependsOn(each, index.value); });
  });
}

bool areContended(const Adjoint &adjoint, ArrayRef<Operation *> writes) {
  return adjoint.wanted && !adjoint.given && !writes.empty() &&
         std::ssize(declaredExtentsOf(adjoint.sum)) < tile::maxRank &&
         accessesOf(adjoint.sum, kernelOf(adjoint.sum), isRead).empty() &&
         llvm::all_of(
             writes,
             [](Operation *write) {
               return isa<tile::StoreOp>(write) && isAdd(write) && !rivalsOf(write).empty() &&
                      longAxesOf(shapeOf(write->getOperand(0))).size() <= 1;
             });
}

void addToCopies(const Adjoint &adjoint, ArrayRef<Operation *> adds, const TileBuilder &atStart,
                 const TileBuilder &atEnd) {
  constexpr int64_t mostCopies = 32, mostElements = 1 << 20;
  tile::KernelOp kernel = kernelOf(adjoint.sum);
  TileBuilder host = hostBuilder(kernel);
  ScalarBuilder scalars = host.scalars();
  SmallVector<Value> extents(declaredExtentsOf(adjoint.sum));
  Value count = scalars.get(mostElements);
  for (Value extent : extents)
    count = scalars.div(count, scalars.max(extent, 1));
  count = scalars.clamp(count, 1, mostCopies);
  extents.insert(extents.begin(), count);
  Value copies = addTensor(kernel, "copies_d" + nameOf(adjoint.tensor), tile::Access::Scratch,
                           elementOf(adjoint.sum), extents, adjoint.sum.getLoc());
  auto inCopies = [&](const Address &address, const Address::Axis &copy) {
    Address moved = address.in(copies);
    moved.axes.insert(moved.axes.begin(), copy);
    return moved;
  };
  fillWithZeros(atStart, copies);
  for (Operation *add : adds) {
    TileBuilder builder = TileBuilder::before(add);
    Value item = builder.scalars().get(0);
    for (const Index &index : rivalsOf(add))
      item = builder.scalars().add(item, index.value);
    inCopies(Address::of(add), {.offset = builder.scalars().mod(item, count)})
        .store(builder, add->getOperand(0), /*adds=*/true);
    add->erase();
  }
  auto join = [&](TileBuilder &builder, const Address &address) {
    Value all =
        inCopies(address, {.offset = builder.scalars().get(0), .length = mostCopies}).load(builder);
    address.store(builder, builder.reshape(builder.sum(all, 0), address.shape()));
  };
  sweep(atEnd, adjoint.wanted, join, sweptElements / mostCopies);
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
    if (!isDeterministic && areContended(adjoint, writes)) {
      addToCopies(adjoint, writes, atStart, atEnd);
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
