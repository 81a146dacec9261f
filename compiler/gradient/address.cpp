#include "compiler/gradient/address.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

bool isWholeAxis(Value view, int64_t axis, Value start, Value end) {
  auto extent = end.getDefiningOp<tile::ExtentOp>();
  return isZeroInteger(start) &&
         (extent
              ? extent.getSource() == view && std::cmp_equal(extent.getAxis(), axis)
              : getConstantIntValue(end) == cast<tile::ViewType>(view.getType()).getShape()[axis]);
}

/// A view, as an address whose offsets are those of the axes that it has dropped.
struct FlatView {
  Address address;
  SmallVector<int64_t> kept; ///< The tensor's axis for each of the view's.

  FlatView(TileBuilder &builder, Value view) {
    auto subview = view.getDefiningOp<tile::SubviewOp>();
    if (!subview) {
      kept = llvm::to_vector(llvm::seq(cast<tile::ViewType>(view.getType()).getRank()));
      address = {view, SmallVector<Address::Axis>(kept.size())};
      return;
    }
    *this = FlatView(builder, subview.getSource());
    for (auto [own, start] : llvm::zip(kept, subview.getStarts()))
      address.axes[own].offset = start;
    for (auto [axis, end] : llvm::zip(subview.getAxes(), subview.getEnds()))
      if (Value start = subview.getStarts()[axis];
          !isWholeAxis(subview.getSource(), axis, start, end))
        narrow(builder, kept[axis], start, end);
    kept = llvm::map_to_vector(subview.getAxes(), [&](int64_t axis) { return kept[axis]; });
  }

  /// Where the view starts along an axis of the tensor, and its length.
  std::pair<Value, Value> spanOf(TileBuilder &builder, int64_t axis) const {
    ScalarBuilder scalars = builder.scalars();
    const Address::Axis &own = address.axes[axis];
    Value extent = declaredExtentsOf(address.tensor)[axis];
    if (!own.start)
      return {scalars.get(0), extent};
    Value first = scalars.clamp(own.start, 0, extent);
    return {first, scalars.sub(scalars.clamp(own.end, first, extent), first)};
  }

  void narrow(TileBuilder &builder, int64_t axis, Value start, Value end) {
    Address::Axis &own = address.axes[axis];
    if (own.start) {
      auto [first, length] = spanOf(builder, axis);
      for (Value *edge : {&start, &end})
        *edge = builder.scalars().add(first, builder.scalars().clamp(*edge, 0, length));
    }
    own.start = start;
    own.end = end;
  }
};

OpOperand &viewOperandOf(Operation *access) {
  return access->getOpOperand(isWrite(access) ? 1 : 0);
}

Address addressOf(TileBuilder &builder, Operation *access) {
  FlatView view(builder, viewOperandOf(access).get());
  auto read = [&](auto op) {
    for (auto [axis, offset] : llvm::zip(view.kept, op.getOffsets()))
      view.address.axes[axis].offset = offset;
    Value moved = isWrite(op) ? op->getOperand(0) : op->getResult(0);
    for (auto [axis, length] : llvm::zip(op.getAxes(), shapeOf(moved)))
      view.address.axes[view.kept[axis]].length = length;
  };
  llvm::TypeSwitch<Operation *>(access)
      .Case<tile::LoadOp, tile::StoreOp>(read)
      .Case<tile::GatherOp, tile::ScatterOp, tile::FetchOp>([&](auto op) {
        read(op);
        view.address.axes[view.kept[op.getAxes()[op.getAlong()]]].indices = op.getIndices();
      });
  return view.address;
}

SmallVector<Value> offsetsOf(const Address &address) {
  return llvm::map_to_vector(address.axes, std::mem_fn(&Address::Axis::offset));
}

/// The indices of a gather or a scatter, and their axis in the tile.
std::pair<Value, int64_t> indicesOf(const Address &address) {
  for (auto [along, axis] : llvm::enumerate(address.tileAxes()))
    if (Value indices = address.axes[axis].indices)
      return {indices, along};
  return {};
}

} // namespace

