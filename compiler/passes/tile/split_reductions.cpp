// Shares the iterations of a block's main loop among several work items, if the loop only folds
// terms into sums, maxima, minima, or sums rescaled by a running maximum. Each part leaves its
// results in the workspace. A second block joins them in a fixed order, and does what followed the
// loop. The host counts the parts, and with one the first block does all.
//
//     parallel m {                  parallel part in parts, m {
//       for k in n { acc += … }  →    for k in share(n, part) { acc += … }
//       c[m] = f(acc) }               if parts == 1 { c[m] = f(acc) }
//                                     else { kept[m, part] = acc } }
//                                   parallel m if parts > 1 { c[m] = f(Σ kept[m, :]) }
#include "compiler/analysis/access.h"
#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/count_limit.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"
#include "compiler/passes/tile/count_parts.h"
#include "compiler/passes/tile/join_parts.h"
#include "compiler/passes/tile/slice_items.h"
#include "compiler/target/card.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace raddle {
namespace {

using enum Fold::Kind;

int64_t bytesOf(Type type) {
  return llvm::product_of(tile::shapeOf(type)) * sched::bytesOf(getElementTypeOrSelf(type));
}

/// What one iteration loads. An inner loop counts as if it had a few iterations.
int64_t loadedBytes(scf::ForOp loop) {
  constexpr int64_t fewTrips = 8;
  int64_t bytes = 0;
  loop.walk([&](Operation *op) {
    if (isa<tile::LoadOp, tile::GatherOp>(op))
      bytes += bytesOf(op->getResult(0).getType()) *
               (op->getParentOfType<scf::ForOp>() == loop ? 1 : fewTrips);
  });
  return bytes;
}

/// Of those that have results, the one that is likely to take longest; or null.
scf::ForOp mainLoopOf(tile::ParallelOp block) {
  scf::ForOp main;
  auto weightOf = [](scf::ForOp loop) {
    return std::tuple(!getConstantIntValue(loop.getUpperBound()),
                      containsOp(loop, llvm::IsaPred<tile::DotOp, tile::DotScaledOp>),
                      loadedBytes(loop));
  };
  for (scf::ForOp loop : block.getOps<scf::ForOp>())
    if (!loop->use_empty() && (!main || weightOf(loop) > weightOf(main)))
      main = loop;
  return main;
}

/// The loop in `outer` that does all its work, or null. Parts may then share either's iterations.
scf::ForOp soleInnerLoopOf(scf::ForOp outer) {
  auto inner = outer.getYieldedValues().front().getDefiningOp<scf::ForOp>();
  auto writesOutside = [&](Operation &op) {
    return &op != inner && containsOp(&op, llvm::IsaPred<tile::StoreOp, tile::ScatterOp>);
  };
  return inner && inner->getParentOp() == outer &&
                 llvm::equal(outer.getYieldedValues(), inner.getResults()) &&
                 llvm::equal(outer.getRegionIterArgs(), inner.getInitArgs()) &&
                 llvm::none_of(*outer.getBody(), writesOutside)
             ? inner
             : nullptr;
}

bool isAtomicAdd(Operation *op) {
  return (isa<tile::StoreOp>(op) && cast<tile::StoreOp>(op).getAdd()) ||
         (isa<tile::ScatterOp>(op) && cast<tile::ScatterOp>(op).getAdd());
}

/// Every part repeats what precedes the loop, and runs beside the others.
StringRef obstacleInMemory(scf::ForOp loop, tile::ParallelOp block) {
  DenseSet<Value> added, otherwiseUsed;
  StringRef obstacle;
  block.walk([&](Operation *op) {
    BlockArgument tensor = tile::tensorAccessedBy(op);
    if (!tensor)
      return;
    bool writes = hasEffect<MemoryEffects::Write>(op), isInLoop = loop->isAncestor(op);
    if (isa<tile::FetchOp>(op))
      obstacle = "the work item fetches atomically";
    else if (writes && block.getBody()->findAncestorOpInBlock(*op)->isBeforeInBlock(loop))
      obstacle = "the work item stores before its loop";
    else if (writes && isInLoop && !isAtomicAdd(op))
      obstacle = "the loop stores";
    else if (!isAtomicAdd(op))
      otherwiseUsed.insert(tensor);
    else if (isInLoop)
      added.insert(tensor);
  });
  if (llvm::any_of(added, [&](Value tensor) { return otherwiseUsed.contains(tensor); }))
    return "the loop adds to a tensor that the work item also reads or stores";
  return obstacle;
}

/// An extreme remembers whether its elements lay outside their tensor, and scratch memory doesn't.
bool extremeIsAnIndex(scf::ForOp loop, ArrayRef<Fold> folds, tile::ParallelOp block) {
  SmallVector<Value> extremes;
  for (auto [result, fold] : llvm::zip(loop.getResults(), folds))
    if (fold.kind != Sum && fold.kind != Rescaled)
      extremes.push_back(result);
  DenseSet<Value> dependents = dependentsOf(extremes, *block.getBody());
  return containsOp(block, [&](Operation *op) {
    return (tile::tensorAccessedBy(op) || isa<tile::SubviewOp>(op)) &&
           llvm::any_of(op->getOperands().drop_front(),
                        [&](Value operand) { return dependents.contains(operand); });
  });
}

class Splitter {
public:
  Splitter(tile::ParallelOp block, const Knobs &knobs, const PassContext &context)
      : kernel(cast<tile::KernelOp>(block->getParentOp())), block(block), knobs(knobs),
        tuned(context.target.heuristics), card(cardFor(context.target.name)),
        hasSpilled(context.hasSpilled), builder(block.getLoc(), block),
        scalars(builder, block.getLoc()) {}

