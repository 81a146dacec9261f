// Maps work items to CTAs. Each CTA loops over its work units and decodes the indices of each item.
// A unit is one item, or, in a persistent grid whose trip counts grow along an index, a long item
// with a short one, so that all units weigh the same. With tickets, a CTA draws its next item when
// it is ready for one instead. A CTA pair takes each unit together. Ranges that only the device can
// count become loops around the work loop.
//
//     tile.parallel (%m, %n) in (%rows, %columns)      sched.grid %units cluster 2 persistent
//                                                  →   sched.work_loop cta_id to %units
//                                                              step cta_count {
//                                                      ^bb0(%unit): %m, %n = ... %unit ...
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"
#include "compiler/passes/work/work_order.h"
#include "compiler/target/card.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// One past the most items that a grid can have, so that the launch refuses such a count.
constexpr int64_t tooManyItems = int64_t{1} << 31;

class WorkMapper {
public:
  WorkMapper(tile::ParallelOp work, WorkOrder order, bool persistent, const Target &target)
      : work(work), tuned(target.heuristics), multiprocessors(cardFor(target.name).multiprocessors),
        order(std::move(order)), persistent(persistent), isCountedOnDevice(isInnerLevel(work)),
        ctasPerItem(isPaired(work->getParentOfType<tile::KernelOp>()) ? 2 : 1),
        rewriter(work->getParentOp()), scalars(rewriter, work.getLoc()) {}

  void map() {
    SmallVector<tile::ParallelOp> levels{work};
    while (isInnerLevel(levels.front()))
      levels.insert(levels.begin(), cast<tile::ParallelOp>(levels.front()->getParentOp()));
    Operation *role = levels.front()->getParentOp();
    rewriter.setInsertionPoint(role);
    Box outermost = boxOf(levels.front());
    // Where only the device can count the items, every CTA that fits the card looks for some.
    Value units =
        levels.size() == 1
            ? scalars.mul(unitsOf(outermost.items), ctasPerItem)
            : scalars.select(scalars.less(outermost.items, tooManyItems),
                             scalars.mul(scalars.min(outermost.items, 1), tooManyItems - 1),
                             tooManyItems);
    GridOp::create(rewriter, work.getLoc(), units, order.cluster * ctasPerItem, persistent,
                   /*uncounted=*/levels.size() > 1);
    enableMulticast(role);

    rewriter.setInsertionPoint(levels.front());
    if (levels.size() > 1)
      walkOutermost(levels, outermost);
    else
      takeUnits(outermost, startDealing(outermost, scalars.get(0), amongAll()));
  }

private:
  /// The items of one level.
  struct Box {
    Value items;                ///< At most `tooManyItems`.
    SmallVector<Value> extents; ///< How many lie along each axis; at least 1.
  };

  /// A CTA takes the units from `first` on, `takers` apart. With tickets, `first` is instead the
  /// ticket that stands for a box's first item.
  struct Dealing {
    Value first, takers;
  };

  Box boxOf(tile::ParallelOp level) {
    Box box{scalars.get(1)};
    for (Value count : level.getCounts()) {
      box.items =
          scalars.min(scalars.mul(box.items, scalars.clamp(count, 0, tooManyItems)), tooManyItems);
      box.extents.push_back(extentOf(count));
    }
    return box;
  }

  /// The launch refuses too many items where the host counts them. Here only the kernel can.
  void checkCount(const Box &box, Location location) {
    if (Ranges().greatest(box.items) < tooManyItems)
      return;
    cf::AssertOp::create(rewriter, location, scalars.less(box.items, tooManyItems),
                         "a range has fewer than 2^31 work items");
  }

  Value extentOf(Value count) { return scalars.clamp(count, 1, tooManyItems - 1); }

  bool unitsArePairs() const { return order.trend != 0 && persistent && !order.isTicketed; }

  /// The trips of the longest item's main loop, if its indices alone decide them; else null.
  Value longestTrips() {
    IRMapping mapping;
    for (auto [axis, index] : llvm::enumerate(work.getIndices()))
      mapping.map(index,
                  axis == order.axes[0] && order.trend > 0 ? lastIndex(axis) : scalars.get(0));
    Value first = recompute(order.mainLoop.getLowerBound(), work.getRegion(), rewriter, mapping);
    Value end = recompute(order.mainLoop.getUpperBound(), work.getRegion(), rewriter, mapping);
    return first && end ? extentOf(scalars.sub(end, first)) : nullptr;
  }

