#include "compiler/gradient/grid.h"

#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/support.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum Fold::Kind;

bool isMultiple(const LinearForm &form, int64_t length) {
  auto isWhole = [&](const std::pair<Value, int64_t> &term) {
    Operation *op = term.first.getDefiningOp();
    return term.second % length == 0 || (isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op) &&
                                         llvm::all_of(op->getOperands(), [&](Value each) {
                                           return isMultiple(formOf(each), length);
                                         }));
  };
  return form.constant % length == 0 && llvm::all_of(form.terms, isWhole);
}

/// The operands of nested maxima or minima.
template <typename Extreme>
SmallVector<LinearForm> partsOf(const LinearForm &form) {
  for (auto [term, factor] : form.terms) {
    auto extreme = term.template getDefiningOp<Extreme>();
    if (!extreme || factor != 1)
      continue;
    SmallVector<LinearForm> parts;
    for (Value operand : extreme->getOperands())
      if (LinearForm part = form; part.take(term) != 0 && part.add(formOf(operand), 1))
        llvm::append_range(parts, partsOf<Extreme>(part));
      else
        return {form};
    return parts;
  }
  return {form};
}

/// The parallel indices that count tiles.
SmallVector<Value> tileIndicesAround(Operation *op) {
  SmallVector<Value> indices;
  for (const Index &index : indicesAround(op))
    if (index.isParallel() && llvm::any_of(index.value.getUsers(), [](Operation *user) {
          return isa<arith::MulIOp>(user) && getConstantIntValue(user->getOperand(1)) > 1;
        }))
      indices.push_back(index.value);
  return indices;
}

/// Checks that each position of the span gives a term of its own.
class Positions {
public:
  Positions(scf::ForOp loop, ArrayRef<Fold> folds, const AxisGroups &groups, Value start)
      : loop(loop), folds(folds), groups(groups), start(start) {}

  /// The sums over the span that the variables take in; none if there is any other term.
  SmallVector<Value> findTerms() {
    if (!findGroups() || containsOp(loop, [&](Operation *op) {
          return isWrite(op) || (op != loop && op->getNumRegions() > 0);
        }))
      return {};
    SmallVector<Value> terms;
    for (auto [fold, next] : llvm::zip(folds, loop.getYieldedValues()))
      if (fold.kind == Reference && fold.isFree)
        visited.insert(next);
    for (auto [fold, next, variable] :
         llvm::zip(folds, loop.getYieldedValues(), loop.getRegionIterArgs())) {
      if (fold.kind == Steering || visited.contains(next))
        continue;
      auto sum = next.getDefiningOp<arith::AddFOp>();
      if (!sum)
        return {};
      terms.push_back(sum->getOperand(dependsOn(sum.getLhs(), variable) ? 1 : 0));
      if (!sumsOverSpan(terms.back().getDefiningOp()))
        return {};
    }
    return terms;
  }

  std::optional<int64_t> axisOf(Value tile) const {
    for (AxisGroups::Group group : span)
      if (std::optional<int64_t> axis = groups.axisOf(tile, group))
        return axis;
    return std::nullopt;
  }

private:
  /// The start may only place loads, and be added to positions.
  bool findGroups() {
    return llvm::all_of(start.getUsers(), [&](Operation *user) {
      Value tile;
      int64_t axis = 0;
      if (auto load = dyn_cast<tile::LoadOp>(user);
          load && llvm::count(load.getOffsets(), start) == 1) {
        int64_t along = llvm::find(load.getOffsets(), start) - load.getOffsets().begin();
        std::tie(tile, axis) =
            std::pair(load, llvm::find(load.getAxes(), along) - load.getAxes().begin());
      } else if (isa<tile::BroadcastOp>(user) && user->hasOneUse()) {
        auto sum = dyn_cast<arith::AddIOp>(*user->user_begin());
        if (auto iota = sum ? sum.getRhs().getDefiningOp<tile::IotaOp>() : nullptr)
          std::tie(tile, axis) = std::pair(sum, iota.getAxis());
      }
      std::optional<AxisGroups::Group> group =
          tile && axis < rankOf(tile) ? groups.groupOf(tile, axis) : std::nullopt;
      if (group) {
        span.insert(*group);
        visited.insert(tile);
      }
      return group.has_value();
    });
  }

