// The ops that reorder each line of a tile along one axis.
#include "compiler/interpreter/compute.h"

#include <cmath>

using namespace mlir;

namespace raddle::interpreter {
namespace {

using Operands = ArrayRef<const Elements *>;

/// The lines of a row-major tile, which are numbered in that order too.
struct Lines {
  Lines(RankedTensorType tile, int64_t axis)
      : length(tile.getDimSize(axis)), count(tile.getNumElements() / length),
        step(llvm::product_of(tile.getShape().drop_front(axis + 1))) {}

  int64_t position(int64_t line, int64_t index) const {
    return (line / step * length + index) * step + line % step;
  }

  int64_t length, count, step;
};

/// Fills the result from the source, by the indices that `choose` gives for each line.
template <typename Choose>
Computation byLines(Operation *op, int64_t axis, bool givesIndices, Choose choose) {
  Lines from(cast<RankedTensorType>(op->getOperand(0).getType()), axis);
  Lines to(cast<RankedTensorType>(op->getResult(0).getType()), axis);
  return [=](Operands operands, Elements &result) {
    const Elements &source = *operands[0];
    bool givesReals = !givesIndices && !source.reals.empty();
    result.reals.resize(givesReals ? to.count * to.length : 0);
    result.integers.resize(givesReals ? 0 : to.count * to.length);
    for (int64_t line : llvm::seq(from.count)) {
      auto order = llvm::to_vector(llvm::seq(from.length));
      choose(order, source, [&](int64_t index) { return from.position(line, index); });
      for (int64_t index : llvm::seq(to.length)) {
        int64_t position = from.position(line, order[index]);
        if (givesReals)
          result.reals[to.position(line, index)] = source.reals[position];
        else
          result.integers[to.position(line, index)] =
              givesIndices ? order[index] : source.integers[position];
      }
    }
  };
}

Computation shuffle(tile::ShuffleOp op) {
  auto choose = [clear = op.getClear(), flip = op.getFlip()](auto &order, const Elements &, auto) {
    for (int64_t &index : order)
      if (uint64_t other = (index & ~clear) ^ flip; other < order.size())
        index = static_cast<int64_t>(other);
  };
  return byLines(op, op.getAxis(), false, choose);
}

Computation sort(tile::SortOp op) {
  auto choose = [ascends = op.getAscending()](auto &order, const Elements &source, auto position) {
    auto precedes = [&](auto a, auto b) {
      return std::isnan(a) ? !std::isnan(b) : ascends ? a < b : a > b;
    };
    llvm::stable_sort(order, [&](int64_t a, int64_t b) {
      return source.reals.empty()
                 ? precedes(source.integers[position(a)], source.integers[position(b)])
                 : precedes(source.reals[position(a)], source.reals[position(b)]);
    });
  };
  return [sorted = byLines(op, op.getAxis(), op.getPlaces(), choose)](Operands operands,
                                                                      Elements &result) {
    sorted(operands, result);
    for (float &real : result.reals)
      real += 0.0F;
  };
}

} // namespace

Computation reorderingOf(Operation *op) {
  auto known = dyn_cast<tile::SortOp>(op);
  return known ? sort(known) : shuffle(cast<tile::ShuffleOp>(op));
}

} // namespace raddle::interpreter
