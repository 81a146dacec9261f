#include "compiler/gradient/cotangent.h"

#include "compiler/analysis/axis_groups.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// For a comparison of positions along one axis with a scalar, as in `cols(j) < N`.
std::optional<Bound> boundOf(Value test, bool expected) {
  SmallVector<int64_t> axes = longAxesOf(shapeOf(test));
  std::optional<LinearForm> slack = slackOf(test, expected);
  if (!slack || axes.size() > 1)
    return std::nullopt;
  Bound bound{*slack, axes.empty() ? 0 : slack->slopes[axes.front()]};
  bound.slack.slopes.clear();
  return bound;
}

/// Also where one is the end of a view, `min(end, extent)`, and the other that of its tensor.
bool implies(const Condition &a, const Condition &b) {
  if (!a.bound || !b.bound || a.axes != b.axes || a.bound->slope != b.bound->slope)
    return a == b;
  LinearForm margin = b.bound->slack;
  if (!margin.add(a.bound->slack, -1))
    return false;
  return distanceBetween(margin, {}) >= 0 || llvm::any_of(margin.terms, [&](const auto &term) {
           auto least = term.first.template getDefiningOp<arith::MinSIOp>();
           return least && term.second == -1 &&
                  llvm::any_of(least->getOperands(), [&](Value limit) {
                    LinearForm rest = margin;
                    rest.take(least);
                    return distanceBetween(rest, formOf(limit)) >= 0;
                  });
         });
}

/// In a shape that broadcasts to `shape`.
Value build(TileBuilder &builder, const Condition &condition, ArrayRef<int64_t> shape) {
  if (!condition.test) {
    using enum arith::CmpIPredicate;
    const auto &[slack, slope] = *condition.bound;
    Value margin = slack.build(builder, builder.getLoc());
    if (slope == 0)
      return builder.compare(sge, margin, 0.0);
    Value positions = builder.positions(shape, condition.axes.front());
    return slope < 0 ? builder.compare(sle, positions, margin)
                     : builder.compare(sge, positions, builder.scalars().sub(0, margin));
  }
  Value test = condition.expected ? condition.test : builder.negate(condition.test);
  Shape own(shape.size(), 1);
  for (int64_t axis : condition.axes)
    own[axis] = shape[axis];
  if (!llvm::is_sorted(condition.axes)) {
    Shape order = llvm::to_vector(llvm::seq<int64_t>(condition.axes.size()));
    Shape extents = llvm::map_to_vector(condition.axes, [&](int64_t axis) { return shape[axis]; });
    std::ranges::sort(order, {}, [&](int64_t each) { return condition.axes[each]; });
    test = builder.permute(builder.reshape(test, extents), order);
  }
  return rankOf(test) == 0 ? test : builder.reshape(test, own);
}

/// Adds those of `others` that follow from a tighter bound of the cotangent's own.
Cotangent withImplied(Cotangent cotangent, ArrayRef<Condition> others) {
  for (Condition other : others) {
    const auto *tighter = llvm::find_if(cotangent.conditions,
                                        [&](const Condition &own) { return implies(own, other); });
    if (tighter == cotangent.conditions.end() || llvm::is_contained(cotangent.conditions, other))
      continue;
    other.isApplied = tighter->isApplied;
    cotangent.conditions.push_back(other);
  }
  return cotangent;
}

} // namespace

Conditions Condition::of(Value test, bool expected) {
  Operation *op = test.getDefiningOp();
  if (isa_and_present<tile::BroadcastOp>(op))
    return of(op->getOperand(0), expected);
  if (isa_and_present<arith::XOrIOp>(op) && matchPattern(op->getOperand(1), m_One()))
    return of(op->getOperand(0), !expected);
  if (expected ? isa_and_present<arith::AndIOp>(op) : isa_and_present<arith::OrIOp>(op)) {
    Conditions clauses = of(op->getOperand(0), expected);
    llvm::append_range(clauses, of(op->getOperand(1), expected));
    return clauses;
  }
  return {{test, expected, boundOf(test, expected), llvm::to_vector<2>(longAxesOf(shapeOf(test)))}};
}

Conditions Condition::of(const Address &address) {
  Conditions conditions;
  for (int64_t along = 0; auto [position, axis] : llvm::enumerate(address.axes)) {
    for (const Bound &bound : address.boundsAlong(static_cast<int64_t>(position))) {
      Condition &condition = conditions.emplace_back(Condition{.bound = bound});
      if (bound.slope != 0)
        condition.axes = {along};
    }
    along += axis.length > 0 ? 1 : 0;
  }
  return conditions;
}

SmallVector<Value> Condition::operands() const {
  return test ? SmallVector<Value>{test} : llvm::to_vector(bound->slack.terms.keys());
}

bool Condition::operator==(const Condition &other) const {
  return axes == other.axes &&
         (bound ? bound == other.bound : test == other.test && expected == other.expected);
}

