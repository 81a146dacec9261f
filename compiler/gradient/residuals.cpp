#include "compiler/gradient/residuals.h"

#include "compiler/analysis/queries.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/tensors.h"
#include "dialects/tile/element_flow.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum Fold::Kind;

/// The exponential that a value sums, masks, rounds or multiplies by a positive constant; or null.
Operation *exponentialIn(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<math::ExpOp, math::Exp2Op>(op))
    return op;
  if (isa<arith::SelectOp>(op) && uniformFloatOf(op->getOperand(2)) == 0)
    return exponentialIn(op->getOperand(1));
  bool passes = isa<tile::CastOp, tile::ReshapeOp, tile::ReduceOp>(op) ||
                (isa<arith::MulFOp>(op) && uniformFloatOf(op->getOperand(1)) > 0);
  return passes ? exponentialIn(op->getOperand(0)) : nullptr;
}

Operation *exponentialSummedBy(scf::ForOp loop, unsigned position) {
  auto sum = loop.getYieldedValues()[position].getDefiningOp<arith::AddFOp>();
  for (unsigned side = 0; sum && side < 2; ++side)
    if (auto decayed = sum->getOperand(side).getDefiningOp<arith::MulFOp>();
        decayed && llvm::is_contained(decayed->getOperands(), loop.getRegionIterArg(position)))
      return exponentialIn(sum->getOperand(1 - side));
  return nullptr;
}

/// Whether scores are a product, scaled, capped or masked by -inf. One that has had a huge number
/// added, as a mask, would swallow the logarithm of the total.
bool areProducts(Value scores) {
  Operation *op = scores.getDefiningOp();
  if (isa_and_present<math::TanhOp, tile::DotOp>(op) || uniformFloatOf(scores) == -INFINITY)
    return true;
  if (isa_and_present<arith::SelectOp>(op))
    return areProducts(op->getOperand(1)) && areProducts(op->getOperand(2));
  return isa_and_present<arith::MulFOp, arith::DivFOp, tile::CastOp, tile::PermuteOp>(op) &&
         llvm::any_of(op->getOperands(), areProducts);
}

bool takesProducts(Operation *exponential) {
  Value exponent = exponential->getOperand(0);
  if (auto scaled = exponent.getDefiningOp<arith::MulFOp>())
    exponent = scaled.getLhs();
  auto difference = exponent.getDefiningOp<arith::SubFOp>();
  return difference && areProducts(difference.getLhs());
}

/// Follows what is made of a fold's results where its total is 1.
struct WithUnitTotal {
  Value total;

  std::optional<double> constantOf(Value value) const {
    value = sourceOf(value);
    if (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
      return constantOf(broadcast.getSource());
    if (auto test = value.getDefiningOp<arith::CmpFOp>()) {
      std::optional<double> lhs = constantOf(test.getLhs()), rhs = constantOf(test.getRhs());
      if (lhs && rhs)
        return arith::applyCmpPredicate(test.getPredicate(), APFloat(*lhs), APFloat(*rhs)) ? 1 : 0;
    }
    return value == total ? 1 : uniformFloatOf(value);
  }

  /// An earlier value that equals this one but for rounding.
  Value sourceOf(Value value) const {
    Operation *op = value.getDefiningOp();
    if (isa_and_present<arith::MulFOp, arith::DivFOp>(op) && constantOf(op->getOperand(1)) == 1)
      return sourceOf(op->getOperand(0));
    if (isa_and_present<arith::MulFOp>(op) && constantOf(op->getOperand(0)) == 1)
      return sourceOf(op->getOperand(1));
    if (isa_and_present<tile::CastOp>(op) && isFloat(value) &&
        !tile::isNarrow(getElementTypeOrSelf(value)))
      return sourceOf(op->getOperand(0));
    if (isa_and_present<arith::SelectOp>(op))
      if (std::optional<double> chooses = constantOf(op->getOperand(0)))
        return sourceOf(op->getOperand(*chooses != 0 ? 1 : 2));
    return value;
  }
};

/// A sum of products of bf16 is kept as torch would keep it, unless that rounding could flip a
/// comparison or be magnified by a difference.
bool isKeptRounded(OpResult result, Operation *anchor) {
  Operation *loop = result.getOwner();
  SmallVector<tile::DotOp> dots = collect<tile::DotOp>(loop);
  auto isBf16 = [](Value value) { return getElementTypeOrSelf(value).isBF16(); };
  auto isBenign = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return value == result ||
           isa_and_present<arith::MulFOp, arith::DivFOp, arith::NegFOp, tile::CastOp, math::ExpOp,
                           math::TanhOp, math::ErfOp>(op) ||
           (isa_and_present<arith::AddFOp>(op) && uniformFloatOf(op->getOperand(1)) > 0);
  };
  return isBf16(anchor->getOperand(0)) && !dots.empty() &&
         llvm::all_of(dots, [&](tile::DotOp dot) { return isBf16(dot.getLhs()); }) &&
         llvm::all_of(dependentsOf(result, *loop->getBlock()), isBenign);
}

} // namespace

