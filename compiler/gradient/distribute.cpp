// Gives a block of its own to each group of adds that would otherwise be made many times to each
// element, and interchanges its loops. A block before those stores what they need from the outer
// levels. Adds that share a product with a group go along, atomically, unless the order must be
// fixed; so does a loop's sum, which a last block then takes up.
//
//                                                parallel i { delta[i] = …; shares[i] = 0 }
//     parallel i {                               parallel j {
//       delta = …                                  for i { ds = …(delta[i]); sum += dot(ds.T, q)
//       for j { ds = …(delta)              →               shares[i] += dot(ds, k) }
//         dk[j] += dot(ds.T, q)                    dk[j] += sum }
//         sum += dot(ds, k) }                    parallel i { dq[i] += shares[i] }
//       dq[i] += sum }
#include "compiler/analysis/queries.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/cuts.h"
#include "compiler/gradient/interchange.h"
#include "compiler/gradient/tensors.h"
#include "compiler/gradient/tidy.h"
#include "compiler/gradient/transposition.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Adds that stand side by side, and whose addresses use the same indices.
struct Group {
  SmallVector<Role> roles;
  SmallVector<tile::StoreOp> owners;
  SmallVector<Operation *> riders;
  SmallVector<OpResult> sums; ///< Of the loop, which ride along too.
  SmallVector<Value> cut;

  Block *body() const { return tile::StoreOp(owners.front())->getBlock(); }
};

/// The loop around an op, or else its work item.
Operation *levelOf(Operation *op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return loop ? loop.getOperation() : op->getParentOfType<tile::ParallelOp>();
}

/// The dots within `level` that an op needs.
DenseSet<Operation *> productsOf(Operation *op, Operation *level) {
  DenseSet<Operation *> products;
  for (Slice slice(op); Operation *each : slice.ops())
    if (isa<tile::DotOp, tile::DotScaledOp>(each) && level->isAncestor(each))
      products.insert(each);
  return products;
}

/// The operand of the `+` by which a loop's sum takes in a term, or null.
OpOperand *termOf(scf::ForOp loop, unsigned position) {
  auto sum = loop.getYieldedValues()[position].getDefiningOp<arith::AddFOp>();
  Value variable = loop.getRegionIterArg(position);
  return sum && sum.getLhs() == variable && variable.hasOneUse() &&
                 uniformFloatOf(loop.getInitArgs()[position]) == 0
             ? &sum.getRhsMutable()
             : nullptr;
}

/// The same, past the branches that give zeros on their other side.
OpOperand *innermostTermOf(OpOperand *term) {
  auto branch = term->get().getDefiningOp<scf::IfOp>();
  for (unsigned side = 0; branch && side < 2; ++side) {
    auto yieldOf = [&](unsigned number) {
      return &branch->getRegion(number).front().getTerminator()->getOpOperand(
          cast<OpResult>(term->get()).getResultNumber());
    };
    if (uniformFloatOf(yieldOf(1 - side)->get()) == 0)
      return innermostTermOf(yieldOf(side));
  }
  return term;
}

class Distributor {
public:
  Distributor(tile::ParallelOp block, bool isDeterministic)
      : block(block), isDeterministic(isDeterministic), cuts(block),
        adds(llvm::filter_to_vector(collect<Operation *>(block), isWrite)) {}

