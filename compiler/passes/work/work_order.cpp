#include "compiler/passes/work/work_order.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/resources.h"
#include "compiler/target/card.h"

#include <cmath>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Whether `index` moves an address, rather than only the number of times that it is read.
bool moves(Value address, Value index) {
  llvm::SetVector<Value> sources;
  sources.insert(address);
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp())
      sources.insert_range(op->getOperands());
  return sources.contains(index);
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
  else if (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op))
    parts = {{op->getOperand(0), 1}, {op->getOperand(1), 1}};
  else if (auto select = dyn_cast_if_present<arith::SelectOp>(op);
           select && !Slice(select.getCondition()).contains(index))
    parts = {{select.getTrueValue(), 1}, {select.getFalseValue(), 1}};
  else if (auto div = dyn_cast_if_present<tile::DivOp>(op);
           div && getConstantIntValue(div.getRhs()) > 0)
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
    if (failed(reorder()) || failed(formClusters()))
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

  int trendAlong(unsigned axis) {
    for (CopyOp copy : streams) {
      Value trips = copy->getParentOfType<scf::ForOp>().getUpperBound();
      if (int trend = trendOf(trips, work.getIndices()[axis]).value_or(0))
        return trend;
    }
    return 0;
  }

  LogicalResult reorder() {
    const Knob &knob = context.knobs.reorder;
    if (knob.isPinnedOff() || streams.empty())
      return knob.pin ? reportMissed(knob, work.getLoc(), "no loop streams tiles") : success();

    auto priority = [&](unsigned axis) {
      return std::tuple(trendAlong(axis) != 0, sharedBytes(axis), axis);
    };
    llvm::sort(order.axes, [&](unsigned a, unsigned b) { return priority(a) > priority(b); });
    unsigned fastest = order.axes[0] + 1;
    order.trend = trendAlong(order.axes[0]);
    if (order.trend != 0) {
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
      return reportMissed(knob, work.getLoc(), "multicast needs a producer");
    if (order.trend != 0)
      return reportMissed(knob, work.getLoc(),
                          "neighbouring items run different numbers of iterations");
    if (work->getParentOfType<RoleOp>()->isProperAncestor(
            work.getCounts()[order.axes[0]].getParentBlock()->getParentOp()))
      return reportMissed(knob, work.getLoc(),
                          "only the device knows how many neighbours there are");

    if (!knob.pin && !outrunsCache())
      return reportMissed(knob, work.getLoc(),
                          "the cache keeps up with the loads, and CTAs run better apart");

    Value index = work.getIndices()[order.axes[0]];
    // Neighbours must take the same slots, also where a channel lends one to a store.
    auto isSameForNeighbours = [&](CopyOp copy) {
      Slice slice(copy.getOperation());
      for (Operation *user : copy.getChannel().getUsers())
        if (isa<AcquireOp>(user))
          slice.add(user);
      return !slice.contains(index);
    };
    for (CopyOp copy : streams)
      if (copy.getTma() && isSameForNeighbours(copy) &&
          copiedRows(copy.getWindowOp(), copy.getBufferType()) %
                  (size * SharedLayout::rowsPerAtom) ==
              0)
        order.multicast.push_back(copy);
    if (order.multicast.empty())
      return reportMissed(knob, work.getLoc(),
                          "neighbouring items share no TMA load that divides evenly");
    order.cluster = size;
    if (order.band > 1)
      order.band = std::max(order.band, size);
    for (CopyOp copy : order.multicast)
      remark(copy.getLoc(), "cluster.multicast",
             "{ctas} CTAs share each load of {tensor}, where the number of items allows", size,
             nameOf(copy.getWindowOp()));
    return success();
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
