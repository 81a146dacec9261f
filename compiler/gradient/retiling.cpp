#include "compiler/gradient/retiling.h"

#include "compiler/analysis/queries.h"
#include "compiler/gradient/places.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// The axes of a block's tiles that an index moves.
class MovedAxes {
public:
  MovedAxes(const Index &index, const AxisGroups &groups)
      : index(index), block(blockOf(index.owner())), groups(groups) {
    for (tile::LoadOp load : collect<tile::LoadOp>(index.owner()))
      for (auto [along, axis, extent] : llvm::enumerate(load.getAxes(), shapeOf(load)))
        if ((moved.empty() || extent == length) && extent > 1 &&
            formOf(load.getOffsets()[axis]).take(index.value) == extent) {
          moved.insert(*groups.groupOf(load, static_cast<int64_t>(along)));
          length = extent;
        }
    // The groups don't join a product's two depths.
    for (size_t known = 0; std::exchange(known, moved.size()) < moved.size();)
      for (tile::DotOp dot : collect<tile::DotOp>(block))
        if (axisOf(dot.getLhs()) == 1 || axisOf(dot.getRhs()) == 0)
          moved.insert_range(
              std::array{*groups.groupOf(dot.getLhs(), 1), *groups.groupOf(dot.getRhs(), 0)});
  }

  /// Whether the block does the same with the parts of a tile, one after another.
  bool canBeCut() {
    auto loop = dyn_cast<scf::ForOp>(index.owner());
    auto takesPart = [&](BlockArgument variable) {
      auto sum = loop.getTiedLoopYieldedValue(variable)->get().getDefiningOp<arith::AddFOp>();
      return sum && sum.getLhs() == variable && variable.hasOneUse() && sum->hasOneUse() &&
             partial.contains(sum.getRhs());
    };
    return length > 0 &&
           llvm::all_of(collect<Operation *>(block), [&](auto *op) { return allows(op); }) &&
           (!loop || llvm::all_of(loop.getRegionIterArgs(), takesPart));
  }

  /// Whether the index only walks the tiles that are loaded and stored, to the stored tensors'
  /// ends.
  bool walksTensors() const {
    std::optional<LinearForm> extent = extentCutInto(index.count, length);
    Value start = index.value.hasOneUse() && isa<arith::MulIOp>(*index.value.user_begin())
                      ? index.value.user_begin()->getResult(0)
                      : Value();
    if (!index.isParallel() || !isOnHost(index.count) || !extent || !partial.empty() || !start)
      return false;
    size_t accesses = 0;
    bool strays = containsOp(block, [&](Operation *op) {
      if (isa<tile::IotaOp>(op))
        return axisOf(op->getResult(0)).has_value();
      std::optional<int64_t> axis = tensorAxisOf(op);
      if (!axis)
        return false;
      ++accesses;
      Address address = Address::of(op);
      return address.axes[*axis].offset != start || address.axes[*axis].start ||
             (isWrite(op) &&
              distanceBetween(*extent, formOf(declaredExtentsOf(address.tensor)[*axis])) < 0);
    });
    return !strays && start.hasNUses(accesses);
  }

  /// Whether work items would add to the same elements, once they are cut.
  bool sharesSums() const { return index.isParallel() && !partial.empty(); }

  std::optional<int64_t> axisOf(Value value) const {
    SmallVector<int64_t> axes = axesOf(value);
    return axes.empty() ? std::nullopt : std::optional(axes.front());
  }

  /// Of a load or a store.
  std::optional<int64_t> tensorAxisOf(Operation *op) const {
    std::optional<int64_t> axis = isa<tile::LoadOp>(op)    ? axisOf(op->getResult(0))
                                  : isa<tile::StoreOp>(op) ? axisOf(op->getOperand(0))
                                                           : std::nullopt;
    return axis ? std::optional(Address::of(op).tileAxes()[*axis]) : std::nullopt;
  }

  int64_t length = 0;
  llvm::SetVector<AxisGroups::Group> moved;

private:
  SmallVector<int64_t> axesOf(Value value) const {
    return llvm::filter_to_vector(longAxesOf(shapeOf(value)), [&](int64_t axis) {
      std::optional<AxisGroups::Group> group = groups.groupOf(value, axis);
      return group && moved.contains(*group);
    });
  }

  /// Also finds the sums along the axis, of which each part of a tile gives a part.
  bool allows(Operation *op) {
    auto has = [&](Value value) { return axisOf(value).has_value(); };
    auto parts = llvm::count_if(op->getOperands(), [&](Value v) { return partial.contains(v); });
    bool takes = llvm::any_of(op->getOperands(), has), gives = llvm::any_of(op->getResults(), has);
    if (!index.value.getParentRegion()->findAncestorOpInRegion(*op))
      return !gives || isa<arith::ConstantOp>(op) ||
             (op->getNumResults() == 1 && repeatedScalarOf(op->getResult(0)));
    if (llvm::any_of(op->getResults(), [&](Value result) { return axesOf(result).size() > 1; }) ||
        (isRead(op) && tile::writes(block, tile::tensorAccessedBy(op))))
      return false;
    if (isWrite(op))
      return isa<tile::StoreOp>(op) && takes != (parts > 0) && (takes || isAdd(op));
    if (parts > 0) {
      auto variable = dyn_cast<BlockArgument>(op->getOperand(0));
      if (isa<arith::AddFOp>(op) && variable && variable.getOwner() == index.value.getParentBlock())
        return true;
      partial.insert_range(op->getResults());
      return !takes &&
             (isa<arith::AddFOp>(op)
                  ? parts == 2
                  : parts == 1 &&
                        isa<arith::MulFOp, arith::NegFOp, tile::PermuteOp, tile::ReshapeOp>(op));
    }
    if (takes && !gives && !isa<scf::YieldOp>(op)) {
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      partial.insert_range(op->getResults());
      return reduce ? reduce.getKind() == tile::ReduceKind::Sum
                    : isa<tile::DotOp>(op) && !cast<tile::DotOp>(op).getAcc();
    }
    if (auto dot = dyn_cast<tile::DotOp>(op))
      return axisOf(dot.getLhs()) != 1;
    if (isa<tile::ReshapeOp>(op))
      return takes == gives;
    return !gives || op->hasTrait<OpTrait::Elementwise>() ||
           isa<arith::ConstantOp, tile::IotaOp, tile::BroadcastOp, tile::PermuteOp, tile::ReduceOp,
               tile::LoadOp, scf::ForOp, scf::IfOp>(op);
  }

