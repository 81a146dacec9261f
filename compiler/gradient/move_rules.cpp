// Derivatives of the ops that move a tile's elements, pick among them, or add them along an axis.
#include "compiler/gradient/rules.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum arith::CmpIPredicate;

/// Puts `stride - 1` zeros after each element along the axis.
Value dilate(TileBuilder &b, Value tile, int64_t axis, int64_t stride) {
  if (stride == 1)
    return tile;
  if (stride == 2 && axis + 1 == rankOf(tile))
    return tile::InterleaveOp::create(b, tile, b.zeros(shapeOf(tile)));
  Shape shape(shapeOf(tile)), split = shape;
  split.insert(split.begin() + axis + 1, 1);
  shape[axis] *= stride;
  return b.reshape(b.pad(b.reshape(tile, split), axis + 1, 0, stride), shape);
}

/// Each element gets the sum of those that the shuffle copied it to.
Value unshuffle(TileBuilder &b, Value tile, tile::ShuffleOp shuffle) {
  auto axis = static_cast<int64_t>(shuffle.getAxis());
  uint64_t clear = shuffle.getClear(), flip = shuffle.getFlip();
  int64_t extent = shapeOf(tile)[axis];
  auto whole = static_cast<int64_t>(llvm::PowerOf2Ceil(extent));
  if (std::cmp_greater_equal(flip, whole))
    return tile;
  clear &= whole - 1;
  auto bits = [&](Value along, uint64_t kept, uint64_t flipped) {
    Value own = b.binary<arith::AndIOp>(b.positions(shapeOf(along), axis), double(kept));
    return b.binary<arith::XOrIOp>(own, double(flipped));
  };
  Value staying;
  if (extent < whole) {
    Value hasSource = b.compare(slt, bits(tile, (whole - 1) & ~clear, flip), double(extent));
    staying = b.select(hasSource, 0.0, tile);
    tile = b.pad(tile, axis, 0, whole);
  }
  for (uint64_t bit = 1; bit <= clear; bit *= 2)
    if ((clear & bit) != 0)
      tile = b.add(tile, Value(tile::ShuffleOp::create(b, tile, axis, 0, bit)));
  if ((flip & ~clear) != 0)
    tile = tile::ShuffleOp::create(b, tile, axis, 0, flip & ~clear);
  if (clear != 0)
    tile = b.select(b.compare(eq, bits(tile, clear, flip & clear), 0.0), tile, 0.0);
  return staying ? b.add(b.slice(tile, axis, 0, extent), staying) : tile;
}

/// Sends each element back to the place that the sort took it from.
Value unsort(TileBuilder &b, Value tile, tile::SortOp sort, Value source) {
  constexpr int64_t mostPicked = 16, half = 32;
  auto axis = static_cast<int64_t>(sort.getAxis());
  ArrayRef<int64_t> shape = shapeOf(source);
  bool picks = shapeOf(tile)[axis] <= mostPicked;
  Type type = tile::valueType(picks ? shapeOf(tile) : shape, b.getI64Type());
  Value places = tile::SortOp::create(b, type, source, axis, sort.getAscending(), /*places=*/true);
  if (picks) {
    Value result = b.zeros(shape), positions = b.positions(shape, axis);
    for (int64_t rank : llvm::seq(shapeOf(tile)[axis]))
      result = b.select(b.compare(eq, positions, b.slice(places, axis, rank, 1)),
                        b.slice(tile, axis, rank, 1), result);
    return result;
  }
  // Sorting by place carries each element's bits along, below the place.
  Value bits = tile::BitcastOp::create(b, type, b.pad(tile, axis, 0, shape[axis]));
  Value keys = b.binary<arith::OrIOp>(b.binary<tile::ShlOp>(places, double(half)), bits);
  keys = tile::SortOp::create(b, type, keys, axis, /*ascending=*/true, /*places=*/false);
  return tile::BitcastOp::create(b, tile::valueType(shape, b.getF32Type()), keys);
}