  bool sumsOverSpan(Operation *op) {
    if (auto reduce = dyn_cast_if_present<tile::ReduceOp>(op))
      return reduce.getKind() == tile::ReduceKind::Sum &&
             axisOf(reduce.getSource()) == static_cast<int64_t>(reduce.getAxis()) &&
             keepsPositions(reduce.getSource());
    auto dot = dyn_cast_if_present<tile::DotOp>(op);
    return dot && !dot.getAcc() && axisOf(dot.getLhs()) == 1 && axisOf(dot.getRhs()) == 0 &&
           keepsPositions(dot.getLhs()) && keepsPositions(dot.getRhs());
  }

  /// Whether each element depends on one position at most, and not on the iteration.
  bool keepsPositions(Value value) {
    if (!visited.insert(value).second)
      return true;
    Operation *op = value.getDefiningOp();
    bool hasSpan = axisOf(value).has_value();
    if (!op || loop.isDefinedOutsideOfLoop(value))
      return !hasSpan && value != loop.getInductionVar();
    if (hasSpan && !op->hasTrait<OpTrait::Elementwise>() &&
        !isa<arith::ConstantOp, tile::BroadcastOp, tile::PermuteOp, tile::ReshapeOp, tile::DotOp>(
            op))
      return false;
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return (hasSpan || !axisOf(operand)) && keepsPositions(operand);
    });
  }

  scf::ForOp loop;
  ArrayRef<Fold> folds;
  const AxisGroups &groups;
  Value start;
  llvm::SetVector<AxisGroups::Group> span;
  DenseSet<Value> visited;
};

/// Whether the terms are zero before `first` and from `end` on. Sets the floors.
bool masksMargins(Grid &grid, scf::ForOp loop, ArrayRef<Fold> folds, const AxisGroups &groups) {
  Positions positions(loop, folds, groups, grid.start);
  SmallVector<Value> terms = positions.findTerms();
  if (terms.empty())
    return false;
  // Each term has `low <= position` and `position < high`.
  SmallVector<LinearForm> lows, highs;
  for (const HalfPlane &plane : commonSupportOf(terms)) {
    std::optional<int64_t> axis = positions.axisOf(plane.test);
    int64_t slope = axis ? plane.slack.slopes[*axis] : 0;
    LinearForm rest = plane.widest(axis.value_or(-1)), edge{.constant = slope < 0 ? 1 : 0};
    if (std::abs(slope) == 1 && rest.add(formOf(grid.start), -slope) && edge.add(rest, -slope))
      (slope > 0 ? lows : highs).push_back(edge);
  }
  SmallVector<Value> indices = tileIndicesAround(loop);
  for (LinearForm part : partsOf<arith::MaxSIOp>(formOf(grid.first))) {
    if (isMultiple(part, grid.length))
      continue;
    if (llvm::none_of(lows, [&](const LinearForm &low) { return isAtLeast(low, part); }))
      return false;
    part.terms.remove_if(
        [&](auto &term) { return term.second > 0 && llvm::is_contained(indices, term.first); });
    if (!isAtLeast({}, part))
      grid.floors.push_back(part);
  }
  return llvm::all_of(partsOf<arith::MinSIOp>(grid.end), [&](const LinearForm &part) {
    return llvm::any_of(highs, [&](const LinearForm &high) { return isAtLeast(part, high); });
  });
}

} // namespace

std::optional<Grid> Grid::of(scf::ForOp loop, ArrayRef<Fold> folds, const AxisGroups &groups) {
  auto soleUser = [](Value value) { return value.hasOneUse() ? *value.user_begin() : nullptr; };
  auto product = dyn_cast_if_present<arith::MulIOp>(soleUser(loop.getInductionVar()));
  auto sum = dyn_cast_if_present<arith::AddIOp>(product ? soleUser(product) : nullptr);
  if (!sum)
    return std::nullopt;
  auto freeze = dyn_cast_if_present<tile::FreezeOp>(soleUser(sum));
  Grid grid{.start = freeze ? Value(freeze) : Value(sum),
            .first = sum.getLhs() == product ? sum.getRhs() : sum.getLhs(),
            .length = getConstantIntValue(product.getRhs()).value_or(0)};
  std::optional<LinearForm> extent = extentCutInto(loop.getUpperBound(), grid.length);
  if (grid.length < 2 || !extent || !loop.isDefinedOutsideOfLoop(grid.first) ||
      !extent->add(formOf(grid.first), 1) ||
      llvm::none_of(
          tileIndicesAround(loop), [&](Value each) { return dependsOn(grid.first, each); }))
    return std::nullopt;
  grid.end = *extent;
  if (isMultiple(formOf(grid.first), grid.length) || masksMargins(grid, loop, folds, groups))
    return grid;
  return std::nullopt;
}

} // namespace raddle::gradient
