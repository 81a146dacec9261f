// Where MMAs accumulate in TMEM, one thread issues them, and sums stay there from one MMA to
// the next. Whatever passes between that issuer and the consumers gets a channel: sums one way, and
// computed operands and scales the other. A sum whose rows are rescaled between two MMAs is lent to
// a rescaler. The result is still one sequential program.
//
//     %acc = for (%sum = zeros) {          %free = sched.acquire %channel
//       %p = sched.mma %a, %b, %sum        for (%started = false) {
//       yield sched.await %p          →      sched.tmem_mma %a, %b into %free if %started
//     }                                    }
//                                          sched.commit %channel[%free]
//                                          %acc = sched.tmem_load (sched.wait %channel)
#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/mma/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"
#include "compiler/passes/tmem/resident_sums.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

constexpr int64_t columnBytes = 4;
/// Each ring has an issuer, and the loaders need the producer's other warps.
constexpr int64_t mostRings = 2;

/// Moves the ops that make a small tile up to where their operands are ready.
void computeEarly(Value tile, Block *block, llvm::DenseSet<Operation *> &moved) {
  Operation *op = tile.getDefiningOp();
  if (!op || op->getBlock() != block || !isPure(op) || isa<tile::ReduceOp>(op) ||
      op->getNumRegions() > 0 || !moved.insert(op).second)
    return;
  Operation *latest = nullptr;
  for (Value operand : op->getOperands()) {
    computeEarly(operand, block, moved);
    Operation *maker = operand.getDefiningOp();
    if (maker && maker->getBlock() == block && (!latest || latest->isBeforeInBlock(maker)))
      latest = maker;
  }
  if (latest)
    op->moveAfter(latest);
  else
    op->moveBefore(&block->front());
}

/// A lane holds four scales of a row in a column, and rows 32 apart in neighbouring columns.
RegisterLayout scaleLayout(RankedTensorType scales, int depthAxis, int64_t warpgroups) {
  int rowAxis = 1 - depthAxis;
  int64_t rows = llvm::alignTo(scales.getDimSize(rowAxis), bandRows);
  int64_t words = llvm::divideCeilSigned(scales.getDimSize(depthAxis), columnBytes);
  return RegisterLayout::fromDigits(
      2, {{warpSize, rowAxis, 1}, {warpgroups * warpgroupSize / warpSize}},
      {{columnBytes, depthAxis, 1},
       {rows / warpSize, rowAxis, warpSize},
       {words, depthAxis, columnBytes}});
}

class TmemRewriter {
public:
  TmemRewriter(RoleOp role, int64_t rings, const Target &target)
      : role(role), rings(rings), target(target), builder(role.getLoc(), role) {}

  /// What the consumers put in shared memory reaches the issuer through a channel too.
  void handOver(SmemStoreOp store) {
    storeThroughChannel(store, nameFor("staged"), RoleKind::Issuer);
  }

  /// The layout in which the consumers read a sum. It depends on the sum's users, so it is chosen
  /// before any of them is rewritten.
  RegisterLayout layoutFor(const ResidentSum &sum) {
    MmaTiling tiling(sum.firstMma, target);
    return tiling.splitsOnlyByAtom() && !MmaOp(sum.firstMma).getSwapped() &&
                   feedsLeftOperand(sum.end)
               ? tiling.wholeRows(tiling.paddedColumns())
               : tiling.accumulator();
  }

  void rewrite(ResidentSum &sum, const RegisterLayout &layout) {
    MmaOp mma = sum.firstMma;
    builder.setLoc(mma.getLoc());
    RankedTensorType whole = tileOf(mma);
    product = mma.getSwapped() ? whole.clone({whole.getDimSize(1), whole.getDimSize(0)}) : whole;
    sumChannel =
        declare("sum", RoleKind::Issuer, RoleKind::Consumer, layout.shape()[0], layout.shape()[1]);

    // The uses are noted first, since a loop's result is about to become a flag instead of the sum.
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(sum.end.getUses()));
    Value start = sum.start ? sum.start->get() : Value();
    const auto *entry = std::get_if<LoopEntry>(&sum.steps.front());
    builder.setInsertionPoint(entry ? entry->init->getOwner() : mma);
    Value free = AcquireOp::create(builder, sumChannel);
    columns = columnsOf(sumChannel, free, product);
    holdsSum = flag(false);
    for (const auto &step : sum.steps)
      std::visit([&](auto known) { rewriteStep(known); }, step);

    builder.setInsertionPointAfter(sum.end.getDefiningOp());
    CommitOp::create(builder, sumChannel, free);
    Value result = read(layout, mma.getSwapped());
    if (start)
      result = addSums(builder, start, result);
    for (OpOperand *use : uses)
      use->set(result);
    while (!replaced.empty())
      replaced.pop_back_val()->erase();
  }

