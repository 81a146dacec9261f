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
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/count_limit.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"
#include "compiler/passes/work/item_sequence.h"
#include "compiler/target/card.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

class WorkMapper {
public:
  WorkMapper(tile::ParallelOp work, WorkOrder order, bool persistent, const Target &target)
      : work(work), tuned(target.heuristics), target(target), order(std::move(order)),
        persistent(persistent), isCountedOnDevice(isInnerLevel(work)),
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
    Value multiple;
    if (persistent && levels.size() == 1 && order.band > 1 && !order.isTicketed)
      multiple = scalars.mul(sequenceOf(outermost).itemsAbreast(), ctasPerItem);
    GridOp::create(rewriter, work.getLoc(), units, multiple, order.cluster * ctasPerItem,
                   persistent,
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

  Value extentOf(Value count) { return raddle::extentOf(scalars, count); }

  ItemSequence sequenceOf(const Box &box) {
    return {work, order, persistent, box.extents, target, rewriter};
  }

  bool unitsArePairs() const { return order.trend != 0 && persistent && !order.isTicketed; }

  Dealing startDealing(const Box &outermost, Value queue, Dealing dealing) {
    if (!order.isTicketed)
      return dealing;
    drawn = HasWorkspaceOp::create(rewriter, work.getLoc(), rewriter.getI1Type());
    // Where only the device can tell whether a launch is long enough, it draws.
    if (!order.alwaysDraws && !isCountedOnDevice)
      drawn = sequenceOf(outermost).drawsIfLong(drawn, outermost.items);
    // Pairs would leave SMs idle where there is one for each item.
    Value run = scalars.get(order.trend != 0 ? 2 : 1);
    if (!isCountedOnDevice)
      run = scalars.select(
          scalars.less(dealing.takers, scalars.min(outermost.items, tooManyItems - 1)), run, 1);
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
    inlineLevel(work, sequenceOf(box).itemOfTicket(position, items, drawn));
    return end;
  }

  Value unitsOf(Value items) {
    if (!unitsArePairs())
      return items;
    Value pairs =
        scalars.select(scalars.less(items, tooManyItems), scalars.ceilDiv(items, 2), items);
    return scalars.select(scalars.less(cardFor(target.name).multiprocessors, items), pairs, items);
  }

  void inlineLevel(tile::ParallelOp level, ValueRange indices) {
    rewriter.eraseOp(level.getBody()->getTerminator());
    rewriter.inlineBlockBefore(level.getBody(), &*rewriter.getInsertionPoint(), indices);
    rewriter.eraseOp(level);
  }

  /// Builds the work loop over a box, and returns this CTA's first unit in the next box. A CTA has
  /// no unit in most boxes, so the count is checked and divided only where it has one.
  Value takeUnits(const Box &box, Dealing dealing) {
    if (order.isTicketed)
      return takeTickets(box, dealing);
    Value items = scalars.min(box.items, tooManyItems - 1);
    Value units = items, takesPairs;
    if (unitsArePairs()) {
      // Pairs would leave SMs idle where there is one for each item.
      takesPairs = scalars.less(isCountedOnDevice ? scalars.get(0) : dealing.takers, items);
      units = scalars.select(takesPairs, scalars.max(scalars.sub(items, scalars.div(items, 2)), 0),
                             items);
    }
    Value beyond = scalars.sub(dealing.first, units);
    auto deal = [&] {
      if (isCountedOnDevice)
        checkCount(box, work.getLoc());
      Value later = scalars.max(scalars.sub(-1, beyond), 0);
      Value afterLast = scalars.mod(later, dealing.takers);
      Value taken = scalars.add(scalars.div(later, dealing.takers), 1);
      if (unitsArePairs()) {
        Value unpaired = scalars.select(scalars.equal(afterLast, 0), scalars.mod(items, 2), 0);
        taken = scalars.select(takesPairs,
                               scalars.min(scalars.sub(scalars.mul(taken, 2), unpaired), items), 1);
      }
      return SmallVector{taken, scalars.sub(scalars.sub(dealing.takers, 1), afterLast)};
    };
    ValueRange dealt = onlyIf(scalars.less(beyond, 0), deal, {scalars.get(0), beyond});
    Value position = unitsArePairs() ? loopOverPairs(dealt[0], dealing, takesPairs)
                                     : enterLoop(dealing.first, items, dealing.takers);
    inlineLevel(work, sequenceOf(box).itemAt(position));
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

  /// Groups are large, so that uneven items even out. But where the inner counts have a limit
  /// and the work is short, each group is just large enough for one outer item.
  Value countGroups(ArrayRef<tile::ParallelOp> levels, Value items, Value clusters) {
    Value large = scalars.div(items, tuned.itemsPerGroup), most = scalars.get(1);
    for (tile::ParallelOp level : levels.drop_front()) {
      for (Value count : level.getCounts()) {
        Value limit = limitOf(count, levels.front()->getRegion(0), rewriter);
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
      split(scalars, loop.getInductionVar(), box.extents,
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

  Value loopOverPairs(Value taken, Dealing dealing, Value takesPairs) {
    auto [cta, ctas] = dealing;
    Value round = enterLoop(scalars.get(0), taken, scalars.get(1));
    Value pair = scalars.add(cta, scalars.mul(scalars.div(round, 2), ctas));
    Value position = scalars.add(scalars.mul(pair, 2), scalars.mod(round, 2));
    return scalars.min(scalars.select(takesPairs, position, cta), tooManyItems - 1);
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

  tile::ParallelOp work;
  const Heuristics &tuned;
  const Target &target;
  WorkOrder order;
  bool persistent, isCountedOnDevice;
  int64_t ctasPerItem;
  IRRewriter rewriter;
  ScalarBuilder scalars;
  Value drawn; ///< Whether this launch draws tickets.
};

/// Whether items that differ in `index` copy different windows: it steps an offset, or the start of
/// the loop. Behind a quotient or a table, as a head is for its key head, it may not.
bool hasOwnWindow(CopyOp copy, Value index) {
  auto loop = copy->getParentOfType<scf::ForOp>();
  return llvm::any_of(copy.getWindowOp().getOffsets(),
                      [&](Value offset) { return LinearForm::of(offset)->take(index) != 0; }) ||
         (loop && moves(loop.getLowerBound(), index));
}

/// A constant that only one work item loads, and once, would just push other data out of L2.
void markStreamedConstants(tile::KernelOp kernel) {
  for (CopyOp copy : collect<CopyOp>(kernel)) {
    if (!copy.getTma() || !tile::isConstant(copy.getWindowOp().getTensor()))
      continue;
    OpBuilder builder(copy);
    ScalarBuilder scalars(builder, copy.getLoc());
    Value readers = scalars.get(1);
    for (Operation *around = copy; around != kernel; around = around->getParentOp()) {
      if (auto level = dyn_cast<tile::ParallelOp>(around))
        for (auto [index, count] : llvm::zip(level.getIndices(), level.getCounts()))
          readers = hasOwnWindow(copy, index) ? readers : scalars.max(readers, count);
      if (auto loop = dyn_cast<scf::ForOp>(around);
          loop && !moves(copy.getWindow(), loop.getInductionVar()))
        readers = scalars.max(readers, scalars.sub(loop.getUpperBound(), loop.getLowerBound()));
    }
    copy.getOnceMutable().assign(scalars.equal(readers, 1));
  }
}

} // namespace

LogicalResult mapWork(tile::KernelOp kernel, const PassContext &context) {
  tile::ParallelOp work = workOf(kernel);
  FailureOr<WorkOrder> order = chooseWorkOrder(work, context);
  if (failed(order))
    return failure();
  const Knob &knob = context.knobs.persistent;
  bool persistent = isInnerLevel(work) || knob.pin.value_or(contains<ChannelOp>(kernel));
  if (isInnerLevel(work))
    remark(work.getLoc(), "persistent.counted", "CTAs stay, and count the items on the device");
  else if (persistent)
    remark(work.getLoc(), "persistent.on", "CTAs stay, so that loads run ahead across work items");
  else
    (void)reportMissed(knob, work.getLoc(),
                       "no load runs ahead, and small CTAs balance themselves");
  markStreamedConstants(kernel);
  WorkMapper(work, *order, persistent, context.target).map();
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