  /// Why the block can't be split; empty if it can.
  std::string plan() {
    if (!knobs.splitEvery.pin && kernel.isInvariant())
      return "an invariant kernel's bits would depend on the sizes, as they don't with "
             "'split_every'";
    if (!block.getOps<tile::ParallelOp>().empty())
      return "only the device knows how many work items there are";
    // The algebra knows the scores by their identity, however often the source spells them out.
    IRRewriter rewriter(block);
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, block);
    eraseDeadOps(block);
    loop = mainLoopOf(block);
    if (!loop)
      return "no loop in the work item's body has a result";
    if (StringRef obstacle = obstacleInMemory(loop, block); !obstacle.empty())
      return obstacle.str();
    llvm::Expected<SmallVector<Fold>> found = foldsOf(loop, block);
    if (!found)
      return toString(found.takeError());
    folds = std::move(*found);
    if (extremeIsAnIndex(loop, folds, block))
      return "a maximum or a minimum serves as an index";

    mostTrips = mostTripsOf(loop);
    hasOwnCount = mostTrips && (knobs.splitEvery.pin || readsMemory()) && canCountAhead();
    if (inner = soleInnerLoopOf(loop); inner && mostTrips && !hasOwnCount)
      mostInnerTrips = mostTripsOf(inner);
    if (variesWithRound())
      return "the parts' workspace would depend on the round";
    if (knobs.splitEvery.pin && !hasOwnCount)
      return "the sizes must limit the loop's length, as in min(length, N)";
    if (!llvm::all_of(block.getCounts(), [](Value count) { return toHostExpr(count); }))
      return "only the device knows how many work items there are";
    return "";
  }

  void split() {
    remark(
        loop.getLoc(), "split.on",
        "work items share the loop's iterations, and a second launch joins their results, {when}",
        knobs.splitEvery.pin ? "where it is longer than split_every"
                             : "in launches that have a workspace and would leave SMs idle");
    countParts();
    reserveSlots();
    builder.setInsertionPointAfter(block);
    auto join = cast<tile::ParallelOp>(builder.clone(*block));
    int64_t position = std::distance(block.getBody()->begin(), loop->getIterator());
    buildJoin(join, cast<scf::ForOp>(*std::next(join.getBody()->begin(), position)));
    buildPart();
  }

private:
  /// Null if the sizes don't limit them.
  Value mostTripsOf(scf::ForOp each) {
    Value most = limitOf(each.getUpperBound(), block.getRegion(), builder);
    return most && toHostExpr(most) ? scalars.clamp(most, 1, tile::maxExtent) : nullptr;
  }

  bool readsMemory() {
    return llvm::any_of(Slice(loop.getUpperBound()).ops(), llvm::IsaPred<tile::LoadOp>);
  }

  /// Whether anything does that the parts are counted from.
  bool variesWithRound() {
    Slice sizes(loop.getUpperBound());
    if (inner)
      sizes.add(inner.getUpperBound());
    for (Value count : block.getCounts())
      sizes.add(count);
    return llvm::any_of(sizes.ops(), llvm::IsaPred<sched::RoundOp>);
  }

