#include "compiler/passes/tile/join_parts.h"

#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
namespace {

using enum Fold::Kind;

Value reshape(ImplicitLocOpBuilder &builder, Value value, ArrayRef<int64_t> shape) {
  Type type = tile::valueType(shape, getElementTypeOrSelf(value));
  if (type == value.getType())
    return value;
  return isa<RankedTensorType>(value.getType())
             ? Value(tile::ReshapeOp::create(builder, type, value))
             : Value(tile::BroadcastOp::create(builder, type, value));
}

Value spread(ImplicitLocOpBuilder &builder, Value value, Type type) {
  return value.getType() == type ? value : tile::BroadcastOp::create(builder, type, value);
}

struct SlotAddress {
  SlotAddress(ImplicitLocOpBuilder &builder, Type result, Value slot) : shape(slotShapeOf(result)) {
    offsets.assign(shape.size() + 1, ScalarBuilder(builder, builder.getLoc()).get(0));
    offsets.front() = slot;
    llvm::append_range(axes, llvm::seq<int64_t>(1, std::ssize(offsets)));
  }

  SmallVector<int64_t> shape, axes;
  SmallVector<Value> offsets;
};

Value loadPart(ImplicitLocOpBuilder &builder, Type type, Value view, Value slot) {
  SlotAddress address(builder, type, slot);
  Value loaded =
      tile::LoadOp::create(builder, tile::valueType(address.shape, getElementTypeOrSelf(type)),
                           view, address.offsets, address.axes);
  return reshape(builder, tile::FreezeOp::create(builder, loaded), tile::shapeOf(type));
}

template <typename OnFloats, typename OnIntegers>
Value apply(ImplicitLocOpBuilder &builder, Value a, Value b) {
  return getElementTypeOrSelf(a).isFloat() ? Value(OnFloats::create(builder, a, b))
                                           : Value(OnIntegers::create(builder, a, b));
}

Value combine(ImplicitLocOpBuilder &builder, Fold::Kind kind, ValueRange values) {
  Value result = values.front();
  for (Value value : values.drop_front())
    result = kind == Sum || kind == Rescaled
                 ? apply<arith::AddFOp, arith::AddIOp>(builder, result, value)
             : kind == Min ? apply<arith::MinimumFOp, arith::MinSIOp>(builder, result, value)
                           : apply<arith::MaximumFOp, arith::MaxSIOp>(builder, result, value);
  return result;
}

/// A sum that is relative to `from`, made relative to `to`.
Value rescale(ImplicitLocOpBuilder &builder, const Fold &fold, Value sum, Value from, Value to) {
  Value exponent = arith::SubFOp::create(builder, from, to);
  if (fold.rate != 1)
    exponent = arith::MulFOp::create(builder, exponent, uniform(builder, to.getType(), fold.rate));
  if (fold.rateFactor)
    exponent =
        arith::MulFOp::create(builder, exponent, spread(builder, fold.rateFactor, to.getType()));
  Value weight = reshape(builder, math::ExpOp::create(builder, exponent), fold.referenceShape);
  return arith::MulFOp::create(builder, sum, spread(builder, weight, sum.getType()));
}

} // namespace

SmallVector<int64_t> slotShapeOf(Type result) {
  ArrayRef<int64_t> shape = tile::shapeOf(result);
  SmallVector<int64_t> kept = llvm::filter_to_vector(shape, [](int64_t each) { return each > 1; });
  return kept.empty() && !shape.empty() ? SmallVector<int64_t>{1} : kept;
}

Value uniform(ImplicitLocOpBuilder &builder, Type type, double number) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr scalar = element.isFloat()
                         ? TypedAttr(builder.getFloatAttr(element, number))
                         : builder.getIntegerAttr(element, static_cast<int64_t>(number));
  return spread(builder, arith::ConstantOp::create(builder, scalar), type);
}

Value finite(ImplicitLocOpBuilder &builder, Value reference) {
  Type type = reference.getType();
  Value isEmpty = arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, reference,
                                        uniform(builder, type, -INFINITY));
  return arith::SelectOp::create(builder, isEmpty, uniform(builder, type, 0), reference);
}

void storePart(ImplicitLocOpBuilder &builder, Value result, Value view, Value slot) {
  SlotAddress address(builder, result.getType(), slot);
  tile::StoreOp::create(builder, reshape(builder, result, address.shape), view, address.offsets,
                        address.axes, false);
}

void joinParts(scf::ForOp loop, ArrayRef<PartialResult> partials, Value first, Value count,
               int64_t batch) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  ScalarBuilder scalars(builder, loop.getLoc());
  SmallVector<Value> inits(loop.getInitArgs());
  for (auto [init, partial] : llvm::zip(inits, partials))
    if (Fold::Kind kind = partial.fold.kind; kind == Sum || kind == Rescaled || kind == Reference)
      init = uniform(builder, init.getType(), kind == Reference ? -INFINITY : 0);
  auto join = scf::ForOp::create(builder, scalars.get(0), scalars.ceilDiv(count, batch),
                                 scalars.get(1), inits);
  builder.setInsertionPointToStart(join.getBody());

  // For each result, its value so far and then those of this batch. Past the last part, a sum
  // loads zeros from outside its tensor, and the others load the last part again.
  SmallVector<SmallVector<Value>> values;
  for (Value variable : join.getRegionIterArgs())
    values.push_back({variable});
  for (int64_t position : llvm::seq(batch)) {
    Value part = scalars.add(scalars.mul(join.getInductionVar(), batch), position);
    Value repeated = scalars.add(first, scalars.min(part, scalars.sub(count, 1)));
    Value outside = scalars.select(scalars.less(part, count), repeated, -1);
    for (auto [own, partial] : llvm::zip(values, partials)) {
      bool adds = partial.fold.kind == Sum || partial.fold.kind == Rescaled;
      if (partial.view)
        own.push_back(
            loadPart(builder, own.front().getType(), partial.view, adds ? outside : repeated));
    }
  }

  SmallVector<Value> next(values.size());
  for (auto [result, own, partial] : llvm::zip(next, values, partials))
    if (partial.fold.kind != Rescaled)
      result = combine(builder, partial.fold.kind, own);
  for (auto [result, own, partial] : llvm::zip(next, values, partials)) {
    if (result)
      continue;
    Value base = finite(builder, next[partial.fold.reference]);
    for (auto [sum, reference] : llvm::zip(own, values[partial.fold.reference]))
      sum = rescale(builder, partial.fold, sum, reference, base);
    result = combine(builder, Sum, own);
  }
  scf::YieldOp::create(builder, next);
  IRRewriter(loop).replaceOp(loop, join);
}

} // namespace raddle
