#include "compiler/gradient/footprint.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/ranges.h"
#include "compiler/gradient/tensors.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// The run of positions that some writes take along one axis, from `form` on.
struct Run {
  LinearForm form;
  int64_t length;
  Value start; ///< Of the view, or null.
};

/// Writes whose addresses differ by constants along one axis, and don't overlap there.
struct Family {
  SmallVector<Run> runs; ///< One for each axis.
  bool hasGaps = false;
  SmallVector<Value> inRuns; ///< The indices of loops whose iterations make up a run.

  static std::optional<Family> of(ArrayRef<Operation *> writes) {
    SmallVector<Address> addresses = llvm::map_to_vector(writes, Address::of);
    Family family;
    size_t spreadAxes = 0;
    for (auto [position, first] : llvm::enumerate(addresses.front().axes)) {
      Run run{formOf(first.offset), 0, first.start};
      std::set<std::pair<int64_t, int64_t>> pieces;
      for (const Address &address : addresses) {
        const Address::Axis &axis = address.axes[position];
        std::optional<int64_t> distance = distanceBetween(formOf(axis.offset), run.form);
        if (!distance || axis.indices || axis.start != first.start)
          return std::nullopt;
        pieces.emplace(*distance, std::max<int64_t>(axis.length, 1));
      }
      if (pieces.size() > 1 && (++spreadAxes > 1 || pieces.size() < writes.size()))
        return std::nullopt;
      int64_t begin = pieces.begin()->first, end = begin;
      for (auto [start, length] : pieces) {
        if (start < end)
          return std::nullopt;
        family.hasGaps |= start > end;
        end = start + length;
      }
      run.form.constant += begin;
      run.length = end - begin;
      family.runs.push_back(run);
    }
    bool shareLoops = llvm::all_of(
        writes, [&](Operation *write) { return write->getBlock() == writes.front()->getBlock(); });
    return shareLoops && (writes.size() == 1 || spreadAxes == 1) ? std::optional(family)
                                                                 : std::nullopt;
  }

  /// As `of`, with longer runs where the innermost loops go through a fixed count of adjoining
  /// ones.
  static std::optional<Family> overShortLoops(ArrayRef<Operation *> writes) {
    std::optional<Family> family = of(writes);
    SmallVector<Index> indices = indicesAround(writes.front());
    for (const Index &index : llvm::reverse(indices)) {
      std::optional<int64_t> count = getConstantIntValue(index.count);
      if (!family || index.isParallel() || count < 1 || count > tile::maxTileElements ||
          !family->lengthen(index.value, *count))
        break;
    }
    return family;
  }

  bool lengthen(Value index, int64_t count) {
    auto movesWith = [&](Value value) { return value && dependsOn(value, index); };
    auto moved = llvm::make_filter_range(runs, [&](const Run &run) {
      return movesWith(run.start) || llvm::any_of(run.form.terms.keys(), movesWith);
    });
    if (!llvm::hasSingleElement(moved))
      return false;
    Run run = *moved.begin();
    int64_t step = run.form.take(index);
    if (std::abs(step) != run.length || movesWith(run.start) ||
        llvm::any_of(run.form.terms.keys(), movesWith))
      return false;
    run.form.constant += std::min<int64_t>(step, 0) * (count - 1);
    run.length *= count;
    *moved.begin() = run;
    inRuns.push_back(index);
    return true;
  }

  /// The one term of a run, if that is all there is to it.
  Value soleTermOf(const Run &run) const {
    return !run.start && run.form.constant == 0 && run.form.terms.size() == 1 &&
                   run.form.terms.front().second == run.length
               ? run.form.terms.front().first
               : nullptr;
  }

  /// Whether a run goes through the tiles of `index`, from the first or from the last.
  bool walks(const Run &run, const Index &index) const {
    LinearForm last = formOf(index.count), reversed;
    last.terms[index.value] = -1;
    --last.constant;
    return soleTermOf(run) == index.value || (!run.start && reversed.add(last, run.length) &&
                                              distanceBetween(run.form, reversed) == 0);
  }

  /// The axes that are `index / n` and `index % n`, as of a range `B * H`.
  std::optional<std::pair<size_t, size_t>> digitsOf(const Index &index) const {
    for (auto [high, first] : llvm::enumerate(runs))
      for (auto [low, second] : llvm::enumerate(runs)) {
        Value a = soleTermOf(first), b = soleTermOf(second);
        auto quotient = a ? a.getDefiningOp<tile::DivOp>() : nullptr;
        auto remainder = b ? b.getDefiningOp<tile::ModOp>() : nullptr;
        auto product = index.count.getDefiningOp<arith::MulIOp>();
        if (quotient && remainder && product && quotient.getLhs() == index.value &&
            llvm::equal(quotient->getOperands(), remainder->getOperands()) &&
            llvm::is_contained(product->getOperands(), quotient.getRhs()))
          return std::pair(high, low);
      }
    return std::nullopt;
  }

