// A loop that is no fold runs backward, over the states that a forward sweep has left on a tape.
// Where the state is large beside what a step loads, it is kept once a chunk, and each chunk is
// swept again just before it is reversed.
//
//     for t in T { s = f(s, x[t]) }     →     for t in T { tape[t] = s; s = f(s, x[t]) }
//                                             for t in T reversed { ds, dx[t] = f'(tape[t], x[t],
//                                             ds) }
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/reverser.h"
#include "compiler/gradient/tensors.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

constexpr int64_t chunkSteps = 32;
/// Of each of two levels, where only the device knows the count of steps. Past their product, some
/// steps are taken more often.
constexpr int64_t fixedSlots = 64;

/// The operands of dots that are rounded from `term`, or from its sums with others.
SmallVector<Value> operandsFrom(Value term) {
  SmallVector<Value> operands;
  llvm::SetVector<Value> sums(llvm::from_range, ValueRange(term));
  for (size_t next = 0; next < sums.size(); ++next)
    for (Operation *user : sums[next].getUsers()) {
      if (user->getBlock() != term.getParentBlock() || user->getNumResults() != 1)
        continue;
      Value made = user->getResult(0);
      if (isa<arith::AddFOp, arith::SubFOp, tile::CustomGradientOp>(user) &&
          made.getType() == term.getType())
        sums.insert(made);
      else if (isa<tile::CastOp>(user) && isFloat(made) && bitsOf(made) < bitsOf(term) &&
               llvm::any_of(made.getUsers(), llvm::IsaPred<tile::DotOp, tile::CustomGradientOp>))
        operands.push_back(made);
    }
  return operands;
}

/// What a step reduces its state to, by dots and reductions, and the sums of those. Of these, the
/// reversal often needs only what dots take, and the tapes that it doesn't read are dropped.
SmallVector<Value> smallResultsOf(scf::ForOp loop) {
  constexpr int64_t leastShrinking = 4;
  int64_t state = stateBitsOf(loop);
  DenseSet<Value> ofState = dependentsOf(loop.getRegionIterArgs(), *loop.getBody());
  llvm::SetVector<Value> results;
  for (Operation &op : *loop.getBody()) {
    Value value = isa<tile::DotOp, tile::ReduceOp>(op) ? op.getResult(0) : Value();
    if (!value || !isFloat(value) || !ofState.contains(value) ||
        leastShrinking * bitsOf(value) > state)
      continue;
    while (value.hasOneUse() && isa<arith::AddFOp>(*value.user_begin()) &&
           value.user_begin()->getBlock() == loop.getBody())
      value = value.user_begin()->getResult(0);
    results.insert(value);
    results.insert_range(operandsFrom(value));
  }
  return results.takeVector();
}

/// Whether a step takes what its variables hold at one position along the group to another.
bool mixesState(scf::ForOp loop, AxisGroups::Group group, const AxisGroups &groups) {
  auto mixes = [&](Operation *user, Value value, int64_t axis) {
    if (user->hasTrait<OpTrait::IsTerminator>() || isa<scf::ForOp>(user))
      return false;
    AxisGroups alone(user);
    std::optional<AxisGroups::Group> own = alone.groupOf(value, axis);
    return !own || !alone.isIndependent(*own) || user->getNumRegions() > 0;
  };
  return llvm::any_of(dependentsOf(loop.getRegionIterArgs(), *loop.getBody()), [&](Value value) {
    return llvm::any_of(longAxesOf(shapeOf(value)), [&](int64_t axis) {
      return groups.groupOf(value, axis) == group &&
             (!groups.axisOf(value, group) || llvm::any_of(value.getUsers(), [&](Operation *user) {
               return mixes(user, value, axis);
             }));
    });
  });
}

Value ceilDiv(ScalarBuilder scalars, Value a, Value b) {
  return isOneInteger(b) ? a : scalars.add(scalars.div(scalars.sub(a, 1), b), 1);
}

} // namespace