  /// Whether an outer range can compute the loop's length.
  bool canCountAhead() {
    return llvm::all_of(Slice(loop.getUpperBound()).ops(), [&](Operation *op) {
      BlockArgument tensor = tile::tensorAccessedBy(op);
      return llvm::none_of(op->getResultTypes(), tile::isTileType) &&
             !(tensor && tile::writes(block, tensor));
    });
  }

  Value ceilDiv(Value a, Value b) { return scalars.add(scalars.div(scalars.sub(a, 1), b), 1); }

  bool isKept(unsigned position) {
    return !loop.getResult(position).use_empty() || folds[position].kind == Reference;
  }

  /// Large clusters leave some SMs without a CTA.
  int64_t ctasToFill() const {
    int64_t reached = card.multiprocessorsFor(knobs.cluster.pin.value_or(1));
    return std::max<int64_t>(*knobs.split.pin * reached / card.multiprocessors, 1);
  }

  /// By the trips of the first work item and of the last.
  Value evennessOf(scf::ForOp each) {
    constexpr int64_t whole = SplitCosts::even;
    auto tripsAt = [&](bool isLast) -> Value {
      IRMapping mapping;
      for (auto [index, count] : llvm::zip(block.getIndices(), block.getCounts()))
        mapping.map(index, isLast ? scalars.sub(count, 1) : scalars.get(0));
      Value trips = recompute(each.getUpperBound(), block.getRegion(), builder, mapping);
      return trips && toHostExpr(trips) ? scalars.clamp(trips, 1, tile::maxExtent) : nullptr;
    };
    Value first = tripsAt(false), last = tripsAt(true);
    if (!first || !last || *toHostExpr(first) == *toHostExpr(last))
      return scalars.get(whole);
    return scalars.div(scalars.mul(scalars.min(first, last), whole), scalars.max(first, last));
  }

  void countParts() {
    constexpr int64_t largest = int64_t{1} << 30, likelyTrips = 1 << 10;
    items = scalars.get(1);
    for (Value count : block.getCounts())
      items = scalars.min(scalars.mul(items, scalars.clamp(count, 0, largest)), largest);
    Value trips = mostTrips ? mostTrips : scalars.get(likelyTrips);
    if (knobs.splitEvery.pin) {
      tripsPerPart = scalars.get(*knobs.splitEvery.pin);
      parts = ceilDiv(trips, tripsPerPart);
      return;
    }
    SplitCosts costs{
        items,           trips,           scalars.get(loadedBytes(loop)), evennessOf(loop),
        /*keptBytes=*/0, /*leastTrips=*/2};
    if (mostInnerTrips) {
      // The longer loop is shared, unless that choice takes registers that there aren't.
      sharesInner = scalars.less(hasSpilled ? scalars.get(0) : trips, mostInnerTrips);
      costs = {items, scalars.select(sharesInner, mostInnerTrips, trips),
               scalars.mul(scalars.select(sharesInner, trips, mostInnerTrips), loadedBytes(inner)),
               scalars.min(costs.evenness, evennessOf(inner))};
    }
    for (Value result : loop.getResults())
      costs.keptBytes += result.use_empty() ? 0 : bytesOf(result.getType());
    parts = scalars.select(sched::HasWorkspaceOp::create(builder, builder.getI1Type()),
                           fastestPartCount(costs, ctasToFill(), tuned, scalars), 1);
    tripsPerPart = ceilDiv(trips, parts);
  }

  void reserveSlots() {
    Value isSplit = scalars.less(1, parts);
    Value slots = scalars.min(scalars.mul(items, parts), tile::maxExtent);
    if (knobs.splitEvery.pin) {
      slots = scalars.select(isSplit, slots, 0);
    }
    for (auto [position, result] : llvm::enumerate(loop.getResults())) {
      if (!isKept(position)) {
        scratch.emplace_back();
        continue;
      }
      SmallVector<int64_t> shape{ShapedType::kDynamic};
      SmallVector<Value> extents{slots};
      for (int64_t extent : slotShapeOf(result.getType()))
        extents.push_back(scalars.get(shape.emplace_back(extent)));
      // No name in a source has a dot.
      std::string name = "parts." + std::to_string(kernel.getBody()->getNumArguments());
      scratch.push_back(kernel.addArgument(name,
                                           tile::ViewType::get(shape, getElementTypeOrSelf(result)),
                                           tile::Access::Scratch, loop.getLoc()));
      tile::ShapeOp::create(builder, scratch.back(), extents,
                            builder.getStrArrayAttr(SmallVector<StringRef>(shape.size(), "")));
      // Bits that mustn't vary mustn't depend on there being a workspace either.
      if (!knobs.splitEvery.pin)
        sched::ReserveOp::create(builder, scratch.back(), isSplit);
    }
  }

