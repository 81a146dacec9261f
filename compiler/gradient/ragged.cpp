#include "compiler/gradient/ragged.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

Slice sliceOf(ArrayRef<LinearForm> forms) {
  Slice slice;
  for (const LinearForm &form : forms)
    for (Value term : form.terms.keys())
      slice.add(term);
  return slice;
}

/// Looking at a view takes as long as filling about 2¹⁸ elements, so many small ones go unseen.
Value affordableViews(Value tensor, Value count) {
  constexpr int64_t freeViews = 32, elementsPerView = 1 << 18;
  TileBuilder host = hostBuilder(kernelOf(tensor));
  ScalarBuilder scalars = host.scalars();
  Value views = scalars.get(1);
  for (Value extent : declaredExtentsOf(tensor))
    views = scalars.mul(scalars.min(views, tile::maxExtent), extent);
  views = scalars.add(scalars.div(views, elementsPerView), freeViews);
  return scalars.select(scalars.less(views, count), 0, count);
}

} // namespace

std::optional<RaggedWrites> RaggedWrites::of(ArrayRef<Operation *> writes) {
  Address address = Address::of(writes.front());
  const auto *viewed = llvm::find_if(address.axes, [](const auto &each) { return each.start; });
  if (viewed == address.axes.end())
    return std::nullopt;
  RaggedWrites ragged;
  ragged.tensor = address.tensor;
  ragged.axis = viewed - address.axes.begin();
  ragged.start = formOf(viewed->start);
  ragged.end = formOf(viewed->end);

  tile::ParallelOp block = blockOf(writes.front());
  auto isAtTop = [&](Value term) { return term.getParentRegion()->isAncestor(&block.getRegion()); };
  auto readsWritten = [](Operation *op) {
    BlockArgument read = tile::tensorAccessedBy(op);
    return read && tile::writes(kernelOf(read), read);
  };
  Slice slice = sliceOf({ragged.start, ragged.end});
  auto groups = llvm::filter_to_vector(indicesAround(writes.front()), [&](const Index &index) {
    return slice.contains(index.value);
  });
  if (groups.size() != 1 || groups.front().owner() != block ||
      !llvm::all_of(ragged.start.terms.keys(), isAtTop) ||
      !llvm::all_of(ragged.end.terms.keys(), isAtTop) || llvm::any_of(slice.ops(), readsWritten) ||
      !coverViews(writes, ragged.axis, groups.front().value))
    return std::nullopt;
  ragged.group = groups.front();
  return ragged;
}

std::pair<Value, Value> RaggedWrites::findRun(TileBuilder &builder) const {
  ScalarBuilder scalars = builder.scalars();
  LoopBuilder loop(builder, affordableViews(tensor, group.count));
  Value zero = hostBuilder(kernelOf(tensor)).scalars().get(0);
  SmallVector<Value> run = loop.carry({zero, zero});
  IRMapping mapping;
  mapping.map(group.value, loop.index());
  sliceOf({start, end}).clone(*cast<tile::ParallelOp>(group.owner()).getBody(), builder, mapping);
  auto edgeAt = [&](const LinearForm &form, Value least) {
    Value sum = scalars.get(form.constant);
    for (auto [term, factor] : form.terms)
      sum = scalars.add(scalars.mul(mapping.lookupOrDefault(term), factor), sum);
    return scalars.clamp(sum, least, declaredExtentsOf(tensor)[axis]);
  };
  Value low = edgeAt(start, zero), high = edgeAt(end, low);

  // A view must adjoin the run at either end. Once one hasn't, the run is -1:-1, which none does.
  Value isFirst = scalars.equal(run[1], 0), follows = scalars.equal(low, run[1]),
        leads = scalars.equal(high, run[0]), isEmpty = scalars.equal(low, high);
  auto next = [&](Value old, Value ifFirst, Value ifFollows, Value ifLeads) {
    Value grown = scalars.select(follows, ifFollows, scalars.select(leads, ifLeads, -1));
    return scalars.select(isEmpty, old, scalars.select(isFirst, ifFirst, grown));
  };
  run = loop.finish({next(run[0], low, run[0], low), next(run[1], high, high, run[1])});
  return {scalars.max(run[0], 0), scalars.max(run[1], 0)};
}

void RaggedWrites::fillRest(const TileBuilder &at, Value target,
                            const std::optional<Address> &adjoin) const {
  // Each work item finds the run, so there are just enough of them to keep memory busy.
  constexpr int64_t enoughItems = 256;
  sweep(at, target, [&](TileBuilder &builder, Address address) {
    auto block = cast<tile::ParallelOp>(builder.getBlock()->getParentOp());
    TileBuilder atHost = hostBuilder(kernelOf(target));
    ScalarBuilder host = atHost.scalars(), scalars = builder.scalars();
    Value tiles = block.getCounts()[axis], takers = host.get(enoughItems), item = scalars.get(0);
    for (auto [position, index] : llvm::enumerate(block.getIndices())) {
      OpOperand &count = countOf(index);
      count.assign(host.max(count.get(), 1));
      takers = position == axis ? takers : host.div(takers, count.get());
      item = scalars.add(item, index);
    }
    Value taker = block.getIndices()[axis];
    countOf(taker).assign(takers = host.max(host.min(takers, tiles), 1));

    auto [first, last] = findRun(builder);
    if (adjoin) {
      BranchBuilder onlyOne(builder, scalars.equal(item, 0));
      adjoin->store(builder, scalars.min(last, 1));
      onlyOne.finish({}, {});
    }
    int64_t length = std::max<int64_t>(address.axes[axis].length, 1);
    Value from = scalars.ceilDiv(first, length);
    Value skipped = scalars.max(scalars.sub(scalars.div(last, length), from), 0);
    Value left = scalars.sub(scalars.sub(tiles, skipped), taker);
    LoopBuilder turns(builder, scalars.add(scalars.div(scalars.sub(left, 1), takers), 1));
    Value tile = scalars.add(scalars.mul(turns.index(), takers), taker);
    tile = scalars.select(scalars.less(tile, from), tile, scalars.add(tile, skipped));
    address.axes[axis].offset = scalars.mul(tile, length);
    address.store(builder, builder.zeros(address.shape()));
    turns.finish({});
  });
}

} // namespace raddle::gradient
