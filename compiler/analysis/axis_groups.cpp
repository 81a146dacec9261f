#include "compiler/analysis/axis_groups.h"

#include "dialects/tile/element_flow.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {
namespace {

ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

SmallVector<int64_t> longAxesOf(Value tile) {
  return llvm::filter_to_vector(llvm::seq<int64_t>(shapeOf(tile).size()),
                                [&](int64_t axis) { return shapeOf(tile)[axis] > 1; });
}

bool isKnownBeforeLoops(Value value, tile::ParallelOp item) {
  Operation *op = value.getDefiningOp();
  if (value.getParentBlock() != item.getBody())
    return !item.getRegion().isAncestor(value.getParentRegion());
  return !op || llvm::none_of(llvm::make_range(item.getBody()->begin(), op->getIterator()),
                              llvm::IsaPred<scf::ForOp>);
}

} // namespace

ValueRange declaredExtentsOf(Value tensor) {
  return cast<tile::ShapeOp>(*llvm::find_if(tensor.getUsers(), llvm::IsaPred<tile::ShapeOp>))
      .getExtents();
}

AxisGroups::AxisGroups(Operation *root) {
  root->walk([&](Operation *op) { visit(op); });
  classes.compress();
  llvm::DenseSet<unsigned> mixedNodes = std::exchange(mixed, {});
  for (unsigned node : mixedNodes)
    mixed.insert(classes[node]);
  // A tile with two axes in one group relates each position to the others.
  for (Value tile : firstNodes.keys())
    for (int64_t axis : longAxesOf(tile))
      if (Group group = *groupOf(tile, axis); !axisOf(tile, group))
        mixed.insert(group);
}

std::optional<AxisGroups::Group> AxisGroups::groupOf(Value tile, int64_t axis) const {
  const auto *first = firstNodes.find(tile);
  if (first == firstNodes.end() || shapeOf(tile)[axis] == 1)
    return std::nullopt;
  return classes[first->second + axis];
}

std::optional<int64_t> AxisGroups::axisOf(Value value, Group group) const {
  auto axes = llvm::filter_to_vector(longAxesOf(value),
                                     [&](int64_t axis) { return groupOf(value, axis) == group; });
  return axes.size() == 1 ? std::optional(axes.front()) : std::nullopt;
}

void AxisGroups::resize(Group group, int64_t extent) {
  for (Value tile : firstNodes.keys()) {
    std::optional<int64_t> axis = axisOf(tile, group);
    if (!axis)
      continue;
    SmallVector<int64_t> shape(shapeOf(tile));
    shape[*axis] = extent;
    ShapedType type = cast<RankedTensorType>(tile.getType()).clone(shape);
    if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue()).resizeSplat(type));
    tile.setType(type);
  }
}

std::optional<AxisGroups::Clip> AxisGroups::clipOf(Group group, tile::ParallelOp item) const {
  std::optional<Clip> clip;
  WalkResult walk = item.walk([&](Operation *op) {
    if (isa<tile::GatherOp, tile::ScatterOp, tile::FetchOp>(op) &&
        llvm::any_of(op->getOperands(), [&](Value each) { return axisOf(each, group); }))
      return WalkResult::interrupt();
    auto store = dyn_cast<tile::StoreOp>(op);
    std::optional<int64_t> axis = store ? axisOf(store.getValue(), group) : std::nullopt;
    if (!axis)
      return WalkResult::advance();
    if (!isa<BlockArgument>(store.getTarget()))
      return WalkResult::interrupt();
    int64_t along = store.getAxes()[*axis];
    Clip own{store.getOffsets()[along], declaredExtentsOf(store.getTarget())[along]};
    clip = clip.value_or(own);
    return clip->offset == own.offset && isEqualConstantIntOrValue(clip->extent, own.extent)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  });
  if (!isIndependent(group) || walk.wasInterrupted() || !clip ||
      !isKnownBeforeLoops(clip->offset, item))
    return std::nullopt;
  return clip;
}

unsigned AxisGroups::nodeOf(Value tile, int64_t axis) {
  auto [first, isNew] = firstNodes.try_emplace(tile, nodes);
  if (isNew)
    classes.grow(nodes += shapeOf(tile).size());
  return first->second + axis;
}

