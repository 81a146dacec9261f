// Decides how each op that rearranges a tile is carried out. Where every thread already holds what
// it needs, its registers are reinterpreted; where every warp does, its lanes may exchange them;
// otherwise the tile passes through shared memory. A reduction runs within warps, and exchanges
// their partial results the same way, unless each warp can add its own to a tensor. Shuffles and
// scalars from tiles cross warps likewise, and so does what one thread has fetched for several.
//
//     %wide = tile.broadcast %row      →     %wide = sched.reinterpret %row [0, 0, 1, 1, ...]
//
//     %p = sched.convert %bytes        →     %p = sched.exchange %bytes #lanes
//
//     %b = sched.convert %a            →     %scratch = sched.alloc
//                                            sched.write %a, %scratch
//                                            %b = sched.read %scratch
#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/movement.h"
#include "compiler/passes/layout/reductions.h"
#include "compiler/passes/passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

Movement fromOneSource(Operation *op) {
  Placement source = Placement::rowMajor(tileOf(op->getOperand(0)));
  return {{source}, {tileOf(op->getResult(0)), source.strides}};
}

Movement fromTwoSources(Operation *op, int64_t secondStart) {
  Placement result = Placement::rowMajor(tileOf(op->getResult(0)));
  return {{{tileOf(op->getOperand(0)), result.strides},
           {tileOf(op->getOperand(1)), result.strides, secondStart}},
          result};
}

std::optional<Movement> movementOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<Movement>>(op)
      .Case<ConvertOp, tile::ReshapeOp>([&](auto) {
        return Movement::conversion(tileOf(op->getOperand(0)), tileOf(op->getResult(0)));
      })
      .Case([&](tile::BroadcastOp broadcast) -> std::optional<Movement> {
        RankedTensorType source = tileOf(broadcast.getSource());
        if (!source)
          return std::nullopt;
        Movement movement = fromOneSource(op);
        for (auto [stride, extent] : llvm::zip(movement.result.strides, source.getShape()))
          stride = extent == 1 ? 0 : stride;
        return movement;
      })
      .Case([&](tile::PermuteOp permute) {
        Movement movement = fromOneSource(op);
        applyPermutationToVector(movement.result.strides, permute.getOrder());
        return movement;
      })
      .Case([&](tile::SliceOp slice) {
        Movement movement = fromOneSource(op);
        Placement &result = movement.result;
        result.start = linearize(slice.getOffsets(), result.strides);
        result.strides = computeElementwiseMul(result.strides, slice.getStrides());
        return movement;
      })
      .Case([&](tile::ConcatOp concat) {
        return fromTwoSources(
            op, llvm::product_of(tileOf(concat.getLhs())
                                     .getShape()
                                     .take_back(tileOf(concat).getRank() - concat.getAxis())));
      })
      .Case([&](tile::InterleaveOp) {
        Movement movement = fromTwoSources(op, 1);
        for (Placement &source : movement.sources)
          source.strides.back() = 2;
        return movement;
      })
      .Default(std::nullopt);
}

Value constantAt(Operation *op, int64_t value) {
  OpBuilder builder(op);
  return arith::ConstantIntOp::create(builder, op->getLoc(), value, 64);
}

/// Writes a tile to shared memory, and reads it back in the same layout.
ReadOp throughSharedMemory(ImplicitLocOpBuilder &builder, Value tile, Value zero) {
  RankedTensorType type = tileOf(tile);
  SmallVector<int64_t> strides = Placement::rowMajor(type).strides;
  Value scratch = AllocOp::create(builder, builder.getType<ScratchType>(),
                                  type.getNumElements() * bytesOf(type.getElementType()));
  WriteOp::create(builder, tile, scratch, zero, strides);
  return ReadOp::create(builder, type, scratch, zero, strides);
}

/// One that stays in its warp is left to the lanes.
void lowerShuffle(tile::ShuffleOp op) {
  auto axis = static_cast<int>(op.getAxis());
  auto clear = static_cast<int64_t>(op.getClear()), flip = static_cast<int64_t>(op.getFlip());
  if (layoutOf(op).keepsInWarp(axis, clear | flip))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  ReadOp read = throughSharedMemory(builder, op.getSource(), constantAt(op, 0));
  read.setShuffle({axis, clear, flip});
  IRRewriter(op).replaceOp(op, read);
}

/// Of several warps that hold an element, one has fetched it.
void shareFetched(FetchOp op) {
  const RegisterLayout &layout = layoutOf(op);
  if (op->use_empty() ||
      llvm::none_of(llvm::seq<int64_t>(1, layout.threadCount() / warpSize), [&](int64_t warp) {
        return layout.threadCoordinate(warp * warpSize) == layout.threadCoordinate(0);
      }))
    return;
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(op->getUses()));
  ImplicitLocOpBuilder builder(op.getLoc(), op->getNextNode());
  Value shared = throughSharedMemory(builder, op, constantAt(op, 0));
  for (OpOperand *use : uses)
    use->set(shared);
}

void lower(Operation *op, const Movement &movement) {
  IRRewriter rewriter(op);
  Location location = op->getLoc();
  RankedTensorType type = movement.result.tile;
  MovementPlan plan = planMovement(movement);
  if (const auto *reinterpretation = std::get_if<Reinterpretation>(&plan.means)) {
    if (op->getOperand(0).getType() == type &&
        llvm::equal(reinterpretation->picks, llvm::seq<int32_t>(reinterpretation->picks.size())))
      rewriter.replaceOp(op, op->getOperand(0));
    else
      rewriter.replaceOpWithNewOp<ReinterpretOp>(op, type, op->getOperands(),
                                                 reinterpretation->picks);
    return;
  }
  remark(location, "layout.exchange", "elements change threads: {means}", plan.describe());
  if (const auto *program = std::get_if<LaneProgram>(&plan.means)) {
    rewriter.replaceOpWithNewOp<ExchangeOp>(op, type, op->getOperands(),
                                            rewriter.getAttr<LaneProgramAttr>(*program));
    return;
  }

  auto constant = [&](int64_t value) { return constantAt(op, value); };
  Value scratch = AllocOp::create(rewriter, location, rewriter.getType<ScratchType>(),
                                  std::get<SharedExchange>(plan.means).bytes);
  for (auto [tile, source] : llvm::zip(op->getOperands(), movement.sources))
    WriteOp::create(rewriter, location, tile, scratch, constant(source.start), source.strides);
  rewriter.replaceOpWithNewOp<ReadOp>(op, type, scratch, constant(movement.result.start),
                                      movement.result.strides);
}

} // namespace

LogicalResult lowerMovement(tile::KernelOp kernel, const PassContext &) {
  llvm::for_each(collect<tile::ReduceOp>(kernel), lowerReduction);
  llvm::for_each(collect<tile::ShuffleOp>(kernel), lowerShuffle);
  llvm::for_each(collect<FetchOp>(kernel), shareFetched);
  kernel.walk([](Operation *op) {
    if (std::optional<Movement> movement = movementOf(op))
      lower(op, *movement);
  });
  return success();
}

} // namespace raddle
