#include "compiler/analysis/reference_shift.h"

#include "compiler/analysis/slice.h"
#include "dialects/tile/element_flow.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace raddle {
namespace {

using enum Response::Kind;

const Response unknown{Unknown};

/// Sources give log₂ e to the precision of f32.
bool isNear(double a, double b) { return std::abs(a - b) <= 1e-6 * std::max(1.0, std::abs(a)); }

Response times(Response response, double factor) {
  for (double &rate : response.rates)
    rate *= factor;
  return response;
}

/// Adds the rates of two responses of one `kind`, either of which may be none.
Response combine(Response a, Response b, Response::Kind kind) {
  auto suits = [&](const Response &each) { return each.isNone() || each.kind == kind; };
  if (!suits(a) || !suits(b) || (!a.isNone() && !b.isNone() && a.factor != b.factor))
    return unknown;
  return {kind,
          {a.rates[0] + b.rates[0], a.rates[1] + b.rates[1]},
          a.isNone() ? b.factor : a.factor,
          a.isBare && b.isBare && kind == Added};
}

Response convert(Response response, Response::Kind from, Response::Kind to, double factor) {
  if (response.kind != from)
    return unknown;
  response.kind = to;
  return times(response, factor);
}

/// Whether a constant stays as it is under any response of that kind.
bool absorbs(Value value, Response::Kind kind) {
  std::optional<double> constant = uniformFloatOf(value);
  return constant && (kind == Added ? std::isinf(*constant) : *constant == 0);
}

} // namespace

std::optional<double> uniformFloatOf(Value value) {
  while (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
    value = broadcast.getSource();
  auto number = dyn_cast_if_present<FloatAttr>(tile::uniformValueOf(value));
  return number ? std::optional(number.getValueAsDouble()) : std::nullopt;
}

Value guardedBy(Operation *op) {
  using enum arith::CmpFPredicate;
  auto select = dyn_cast<arith::SelectOp>(op);
  auto test = select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
  if (!test || uniformFloatOf(test.getRhs()) != -INFINITY ||
      !llvm::is_contained({OEQ, UNE, OGT}, test.getPredicate()))
    return nullptr;
  Value ifEmpty = select.getTrueValue(), otherwise = select.getFalseValue();
  if (test.getPredicate() != OEQ)
    std::swap(ifEmpty, otherwise);
  std::optional<double> standIn = uniformFloatOf(ifEmpty);
  return standIn && std::isfinite(*standIn) && otherwise == test.getLhs() ? otherwise : nullptr;
}

bool Response::isNone() const {
  return kind != Unknown && isNear(rates[0], 0) && isNear(rates[1], 0);
}

bool Response::matches(const Response &other) const {
  if (isNone() || other.isNone())
    return isNone() && other.isNone();
  return kind != Unknown && kind == other.kind && factor == other.factor &&
         isNear(rates[0], other.rates[0]) && isNear(rates[1], other.rates[1]);
}

ReferenceShift::ReferenceShift(Block &scope, Value reference, const AxisGroups &groups,
                               DenseMap<Value, Response> seeds)
    : scope(scope), groups(groups), known(std::move(seeds)),
      dependents(dependentsOf(llvm::to_vector(known.keys()), scope)) {
  for (int64_t axis : llvm::seq<int64_t>(tile::shapeOf(reference.getType()).size()))
    if (std::optional<AxisGroups::Group> group = groups.groupOf(reference, axis))
      rows.push_back(*group);
}

Response ReferenceShift::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (!dependents.contains(value))
    return {};
  Operation *op = value.getDefiningOp();
  Response response = unknown;
  if (op && op->getNumRegions() == 0) {
    if (llvm::all_of(op->getOperands(), [&](Value operand) { return of(operand).isNone(); }))
      response = {};
    else if (keepsRows(op))
      response = derive(op);
  }
  return known[value] = response;
}

/// Rows have different references, so what responds must not be mixed across them.
bool ReferenceShift::keepsRows(Operation *op) {
  return llvm::all_of(rows, [&](AxisGroups::Group group) {
    auto dot = dyn_cast<tile::DotOp>(op);
    if (dot &&
        (groups.groupOf(dot.getLhs(), 1) == group || groups.groupOf(dot.getRhs(), 0) == group))
      return false;
    return groups.axisOf(op->getResult(0), group).has_value();
  });
}

