#include "compiler/passes/work/item_sequence.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/slice.h"
#include "compiler/target/card.h"

using namespace mlir;

namespace raddle {

Value extentOf(ScalarBuilder &scalars, Value count) {
  return scalars.clamp(count, 1, tooManyItems - 1);
}

void split(ScalarBuilder &scalars, Value position, ArrayRef<Value> lengths, ArrayRef<unsigned> axes,
           MutableArrayRef<Value> indices) {
  for (unsigned axis : axes) {
    indices[axis] = scalars.mod(position, lengths[axis]);
    position = scalars.div(position, lengths[axis]);
  }
}

ItemSequence::ItemSequence(tile::ParallelOp work, const WorkOrder &order, bool persistent,
                           ArrayRef<Value> extents, const Target &target, OpBuilder &builder)
    : work(work), order(order), persistent(persistent), extents(extents), tuned(target.heuristics),
      multiprocessors(cardFor(target.name).multiprocessors), builder(builder),
      scalars(builder, work.getLoc()) {}

SmallVector<Value> ItemSequence::itemAt(Value position) {
  SmallVector<Value> indices = decode(position);
  if (order.trend != 0)
    indices[order.axes[0]] = longestFirst(indices[order.axes[0]]);
  return indices;
}

/// The trips of the longest item's main loop, if its indices alone decide them; else null.
Value ItemSequence::longestTrips() {
  IRMapping mapping;
  for (auto [axis, index] : llvm::enumerate(work.getIndices()))
    mapping.map(index, axis == order.axes[0] && order.trend > 0 ? lastIndex(axis) : scalars.get(0));
  Value first = recompute(order.mainLoop.getLowerBound(), work.getRegion(), builder, mapping);
  Value end = recompute(order.mainLoop.getUpperBound(), work.getRegion(), builder, mapping);
  return first && end ? extentOf(scalars, scalars.sub(end, first)) : nullptr;
}

/// Over a few rounds, one long item that is drawn late costs more than pairs that fill their
/// waves do.
Value ItemSequence::beatsPairs(Value items) {
  Value pairs = scalars.ceilDiv(scalars.min(items, tooManyItems), 2);
  Value places = scalars.mul(scalars.ceilDiv(pairs, multiprocessors), multiprocessors);
  return arith::OrIOp::create(builder, work.getLoc(),
                              scalars.less(2 * tuned.balancingRounds * multiprocessors, items),
                              scalars.less(scalars.mul(pairs, 8), scalars.mul(places, 7)));
}

Value ItemSequence::drawsIfLong(Value hasCounter, Value items) {
  Value trips = longestTrips(), pays = scalars.less(multiprocessors, items);
  auto both = [&](Value a, Value b) -> Value {
    return arith::AndIOp::create(builder, work.getLoc(), a, b);
  };
  if (trips && toHostExpr(trips) && !order.mainLoop->getParentOfType<scf::ForOp>()) {
    // Where items have a trend, the mean one is half as long, and there is thrice as much to
    // gain.
    int64_t leastTrips =
        tuned.leastTicketedCycles * multiprocessors / std::max<int64_t>(order.cyclesPerTrip, 1);
    if (order.trend != 0)
      leastTrips = leastTrips * 2 / 3;
    pays = both(pays, scalars.less(leastTrips, scalars.mul(items, trips)));
  }
  if (order.trend != 0)
    pays = both(pays, beatsPairs(items));
  Value draws = both(hasCounter, pays);
  return toHostExpr(draws) ? draws : hasCounter;
}

/// Items go line by line along the fastest axis, longest first, so that few lines are in the
/// cache at once. The last lines form one group, as large as it takes for all CTAs to end
/// together and as the cache allows, whose longest items go first. CTAs that don't draw take
/// pairs instead.
SmallVector<Value> ItemSequence::itemOfTicket(Value position, Value items, Value drawn) {
  if (order.trend == 0)
    return decode(position);
  unsigned fastest = order.axes[0];
  Value length = extents[fastest], lines = extentOf(scalars, scalars.div(items, length)),
        trips = longestTrips();
  int64_t cachedTrips = tuned.groupBytes / std::max<int64_t>(order.bytesPerTrip, 1);
  Value wanted = scalars.add(scalars.div(tuned.balancingRounds * multiprocessors - 1, length), 1);
  Value grouped = extentOf(scalars, scalars.min(scalars.min(wanted, lines),
                                                scalars.div(cachedTrips, trips ? trips : length)));
  Value single = scalars.sub(lines, grouped),
        inGroup = scalars.sub(position, scalars.mul(single, length));
  Value within = scalars.clamp(inGroup, 0, tooManyItems - 1),
        inLine = scalars.mod(position, length);
  Value isGrouped = arith::AndIOp::create(builder, work.getLoc(), drawn, scalars.less(-1, inGroup));

  Value line = scalars.select(isGrouped, scalars.add(single, scalars.mod(within, grouped)),
                              scalars.div(position, length));
  Value rank = scalars.select(isGrouped, scalars.div(within, grouped), inLine);
  Value longest = order.trend > 0 ? scalars.sub(lastIndex(fastest), rank) : rank;
  SmallVector<Value> indices(extents.size());
  indices[fastest] = bounded(scalars.select(drawn, longest, longestFirst(inLine)), fastest);
  split(scalars, scalars.clamp(line, 0, tooManyItems - 1), extents,
        ArrayRef(order.axes).drop_front(), indices);
  return indices;
}

Value ItemSequence::planeItems() {
  return scalars.min(scalars.mul(extents[order.axes[0]], extents[order.axes[1]]), tooManyItems - 1);
}

Value ItemSequence::hasWideBands() {
  return scalars.less(tuned.fewRounds * multiprocessors, planeItems());
}

Value ItemSequence::itemsAbreast() {
  Value fillsBand = scalars.less(order.band - 1, extents[order.axes[0]]);
  return scalars.select(fillsBand, scalars.select(hasWideBands(), order.band, 1), 1);
}

SmallVector<Value> ItemSequence::decode(Value position) {
  SmallVector<Value> indices(extents.size());
  ArrayRef<unsigned> axes = order.axes;
  if (order.band > 1) {
    Value fast = extents[axes[0]], slow = extents[axes[1]], plane = planeItems();
    // CTAs that multicast must lie side by side in one band.
    Value widest =
        scalars.select(hasWideBands(), order.band,
                       std::max(tuned.narrowBand, order.multicast.empty() ? 1 : order.cluster));
    Value band = scalars.min(scalars.mul(slow, widest), tooManyItems - 1);
    Value inPlane = axes.size() > 2 ? scalars.mod(position, plane) : position;
    Value number = scalars.div(inPlane, band), start = scalars.mul(number, widest);
    Value width = scalars.clamp(scalars.sub(fast, start), 1, widest);
    Value inBand = scalars.mod(inPlane, band);
    indices[axes[0]] = bounded(scalars.add(start, scalars.mod(inBand, width)), axes[0]);
    // Every other band runs backward, and so starts with tiles that are still in the cache.
    Value along = scalars.div(inBand, width);
    along = scalars.select(scalars.equal(scalars.mod(number, 2), 0), along,
                           scalars.sub(lastIndex(axes[1]), along));
    indices[axes[1]] = bounded(along, axes[1]);
    position = scalars.div(position, plane);
    axes = axes.drop_front(2);
  }
  split(scalars, position, extents, axes, indices);
  return indices;
}

/// The clamp changes no value, but gives range analysis the index's bounds.
Value ItemSequence::bounded(Value index, unsigned axis) {
  return scalars.clamp(index, 0, lastIndex(axis));
}

Value ItemSequence::lastIndex(unsigned axis) { return scalars.sub(extents[axis], 1); }

/// For a persistent grid the order is longest, shortest, second longest, and so on.
Value ItemSequence::longestFirst(Value position) {
  Value rank = persistent ? scalars.div(position, 2) : position;
  Value mirror = scalars.max(scalars.sub(lastIndex(order.axes[0]), rank), 0);
  auto [longer, shorter] = order.trend > 0 ? std::pair(mirror, rank) : std::pair(rank, mirror);
  if (!persistent)
    return longer;
  return scalars.select(scalars.equal(scalars.mod(position, 2), 0), longer, shorter);
}

} // namespace raddle