void AxisGroups::join(Value a, int64_t axisOfA, Value b, int64_t axisOfB) {
  unsigned first = nodeOf(a, axisOfA), second = nodeOf(b, axisOfB);
  if (shapeOf(a)[axisOfA] > 1 && shapeOf(b)[axisOfB] > 1)
    classes.join(first, second);
}

/// Where the extents differ, positions change.
void AxisGroups::joinAll(Value a, Value b) {
  for (int64_t axis : llvm::seq<int64_t>(shapeOf(a).size())) {
    if (shapeOf(a)[axis] == shapeOf(b)[axis])
      join(a, axis, b, axis);
    else
      mixed.insert_range(std::array{nodeOf(a, axis), nodeOf(b, axis)});
  }
}

void AxisGroups::visitReshape(tile::ReshapeOp reshape) {
  Value from = reshape.getSource(), to = reshape.getResult();
  // An axis is kept if its extent and its stride are.
  auto placeOf = [](Value tile, int64_t axis) {
    return std::pair(shapeOf(tile)[axis], llvm::product_of(shapeOf(tile).drop_front(axis + 1)));
  };
  for (auto [own, other] : {std::pair(from, to), std::pair(to, from)}) {
    SmallVector<int64_t> others = longAxesOf(other);
    for (int64_t axis : longAxesOf(own)) {
      const int64_t *twin = llvm::find_if(
          others, [&](int64_t each) { return placeOf(other, each) == placeOf(own, axis); });
      if (twin == others.end())
        mixed.insert(nodeOf(own, axis));
      else
        join(own, axis, other, *twin);
    }
  }
}

void AxisGroups::visitProduct(ValueRange lhs, ValueRange rhs, Value acc, Value result) {
  for (auto [kept, operands] : llvm::enumerate(std::array{lhs, rhs})) {
    auto axis = static_cast<int64_t>(kept);
    for (Value operand : operands) {
      join(operand, axis, result, axis);
      mixed.insert(nodeOf(operand, 1 - axis));
    }
  }
  if (acc)
    joinAll(acc, result);
}

void AxisGroups::visit(Operation *op) {
  for (Value result : op->getResults())
    if (!shapeOf(result).empty())
      nodeOf(result, 0);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](tile::BroadcastOp broadcast) {
        for (int64_t axis : longAxesOf(broadcast.getSource()))
          join(broadcast.getSource(), axis, broadcast, axis);
      })
      .Case([&](tile::PermuteOp permute) {
        for (auto [axis, from] : llvm::enumerate(permute.getOrder()))
          join(permute.getSource(), from, permute, static_cast<int64_t>(axis));
      })
      .Case([&](tile::ReshapeOp reshape) { visitReshape(reshape); })
      .Case([&](tile::DotOp dot) { visitProduct(dot.getLhs(), dot.getRhs(), dot.getAcc(), dot); })
      .Case([&](tile::DotScaledOp dot) {
        visitProduct({dot.getLhs(), dot.getLhsScale()}, {dot.getRhs(), dot.getRhsScale()},
                     dot.getAcc(), dot);
      })
      .Case([&](tile::GatherOp gather) { join(gather.getIndices(), 0, gather, gather.getAlong()); })
      .Case([&](tile::ScatterOp scatter) {
        join(scatter.getIndices(), 0, scatter.getValue(), scatter.getAlong());
      })
      .Case([&](tile::FetchOp fetch) {
        join(fetch.getIndices(), 0, fetch, fetch.getAlong());
        joinAll(fetch.getValue(), fetch);
      })
      .Case<tile::ShuffleOp, tile::SortOp>([&](auto each) {
        joinAll(each.getSource(), each.getResult());
        mixed.insert(nodeOf(each.getSource(), each.getAxis()));
      })
      .Case([](tile::ExtractOp) {})
      .Case<tile::ReduceOp, tile::FreezeOp>(
          [&](auto each) { joinAll(each.getSource(), each.getResult()); })
      .Default([&](Operation *) {
        for (Value result : op->getResults())
          for (Value source : tile::elementSourcesOf(result))
            joinAll(source, result);
        if (auto loop = dyn_cast<scf::ForOp>(op))
          for (BlockArgument variable : loop.getRegionIterArgs())
            joinAll(variable, loop.getTiedLoopResult(variable));
      });
}

} // namespace raddle
