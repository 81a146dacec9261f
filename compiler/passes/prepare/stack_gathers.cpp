// An operand that is gathered in a few thick slices, such as the pages of a cache, becomes a stack
// of plain loads. TMA can do those, and each needs only a scalar index.
//
//     let pages = table[span(j, 2)]                 let first, second = table[j], table[j + 1]
//     reshape(k[pages, :, :], 2 * PAGE, D)     →    concat(k[first, :, :], k[second, :, :], 0)
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/mma/tile_slicer.h"
#include "compiler/passes/passes.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Each slice costs the producer some instructions.
constexpr int64_t mostSlices = 16;

/// Computes single elements of tiles that have at most one axis longer than 1.
class ElementPicker {
public:
  explicit ElementPicker(int64_t position) : position(position) {}

  /// Null where the tile isn't made from loads and indices, element by element.
  Value pick(Value tile) {
    RankedTensorType type = tileOf(tile);
    if (!type)
      return tile;
    if (!picked.contains(tile)) {
      bool isLine = llvm::is_contained(type.getShape(), type.getNumElements());
      Value element =
          isLine && tile.getDefiningOp() ? compute(tile.getDefiningOp(), type) : Value();
      picked[tile] = element;
    }
    return picked[tile];
  }

private:
  /// An element is computed where its tile is, and so sees the same memory.
  Value compute(Operation *op, RankedTensorType type) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    ScalarBuilder scalars(builder, op->getLoc());
    auto along = [&](size_t axis) { return type.getDimSize(axis) > 1 ? position : 0; };
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](arith::ConstantOp constant) -> Value {
          return arith::ConstantOp::create(builder, tile::uniformValueOf(constant));
        })
        .Case([&](tile::IotaOp iota) { return scalars.get(along(iota.getAxis())); })
        .Case<tile::BroadcastOp, tile::ReshapeOp, tile::PermuteOp>(
            [&](auto move) { return pick(move.getSource()); })
        .Case([&](LoadOp load) -> Value {
          auto window = cast<WindowOp>(builder.clone(*load.getWindowOp()));
          builder.setInsertionPoint(window);
          for (auto [axis, tensorAxis] : llvm::enumerate(window.getAxes()))
            window.getOffsetsMutable()[tensorAxis].set(
                scalars.add(window.getOffsets()[tensorAxis], along(axis)));
          window.setAxes({});
          window.getResult().setType(builder.getType<WindowType>(type.getElementType()));
          builder.setInsertionPoint(load);
          return LoadOp::create(builder, type.getElementType(), window);
        })
        .Default([&](Operation *) -> Value {
          if (!op->hasTrait<OpTrait::Elementwise>())
            return {};
          auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return pick(v); });
          if (llvm::is_contained(operands, Value()))
            return {};
          return clone(builder, op, type.getElementType(), operands)->getResult(0);
        });
  }

  int64_t position;
  DenseMap<Value, Value> picked;
};

void stack(GatherOp gather, tile::ReshapeOp matrix) {
  ArrayRef<int64_t> shape = tileOf(gather).getShape();
  auto spread = gather.getIndices().getDefiningOp<tile::BroadcastOp>();
  if (!spread || shape.size() != 3 || gather.getAlong() != 0 || shape[0] > mostSlices ||
      shape[1] % SharedLayout::rowsPerAtom != 0 ||
      tileOf(matrix).getShape() != ArrayRef<int64_t>{shape[0] * shape[1], shape[2]})
    return;
  SmallVector<Value> indices;
  for (int64_t position : llvm::seq(shape[0]))
    if (!indices.emplace_back(ElementPicker(position).pick(spread.getSource())))
      return;

  remark(gather.getLoc(), "load.stacked", "the gather becomes {loads} plain loads", shape[0]);
  ImplicitLocOpBuilder builder(gather.getLoc(), gather);
  WindowOp whole = gather.getWindowOp();
  RankedTensorType slice = tileOf(gather).clone(shape.drop_front());
  Value stacked;
  for (Value index : indices) {
    WindowOp window = shiftWindow(builder, gather.getLoc(), whole, 0, index, slice);
    window.setAxes(whole.getAxes().drop_front());
    Value load = LoadOp::create(builder, slice, window);
    stacked = stacked ? tile::ConcatOp::create(builder, stacked, load, 0) : load;
  }
  matrix.replaceAllUsesWith(stacked);
}

} // namespace

LogicalResult stackGathers(tile::KernelOp kernel, const PassContext &context) {
  auto matrices = llvm::filter_to_vector(collect<tile::ReshapeOp>(kernel), [](tile::ReshapeOp op) {
    return op.getSource().getDefiningOp<GatherOp>() && isOnlyMultiplied(op, /*orMasked=*/true);
  });
  for (tile::ReshapeOp matrix : matrices)
    stack(matrix.getSource().getDefiningOp<GatherOp>(), matrix);
  return matrices.empty() ? success() : simplify(kernel, context);
}

} // namespace raddle