private:
  std::string nameFor(StringRef kind) { return llvm::formatv("{0}{1}", kind, ++ordinals[kind]); }

  ChannelOp declare(StringRef kind, RoleKind filler, RoleKind reader, int64_t rows = 0,
                    int64_t width = 0) {
    OpBuilder top(role);
    auto channel = ChannelOp::create(top, builder.getLoc(), nameFor(kind), filler, reader);
    channel.setRings(rings);
    channel.setBands(rows / bandRows);
    channel.setColumns(width);
    return channel;
  }

  Value flag(bool value) {
    OpBuilder top(role);
    return arith::ConstantOp::create(top, builder.getLoc(), builder.getBoolAttr(value));
  }

  Value columnsOf(Value channel, Value slot, RankedTensorType tile, int64_t first = 0) {
    return SlotColumnsOp::create(builder, builder.getType<ColumnsType>(tile), channel, slot, first);
  }

  Value anchored(Value tile, const RegisterLayout &layout) {
    return AnchorOp::create(builder, tile.getType(), tile,
                            LayoutAttr::get(tile.getContext(), layout));
  }

  /// Passes a slot that holds nothing from one role to the other.
  void signal(StringRef kind, RoleKind from, RoleKind to) {
    Value channel = declare(kind, from, to);
    CommitOp::create(builder, channel, AcquireOp::create(builder, channel));
    ReleaseOp::create(builder, channel, WaitOp::create(builder, channel), ValueRange());
  }

  Value read(const RegisterLayout &layout, bool isSwapped) {
    Value full = WaitOp::create(builder, sumChannel);
    Value result = TmemLoadOp::create(builder, product, columnsOf(sumChannel, full, product));
    ReleaseOp::create(builder, sumChannel, full, ValueRange());
    result = anchored(result, layout);
    if (!matchPattern(holdsSum, m_One()))
      result =
          arith::SelectOp::create(builder, holdsSum, result,
                                  arith::ConstantOp::create(builder, builder.getZeroAttr(product)));
    return isSwapped ? tile::PermuteOp::create(builder, result, ArrayRef<int64_t>{1, 0}) : result;
  }

  /// The tiles in registers that an MMA reads, each with the layout in which it is stored.
  SmallVector<std::pair<Value, RegisterLayout>, 2> computedInputs(MmaOp mma) {
    SmallVector<std::pair<Value, RegisterLayout>, 2> inputs;
    for (auto [index, scales] : llvm::enumerate(mma.getScales()))
      inputs.emplace_back(scales, scaleLayout(tileOf(scales), index == 0, role.getWarpgroups()));
    if (isa<BufferType>(mma.getLhs().getType()))
      return inputs;
    MmaTiling tiling(mma, target);
    RegisterLayout layout = tiling.lhs(tileOf(mma.getLhs()).getDimSize(1));
    return {
        {mma.getLhs(), tiling.splitsOnlyByAtom() ? tiling.wholeRows(layout.shape()[1]) : layout}};
  }

  void rewriteStep(MmaOp mma) {
    builder.setLoc(mma.getLoc());
    builder.setInsertionPoint(mma);
    replaced.append({mma, *mma->user_begin()});
    auto multiply = [&](Value lhs, ValueRange scales) {
      TmemMmaOp::create(builder, lhs, mma.getRhs(), columns, std::exchange(holdsSum, flag(true)),
                        scales, sumChannel.getColumns(), false);
    };
    auto inputs = computedInputs(mma);
    if (inputs.empty())
      return multiply(mma.getLhs(), {});

    bool isScaled = !mma.getScales().empty();
    ChannelOp channel =
        declare(isScaled ? "scales" : "operand", RoleKind::Consumer, RoleKind::Issuer,
                isScaled ? bandRows : inputs[0].second.shape()[0]);
    Value free = AcquireOp::create(builder, channel);
    SmallVector<int64_t> firsts;
    for (auto &[tile, layout] : inputs) {
      int64_t width = isScaled ? layout.valueCount() : layout.shape()[1];
      firsts.push_back(channel.getColumns());
      channel.setColumns(firsts.back() + width * bytesOf(getElementTypeOrSelf(tile)) / columnBytes);
      Value place = columnsOf(channel, free, tileOf(tile), firsts.back());
      TmemStoreOp::create(builder, anchored(tile, layout), place, isScaled);
    }
    CommitOp::create(builder, channel, free);
    Value full = WaitOp::create(builder, channel);
    SmallVector<Value> stored;
    for (auto [input, first] : llvm::zip(inputs, firsts))
      stored.push_back(columnsOf(channel, full, tileOf(input.first), first));
    multiply(isScaled ? mma.getLhs() : stored[0], isScaled ? ValueRange(stored) : ValueRange());
    ReleaseOp::create(builder, channel, full, ValueRange());
  }

  void rewriteStep(Rescaling step) {
    builder.setLoc(step.product.getLoc());
    remark(builder.getLoc(), "rescale.by_role",
           "a role of its own rescales the sum in TMEM, unless a warp's factors are all 1");
    replaced.push_back(step.product);
    // An earlier sum's rewriting may have replaced the factors.
    Value factors = step.product->getOperand(step.factorOperand).getDefiningOp()->getOperand(0);
    int64_t rows = product.getDimSize(0);
    builder.setInsertionPointToStart(role.getBody());
    auto scratch = AllocOp::create(builder, builder.getType<ScratchType>(), rows * columnBytes);
    scratch.setLasting(true);

    // The sooner the factors are sent, the more of the rescaling hides behind the consumers' work.
    Block *block = step.product->getBlock();
    llvm::DenseSet<Operation *> moved;
    computeEarly(factors, block, moved);
    if (factors.getParentBlock() == block)
      builder.setInsertionPointAfterValue(factors);
    else
      builder.setInsertionPoint(step.product);
    MmaTiling tiling(cast<MmaOp>(*step.product->user_begin()), target);
    factors = builder.createOrFold<tile::BroadcastOp>(product.clone({rows, 1}), factors);
    Value channel = declare("factors", RoleKind::Consumer, RoleKind::Rescaler);
    Value free = AcquireOp::create(builder, channel);
    factors = anchored(factors, tiling.splitsOnlyByAtom() ? tiling.wholeRows(1)
                                                          : tiling.accumulator().collapsed(1));
    WriteOp::create(builder, factors, scratch, arith::ConstantIntOp::create(builder, 0, 64),
                    ArrayRef<int64_t>{1, 0});
    CommitOp::create(builder, channel, free);

    builder.setInsertionPoint(step.product);
    signal("lent", RoleKind::Issuer, RoleKind::Rescaler);
    Value full = WaitOp::create(builder, channel);
    RescaleOp::create(builder, columnsOf(sumChannel, Value(), product), scratch, holdsSum);
    ReleaseOp::create(builder, channel, full, ValueRange());
    signal("rescaled", RoleKind::Rescaler, RoleKind::Issuer);
  }

  /// The loop carries, in place of the sum, whether there is one yet.
  void rewriteStep(LoopEntry step) {
    auto loop = cast<scf::ForOp>(step.init->getOwner());
    step.init->set(holdsSum);
    holdsSum = loop.getTiedLoopRegionIterArg(step.init);
    holdsSum.setType(builder.getI1Type());
    loop.getTiedLoopResult(step.init).setType(builder.getI1Type());
  }

  void rewriteStep(LoopExit step) {
    auto loop = cast<scf::ForOp>(step.init->getOwner());
    loop.getTiedLoopYieldedValue(loop.getTiedLoopRegionIterArg(step.init))->set(holdsSum);
    if (!matchPattern(holdsSum, m_One())) {
      holdsSum = loop.getTiedLoopResult(step.init);
      return;
    }
    // The consumers can tell this without running the loop.
    builder.setInsertionPoint(loop);
    Value runs =
        ScalarBuilder(builder, loop.getLoc()).less(loop.getLowerBound(), loop.getUpperBound());
    holdsSum = builder.createOrFold<arith::OrIOp>(runs, step.init->get());
  }

  RoleOp role;
  int64_t rings;
  const Target &target;
  ImplicitLocOpBuilder builder;
  llvm::StringMap<int> ordinals;

  // Of the sum that is being rewritten.
  RankedTensorType product; ///< As the MMAs make it, which may be transposed.
  ChannelOp sumChannel;
  Value columns, holdsSum;
  SmallVector<Operation *> replaced;
};

