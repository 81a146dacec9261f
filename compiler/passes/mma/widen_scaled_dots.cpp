// Where no tensor core applies block scales, applies them to the operands first. bf16 holds each
// scaled element exactly, as far as the range of f32 does.
//
//     %d = tile.dot_scaled %a, %sa, %b, %sb     →     %wa = bf16(f32(%a) * repeat(f32(%sa)))
//                                                     %wb = bf16(f32(%b) * repeat(f32(%sb)))
//                                                     %d = tile.dot %wa, %wb
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Repeats each element `count` times along `axis`.
Value repeat(ImplicitLocOpBuilder &builder, Value tile, int axis, int64_t count) {
  RankedTensorType type = tileOf(tile);
  SmallVector<int64_t> apart(type.getShape()), joined(type.getShape());
  apart.insert(apart.begin() + axis + 1, 1);
  tile = tile::ReshapeOp::create(builder, type.clone(apart), tile);
  apart[axis + 1] = count;
  tile = tile::BroadcastOp::create(builder, type.clone(apart), tile);
  joined[axis] *= count;
  return tile::ReshapeOp::create(builder, type.clone(joined), tile);
}

/// An operand that was transposed is scaled as it was loaded, and so is read along its rows.
Value widen(ImplicitLocOpBuilder &builder, Value operand, Value scales, int depthAxis) {
  if (auto permute = operand.getDefiningOp<tile::PermuteOp>();
      permute && permute.getOrder()[0] == 1) {
    Value turned = builder.createOrFold<tile::PermuteOp>(scales, permute.getOrder());
    return tile::PermuteOp::create(
        builder, widen(builder, permute.getSource(), turned, 1 - depthAxis), permute.getOrder());
  }
  auto cast = [&](Value tile, Type element) -> Value {
    return tile::CastOp::create(builder, tileOf(tile).clone(element), tile);
  };
  int64_t group = tileOf(operand).getDimSize(depthAxis) / tileOf(scales).getDimSize(depthAxis);
  Value factors = repeat(builder, math::AbsFOp::create(builder, cast(scales, builder.getF32Type())),
                         depthAxis, group);
  return cast(arith::MulFOp::create(builder, cast(operand, builder.getF32Type()), factors),
              builder.getBF16Type());
}

/// Only TMA puts e2m1 in shared memory packed, and only along the depth.
bool arrivesPacked(Value operand, int depthAxis, const PassContext &context) {
  if (auto permute = operand.getDefiningOp<tile::PermuteOp>())
    return arrivesPacked(permute.getSource(), static_cast<int>(permute.getOrder()[depthAxis]),
                         context);
  auto load = operand.getDefiningOp<LoadOp>();
  if (!load || dependsOnWrites(load))
    return false;
  int64_t slabBytes = std::gcd(SharedLayout::widestSwizzle, tileOf(load).getDimSize(depthAxis) / 2);
  return slabBytes >= SharedLayout::narrowestSwizzle &&
         tmaObstacle(load.getWindowOp(), depthAxis, slabBytes, context.tensors, context.target)
             .empty();
}

StringRef obstacleTo(tile::DotScaledOp dot, const PassContext &context) {
  Type lhs = getElementTypeOrSelf(dot.getLhs()), rhs = getElementTypeOrSelf(dot.getRhs());
  const MmaAtom *atom = context.target.mmaAtom(tile::isFp8(lhs) ? lhs : pairType(dot.getContext()));
  if (!atom || !context.target.mma.takesBlockScales)
    return "this target has no MMA with block scales";
  if (isControlledByWrites(dot))
    return "whether it runs depends on what the kernel writes";
  if (dot.getType().getDimSize(1) > atom->maxColumns)
    return "the product is wider than one instruction";
  if (tile::isFp8(lhs) != tile::isFp8(rhs))
    return "the operands differ in width";
  if (tile::isFp8(lhs))
    return dot.getGroupSize() == atom->depth ? "" : "FP8 operands take only e8m0 scales";
  if (dot->getParentOfType<tile::KernelOp>().isInvariant())
    return "an invariant kernel's bits can't depend on how its e2m1 operands are aligned";
  if (!arrivesPacked(dot.getLhs(), 1, context) || !arrivesPacked(dot.getRhs(), 0, context))
    return "e2m1 operands must be loaded from aligned rows along K, in multiples of 64";
  return "";
}

} // namespace

LogicalResult widenScaledDots(tile::KernelOp kernel, const PassContext &context) {
  for (tile::DotScaledOp dot : collect<tile::DotScaledOp>(kernel)) {
    StringRef obstacle = obstacleTo(dot, context);
    if (obstacle.empty())
      continue;
    remark(dot.getLoc(), "mma.widened", "the operands are scaled and widened to bf16: {reason}",
           obstacle);
    ImplicitLocOpBuilder builder(dot.getLoc(), dot);
    Value lhs = widen(builder, dot.getLhs(), dot.getLhsScale(), 1);
    Value rhs = widen(builder, dot.getRhs(), dot.getRhsScale(), 0);
    dot.replaceAllUsesWith(tile::DotOp::create(builder, lhs, rhs, dot.getAcc()).getResult());
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
