#include "compiler/gradient/interchange.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/inversion.h"
#include "compiler/gradient/support.h"
#include "compiler/gradient/tensors.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum Role::Kind;

/// An index as the body uses it, from `low` up to but without `high`.
struct Range {
  Value index, count;
  LinearForm low, high;
};

/// A loop's index that the address only adds to a start stands for that sum.
Range rangeOf(const Index &index, ArrayRef<Value> address) {
  for (Operation *user : index.value.getUsers()) {
    auto sum = dyn_cast<arith::AddIOp>(user);
    if (!sum || index.isParallel())
      continue;
    Value start = sum.getLhs() == index.value ? sum.getRhs() : sum.getLhs();
    LinearForm high = formOf(index.count);
    auto uses = [&](Value source, ValueRange barriers) {
      return llvm::any_of(address, [&](Value each) { return dependsOn(each, source, barriers); });
    };
    if (!index.owner()->isAncestor(start.getParentBlock()->getParentOp()) && uses(sum, {}) &&
        !uses(index.value, sum.getResult()) && high.add(formOf(start), 1))
      return {sum, index.count, formOf(start), high};
  }
  return {index.value, index.count, {}, formOf(index.count)};
}

SmallVector<Range, 0> rangesAround(tile::StoreOp store) {
  return llvm::map_to_vector<0>(indicesAround(store), [&](const Index &index) {
    return rangeOf(index, Address::of(store).values());
  });
}

/// The count of the groups, if the kernel requires that they are all full.
Value fullGroupsOf(Value count, Value size) {
  auto quotient = size.getDefiningOp<tile::DivOp>();
  bool divides = quotient && quotient.getLhs() == count && Ranges().least(quotient.getRhs()) >= 0 &&
                 llvm::any_of(count.getUsers(), [&](Operation *user) {
                   return isa<tile::ModOp>(user) &&
                          llvm::equal(user->getOperands(), quotient->getOperands()) &&
                          isRequiredZero(user->getResult(0));
                 });
  return divides ? quotient.getRhs() : nullptr;
}

/// `value · factor` for a scalar that no loop changes, under permutations. Those wait for the sum.
struct Term {
  Value value;
  SmallVector<Operation *> deferred; ///< From the outermost.

  explicit Term(Value added) : value(added) {
    for (Operation *op = value.getDefiningOp(); op; op = value.getDefiningOp()) {
      Value factor = isa<arith::MulFOp>(op) ? op->getOperand(1) : nullptr;
      if (!isa<tile::PermuteOp, tile::ReshapeOp>(op) && !(factor && isUniformInLaunch(factor)))
        break;
      deferred.push_back(op);
      value = op->getOperand(0);
    }
  }

  static bool isUniformInLaunch(Value factor) {
    Value scalar = repeatedScalarOf(factor);
    auto varies = [&](const Index &index) { return dependsOn(scalar, index.value); };
    return uniformFloatOf(factor) ||
           (scalar && llvm::none_of(indicesAround(factor.getDefiningOp()), varies));
  }
};

class Interchanger {
public:
  explicit Interchanger(ArrayRef<tile::StoreOp> owners)
      : owners(owners), first(owners.front()), block(blockOf(first)), body(*first->getBlock()),
        builder(TileBuilder::before(block)), roles(rolesOf(first)), ranges(rangesAround(first)) {}

  tile::ParallelOp run() {
    for (auto [range, role] : llvm::zip(ranges, roles))
      if (role.kind != Kept)
        unknown.push_back(range.index);
    findGuards();
    if (!buildWorkItems()) {
      if (nest)
        nest.erase();
      return nullptr;
    }
    copyItemScalars();
    SmallVector<Term> terms;
    SmallVector<Address> addresses;
    SmallVector<Value> sums;
    for (tile::StoreOp owner : owners) {
      terms.emplace_back(owner.getValue());
      addresses.push_back(*Address::of(owner).changed([&](Value each) { return copy(each); }));
      sums.push_back(builder.zeros(shapeOf(terms.back().value)));
      for (Operation *op : terms.back().deferred)
        if (isa<arith::MulFOp>(op))
          copy(op->getOperand(1));
    }
    sums = buildLoops(terms, sums);
    for (auto [owner, term, address, sum] : llvm::zip(owners, terms, addresses, sums)) {
      mapping.map(term.value, sum);
      for (Operation *op : llvm::reverse(term.deferred))
        builder.clone(*op, mapping);
      tile::StoreOp store = owner;
      address.store(builder, mapping.lookup(store.getValue()), store.getAdd())
          ->setDiscardableAttrs(store->getDiscardableAttrDictionary());
    }
    return nest;
  }

private:
  /// Holds where `slack >= 0`, or where `test` is `expected`.
  struct Constraint {
    LinearForm slack;
    Value test;
    bool expected = true;
    bool isOptional = false; ///< Whether an iteration that breaks it would only add zeros.
  };