  Index index;
  tile::ParallelOp block;
  const AxisGroups &groups;
  DenseSet<Value> partial;
};

/// The index then counts parts, and the code gets the whole tile's from it.
void cutIntoParts(const Index &index, const MovedAxes &axes, AxisGroups &groups, int64_t length) {
  int64_t parts = axes.length / length;
  TileBuilder outside = isOnHost(index.count)
                            ? hostBuilder(index.owner()->getParentOfType<tile::KernelOp>())
                            : TileBuilder::before(index.owner());
  countOf(index.value).set(outside.scalars().mul(index.count, parts));
  TileBuilder builder = TileBuilder::after(index.value);
  Value whole = builder.scalars().div(index.value, parts);
  Value(index.value).replaceAllUsesExcept(whole, whole.getDefiningOp());
  // In this form the quotient cancels from a position, which is then linear in the index.
  LinearForm shift;
  shift.terms.insert({index.value, length});
  shift.terms.insert({whole, -axes.length});
  for (AxisGroups::Group group : axes.moved)
    groups.resize(group, length);
  for (Operation *op : collect<Operation *>(index.owner())) {
    builder.setInsertionPoint(op);
    if (std::optional<int64_t> axis = axes.tensorAxisOf(op)) {
      auto load = dyn_cast<tile::LoadOp>(op);
      OpOperand &offset =
          (load ? load.getOffsetsMutable() : cast<tile::StoreOp>(op).getOffsetsMutable())[*axis];
      LinearForm moved = *LinearForm::of(offset.get());
      offset.set(moved.add(shift, 1)
                     ? moved.build(builder, op->getLoc())
                     : builder.scalars().add(offset.get(), shift.build(builder, op->getLoc())));
    } else if (isa<tile::IotaOp>(op) &&
               axes.axisOf(op->getResult(0)) == cast<tile::IotaOp>(op).getAxis()) {
      builder.setInsertionPointAfter(op);
      Value start =
          builder.broadcast(shift.build(builder, op->getLoc()), shapeOf(op->getResult(0)));
      auto sum = arith::AddIOp::create(builder, op->getResult(0), start);
      op->getResult(0).replaceAllUsesExcept(sum, sum);
    }
  }
}

} // namespace

SmallVector<int64_t> Tiling::divisors() const {
  constexpr int64_t rowsInAtom = 8;
  SmallVector<int64_t> lengths{length};
  for (int64_t part = length - rowsInAtom; length % rowsInAtom == 0 && part > rowsInAtom;
       part -= rowsInAtom)
    if (length % part == 0)
      lengths.push_back(part);
  return lengths;
}

SmallVector<Tiling> tilingsOf(tile::ParallelOp block, bool isDeterministic) {
  llvm::SetVector<Value> indices;
  block.walk([&](Operation *op) {
    if (isa<tile::DotOp>(op) ||
        (isWrite(op) && llvm::product_of(shapeOf(op->getOperand(0))) > sweptElements))
      indices.insert_range(llvm::map_range(indicesAround(op), std::mem_fn(&Index::value)));
  });
  if (indices.empty())
    return {};
  AxisGroups groups = groupsOf(block);
  SmallVector<Tiling> tilings;
  for (Value index : indices)
    if (MovedAxes axes({index, countOf(index).get()}, groups);
        axes.canBeCut() && !(isDeterministic && axes.sharesSums()))
      tilings.push_back({index, axes.length, axes.walksTensors()});
  return tilings;
}

void retile(const Tiling &tiling, int64_t length) {
  if (length == tiling.length)
    return;
  Index index{tiling.index, countOf(tiling.index).get()};
  tile::ParallelOp block = blockOf(index.owner());
  AxisGroups groups = groupsOf(block);
  MovedAxes axes(index, groups);
  if (!tiling.takesAnyLength)
    return cutIntoParts(index, axes, groups, length);
  TileBuilder host = hostBuilder(block->getParentOfType<tile::KernelOp>());
  Value extent = extentCutInto(index.count, tiling.length)->build(host, block.getLoc());
  countOf(index.value).set(host.scalars().ceilDiv(extent, length));
  (*index.value.user_begin())->setOperands({index.value, host.scalars().get(length)});
  for (AxisGroups::Group group : axes.moved)
    groups.resize(group, length);
}

} // namespace raddle::gradient
