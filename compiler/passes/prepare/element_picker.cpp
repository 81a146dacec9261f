#include "compiler/passes/prepare/element_picker.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

constexpr int noAxis = -1;

int unlessUnit(Value tile, int axis) {
  return axis == noAxis || !tileOf(tile) || tileOf(tile).getDimSize(axis) == 1 ? noAxis : axis;
}

bool isLine(Value tile, int axis) {
  return tileOf(tile).getNumElements() == (axis == noAxis ? 1 : tileOf(tile).getDimSize(axis));
}

/// The axis of a rearranged tile's source that becomes `axis`.
int sourceAxis(Operation *op, int axis) {
  if (axis == noAxis || isa<tile::BroadcastOp>(op))
    return axis;
  if (auto permute = dyn_cast<tile::PermuteOp>(op))
    return static_cast<int>(permute.getOrder()[axis]);
  ArrayRef<int64_t> shape = tileOf(op->getOperand(0)).getShape();
  return static_cast<int>(llvm::max_element(shape) - shape.begin());
}

using Answers = DenseMap<std::pair<Value, int>, bool>;

bool canPick(Value tile, int axis, Answers &known) {
  axis = unlessUnit(tile, axis);
  Operation *op = tile.getDefiningOp();
  if (!tileOf(tile) || !op)
    return !tileOf(tile);
  if (auto found = known.find({tile, axis}); found != known.end())
    return found->second;
  auto isStill = [&](int other) { return other == axis || unlessUnit(tile, other) == noAxis; };
  bool can = llvm::TypeSwitch<Operation *, bool>(op)
                 .Case([](arith::ConstantOp) { return true; })
                 .Case([&](tile::IotaOp iota) { return isStill(iota.getAxis()); })
                 .Case([&](MaskOp mask) {
                   return llvm::all_of(llvm::enumerate(mask.getCoefficients()), [&](auto slope) {
                     return slope.value() == 0 || isStill(slope.index());
                   });
                 })
                 .Case<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>([&](auto move) {
                   int from = sourceAxis(op, axis);
                   return (!isa<tile::ReshapeOp>(op) ||
                           (isLine(tile, axis) && isLine(move.getSource(), from))) &&
                          canPick(move.getSource(), from, known);
                 })
                 .Case([&](LoadOp) { return isLine(tile, axis); })
                 .Case([&](GatherOp gather) {
                   return isLine(tile, axis) && std::cmp_equal(gather.getAlong(), axis) &&
                          canPick(gather.getIndices(), axis, known);
                 })
                 .Default([&](Operation *) {
                   return op->hasTrait<OpTrait::Elementwise>() &&
                          llvm::all_of(op->getOperands(), [&](Value operand) {
                            return canPick(operand, axis, known);
                          });
                 });
  return known[{tile, axis}] = can;
}

} // namespace

bool canPick(Value tile, int axis) {
  Answers known;
  return canPick(tile, axis, known);
}

Type ElementPicker::typeFor(Type element) const {
  return count == 0 ? element : RankedTensorType::get({count}, element);
}

Value ElementPicker::spread(ImplicitLocOpBuilder &builder, Value scalar) const {
  return count == 0 ? scalar
                    : builder.createOrFold<tile::BroadcastOp>(typeFor(scalar.getType()), scalar);
}

Value ElementPicker::constant(ImplicitLocOpBuilder &builder, int64_t value) const {
  return spread(builder, arith::ConstantIntOp::create(builder, value, 64));
}

Value ElementPicker::positions(ImplicitLocOpBuilder &builder) const {
  if (count == 0)
    return constant(builder, position);
  Value line = tile::IotaOp::create(builder, typeFor(builder.getI64Type()), 0);
  if (divisor > 1)
    line = tile::DivOp::create(builder, line, constant(builder, divisor));
  if (divisor * modulus < count)
    line = tile::ModOp::create(builder, line, constant(builder, modulus));
  return line;
}

Value ElementPicker::pick(Value tile, int axis) {
  if (!tileOf(tile))
    return tile;
  axis = unlessUnit(tile, axis);
  if (Value known = picked.lookup({tile, axis}))
    return known;
  Value element = compute(tile.getDefiningOp(), axis);
  return picked[{tile, axis}] = element;
}

Value ElementPicker::read(ImplicitLocOpBuilder &builder, GlobalAccess access, int axis) {
  auto gather = dyn_cast<GatherOp>(access.getOperation());
  bool isWhole = !gather && count == modulus && divisor == 1;
  Value index;
  if (axis != noAxis && !isWhole)
    index = gather ? pick(gather.getIndices(), axis) : positions(builder);

  bool isScalar = count == 0 || axis == noAxis;
  WindowOp whole = access.getWindowOp();
  SmallVector<Value> offsets(whole.getOffsets());
  SmallVector<int64_t> axes;
  if (!isScalar)
    axes.push_back(whole.getAxes()[axis]);
  else if (index)
    offsets[whole.getAxes()[axis]] =
        builder.createOrFold<arith::AddIOp>(offsets[whole.getAxes()[axis]], index);
  Type type = isScalar ? whole.getElementType() : typeFor(whole.getElementType());
  Value window =
      WindowOp::create(builder, builder.getType<WindowType>(type), whole.getTensor(), offsets, axes,
                       whole.getBoundedAxes(), whole.getLower(), whole.getUpper());
  if (isScalar)
    return spread(builder, LoadOp::create(builder, type, window));
  return index ? GatherOp::create(builder, type, window, index, 0).getResult()
               : LoadOp::create(builder, type, window).getResult();
}

Value ElementPicker::compute(Operation *op, int axis) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  auto along = [&] { return axis == noAxis ? constant(builder, 0) : positions(builder); };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::ConstantOp uniform) {
        return spread(builder, arith::ConstantOp::create(builder, tile::uniformValueOf(uniform)));
      })
      .Case([&](tile::IotaOp iota) {
        return std::cmp_equal(iota.getAxis(), axis) ? along() : constant(builder, 0);
      })
      .Case([&](MaskOp mask) -> Value {
        Value slope = constant(builder, axis == noAxis ? 0 : mask.getCoefficients()[axis]);
        return arith::CmpIOp::create(builder, arith::CmpIPredicate::sle,
                                     builder.createOrFold<arith::MulIOp>(along(), slope),
                                     spread(builder, mask.getBound()));
      })
      .Case<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>([&](auto move) {
        Value source = move.getSource();
        return tileOf(source) ? pick(source, sourceAxis(op, axis)) : spread(builder, source);
      })
      .Case([&](GlobalAccess access) { return read(builder, access, axis); })
      .Default([&](Operation *) {
        auto operands =
            llvm::map_to_vector(op->getOperands(), [&](Value v) { return pick(v, axis); });
        Type element = getElementTypeOrSelf(op->getResult(0));
        return clone(builder, op, typeFor(element), operands)->getResult(0);
      });
}

} // namespace raddle
