#include "compiler/analysis/folds.h"

#include "compiler/analysis/ranges.h"
#include "compiler/analysis/running_maximum.h"
#include "compiler/analysis/slice.h"

using namespace mlir;

namespace raddle {
namespace {

using enum Fold::Kind;

bool combines(Operation *op, Fold::Kind kind) {
  if (kind == Sum)
    return isa<arith::AddFOp, arith::AddIOp, arith::SubFOp, arith::SubIOp>(op);
  return kind == Max ? isa<arith::MaximumFOp, arith::MaxSIOp>(op)
                     : isa<arith::MinimumFOp, arith::MinSIOp>(op);
}

/// A variable's next value, read as `variable · decay` combined with terms.
class Update {
public:
  Update(scf::ForOp loop, BlockArgument variable, Fold::Kind kind)
      : kind(kind), dependents(dependentsOf(variable, *loop.getBody())) {
    isFold = read(loop.getTiedLoopYieldedValue(variable)->get(), variable, /*mayDecay=*/true);
  }

  bool isFold = false;
  Value decay;
  /// With the conditions and bounds that decide which of them count.
  SmallVector<Value> terms;

private:
  bool addTerms(ValueRange more) {
    llvm::append_range(terms, more);
    return llvm::none_of(more, [&](Value term) { return dependents.contains(term); });
  }

  bool read(Value next, Value variable, bool mayDecay) {
    Operation *op = next.getDefiningOp();
    if (next == variable || !op || !dependents.contains(next))
      return next == variable;
    unsigned position = cast<OpResult>(next).getResultNumber();
    if (auto inner = dyn_cast<scf::ForOp>(op))
      return addTerms(inner.getUpperBound()) &&
             read(inner.getYieldedValues()[position], inner.getRegionIterArg(position), false) &&
             read(inner.getInitArgs()[position], variable, false);
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return addTerms(branch.getCondition()) &&
             read(branch.thenYield().getOperand(position), variable, false) &&
             read(branch.elseYield().getOperand(position), variable, false);
    if (kind == Sum && isa<tile::DotOp, tile::DotScaledOp>(op)) {
      // Only a dialect's text has an accumulator this early.
      size_t factors = isa<tile::DotOp>(op) ? 2 : 4;
      return op->getNumOperands() > factors && addTerms(op->getOperands().take_front(factors)) &&
             read(op->getOperand(factors), variable, false);
    }
    if (op->getNumOperands() != 2)
      return false;
    Value own = op->getOperand(0), other = op->getOperand(1);
    if (!dependents.contains(own) && op->hasTrait<OpTrait::IsCommutative>())
      std::swap(own, other);
    if (kind == Sum && mayDecay && isa<arith::MulFOp>(op) && own == variable) {
      decay = other;
      return !dependents.contains(decay);
    }
    return combines(op, kind) && addTerms(other) && read(own, variable, mayDecay);
  }

  Fold::Kind kind;
  DenseSet<Value> dependents;
};

bool storesTheSame(tile::ParallelOp item, ReferenceShift shift) {
  auto isIndifferent = [&](Operation *op) {
    bool counts = isa<tile::StoreOp, tile::ScatterOp, tile::FetchOp>(op) || op->getNumRegions() > 0;
    return WalkResult(success(!counts || llvm::all_of(op->getOperands(), [&](Value operand) {
      return shift.of(operand).isNone();
    })));
  };
  return !item->walk(isIndifferent).wasInterrupted();
}

class FoldFinder {
public:
  FoldFinder(scf::ForOp loop, tile::ParallelOp item)
      : loop(loop), item(item), groups(item), variables(loop.getRegionIterArgs()),
        carried(dependentsOf(variables, *loop.getBody())), folds(variables.size(), Fold{Steering}) {
  }

  llvm::Expected<SmallVector<Fold>> find() {
    if (tile::continuationOf(loop))
      return llvm::createStringError("the loop may end early");
    for (auto [variable, fold] : llvm::zip(variables, folds))
      if (Type element = getElementTypeOrSelf(variable); element.isF32() || element.isInteger(64))
        fold = classify(variable);
    SmallVector<unsigned> references;
    for (const Fold &fold : folds)
      if (fold.kind == Rescaled && !llvm::is_contained(references, fold.reference))
        references.push_back(fold.reference);

    DenseSet<Value> summed = dependentsOf(variablesOf({Sum, Rescaled}), *loop.getBody());
    for (auto [position, fold, next] : llvm::enumerate(folds, loop.getYieldedValues()))
      if (fold.kind == Steering &&
          (summed.contains(next) ||
           !(llvm::is_contained(references, position) || loop.getResult(position).use_empty())))
        return llvm::createStringError(
            "a variable of the loop is no sum, maximum or minimum of "
            "independent terms, nor a sum rescaled by their running maximum");
    for (unsigned reference : references) {
      // A true maximum ends the same however the loop is cut.
      folds[reference].isFree = isFree(reference);
      if (Fold::Kind kind = folds[reference].kind;
          kind != Max && !(kind == Steering && folds[reference].isFree))
        return llvm::createStringError("the result depends on which value the sums were rescaled "
                                       "by, and that is no plain maximum");
      folds[reference].kind = Reference;
    }
    if (loop->walk([&](Operation *op) { return WalkResult(success(!storesState(op))); })
            .wasInterrupted())
      return llvm::createStringError("the loop stores what its variables hold");
    return folds;
  }

private:
  SmallVector<Value> variablesOf(std::initializer_list<Fold::Kind> kinds) {
    SmallVector<Value> found;
    for (auto [variable, fold] : llvm::zip(variables, folds))
      if (llvm::is_contained(kinds, fold.kind))
        found.push_back(variable);
    return found;
  }