  /// What a work item knows of its parts. The builder must stand before `own`, the item's loop.
  struct Parts {
    Value trips, count;
    SmallVector<PartialResult> results; ///< Their views hold just this item's slots.
  };

  Value countOf(Value trips) {
    return hasOwnCount ? scalars.clamp(ceilDiv(trips, tripsPerPart), 1, parts) : parts;
  }

  Value tripsOf(Value bound) {
    return scalars.clamp(tile::FreezeOp::create(builder, bound).getResult(), 0, INT64_MAX / 4);
  }

  Parts partsOf(tile::ParallelOp item, scf::ForOp own) {
    Parts found{tripsOf(own.getUpperBound())};
    found.count = countOf(found.trips);
    Value position = scalars.get(0);
    for (auto [index, count] : llvm::zip(item.getIndices(), item.getCounts()))
      position = scalars.add(scalars.mul(position, count), index);
    Value first = scalars.mul(scalars.clamp(position, 0, tile::maxExtent), parts);
    AxisGroups groups(item);
    for (auto [fold, tensor, result] : llvm::zip(foldsOfCopy(item), scratch, own.getResults()))
      found.results.push_back({fold, tensor ? slotsOf(tensor, first, found.count,
                                                      clippedEnds(tensor, result, groups, item))
                                            : nullptr});
    return found;
  }

  /// The join starts as a copy of the block, in which a rate's factor is another value.
  SmallVector<Fold> foldsOfCopy(tile::ParallelOp item) {
    return item == block ? folds : cantFail(foldsOf(mainLoopOf(item), item));
  }

  /// What loads give past that extent now reaches a store.
  void needZerosPast(Value extent, tile::ParallelOp item) {
    auto unused = item->getAttrOfType<ArrayAttr>(unusedRowsAttribute);
    auto isStillUnused = [&](Attribute entry) {
      ArrayRef<int64_t> pair = cast<DenseI64ArrayAttr>(entry);
      return !isEqualConstantIntOrValue(
          declaredExtentsOf(kernel.getBody()->getArgument(pair[0]))[pair[1]], extent);
    };
    if (unused)
      item->setAttr(unusedRowsAttribute,
                    builder.getArrayAttr(llvm::filter_to_vector(unused, isStillUnused)));
  }

  /// What lies past the end of the result needn't be kept, unless that end may cut a vector.
  SmallVector<Value> clippedEnds(Value tensor, Value result, const AxisGroups &groups,
                                 tile::ParallelOp item) {
    SmallVector<Value> ends(declaredExtentsOf(tensor));
    std::vector<runtime::TensorClass> tensors = tensorClassesOf(kernel);
    constexpr int64_t perVector = 4;
    size_t place = 0;
    for (int64_t axis : llvm::seq<int64_t>(tile::shapeOf(result.getType()).size())) {
      std::optional<AxisGroups::Group> group = groups.groupOf(result, axis);
      place += group.has_value();
      std::optional<AxisGroups::Clip> clip = group ? groups.clipOf(*group, item) : std::nullopt;
      auto isWhole = [&](Value edge) { return isMultipleOf(edge, perVector, tensors); };
      if (clip && (place + 1 < ends.size() || (isWhole(clip->extent) && isWhole(clip->offset))))
        ends[place] = scalars.sub(clip->extent, clip->offset);
      else if (clip)
        needZerosPast(clip->extent, item);
    }
    return ends;
  }

  Value slotsOf(Value tensor, Value first, Value count, SmallVector<Value> ends) {
    SmallVector<Value> starts(ends.size(), scalars.get(0));
    starts.front() = first;
    ends.front() = scalars.add(first, count);
    return tile::SubviewOp::create(builder, tensor, starts, ends,
                                   llvm::to_vector(llvm::seq<int64_t>(ends.size())));
  }

