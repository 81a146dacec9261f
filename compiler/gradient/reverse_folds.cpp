// The gradient of a fold's iteration needs only that iteration and the fold's results. So nothing
// is kept of the steps, and the backward loop's iterations are independent.
//
//     for j { acc = acc * exp(top - next) + dot(exp(s - next), v) }
//         →     for j { p = exp(s - last_top); ds = p * dot(dacc, v.T); dv += dot(p.T, dacc) }
#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/reverser.h"
#include "compiler/gradient/rules.h"
#include "compiler/passes/tile/join_parts.h"
#include "dialects/tile/element_flow.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace raddle::gradient {

using enum Fold::Kind;

Value termOfExtreme(scf::ForOp loop, unsigned position) {
  Operation *op = loop.getYieldedValues()[position].getDefiningOp();
  for (unsigned side = 0; isa_and_present<arith::MaximumFOp, arith::MinimumFOp>(op) && side < 2;
       ++side)
    if (op->getOperand(side) == loop.getRegionIterArg(position))
      return op->getOperand(1 - side);
  return nullptr;
}

/// A rescaled sum is `Σ terms · exp(-rate · reference)`, and its initial value is one more term.
void Reverser::reverseRescaling(scf::ForOp loop, ArrayRef<Fold> folds, unsigned position,
                                Cotangent &sum) {
  const Fold &fold = folds[position];
  Value reference = loop.getResult(fold.reference), start = loop.getInitArgs()[fold.reference];
  // A row without terms has weights of 0, so it needs no mask once its cotangent is finite.
  if (std::optional<unsigned> total = totalOf(loop, folds, fold.reference)) {
    Value weight = now(loop.getResult(*total));
    Value isEmpty = builder.equal(builder.reshape(weight, fold.referenceShape), 0.0);
    sum =
        sum.restricted(Condition::of(isEmpty, false)).settled(builder, [&](const Condition &each) {
          return each.test && dependsOn(each.test, weight);
        });
  }
  Value rate = rateOf(builder, fold, primal);
  auto throughExponent = [&](const Cotangent &cotangent, Value scaled) {
    Value terms = cotangent.with(builder.mul(cotangent.value, now(scaled))).materialize(builder);
    return builder.reshape(builder.sumTo(terms, fold.referenceShape), shapeOf(reference));
  };
  if (Value init = loop.getInitArgs()[position]; uniformFloatOf(init) != 0) {
    Value distance = builder.sub(now(start), finite(builder, now(reference)));
    Value decay = builder.reshape(builder.exp(builder.mul(distance, rate)), fold.referenceShape);
    Cotangent decayed = sum.with(builder.mul(sum.value, decay));
    accumulate(init, decayed);
    accumulate(start, {throughExponent(decayed, init), rate});
  }
  if (!folds[fold.reference].isFree)
    accumulate(reference, {throughExponent(sum, loop.getResult(position)), builder.neg(rate)});
}

/// How many elements a term stands for, if it wins.
Value Reverser::weightOf(Value term) {
  Operation *op = now(term).getDefiningOp();
  return tile::picksExtreme(op) ? countTies(builder, cast<tile::ReduceOp>(op))
                                : builder.uniform(term.getType(), 1);
}

/// Terms that tie share the gradient. Computed a second time, a term may differ in its last bit, so
/// the first winner is also known by its iteration.
Reverser::Extreme Reverser::findWinners(scf::ForOp loop, unsigned position,
                                        const Cotangent &result) {
  using enum arith::CmpFPredicate;
  Value term = termOfExtreme(loop, position), init = loop.getInitArgs()[position];
  bool isMax = isa<arith::MaximumFOp>(loop.getYieldedValues()[position].getDefiningOp());
  Type indices = tile::valueType(shapeOf(term), builder.getI64Type());
  Values inits{now(init), builder.uniform(term.getType(), 1), builder.uniform(indices, -1)};
  LoopBuilder counting(builder, now(loop.getUpperBound()));
  Values state = counting.carry(inits);
  replayIteration(loop, counting.index(), now(loop.getInitArgs()));
  Value own = now(term), weight = weightOf(term);
  Value leads = builder.compare(isMax ? OGT : OLT, own, state[0]);
  Value tied = builder.add(state[1], builder.select(builder.equal(own, state[0]), weight, 0.0));
  state =
      counting.finish({builder.select(leads, own, state[0]), builder.select(leads, weight, tied),
                       builder.select(leads, counting.index(), state[2])});
  Cotangent share = result.with(builder.div(result.value, state[1]));
  accumulate(init, share.restricted(Condition::of(builder.equal(now(init), state[0]), true)));
  return {term, share, state[0], state[2]};
}