  SmallVector<Oversized> run() {
    SmallVector<tile::ParallelOp> nests;
    for (Group &group : findGroups()) {
      llvm::erase_if(group.owners, [&](tile::StoreOp owner) { return taken.contains(owner); });
      if (group.owners.empty() || !isWorthIt(group))
        continue;
      if (!isDeterministic)
        findRiders(group);
      if (tile::ParallelOp nest = extract(group))
        nests.push_back(nest);
    }
    if (nests.empty())
      return {};
    buildFirst(nests.front());
    buildLast();
    SmallVector<Oversized> oversized;
    for (Value value : stored)
      if (const Cut &cut = cuts.of(value); cut.oversizedAxis)
        oversized.push_back({cut.place.address.tensor, *cut.oversizedAxis});
    return oversized;
  }

private:
  /// The largest first.
  SmallVector<Group, 0> findGroups() {
    SmallVector<Group, 0> groups;
    for (auto store : collect<tile::StoreOp>(block)) {
      SmallVector<Role> roles = rolesOf(store);
      Group *group = llvm::find_if(groups, [&](const Group &each) {
        return each.roles == roles && each.body() == store->getBlock();
      });
      (group == groups.end() ? groups.emplace_back(roles) : *group).owners.push_back(store);
    }
    std::ranges::stable_sort(groups, std::greater(),
                             [](const Group &group) { return group.owners.size(); });
    return groups;
  }

  /// Atomics cost little beside a block of its own, unless they follow every product.
  bool isWorthIt(const Group &group) const {
    if (llvm::all_of(group.roles, [](const Role &role) { return role.kind == Role::Kind::Kept; }))
      return false;
    Operation *level = levelOf(group.owners.front());
    return isDeterministic ||
           (llvm::any_of(group.owners,
                         [&](auto owner) { return !productsOf(owner, level).empty(); }) &&
            !containsOp(level, [&](Operation *op) { return isWrite(op) && levelOf(op) != level; }));
  }

  void findRiders(Group &group) {
    Operation *level = levelOf(group.owners.front());
    DenseSet<Operation *> products;
    for (tile::StoreOp owner : group.owners)
      products.insert_range(productsOf(owner, level));
    auto canRide = [&](Operation *place, Operation *source) {
      return source && group.body()->findAncestorOpInBlock(*place) &&
             llvm::any_of(productsOf(source, level),
                          [&](auto *op) { return products.contains(op); });
    };
    for (Operation *add : adds)
      if (!taken.contains(add) && !llvm::is_contained(group.owners, add) && canRide(add, add))
        group.riders.push_back(add);
    if (auto loop = dyn_cast<scf::ForOp>(level))
      for (OpResult sum : loop.getResults())
        if (OpOperand *term = termOf(loop, sum.getResultNumber());
            term && !spilled.contains(sum) &&
            canRide(innermostTermOf(term)->getOwner(),
                    innermostTermOf(term)->get().getDefiningOp()) &&
            cuts.beside(sum))
          group.sums.push_back(sum);
  }

  bool needsSpilledSum(Operation *op) const {
    Slice needed(op);
    return llvm::any_of(spilled, [&](Value sum) { return needed.contains(sum); });
  }

  /// Rounds take one run of blocks, with one way to cut it.
  bool suitsRounds(ArrayRef<Value> cut) {
    return llvm::all_of(cut, [&](Value value) {
      if (!cuts.of(value).oversizedAxis)
        return true;
      repeated = repeated ? repeated : value.getParentBlock();
      return repeated == value.getParentBlock();
    });
  }

  /// A copy of the block with just these of its adds.
  tile::ParallelOp copyWith(function_ref<bool(Operation *)> isKept, IRMapping &mapping,
                            Operation *next) {
    auto copy = cast<tile::ParallelOp>(OpBuilder(next).clone(*block, mapping));
    for (Operation *add : adds)
      if (!isKept(add))
        mapping.lookup(add)->erase();
    return copy;
  }