  /// Puts the ops from `first` on under a branch.
  scf::IfOp runOnlyIf(Value condition, Operation *first, bool withElse) {
    builder.setInsertionPoint(first);
    auto branch = scf::IfOp::create(builder, condition, withElse);
    Block &body = *first->getBlock();
    branch.thenBlock()->getOperations().splice(branch.thenBlock()->begin(), body.getOperations(),
                                               first->getIterator(), std::prev(body.end()));
    return branch;
  }

  void buildJoin(tile::ParallelOp join, scf::ForOp own) {
    builder.setInsertionPoint(own);
    Parts found = partsOf(join, own);
    if (hasOwnCount)
      runOnlyIf(scalars.less(1, found.count), own, /*withElse=*/false);
    builder.setInsertionPoint(join);
    join.getCountsMutable()[0].set(scalars.select(scalars.less(1, parts), join.getCounts()[0], 0));
    join->setDiscardableAttrs({builder.getNamedAttr(joinAttribute, builder.getUnitAttr())});
    if (Attribute rounds = block->getAttr(sched::roundsAttribute))
      join->setAttr(sched::roundsAttribute, rounds);
    join.setScheduleAttr(builder.getDictionaryAttr(
        builder.getNamedAttr(knobs.loadAhead.name, builder.getBoolAttr(false))));
    join.removePinLocationsAttr();

    // How many parts fit the registers is known only once the tiles are cut.
    auto build = [&](tile::ParallelOp copy, scf::ForOp replaced, const Parts &each, int64_t batch) {
      joinParts(replaced, each.results, each.count, batch);
      eraseDeadOps(copy);
      sliceItems(copy, tuned.joinedElements * batch);
    };
    IRMapping mapping;
    auto trial = cast<tile::ParallelOp>(builder.clone(*join, mapping));
    Parts inTrial{{}, mapping.lookupOrDefault(found.count)};
    for (PartialResult result : found.results) {
      for (Value *value : {&result.view, &result.fold.rateFactor})
        *value = mapping.lookupOrDefault(*value);
      inTrial.results.push_back(result);
    }
    build(trial, cast<scf::ForOp>(mapping.lookup(own.getOperation())), inTrial, 1);
    int64_t batch = tuned.partsInFlight * tuned.joinedElements * 4 / largestTileIn(trial);
    trial.erase();
    build(join, own, found, std::clamp<int64_t>(batch, 1, tuned.partsInFlight));
  }

  /// Where items differ in their counts of parts, the device counts those in an inner range.
  Value addPartIndex() {
    Type integer = builder.getI64Type();
    if (!hasOwnCount) {
      block->insertOperands(0, parts);
      return block.getBody()->insertArgument(0U, integer, block.getLoc());
    }
    IRMapping mapping;
    SmallVector<Operation *> body(llvm::make_pointer_range(block.getBody()->without_terminator()));
    Block counting;
    builder.setInsertionPointToStart(&counting);
    Slice(loop.getUpperBound()).clone(*block.getBody(), builder, mapping);
    auto inner = tile::ParallelOp::create(
        builder, countOf(tripsOf(mapping.lookupOrDefault(loop.getUpperBound()))));
    for (Operation *op : body)
      op->moveBefore(inner.getBody()->getTerminator());
    block.getBody()->getOperations().splice(block.getBody()->begin(), counting.getOperations());
    return inner.getIndices().front();
  }

  /// A part may see nothing but -inf in a row, though the whole loop never would at first.
  void guardReference(unsigned reference) {
    if (std::optional<double> start = uniformFloatOf(loop.getInitArgs()[reference]);
        start && std::isfinite(*start))
      return;
    Value next = loop.getYieldedValues()[reference];
    Slice sums, update(next);
    for (auto [fold, value] : llvm::zip(folds, loop.getYieldedValues()))
      if (fold.kind == Rescaled)
        sums.add(value);
    auto isGuard = [&](Operation *op) { return guardedBy(op) == next; };
    builder.setInsertionPointAfterValue(next);
    next.replaceUsesWithIf(finite(builder, next), [&](OpOperand &use) {
      Operation *user = use.getOwner();
      return sums.contains(user) && !update.contains(user) && !isGuard(user) &&
             llvm::none_of(user->getUsers(), isGuard);
    });
  }