Type elementOf(Value tensor) { return cast<tile::ViewType>(tensor.getType()).getElementType(); }

Address Address::of(Operation *access) {
  TileBuilder builder = TileBuilder::before(access);
  return addressOf(builder, access);
}

SmallVector<int64_t> Address::tileAxes() const {
  return llvm::filter_to_vector(llvm::seq<int64_t>(axes.size()),
                                [&](int64_t axis) { return axes[axis].length > 0; });
}

Shape Address::shape() const {
  return llvm::map_to_vector(tileAxes(), [&](int64_t axis) { return axes[axis].length; });
}

SmallVector<Value> Address::values() const {
  SmallVector<Value> all;
  changed([&](Value value) { return all.emplace_back(value); });
  return all;
}

bool Address::isGather() const { return static_cast<bool>(indicesOf(*this).first); }

bool Address::isLike(const Address &other) const {
  auto areAlike = [](Value a, Value b) { return a && b ? areEqual(a, b) : a == b; };
  return tensor == other.tensor && llvm::equal(axes, other.axes, [&](const Axis &a, const Axis &b) {
           return a.length == b.length && areAlike(a.offset, b.offset) &&
                  areAlike(a.start, b.start) && areAlike(a.end, b.end) &&
                  areAlike(a.indices, b.indices);
         });
}

Address Address::in(Value other) const { return {other, axes}; }

std::optional<Address> Address::changed(function_ref<Value(Value)> change) const {
  Address result = *this;
  for (Axis &axis : result.axes)
    for (Value *value : {&axis.offset, &axis.start, &axis.end, &axis.indices}) {
      if (!*value)
        continue;
      *value = change(*value);
      if (!*value)
        return std::nullopt;
    }
  return result;
}

Address Address::mapped(const IRMapping &mapping) const {
  return *changed([&](Value value) { return mapping.lookupOrDefault(value); });
}

SmallVector<Bound> Address::boundsAlong(int64_t axis) const {
  const Axis &own = axes[axis];
  SmallVector<Bound> bounds;
  if (own.indices)
    return bounds;
  Ranges ranges;
  int64_t slope = own.length > 1 ? 1 : 0;
  if (!startsInside(own.offset, ranges))
    bounds.push_back({formOf(own.offset), slope});
  auto addEnd = [&](Value end) {
    LinearForm slack = formOf(end);
    --slack.constant;
    // A view that starts before its tensor is shorter than this says.
    if (slack.add(formOf(own.offset), -1) && (!own.start || slack.add(formOf(own.start), -1)))
      bounds.push_back({slack, -slope});
  };
  if (own.end)
    addEnd(own.end);
  if (own.end ? startsInside(own.start, ranges)
              : !endsInside(own.offset, std::max<int64_t>(own.length, 1), tensor, axis, ranges))
    addEnd(declaredExtentsOf(tensor)[axis]);
  return bounds;
}

Value Address::viewAt(TileBuilder &builder) const {
  if (llvm::none_of(axes, std::mem_fn(&Axis::start)))
    return tensor;
  SmallVector<Value> starts, ends;
  for (auto [position, axis] : llvm::enumerate(axes)) {
    starts.push_back(axis.start ? axis.start : builder.scalars().get(0));
    ends.push_back(
        axis.end ? axis.end
                 : builder.createOrFold<tile::ExtentOp>(builder.getI64Type(), tensor, position));
  }
  return tile::SubviewOp::create(builder, tensor, starts, ends,
                                 llvm::to_vector(llvm::seq<int64_t>(axes.size())));
}

Value Address::load(TileBuilder &builder) const {
  Type type = tile::valueType(shape(), elementOf(tensor));
  Value view = viewAt(builder);
  if (auto [indices, along] = indicesOf(*this); indices)
    return tile::GatherOp::create(builder, type, view, offsetsOf(*this), tileAxes(), indices,
                                  along);
  return tile::LoadOp::create(builder, type, view, offsetsOf(*this), tileAxes());
}

