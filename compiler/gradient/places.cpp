#include "compiler/gradient/places.h"

#include "compiler/analysis/queries.h"
#include "compiler/gradient/cotangent.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/tensors.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

Value movedBy(Operation *access) {
  return isWrite(access) ? access->getOperand(0) : access->getResult(0);
}

/// The axis of an access's tensor that runs along the group.
std::optional<int64_t> axisAlong(Operation *access, AxisGroups::Group group,
                                 const AxisGroups &groups) {
  std::optional<int64_t> axis = groups.axisOf(movedBy(access), group);
  return axis ? std::optional(Address::of(access).tileAxes()[*axis]) : std::nullopt;
}

/// Whether both accesses have the same positions along these axes, and the same edges.
bool endAlike(const Address &a, int64_t axisOfA, const Address &b, int64_t axisOfB) {
  const Address::Axis &first = a.axes[axisOfA], &second = b.axes[axisOfB];
  return std::tie(first.offset, first.start, first.end, first.indices) ==
             std::tie(second.offset, second.start, second.end, second.indices) &&
         declaredExtentsOf(a.tensor)[axisOfA] == declaredExtentsOf(b.tensor)[axisOfB];
}

/// Whether `inner` runs whenever `block` does, a number of times that all work items share.
bool runsWith(Operation *inner, Block *block) {
  if (inner->getBlock() == block)
    return true;
  auto loop = dyn_cast<scf::ForOp>(inner->getParentOp());
  return loop && isOnHost(loop.getUpperBound()) && runsWith(loop, block);
}

} // namespace

AxisGroups groupsOf(tile::ParallelOp block) {
  for (Operation *op : collect<Operation *>(block)) {
    if (op->getNumResults() != 1 || rankOf(op->getResult(0)) == 0 ||
        !(isa<arith::ConstantOp, tile::IotaOp>(op) || repeatedScalarOf(op->getResult(0))))
      continue;
    while (op->getResult(0).hasNUsesOrMore(2))
      op->use_begin()->set(OpBuilder(op).clone(*op)->getResult(0));
  }
  return AxisGroups(block);
}

bool isWhole(AxisGroups::Group group, const AxisGroups &groups, tile::ParallelOp block) {
  return !containsOp(block, [&](Operation *op) {
    std::optional<int64_t> axis =
        tile::tensorAccessedBy(op) ? axisAlong(op, group, groups) : std::nullopt;
    if (!axis)
      return false;
    Address address = Address::of(op);
    return !isZeroInteger(address.axes[*axis].offset) || address.axes[*axis].indices ||
           getConstantIntValue(declaredExtentsOf(address.tensor)[*axis]) !=
               address.axes[*axis].length;
  });
}

bool isAnchor(tile::StoreOp store, const AxisGroups &groups) {
  if (store.getAdd() || !areDisjoint({store}, /*withinItem=*/true))
    return false;
  Address address = Address::of(store);
  auto isSharedBy = [&](Operation *write, int64_t axis) {
    Address other = Address::of(write);
    if (address.axes[axis].length <= 1)
      return llvm::any_of(llvm::seq<int64_t>(other.axes.size()), [&](int64_t each) {
        return other.axes[each].length <= 1 && endAlike(address, axis, other, each);
      });
    SmallVector<int64_t> axes = address.tileAxes();
    AxisGroups::Group group =
        *groups.groupOf(store.getValue(), llvm::find(axes, axis) - axes.begin());
    std::optional<int64_t> own = axisAlong(write, group, groups);
    return groups.isIndependent(group) && (!own || endAlike(address, axis, other, *own));
  };
  return llvm::all_of(llvm::seq<int64_t>(address.axes.size()), [&](int64_t axis) {
    return (!address.axes[axis].start && address.boundsAlong(axis).empty()) ||
           !containsOp(blockOf(store),
                       [&](Operation *op) { return isWrite(op) && !isSharedBy(op, axis); });
  });
}