  bool separates(SmallVector<Index> open) const {
    llvm::erase_if(open, [&](const Index &each) { return llvm::is_contained(inRuns, each.value); });
    auto isSettled = [&](Value value) {
      return llvm::none_of(open, [&](const Index &each) { return dependsOn(value, each.value); });
    };
    // The address tells an index, once it has told all that stand beside that one.
    auto isTold = [&](const Index &index) {
      return isOneInteger(index.count) || digitsOf(index) || llvm::any_of(runs, [&](Run run) {
               return std::abs(run.form.take(index.value)) >= run.length &&
                      llvm::all_of(run.form.terms.keys(), isSettled) &&
                      (!run.start || isSettled(run.start));
             });
    };
    for (auto *told = llvm::find_if(open, isTold); told != open.end();
         told = llvm::find_if(open, isTold))
      open.erase(told);
    return open.empty();
  }
};

bool moves(const Index &index, const Address::Axis &axis) {
  return llvm::any_of(Address{{}, {axis}}.values(),
                      [&](Value each) { return dependsOn(each, index.value); });
}

/// The load of a scalar that `value` is at least, with `Clamp` a maximum, or else at most.
template <typename Clamp>
tile::LoadOp entryBehind(Value value) {
  LinearForm form = formOf(value);
  if (form.constant != 0 || form.terms.size() != 1 || form.terms.front().second != 1)
    return nullptr;
  Operation *op = form.terms.front().first.getDefiningOp();
  if (auto cast = dyn_cast_if_present<tile::CastOp>(op))
    op = cast.getSource().getDefiningOp();
  if (!isa_and_present<Clamp>(op))
    return dyn_cast_if_present<tile::LoadOp>(op);
  tile::LoadOp first = entryBehind<Clamp>(op->getOperand(0));
  return first ? first : entryBehind<Clamp>(op->getOperand(1));
}

/// Whether the view runs from a table's entry `index` to its next one.
bool isRagged(const Address::Axis &axis, Value index) {
  tile::LoadOp start = axis.start ? entryBehind<arith::MaxSIOp>(axis.start) : nullptr;
  tile::LoadOp end = axis.end ? entryBehind<arith::MinSIOp>(axis.end) : nullptr;
  if (!start || !end || start.getOffsets().size() != 1 ||
      start->getOperand(0) != end->getOperand(0))
    return false;
  Value own = start.getOffsets()[0], next = end.getOffsets()[0];
  auto first = own.getDefiningOp<arith::MinSIOp>(), second = next.getDefiningOp<arith::MinSIOp>();
  if (first && second && first.getRhs() == second.getRhs() && isOnHost(first.getRhs()))
    std::tie(own, next) = std::pair(first.getLhs(), second.getLhs());
  return own == index && distanceBetween(formOf(next), formOf(own)) == 1;
}

/// Whether `count` runs of `length` reach `extent`.
bool reaches(Value count, int64_t length, const LinearForm &extent) {
  if (auto greater = count.getDefiningOp<arith::MaxSIOp>())
    return reaches(greater.getLhs(), length, extent) || reaches(greater.getRhs(), length, extent);
  std::optional<LinearForm> reached = extentCutInto(count, length);
  return reached && distanceBetween(*reached, extent) >= 0;
}

/// Whether the writes reach every position up to `extents`, for each value of `group`, if given.
bool coverUpTo(ArrayRef<Operation *> writes, const Family &family, ArrayRef<LinearForm> extents,
               Value group = nullptr) {
  if (family.hasGaps || writes.front()->getParentOfType<scf::IfOp>())
    return false;
  llvm::SmallBitVector isCovered(extents.size());
  for (auto [axis, run] : llvm::enumerate(family.runs))
    isCovered[axis] = !run.start && run.form.terms.empty() && run.form.constant == 0 &&
                      extents[axis].terms.empty() && extents[axis].constant <= run.length;
  for (const Index &index : indicesAround(writes.front())) {
    if (index.value == group)
      continue;
    const Run *run =
        llvm::find_if(family.runs, [&](const Run &each) { return family.walks(each, index); });
    if (size_t axis = run - family.runs.begin(); axis < extents.size()) {
      isCovered[axis] = reaches(index.count, run->length, extents[axis]);
    } else if (auto digits = family.digitsOf(index)) {
      auto [high, low] = *digits;
      Value fast = family.soleTermOf(family.runs[low]).getDefiningOp()->getOperand(1);
      Operation *product = index.count.getDefiningOp();
      Value slow = product->getOperand(product->getOperand(0) == fast ? 1 : 0);
      isCovered[high] = isCovered[low] = distanceBetween(formOf(fast), extents[low]) == 0 &&
                                         distanceBetween(formOf(slow), extents[high]) == 0;
    } else if (getConstantIntValue(index.count) < 1) {
      return false;
    }
  }
  return isCovered.all();
}