std::optional<unsigned> totalOf(scf::ForOp loop, ArrayRef<Fold> folds, unsigned reference) {
  for (auto [position, fold, init] : llvm::enumerate(folds, loop.getInitArgs()))
    if (fold.kind == Rescaled && fold.reference == reference && uniformFloatOf(init) >= 0 &&
        init.getType() == loop.getResult(reference).getType() &&
        exponentialSummedBy(loop, position))
      return position;
  return std::nullopt;
}

Value rateOf(TileBuilder &builder, const Fold &fold, const IRMapping &mapping) {
  return fold.rateFactor ? builder.mul(mapping.lookupOrDefault(fold.rateFactor), fold.rate)
                         : builder.uniform(builder.getF32Type(), fold.rate);
}

bool Residuals::isInFamily(unsigned position) const {
  return total && folds[position].kind == Rescaled &&
         folds[position].reference == folds[*total].reference;
}

void Residuals::chooseReference(const Activity &activity) {
  if (!contains<tile::DotOp>(loop))
    return;
  for (auto [position, fold] : llvm::enumerate(folds))
    if (!total && fold.kind == Reference && fold.isFree)
      total = totalOf(loop, folds, position);
  if (!total)
    return;
  // A row without a term then has a total of 1 beside -inf. Only the fold itself may get a gradient
  // from there, since it has no term to pass that to.
  DenseSet<Value> reached = dependentsOf(loop.getResults(), *loop->getBlock());
  auto isForeign = [&](Value value) {
    return activity.isVaried(value) && !reached.contains(value);
  };
  auto mixes = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return op != loop &&
           (!op || op->getNumRegions() > 0 || llvm::any_of(op->getOperands(), isForeign));
  };
  // Nor may a slope depend on that -inf, which the forward pass may have hidden.
  Value top = loop.getResult(folds[*total].reference);
  auto isLinear = [&](Value value) {
    Operation *op = value.getDefiningOp();
    return value == top || !isFloat(value) || tile::rearranges(op) ||
           isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::SelectOp, tile::CastOp>(op) ||
           (isa<arith::MulFOp, arith::DivFOp>(op) && !activity.isVaried(op->getOperand(1)));
  };
  totalIsOne = takesProducts(exponentialSummedBy(loop, *total)) &&
               llvm::none_of(loop.getInitArgs(), isForeign) && llvm::none_of(reached, mixes) &&
               llvm::all_of(dependentsOf(top, *loop->getBlock()), isLinear) &&
               loop->getBlock()->getTerminator()->getNumOperands() == 0 &&
               llvm::all_of(llvm::seq<unsigned>(folds.size()), [&](unsigned position) {
                 return isInFamily(position) || position == folds[*total].reference ||
                        loop.getResult(position).use_empty();
               });
}

std::optional<Place> Residuals::outputOf(Value result) const {
  scf::ForOp own = loop;
  for (auto store : own->getBlock()->getOps<tile::StoreOp>()) {
    Address address = Address::of(store);
    auto mayReplace = [&](Operation *write) {
      return write != store && !blockOf(write)->isBeforeInBlock(blockOf(store));
    };
    if (store.getAdd() || accessOf(address.tensor) == tile::Access::InOut ||
        llvm::any_of(accessesOf(address.tensor, kernelOf(address.tensor), isWrite), mayReplace) ||
        WithUnitTotal{own.getResult(*total)}.sourceOf(store.getValue()) != result)
      continue;
    TileBuilder builder = TileBuilder::before(own);
    if (auto known = address.changed([&](Value each) { return knownAt(builder, each); }))
      return Place{*known, {}, address.shape()};
  }
  return std::nullopt;
}