SmallVector<Reverser::Checkpoints> Reverser::planCheckpoints(scf::ForOp loop, Value trips) {
  Values limits = llvm::map_to_vector(indicesAround(item.getBody()->getTerminator()), hostLimitOf);
  if (loop.getNumResults() == 0 || llvm::is_contained(limits, Value()))
    return {};
  auto kernel = block->getParentOfType<tile::KernelOp>();
  TileBuilder host = hostBuilder(kernel);
  SmallVector<Checkpoints> levels;
  auto addLevel = [&](ScalarBuilder::Operand slots, ScalarBuilder::Operand stride) {
    limits.push_back(host.scalars().get(slots));
    levels.push_back({builder.scalars().get(stride)});
    for (Type type : loop.getResultTypes())
      levels.back().tapes.emplace_back(kernel, "tape", type, limits, loop.getLoc());
    if (isOneInteger(levels.back().stride))
      for (Value result : smallResultsOf(loop))
        levels.back().results.emplace_back(
            result, Tape(kernel, "tape", result.getType(), limits, result.getLoc()));
    limits.pop_back();
  };
  Value most = hostLimitOf({loop.getInductionVar(), loop.getUpperBound()});
  if (!most) {
    for (Value span = trips; levels.size() < 2; span = levels.back().stride)
      addLevel(fixedSlots, builder.scalars().max(builder.scalars().ceilDiv(span, fixedSlots), 1));
  } else if (isThin(loop) && getConstantIntValue(most).value_or(INT64_MAX) > chunkSteps) {
    addLevel(host.scalars().ceilDiv(most, chunkSteps), chunkSteps);
    addLevel(host.scalars().min(most, chunkSteps), 1);
  } else {
    addLevel(most, 1);
  }
  return levels;
}

Reverser::Values Reverser::slotOf(Value index) {
  Values slot;
  for (const Index &each : indicesAround(item.getBody()->getTerminator()))
    slot.push_back(now(each.value));
  slot.push_back(index);
  return slot;
}

Reverser::Values Reverser::step(scf::ForOp loop, Value index, ValueRange state, bool willReverse) {
  llvm::SaveAndRestore keepsPins(pinned);
  // Only the iterations that ran are taken.
  if (Value goesOn = tile::continuationOf(loop))
    pinned[goesOn] = builder.uniform(goesOn.getType(), 1);
  return replayIteration(loop, index, state, willReverse);
}

/// Takes the steps, and leaves checkpoints of the first level, if there is one.
Reverser::Values Reverser::advance(const Steps &steps, ValueRange state) {
  ScalarBuilder scalars = builder.scalars();
  Value stride = steps.levels.empty() ? scalars.get(1) : steps.levels.front().stride;
  LoopBuilder sweep(builder, ceilDiv(scalars, steps.count, stride));
  Values own = sweep.carry(state);
  if (!steps.levels.empty())
    for (auto [tape, value] : llvm::zip(steps.levels.front().tapes, own))
      tape.store(builder, slotOf(sweep.index()), value);
  Value done = scalars.mul(sweep.index(), stride), first = scalars.add(steps.first, done);
  if (!isOneInteger(stride))
    return sweep.finish(
        advance({steps.loop, first, scalars.min(scalars.sub(steps.count, done), stride)}, own));
  Values next = step(steps.loop, first, own);
  for (const Checkpoints &level : steps.levels.take_front())
    for (const auto &[result, tape] : level.results)
      tape.store(builder, slotOf(sweep.index()), now(result));
  return sweep.finish(next);
}

void Reverser::record(scf::ForOp loop) {
  Value trips = replay(loop);
  SmallVector<Checkpoints> levels = planCheckpoints(loop, trips);
  primal.map(loop.getResults(),
             advance({loop, builder.scalars().get(0), trips, levels}, now(loop.getInitArgs())));
  recorded[loop] = {trips, levels};
}

/// The cotangents of the `values` that stand for the active variables.
Reverser::Values Reverser::carriedFor(scf::ForOp loop, ValueRange values) {
  Values carried;
  for (auto [variable, value] : llvm::zip(loop.getRegionIterArgs(), values)) {
    if (!activity.isActive(variable))
      continue;
    Cotangent cotangent = take(value).value_or(Cotangent{builder.zeros(shapeOf(value))});
    // Rows that reach no store stay dead from step to step.
    Conditions lasting = conditionsOn(value);
    llvm::erase_if(cotangent.conditions,
                   [&](const Condition &each) { return llvm::is_contained(lasting, each); });
    carried.push_back(cotangent.materialize(builder));
  }
  return carried;
}

