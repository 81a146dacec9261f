// Maps work items to blocks. Each block loops over its shares of the work and decodes the indices
// of each. Where trip counts grow along an index, a persistent block's share is a long item and
// its short mirror image, so that all shares weigh the same. Two blocks that share their MMAs
// take each share together. Ranges that only the device can count become a loop around that one.
//
//     tile.parallel (%m, %n) in (%rows, %columns)      sched.grid %shares cluster 2 persistent
//                                                  →   scf.for %share = block_id to %shares
//                                                              step block_count {
//                                                        %m, %n = ... %share ...
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/work_order.h"
#include "compiler/transforms/scalar_builder.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// One past the most items that a grid can have, so that the launch refuses such a count.
constexpr int64_t tooManyItems = int64_t{1} << 31;
/// Counting this many outer items takes a block some tens of microseconds.
constexpr int64_t itemsPerGroup = 128;
/// Work that takes at most this many rounds gains little from being dealt evenly.
constexpr int64_t fewRounds = 2;

/// Computes `value` again at the builder's place, outside `level`; null if it varies in there.
Value computeOutside(Value value, tile::ParallelOp level, OpBuilder &builder, IRMapping &mapping) {
  if (!level.getRegion().isAncestor(value.getParentRegion()) || mapping.contains(value))
    return mapping.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  if (!op || !isPure(op) || op->getNumRegions() > 0 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) {
        return computeOutside(operand, level, builder, mapping);
      }))
    return nullptr;
  builder.clone(*op, mapping);
  return mapping.lookup(value);
}

class WorkMapper {
public:
  WorkMapper(tile::ParallelOp work, WorkOrder order, bool persistent)
      : work(work), order(std::move(order)), persistent(persistent),
        isCountedOnDevice(isInnerLevel(work)),
        blocksPerItem(isPaired(work->getParentOfType<tile::KernelOp>()) ? 2 : 1),
        rewriter(work->getParentOp()), scalars(rewriter, work.getLoc()) {}

  void map() {
    SmallVector<tile::ParallelOp> levels{work};
    while (isInnerLevel(levels.front()))
      levels.insert(levels.begin(), cast<tile::ParallelOp>(levels.front()->getParentOp()));
    Operation *role = levels.front()->getParentOp();
    rewriter.setInsertionPoint(role);
    Box outermost = boxOf(levels.front());
    // Where only the device can count the items, every block that fits the card looks for some.
    Value shares =
        levels.size() == 1
            ? scalars.mul(sharesOf(outermost.items), blocksPerItem)
            : scalars.select(scalars.less(outermost.items, tooManyItems),
                             scalars.mul(scalars.min(outermost.items, 1), tooManyItems - 1),
                             tooManyItems);
    GridOp::create(rewriter, work.getLoc(), shares, order.cluster * blocksPerItem, persistent,
                   /*uncounted=*/levels.size() > 1);
    enableMulticast(role);

    rewriter.setInsertionPoint(levels.front());
    if (levels.size() == 1)
      takeShares(outermost, amongAll());
    else
      walkOutermost(levels, outermost);
  }

private:
  /// The items of one level.
  struct Box {
    Value items;                ///< At most `tooManyItems`.
    SmallVector<Value> extents; ///< How many lie along each axis; at least 1.
  };

  /// A block takes the shares from `first` on, `takers` apart.
  struct Turn {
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

  bool sharesArePairs() const { return order.trend != 0 && persistent; }

  Value sharesOf(Value items) {
    if (!sharesArePairs())
      return items;
    return scalars.select(scalars.less(items, tooManyItems), scalars.ceilDiv(items, 2), items);
  }

  void inlineLevel(tile::ParallelOp level, ValueRange indices) {
    rewriter.eraseOp(level.getBody()->getTerminator());
    rewriter.inlineBlockBefore(level.getBody(), &*rewriter.getInsertionPoint(), indices);
    rewriter.eraseOp(level);
  }

