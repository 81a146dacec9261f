#include "compiler/passes/tile/slice_items.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
namespace {

using Group = AxisGroups::Group;

/// Whether a slice could meet what another one stores.
bool slicesMeet(tile::ParallelOp block, const AxisGroups &groups) {
  SmallVector<Operation *> accesses;
  block.walk([&](Operation *op) {
    if (tile::tensorAccessedBy(op))
      accesses.push_back(op);
  });
  auto isInPlace = [&](tile::StoreOp store, tile::LoadOp load) {
    auto isShared = [&](int64_t axis) {
      return groups.groupOf(store.getValue(), axis) == groups.groupOf(load, axis);
    };
    return load && load.getSource() == store.getTarget() && load.getAxes() == store.getAxes() &&
           llvm::equal(load.getOffsets(), store.getOffsets()) &&
           llvm::all_of(llvm::seq<int64_t>(load.getAxes().size()), isShared);
  };
  return llvm::any_of(collect<tile::StoreOp>(block), [&](tile::StoreOp store) {
    return llvm::any_of(accesses, [&](Operation *other) {
      return other != store && tile::tensorAccessedBy(other) == tile::tensorAccessedBy(store) &&
             !isInPlace(store, dyn_cast<tile::LoadOp>(other));
    });
  });
}

/// With their extents. Each store has exactly one of them; empty if there are no such groups.
llvm::MapVector<Group, int64_t> chooseGroups(tile::ParallelOp block, const AxisGroups &groups) {
  llvm::MapVector<Group, int64_t> chosen;
  auto countIn = [&](Value tile) {
    return llvm::count_if(chosen.keys(), [&](Group group) { return groups.axisOf(tile, group); });
  };
  SmallVector<tile::StoreOp> stores = collect<tile::StoreOp>(block);
  for (tile::StoreOp store : stores)
    for (auto [axis, extent] : llvm::enumerate(tile::shapeOf(store.getValue().getType())))
      if (std::optional<Group> group = groups.groupOf(store.getValue(), static_cast<int64_t>(axis));
          group && groups.isIndependent(*group) && countIn(store.getValue()) == 0)
        chosen[*group] = extent;
  bool isSound = !contains<tile::ScatterOp>(block) && !slicesMeet(block, groups) &&
                 llvm::all_of(stores, [&](auto store) { return countIn(store.getValue()) == 1; });
  return isSound ? chosen : llvm::MapVector<Group, int64_t>();
}

void shift(tile::ParallelOp block, const AxisGroups &groups, Group group, Value distance) {
  block.walk([&](Operation *op) {
    OpBuilder builder(op);
    ScalarBuilder scalars(builder, op->getLoc());
    auto move = [&](auto access, Value tile) {
      if (std::optional<int64_t> axis = groups.axisOf(tile, group)) {
        OpOperand &offset = access.getOffsetsMutable()[access.getAxes()[*axis]];
        offset.set(scalars.add(offset.get(), distance));
      }
    };
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      move(load, load);
    } else if (auto store = dyn_cast<tile::StoreOp>(op)) {
      move(store, store.getValue());
    } else if (auto gather = dyn_cast<tile::GatherOp>(op)) {
      if (!groups.axisOf(gather.getIndices(), group))
        move(gather, gather);
    }
  });
}

} // namespace

int64_t largestTileIn(Operation *root) {
  int64_t largest = 1;
  root->walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (auto tile = dyn_cast<RankedTensorType>(type))
        largest = std::max(largest, tile.getNumElements());
  });
  return largest;
}

void sliceItems(tile::ParallelOp block, int64_t elements) {
  AxisGroups groups(block);
  llvm::MapVector<Group, int64_t> chosen = chooseGroups(block, groups);
  int64_t most = 0, slices = 1, largest = largestTileIn(block);
  for (int64_t extent : chosen.values())
    most = std::gcd(most, extent);
  while (slices < most && (most % slices != 0 || largest > slices * elements))
    ++slices;
  if (slices == 1)
    return;

  OpBuilder builder(block);
  ScalarBuilder scalars(builder, block.getLoc());
  block.getCountsMutable().append(scalars.get(slices));
  Value slice = block.getBody()->addArgument(builder.getI64Type(), block.getLoc());
  SmallVector<std::pair<tile::IotaOp, Value>> iotas;
  for (auto [group, extent] : chosen) {
    builder.setInsertionPointToStart(block.getBody());
    Value distance = scalars.mul(slice, extent / slices);
    shift(block, groups, group, distance);
    for (tile::IotaOp iota : collect<tile::IotaOp>(block))
      if (groups.groupOf(iota, static_cast<int64_t>(iota.getAxis())) == group)
        iotas.emplace_back(iota, distance);
  }
  for (auto [group, extent] : chosen)
    groups.resize(group, extent / slices);
  for (auto [iota, distance] : iotas) {
    builder.setInsertionPointAfter(iota);
    Value first = tile::BroadcastOp::create(builder, iota.getLoc(), iota.getType(), distance);
    auto shifted = arith::AddIOp::create(builder, iota.getLoc(), iota, first);
    iota.getResult().replaceAllUsesExcept(shifted, shifted);
  }
}

} // namespace raddle