  /// Over a few rounds, one long item that is drawn late costs more than pairs that fill their
  /// waves do.
  Value beatsPairs(Value items) {
    Value pairs = scalars.ceilDiv(scalars.min(items, tooManyItems), 2);
    Value places = scalars.mul(scalars.ceilDiv(pairs, multiprocessors), multiprocessors);
    return arith::OrIOp::create(rewriter, work.getLoc(),
                                scalars.less(2 * tuned.balancingRounds * multiprocessors, items),
                                scalars.less(scalars.mul(pairs, 8), scalars.mul(places, 7)));
  }

  /// Whether a launch is long enough to draw tickets. Where only the device can tell, it does.
  Value drawsTickets(const Box &box) {
    Value hasCounter = HasWorkspaceOp::create(rewriter, work.getLoc(), rewriter.getI1Type());
    if (order.alwaysDraws || isCountedOnDevice)
      return hasCounter;
    extents = box.extents;
    Value trips = longestTrips(), pays = scalars.less(multiprocessors, box.items);
    auto both = [&](Value a, Value b) -> Value {
      return arith::AndIOp::create(rewriter, work.getLoc(), a, b);
    };
    if (trips && toHostExpr(trips) && !order.mainLoop->getParentOfType<scf::ForOp>()) {
      // Where items have a trend, the mean one is half as long, and there is thrice as much to
      // gain.
      int64_t leastTrips =
          tuned.leastTicketedCycles * multiprocessors / std::max<int64_t>(order.cyclesPerTrip, 1);
      if (order.trend != 0)
        leastTrips = leastTrips * 2 / 3;
      pays = both(pays, scalars.less(leastTrips, scalars.mul(box.items, trips)));
    }
    if (order.trend != 0)
      pays = both(pays, beatsPairs(box.items));
    Value draws = both(hasCounter, pays);
    return toHostExpr(draws) ? draws : hasCounter;
  }

  Dealing startDealing(const Box &outermost, Value queue, Dealing dealing) {
    if (!order.isTicketed)
      return dealing;
    drawn = drawsTickets(outermost);
    // Pairs would leave SMs idle where there is one for each item.
    Value run = scalars.get(order.trend != 0 ? 2 : 1);
    if (!isCountedOnDevice)
      run = scalars.select(scalars.less(dealing.takers, outermost.items), run, 1);
    TicketsOp::create(rewriter, work.getLoc(), drawn, queue, dealing.first, dealing.takers, run);
    return {scalars.get(0), dealing.takers};
  }

  /// Builds the work loop over a box, and returns the ticket that follows the box's last.
  Value takeTickets(const Box &box, Dealing dealing) {
    if (isCountedOnDevice)
      checkCount(box, work.getLoc());
    Value items = scalars.min(box.items, tooManyItems - 1), end = scalars.add(dealing.first, items);
    Value ticket = enterLoop(dealing.first, end, dealing.takers);
    cast<WorkLoopOp>(ticket.getParentBlock()->getParentOp()).setTicketed(true);
    Value position = scalars.clamp(scalars.sub(ticket, dealing.first), 0, tooManyItems - 2);
    SmallVector<Value> indices =
        order.trend == 0 ? decode(position) : decodeTicket(position, items);
    inlineLevel(work, indices);
    return end;
  }

  /// Items go line by line along the fastest axis, longest first, so that few lines are in the
  /// cache at once. The last lines form one group, as large as it takes for all CTAs to end
  /// together and as the cache allows, whose longest items go first. CTAs that don't draw take
  /// pairs instead.
  SmallVector<Value> decodeTicket(Value position, Value items) {
    unsigned fastest = order.axes[0];
    Value length = extents[fastest], lines = extentOf(scalars.div(items, length)),
          trips = longestTrips();
    int64_t cachedTrips = tuned.groupBytes / std::max<int64_t>(order.bytesPerTrip, 1);
    Value wanted = scalars.add(scalars.div(tuned.balancingRounds * multiprocessors - 1, length), 1);
    Value grouped = extentOf(
        scalars.min(scalars.min(wanted, lines), scalars.div(cachedTrips, trips ? trips : length)));
    Value single = scalars.sub(lines, grouped),
          inGroup = scalars.sub(position, scalars.mul(single, length));
    Value within = scalars.clamp(inGroup, 0, tooManyItems - 1),
          inLine = scalars.mod(position, length);
    Value isGrouped =
        arith::AndIOp::create(rewriter, work.getLoc(), drawn, scalars.less(-1, inGroup));

    Value line = scalars.select(isGrouped, scalars.add(single, scalars.mod(within, grouped)),
                                scalars.div(position, length));
    Value rank = scalars.select(isGrouped, scalars.div(within, grouped), inLine);
    Value longest = order.trend > 0 ? scalars.sub(lastIndex(fastest), rank) : rank;
    SmallVector<Value> indices(extents.size());
    indices[fastest] = bounded(scalars.select(drawn, longest, longestFirst(inLine)), fastest);
    split(scalars.clamp(line, 0, tooManyItems - 1), extents, ArrayRef(order.axes).drop_front(),
          indices);
    return indices;
  }

