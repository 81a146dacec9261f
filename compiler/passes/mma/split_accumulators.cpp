// Halves a sum that a loop adds products to outside the tensor cores, if the registers can't hold
// both the sum and a whole product. The halves then get their products one after the other.
//
//     for {                                   for {
//       acc += dot(a, b) * scale        →       left += dot(a, b[:, :128]) * scale
//     }                                         right += dot(a, b[:, 128:]) * scale
//                                             }
//                                             acc = concat(left, right)
#include "compiler/analysis/queries.h"
#include "compiler/model/resources.h"
#include "compiler/passes/mma/tile_slicer.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The instruction of a dot that reaches `tile` through elementwise ops alone, or null.
const MmaAtom *productIn(Value tile, const Target &target) {
  Operation *op = tile.getDefiningOp();
  if (!op || !tile.hasOneUse() || !op->hasTrait<OpTrait::Elementwise>())
    return nullptr;
  for (Value operand : op->getOperands()) {
    auto dot = operand.getDefiningOp<tile::DotOp>();
    const MmaAtom *atom = dot && operand.hasOneUse() && !dot.getAcc()
                              ? target.mmaAtom(getElementTypeOrSelf(dot.getLhs()))
                              : productIn(operand, target);
    if (atom)
      return atom;
  }
  return nullptr;
}

void halve(scf::ForOp loop, unsigned position, int64_t axis) {
  IRRewriter rewriter(loop);
  Value start = loop.getInitArgs()[position];
  Location location = loop.getYieldedValues()[position].getLoc();
  int64_t extent = tileOf(start).getDimSize(axis) / 2;
  Part first{axis, 0, extent}, second{axis, extent, extent};
  remark(location, "registers.halved",
         "the sum takes its products in two halves of {extent} {axis}", extent,
         axis == 0 ? "rows" : "columns");

  Value firstStart = slice(rewriter, start, first);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(
      rewriter, slice(rewriter, start, second), /*replaceInitOperandUsesInLoop=*/false));
  loop.getInitArgsMutable()[position].set(firstStart);
  auto join = [&](Value whole, Value rest) {
    whole.setType(rest.getType());
    auto joined = tile::ConcatOp::create(rewriter, location, whole, rest, axis);
    whole.replaceAllUsesExcept(joined, joined);
  };
  rewriter.setInsertionPointAfter(loop);
  join(loop.getResult(position), loop.getResults().back());
  rewriter.setInsertionPointToStart(loop.getBody());
  join(loop.getRegionIterArg(position), loop.getRegionIterArgs().back());

  Operation *yield = loop.getBody()->getTerminator();
  Value next = yield->getOperand(position);
  rewriter.setInsertionPointAfterValue(next);
  Value firstNext = slice(rewriter, next, first);
  yield->setOperand(yield->getNumOperands() - 1, slice(rewriter, next, second));
  yield->setOperand(position, firstNext);
}

/// Halves one sum that is worth it; false if there is none.
bool halveOne(tile::ParallelOp work, const PassContext &context) {
  const Heuristics &tuned = context.target.heuristics;
  for (scf::ForOp loop : collect<scf::ForOp>(work)) {
    for (auto [position, next] : llvm::enumerate(loop.getYieldedValues())) {
      const MmaAtom *atom = productIn(next, context.target);
      if (!atom || next.getParentBlock() != loop.getBody())
        continue;
      int64_t rows = tileOf(next).getDimSize(0), columns = tileOf(next).getDimSize(1);
      int64_t warpgroups = context.knobs.consumers.pin.value_or(rows == 3 * atom->rows() ? 3 : 2);
      int64_t threads = warpgroups * warpgroupSize;
      if (rows * columns <= tuned.harmlessAccumulator * threads ||
          peakRegisters(*work.getBody(), threads) <=
              tileRegisters(context.target, warpgroups, true))
        continue;
      bool splitsRows = rows % (2 * warpgroups * atom->rows()) == 0;
      if (!splitsRows &&
          (columns % (2 * atom->columnStep()) != 0 || columns < 2 * tuned.narrowestHalf))
        continue;
      halve(loop, position, splitsRows ? 0 : 1);
      return true;
    }
  }
  return false;
}

} // namespace

LogicalResult splitAccumulators(tile::KernelOp kernel, const PassContext &context) {
  for (tile::ParallelOp work : collect<tile::ParallelOp>(kernel))
    while (halveOne(work, context))
      eraseDeadOps(work);
  return success();
}

} // namespace raddle