  void findGuards() {
    for (Region *side = body.getParent(); side != &block.getRegion();
         side = side->getParentRegion())
      if (auto branch = dyn_cast<scf::IfOp>(side->getParentOp()))
        constraints.push_back({{}, branch.getCondition(), side == &branch.getThenRegion()});
    SmallVector<Value> added;
    for (Operation *op : collect<Operation *>(block))
      if (isWrite(op))
        added.push_back(op->getOperand(0));
    if (unknown.empty())
      return;
    for (const HalfPlane &plane : commonSupportOf(added))
      constraints.push_back({.slack = inTermsOfRanges(plane.widest()), .isOptional = true});
  }

  /// With each range's own index in place of its loop's.
  LinearForm inTermsOfRanges(LinearForm form) {
    for (auto [index, range] : llvm::zip(indicesAround(first), ranges))
      if (int64_t factor = range.index != index.value ? form.take(index.value) : 0) {
        form.terms[range.index] = factor;
        (void)form.add(range.low, -factor);
      }
    return form;
  }

  SmallVector<Value> barriers() const {
    SmallVector<Value> values = llvm::map_to_vector(ranges, std::mem_fn(&Range::index));
    for (const Role &role : roles)
      if (role.quotient)
        values.push_back(role.quotient);
    return values;
  }

  bool dependsOnAny(Value value, ArrayRef<Value> indices) const {
    return llvm::any_of(indices, [&](Value index) { return dependsOn(value, index, barriers()); });
  }

  bool dependsOnAny(const LinearForm &form, ArrayRef<Value> indices) const {
    return llvm::any_of(form.terms.keys(), [&](Value term) { return dependsOnAny(term, indices); });
  }

  Value copy(Value value) {
    if (mapping.contains(value) || !block.getRegion().isAncestor(value.getParentRegion()))
      return mapping.lookupOrDefault(value);
    for (auto [index, range] : llvm::zip(indicesAround(first), ranges))
      if (value == index.value) {
        mapping.map(value, builder.scalars().sub(mapping.lookup(range.index), build(range.low)));
        return mapping.lookup(value);
      }
    Operation *op = value.getDefiningOp();
    copyOperands(op);
    builder.clone(*op, mapping);
    return mapping.lookup(value);
  }

  void copyOperands(Operation *op) {
    llvm::SetVector<Value> used(llvm::from_range, op->getOperands());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    for (Value operand : used)
      copy(operand);
  }

  template <typename Job>
  auto withInverter(Job job) {
    return job(Inverter{builder, [&](Value value) { return copy(value); },
                        [&](Value value) { return dependsOnAny(value, unknown); }});
  }

  Value build(const LinearForm &form) {
    return withInverter([&](const Inverter &inverter) { return inverter.build(form); });
  }

  void require(const LinearForm &greater, const LinearForm &lesser, int64_t gap = 0) {
    LinearForm slack = greater;
    slack.constant -= gap;
    isExact &= slack.add(lesser, -1);
    constraints.push_back({slack});
  }

  /// Makes a level of the ranges that wait for one.
  void openLevel() {
    if (waiting.empty() && nest)
      return;
    SmallVector<Value> counts = llvm::map_to_vector(waiting, std::mem_fn(&Waiting::count));
    auto level = tile::ParallelOp::create(
        builder, counts.empty() ? SmallVector{builder.scalars().get(1)} : counts);
    nest = nest ? nest : level;
    builder.setInsertionPoint(level.getBody()->getTerminator());
    for (auto [each, index] : llvm::zip(std::exchange(waiting, {}), level.getIndices()))
      mapping.map(each.index, each.low ? builder.scalars().add(index, each.low) : index);
  }

