// Gives every register tile a layout. MMAs and anchors set theirs; layouts then spread forward to
// results, and backward to operands that have none. What no anchor reaches starts from a coalesced
// layout. Tiles that cost nothing to make are made anew in each layout that a user needs, so a
// conversion is left only where two computed tiles disagree.
//
//     %s = sched.await %qk : tensor<128x64xf32>          %s : tensor<128x64xf32, #accumulator>
//     %top = tile.reduce max %s axis 1             →     %top : tensor<128x1xf32, #rows>
//     sched.mma (tile.cast %s), %v                       (no conversion: the fragments agree)
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/lane_planner.h"
#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/memory/picked_rows.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

using MaybeLayout = std::optional<RegisterLayout>;

/// Each round seeds one layout and visits every op. After this many, each seeds several.
constexpr int patientRounds = 16;

/// The loop-carried value or the result that an operand of a loop or a yield flows into, or null.
Value flowTarget(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return loop.getTiedLoopResult(&use);
  return isa<scf::YieldOp>(op) ? op->getParentOp()->getResult(use.getOperandNumber()) : Value();
}

/// The first few users of `tile`, and of what is made of it element by element.
SmallVector<Operation *> eventualUsers(Value tile) {
  constexpr size_t mostFollowed = 16;
  llvm::SetVector<Value> tiles;
  SmallVector<Operation *> users;
  tiles.insert(tile);
  for (size_t next = 0; next < std::min(tiles.size(), mostFollowed); ++next) {
    for (Operation *user : tiles[next].getUsers()) {
      if (isElementwise(user) && user->getNumResults() == 1)
        tiles.insert(user->getResult(0));
      users.push_back(user);
    }
  }
  return users;
}

/// The width of the equal parts that `tile` is cut into along `axis`; its whole width if none.
int64_t partWidth(Value tile, int axis) {
  int64_t whole = tileOf(tile).getDimSize(axis);
  for (Operation *user : eventualUsers(tile)) {
    auto slice = dyn_cast<tile::SliceOp>(user);
    if (!slice || slice.getStrides()[axis] != 1)
      continue;
    int64_t width = tileOf(slice).getDimSize(axis);
    if (whole % width == 0 && slice.getOffsets()[axis] % width == 0)
      return width;
  }
  return whole;
}

/// The axis along which `tile` is reduced, if there is just one. Beside another, a loop's running
/// result doesn't count, since threads join that only after the loop.
std::optional<int> reducedAxis(Value tile) {
  llvm::SmallSetVector<int, 2> axes, urgent;
  for (Operation *user : eventualUsers(tile))
    if (auto reduce = dyn_cast<tile::ReduceOp>(user)) {
      axes.insert(static_cast<int>(reduce.getAxis()));
      OpOperand *use = soleUse(reduce);
      if (!use || use->getOwner()->getNumResults() != 1 ||
          !llvm::all_of(use->getOwner()->getUsers(), llvm::IsaPred<scf::YieldOp>))
        urgent.insert(static_cast<int>(reduce.getAxis()));
    }
  if (axes.size() > 1)
    axes = urgent;
  return axes.size() == 1 ? std::optional(axes.front()) : std::nullopt;
}

class LayoutSolver {
public:
  LayoutSolver(RoleOp role, const PassContext &context) : role(role), context(context) {
    role.walk([&](Operation *op) {
      ops.push_back(op);
      if (costsNothing(op))
        free.insert(op->getResult(0));
    });
  }

  void solve() {
    for (MmaOp mma : collect<MmaOp>(role)) {
      assign(mma, accumulatorLayout(mma, context.target));
      assign(awaitOf(mma)->getResult(0), *find(mma));
    }
    for (AnchorOp anchor : collect<AnchorOp>(role))
      assign(anchor, anchor.getLayout().getValue());
    int round = 0;
    do {
      while (spreadForward() || spreadBackward()) {
      }
    } while (seed(/*several=*/++round > patientRounds));
  }

