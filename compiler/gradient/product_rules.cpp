// Derivatives of dots. The gradient is rounded to the operands' type, so that tensor cores take it.
//
//     c = dot(a, b)     →     da = dot(T(dc), b.T);  db = dot(a.T, T(dc))
#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/rules.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Whether masking a load would make it differ among the work items or iterations that share it.
bool wouldUnshare(tile::LoadOp load, const Condition &condition, Operation *place) {
  return llvm::any_of(indicesAround(place), [&](const Index &index) {
    return !dependsOn(load, index.value) && llvm::any_of(condition.operands(), [&](Value each) {
      return dependsOn(each, index.value);
    });
  });
}

/// Zeroes the dead rows or columns of an operand, as near to where it is made as possible. A mask
/// on a load becomes its bound.
Value maskOperand(TileBuilder &builder, Value operand, Conditions conditions) {
  if (auto permute = operand.getDefiningOp<tile::PermuteOp>()) {
    for (Condition &condition : conditions)
      for (int64_t &axis : condition.axes)
        axis = permute.getOrder()[axis];
    return builder.permute(maskOperand(builder, permute.getSource(), conditions),
                           permute.getOrder());
  }
  if (auto cast = operand.getDefiningOp<tile::CastOp>();
      cast && !isa<Float8E8M0FNUType>(getElementTypeOrSelf(cast.getSource())))
    return builder.cast(maskOperand(builder, cast.getSource(), conditions),
                        getElementTypeOrSelf(operand));
  auto forget = [&](ArrayRef<Condition> given) {
    llvm::erase_if(conditions, [&](auto &each) { return llvm::is_contained(given, each); });
  };
  Value source = operand;
  if (auto select = operand.getDefiningOp<arith::SelectOp>();
      select && uniformFloatOf(select.getFalseValue()) == 0) {
    forget(Condition::of(select.getCondition(), true));
    source = select.getTrueValue();
  }
  if (auto load = source.getDefiningOp<tile::LoadOp>()) {
    forget(Condition::of(Address::of(load)));
    llvm::erase_if(conditions, [&](const Condition &each) {
      return wouldUnshare(load, each, &*builder.getInsertionPoint());
    });
  }
  return mask(builder, operand, conditions);
}

/// An operand of `dot_scaled` is grouped along its `depth`.
Shape groupedShapeOf(Value operand, Value scales, int64_t depth) {
  Shape shape(shapeOf(scales));
  shape.insert(shape.begin() + depth + 1, shapeOf(operand)[depth] / shape[depth]);
  return shape;
}

/// The scale of each element.
Value spreadScales(TileBuilder &builder, Value operand, Value scales, int64_t depth) {
  Shape grouped = groupedShapeOf(operand, scales, depth), single = grouped;
  single[depth + 1] = 1;
  Value sizes = builder.createOrFold<math::AbsFOp>(builder.widen(scales));
  return builder.reshape(builder.broadcast(builder.reshape(sizes, single), grouped),
                         shapeOf(operand));
}

/// The cotangent of the left or the right factor, given the other one.
Cotangent pullThroughDot(TileBuilder &builder, bool isLeft, Value other, const Cotangent &result) {
  int64_t summed = isLeft ? 1 : 0;
  // Both factors use one rounded copy, which is zero wherever it is dead.
  Type type = getElementTypeOrSelf(other);
  type = tile::isNarrow(type) ? builder.getBF16Type() : type;
  Value rounded =
      builder.cast(result.settled(builder, [](const Condition &) { return true; }).value, type);

  Conditions ofOther, surviving;
  for (Condition condition : result.conditions) {
    if (condition.axes == ArrayRef(summed))
      ofOther.push_back(condition);
    condition.isApplied = !condition.axes.empty();
    if (!condition.variesAlong(summed))
      surviving.push_back(condition);
  }
  Value transposed = builder.transpose(builder.cast(maskOperand(builder, other, ofOther), type));
  Value product = isLeft ? tile::DotOp::create(builder, rounded, transposed)
                         : tile::DotOp::create(builder, transposed, rounded);
  return {product, result.factor, surviving};
}

} // namespace

Cotangent pullThroughProduct(OpOperand &operand, const Cotangent &result,
                             const RuleContext &context) {
  Operation *op = operand.getOwner();
  unsigned number = operand.getOperandNumber();
  TileBuilder &b = context.builder;
  bool isPlain = isa<tile::DotOp>(op);
  if (number == (isPlain ? 2 : 4)) // The accumulator.
    return result;
  if (isPlain)
    return pullThroughDot(b, number == 0, context.primal(op->getOperand(1 - number)), result);

  bool isLeft = number < 2;
  auto sideOf = [&](bool left) {
    Value elements = context.primal(op->getOperand(left ? 0 : 2));
    Value scales = context.primal(op->getOperand(left ? 1 : 3));
    return std::tuple(b.widen(elements), scales, spreadScales(b, elements, scales, left ? 1 : 0));
  };
  auto [otherElements, otherScales, otherSpread] = sideOf(!isLeft);
  Cotangent scaled =
      pullThroughDot(b, isLeft, b.cast(b.mul(otherElements, otherSpread), b.getBF16Type()), result);
  auto [elements, scales, spread] = sideOf(isLeft);
  if (number % 2 == 0)
    return scaled.with(b.mul(scaled.value, spread));
  int64_t depth = isLeft ? 1 : 0;
  Value terms = b.reshape(scaled.with(b.mul(scaled.value, elements)).materialize(b),
                          groupedShapeOf(elements, scales, depth));
  Value sums = b.reshape(b.sum(terms, depth + 1), shapeOf(scales));
  Value isNegative = b.compare(arith::CmpFPredicate::OLT, b.widen(scales), 0.0);
  return {b.select(isNegative, b.neg(sums), sums)};
}

} // namespace raddle::gradient