Reverser::Values Reverser::reverseStep(scf::ForOp loop, Value index, ValueRange state,
                                       ValueRange cotangents) {
  step(loop, index, state, /*willReverse=*/true);
  auto cotangent = cotangents.begin();
  for (auto [variable, next] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (activity.isActive(variable))
      accumulate(next, {*cotangent++, nullptr, deadLines.lookup(variable)});
  reverse(*loop.getBody());
  return carriedFor(loop, loop.getRegionIterArgs());
}

/// `state` is that before the steps. Their first level's checkpoints have been left.
Reverser::Values Reverser::reverseSteps(const Steps &steps, ValueRange state,
                                        ValueRange cotangents) {
  ScalarBuilder scalars = builder.scalars();
  Value stride = steps.levels.empty() ? scalars.get(1) : steps.levels.front().stride;
  Value chunks = ceilDiv(scalars, steps.count, stride);
  return sumOver(chunks, cotangents, [&](Value countdown, ValueRange carried) {
    Value chunk = scalars.sub(scalars.sub(chunks, 1), countdown), done = scalars.mul(chunk, stride);
    Value first = scalars.add(steps.first, done);
    if (steps.levels.empty())
      return reverseStep(steps.loop, first, advance({steps.loop, steps.first, done}, state),
                         carried);
    Values own = llvm::map_to_vector(steps.levels.front().tapes, [&](const Tape &tape) {
      return tape.load(builder, slotOf(chunk));
    });
    llvm::SaveAndRestore keepsPins(pinned);
    for (const auto &[result, tape] : steps.levels.front().results)
      pinned[result] = tape.load(builder, slotOf(chunk));
    if (isOneInteger(stride))
      return reverseStep(steps.loop, first, own, carried);
    Steps inner{steps.loop, first, scalars.min(scalars.sub(steps.count, done), stride),
                steps.levels.drop_front()};
    advance(inner, own);
    return reverseSteps(inner, own, carried);
  });
}

/// What is dead in the loop's results is so at every step, if none mixes it with the rest or stores
/// it.
void Reverser::findDeadLines(scf::ForOp loop) {
  for (Value variable : loop.getRegionIterArgs())
    deadLines.erase(variable);
  AxisGroups own(loop);
  auto findLines = [&](Value source, const Condition &condition) {
    if (llvm::any_of(condition.axes, [&](int64_t axis) {
          return mixesState(loop, *own.groupOf(source, axis), own);
        }))
      return;
    auto lineOf = [&](Value value) {
      Condition line = condition;
      line.isApplied = false;
      for (int64_t &axis : line.axes)
        axis = own.axisOf(value, *own.groupOf(source, axis)).value_or(-1);
      return line;
    };
    if (containsOp(loop, [&](Operation *op) {
          return isWrite(op) && hasGradient(op) &&
                 !llvm::is_contained(Condition::of(Address::of(op).mapped(primal)),
                                     lineOf(op->getOperand(0)));
        }))
      return;
    std::vector<std::pair<Value, Condition>> lines;
    for (auto [result, variable] : llvm::zip(loop.getResults(), loop.getRegionIterArgs())) {
      Condition line = lineOf(result);
      if (llvm::is_contained(line.axes, -1))
        continue;
      if (pending.contains(result) && !llvm::is_contained(pending[result].conditions, line))
        return;
      lines.emplace_back(variable, line);
    }
    for (const auto &[variable, line] : lines)
      if (Conditions &known = deadLines[variable]; !llvm::is_contained(known, line))
        known.push_back(line);
  };
  for (Value result : loop.getResults())
    for (const Condition &condition : pending.lookup(result).conditions)
      if (!llvm::is_contained(conditionsOn(result), condition))
        findLines(result, condition);
}

void Reverser::reverseRecurrence(scf::ForOp loop) {
  findDeadLines(loop);
  auto [trips, levels] = recorded.at(loop);
  Values cotangents = reverseSteps({loop, builder.scalars().get(0), trips, levels},
                                   now(loop.getInitArgs()), carriedFor(loop, loop.getResults()));
  const Value *cotangent = cotangents.begin();
  for (auto [variable, init] : llvm::zip(loop.getRegionIterArgs(), loop.getInitArgs()))
    if (activity.isActive(variable))
      accumulate(init, {*cotangent++, nullptr, deadLines.lookup(variable)});
}

} // namespace raddle::gradient