  void apply() {
    for (auto &[value, layout] : layouts)
      setLayout(value, layout);
    // Operands change last, since making a value anew starts from its op's original ones.
    SmallVector<std::pair<OpOperand *, Value>> replacements;
    for (Operation *op : ops) {
      if (op->getNumResults() == 1 && isUnassignedFree(op->getResult(0)))
        continue;
      for (OpOperand &use : op->getOpOperands())
        if (isa<RankedTensorType>(use.get().getType()))
          replacements.emplace_back(&use, materialize(use.get(), neededBy(use)));
    }
    for (auto [use, value] : replacements)
      use->set(value);
    for (AnchorOp anchor : collect<AnchorOp>(role))
      anchor.replaceAllUsesWith(anchor->getOperand(0));
    eraseDeadOps(role);
  }

private:
  bool costsNothing(Operation *op) const {
    if (op->getNumResults() != 1 || !isa<RankedTensorType>(op->getResult(0).getType()))
      return false;
    if (isa<arith::ConstantOp, tile::IotaOp, tile::BroadcastOp, MaskOp, RampOp>(op))
      return true;
    return isPure(op) && (isElementwise(op) || isa<tile::PermuteOp>(op)) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return !isInRegisters(operand) || free.contains(operand);
           });
  }

  bool isUnassignedFree(Value value) const { return free.contains(value) && !find(value); }

  MaybeLayout find(Value value) const {
    auto found = layouts.find(value);
    return found == layouts.end() ? MaybeLayout() : found->second;
  }

  /// Returns whether `value` had no layout before. A carried value shares its loop result's.
  bool assign(Value value, const RegisterLayout &layout) {
    if (!layouts.try_emplace(value, layout).second)
      return false;
    if (auto loop = value.getDefiningOp<scf::ForOp>())
      assign(loop.getTiedLoopRegionIterArg(loop.getTiedLoopInit(cast<OpResult>(value))), layout);
    else if (auto carried = dyn_cast<BlockArgument>(value))
      assign(cast<scf::ForOp>(carried.getOwner()->getParentOp()).getTiedLoopResult(carried),
             layout);
    return true;
  }

  bool spreadForward() {
    bool changed = false;
    for (Operation *op : ops) {
      for (OpOperand &use : op->getOpOperands()) {
        MaybeLayout source = find(use.get());
        if (!source || isa<tile::ExtractOp>(op))
          continue;
        // What a loop's body yields matters more than what it starts from.
        if (isa<scf::YieldOp>(op))
          changed |= assign(flowTarget(use), *source);
        else if (op->getNumResults() != 1 || find(op->getResult(0)) ||
                 free.contains(op->getResult(0)))
          continue;
        else if (MaybeLayout result = resultLayout(op, *source))
          changed |= assign(op->getResult(0), *result);
      }
    }
    return changed;
  }

  bool spreadBackward() {
    bool changed = false;
    for (Operation *op : llvm::reverse(ops))
      for (OpOperand &use : op->getOpOperands())
        if (MaybeLayout layout = isInRegisters(use.get()) ? preferredBy(use) : std::nullopt)
          changed |= request(use.get(), *layout);
    return changed;
  }

  /// Asks for `value` in `layout`, which a free value passes on to what it is made of.
  bool request(Value value, const RegisterLayout &layout) {
    if (!free.contains(value))
      return assign(value, layout);
    if (!requested.insert({value, LayoutAttr::get(value.getContext(), layout)}).second)
      return false;
    bool changed = false;
    Operation *op = value.getDefiningOp();
    for (Value operand : op->getOperands())
      if (isInRegisters(operand))
        changed |= request(operand, *operandLayout(op, operand, layout));
    return changed;
  }

  /// The layout in which an operand's user would move nothing, as far as is known yet.
  MaybeLayout preferredBy(OpOperand &use) const {
    Operation *op = use.getOwner();
    if (Value target = flowTarget(use))
      return find(target);
    if (auto scatter = dyn_cast<ScatterOp>(op); scatter && &use == &scatter.getIndicesMutable())
      return find(scatter.getValue());
    if (auto anchor = dyn_cast<AnchorOp>(op))
      return anchor.getLayout().getValue();
    // Every thread gets a scalar.
    if (isa<tile::ExtractOp>(op))
      return coalescedLayout(tileOf(use.get()).getShape(), 0, 1, role.getWarpgroups());
    if (isa<CopyOp>(op))
      return pickLayout(tileOf(use.get()).getDimSize(0), copyingWarps());
    if (auto mma = dyn_cast<MmaOp>(op)) {
      if (&use != &mma.getLhsMutable())
        return find(mma);
      return MmaTiling(mma, context.target).lhs(tileOf(use.get()).getDimSize(1));
    }
    MaybeLayout result = op->getNumResults() == 1 ? find(op->getResult(0)) : std::nullopt;
    return result ? operandLayout(op, use.get(), *result) : std::nullopt;
  }

  /// Those of the producer that issue no MMAs, where there will be one.
  int64_t copyingWarps() const {
    if (context.knobs.specialize.isPinnedOff())
      return role.getReplicaThreads() / warpSize;
    return loaderWarpsOf(role->getParentOfType<tile::KernelOp>());
  }

  /// The layout that an operand must have. Ops that move data take any that it has.
  RegisterLayout neededBy(OpOperand &use) const {
    Operation *op = use.getOwner();
    MaybeLayout own = find(use.get());
    if (own && !isElementwise(op) && !flowTarget(use) &&
        !isa<MmaOp, AnchorOp, ScatterOp, CopyOp, tile::ShuffleOp, tile::ExtractOp>(op))
      return *own;
    MaybeLayout preferred = preferredBy(use);
    return preferred ? *preferred : *own;
  }

  /// Gives the largest tile that still needs a layout a coalesced one; false if there is none.
  /// With `several`, the loads and loop results of the same size get theirs too.
  bool seed(bool several) {
    auto weight = [](Value value) {
      RankedTensorType tile = tileOf(value);
      return std::tuple(tile.getNumElements(), static_cast<bool>(value.getDefiningOp<LoadOp>()),
                        -bytesOf(tile.getElementType()));
    };
    Value best;
    for (Operation *op : ops) {
      bool isFree = op->getNumResults() == 1 && free.contains(op->getResult(0));
      SmallVector<Value> candidates;
      if (!isFree)
        llvm::append_range(candidates, op->getResults());
      for (OpOperand &use : op->getOpOperands())
        if (!isFree && free.contains(use.get()) && !isElementwise(op) && !flowTarget(use) &&
            !preferredBy(use) && !(isa<ScatterOp>(op) && use.getOperandNumber() > 0))
          candidates.push_back(use.get());
      for (Value value : candidates)
        if (isInRegisters(value) && !find(value) && (!best || weight(value) > weight(best)))
          best = value;
    }
    if (!best)
      return false;
    assign(best, coalescedFor(best));
    for (Operation *op : ops)
      if (several && isa<LoadOp, scf::ForOp>(op))
        for (Value result : op->getResults())
          if (isInRegisters(result) && !find(result) &&
              tileOf(result).getNumElements() == tileOf(best).getNumElements())
            assign(result, coalescedFor(result));
    return true;
  }

  /// How many reductions run along that axis of tiles of this shape.
  int64_t reductionsAlong(RankedTensorType tile, int axis) const {
    return llvm::count_if(ops, [&](Operation *op) {
      auto reduce = dyn_cast<tile::ReduceOp>(op);
      return reduce && std::cmp_equal(reduce.getAxis(), axis) &&
             tileOf(reduce.getSource()).getShape() == tile.getShape();
    });
  }

  /// For a matrix that is reduced both ways, and mostly across its contiguous axis: each warp holds
  /// a band of whole lines, so that only the other reductions cross warps.
  MaybeLayout inBands(RankedTensorType tile, int axis) const {
    constexpr int64_t run = 4, leastLanes = 8;
    int across = 1 - axis;
    if (tile.getRank() != 2 || reductionsAlong(tile, axis) == 0 ||
        reductionsAlong(tile, across) <= reductionsAlong(tile, axis))
      return std::nullopt;
    int64_t warps = role.getReplicaThreads() / warpSize, width = tile.getDimSize(axis) / warps,
            lanes = width / run, lines = tile.getDimSize(across);
    if (width * warps != tile.getDimSize(axis) || !llvm::isPowerOf2_64(width) ||
        lanes < leastLanes || lanes > warpSize || lines % (warpSize / lanes) != 0)
      return std::nullopt;
    int64_t ownLines = lines / (warpSize / lanes);
    return RegisterLayout::fromDigits(
        2, Digits{{lanes, axis, run}, {warpSize / lanes, across, ownLines}, {warps, axis, width}},
        Digits{{run, axis, 1}, {ownLines, across, 1}});
  }

  RegisterLayout coalescedFor(Value value) const {
    RankedTensorType tile = tileOf(value);
    int axis = tile.getRank() - 1;
    // The order of a reduction follows from the layout, and an invariant kernel's mustn't vary.
    if (auto load = value.getDefiningOp<LoadOp>();
        load && !role->getParentOfType<tile::KernelOp>().isInvariant())
      axis = contiguousAxis(load.getWindowOp(), context.tensors).value_or(axis);
    if (MaybeLayout bands = inBands(tile, axis))
      return *bands;
    int64_t run = SharedLayout::chunkBytes / bytesOf(tile.getElementType());
    // Lanes that all lie along a row need no shuffles to reduce the columns.
    if (tile.getRank() == 2 && tile.getDimSize(axis) == run / 2 * warpSize &&
        reductionsAlong(tile, 1 - axis) > 0)
      run /= 2;
    auto coalesced = [&](ArrayRef<int64_t> shape) {
      return coalescedLayout(shape, axis, run, role.getWarpgroups());
    };
    // A thread that holds whole lines across the contiguous axis can reduce them by itself.
    if (std::optional<int> reduced = reducedAxis(value); reduced && *reduced != axis) {
      SmallVector<int64_t> line(tile.getShape());
      line[*reduced] = 1;
      RegisterLayout byLines = coalesced(line).resized(*reduced, tile.getDimSize(*reduced));
      if (byLines.valueCount() <= coalesced(tile.getShape()).valueCount() &&
          byLines.runLength(axis) * bytesOf(tile.getElementType()) >= wordBytes)
        return byLines;
    }

    // A thread that holds the same places of each part can combine the parts by itself.
    SmallVector<int64_t> part(tile.getShape());
    part[axis] = partWidth(value, axis);
    RegisterLayout whole = coalesced(tile.getShape());
    if (part[axis] * bytesOf(tile.getElementType()) < sectorBytes || part == tile.getShape())
      return whole;
    RegisterLayout byParts = coalesced(part).resized(axis, tile.getDimSize(axis));
    return byParts.valueCount() <= whole.valueCount() ? byParts : whole;
  }

  static void setLayout(Value value, const RegisterLayout &layout) {
    RankedTensorType tile = withLayout(tileOf(value), layout);
    if (auto constant = value.getDefiningOp<arith::ConstantOp>())
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue()).reshape(tile));
    value.setType(isa<PendingType>(value.getType()) ? PendingType::get(tile.getContext(), tile)
                                                    : Type(tile));
  }

  Value materialize(Value value, const RegisterLayout &layout) {
    if (find(value) == layout)
      return value;
    std::pair key{value, Attribute(LayoutAttr::get(value.getContext(), layout))};
    if (Value made = materialized.lookup(key))
      return made;

    OpBuilder builder(value.getContext());
    Operation *op = value.getDefiningOp();
    if (!free.contains(value) && !isa_and_present<LoadOp>(op)) {
      builder.setInsertionPointAfterValue(value);
      return materialized[key] = ConvertOp::create(builder, value.getLoc(),
                                                   withLayout(tileOf(value), layout), value);
    }
    builder.setInsertionPoint(op);
    Operation *copy = builder.clone(*op);
    setLayout(copy->getResult(0), layout);
    for (OpOperand &use : copy->getOpOperands())
      if (Value operand = use.get(); isInRegisters(operand))
        use.set(materialize(operand, *operandLayout(op, operand, layout)));
    return materialized[key] = copy->getResult(0);
  }

  mutable RoleOp role;
  const PassContext &context;
  SmallVector<Operation *> ops;
  llvm::DenseSet<Value> free;
  DenseMap<Value, RegisterLayout> layouts;
  llvm::DenseSet<std::pair<Value, Attribute>> requested;
  DenseMap<std::pair<Value, Attribute>, Value> materialized;
};

} // namespace

LogicalResult assignLayouts(tile::KernelOp kernel, const PassContext &context) {
  LayoutSolver solver(consumerOf(kernel), context);
  solver.solve();
  solver.apply();
  return success();
}

} // namespace raddle