Conditions insideAlong(TileBuilder &builder, const Address &address, int64_t along) {
  using enum arith::CmpIPredicate;
  int64_t axis = address.tileAxes()[along];
  const Address::Axis &own = address.axes[axis];
  Value positions = builder.binary<arith::AddIOp>(own.indices, own.offset);
  Value extent =
      own.end ? builder.scalars().sub(own.end, own.start) : declaredExtentsOf(address.tensor)[axis];
  Value isInside = builder.compare(sge, positions, 0.0);
  isInside = builder.both(isInside, builder.compare(slt, positions, extent));
  Conditions conditions{{.test = isInside, .axes = {0}}};
  // An index that was read outside its own tensor stores nothing either.
  Value source = own.indices;
  while (isa_and_present<tile::CastOp, tile::ReshapeOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (auto load = source.getDefiningOp<tile::LoadOp>(); load && rankOf(load) == 1)
    llvm::append_range(conditions, Condition::of(Address::of(load)));
  for (Condition &condition : conditions)
    condition.axes.assign(condition.axes.empty() || own.length == 1 ? 0 : 1, along);
  return conditions;
}

Value mask(TileBuilder &builder, Value tile, ArrayRef<Condition> conditions) {
  Value isLive;
  for (const Condition &condition : conditions)
    isLive = builder.both(
        isLive, builder.broadcast(build(builder, condition, shapeOf(tile)), shapeOf(tile)));
  return isLive ? builder.select(isLive, tile, 0.0) : tile;
}

Cotangent Cotangent::with(Value other) const {
  Cotangent result{other, factor, conditions};
  for (Condition &condition : result.conditions)
    condition.isApplied &= other == value;
  return result;
}

Cotangent Cotangent::restricted(ArrayRef<Condition> more) const {
  Cotangent result = *this;
  for (const Condition &condition : more)
    if (llvm::none_of(result.conditions,
                      [&](const auto &known) { return implies(known, condition); }))
      result.conditions.push_back(condition);
  return result;
}

Cotangent Cotangent::times(TileBuilder &builder, Value scalar) const {
  if (!factor)
    return {value, scalar, conditions};
  Value product = builder.mul(factor, scalar);
  // Out of the loops that it doesn't depend on, so that their sums can leave it for afterwards.
  for (Operation *op = product.getDefiningOp(); op && product != factor && product != scalar;) {
    Operation *parent = op->getParentOp();
    if (!isa_and_present<scf::ForOp>(parent) || llvm::any_of(op->getOperands(), [&](Value each) {
          return parent->isAncestor(each.getParentBlock()->getParentOp());
        }))
      break;
    op->moveBefore(parent);
  }
  return {value, product, conditions};
}

Cotangent Cotangent::plus(TileBuilder &builder, Cotangent other) const {
  other = withImplied(other, conditions);
  Cotangent sum = withImplied(*this, other.conditions).settled(builder, [&](const Condition &each) {
    return !llvm::is_contained(other.conditions, each);
  });
  other = other.settled(
      builder, [&](const Condition &each) { return !llvm::is_contained(sum.conditions, each); });
  if (sum.factor != other.factor) {
    sum = sum.scaled(builder);
    other = other.scaled(builder);
  }
  sum.value = builder.add(sum.value, other.value);
  for (Condition &condition : sum.conditions)
    condition.isApplied &= llvm::find(other.conditions, condition)->isApplied;
  return sum;
}

Cotangent Cotangent::settled(TileBuilder &builder,
                             function_ref<bool(const Condition &)> chosen) const {
  Cotangent result{value, factor};
  Conditions due;
  for (const Condition &condition : conditions)
    if (!chosen(condition))
      result.conditions.push_back(condition);
    else if (!condition.isApplied)
      due.push_back(condition);
  result.value = mask(builder, value, due);
  return result;
}

Cotangent Cotangent::moved(TileBuilder &builder, function_ref<int64_t(int64_t)> axisAfter,
                           function_ref<Value(Value)> move) const {
  Cotangent result = settled(builder, [&](const Condition &condition) {
    return llvm::any_of(condition.axes, [&](int64_t axis) { return axisAfter(axis) < 0; });
  });
  result.value = move(result.value);
  for (Condition &condition : result.conditions)
    llvm::transform(condition.axes, condition.axes.begin(), axisAfter);
  return result;
}

Cotangent Cotangent::scaled(TileBuilder &builder) const {
  // Where a row or a column is a factor too, that takes the scalar.
  auto product = factor ? value.getDefiningOp<arith::MulFOp>() : nullptr;
  auto line = product ? product.getLhs().getDefiningOp<tile::BroadcastOp>() : nullptr;
  Cotangent result = *this;
  if (line && product->use_empty() && rankOf(line.getSource()) > 0)
    result = with(builder.mul(builder.mul(line.getSource(), factor), product.getRhs()));
  else if (factor)
    result = with(builder.mul(value, factor));
  result.factor = nullptr;
  return result;
}

Value Cotangent::materialize(TileBuilder &builder) const {
  // The factor comes last, where a sum over a loop can take it out again. One that is infinite in a
  // dead work item must be hidden too.
  bool mayBeDead =
      llvm::any_of(conditions, [](const Condition &each) { return each.axes.empty(); });
  return (mayBeDead ? scaled(builder) : *this)
      .settled(builder, [](const Condition &) { return true; })
      .scaled(builder)
      .value;
}

} // namespace raddle::gradient