  tile::ParallelOp extract(Group &group) {
    SmallVector<Operation *> leaving(group.riders), needs;
    llvm::append_range(leaving, group.owners);
    needs = leaving;
    for (OpResult sum : group.sums)
      needs.push_back(
          termOf(cast<scf::ForOp>(sum.getOwner()), sum.getResultNumber())->get().getDefiningOp());
    std::optional<SmallVector<Value>> cut = cuts.planFor(needs, levelOf(group.owners.front()));
    if (!cut || llvm::any_of(needs, [&](Operation *op) { return needsSpilledSum(op); }) ||
        !suitsRounds(*cut))
      return nullptr;

    IRMapping mapping;
    tile::ParallelOp draft =
        copyWith([&](Operation *add) { return llvm::is_contained(leaving, add); }, mapping, block);
    for (OpResult sum : group.sums) {
      OpOperand *term = innermostTermOf(
          termOf(mapping.lookup(sum).getDefiningOp<scf::ForOp>(), sum.getResultNumber()));
      TileBuilder builder = TileBuilder::before(term->getOwner());
      cuts.of(sum).place.mapped(mapping).store(builder, term->get(), /*adds=*/true);
    }
    for (Value value : *cut) {
      TileBuilder builder = TileBuilder::after(mapping.lookup(value));
      mapping.lookup(value).replaceAllUsesWith(cuts.of(value).place.mapped(mapping).load(builder));
    }
    SmallVector<tile::StoreOp> owners = llvm::map_to_vector(group.owners, [&](tile::StoreOp owner) {
      return cast<tile::StoreOp>(mapping.lookup(owner.getOperation()));
    });
    llvm::for_each(owners, transposeFor);
    foldAndPrune(draft);
    tile::ParallelOp nest = interchange(owners);
    draft.erase();
    if (nest) {
      taken.insert_range(leaving);
      stored.insert_range(*cut);
      spilled.insert_range(group.sums);
    }
    return nest;
  }

  bool isInRounds(Operation *op) const { return repeated && repeated->findAncestorOpInBlock(*op); }

  /// What is cut, and the adds that need no more than that.
  void buildFirst(Operation *next) {
    auto isOversized = [&](Value value) { return cuts.of(value).oversizedAxis.has_value(); };
    auto build = [&](bool inRounds) {
      IRMapping mapping;
      auto isKept = [&](Operation *add) {
        return !taken.contains(add) && !needsSpilledSum(add) &&
               (inRounds ? isInRounds(add) : !isInRounds(add));
      };
      tile::ParallelOp first = copyWith(isKept, mapping, next);
      SmallVector<tile::StoreOp> stores;
      for (Value value : llvm::concat<const Value>(stored, spilled)) {
        if (isOversized(value) != inRounds)
          continue;
        TileBuilder builder = TileBuilder::after(mapping.lookup(value));
        Value own = spilled.contains(value) ? builder.zeros(shapeOf(value)) : mapping.lookup(value);
        stores.push_back(
            cast<tile::StoreOp>(cuts.of(value).place.mapped(mapping).store(builder, own)));
      }
      foldAndPrune(first);
      // Each tile of what is oversized gets a work item, even if the source loops over them.
      if (inRounds && !stores.empty() && isa<scf::ForOp>(repeated->getParentOp()) &&
          cast<scf::ForOp>(stores.front()->getParentOp()).getNumResults() == 0 &&
          interchange(stores))
        first.erase();
    };
    build(/*inRounds=*/false);
    build(/*inRounds=*/true);
  }

  /// The block itself keeps the adds that need a sum which rode along.
  void buildLast() {
    for (Operation *add : adds)
      if (taken.contains(add) || !needsSpilledSum(add))
        add->erase();
    for (Value sum : spilled) {
      TileBuilder builder = TileBuilder::after(sum);
      sum.replaceAllUsesWith(cuts.of(sum).place.load(builder));
    }
  }

  tile::ParallelOp block;
  bool isDeterministic;
  Cuts cuts;
  SmallVector<Operation *> adds;
  DenseSet<Operation *> taken;
  llvm::SetVector<Value> stored, spilled;
  Block *repeated = nullptr; ///< Where the oversized values are made.
};

} // namespace

SmallVector<Oversized> distribute(tile::ParallelOp block, bool isDeterministic) {
  bool keepsOrder = containsOp(block, [&](Operation *op) {
    return isWrite(op) &&
           (!isAdd(op) || !accessesOf(tile::tensorAccessedBy(op), block, isRead).empty());
  });
  if (keepsOrder)
    return {};
  hoist(block, [](Operation *) { return true; });
  tidy(block);
  return Distributor(block, isDeterministic).run();
}

} // namespace raddle::gradient