  /// Opens a level if that is what it takes to compute the form.
  void prepareFor(const LinearForm &form) {
    for (const Range &range : ranges)
      if (llvm::is_contained(unknown, range.index) && dependsOnAny(form, range.index))
        prepareFor(range.high);
    SmallVector<Value> pending = llvm::map_to_vector(waiting, std::mem_fn(&Waiting::index));
    auto needsDevice = [&](auto &self, Value value) -> bool {
      Operation *op = value.getDefiningOp();
      if (!block.getRegion().isAncestor(value.getParentRegion()) ||
          llvm::is_contained(unknown, value))
        return false;
      return !op || op->getNumRegions() > 0 || !isPure(op) ||
             llvm::any_of(op->getOperands(), [&](Value each) { return self(self, each); });
    };
    if (dependsOnAny(form, pending) || (!nest && llvm::any_of(form.terms.keys(), [&](Value each) {
          return needsDevice(needsDevice, each);
        })))
      openLevel();
  }

  /// How many tiles of the first owner's tensor there are along the index, or null.
  Value tilesAlong(Value index) {
    Address address = Address::of(first);
    for (auto [axis, extent] : llvm::zip(address.axes, declaredExtentsOf(address.tensor))) {
      LinearForm offset = inTermsOfRanges(formOf(axis.offset));
      int64_t length = std::max<int64_t>(axis.length, 1);
      if (!axis.start && offset.take(index) == length && distanceBetween(offset, {}) == 0)
        return builder.scalars().ceilDiv(extent, length);
    }
    return nullptr;
  }

  bool addWorkRange(const Range &range) {
    prepareFor(range.low);
    prepareFor(range.high);
    if (!dependsOnAny(range.low, unknown) && !dependsOnAny(range.high, unknown)) {
      Value low = distanceBetween(range.low, {}) == 0 ? Value() : build(range.low);
      waiting.push_back({range.index, copy(range.count), low});
      return true;
    }
    auto endOf = [&](Value value) {
      const Range *found = std::ranges::find(ranges, value, &Range::index);
      return found == ranges.end() ? std::nullopt : std::optional(found->high);
    };
    Value limit =
        withInverter([&](const Inverter &inverter) { return inverter.limitOf(range.high, endOf); });
    if (!limit || !isAtLeast(range.low, {}))
      return false;
    // An item for every tile stores zeros too, so that nothing need fill the tensor first.
    Value tiles = tilesAlong(range.index);
    waiting.push_back({range.index, tiles ? builder.scalars().max(limit, tiles) : limit});
    LinearForm index;
    index.terms[range.index] = 1;
    if (distanceBetween(range.low, {}) != 0)
      require(index, range.low);
    require(range.high, index, 1);
    return true;
  }

  bool buildWorkItems() {
    for (auto [range, role] : llvm::zip(ranges, roles)) {
      if (role.kind == Kept && !addWorkRange(range))
        return false;
      if (role.kind != Grouped)
        continue;
      Value size = role.quotient.getDefiningOp()->getOperand(1),
            groups = fullGroupsOf(range.count, size);
      if (!groups) {
        LinearForm index;
        index.terms[range.index] = 1;
        require(range.high, index, 1);
        ScalarBuilder scalars = builder.scalars();
        groups = scalars.add(scalars.div(scalars.sub(range.count, 1), size), 1);
      }
      waiting.push_back({role.quotient, groups});
    }
    openLevel();
    return isExact;
  }

  /// Before the loops, since no later pass moves a search for a group's rows out of them.
  void copyItemScalars() {
    for (Operation *op : collect<Operation *>(block))
      if (isa<tile::ParallelOp>(op->getParentOp()) && op->getNumRegions() > 0)
        for (Value result : op->getResults())
          if (result.getType().isInteger() && !containsOp(op, isWrite) &&
              !dependsOnAny(result, unknown))
            copy(result);
  }

  /// Takes the constraints that only `index` is unknown in, and that give it an interval.
  Interval solveFor(Value index) {
    ArrayRef<Value> later = ArrayRef(unknown).drop_front();
    Interval interval;
    llvm::erase_if(constraints, [&](const Constraint &constraint) {
      std::optional<Interval> own;
      if (constraint.test && !dependsOnAny(constraint.test, unknown))
        own = {.holds = testOf(constraint)};
      else if (!constraint.test && !dependsOnAny(constraint.slack, later) &&
               !(constraint.isOptional && !dependsOnAny(constraint.slack, unknown)))
        own = withInverter(
            [&](const Inverter &inverter) { return inverter.solve(constraint.slack, index); });
      if (own)
        interval = interval.intersection(builder, *own);
      return own.has_value();
    });
    return interval;
  }