/// The axis of `to` that has the same extent and stride as `axis` of `from`, or -1.
int64_t twinOf(ArrayRef<int64_t> from, ArrayRef<int64_t> to, int64_t axis) {
  Shape own = computeStrides(from), others = computeStrides(to);
  for (int64_t twin : longAxesOf(to))
    if (to[twin] == from[axis] && others[twin] == own[axis])
      return twin;
  return -1;
}

} // namespace

Value countTies(TileBuilder &builder, tile::ReduceOp reduce) {
  return builder.sum(builder.widen(builder.equal(Value(reduce.getSource()), Value(reduce))),
                     static_cast<int64_t>(reduce.getAxis()));
}

Cotangent pullThroughMove(OpOperand &operand, const Cotangent &result, const RuleContext &context) {
  TileBuilder &b = context.builder;
  ArrayRef<int64_t> from = shapeOf(operand.get()), to = shapeOf(result.value);
  bool isFirst = operand.getOperandNumber() == 0;
  /// For a move that leaves alone the axes whose extent stays, other than `changed`.
  auto moved = [&](function_ref<Value(Value)> move, int64_t changed = -1) {
    auto axisAfter = [&](int64_t axis) {
      return !from.empty() && from[axis] == to[axis] && axis != changed ? axis : -1;
    };
    return result.moved(b, axisAfter, move);
  };
  return llvm::TypeSwitch<Operation *, Cotangent>(operand.getOwner())
      .Case([&](tile::BroadcastOp) { return moved([&](Value d) { return b.sumTo(d, from); }); })
      .Case([&](tile::ExtractOp) { return moved([&](Value d) { return b.broadcast(d, from); }); })
      .Case([&](tile::ReshapeOp) {
        return result.moved(
            b, [&](int64_t axis) { return twinOf(to, from, axis); },
            [&](Value d) { return b.reshape(d, from); });
      })
      .Case([&](tile::PermuteOp permute) {
        ArrayRef<int64_t> order = permute.getOrder();
        return result.moved(
            b, [&](int64_t axis) { return order[axis]; },
            [&](Value d) { return b.permute(d, invertPermutationVector(order)); });
      })
      .Case([&](tile::SliceOp slice) {
        return moved([&](Value d) {
          for (int64_t axis : longAxesOf(from)) {
            int64_t stride = to[axis] > 1 ? slice.getStrides()[axis] : 1;
            d = b.pad(dilate(b, d, axis, stride), axis, slice.getOffsets()[axis], from[axis]);
          }
          return d;
        });
      })
      .Case([&](tile::ConcatOp concat) {
        auto axis = static_cast<int64_t>(concat.getAxis());
        return moved([&](Value d) {
          return b.slice(d, axis, isFirst ? 0 : to[axis] - from[axis], from[axis]);
        });
      })
      .Case([&](tile::InterleaveOp) {
        return moved([&](Value d) {
          return b.slice(d, std::ssize(from) - 1, isFirst ? 0 : 1, from.back(), 2);
        });
      })
      .Case([&](tile::ShuffleOp shuffle) {
        return moved([&](Value d) { return unshuffle(b, d, shuffle); },
                     static_cast<int64_t>(shuffle.getAxis()));
      })
      .Case([&](tile::SortOp sort) {
        return moved([&](Value d) { return unsort(b, d, sort, context.primal(sort.getSource())); },
                     static_cast<int64_t>(sort.getAxis()));
      })
      .Case([&](tile::ReduceOp reduce) {
        if (reduce.getKind() == tile::ReduceKind::Sum)
          return moved([&](Value d) { return b.broadcast(d, from); });
        // The elements that tie share the gradient.
        auto own = context.primal(reduce).getDefiningOp<tile::ReduceOp>();
        Value share = b.broadcast(b.div(result.value, countTies(b, own)), from);
        Value wins = b.equal(Value(own.getSource()), Value(own));
        return result.with(share).restricted(Condition::of(wins, true));
      });
}

} // namespace raddle::gradient
