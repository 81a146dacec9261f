// Divides TMEM. Where the channels don't all fit, those whose slots are never in use at
// the same time become one, and an operand takes the place of the sum that it was computed from.
// What is left gives second stages, so that the next sum is made while the consumers read the last.
//
//     sched.channel "sum1" stages 1 {columns = 256}
//       →  sched.channel "sum1" stages 2 {columns = 256, firstColumn = 0}
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// An MMA's columns start at a multiple of this.
constexpr int64_t columnAlignment = 16;

/// From an acquire to the release of the same slot, which are in one block.
struct Life {
  Operation *first, *last;
};

class TmemPlanner {
public:
  TmemPlanner(tile::KernelOp kernel, const PassContext &context)
      : kernel(kernel), context(context) {
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      time.try_emplace(op, time.size());
      ChannelOp channel = channelOf(op);
      if (isa<AcquireOp>(op) && channel.getSlotColumns() > 0)
        lives[channel].push_back({op, op});
      else if (isa<ReleaseOp>(op) && channel.getSlotColumns() > 0)
        lives[channel].back().last = op;
    });
    for (ChannelOp channel : lives.keys())
      channel.setColumns(llvm::alignTo(channel.getColumns(), columnAlignment));
  }

  LogicalResult plan() {
    while (spare() < 0 &&
           (applyToAPair(&TmemPlanner::merge) || applyToAPair(&TmemPlanner::overwrite))) {
    }
    if (spare() < 0)
      return refuse();
    for (RoleKind filler : {RoleKind::Issuer, RoleKind::Consumer})
      for (ChannelOp channel : lives.keys())
        if (channel.getFiller() == filler && canDouble(channel) &&
            spare() >= channel.getSlotColumns())
          channel.setStages(2);

    int64_t column = 0;
    for (ChannelOp channel : lives.keys()) {
      channel.setFirstColumn(
          std::exchange(column, column + channel.getStages() * channel.getSlotColumns()));
      remark(channel.getLoc(), "tensor_memory.stages",
             "{channel} has {stages} of {columns} columns", channel.getName(), channel.getStages(),
             channel.getSlotColumns());
    }
    for (auto [operand, sum] : overwritten)
      ChannelOp(operand).setFirstColumn(sum.getFirstColumn());
    return success();
  }

private:
  int64_t spare() {
    int64_t columns = context.target.sm.tmemColumns;
    for (ChannelOp channel : lives.keys())
      columns -= channel.getStages() * channel.getSlotColumns();
    return columns;
  }

  bool isOverwritten(ChannelOp channel) {
    return llvm::is_contained(llvm::make_second_range(overwritten), channel);
  }

  bool canDouble(ChannelOp channel) {
    return !isOverwritten(channel) && llvm::none_of(channel->getUsers(), [](Operation *user) {
      auto columns = dyn_cast<SlotColumnsOp>(user);
      return columns && !columns.getSlot();
    });
  }

  /// Applies `step` to the first two channels for which it works, and forgets the second.
  bool applyToAPair(bool (TmemPlanner::*step)(ChannelOp, ChannelOp)) {
    for (ChannelOp kept : lives.keys())
      for (ChannelOp other : lives.keys())
        if (kept != other && kept.getBands() == other.getBands() && !isOverwritten(kept) &&
            !isOverwritten(other) && (this->*step)(kept, other)) {
          lives.erase(other);
          if (other->use_empty())
            other.erase();
          return true;
        }
    return false;
  }

  bool merge(ChannelOp kept, ChannelOp other) {
    auto isApart = [&](Life a) {
      return llvm::all_of(lives[other], [&](Life b) {
        return time[a.last] < time[b.first] || time[b.last] < time[a.first];
      });
    };
    if (kept.getFiller() != other.getFiller() || !llvm::all_of(lives[kept], isApart))
      return false;
    remark(other.getLoc(), "tensor_memory.merged", "{channel} shares the columns of {other}",
           other.getName(), kept.getName());
    kept.setColumns(std::max(kept.getColumns(), other.getColumns()));
    lives[kept].append(lives[other]);
    other.replaceAllUsesWith(kept.getResult());
    return true;
  }

  /// A warp stores an operand in the lanes from which it has read the sum. The issuer must then
  /// wait for the operand's MMA before it starts the next sum, since nothing else orders the two.
  bool overwrite(ChannelOp sum, ChannelOp operand) {
    if (sum.getFiller() != RoleKind::Issuer || operand.getFiller() != RoleKind::Consumer ||
        lives[sum].size() != 1 || lives[operand].size() != 1 ||
        sum.getColumns() < operand.getColumns())
      return false;
    Life read = lives[sum].front(), written = lives[operand].front();
    auto stores = llvm::make_range(written.first->getIterator(), written.last->getIterator());
    auto isReplicated = [](Operation &op) {
      return isa<TmemStoreOp>(op) && cast<TmemStoreOp>(op).getReplicated();
    };
    if (read.last->getBlock() != written.first->getBlock() ||
        time[written.first] < time[read.last] || llvm::any_of(stores, isReplicated))
      return false;
    remark(operand.getLoc(), "tensor_memory.overwritten", "{channel} overwrites {other}",
           operand.getName(), sum.getName());
    operand.setColumns(sum.getColumns());
    overwritten.emplace_back(operand, sum);

    ImplicitLocOpBuilder builder(operand.getLoc(), operand);
    auto done = ChannelOp::create(builder, (operand.getName() + ".done").str(), RoleKind::Issuer,
                                  RoleKind::Issuer);
    done.setRings(operand.getRings());
    builder.setInsertionPoint(written.last);
    Value free = AcquireOp::create(builder, done);
    CommitOp::create(builder, done, free);
    Operation *after = written.last;
    while (isa<ReleaseOp>(after->getNextNode()))
      after = after->getNextNode();
    builder.setInsertionPointAfter(after);
    ReleaseOp::create(builder, done, WaitOp::create(builder, done), ValueRange());
    return true;
  }

  LogicalResult refuse() {
    SmallVector<int64_t> extents;
    kernel.walk(
        [&](TmemMmaOp mma) { llvm::append_range(extents, tileOf(mma.getSum()).getShape()); });
    int64_t budget = context.target.sm.tmemColumns;
    return emitError(consumerOf(kernel).getLoc())
           << "the products need " << budget - spare() << " columns of TMEM, one for each "
           << "column of each " << bandRows << " rows, and " << context.target.name << " has "
           << budget << ". " << shrinkAdvice(kernel, extents);
  }

  tile::KernelOp kernel;
  const PassContext &context;
  DenseMap<Operation *, size_t> time;
  llvm::MapVector<ChannelOp, SmallVector<Life>> lives;
  SmallVector<std::pair<ChannelOp, ChannelOp>> overwritten; ///< Operands, with their sums.
};

} // namespace

LogicalResult planTensorMemory(tile::KernelOp kernel, const PassContext &context) {
  return TmemPlanner(kernel, context).plan();
}

} // namespace raddle
