// Work items, straight code, memory and branches.
#include "compiler/gradient/reverser.h"

#include "compiler/analysis/queries.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/rules.h"
#include "dialects/tile/element_flow.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum Fold::Kind;

/// What of a cotangent can leave a loop or a branch.
Cotangent leaving(TileBuilder &builder, const Cotangent &cotangent,
                  function_ref<bool(Value)> isInvariant) {
  bool keepsFactor = !cotangent.factor || isInvariant(cotangent.factor);
  return (keepsFactor ? cotangent : cotangent.scaled(builder))
      .settled(builder,
               [&](const Condition &each) { return !llvm::all_of(each.operands(), isInvariant); });
}

/// Those of the conditions on a clause's `given` that hold for a `gradient` that it returns, as it
/// treats each position along their axes by itself.
Conditions passedOn(Conditions conditions, Value given, Value gradient) {
  if (gradient == given)
    return conditions;
  AxisGroups groups(given.getParentBlock()->getParentOp());
  for (Condition &condition : conditions)
    for (int64_t &axis : condition.axes) {
      std::optional<AxisGroups::Group> group = groups.groupOf(given, axis);
      axis =
          group && groups.isIndependent(*group) ? groups.axisOf(gradient, *group).value_or(-1) : -1;
    }
  llvm::erase_if(conditions,
                 [](const Condition &each) { return llvm::is_contained(each.axes, -1); });
  return conditions;
}

} // namespace

Reverser::Reverser(tile::ParallelOp block, const Activity &activity, const Adjoints &adjoints,
                   Versions &versions)
    : block(block), item(itemOf(block)), activity(activity), adjoints(adjoints), versions(versions),
      groups(groupsOf(block)), builder(block.getLoc(), block.getContext()) {
  for (scf::ForOp loop : raddle::collect<scf::ForOp>(item))
    analyze(loop);
  for (tile::StoreOp store : raddle::collect<tile::StoreOp>(item))
    if (isAnchor(store, groups))
      anchors.insert(store);
  // The maximum that a softmax subtracts cancels, and its gradient would only be noise.
  for (Operation &op : *item.getBody())
    if ((isa<arith::MaximumFOp>(op) || tile::picksExtreme(&op)) &&
        activity.isActive(op.getResult(0)) && isIndifferentTo(op.getResult(0), item, groups))
      stopped.insert(op.getResult(0));
}

void Reverser::analyze(scf::ForOp loop) {
  if (loop->getParentOfType<tile::CustomGradientOp>())
    return;
  llvm::Expected<SmallVector<Fold>> folds = foldsOf(loop, item);
  if (!folds)
    return consumeError(folds.takeError());
  bool isOrdered = containsOp(loop, [&](Operation *op) {
    Value tensor = isWrite(op) ? tile::tensorAccessedBy(op) : Value();
    return tensor && adjoints.sumOf(tensor) &&
           (adjoints.clears(op) || !accessesOf(tensor, loop, isRead).empty());
  });
  for (auto [position, fold] : llvm::enumerate(*folds))
    if (fold.kind == Max || fold.kind == Min || (fold.kind == Reference && !fold.isFree))
      isOrdered |= activity.isActive(loop.getResult(position)) && !termOfExtreme(loop, position);
  if (isOrdered)
    return;
  FoldLoop &found = foldLoops[loop] = {*folds, std::nullopt, Grid::of(loop, *folds, groups)};
  if (!loop->use_empty() && !loop->getParentOfType<scf::ForOp>() && isTileFree(block, groups))
    found.residuals = Residuals::of(loop, *folds, activity, groups);
}

void Reverser::findClippedGroups() {
  auto isKnown = [&](Value value) {
    return !item->isProperAncestor(value.getParentBlock()->getParentOp());
  };
  for (tile::StoreOp store : raddle::collect<tile::StoreOp>(item)) {
    Address address = Address::of(store);
    for (auto [along, axis] : llvm::enumerate(address.tileAxes()))
      if (auto group = groups.groupOf(store.getValue(), static_cast<int64_t>(along));
          group && anchors.contains(store) &&
          llvm::all_of(Address{{}, {address.axes[axis]}}.values(), isKnown))
        clips.insert({*group, address.mapped(primal).boundsAlong(axis)});
  }
}