  Value unitsOf(Value items) {
    if (!unitsArePairs())
      return items;
    return scalars.select(scalars.less(items, tooManyItems), scalars.ceilDiv(items, 2), items);
  }

  void inlineLevel(tile::ParallelOp level, ValueRange indices) {
    rewriter.eraseOp(level.getBody()->getTerminator());
    rewriter.inlineBlockBefore(level.getBody(), &*rewriter.getInsertionPoint(), indices);
    rewriter.eraseOp(level);
  }

  /// Builds the work loop over a box, and returns this CTA's first unit in the next box. A CTA has
  /// no unit in most boxes, so the count is checked and divided only where it has one.
  Value takeUnits(const Box &box, Dealing dealing) {
    extents = box.extents;
    if (order.isTicketed)
      return takeTickets(box, dealing);
    Value items = scalars.min(box.items, tooManyItems - 1);
    Value units =
        unitsArePairs() ? scalars.max(scalars.sub(items, scalars.div(items, 2)), 0) : items;
    Value beyond = scalars.sub(dealing.first, units);
    auto deal = [&] {
      if (isCountedOnDevice)
        checkCount(box, work.getLoc());
      Value later = scalars.max(scalars.sub(-1, beyond), 0);
      Value afterLast = scalars.mod(later, dealing.takers);
      Value taken = scalars.add(scalars.div(later, dealing.takers), 1);
      if (unitsArePairs()) {
        Value unpaired = scalars.select(scalars.equal(afterLast, 0), scalars.mod(items, 2), 0);
        taken = scalars.min(scalars.sub(scalars.mul(taken, 2), unpaired), items);
      }
      return SmallVector{taken, scalars.sub(scalars.sub(dealing.takers, 1), afterLast)};
    };
    ValueRange dealt = onlyIf(scalars.less(beyond, 0), deal, {scalars.get(0), beyond});
    SmallVector<Value> indices =
        decode(unitsArePairs() ? loopOverPairs(dealt[0], dealing)
                               : enterLoop(dealing.first, items, dealing.takers));
    if (order.trend != 0)
      indices[order.axes[0]] = longestFirst(indices[order.axes[0]]);
    inlineLevel(work, indices);
    return dealt[1];
  }

  /// A branch around divisions, which take about as long as all the rest of the walk.
  ValueRange onlyIf(Value condition, function_ref<SmallVector<Value>()> compute,
                    ValueRange otherwise) {
    OpBuilder::InsertionGuard guard(rewriter);
    auto branch = scf::IfOp::create(rewriter, work.getLoc(), otherwise.getTypes(), condition,
                                    /*withElseRegion=*/true);
    rewriter.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(rewriter, work.getLoc(), compute());
    rewriter.setInsertionPointToStart(branch.elseBlock());
    scf::YieldOp::create(rewriter, work.getLoc(), otherwise);
    return branch.getResults();
  }

  /// A limit on `count` that holds for all items of `outer`, or null. `fuel` bounds the search.
  Value limitOf(Value count, tile::ParallelOp outer, int &fuel) {
    if (--fuel < 0)
      return nullptr;
    IRMapping mapping;
    if (Value same = recompute(count, outer.getRegion(), rewriter, mapping))
      return same;
    Operation *op = count.getDefiningOp();
    auto limitOfOperand = [&](unsigned index) {
      return limitOf(op->getOperand(index), outer, fuel);
    };
    if (isa_and_present<arith::MinSIOp>(op)) {
      Value limit = limitOfOperand(0);
      return limit ? limit : limitOfOperand(1);
    }
    if (isa_and_present<arith::SubIOp>(op) && Ranges().least(op->getOperand(1)) >= 0)
      return limitOfOperand(0);
    if (isa_and_present<arith::SelectOp>(op)) {
      Value ifTrue = limitOfOperand(1), ifFalse = limitOfOperand(2);
      return ifTrue && ifFalse ? scalars.max(ifTrue, ifFalse) : nullptr;
    }
    if (!isa_and_present<arith::AddIOp, tile::DivOp>(op))
      return nullptr;
    std::optional<int64_t> constant = getConstantIntValue(op->getOperand(1));
    Value limit = constant > 0 ? limitOfOperand(0) : nullptr;
    if (!limit)
      return nullptr;
    if (isa<tile::DivOp>(op))
      return scalars.div(limit, *constant);
    return scalars.add(scalars.min(limit, INT64_MAX - *constant), *constant);
  }