void Reverser::reverseFold(scf::ForOp loop, const FoldLoop &found) {
  std::vector<std::pair<Value, Cotangent>> sums;
  for (auto [position, fold, result] : llvm::enumerate(found.folds, loop.getResults())) {
    std::optional<Cotangent> sum =
        fold.kind == Sum || fold.kind == Rescaled ? take(result) : std::nullopt;
    if (!sum)
      continue;
    if (fold.kind == Sum)
      accumulate(loop.getInitArgs()[position], *sum);
    else
      reverseRescaling(loop, found.folds, position, *sum);
    sums.emplace_back(loop.getYieldedValues()[position], *sum);
  }
  std::vector<Extreme> extremes;
  for (auto [position, fold, result] : llvm::enumerate(found.folds, loop.getResults()))
    if (std::optional<Cotangent> cotangent = take(result); cotangent && !fold.isFree)
      extremes.push_back(findWinners(loop, position, *cotangent));

  llvm::SaveAndRestore keepsPins(pinned);
  llvm::SaveAndRestore keepsStops(stopped);
  llvm::SaveAndRestore keepsFloors(floors);
  Values state = now(loop.getInitArgs());
  stopped.insert_range(loop.getRegionIterArgs());
  for (auto [fold, result, next, value] :
       llvm::zip(found.folds, loop.getResults(), loop.getYieldedValues(), state))
    if (fold.kind == Reference) {
      pinned[next] = value = finite(builder, now(result));
      stopped.insert(next);
    }

  ScalarBuilder scalars = builder.scalars();
  Value count = now(loop.getUpperBound()), firstTile;
  auto again = [&](const LinearForm &form) {
    LinearForm mapped{.constant = form.constant};
    for (auto [term, factor] : form.terms)
      mapped.terms[now(term)] += factor;
    return mapped;
  };
  const std::optional<Grid> &grid = found.grid;
  if (grid) {
    firstTile = scalars.div(builder.createOrFold<tile::FreezeOp>(now(grid->first)), grid->length);
    Value end = again(grid->end).build(builder, builder.getLoc());
    count = scalars.sub(scalars.ceilDiv(end, grid->length), firstTile);
  }
  sumOver(count, {}, [&](Value index, ValueRange) {
    if (grid) {
      Value start = pinned[grid->start] = scalars.mul(scalars.add(index, firstTile), grid->length);
      for (Operation *user : grid->start.getUsers())
        for (const LinearForm &floor :
             isa<tile::LoadOp>(user) ? grid->floors : SmallVector<LinearForm>()) {
          auto load = cast<tile::LoadOp>(user);
          const int64_t *axis = llvm::find_if(
              load.getAxes(), [&](int64_t each) { return load.getOffsets()[each] == grid->start; });
          // With the start as one term, the mask needs no other index once that is a work item's.
          Bound bound{.slope = 1};
          bound.slack.terms[start] = 1;
          if (bound.slack.add(again(floor), -1))
            floors[load].push_back({.bound = bound, .axes = {axis - load.getAxes().begin()}});
        }
    }
    replayIteration(loop, index, state, /*willReverse=*/true);
    for (const auto &[next, sum] : sums)
      accumulate(next, sum);
    for (const auto &[term, share, best, firstWinner] : extremes) {
      Value wins = builder.binary<arith::OrIOp>(
          builder.equal(now(term), best),
          builder.compare(arith::CmpIPredicate::eq, firstWinner, index));
      accumulate(term, share.with(builder.mul(share.value, weightOf(term)))
                           .restricted(Condition::of(wins, true)));
    }
    reverse(*loop.getBody());
    return Values();
  });
}

} // namespace raddle::gradient