tile::ParallelOp Reverser::run() {
  builder.setInsertionPointToEnd(block->getBlock());
  SmallVector<tile::ParallelOp> levels = raddle::collect<tile::ParallelOp>(block);
  tile::ParallelOp backward;
  for (tile::ParallelOp level : llvm::reverse(levels)) {
    builder.setLoc(level.getLoc());
    auto copy = tile::ParallelOp::create(builder, now(level.getCounts()));
    backward = backward ? backward : copy;
    // Without products, the threads that suit a tile's reductions suit their reversal.
    if (DictionaryAttr pins = level.getScheduleAttr(); pins && !contains<tile::DotOp>(block))
      if (std::optional<NamedAttribute> consumers = pins.getNamed("consumers"))
        copy.setScheduleAttr(builder.getDictionaryAttr(*consumers));
    primal.map(level.getIndices(), copy.getIndices());
    builder.setInsertionPoint(copy.getBody()->getTerminator());
    if (level != item)
      replay(*level.getBody());
  }
  // Only work items store, so each takes its own share of the gradient through the outer levels.
  for (tile::ParallelOp level : llvm::reverse(levels))
    if (level == item || llvm::any_of(*level.getBody(), [&](Operation &op) {
          return !isa<tile::ParallelOp>(op) && hasGradient(&op);
        }))
      replay(*level.getBody(), /*willReverse=*/true);
  findClippedGroups();
  for (tile::ParallelOp level : levels)
    reverse(*level.getBody());

  versions.record();
  for (const FoldLoop &loop : llvm::make_second_range(foldLoops))
    if (loop.residuals)
      loop.residuals->save();
  return backward;
}

Reverser::Values Reverser::now(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return now(value); });
}

bool Reverser::hasGradient(Operation *op) const {
  return llvm::any_of(op->getResults(), [&](Value result) { return activity.isActive(result); }) ||
         containsOp(op, [&](Operation *inner) {
           return isWrite(inner) && adjoints.sumOf(tile::tensorAccessedBy(inner));
         });
}

Conditions Reverser::conditionsOn(Value value) const {
  Conditions conditions;
  for (const auto &[group, bounds] : clips)
    if (std::optional<int64_t> axis = groups.axisOf(value, group))
      for (const Bound &bound : bounds)
        conditions.push_back({.bound = bound, .axes = {*axis}});
  return conditions;
}

void Reverser::accumulate(Value value, const Cotangent &cotangent) {
  if (!activity.isActive(value) || stopped.contains(value))
    return;
  Cotangent own = cotangent.restricted(conditionsOn(value));
  if (auto [sum, isNew] = pending.try_emplace(value, own); !isNew)
    sum->second = sum->second.plus(builder, own);
}

std::optional<Cotangent> Reverser::take(Value value) {
  auto *found = pending.find(value);
  if (found == pending.end())
    return std::nullopt;
  Cotangent cotangent = found->second;
  pending.erase(found);
  return cotangent;
}

Reverser::Cotangents Reverser::collect(function_ref<void()> action) {
  llvm::SaveAndRestore scope(pending, Cotangents());
  action();
  return std::move(pending);
}

void Reverser::reverse(Block &body) {
  for (Operation &op : llvm::reverse(body.without_terminator()))
    if (!isa<tile::ParallelOp>(op) && hasGradient(&op)) {
      builder.setLoc(op.getLoc());
      reverse(&op);
    }
}

