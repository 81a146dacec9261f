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

template <typename OnFloats, typename OnIntegers>
Value apply(ImplicitLocOpBuilder &builder, Value a, Value b) {
  return getElementTypeOrSelf(a).isFloat() ? Value(OnFloats::create(builder, a, b))
                                           : Value(OnIntegers::create(builder, a, b));
}

Value combine(ImplicitLocOpBuilder &builder, tile::ReduceKind kind, Value a, Value b) {
  return kind == tile::ReduceKind::Sum   ? apply<arith::AddFOp, arith::AddIOp>(builder, a, b)
         : kind == tile::ReduceKind::Min ? apply<arith::MinimumFOp, arith::MinSIOp>(builder, a, b)
                                         : apply<arith::MaximumFOp, arith::MaxSIOp>(builder, a, b);
}

/// A sum that is relative to `from`, made relative to `to`. Those broadcast to it in `shape`.
Value rescale(ImplicitLocOpBuilder &builder, const Fold &fold, Value sum, Value from, Value to,
              ArrayRef<int64_t> shape) {
  Value exponent = arith::SubFOp::create(builder, from, to);
  if (fold.rate != 1)
    exponent = arith::MulFOp::create(builder, exponent, uniform(builder, to.getType(), fold.rate));
  if (fold.rateFactor)
    exponent =
        arith::MulFOp::create(builder, exponent, spread(builder, fold.rateFactor, to.getType()));
  Value weight = reshape(builder, math::ExpOp::create(builder, exponent), shape);
  return arith::MulFOp::create(builder, sum, spread(builder, weight, sum.getType()));
}

/// The parts that one iteration joins. Several are the first axis of one tile, since a load for
/// each would spend most of the join's time on addresses.
class Batch {
public:
  /// `left` parts remain, from `start` on.
  Batch(ImplicitLocOpBuilder &builder, int64_t size, Value start, Value left)
      : builder(builder), size(size), start(start), left(left) {}

  SmallVector<int64_t> shapeOf(ArrayRef<int64_t> ofOne) const {
    SmallVector<int64_t> shape(ofOne);
    if (size > 1)
      shape.insert(shape.begin(), size);
    return shape;
  }

  /// With zeros past the last part.
  Value load(Value slots, Type ofOne) {
    SlotAddress address(builder, ofOne, start);
    if (size > 1)
      address.axes.insert(address.axes.begin(), 0);
    Value loaded = tile::LoadOp::create(
        builder, tile::valueType(shapeOf(address.shape), getElementTypeOrSelf(ofOne)), slots,
        address.offsets, address.axes);
    return reshape(builder, tile::FreezeOp::create(builder, loaded), shapeOf(tile::shapeOf(ofOne)));
  }

  Value repeat(Value one) {
    if (size == 1)
      return one;
    SmallVector<int64_t> shape = shapeOf(tile::shapeOf(one.getType()));
    Type all = tile::valueType(shape, getElementTypeOrSelf(one));
    shape.front() = 1;
    return spread(builder, reshape(builder, one, shape), all);
  }

  /// With `filler` past the last part.
  Value fill(Value parts, Value filler) {
    if (size == 1)
      return parts;
    auto integers = cast<RankedTensorType>(parts.getType()).clone(builder.getI64Type());
    Value exists = arith::CmpIOp::create(builder, arith::CmpIPredicate::slt,
                                         tile::IotaOp::create(builder, integers, 0),
                                         spread(builder, left, integers));
    return arith::SelectOp::create(builder, exists, parts, repeat(filler));
  }

  Value foldInto(Value total, Value parts, tile::ReduceKind kind) {
    if (size > 1)
      parts = reshape(builder, tile::ReduceOp::create(builder, parts, 0, kind),
                      tile::shapeOf(total.getType()));
    return combine(builder, kind, total, parts);
  }

private:
  ImplicitLocOpBuilder &builder;
  int64_t size;
  Value start, left;
};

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

void joinParts(scf::ForOp loop, ArrayRef<PartialResult> partials, Value count, int64_t batchSize) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  ScalarBuilder scalars(builder, loop.getLoc());
  SmallVector<Value> inits(loop.getInitArgs());
  for (auto [init, partial] : llvm::zip(inits, partials)) {
    if (Fold::Kind kind = partial.fold.kind; kind == Sum || kind == Rescaled || kind == Reference)
      init = uniform(builder, init.getType(), kind == Reference ? -INFINITY : 0);
    // No tile reduces to a scalar.
    if (int64_t rank = std::ssize(tile::shapeOf(init.getType()));
        partial.view && (rank == 0 || rank == tile::maxRank))
      batchSize = 1;
  }
  auto join = scf::ForOp::create(builder, scalars.get(0), scalars.ceilDiv(count, batchSize),
                                 scalars.get(1), inits);
  builder.setInsertionPointToStart(join.getBody());
  Value start = scalars.mul(join.getInductionVar(), batchSize);
  Batch batch(builder, batchSize, start, scalars.sub(count, start));

  ValueRange totals = join.getRegionIterArgs();
  SmallVector<Value> parts, next(totals);
  for (auto [total, partial] : llvm::zip(totals, partials))
    parts.push_back(partial.view ? batch.load(partial.view, total.getType()) : nullptr);
  for (auto [result, own, partial] : llvm::zip(next, parts, partials)) {
    Fold::Kind kind = partial.fold.kind;
    if (!own || kind == Rescaled)
      continue;
    if (kind != Sum)
      own = batch.fill(own, result);
    result = batch.foldInto(result, own,
                            kind == Sum   ? tile::ReduceKind::Sum
                            : kind == Min ? tile::ReduceKind::Min
                                          : tile::ReduceKind::Max);
  }
  for (auto [result, own, partial] : llvm::zip(next, parts, partials)) {
    const Fold &fold = partial.fold;
    if (!own || fold.kind != Rescaled)
      continue;
    Value base = finite(builder, next[fold.reference]);
    result = batch.foldInto(
        rescale(builder, fold, result, totals[fold.reference], base, fold.referenceShape),
        rescale(builder, fold, own, parts[fold.reference], batch.repeat(base),
                batch.shapeOf(fold.referenceShape)),
        tile::ReduceKind::Sum);
  }
  scf::YieldOp::create(builder, next);
  IRRewriter(loop).replaceOp(loop, join);
}

} // namespace raddle