  /// Groups are large, so that uneven items even out. But where the inner counts have a limit
  /// and the work is short, each group is just large enough for one outer item.
  Value countGroups(ArrayRef<tile::ParallelOp> levels, Value items, Value clusters) {
    Value large = scalars.div(items, tuned.itemsPerGroup), most = scalars.get(1);
    for (tile::ParallelOp level : levels.drop_front()) {
      for (Value count : level.getCounts()) {
        int fuel = 32;
        Value limit = limitOf(count, levels.front(), fuel);
        if (!limit)
          return large;
        most = extentOf(scalars.mul(most, extentOf(limit)));
      }
    }
    Value small = scalars.div(clusters, extentOf(scalars.ceilDiv(most, order.cluster)));
    return scalars.select(scalars.less(scalars.mul(small, tuned.fewRounds), items), large,
                          scalars.min(small, items));
  }

  /// Groups of clusters divide the outermost items among them, so that none has many to count.
  void walkOutermost(ArrayRef<tile::ParallelOp> levels, const Box &box) {
    auto [cta, ctas] = amongAll();
    Value cluster = scalars.div(cta, order.cluster);
    Value clusters = scalars.max(scalars.div(ctas, order.cluster), 1);
    Value groups = scalars.clamp(countGroups(levels, box.items, clusters), 1, clusters);
    if (order.isTicketed)
      groups = scalars.min(groups, TicketsOp::mostQueues);
    auto divide = [&] {
      Value group = scalars.mod(cluster, groups);
      Value later = scalars.max(scalars.sub(scalars.sub(clusters, 1), group), 0);
      return SmallVector{group, scalars.div(cluster, groups),
                         scalars.add(scalars.div(later, groups), 1)};
    };
    ValueRange place = onlyIf(scalars.less(1, groups), divide, {scalars.get(0), cluster, clusters});
    Value group = place[0], rank = place[1], size = place[2];
    Dealing dealing{scalars.add(scalars.mul(rank, order.cluster), scalars.mod(cta, order.cluster)),
                    extentOf(scalars.mul(size, order.cluster))};
    walk(levels, box, {group, groups}, startDealing(box, group, dealing));
  }