void Reverser::reverse(Operation *op) {
  if (isWrite(op))
    return reverseWrite(op);
  if (isRead(op))
    return reverseRead(op);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return foldLoops.contains(loop) ? reverseFold(loop, foldLoops[loop]) : reverseRecurrence(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return reverse(branch);
  if (auto custom = dyn_cast<tile::CustomGradientOp>(op))
    return reverse(custom);
  std::optional<Cotangent> result = take(op->getResult(0));
  auto primalOf = [&](Value value) { return now(value); };
  for (OpOperand &operand : op->getOpOperands())
    if (result && isFloat(operand.get()) && activity.isActive(operand.get())) {
      Value exponent = logisticExponentOf(operand);
      accumulate(exponent ? exponent : operand.get(),
                 pullBack(operand, *result, {builder, primalOf}));
    }
}

void Reverser::reverseRead(Operation *read) {
  std::optional<Cotangent> cotangent = take(read->getResult(0));
  if (!cotangent)
    return;
  Address address = Address::of(read);
  std::optional<std::pair<int64_t, Address::Axis>> owned;
  for (Operation *anchor : anchors)
    owned = owned ? owned : ownedAxisOf(read, cast<tile::StoreOp>(anchor), groups);
  if (owned)
    address.axes[owned->first] = owned->second;
  address = address.mapped(primal);
  Conditions skipped = Condition::of(address);
  llvm::erase_if(cotangent->conditions,
                 [&](const Condition &each) { return llvm::is_contained(skipped, each); });
  Operation *add = address.in(adjoints.sumOf(address.tensor))
                       .store(builder, cotangent->materialize(builder), /*adds=*/true);
  if (owned)
    add->setAttr(apartAttribute, builder.getI64IntegerAttr(owned->first));
}

void Reverser::reverseWrite(Operation *write) {
  Address address = Address::of(write).mapped(primal);
  Address adjoint = address.in(adjoints.sumOf(address.tensor));
  Value loaded = adjoint.load(builder);
  if (anchors.contains(write))
    loaded.getDefiningOp()->setAttr(anchorAttribute, builder.getUnitAttr());
  if (adjoints.clears(write))
    adjoint.store(builder, builder.zeros(address.shape()));
  Cotangent cotangent{builder.widen(loaded)};
  cotangent = cotangent.restricted(Condition::of(address));
  for (auto [along, axis] : llvm::enumerate(address.tileAxes()))
    if (address.axes[axis].indices)
      cotangent = cotangent.restricted(insideAlong(builder, address, static_cast<int64_t>(along)));
  for (Condition &condition : cotangent.conditions)
    condition.isApplied = true;
  accumulate(write->getOperand(0), cotangent);
}

void Reverser::reverse(scf::IfOp branch) {
  auto results =
      llvm::map_to_vector<0>(branch.getResults(), [&](Value result) { return take(result); });
  BranchBuilder reversed(builder, now(branch.getCondition()));
  std::array<Cotangents, 2> sides;
  for (auto [number, region] : llvm::enumerate(branch->getRegions())) {
    if (region.empty())
      continue;
    reversed.enter(number);
    Block &body = region.front();
    sides[number] = collect([&] {
      replay(body, /*willReverse=*/true);
      for (auto [yielded, result] : llvm::zip(body.getTerminator()->getOperands(), results))
        if (result)
          accumulate(yielded, *result);
      reverse(body);
    });
  }
  // A value that only one side reaches keeps its factor and its conditions.
  Cotangents both = sides[0];
  for (const auto &each : sides[1])
    both.insert(each);
  std::array<Values, 2> yields;
  for (auto &[value, merged] : both)
    for (unsigned number : {0, 1}) {
      reversed.enter(number);
      const auto *own = sides[number].find(value);
      if (own == sides[number].end()) {
        yields[number].push_back(builder.zeros(shapeOf(value)));
        continue;
      }
      merged = leaving(builder, own->second, [&](Value each) {
        return !sides[1 - number].contains(own->first) && reversed.isInvariant(each);
      });
      if (sides[1 - number].contains(value))
        merged = {merged.materialize(builder)};
      yields[number].push_back(merged.value);
    }
  for (auto [each, sum] : llvm::zip(both, reversed.finish(yields[0], yields[1])))
    accumulate(each.first, {sum, each.second.factor, each.second.conditions});
}

void Reverser::reverse(tile::CustomGradientOp custom) {
  Conditions conditions;
  for (auto [result, given] : llvm::zip(custom.getResults(), custom.getBody()->getArguments())) {
    std::optional<Cotangent> cotangent = take(result);
    primal.map(given, cotangent ? cotangent->materialize(builder) : builder.zeros(shapeOf(result)));
    if (cotangent && custom.getNumResults() == 1)
      conditions = cotangent->with(nullptr).conditions;
  }
  replay(*custom.getBody());
  for (auto [input, gradient] :
       llvm::zip(custom.getInputs(), custom.getBody()->getTerminator()->getOperands()))
    if (uniformFloatOf(gradient) != 0)
      accumulate(input, {now(gradient), nullptr,
                         passedOn(conditions, custom.getBody()->getArgument(0), gradient)});
}

Reverser::Values Reverser::sumOver(Value count, ValueRange carried,
                                   function_ref<Values(Value, ValueRange)> body) {
  LoopBuilder loop(builder, count);
  Values next;
  Cotangents terms = collect([&] { next = body(loop.index(), loop.carry(carried)); });
  for (Cotangent &term : llvm::make_second_range(terms)) {
    term = leaving(builder, term, [&](Value each) { return loop.isInvariant(each); });
    next.push_back(builder.add(loop.carryZeros(shapeOf(term.value)), term.value));
  }
  Values results = loop.finish(next);
  for (auto [term, sum] : llvm::zip(terms, ArrayRef(results).drop_front(carried.size())))
    accumulate(term.first, {sum, term.second.factor, term.second.conditions});
  results.truncate(carried.size());
  return results;
}

} // namespace raddle::gradient