  Value testOf(const Constraint &constraint) {
    if (!constraint.test)
      return builder.scalars().less(-1, build(constraint.slack));
    return constraint.expected ? copy(constraint.test) : builder.negate(copy(constraint.test));
  }

  SmallVector<Value> buildLoops(ArrayRef<Term> terms, ValueRange sums) {
    if (unknown.empty())
      return buildBody(terms, sums);
    size_t position = std::ranges::find(ranges, unknown.front(), &Range::index) - ranges.begin();
    const Range &range = ranges[position];
    ScalarBuilder scalars = builder.scalars();
    Interval interval;
    if (Value quotient = roles[position].quotient) {
      Value size = quotient.getDefiningOp()->getOperand(1);
      interval.low = scalars.mul(copy(quotient), size);
      interval.high = scalars.add(size, interval.low);
    } else {
      interval.low = build(range.low);
      interval.high = build(range.high);
    }
    interval = interval.intersection(builder, solveFor(range.index));
    Value low = builder.createOrFold<tile::FreezeOp>(interval.low);
    Value count = scalars.sub(interval.high, interval.low);
    LoopBuilder loop(builder, interval.holds ? scalars.select(interval.holds, count, 0) : count);
    mapping.map(range.index, scalars.add(loop.index(), low));
    unknown.erase(unknown.begin());
    return loop.finish(buildLoops(terms, loop.carry(sums)));
  }

  SmallVector<Value> buildBody(ArrayRef<Term> terms, ValueRange sums) {
    Value runs;
    for (const Constraint &constraint : constraints)
      runs = constraint.isOptional ? runs : builder.both(runs, testOf(constraint));
    std::optional<BranchBuilder> branch;
    if (runs)
      branch.emplace(builder, runs);
    for (Operation &op : body.without_terminator())
      if (!llvm::is_contained(owners, &op) &&
          llvm::none_of(op.getResults(), [&](Value each) { return mapping.contains(each); })) {
        copyOperands(&op);
        builder.clone(op, mapping);
      }
    SmallVector<Value> next;
    for (auto [term, sum] : llvm::zip(terms, sums)) {
      Value own = copy(term.value);
      next.push_back(uniformFloatOf(sum) == 0 ? own : builder.add(sum, own));
    }
    if (!branch)
      return next;
    SmallVector<Value> unchanged(sums);
    branch->enter(1);
    for (auto [kept, own] : llvm::zip(unchanged, next))
      kept = builder.cast(kept, getElementTypeOrSelf(own));
    return branch->finish(next, unchanged);
  }

  /// A range of the next level, whose index is added to `low`, if that is given.
  struct Waiting {
    Value index, count, low;
  };

  ArrayRef<tile::StoreOp> owners;
  tile::StoreOp first;
  tile::ParallelOp block;
  Block &body;
  TileBuilder builder;
  SmallVector<Role> roles;
  SmallVector<Range, 0> ranges;

  tile::ParallelOp nest;
  IRMapping mapping;
  SmallVector<Waiting> waiting;
  SmallVector<Value> unknown; ///< The indices of the loops that aren't built yet.
  SmallVector<Constraint> constraints;
  bool isExact = true;
};

} // namespace

SmallVector<Role> rolesOf(tile::StoreOp store) {
  SmallVector<Range, 0> ranges = rangesAround(store);
  SmallVector<Value> indices = llvm::map_to_vector(ranges, std::mem_fn(&Range::index));
  SmallVector<Value> address = Address::of(store).values();
  auto uses = [&](Value index, Value barrier = nullptr) {
    SmallVector<Value> barriers = indices;
    barriers.push_back(barrier);
    return llvm::any_of(address, [&](Value value) { return dependsOn(value, index, barriers); });
  };
  return llvm::map_to_vector(ranges, [&](const Range &range) -> Role {
    if (!uses(range.index))
      return {Summed};
    for (Operation *user : range.index.getUsers())
      if (auto quotient = dyn_cast<tile::DivOp>(user);
          quotient && isa<BlockArgument>(range.index) && isOnHost(quotient.getRhs()) &&
          isOnHost(range.count) && !uses(range.index, quotient) &&
          (fullGroupsOf(range.count, quotient.getRhs()) || Ranges().least(quotient.getRhs()) > 0))
        return {Grouped, quotient};
    return {Kept};
  });
}

tile::ParallelOp interchange(ArrayRef<tile::StoreOp> owners) { return Interchanger(owners).run(); }

} // namespace raddle::gradient