  /// Goes through the `outer` items of the first level. The units of all their boxes are dealt
  /// round-robin as one sequence, so this returns this CTA's first unit in the next box.
  Value walk(ArrayRef<tile::ParallelOp> levels, const Box &box, Dealing outer, Dealing dealing) {
    auto loop =
        scf::ForOp::create(rewriter, work.getLoc(), outer.first,
                           scalars.min(box.items, tooManyItems - 1), outer.takers, dealing.first);
    rewriter.setInsertionPointToStart(loop.getBody());
    dealing.first = scalars.clamp(loop.getRegionIterArg(0), 0,
                                  order.isTicketed ? INT64_MAX / 2 : tooManyItems - 1);
    auto yield = scf::YieldOp::create(rewriter, work.getLoc(), dealing.first);
    rewriter.setInsertionPoint(yield);
    SmallVector<Value> indices(box.extents.size(), loop.getInductionVar());
    if (indices.size() > 1)
      split(loop.getInductionVar(), box.extents,
            llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(indices.size()))), indices);
    inlineLevel(levels.front(), indices);

    // What stands before the inner level computes its counts.
    rewriter.setInsertionPoint(yield);
    Box inner = boxOf(levels[1]);
    if (levels.size() > 2) {
      checkCount(inner, levels[1]->getLoc());
      yield->setOperand(
          0, walk(levels.drop_front(), inner, {scalars.get(0), scalars.get(1)}, dealing));
    } else {
      yield->setOperand(0, takeUnits(inner, dealing));
    }
    return loop.getResult(0);
  }

  Dealing amongAll() {
    Value cta = scalars.div(CtaIdOp::create(rewriter, work.getLoc()).getResult(), ctasPerItem);
    Value ctas = CtaCountOp::create(rewriter, work.getLoc());
    return {cta, ctasPerItem == 1 ? ctas : scalars.ceilDiv(ctas, ctasPerItem)};
  }

  /// This and `loopOverPairs` return the current item's position, and leave the builder in the
  /// loop.
  Value enterLoop(Value begin, Value end, Value step) {
    auto loop = WorkLoopOp::create(rewriter, work.getLoc(), begin, end, step);
    rewriter.setInsertionPointToStart(loop.getBody());
    rewriter.setInsertionPoint(NextItemOp::create(rewriter, work.getLoc()));
    return loop.getBody()->getArgument(0);
  }

  Value loopOverPairs(Value taken, Dealing dealing) {
    auto [cta, ctas] = dealing;
    Value round = enterLoop(scalars.get(0), taken, scalars.get(1));
    Value pair = scalars.add(cta, scalars.mul(scalars.div(round, 2), ctas));
    return scalars.min(scalars.add(scalars.mul(pair, 2), scalars.mod(round, 2)), tooManyItems - 1);
  }

  /// A cluster's CTAs hold consecutive items, which differ only along the fastest axis if that
  /// has a multiple of their number.
  void enableMulticast(Operation *role) {
    if (order.multicast.empty())
      return;
    Value aligned =
        scalars.equal(scalars.mod(extentOf(work.getCounts()[order.axes[0]]), order.cluster), 0);
    for (CopyOp copy : order.multicast) {
      copy.setMulticast(true);
      copy.getChannelOp().getMulticastMutable().assign(aligned);
      copy.getChannelOp()->moveBefore(role);
    }
  }

  SmallVector<Value> decode(Value position) {
    SmallVector<Value> indices(extents.size());
    ArrayRef<unsigned> axes = order.axes;
    if (order.band > 1) {
      Value fast = extents[axes[0]], slow = extents[axes[1]];
      Value plane = scalars.min(scalars.mul(fast, slow), tooManyItems - 1);
      Value band = scalars.min(scalars.mul(slow, order.band), tooManyItems - 1);
      Value inPlane = axes.size() > 2 ? scalars.mod(position, plane) : position;
      Value start = scalars.mul(scalars.div(inPlane, band), order.band);
      Value width = scalars.clamp(scalars.sub(fast, start), 1, order.band);
      Value inBand = scalars.mod(inPlane, band);
      indices[axes[0]] = bounded(scalars.add(start, scalars.mod(inBand, width)), axes[0]);
      indices[axes[1]] = bounded(scalars.div(inBand, width), axes[1]);
      position = scalars.div(position, plane);
      axes = axes.drop_front(2);
    }
    split(position, extents, axes, indices);
    return indices;
  }

  /// Sets `indices` along `axes`, the fastest first, to the digits of `position`.
  void split(Value position, ArrayRef<Value> lengths, ArrayRef<unsigned> axes,
             MutableArrayRef<Value> indices) {
    for (unsigned axis : axes) {
      indices[axis] = scalars.mod(position, lengths[axis]);
      position = scalars.div(position, lengths[axis]);
    }
  }

  /// The clamp changes no value, but gives range analysis the index's bounds.
  Value bounded(Value index, unsigned axis) { return scalars.clamp(index, 0, lastIndex(axis)); }

  Value lastIndex(unsigned axis) { return scalars.sub(extents[axis], 1); }

  /// For a persistent grid the order is longest, shortest, second longest, and so on.
  Value longestFirst(Value position) {
    Value rank = persistent ? scalars.div(position, 2) : position;
    Value mirror = scalars.max(scalars.sub(lastIndex(order.axes[0]), rank), 0);
    auto [longer, shorter] = order.trend > 0 ? std::pair(mirror, rank) : std::pair(rank, mirror);
    if (!persistent)
      return longer;
    return scalars.select(scalars.equal(scalars.mod(position, 2), 0), longer, shorter);
  }

  tile::ParallelOp work;
  const Heuristics &tuned;
  int64_t multiprocessors; ///< Of the target's typical card.
  WorkOrder order;
  bool persistent, isCountedOnDevice;
  int64_t ctasPerItem;
  IRRewriter rewriter;
  ScalarBuilder scalars;
  SmallVector<Value> extents; ///< Of the innermost box.
  Value drawn;                ///< Whether this launch draws tickets.
};

} // namespace

LogicalResult mapWork(tile::KernelOp kernel, const PassContext &context) {
  tile::ParallelOp work = workOf(kernel);
  FailureOr<WorkOrder> order = chooseWorkOrder(work, context);
  if (failed(order))
    return failure();
  const Knob &knob = context.knobs.persistent;
  bool persistent = isInnerLevel(work) || knob.pin.value_or(contains<ChannelOp>(kernel));
  if (isInnerLevel(work))
    remark(work.getLoc(), "persistent.counted",
           "CTAs stay, count the items on the device, and take them round-robin");
  else if (persistent)
    remark(work.getLoc(), "persistent.on", "CTAs stay, so that loads run ahead across work items");
  else
    (void)reportMissed(knob, work.getLoc(),
                       "no load runs ahead, and small CTAs balance themselves");
  WorkMapper(work, *order, persistent, context.target).map();
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
