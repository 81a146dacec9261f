// Expands each sort into ops that every layout can run. Elements become integer keys of the same
// order. The first few of a line are picked one after another, by reductions; for more, the whole
// line goes through a bitonic network.
//
//     %best = tile.sort places %t     →     %keys = ordered(%t)
//         -> tensor<16x1xi64>               %top = tile.reduce max %keys
//                                           %best = tile.reduce min where(%keys == %top, iota, n)
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/passes/passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace raddle {
namespace {

using sched::tileOf;
using enum arith::CmpIPredicate;

/// Sorts one tile along one axis, in one direction.
class Sorter {
public:
  explicit Sorter(tile::SortOp op)
      : builder(op.getLoc(), op), source(op.getSource()), type(tileOf(source)),
        axis(static_cast<int64_t>(op.getAxis())), extent(type.getDimSize(axis)),
        isAscending(op.getAscending()), real(dyn_cast<FloatType>(type.getElementType())),
        hasShortKeys(real || Ranges().fitsI32(castTo(source, 64))) {
    // bf16 holds every narrow float, and f32 a tf32.
    if (real && !real.isF16())
      real = real.getWidth() > 16 ? FloatType(builder.getF32Type()) : builder.getBF16Type();
  }

  /// The first `count` elements of each line, and their places if those are wanted.
  std::pair<Value, Value> sort(int64_t count, bool wantsPlaces) {
    Value keys = real ? orderedBits() : castTo(source, 64), places;
    if (isAscending)
      keys = make<arith::XOrIOp>(keys, like(keys, -1));
    int64_t levels = llvm::Log2_64_Ceil(extent);
    std::tie(keys, places) = count == 1 || count <= levels * (levels + 1) / 4
                                 ? pickInTurn(keys, count)
                                 : runNetwork(keys, count, wantsPlaces);
    if (isAscending)
      keys = make<arith::XOrIOp>(keys, like(keys, -1));
    return {castTo(real ? floatOf(keys) : keys, type.getElementType()), places};
  }

private:
  template <typename Op, typename... Operands>
  Value make(const Operands &...operands) {
    return builder.createOrFold<Op>(operands...);
  }
  Value castTo(Value tile, Type element) {
    return make<tile::CastOp>(tileOf(tile).clone(element), tile);
  }
  Value castTo(Value tile, unsigned width) { return castTo(tile, builder.getIntegerType(width)); }
  Value like(Value tile, int64_t number) {
    Attribute scalar = builder.getIntegerAttr(getElementTypeOrSelf(tile), number);
    return arith::ConstantOp::create(builder, DenseElementsAttr::get(tileOf(tile), scalar));
  }
  Value spread(Value line, Value whole) {
    return make<tile::BroadcastOp>(tileOf(whole).clone(getElementTypeOrSelf(line)), line);
  }
  RankedTensorType resized(int64_t length) {
    SmallVector<int64_t> shape(type.getShape());
    shape[axis] = length;
    return RankedTensorType::get(shape, builder.getI64Type());
  }
  Value test(arith::CmpIPredicate predicate, Value lhs, Value rhs) {
    return make<arith::CmpIOp>(predicate, lhs, rhs);
  }

  int64_t signBit() { return int64_t{1} << (real.getWidth() - 1); }
  int64_t codeOf(const APFloat &value) { return value.bitcastToAPInt().getSExtValue(); }

  /// A float's magnitude orders as its bits do. NaN is beyond the infinity that comes first.
  Value orderedBits() {
    Value bits = make<tile::BitcastOp>(resized(extent), castTo(source, real));
    Value magnitude = make<arith::AndIOp>(bits, like(bits, signBit() - 1));
    Value negated = make<arith::SubIOp>(like(bits, 0), magnitude);
    Value number = make<arith::SelectOp>(test(eq, bits, magnitude), magnitude, negated);
    int64_t nan = codeOf(APFloat::getQNaN(real.getFloatSemantics()));
    Value isNan =
        test(sgt, magnitude, like(bits, codeOf(APFloat::getInf(real.getFloatSemantics()))));
    return make<arith::SelectOp>(isNan, like(bits, isAscending ? -nan : nan), number);
  }

  Value floatOf(Value keys) {
    Value negative = make<arith::SubIOp>(like(keys, signBit()), keys);
    return make<tile::BitcastOp>(
        tileOf(keys).clone(real),
        make<arith::SelectOp>(test(slt, keys, like(keys, 0)), negative, keys));
  }

  std::pair<Value, Value> pickInTurn(Value keys, int64_t count) {
    Value places = make<tile::IotaOp>(resized(extent), axis), none = like(places, extent);
    Value turns = make<tile::IotaOp>(resized(count), axis), tops, firsts;
    for (int64_t turn : llvm::seq(count)) {
      Value top = make<tile::ReduceOp>(keys, axis, tile::ReduceKind::Max);
      Value first = make<tile::ReduceOp>(
          make<arith::SelectOp>(test(eq, keys, spread(top, keys)), places, none), axis,
          tile::ReduceKind::Min);
      for (auto [kept, line] : {std::pair(&tops, top), std::pair(&firsts, first)})
        *kept = turn == 0 ? spread(line, turns)
                          : make<arith::SelectOp>(test(eq, turns, like(turns, turn)),
                                                  spread(line, turns), *kept);
      // What is taken may tie with the least key, but then has no place to win with.
      Value isTaken = test(eq, places, spread(first, places));
      keys = make<arith::SelectOp>(isTaken, like(keys, hasShortKeys ? INT32_MIN : INT64_MIN), keys);
      places = make<arith::SelectOp>(isTaken, none, places);
    }
    return {tops, firsts};
  }

  /// Every step keeps the greater of a pair at the lower index, so a line needs no padding.
  std::pair<Value, Value> runNetwork(Value keys, int64_t count, bool wantsPlaces) {
    Value indices = make<tile::IotaOp>(resized(extent), axis);
    Value places = wantsPlaces ? castTo(indices, 32) : Value();
    keys = castTo(keys, hasShortKeys ? 32 : 64);
    auto exchange = [&](int64_t flip) {
      Value other = make<tile::ShuffleOp>(keys, axis, 0, flip), otherPlaces;
      Value isAhead = test(sgt, other, keys);
      if (places) {
        otherPlaces = make<tile::ShuffleOp>(places, axis, 0, flip);
        isAhead = make<arith::OrIOp>(
            isAhead, make<arith::AndIOp>(test(eq, other, keys), test(slt, otherPlaces, places)));
      }
      auto topBit = static_cast<int64_t>(llvm::bit_floor<uint64_t>(flip));
      Value isUpper =
          test(ne, make<arith::AndIOp>(indices, like(indices, topBit)), like(indices, 0));
      Value swaps = make<arith::XOrIOp>(isAhead, isUpper);
      keys = make<arith::SelectOp>(swaps, other, keys);
      places = places ? make<arith::SelectOp>(swaps, otherPlaces, places) : places;
    };
    // Two runs merge into one, of which only as many as may be wanted are put in order.
    for (int64_t run = 1; run < extent; run *= 2) {
      auto sorted = std::min(run, static_cast<int64_t>(llvm::PowerOf2Ceil(count)));
      exchange(run + sorted - 1);
      for (int64_t distance = sorted / 2; distance > 0; distance /= 2)
        exchange(distance);
    }
    auto first = [&](Value tile) {
      return make<tile::SliceOp>(resized(count), castTo(tile, 64),
                                 SmallVector<int64_t>(type.getRank(), 0),
                                 SmallVector<int64_t>(type.getRank(), 1));
    };
    keys = first(keys);
    return {keys, places ? first(places) : places};
  }

  ImplicitLocOpBuilder builder;
  Value source;
  RankedTensorType type;
  int64_t axis, extent;
  bool isAscending;
  FloatType real;    ///< Whose bits make the keys; null for integers.
  bool hasShortKeys; ///< Of 32 bits.
};

} // namespace

LogicalResult expandSorts(tile::KernelOp kernel, const PassContext &) {
  // The values and the places of one sort are two ops.
  llvm::MapVector<std::tuple<Block *, Value, uint64_t, int64_t, int>, SmallVector<tile::SortOp>>
      sorts;
  kernel.walk([&](tile::SortOp op) {
    sorts[{op->getBlock(), op.getSource(), op.getAxis(), op.getType().getDimSize(op.getAxis()),
           op.getAscending()}]
        .push_back(op);
  });
  for (SmallVector<tile::SortOp> &ops : sorts.values()) {
    auto [values, places] = Sorter(ops.front())
                                .sort(ops.front().getType().getDimSize(ops.front().getAxis()),
                                      llvm::any_of(ops, std::mem_fn(&tile::SortOp::getPlaces)));
    for (tile::SortOp op : ops)
      op.replaceAllUsesWith(op.getPlaces() ? places : values);
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
