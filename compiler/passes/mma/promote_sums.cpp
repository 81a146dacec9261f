// Where a tensor core's accumulator is shorter than f32, lets it sum only a bounded depth, from
// zero, and adds up those partial sums in true f32. A dot marked `fast` waives this. Where no MMA
// takes integers, they are multiplied likewise as bf16, over a depth whose sum f32 holds exactly.
//
//     %d = tile.dot %a, %b acc(%c)     →     %partial = tile.dot %a, %b
//                                            %d = arith.addf %c, %partial
#include "compiler/analysis/queries.h"
#include "compiler/passes/mma/mma_tiling.h"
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
  bool isInteger = dot.getType().getElementType().isInteger();
  if (!sum && depth <= interval && !isInteger)
    return;
  if (isInteger)
    remark(location, "mma.integers_as_floats",
           "no MMA here takes integers, so they are multiplied as bf16, which is exact too");
  else
    remark(location, "promote.on",
           "the short accumulator's sums are added in f32 after each {products} products; 'fast = "
           "true' would waive that",
           std::min(depth, interval));
  ImplicitLocOpBuilder builder(location, dot);
  auto cast = [&](Value tile, Type element) {
    return isInteger ? tile::CastOp::create(builder, sched::tileOf(tile).clone(element), tile)
                     : tile;
  };
  for (int64_t begin = 0; begin < depth; begin += interval) {
    auto along = [&](Value operand, int64_t axis) {
      Part part{axis, begin, std::min(interval, depth - begin)};
      return cast(depth <= interval ? operand : sliceOperand(rewriter, operand, part),
                  builder.getBF16Type());
    };
    Value lhs = along(dot.getLhs(), 1), rhs = along(dot.getRhs(), 0);
    Value partial = cast(tile::DotOp::create(builder, lhs, rhs), builder.getI32Type());
    sum = sum ? addSums(builder, sum, partial) : partial;
  }
  rewriter.replaceOp(dot, sum);
}

} // namespace

LogicalResult promoteSums(tile::KernelOp kernel, const PassContext &context) {
  for (tile::DotOp dot : collect<tile::DotOp>(kernel)) {
    const MmaAtom *atom = context.target.mmaAtom(getElementTypeOrSelf(dot.getLhs()));
    if (atom && atom->promotionInterval && !dot.getFast())
      promote(dot, *atom->promotionInterval);
    else if (dot.getType().getElementType().isInteger() && !atomOf(dot, context.target))
      promote(dot, (int64_t{1} << std::numeric_limits<float>::digits) / (256 * 256));
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