Response ReferenceShift::derive(Operation *op) {
  using std::numbers::ln2;
  if (Value guarded = guardedBy(op))
    return of(guarded).kind == Added ? of(guarded) : unknown;
  Value first = op->getOperand(0);
  return llvm::TypeSwitch<Operation *, Response>(op)
      .Case([&](arith::AddFOp add) { return sum(first, add.getRhs(), 1); })
      .Case([&](arith::SubFOp sub) { return sum(first, sub.getRhs(), -1); })
      .Case([&](arith::MulFOp mul) { return product(first, mul.getRhs(), 1); })
      .Case([&](arith::DivFOp div) { return product(first, div.getRhs(), -1); })
      .Case([&](arith::NegFOp) {
        return of(first).kind == Added ? times(of(first), -1) : common(first);
      })
      .Case([&](math::ExpOp) { return convert(of(first), Added, Multiplied, 1); })
      .Case([&](math::Exp2Op) { return convert(of(first), Added, Multiplied, ln2); })
      .Case([&](math::LogOp) { return convert(of(first), Multiplied, Added, 1); })
      .Case([&](math::Log2Op) { return convert(of(first), Multiplied, Added, 1 / ln2); })
      .Case([&](arith::CmpFOp comparison) { return compare(comparison); })
      .Case([&](arith::SelectOp select) {
        // A row without terms is the same relative to any reference.
        if (Value usual = unlessEmpty(select); usual && of(usual).kind == Multiplied)
          return of(usual);
        return of(first).isNone() ? common(select->getOperands().drop_front()) : unknown;
      })
      .Case<arith::MaximumFOp, arith::MinimumFOp>([&](auto) { return common(op->getOperands()); })
      .Case([&](tile::CastOp cast) {
        return getElementTypeOrSelf(cast.getResult()).isFloat() ? common(first) : unknown;
      })
      .Case([&](tile::ReduceOp) {
        return tile::picksExtreme(op) || of(first).kind == Multiplied ? common(first) : unknown;
      })
      .Case([&](tile::DotOp dot) {
        Response terms = combine(of(first), of(dot.getRhs()), Multiplied);
        bool adds =
            !dot.getAcc() || absorbs(dot.getAcc(), Multiplied) || terms.matches(of(dot.getAcc()));
        return adds ? terms : unknown;
      })
      .Case<tile::BroadcastOp, tile::ReshapeOp, tile::FreezeOp>([&](auto) { return of(first); })
      .Case<math::AbsFOp>(
          [&](auto) { return of(first).kind == Multiplied ? common(first) : unknown; })
      .Default([&](auto) { return tile::rearranges(op) ? common(op->getOperands()) : unknown; });
}

/// The x of `where(total == 0, filling, x)`, for a sum with one element in each row; or null.
Value ReferenceShift::unlessEmpty(arith::SelectOp select) {
  using enum arith::CmpFPredicate;
  auto test = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!test || uniformFloatOf(test.getRhs()) != 0 ||
      !llvm::is_contained({OEQ, UNE}, test.getPredicate()))
    return nullptr;
  Value total = test.getLhs(), filling = select.getTrueValue(), usual = select.getFalseValue();
  if (test.getPredicate() != OEQ)
    std::swap(filling, usual);
  auto longAxes = llvm::count_if(tile::shapeOf(total.getType()), [](int64_t n) { return n > 1; });
  bool isRowSum = total.getDefiningOp<scf::ForOp>() && of(total).kind == Multiplied &&
                  std::cmp_equal(longAxes, rows.size());
  return isRowSum && of(filling).isNone() ? usual : nullptr;
}

/// The response that all the values share.
Response ReferenceShift::common(ValueRange values) {
  Response shared = of(*llvm::find_if(values, [&](Value each) { return !of(each).isNone(); }));
  shared.isBare = false;
  auto follows = [&](Value each) { return shared.matches(of(each)) || absorbs(each, shared.kind); };
  return llvm::all_of(values, follows) ? shared : unknown;
}

Response ReferenceShift::sum(Value lhs, Value rhs, double sign) {
  Response added = combine(of(lhs), times(of(rhs), sign), Added);
  return added.kind == Unknown ? common({lhs, rhs}) : added;
}

/// `lhs · rhs` to the `power`.
Response ReferenceShift::product(Value lhs, Value rhs, double power) {
  if (power == 1 && of(lhs).isNone())
    std::swap(lhs, rhs);
  if (of(lhs).kind == Added && !of(lhs).isNone())
    return stretch(of(lhs), rhs, power);
  return combine(of(lhs), times(of(rhs), power), Multiplied);
}

/// Only a factor that is the same in every iteration and every element keeps the rates simple.
Response ReferenceShift::stretch(Response added, Value by, double power) const {
  if (std::optional<double> constant = uniformFloatOf(by))
    return *constant != 0 && std::isfinite(*constant) ? times(added, std::pow(*constant, power))
                                                      : unknown;
  while (auto broadcast = by.getDefiningOp<tile::BroadcastOp>())
    by = broadcast.getSource();
  bool varies =
      isa<scf::ForOp>(scope.getParentOp()) && scope.getParent()->isAncestor(by.getParentRegion());
  if (power != 1 || added.factor || !by.getType().isF32() || varies || dependents.contains(by))
    return unknown;
  added.factor = by;
  return added;
}

Response ReferenceShift::compare(arith::CmpFOp comparison) {
  return common(comparison->getOperands()).kind == Unknown ? unknown : Response{};
}

} // namespace raddle
