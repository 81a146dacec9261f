// Decides how each op that rearranges a tile is carried out. Where every thread already holds what
// it needs, its registers are reinterpreted; where every warp does, its lanes may exchange them;
// otherwise the tile passes through shared memory. A reduction runs within warps, and exchanges
// their partial results the same way, unless each warp can add its own to a tensor.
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

  auto constant = [&](int64_t value) {
    return arith::ConstantIntOp::create(rewriter, location, value, 64);
  };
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
  kernel.walk([](Operation *op) {
    if (std::optional<Movement> movement = movementOf(op))
      lower(op, *movement);
  });
  return success();
}

} // namespace raddle