/// Where consumers compute between MMAs and each holds whole bands, each gets channels and an
/// issuer of its own. One's arithmetic then runs while the tensor cores work for another.
FailureOr<int64_t> chooseRings(RoleOp role, const PassContext &context) {
  const Knob &knob = context.knobs.pingpong;
  SmallVector<MmaOp> mmas = collect<MmaOp>(role);
  StringRef obstacle;
  if (llvm::any_of(mmas, [&](MmaOp mma) {
        return MmaTiling(mma, context.target).atomGroups() != mostRings || !mma.getScales().empty();
      }))
    obstacle = "the products don't give each of two consumers whole bands of 128 rows";
  else if (!knob.pin &&
           llvm::all_of(mmas, [](MmaOp mma) { return isa<BufferType>(mma.getLhs().getType()); }))
    obstacle = "no MMA waits for the consumers";
  if (knob.isPinnedOff() || !obstacle.empty())
    return failed(reportMissed(knob, role.getLoc(), obstacle)) ? FailureOr<int64_t>() : 1;
  remark(role.getLoc(), "pingpong.two_issuers",
         "each half of the rows has its own issuer and channels");
  return mostRings;
}

} // namespace

LogicalResult useTensorMemory(tile::KernelOp kernel, const PassContext &context) {
  RoleOp role = consumerOf(kernel);
  if (context.target.mma.accumulator != Storage::Tmem || !contains<MmaOp>(role))
    return success();
  FailureOr<int64_t> rings = chooseRings(role, context);
  if (failed(rings))
    return failure();
  TmemRewriter rewriter(role, *rings, context.target);
  for (SmemStoreOp store : collect<SmemStoreOp>(role))
    rewriter.handOver(store);
  SmallVector<ResidentSum, 0> sums = findResidentSums(role, context.target);
  auto layouts =
      llvm::map_to_vector<0>(sums, [&](const ResidentSum &sum) { return rewriter.layoutFor(sum); });
  for (auto [sum, layout] : llvm::zip(sums, layouts))
    rewriter.rewrite(sum, layout);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