std::optional<std::pair<int64_t, Address::Axis>> ownedAxisOf(Operation *read, tile::StoreOp anchor,
                                                             const AxisGroups &groups) {
  Address address = Address::of(read), stored = Address::of(anchor);
  for (auto [along, axis] : llvm::enumerate(address.tileAxes())) {
    std::optional<AxisGroups::Group> group =
        groups.groupOf(read->getResult(0), static_cast<int64_t>(along));
    std::optional<int64_t> shared = group ? axisAlong(anchor, *group, groups) : std::nullopt;
    // Without a view, the offsets tell by themselves.
    if (!shared || !stored.axes[*shared].end || !keepsItemsApart(anchor, *shared))
      continue;
    const Address::Axis &model = stored.axes[*shared];
    if (Address::Axis &own = address.axes[axis];
        !own.start && (!model.start || isZeroInteger(model.start)))
      std::tie(own.start, own.end) = std::pair(model.start, model.end);
    auto isOfItem = [](Value value) {
      return !isa<scf::ForOp, scf::IfOp>(value.getParentBlock()->getParentOp());
    };
    if (endAlike(address, axis, stored, *shared) &&
        llvm::all_of(Address{{}, {model}}.values(), isOfItem))
      return std::pair(axis, model);
  }
  return std::nullopt;
}

std::optional<Place> Place::beside(Value value, Operation *anchor, const AxisGroups &groups) {
  Operation *source = value.getDefiningOp();
  if (!runsWith(anchor, source->getBlock()))
    return std::nullopt;
  Address model = Address::of(anchor);
  ValueRange extents = declaredExtentsOf(model.tensor);
  Place place{.shape = Shape(shapeOf(value))};
  llvm::SmallBitVector isKept(model.axes.size());
  auto keep = [&](int64_t axis, int64_t length) {
    isKept.set(axis);
    place.address.axes.emplace_back(model.axes[axis]).length = length;
    place.extents.push_back(extents[axis]);
  };
  auto varies = [&](const Address::Axis &axis) {
    return llvm::any_of(indicesAround(source), [&](const Index &index) {
      return llvm::any_of(Address{{}, {axis}}.values(),
                          [&](Value each) { return dependsOn(each, index.value); });
    });
  };
  for (auto [position, axis] : llvm::enumerate(model.axes))
    if (axis.length <= 1 && varies(axis))
      keep(static_cast<int64_t>(position), 0);
  TileBuilder host = hostBuilder(kernelOf(model.tensor));
  for (int64_t axis : longAxesOf(place.shape)) {
    AxisGroups::Group group = *groups.groupOf(value, axis);
    std::optional<int64_t> shared = axisAlong(anchor, group, groups);
    if (shared && !isKept[*shared]) {
      keep(*shared, place.shape[axis]);
    } else if (isWhole(group, groups, blockOf(source))) {
      place.address.axes.push_back({.offset = host.scalars().get(0), .length = place.shape[axis]});
      place.extents.push_back(host.scalars().get(place.shape[axis]));
    } else {
      return std::nullopt;
    }
  }
  for (auto [position, axis] : llvm::enumerate(model.axes))
    if (!isKept[position] && varies(axis))
      return std::nullopt;
  TileBuilder builder = TileBuilder::before(source);
  std::optional<Address> known =
      place.address.changed([&](Value each) { return knownAt(builder, each); });
  if (!known || known->axes.empty() || std::ssize(known->axes) > tile::maxRank)
    return std::nullopt;
  place.address = *known;
  return place;
}

void Place::allocate(tile::KernelOp kernel, const Twine &name, Type element, Location location) {
  address.tensor = addTensor(kernel, name, tile::Access::Scratch, element, extents, location);
}

Operation *Place::store(TileBuilder &builder, Value value, bool adds) const {
  return address.store(builder, builder.reshape(value, address.shape()), adds);
}

Value Place::load(TileBuilder &builder) const {
  return builder.reshape(address.load(builder), shape);
}

} // namespace raddle::gradient
