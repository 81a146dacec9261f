#include "compiler/passes/work/work_order.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/estimate.h"
#include "compiler/model/resources.h"
#include "compiler/target/card.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <cmath>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Whether a quotient only shares a count out evenly among the items along `index`.
bool sharesOut(tile::DivOp quotient, Value index) {
  auto position = cast<BlockArgument>(index);
  auto level = cast<tile::ParallelOp>(position.getOwner()->getParentOp());
  LinearForm form = *LinearForm::of(quotient.getLhs());
  return quotient.getRhs() == level.getCounts()[position.getArgNumber()] &&
         std::abs(form.take(index)) == 1 &&
         llvm::none_of(form.terms.keys(), [&](Value term) { return Slice(term).contains(index); });
}

/// +1 if `value` never falls as `index` grows, −1 if it never rises, 0 if it stays; else nothing.
std::optional<int> trendOf(Value value, Value index) {
  if (value == index || !Slice(value).contains(index))
    return value == index;
  SmallVector<std::pair<Value, int64_t>> parts;
  Operation *op = value.getDefiningOp();
  LinearForm form = *LinearForm::of(value);
  if (!form.terms.contains(value))
    parts.append(form.terms.begin(), form.terms.end());
  else if (auto quotient = dyn_cast_if_present<tile::DivOp>(op);
           quotient && sharesOut(quotient, index))
    return 0;
  else if (isa_and_present<tile::FreezeOp>(op))
    parts = {{op->getOperand(0), 1}};
  else if (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
    parts = {{op->getOperand(0), 1}, {op->getOperand(1), 1}};
  else if (auto select = dyn_cast_if_present<arith::SelectOp>(op);
           select && !Slice(select.getCondition()).contains(index))
    parts = {{select.getTrueValue(), 1}, {select.getFalseValue(), 1}};
  else if (select && isZeroInteger(select.getFalseValue())) // A few items with nothing to do.
    parts = {{select.getTrueValue(), 1}};
  else if (auto div = dyn_cast_if_present<tile::DivOp>(op);
           div && !Slice(div.getRhs()).contains(index) && Ranges().least(div.getRhs()) > 0)
    parts = {{div.getLhs(), 1}};
  else
    return std::nullopt;

  int trend = 0;
  for (auto [part, factor] : parts) {
    std::optional<int> own = trendOf(part, index);
    if (!own || trend * *own * factor < 0)
      return std::nullopt;
    if (*own != 0)
      trend = *own * factor > 0 ? 1 : -1;
  }
  return trend;
}

class OrderChooser {
public:
  OrderChooser(tile::ParallelOp work, const PassContext &context) : work(work), context(context) {
    for (CopyOp copy : collect<CopyOp>(work))
      if (copy->getParentOfType<scf::ForOp>())
        streams.push_back(copy);
    order.axes = llvm::to_vector(llvm::reverse(llvm::seq<unsigned>(work.getIndices().size())));
  }

  FailureOr<WorkOrder> choose() {
    if (failed(reorder()) || failed(formClusters()) || failed(chooseTickets()))
      return failure();
    return order;
  }

private:
  /// The bytes that each iteration loads alike for neighbours along `axis`.
  int64_t sharedBytes(unsigned axis) {
    int64_t bytes = 0;
    for (CopyOp copy : streams)
      if (!moves(copy.getWindow(), work.getIndices()[axis]))
        bytes += copiedBytes(copy);
    return bytes;
  }

  /// What an iteration keeps in the cache for the neighbours along `index`. Lines that are added to
  /// are the costlier to lose, and count twice.
  static int64_t cachedBytes(scf::ForOp loop, Value index) {
    int64_t bytes = 0;
    loop.walk([&](GlobalAccess access) {
      WindowOp window = access.getWindowOp();
      if (!moves(window, index))
        bytes += computeProduct(window.getShape()) * bytesOf(window.getElementType()) *
                 (access.writes() ? 2 : 1);
    });
    return bytes;
  }

  /// The first loop whose trips grow or shrink along `axis`, and which of the two.
  std::pair<scf::ForOp, int> trendAlong(unsigned axis) {
    for (CopyOp copy : streams) {
      auto loop = copy->getParentOfType<scf::ForOp>();
      if (int trend = trendOf(loop.getUpperBound(), work.getIndices()[axis]).value_or(0))
        return {loop, trend};
    }
    return {nullptr, 0};
  }

  /// Whether a loop's trips, or a branch around its loads, may differ from item to item.
  bool areUneven() {
    Slice control;
    for (CopyOp copy : streams)
      control.add(copy->getParentOp());
    for (auto level = work; level; level = dyn_cast<tile::ParallelOp>(level->getParentOp()))
      if (llvm::any_of(level.getIndices(), [&](Value index) { return control.contains(index); }))
        return true;
    return false;
  }

  StringRef obstacleToTickets() {
    auto kernel = work->getParentOfType<tile::KernelOp>();
    // Shared memory is planned in whole KiB, and the last one also holds the barriers.
    int64_t used = likelyFootprint(kernel, context.target).sharedBytes + TicketsOp::ringBytes +
                   mailboxBytesOf(kernel);
    for (ChannelOp channel : kernel.getOps<ChannelOp>())
      used += 2 * (channel.getStages() * channel.getRings() + 1) *
              context.target.barriers.mbarrierBytes;
    if (streams.empty() || context.knobs.specialize.isPinnedOff() ||
        context.knobs.persistent.isPinnedOff())
      return "only CTAs that stay, and whose producer streams tiles, draw them";
    if (order.cluster > 1 || isPaired(kernel))
      return "the CTAs of a cluster take their items together";
    if (used > context.target.sharedBytes)
      return "no shared memory is left to pass them through; pin fewer stages";
    return "";
  }

  LogicalResult chooseTickets() {
    const Knob &knob = context.knobs.tickets;
    // Even items gain too, since some SMs run faster than others, but less than from a cluster.
    if (!knob.pin &&
        (streams.empty() || (!areUneven() && (isInnerLevel(work) || order.cluster > 1 ||
                                              isPaired(work->getParentOfType<tile::KernelOp>())))))
      return success();
    StringRef obstacle = obstacleToTickets();
    if (obstacle.empty() && !knob.pin && outrunsCache())
      obstacle = "memory limits the kernel, and an idle SM leaves its share to the others";
    if (knob.isPinnedOff() || !obstacle.empty())
      return reportMissed(knob, work.getLoc(), obstacle);
    order.isTicketed = true;
    order.alwaysDraws = knob.isPinnedOn();
    if (!order.mainLoop)
      order.mainLoop = streams.front()->getParentOfType<scf::ForOp>();
    order.cyclesPerTrip = work->getParentOfType<RoleOp>().getWarpgroups() *
                          cyclesOf(*order.mainLoop.getBody(), context.target).tensor;
    remark(work.getLoc(), "tickets.on",
           "CTAs draw their items at run time, in long launches that have a workspace");
    return success();
  }

  LogicalResult reorder() {
    const Knob &knob = context.knobs.reorder;
    if (knob.isPinnedOff() || streams.empty())
      return knob.pin ? reportMissed(knob, work.getLoc(), "no loop streams tiles") : success();

    auto priority = [&](unsigned axis) {
      return std::tuple(trendAlong(axis).second != 0, sharedBytes(axis), axis);
    };
    llvm::sort(order.axes, [&](unsigned a, unsigned b) { return priority(a) > priority(b); });
    unsigned fastest = order.axes[0] + 1;
    std::tie(order.mainLoop, order.trend) = trendAlong(order.axes[0]);
    if (order.trend != 0) {
      order.bytesPerTrip = cachedBytes(order.mainLoop, work.getIndices()[order.axes[0]]);
      remark(work.getLoc(), "reorder.longest_first",
             "index {index} runs fastest, longest items first", fastest);
    } else if (order.axes.size() > 1 && sharedBytes(order.axes[1]) > 0) {
      // The band that touches the fewest bytes while every SM has an item.
      double ratio = static_cast<double>(sharedBytes(order.axes[0])) / sharedBytes(order.axes[1]);
      order.band = int64_t{1} << std::lround(
                       std::log2(cardFor(context.target.name).multiprocessors * ratio) / 2);
      remark(
          work.getLoc(), "reorder.banded",
          "index {index} runs fastest, in bands of {band}, since both of two indices share loads",
          fastest, order.band);
    } else {
      remark(work.getLoc(), "reorder.on", "index {index} runs fastest", fastest);
    }
    return success();
  }

  bool outrunsCache() {
    int64_t bytes = 0;
    for (CopyOp copy : streams)
      if (copy->getBlock() == streams.front()->getBlock())
        bytes += copiedBytes(copy);
    int64_t cycles = work->getParentOfType<RoleOp>().getWarpgroups() *
                     cyclesOf(*streams.front()->getBlock(), context.target).tensor;
    return bytes > cycles * context.target.cacheBytesPerCycle;
  }

  LogicalResult formClusters() {
    const Knob &knob = context.knobs.cluster;
    // Where an MMA can span two CTAs, pair-blocks has formed the clusters.
    if ((streams.empty() && !knob.pin) ||
        (context.target.mma.spansCtaPairs && contains<AsyncMma>(work)))
      return success();
    int64_t size = knob.pin.value_or(context.target.heuristics.clusterSize);
    if (size == 1 || !llvm::isPowerOf2_64(size))
      return reportMissed(knob, work.getLoc(), "a cluster's size is a power of two");
    if (context.knobs.specialize.isPinnedOff())
      return reportMissed(knob, work.getLoc(), "a cluster needs a producer");
    if (contains<FetchOp>(work))
      return reportMissed(knob, work.getLoc(),
                          "what an item fetches may part it from its neighbours");
    if (order.trend != 0)
      return reportMissed(knob, work.getLoc(),
                          "neighbouring items run different numbers of iterations");
    // Only what is known before the roles start can switch multicast on.
    auto role = work->getParentOfType<RoleOp>();
    OpOperand &neighbours = work.getCountsMutable()[order.axes[0]];
    OpBuilder builder(role);
    IRMapping hoisted;
    if (Value count = recompute(neighbours.get(), role.getRegion(), builder, hoisted))
      neighbours.set(count);
    else
      return reportMissed(knob, work.getLoc(),
                          "only the device knows how many neighbours there are");

    if (!knob.pin && context.knobs.tickets.isPinnedOn())
      return reportMissed(knob, work.getLoc(), "'tickets' is pinned on");
    if (!knob.pin && !outrunsCache() && !containsOp(work, isTurn))
      return reportMissed(knob, work.getLoc(),
                          "the cache keeps up with the loads, and CTAs run better apart");

    if (size > context.target.heuristics.mostMulticast) {
      if (sharedBytes(order.axes[0]) == 0)
        return reportMissed(knob, work.getLoc(), "neighbouring items share no load");
      remark(work.getLoc(), "cluster.side_by_side",
             "{ctas} CTAs run in one GPC, which fetches once what several of them load", size);
    } else if (findMulticast(size); order.multicast.empty()) {
      return reportMissed(knob, work.getLoc(),
                          "neighbouring items share no TMA load that divides evenly");
    }
    order.cluster = size;
    if (order.band > 1)
      order.band = std::max(order.band, size);
    return success();
  }

  void findMulticast(int64_t size) {
    Value index = work.getIndices()[order.axes[0]];
    // Neighbours must take the same slots, also where a channel lends one to a store.
    auto isSameForNeighbours = [&](CopyOp copy) {
      Slice slice(copy.getOperation());
      for (Operation *user : copy.getChannel().getUsers())
        if (isa<AcquireOp>(user))
          slice.add(user);
      return !slice.mayVaryWith(index);
    };
    for (CopyOp copy : streams)
      if (copy.getTma() && isSameForNeighbours(copy) &&
          copiedRows(copy.getWindowOp(), copy.getBufferType()) %
                  (size * SharedLayout::rowsPerAtom) ==
              0)
        order.multicast.push_back(copy);
    for (CopyOp copy : order.multicast)
      remark(copy.getLoc(), "cluster.multicast",
             "{ctas} CTAs share each load of {tensor}, where the number of items allows", size,
             nameOf(copy.getWindowOp()));
  }

  tile::ParallelOp work;
  const PassContext &context;
  SmallVector<CopyOp> streams; ///< The copies inside loops.
  WorkOrder order;
};

} // namespace

FailureOr<WorkOrder> chooseWorkOrder(tile::ParallelOp work, const PassContext &context) {
  return OrderChooser(work, context).choose();
}

} // namespace raddle