  /// Returns this block's first share in the box that follows. It passes over most boxes, so it
  /// checks and divides only where it takes a share.
  Value takeShares(const Box &box, Turn turn) {
    extents = box.extents;
    Value items = scalars.min(box.items, tooManyItems - 1);
    Value shares =
        sharesArePairs() ? scalars.max(scalars.sub(items, scalars.div(items, 2)), 0) : items;
    Value beyond = scalars.sub(turn.first, shares);
    auto deal = [&] {
      if (isCountedOnDevice)
        checkCount(box, work.getLoc());
      Value later = scalars.max(scalars.sub(-1, beyond), 0);
      Value afterLast = scalars.mod(later, turn.takers);
      Value taken = scalars.add(scalars.div(later, turn.takers), 1);
      if (sharesArePairs()) {
        Value unpaired = scalars.select(scalars.equal(afterLast, 0), scalars.mod(items, 2), 0);
        taken = scalars.min(scalars.sub(scalars.mul(taken, 2), unpaired), items);
      }
      return SmallVector{taken, scalars.sub(scalars.sub(turn.takers, 1), afterLast)};
    };
    ValueRange dealt = onlyIf(scalars.less(beyond, 0), deal, {scalars.get(0), beyond});
    SmallVector<Value> indices =
        decode(sharesArePairs() ? loopOverPairs(dealt[0], turn)
                                : enterLoop(turn.first, items, turn.takers));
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
    if (Value same = computeOutside(count, outer, rewriter, mapping))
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
    Value large = scalars.div(items, itemsPerGroup), most = scalars.get(1);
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
    return scalars.select(scalars.less(scalars.mul(small, fewRounds), items), large,
                          scalars.min(small, items));
  }

  /// Groups of clusters divide the outermost items among them, so that none has many to count.
  void walkOutermost(ArrayRef<tile::ParallelOp> levels, const Box &box) {
    auto [block, blocks] = amongAll();
    Value cluster = scalars.div(block, order.cluster);
    Value clusters = scalars.max(scalars.div(blocks, order.cluster), 1);
    Value groups = scalars.clamp(countGroups(levels, box.items, clusters), 1, clusters);
    auto divide = [&] {
      Value group = scalars.mod(cluster, groups);
      Value later = scalars.max(scalars.sub(scalars.sub(clusters, 1), group), 0);
      return SmallVector{group, scalars.div(cluster, groups),
                         scalars.add(scalars.div(later, groups), 1)};
    };
    ValueRange place = onlyIf(scalars.less(1, groups), divide, {scalars.get(0), cluster, clusters});
    Value group = place[0], member = place[1], members = place[2];
    Turn turn{scalars.add(scalars.mul(member, order.cluster), scalars.mod(block, order.cluster)),
              extentOf(scalars.mul(members, order.cluster))};
    walk(levels, box, {group, groups}, turn);
  }

  /// Goes through the `outer` items of the first level. The shares inside them are dealt round
  /// without a break, so this returns the first share of the next box that is this block's.
  Value walk(ArrayRef<tile::ParallelOp> levels, const Box &box, Turn outer, Turn turn) {
    auto loop =
        scf::ForOp::create(rewriter, work.getLoc(), outer.first,
                           scalars.min(box.items, tooManyItems - 1), outer.takers, turn.first);
    rewriter.setInsertionPointToStart(loop.getBody());
    turn.first = scalars.clamp(loop.getRegionIterArg(0), 0, tooManyItems - 1);
    auto yield = scf::YieldOp::create(rewriter, work.getLoc(), turn.first);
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
      yield->setOperand(0,
                        walk(levels.drop_front(), inner, {scalars.get(0), scalars.get(1)}, turn));
      return loop.getResult(0);
    }
    yield->setOperand(0, takeShares(inner, turn));
    return loop.getResult(0);
  }

  Turn amongAll() {
    Value block =
        scalars.div(BlockIdOp::create(rewriter, work.getLoc()).getResult(), blocksPerItem);
    Value blocks = BlockCountOp::create(rewriter, work.getLoc());
    return {block, blocksPerItem == 1 ? blocks : scalars.ceilDiv(blocks, blocksPerItem)};
  }

  /// Each returns the position of the current item, and leaves the insertion point in the loop.
  Value enterLoop(Value begin, Value end, Value step) {
    auto loop = scf::ForOp::create(rewriter, work.getLoc(), begin, end, step);
    rewriter.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  }

  Value loopOverPairs(Value taken, Turn turn) {
    auto [block, blocks] = turn;
    Value round = enterLoop(scalars.get(0), taken, scalars.get(1));
    Value pair = scalars.add(block, scalars.mul(scalars.div(round, 2), blocks));
    return scalars.min(scalars.add(scalars.mul(pair, 2), scalars.mod(round, 2)), tooManyItems - 1);
  }

  /// A cluster's blocks hold consecutive items, which differ only along the fastest axis if that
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

  /// Changes nothing, but shows range analysis that an index is one.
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
  WorkOrder order;
  bool persistent, isCountedOnDevice;
  int64_t blocksPerItem;
  IRRewriter rewriter;
  ScalarBuilder scalars;
  SmallVector<Value> extents; ///< Of the innermost box.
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
    remark(work.getLoc(), knob.name)
        << "blocks stay, count the items on the device, and take them in turn";
  else if (persistent)
    remark(work.getLoc(), knob.name) << "blocks stay, so that loads run ahead across work items";
  else
    (void)decline(knob, work.getLoc(), "no load runs ahead, and small blocks balance themselves");
  WorkMapper(work, *order, persistent).map();
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
