#include "compiler/gradient/builder.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

Shape commonShape(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  Shape shape(a.empty() ? b : a);
  for (auto [extent, other] : llvm::zip(shape, b))
    extent = std::max(extent, other);
  return shape;
}

Type withShape(Value value, ArrayRef<int64_t> shape) {
  return tile::valueType(shape, getElementTypeOrSelf(value));
}

} // namespace

SmallVector<int64_t> longAxesOf(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(shape.size()),
                                [&](int64_t axis) { return shape[axis] > 1; });
}

Value repeatedScalarOf(Value tile) {
  auto broadcast = tile.getDefiningOp<tile::BroadcastOp>();
  return broadcast && rankOf(broadcast.getSource()) == 0 ? broadcast.getSource() : Value();
}

TileBuilder TileBuilder::after(Value value) {
  TileBuilder builder(value.getLoc(), value.getContext());
  builder.setInsertionPointAfterValue(value);
  return builder;
}

Value TileBuilder::uniform(Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  // arith has no unsigned constants.
  if (element.isUnsignedInteger())
    return cast(uniform(tile::valueType(tile::shapeOf(type), getI64Type()), number), element);
  TypedAttr constant = tile::castConstant(getF64FloatAttr(number), element);
  if (auto tile = dyn_cast<RankedTensorType>(type))
    constant = DenseElementsAttr::get(tile, constant);
  return arith::ConstantOp::create(*this, constant);
}

Value TileBuilder::positions(ArrayRef<int64_t> shape, int64_t axis) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return tile::IotaOp::create(*this, tile::valueType(line, getI64Type()), axis);
}

Value TileBuilder::cast(Value value, Type element) {
  return createOrFold<tile::CastOp>(tile::valueType(shapeOf(value), element), value);
}

std::pair<Value, Value> TileBuilder::match(Operand a, Operand b) {
  Value lhs = a.value ? a.value : uniform(b.value ? b.value.getType() : getF32Type(), a.number);
  Value rhs = b.value ? b.value : uniform(lhs.getType(), b.number);
  Shape shape = commonShape(shapeOf(lhs), shapeOf(rhs));
  lhs = broadcast(lhs, shape);
  return {lhs, broadcast(rhs, shape)};
}

Value TileBuilder::compare(arith::CmpFPredicate predicate, Operand a, Operand b) {
  auto [lhs, rhs] = match(a, b);
  return arith::CmpFOp::create(*this, predicate, lhs, rhs);
}

Value TileBuilder::compare(arith::CmpIPredicate predicate, Operand a, Operand b) {
  auto [lhs, rhs] = match(a, b);
  return createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
}

Value TileBuilder::both(Value a, Value b) {
  return !a || !b ? (a ? a : b) : binary<arith::AndIOp>(a, b);
}

Value TileBuilder::select(Value condition, Operand a, Operand b) {
  auto [chosen, otherwise] = match(a, b);
  Shape shape = commonShape(shapeOf(chosen), shapeOf(condition));
  condition = broadcast(condition, shape);
  chosen = broadcast(chosen, shape);
  return createOrFold<arith::SelectOp>(condition, chosen, broadcast(otherwise, shape));
}

Value TileBuilder::broadcast(Value value, ArrayRef<int64_t> shape) {
  return shapeOf(value) == shape ? value
                                 : createOrFold<tile::BroadcastOp>(withShape(value, shape), value);
}

Value TileBuilder::reshape(Value value, ArrayRef<int64_t> shape) {
  if (rankOf(value) == 0)
    return broadcast(value, shape);
  return shape.empty() ? createOrFold<tile::ExtractOp>(value)
                       : createOrFold<tile::ReshapeOp>(withShape(value, shape), value);
}

Value TileBuilder::permute(Value tile, ArrayRef<int64_t> order) {
  return createOrFold<tile::PermuteOp>(tile, order);
}

Value TileBuilder::slice(Value tile, int64_t axis, int64_t start, int64_t count, int64_t stride) {
  Shape shape(shapeOf(tile)), starts(shape.size(), 0), strides(shape.size(), 1);
  std::tie(shape[axis], starts[axis], strides[axis]) = std::tuple(count, start, stride);
  return createOrFold<tile::SliceOp>(withShape(tile, shape), tile, starts, strides);
}

Value TileBuilder::pad(Value tile, int64_t axis, int64_t start, int64_t extent) {
  auto margin = [&](int64_t width) {
    Shape shape(shapeOf(tile));
    shape[axis] = width;
    return uniform(withShape(tile, shape), 0);
  };
  if (start > 0)
    tile = tile::ConcatOp::create(*this, margin(start), tile, axis);
  int64_t rest = extent - shapeOf(tile)[axis];
  return rest > 0 ? tile::ConcatOp::create(*this, tile, margin(rest), axis)
                  : slice(tile, axis, 0, extent);
}

Value TileBuilder::sum(Value tile, int64_t axis) {
  return createOrFold<tile::ReduceOp>(tile, axis, tile::ReduceKind::Sum);
}

Value TileBuilder::sumTo(Value value, ArrayRef<int64_t> shape) {
  for (int64_t axis : llvm::reverse(llvm::seq(rankOf(value))))
    if (shape.empty() || shape[axis] == 1)
      value = sum(value, axis);
  return reshape(value, shape);
}

LoopBuilder::LoopBuilder(TileBuilder &builder, Value count) : builder(builder) {
  Value zero = builder.scalars().get(0), one = builder.scalars().get(1);
  draft = scf::ForOp::create(builder, zero, count, one);
  builder.setInsertionPoint(draft.getBody()->getTerminator());
}

SmallVector<Value> LoopBuilder::carry(ValueRange initial) {
  llvm::append_range(inits, initial);
  return llvm::map_to_vector(initial, [&](Value value) -> Value {
    return draft.getBody()->addArgument(value.getType(), value.getLoc());
  });
}

Value LoopBuilder::carryZeros(ArrayRef<int64_t> shape) {
  return carry(TileBuilder::before(draft).zeros(shape)).front();
}

SmallVector<Value> LoopBuilder::finish(ValueRange next) {
  draft.getBody()->getTerminator()->setOperands(next);
  builder.setInsertionPointAfter(draft);
  auto loop = scf::ForOp::create(builder, draft.getLoc(), draft.getLowerBound(),
                                 draft.getUpperBound(), draft.getStep(), inits);
  loop.getRegion().takeBody(draft.getRegion());
  draft.erase();
  return loop.getResults();
}

BranchBuilder::BranchBuilder(TileBuilder &builder, Value condition)
    : builder(builder), draft(scf::IfOp::create(builder, condition, /*withElseRegion=*/true)) {
  enter(0);
}

void BranchBuilder::enter(unsigned side) {
  builder.setInsertionPoint(draft->getRegion(side).front().getTerminator());
}

SmallVector<Value> BranchBuilder::finish(ValueRange chosen, ValueRange otherwise) {
  draft.thenYield()->setOperands(chosen);
  draft.elseYield()->setOperands(otherwise);
  builder.setInsertionPointAfter(draft);
  auto branch = scf::IfOp::create(builder, draft.getLoc(), chosen.getTypes(), draft.getCondition(),
                                  /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (auto [side, drafted] : llvm::zip(branch->getRegions(), draft->getRegions()))
    side.takeBody(drafted);
  draft.erase();
  return branch.getResults();
}

} // namespace raddle::gradient