SmallVector<LinearForm> extentsOf(Operation *access) {
  return llvm::map_to_vector(declaredExtentsOf(tile::tensorAccessedBy(access)), formOf);
}

} // namespace

bool separates(Operation *write, ArrayRef<Index> indices) {
  std::optional<Family> family = Family::of(write);
  return family && family->separates(llvm::to_vector(indices));
}

bool areDisjoint(ArrayRef<Operation *> writes, bool withinItem) {
  SmallVector<Index> indices = indicesAround(writes.front());
  if (withinItem)
    llvm::erase_if(indices, std::mem_fn(&Index::isParallel));
  if (withinItem && indices.empty() && writes.size() == 1)
    return true;
  if (auto apart = writes.front()->getAttrOfType<IntegerAttr>(apartAttribute);
      apart && writes.size() == 1) {
    Address::Axis axis = Address::of(writes.front()).axes[apart.getInt()];
    llvm::erase_if(indices, [&](const Index &index) { return moves(index, axis); });
  }
  return llvm::any_of(std::array{Family::of(writes), Family::overShortLoops(writes)},
                      [&](const auto &family) { return family && family->separates(indices); });
}

bool keepsItemsApart(tile::StoreOp store, int64_t axis) {
  Address address = Address::of(store);
  SmallVector<Index> own, others;
  for (const Index &index : indicesAround(store))
    (moves(index, address.axes[axis]) ? own : others).push_back(index);
  auto movesOnlyThis = [&](const Index &index) {
    return index.isParallel() &&
           llvm::count_if(address.axes, [&](const auto &each) { return moves(index, each); }) == 1;
  };
  auto isUnrelated = [&](const Index &other) {
    return isOnHost(other.count) && llvm::none_of(own, [&](const Index &index) {
             return dependsOn(index.count, other.value);
           });
  };
  return !store.getAdd() && !store->getParentOfType<scf::IfOp>() &&
         llvm::all_of(own, movesOnlyThis) && llvm::all_of(others, isUnrelated);
}

bool areDisjointIfSorted(ArrayRef<Operation *> writes) {
  SmallVector<Index> indices = indicesAround(writes.front());
  Address address = Address::of(writes.front());
  const Index *group = llvm::find_if(indices, [&](const Index &index) {
    return llvm::any_of(address.axes,
                        [&](const auto &axis) { return isRagged(axis, index.value); });
  });
  if (group == indices.end())
    return false;
  indices.erase(group);
  std::optional<Family> family = Family::of(writes);
  return family && family->separates(indices);
}

bool cover(ArrayRef<Operation *> writes) {
  std::optional<Family> family = Family::overShortLoops(writes);
  return family && coverUpTo(writes, *family, extentsOf(writes.front()));
}

bool coverViews(ArrayRef<Operation *> writes, size_t axis, Value group) {
  std::optional<Family> family = Family::of(writes);
  Address::Axis view = Address::of(writes.front()).axes[axis];
  SmallVector<LinearForm> extents = extentsOf(writes.front());
  extents[axis] = formOf(view.end);
  auto endsAlike = [&](Operation *write) { return Address::of(write).axes[axis].end == view.end; };
  if (!family || !llvm::all_of(writes, endsAlike) || !extents[axis].add(formOf(view.start), -1))
    return false;
  family->runs[axis].start = nullptr;
  return coverUpTo(writes, *family, extents, group);
}

SmallVector<Layer> layersOf(ArrayRef<Operation *> writes) {
  SmallVector<Layer> layers;
  for (Operation *write : writes) {
    if (layers.empty() || layers.back().front()->getBlock() != write->getBlock())
      layers.emplace_back();
    layers.back().push_back(write);
  }
  std::optional<Family> first;
  for (const Layer &layer : layers) {
    std::optional<Family> family = Family::overShortLoops(layer);
    if (!family || !family->separates(indicesAround(layer.front())) || !cover(layer))
      return {};
    // The layers then share every index that isn't in a run.
    auto isOwn = [&](Value index) {
      return llvm::count_if(writes, [&](Operation *write) {
               return index.getParentBlock()->findAncestorOpInBlock(*write) != nullptr;
             }) == std::ssize(layer);
    };
    // Writes that cover their tensor have no view.
    auto areAlike = [](const Run &a, const Run &b) {
      return a.length == b.length && distanceBetween(a.form, b.form) == 0;
    };
    first = first ? first : family;
    if (blockOf(layer.front()) != blockOf(writes.front()) || !llvm::all_of(family->inRuns, isOwn) ||
        !llvm::equal(family->runs, first->runs, areAlike))
      return {};
  }
  return layers;
}

} // namespace raddle::gradient
