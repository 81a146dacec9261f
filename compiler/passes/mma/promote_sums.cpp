// Where a tensor core's accumulator is shorter than f32, lets it sum only a bounded depth, from
// zero, and adds up those partial sums in true f32. A dot marked `fast` waives this.
//
//     %d = tile.dot %a, %b acc(%c)     →     %partial = tile.dot %a, %b
//                                            %d = arith.addf %c, %partial
#include "compiler/analysis/queries.h"
#include "compiler/passes/mma/tile_slicer.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
namespace {

void promote(tile::DotOp dot, int64_t interval) {
  IRRewriter rewriter(dot);
  Location location = dot.getLoc();
  int64_t depth = sched::tileOf(dot.getLhs()).getDimSize(1);
  Value sum = dot.getAcc();
  if (!sum && depth <= interval)
    return;
  remark(location, "promote.on",
         "the short accumulator's sums are added in f32 after each {products} products; 'fast = "
         "true' would waive that",
         std::min(depth, interval));
  for (int64_t begin = 0; begin < depth; begin += interval) {
    auto along = [&](Value operand, int64_t axis) {
      Part part{axis, begin, std::min(interval, depth - begin)};
      return depth <= interval ? operand : sliceOperand(rewriter, operand, part);
    };
    Value lhs = along(dot.getLhs(), 1), rhs = along(dot.getRhs(), 0);
    Value partial = tile::DotOp::create(rewriter, location, lhs, rhs);
    sum = sum ? arith::AddFOp::create(rewriter, location, sum, partial) : partial;
  }
  rewriter.replaceOp(dot, sum);
}

} // namespace

LogicalResult promoteSums(tile::KernelOp kernel, const PassContext &context) {
  for (tile::DotOp dot : collect<tile::DotOp>(kernel)) {
    const MmaAtom *atom = context.target.mmaAtom(getElementTypeOrSelf(dot.getLhs()));
    if (atom && atom->promotionInterval && !dot.getFast())
      promote(dot, *atom->promotionInterval);
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
