#include "compiler/gradient/cuts.h"

#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/support.h"
#include "compiler/gradient/tensors.h"
#include "dialects/tile/element_flow.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Whether a float tile costs no more to make than to load.
bool isLoadedAsItIs(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return false;
  if (isRead(op) || isa<arith::ConstantOp>(op) || repeatedScalarOf(value))
    return true;
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return select.getTrueValue().getDefiningOp<tile::LoadOp>() &&
           select.getFalseValue().getDefiningOp<arith::ConstantOp>() &&
           getElementTypeOrSelf(value).getIntOrFloatBitWidth() < 32;
  bool widens = isa<tile::CastOp>(op) && getElementTypeOrSelf(value).isF32();
  return (widens || isa<tile::ReshapeOp>(op)) && isLoadedAsItIs(op->getOperand(0));
}

bool isWorthCutting(Value value) {
  return isFloat(value) && rankOf(value) > 0 && !isLoadedAsItIs(value) &&
         !isa<tile::BroadcastOp, tile::PermuteOp>(value.getDefiningOp());
}

bool isCostly(Operation *op) {
  return containsOp(op, [&](Operation *inner) {
    return isa<tile::DotOp, tile::DotScaledOp>(inner) ||
           (isa<scf::ForOp>(inner) && llvm::any_of(inner->getResultTypes(), tile::isTileType));
  });
}

} // namespace

Cuts::Cuts(tile::ParallelOp block)
    : block(block), groups(groupsOf(block)),
      anchors(llvm::filter_to_vector(collect<Operation *>(block),
                                     [](Operation *op) { return op->hasAttr(anchorAttribute); })) {}

const Cut *Cuts::beside(Value value) {
  for (Operation *anchor : anchors)
    if (std::optional<Place> place =
            known.contains(value) ? std::nullopt : Place::beside(value, anchor, groups)) {
      place->allocate(block->getParentOfType<tile::KernelOp>(), "cut", getElementTypeOrSelf(value),
                      value.getLoc());
      known[value] = std::make_unique<Cut>(*place);
    }
  return known.contains(value) ? known[value].get() : nullptr;
}

/// With an axis for each index around the value. Each of its own axes must be one that an index
/// cuts into tiles.
const Cut *Cuts::inRounds(Value value) {
  if (value.getDefiningOp()->getParentOfType<scf::IfOp>())
    return nullptr;
  auto kernel = block->getParentOfType<tile::KernelOp>();
  TileBuilder host = hostBuilder(kernel), builder = TileBuilder::before(value.getDefiningOp());
  SmallVector<Index> indices = indicesAround(value.getDefiningOp());
  if (!llvm::all_of(indices, [](const Index &index) { return isOnHost(index.count); }))
    return nullptr;
  SmallVector<HalfPlane> support = supportOf(value);
  Place place{.shape = Shape(shapeOf(value))};
  Value innermost = indices.back().value;
  std::optional<int64_t> fromLast;
  for (SmallVector<int64_t> axes = longAxesOf(place.shape); int64_t axis : llvm::reverse(axes)) {
    int64_t length = place.shape[axis];
    auto movesAlong = [&](const Index &index) {
      return containsOp(block, [&](Operation *op) {
        auto load = dyn_cast<tile::LoadOp>(op);
        std::optional<int64_t> own =
            load ? groups.axisOf(load, *groups.groupOf(value, axis)) : std::nullopt;
        LinearForm offset = own ? formOf(load.getOffsets()[load.getAxes()[*own]]) : LinearForm();
        return offset.take(index.value) == length && distanceBetween(offset, {}) == 0;
      });
    };
    const Index *index = llvm::find_if(indices, movesAlong);
    std::optional<LinearForm> extent =
        index == indices.end() ? std::nullopt : extentCutInto(index->count, length);
    if (!extent)
      return nullptr;
    // The last tile's tail is left out only if it is zero.
    LinearForm margin = *extent;
    --margin.constant;
    margin.terms[index->value] = -length;
    Value end = extent->build(host, value.getLoc());
    if (!isMultipleOf(end, length) && llvm::none_of(support, [&](const HalfPlane &plane) {
          return distanceBetween(plane.widest(), margin) == 0;
        }))
      end = host.scalars().mul(index->count, length);
    if (index->value == innermost)
      fromLast = std::ssize(place.extents);
    place.extents.insert(place.extents.begin(), end);
    place.address.axes.insert(
        place.address.axes.begin(),
        {.offset = builder.scalars().mul(index->value, length), .length = length});
    indices.erase(index);
  }
  for (const Index &index : llvm::reverse(indices)) {
    place.extents.insert(place.extents.begin(), host.scalars().max(index.count, 0));
    place.address.axes.insert(place.address.axes.begin(), {.offset = index.value});
  }
  if (!fromLast || std::ssize(place.extents) > tile::maxRank)
    return nullptr;
  place.allocate(kernel, "cut", getElementTypeOrSelf(value), value.getLoc());
  known[value] = std::make_unique<Cut>(place, std::ssize(place.extents) - 1 - *fromLast);
  return known[value].get();
}

std::optional<SmallVector<Value>> Cuts::planFor(ArrayRef<Operation *> needs, Operation *loop) {
  llvm::SetVector<Value> needed;
  auto addOperands = [&](Operation *op) {
    needed.insert_range(op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), needed);
  };
  for (Operation *op : needs) {
    addOperands(op);
    for (Operation *parent = op->getParentOp(); parent != block->getParentOp();
         parent = parent->getParentOp())
      needed.insert_range(isa<scf::ForOp>(parent) ? parent->getOperands().take_front(3)
                                                  : parent->getOperands());
  }
  SmallVector<Value> cut;
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    Operation *op = value.getDefiningOp();
    if (!block.getRegion().isAncestor(value.getParentRegion()))
      continue;
    if (!op) {
      auto carrier = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
      if (carrier && value != carrier.getInductionVar() && !loop->isProperAncestor(carrier))
        return std::nullopt;
      continue;
    }
    bool isOutside = !loop->isProperAncestor(op);
    if (isOutside && isWorthCutting(value) &&
        (beside(value) ||
         (llvm::any_of(Slice(value).ops(), llvm::IsaPred<tile::DotOp>) && inRounds(value))))
      cut.push_back(value);
    else if (isOutside && isCostly(op))
      return std::nullopt;
    else
      addOperands(op);
  }
  return cut;
}

} // namespace raddle::gradient