Operation *Address::store(TileBuilder &builder, Value value, bool adds) const {
  value = builder.cast(value, elementOf(tensor));
  Value view = viewAt(builder);
  if (auto [indices, along] = indicesOf(*this); indices)
    return tile::ScatterOp::create(builder, value, view, offsetsOf(*this), tileAxes(), indices,
                                   along, adds);
  return tile::StoreOp::create(builder, value, view, offsetsOf(*this), tileAxes(), adds);
}

void Address::fetchMax(TileBuilder &builder, Value value) const {
  // A fetch takes a tile, and indices along one of its axes.
  Address own = *this;
  if (!isGather()) {
    Axis &first = own.axes[tileAxes().empty() ? 0 : tileAxes().front()];
    first.length = std::max<int64_t>(first.length, 1);
    first.indices = builder.positions(first.length, 0);
  }
  auto [indices, along] = indicesOf(own);
  value = builder.reshape(value, own.shape());
  tile::FetchOp::create(builder, value.getType(), value, viewAt(builder), offsetsOf(own),
                        own.tileAxes(), indices, along, tile::ReduceKind::Max);
}

void flattenViews(tile::KernelOp kernel) {
  kernel.walk([&](Operation *op) {
    if (!tile::tensorAccessedBy(op) || isa<BlockArgument>(viewOperandOf(op).get()))
      return;
    TileBuilder builder = TileBuilder::before(op);
    Address address = addressOf(builder, op);
    // The new load shows how to spell the address, whatever the op does there.
    Operation *model = address.load(builder).getDefiningOp();
    viewOperandOf(op).set(model->getOperand(0));
    llvm::TypeSwitch<Operation *>(op)
        .Case<tile::LoadOp, tile::StoreOp, tile::GatherOp, tile::ScatterOp, tile::FetchOp>(
            [&](auto access) {
              access.getOffsetsMutable().assign(offsetsOf(address));
              access.setAxes(address.tileAxes());
            });
    model->erase();
  });
  for (tile::ExtentOp extent : collect<tile::ExtentOp>(kernel)) {
    TileBuilder builder = TileBuilder::before(extent);
    FlatView view(builder, extent.getSource());
    Value length = view.spanOf(builder, view.kept[extent.getAxis()]).second;
    // Any other use would tie the accesses of a tensor's gradient to the tensor itself.
    auto endsWholeAxis = [&](OpOperand &use) {
      auto subview = dyn_cast<tile::SubviewOp>(use.getOwner());
      if (!subview || subview.getSource() != extent.getSource())
        return false;
      return llvm::any_of(llvm::zip(subview.getAxes(), subview.getEndsMutable()), [&](auto each) {
        auto &[axis, end] = each;
        return &end == &use &&
               isWholeAxis(subview.getSource(), axis, subview.getStarts()[axis], extent);
      });
    };
    extent.getResult().replaceUsesWithIf(length, std::not_fn(endsWholeAxis));
  }
}

bool isRead(Operation *op) { return isa<tile::LoadOp, tile::GatherOp, tile::FetchOp>(op); }

bool isWrite(Operation *op) { return isa<tile::StoreOp, tile::ScatterOp, tile::FetchOp>(op); }

bool isAdd(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<tile::StoreOp, tile::ScatterOp>([](auto store) { return store.getAdd(); })
      .Default(false);
}

SmallVector<Operation *> accessesOf(Value tensor, Operation *root, bool (*kind)(Operation *)) {
  SmallVector<Operation *> accesses;
  root->walk([&](Operation *op) {
    if (kind(op) && tile::tensorAccessedBy(op) == tensor)
      accesses.push_back(op);
  });
  return accesses;
}

} // namespace raddle::gradient