  void startAt(scf::ForOp each, Value start) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(each.getBody());
    auto trip = arith::AddIOp::create(builder, each.getInductionVar(), start);
    each.getInductionVar().replaceAllUsesExcept(trip, trip);
  }

  /// Leaves the loop one of `count` shares of its iterations. The first ones have one more.
  void share(scf::ForOp each, Value part, Value count) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(each);
    Value trips = tripsOf(each.getUpperBound());
    Value start = scalars.add(scalars.mul(part, scalars.div(trips, count)),
                              scalars.min(part, scalars.mod(trips, count)));
    // The limit changes no value, but shows that one register holds it.
    startAt(each, scalars.min(start, trips));
    each.setUpperBound(ceilDiv(scalars.sub(trips, part), count));
  }

  void buildPart() {
    builder.setInsertionPoint(loop);
    Parts found = partsOf(block, loop);
    Value part = addPartIndex();
    for (auto [position, fold] : llvm::enumerate(folds))
      if (fold.kind == Reference)
        guardReference(position);

    builder.setInsertionPoint(loop);
    for (auto [init, fold] : llvm::zip(loop.getInitArgsMutable(), folds))
      if ((fold.kind == Sum || fold.kind == Rescaled) && uniformFloatOf(init.get()) != 0) {
        Type type = init.get().getType();
        Value isFirst = scalars.equal(part, 0);
        if (auto tile = dyn_cast<RankedTensorType>(type))
          isFirst = tile::BroadcastOp::create(builder, tile.clone(builder.getI1Type()), isFirst);
        init.set(arith::SelectOp::create(builder, isFirst, init.get(), uniform(builder, type, 0)));
      }
    if (hasOwnCount) {
      Value start = scalars.mul(part, tripsPerPart);
      startAt(loop, start);
      loop.setUpperBound(scalars.min(scalars.sub(found.trips, start), tripsPerPart));
    } else if (mostInnerTrips && hasSpilled) {
      share(inner, part, parts);
    } else if (mostInnerTrips) {
      for (auto [each, count] : {std::pair(loop, scalars.select(sharesInner, 1, parts)),
                                 std::pair(inner, scalars.select(sharesInner, parts, 1))})
        share(each, scalars.min(part, scalars.sub(count, 1)), count);
    } else {
      share(loop, part, parts);
    }
    Value isWhole = scalars.equal(found.count, 1);

    scf::IfOp branch = runOnlyIf(isWhole, loop->getNextNode(), /*withElse=*/true);
    builder.setInsertionPointToStart(branch.elseBlock());
    for (auto [result, partial] : llvm::zip(loop.getResults(), found.results))
      if (partial.view)
        storePart(builder, result, partial.view, part);
  }

  tile::KernelOp kernel;
  tile::ParallelOp block;
  const Knobs &knobs;
  const Heuristics &tuned;
  const Card &card;
  bool hasSpilled;
  ImplicitLocOpBuilder builder;
  ScalarBuilder scalars;

  scf::ForOp loop, inner;
  SmallVector<Fold> folds;
  bool hasOwnCount = false; ///< Whether parts have one length, so that short items have few.

  // Known to the host.
  Value mostTrips;                   ///< Null if the sizes don't limit them.
  Value mostInnerTrips, sharesInner; ///< Null unless the inner loop may be shared instead.
  Value items, parts, tripsPerPart;
  SmallVector<Value> scratch; ///< One for each of the loop's results; null if that isn't kept.
};

} // namespace

LogicalResult splitReductions(tile::KernelOp kernel, const PassContext &context) {
  for (tile::ParallelOp block : llvm::to_vector(kernel.getOps<tile::ParallelOp>())) {
    FailureOr<Knobs> knobs = knobsOf(block);
    if (failed(knobs))
      return failure();
    Knob knob = knobs->splitEvery.pin ? knobs->splitEvery : knobs->split;
    if (!knobs->splitEvery.pin && !knob.isPinnedOn())
      continue;
    if (knobs->splitEvery.pin && knobs->split.isPinnedOn() &&
        failed(reportMissed(knobs->split, block.getLoc(), "'split_every' counts the parts")))
      return failure();
    Splitter splitter(block, *knobs, context);
    if (std::string obstacle = splitter.plan(); obstacle.empty())
      splitter.split();
    else if (failed(reportMissed(knob, block.getLoc(), obstacle)))
      return failure();
  }
  return success();
}

} // namespace raddle
