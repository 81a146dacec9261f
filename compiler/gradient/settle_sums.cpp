// Starts each tensor's gradient, and hands it to the caller. Where no element gets two adds, they
// become plain stores in the tensor's own type. Where only an unsorted table of ragged starts could
// give it two, they stay adds for such a table, but in that type; see ragged.h.
//
//     sum[:] = 0;  sum[m, k] += t;  da[:] = T(sum[:])     →     da[m, k] = T(t)
//
// Where one work item makes all of an element's terms, the first starts the sum and the last ends
// it.
//
//     sum[:] = 0;  sum[t] += a;  sum[t] += b;  …     →     sum[t] = a;  dq[t] = T(sum[t] + b)
//
// Adds to one element take turns in L2. So where all work items add to one vector, as to a norm's
// weights, they share out several copies of it.
//
//     sum[n] += t;  dw[:] = T(sum[:])     →     copies[m % 32, n] += t;  dw[:] = T(colsum(copies))
#include "compiler/analysis/axis_groups.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/halves.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/ragged.h"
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

Address addFlag(tile::KernelOp kernel, StringRef name) {
  TileBuilder host = hostBuilder(kernel);
  return {addTensor(kernel, name, tile::Access::Scratch, host.getI32Type(), host.scalars().get(1),
                    kernel.getLoc()),
          {{.offset = host.scalars().get(0)}}};
}

void storeOnce(const Adjoint &adjoint, ArrayRef<Operation *> adds, const TileBuilder &atStart) {
  Value target = adjoint.wanted ? adjoint.wanted
                                : addTensorLike(adjoint.tensor, "d" + nameOf(adjoint.tensor),
                                                tile::Access::Scratch,
                                                gradientElementOf(elementOf(adjoint.tensor)));
  bool mayMeet = !areDisjoint(adds);
  SmallVector<Operation *> reads = accessesOf(adjoint.sum, kernelOf(target), isRead);
  bool isReadFirst =
      !reads.empty() && blockOf(reads.front())->isBeforeInBlock(blockOf(adds.front()));
  std::optional<Address> areApart;
  if (std::optional<RaggedWrites> ragged = isReadFirst ? std::nullopt : RaggedWrites::of(adds)) {
    if (mayMeet)
      areApart = addFlag(kernelOf(target), "views_adjoin");
    ragged->fillRest(atStart, target, areApart);
  } else if (mayMeet || !cover(adds) || isReadFirst) {
    fillWithZeros(atStart, target);
  }
  for (Operation *add : adds) {
    TileBuilder builder = TileBuilder::before(add);
    Address address = Address::of(add).in(target);
    Value term = builder.cast(add->getOperand(0), elementOf(target));
    if (areApart) {
      Value flag = builder.cast(areApart->load(builder), builder.getI64Type());
      BranchBuilder branch(builder, builder.scalars().less(0, flag));
      address.store(builder, term);
      branch.enter(1);
      address.store(builder, term, /*adds=*/true);
      branch.finish({}, {});
    } else {
      address.store(builder, term, mayMeet);
    }
    add->erase();
  }
  for (Operation *read : reads) {
    TileBuilder builder = TileBuilder::before(read);
    read->getResult(0).replaceAllUsesWith(
        builder.widen(Address::of(read).in(target).load(builder)));
    read->erase();
  }
}

void sumInLayers(const Adjoint &adjoint, ArrayRef<Layer> layers) {
  Value sum = adjoint.sum.getType() == adjoint.wanted.getType() ? adjoint.wanted : adjoint.sum;
  for (const Layer &layer : layers)
    for (Operation *add : layer) {
      TileBuilder builder = TileBuilder::before(add);
      Address address = Address::of(add).in(sum);
      if (&layer == &layers.back())
        address.in(adjoint.wanted)
            .store(builder, builder.add(address.load(builder), add->getOperand(0)));
      else
        address.store(builder, add->getOperand(0), /*adds=*/&layer != &layers.front());
      add->erase();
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
    if (!adjoint.given && adjoint.wanted && oversized.empty() && llvm::all_of(writes, isAdd) &&
        accessesOf(adjoint.sum, kernel, isRead).empty())
      if (SmallVector<Layer> layers = layersOf(writes); layers.size() > 1) {
        sumInLayers(adjoint, layers);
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
