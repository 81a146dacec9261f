#include "compiler/gradient/transposition.h"

#include "compiler/gradient/places.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

class Transposer {
public:
  /// The transpose of a matrix, built beside it from the transposes of its operands.
  Value transposed(Value matrix) {
    if (Value found = known.lookup(matrix))
      return found;
    Value result = build(matrix);
    return known[matrix] = result;
  }

  static bool canFlip(Operation *op) {
    return op->hasTrait<OpTrait::Elementwise>() ||
           isa<arith::ConstantOp, tile::IotaOp, tile::BroadcastOp, tile::ReduceOp, tile::DotOp>(op);
  }

private:
  Value build(Value matrix) {
    TileBuilder builder = TileBuilder::after(matrix);
    Shape shape{shapeOf(matrix)[1], shapeOf(matrix)[0]};
    Operation *op = matrix.getDefiningOp();
    if (!op || !canFlip(op))
      return llvm::is_contained(shape, 1) ? builder.reshape(matrix, shape)
                                          : builder.transpose(matrix);
    Type type = tile::valueType(shape, getElementTypeOrSelf(matrix));
    SmallVector<Value> operands = llvm::map_to_vector(
        op->getOperands(), [&](Value each) { return rankOf(each) == 0 ? each : transposed(each); });
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return arith::ConstantOp::create(
          builder,
          cast<DenseElementsAttr>(constant.getValue()).resizeSplat(cast<ShapedType>(type)));
    if (isa<tile::DotOp>(op))
      std::swap(operands[0], operands[1]);
    Operation *flipped = builder.clone(*op);
    flipped->setOperands(operands);
    flipped->getResult(0).setType(type);
    llvm::TypeSwitch<Operation *>(flipped).Case<tile::IotaOp, tile::ReduceOp>(
        [](auto each) { each.setAxis(1 - each.getAxis()); });
    return flipped->getResult(0);
  }

  DenseMap<Value, Value> known;
};

} // namespace

void transposeFor(tile::StoreOp owner) {
  AxisGroups groups = groupsOf(blockOf(owner));
  std::optional<AxisGroups::Group> rows;
  for (auto [along, axis] : llvm::enumerate(owner.getAxes()))
    if (!rows && !getConstantIntValue(owner.getOffsets()[axis]))
      rows = groups.groupOf(owner.getValue(), static_cast<int64_t>(along));
  SmallVector<Value> lying;
  for (Operation &op : *owner->getBlock())
    if (rows && Transposer::canFlip(&op) && rankOf(op.getResult(0)) == 2 &&
        groups.axisOf(op.getResult(0), *rows) == 1)
      lying.push_back(op.getResult(0));
  Transposer transposer;
  SmallVector<Value> standing =
      llvm::map_to_vector(lying, [&](Value matrix) { return transposer.transposed(matrix); });
  for (auto [matrix, flipped] : llvm::zip(lying, standing)) {
    TileBuilder builder = TileBuilder::after(flipped);
    matrix.replaceAllUsesWith(builder.transpose(flipped));
  }
}

} // namespace raddle::gradient