  bool isCarried(Value value) { return carried.contains(value); }

  bool storesState(Operation *op) {
    if (!isa<tile::StoreOp, tile::ScatterOp>(op))
      return false;
    Slice needed(op);
    return llvm::any_of(variables, [&](Value variable) { return needed.contains(variable); });
  }

  Fold classify(BlockArgument variable) {
    for (Fold::Kind kind : {Sum, Max, Min}) {
      Update update(loop, variable, kind);
      if (!update.isFold)
        continue;
      if (!update.decay)
        return {llvm::none_of(update.terms, [&](Value term) { return isCarried(term); })
                    ? kind
                    : Steering};
      for (unsigned reference : llvm::seq<unsigned>(variables.size()))
        if (std::optional<Fold> fold = asRescaled(variable, update, reference))
          return *fold;
    }
    return {Steering};
  }

  /// The decay must be exp(rate · (before − after)), and each term a multiple of exp(−rate ·
  /// after).
  std::optional<Fold> asRescaled(Value sum, const Update &update, unsigned reference) {
    using enum Response::Kind;
    Value before = variables[reference], after = loop.getYieldedValues()[reference];
    if (before == sum || !getElementTypeOrSelf(before).isF32())
      return std::nullopt;
    DenseMap<Value, Response> seeds;
    for (Value variable : variables)
      seeds[variable] = {Unknown};
    seeds[before] = {Added, {1, 0}, {}, /*isBare=*/true};
    seeds[after] = {Added, {0, 1}, {}, /*isBare=*/true};
    ReferenceShift shift(*loop.getBody(), before, groups, seeds);

    Response decay = shift.of(update.decay);
    double rate = decay.rates[0];
    Response term{Multiplied, {0, -rate}, decay.factor};
    if (rate <= 0 || !decay.isBare || !decay.matches({Multiplied, {rate, -rate}, decay.factor}) ||
        (decay.factor && !isPositive(decay.factor)) ||
        !llvm::all_of(update.terms, [&](Value each) { return term.matches(shift.of(each)); }) ||
        !keepsUpWithScores(after, update.terms, loop, shift))
      return std::nullopt;

    Fold fold{Rescaled, reference, rate, decay.factor};
    fold.referenceShape.assign(tile::shapeOf(sum.getType()).size(), 1);
    int64_t last = -1;
    for (auto [axis, extent] : llvm::enumerate(tile::shapeOf(before.getType()))) {
      std::optional<AxisGroups::Group> group = groups.groupOf(before, static_cast<int64_t>(axis));
      if (!group)
        continue;
      std::optional<int64_t> inSum = groups.axisOf(sum, *group);
      if (!inSum || *inSum < last)
        return std::nullopt;
      fold.referenceShape[last = *inSum] = extent;
    }
    return fold;
  }

  /// Whether the item stores the same after any change of the reference that the sums follow.
  bool isFree(unsigned reference) {
    using enum Response::Kind;
    DenseMap<Value, Response> seeds{{loop->getResult(reference), {Added, {1, 0}}}};
    for (auto [result, fold] : llvm::zip(loop->getResults(), folds))
      if (fold.kind == Rescaled && fold.reference == reference)
        seeds[result] = {Multiplied, {-fold.rate, 0}, fold.rateFactor};
    return storesTheSame(item, {*item.getBody(), loop->getResult(reference), groups, seeds});
  }

  scf::ForOp loop;
  tile::ParallelOp item;
  AxisGroups groups;
  Block::BlockArgListType variables;
  DenseSet<Value> carried; ///< What an iteration computes from the variables.
  SmallVector<Fold> folds;
};

} // namespace

llvm::Expected<SmallVector<Fold>> foldsOf(scf::ForOp loop, tile::ParallelOp item) {
  return FoldFinder(loop, item).find();
}

bool isIndifferentTo(Value value, tile::ParallelOp item, const AxisGroups &groups) {
  return storesTheSame(
      item, {*item.getBody(), value, groups, {{value, {Response::Kind::Added, {1, 0}}}}});
}

} // namespace raddle