std::optional<Residuals> Residuals::of(scf::ForOp loop, ArrayRef<Fold> folds,
                                       const Activity &activity, const AxisGroups &groups) {
  Residuals residuals(loop, folds);
  residuals.chooseReference(activity);
  SmallVector<tile::StoreOp> anchors =
      llvm::filter_to_vector(collect<tile::StoreOp>(blockOf(loop)),
                             [&](tile::StoreOp store) { return isAnchor(store, groups); });
  SmallVector<Type> elements;
  for (auto [position, result, fold] : llvm::enumerate(loop.getResults(), folds)) {
    if (!getElementTypeOrSelf(result).isF32() ||
        (result.use_empty() && fold.kind != Reference && position != residuals.total))
      continue;
    std::optional<Place> place;
    const auto *anchor = llvm::find_if(anchors, [&, value = result](Operation *each) {
      return (place = Place::beside(value, each, groups)).has_value();
    });
    if (!place)
      return std::nullopt;
    if (residuals.totalIsOne && position == residuals.total)
      continue;
    std::optional<Place> output = residuals.totalIsOne ? residuals.outputOf(result) : std::nullopt;
    residuals.kept[position] = {output.value_or(*place), output.has_value()};
    Builder types(loop);
    elements.push_back(fold.kind == Sum && isKeptRounded(result, *anchor) ? types.getBF16Type()
                                                                          : types.getF32Type());
  }
  // Both halves must find the same names, whichever outputs have gradients.
  FileLineColLoc place = loop.getLoc()->findInstanceOf<FileLineColLoc>();
  for (auto [each, element] : llvm::zip(residuals.kept, elements))
    if (!each.second.isOutput)
      each.second.place.allocate(loop->getParentOfType<tile::KernelOp>(),
                                 "saved_" + Twine(place ? place.getLine() : 0), element,
                                 loop.getLoc());
  return residuals;
}

void Residuals::restore(TileBuilder &builder, IRMapping &primal) const {
  ResultRange results = scf::ForOp(loop).getResults();
  for (const auto &[position, each] : kept)
    primal.map(results[position], builder.widen(each.place.mapped(primal).load(builder)));
  if (totalIsOne)
    primal.map(results[*total], builder.uniform(results[*total].getType(), 1));
}

void Residuals::save() const {
  SmallVector<Value> results(scf::ForOp(loop).getResults());
  TileBuilder builder = TileBuilder::after(results.front());
  if (total) {
    Value sum = results[*total], &reference = results[folds[*total].reference];
    Value isEmpty = builder.equal(sum, 0.0);
    Value moved = builder.add(reference, builder.div(builder.createOrFold<math::LogOp>(sum),
                                                     rateOf(builder, folds[*total])));
    Value distance = builder.select(isEmpty, 0.0, builder.sub(reference, moved));
    reference = totalIsOne ? moved : builder.select(isEmpty, reference, moved);
    for (auto [position, fold] : llvm::enumerate(folds))
      if (isInFamily(position))
        results[position] =
            builder.mul(results[position],
                        builder.reshape(builder.exp(builder.mul(distance, rateOf(builder, fold))),
                                        fold.referenceShape));
  }
  for (const auto &[position, each] : kept)
    if (!each.isOutput)
      each.place.store(builder, results[position]);
}

bool isTileFree(tile::ParallelOp block, const AxisGroups &groups) {
  auto isCutAlong = [&](Value tile, int64_t axis) {
    std::optional<AxisGroups::Group> group = groups.groupOf(tile, axis);
    return group && !isWhole(*group, groups, block);
  };
  return !containsOp(block, [&](Operation *op) {
    if (op->getParentOfType<scf::ForOp>() || op->getNumResults() != 1 || !isFloat(op->getResult(0)))
      return false;
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      return isCutAlong(reduce.getSource(), static_cast<int64_t>(reduce.getAxis()));
    if (isa<tile::DotOp>(op))
      return isCutAlong(op->getOperand(0), 1);
    // A tile's size is a constant like any other by now.
    return isa<tile::CastOp>(op) && getElementTypeOrSelf(op->getOperand(0)).isInteger(64) &&
           llvm::any_of(Slice(op).ops(), llvm::IsaPred<arith::ConstantOp>);
  });
}

SmallVector<int64_t> boundLengthsOf(tile::KernelOp kernel) {
  SmallVector<int64_t> lengths;
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>()) {
    auto mayHold = [&](Operation *op) {
      auto loop = dyn_cast<scf::ForOp>(op);
      return loop && !loop->getParentOfType<tile::CustomGradientOp>() &&
             containsOp(loop, tile::picksExtreme) &&
             llvm::errorToBool(foldsOf(loop, itemOf(block)).takeError());
    };
    AxisGroups groups = groupsOf(block);
    bool holds = containsOp(block, mayHold), isFree = isTileFree(block, groups);
    for (tile::ReduceOp reduce : collect<tile::ReduceOp>(block)) {
      int64_t length = shapeOf(reduce.getSource())[reduce.getAxis()];
      // A tensor with a place for each tile binds just the blocks that use it, by its shape.
      auto passesOn = [&](Operation *op) {
        Value tensor = isWrite(op) && !isAdd(op) ? tile::tensorAccessedBy(op) : Value();
        return tensor && accessOf(tensor) == tile::Access::Scratch &&
               llvm::none_of(declaredExtentsOf(tensor), [&](Value extent) {
                 return !getConstantIntValue(extent) && extentCutInto(extent, length);
               });
      };
      if (holds || (!isFree && containsOp(block, passesOn)))
        lengths.push_back(length);
    }
  }
  return lengths;
}

} // namespace raddle::gradient
