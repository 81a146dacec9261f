// Makes one work item of several that stream the same tiles, such as the query heads of one key
// head. Their rows share a tile, so that the stream is loaded once and the products are taller.
//
//     parallel h in H, i {                      parallel g in H / G, c in cdiv(G, pack), i {
//       x = q[i, h, :]                      →     x = q[i, span(g · G + c · pack, pack), :]
//       for j { dot(x, k[j, h / G, :]) } }        for j { dot(reshape(x), k[j, g, :]) } }
#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle {
namespace {

/// Packs along one index of a block, which this calls the head.
class Packer {
public:
  Packer(tile::ParallelOp block, BlockArgument head, int64_t factor)
      : block(block), head(head), factor(factor), groups(block), builder(block.getLoc(), block),
        scalars(builder, block.getLoc()) {}

  bool plan() {
    for (Operation *user : head.getUsers())
      if (auto quotient = dyn_cast<tile::DivOp>(user); quotient && isGroupSize(quotient.getRhs()))
        quotients.push_back(quotient);
    byHead = dependentsOf(head, *block.getBody(), quotients);
    auto isSharedStream = [&](Operation *op) {
      return isa<tile::LoadOp, tile::GatherOp>(op) && op->getParentOfType<scf::ForOp>() &&
             !byHead.contains(op->getResult(0)) && tile::isTileType(op->getResult(0).getType()) &&
             !rowAxisOf(op->getResult(0));
    };
    return findRows() && containsOp(block, isSharedStream) &&
           !containsOp(block, [&](Operation *op) { return !canPack(op); });
  }

  void pack() {
    SmallVector<std::pair<Operation *, std::optional<int64_t>>> ops;
    block.walk([&](Operation *op) {
      if (op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>())
        ops.emplace_back(op,
                         rowAxisOf(op->getNumResults() > 0 ? op->getResult(0) : op->getOperand(0)));
    });
    groups.resize(rowGroup, rows * factor);
    regroupHeads();
    for (auto [op, axis] : ops) {
      builder.setLoc(op->getLoc());
      builder.setInsertionPoint(op);
      rewrite(op, axis);
    }
  }

private:
  std::optional<int64_t> rowAxisOf(Value value) const { return groups.axisOf(value, rowGroup); }
  bool isHeadScalar(Value value) const {
    return byHead.contains(value) && !isa<RankedTensorType>(value.getType());
  }

  bool isGroupSize(Value divisor) {
    std::optional<runtime::Expr> size = toHostExpr(divisor);
    // A quotient by a negative number would fall as the head grows.
    if (!size || Ranges().least(divisor) < 0)
      return false;
    if (!groupSize)
      groupSize = divisor;
    return size == toHostExpr(groupSize);
  }

  /// The axis of the tensor along which the next head is the next element.
  template <typename Access>
  std::optional<int64_t> headAxisOf(Access access) const {
    auto moved =
        llvm::filter_to_vector(llvm::seq<int64_t>(access.getOffsets().size()), [&](int64_t axis) {
          return byHead.contains(access.getOffsets()[axis]);
        });
    if (moved.size() != 1 || llvm::is_contained(access.getAxes(), moved[0]))
      return std::nullopt;
    LinearForm form = *LinearForm::of(access.getOffsets()[moved[0]]);
    bool isUnit = form.take(head) == 1 &&
                  llvm::none_of(form.terms.keys(), [&](Value v) { return byHead.contains(v); });
    return isUnit ? std::optional(moved[0]) : std::nullopt;
  }

  bool findRows() {
    SmallVector<tile::StoreOp> stores = collect<tile::StoreOp>(block);
    std::optional<int64_t> headAxis = stores.empty() ? std::nullopt : headAxisOf(stores.front());
    if (!headAxis || stores.front().getAxes().empty())
      return false;
    std::optional<AxisGroups::Group> group = groups.groupOf(stores.front().getValue(), 0);
    if (!group || !groups.isIndependent(*group))
      return false;
    rowGroup = *group;
    rows = tile::shapeOf(stores.front().getValue().getType()).front();
    headsAreOuter = *headAxis < stores.front().getAxes().front();
    return true;
  }

  bool canPack(Operation *op) const {
    bool usesHead = llvm::any_of(op->getOperands(), [&](Value v) { return isHeadScalar(v); });
    if (isa<tile::FetchOp, tile::ContinuesOp>(op))
      return false;
    if (auto store = dyn_cast<tile::StoreOp>(op))
      return rowAxisOf(store.getValue()) && headAxisOf(store) &&
             !byHead.contains(store.getTarget());
    if (!usesHead ||
        llvm::is_contained(quotients, op->getNumResults() == 1 ? op->getResult(0) : Value()))
      return !isa<tile::ScatterOp>(op);
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return headAxisOf(load) && (load.getAxes().empty() || rowAxisOf(load)) &&
             !tile::writes(block, tile::rootOf(load.getSource()));
    if (isa<tile::BroadcastOp>(op))
      return rowAxisOf(op->getResult(0)).has_value();
    return (op->hasTrait<OpTrait::Elementwise>() || isa<tile::FreezeOp>(op)) &&
           isHeadScalar(op->getResult(0));
  }

  /// The head's index becomes a group's, and a new one counts the packs of a group. `head` is then
  /// replaced by the first of a pack.
  void regroupHeads() {
    OpOperand &count = block.getCountsMutable()[head.getArgNumber()];
    Value heads = count.get(), size = heads;
    IRMapping mapping;
    if (groupSize)
      size = recompute(groupSize, block.getRegion(), builder, mapping);
    // A quotient by zero is 0, as if all heads were one group.
    size = scalars.clamp(scalars.select(scalars.equal(size, 0), heads, size), 1, tile::maxExtent);
    count.set(scalars.div(scalars.add(heads, scalars.sub(size, 1)), size));
    block->insertOperands(head.getArgNumber() + 1, scalars.ceilDiv(size, factor));
    Value pack =
        block.getBody()->insertArgument(head.getArgNumber() + 1, head.getType(), head.getLoc());

    SmallVector<OpOperand *> uses(llvm::make_pointer_range(head.getUses()));
    builder.setInsertionPointToStart(block.getBody());
    Value within = scalars.mul(pack, factor);
    firstHead = scalars.add(scalars.mul(head, size), within);
    liveHeads = scalars.min(scalars.sub(size, within), scalars.sub(heads, firstHead));
    for (OpOperand *use : uses)
      use->set(firstHead);
    for (Value quotient : quotients)
      quotient.replaceAllUsesWith(head);
  }

  RankedTensorType vectorOf(Type element) const {
    return RankedTensorType::get({rows * factor}, element);
  }

  Value spread(Value scalar, Type type) { return tile::BroadcastOp::create(builder, type, scalar); }

  /// For each packed row along `axis`: which head of the pack it belongs to, or which row it was.
  Value originOf(RankedTensorType type, int64_t axis, bool wantsHead) {
    Value position = tile::IotaOp::create(builder, type, axis);
    Value inner = spread(scalars.get(headsAreOuter ? rows : factor), type);
    return wantsHead == headsAreOuter ? Value(tile::DivOp::create(builder, position, inner))
                                      : Value(tile::ModOp::create(builder, position, inner));
  }

  /// A scalar's value for each packed row. The scalar itself stays, as that of the first head.
  Value byRow(Value scalar) {
    if (Value known = vectors.lookup(scalar))
      return known;
    RankedTensorType type = vectorOf(scalar.getType());
    if (scalar != firstHead)
      return spread(scalar, type);
    return arith::AddIOp::create(builder, spread(scalar, type), originOf(type, 0, true));
  }

  /// A packed tile with its rows as two axes, and how the tensor orders those.
  struct Unpacked {
    SmallVector<int64_t> shape;
    SmallVector<int64_t> tensorAxes; ///< One for each of `shape`.
  };

  Unpacked unpack(Value tile, int64_t axis, ArrayRef<int64_t> axes, int64_t headAxis) const {
    Unpacked result{llvm::to_vector(tile::shapeOf(tile.getType())), llvm::to_vector(axes)};
    result.shape[axis] = rows;
    int64_t place = headsAreOuter ? axis : axis + 1;
    result.shape.insert(result.shape.begin() + place, factor);
    result.tensorAxes.insert(result.tensorAxes.begin() + place, headAxis);
    return result;
  }

  /// The order that sorts the tensor's axes.
  static SmallVector<int64_t> sortingOf(const Unpacked &unpacked) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(unpacked.shape.size()));
    std::ranges::sort(order, {}, [&](int64_t axis) { return unpacked.tensorAxes[axis]; });
    return order;
  }

  template <typename Access>
  int64_t movedAxisOf(Access access) const {
    auto isMoved = [&](Value offset) { return offset == firstHead || byHead.contains(offset); };
    return llvm::find_if(access.getOffsets(), isMoved) - access.getOffsets().begin();
  }

  void packLoad(tile::LoadOp load, int64_t axis) {
    auto type = cast<RankedTensorType>(load.getType());
    int64_t headAxis = movedAxisOf(load);
    Unpacked unpacked = unpack(load, axis, load.getAxes(), headAxis);
    Value tile;
    if (std::cmp_less(headAxis, load.getOffsets().size())) {
      SmallVector<int64_t> order = sortingOf(unpacked);
      tile = tile::LoadOp::create(builder, type.clone(applyPermutation(unpacked.shape, order)),
                                  load.getSource(), load.getOffsets(),
                                  applyPermutation(unpacked.tensorAxes, order));
      tile = builder.createOrFold<tile::PermuteOp>(tile, invertPermutationVector(order));
    } else { // All heads have the same rows.
      SmallVector<int64_t> own(type.getShape()), single(unpacked.shape);
      own[axis] = rows;
      single[headsAreOuter ? axis : axis + 1] = 1;
      tile = tile::LoadOp::create(builder, type.clone(own), load.getSource(), load.getOffsets(),
                                  load.getAxes());
      tile = spread(tile::ReshapeOp::create(builder, type.clone(single), tile),
                    type.clone(unpacked.shape));
    }
    IRRewriter(builder).replaceOpWithNewOp<tile::ReshapeOp>(load, type, tile);
  }

  void packStore(tile::StoreOp store, int64_t axis) {
    int64_t headAxis = movedAxisOf(store);
    Unpacked unpacked = unpack(store.getValue(), axis, store.getAxes(), headAxis);
    SmallVector<int64_t> order = sortingOf(unpacked);
    Value tile = tile::ReshapeOp::create(
        builder, cast<RankedTensorType>(store.getValue().getType()).clone(unpacked.shape),
        store.getValue());
    // The view ends with the pack's last head.
    SmallVector<Value> ends;
    auto axes = llvm::to_vector(llvm::seq<int64_t>(store.getOffsets().size()));
    for (int64_t each : axes)
      ends.push_back(each == headAxis ? scalars.add(store.getOffsets()[each], liveHeads)
                                      : tile::ExtentOp::create(builder, builder.getI64Type(),
                                                               store.getTarget(), each));
    Value view = tile::SubviewOp::create(
        builder, store.getTarget(), SmallVector<Value>(axes.size(), scalars.get(0)), ends, axes);
    tile::StoreOp::create(builder, builder.createOrFold<tile::PermuteOp>(tile, order), view,
                          store.getOffsets(), applyPermutation(unpacked.tensorAxes, order),
                          store.getAdd());
    store.erase();
  }

  void packScalar(Operation *op) {
    RankedTensorType type = vectorOf(op->getResult(0).getType());
    Value vector;
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      vector = tile::GatherOp::create(builder, type, load.getSource(), load.getOffsets(),
                                      ArrayRef{movedAxisOf(load)},
                                      originOf(vectorOf(builder.getI64Type()), 0, true), 0);
    } else {
      IRMapping mapping;
      for (Value operand : op->getOperands())
        mapping.map(operand, byRow(operand));
      vector = builder.clone(*op, mapping)->getResult(0);
      vector.setType(type);
    }
    vectors[op->getResult(0)] = vector;
  }

  /// `axis` is that of the rows, in the op's result or in what it stores.
  void rewrite(Operation *op, std::optional<int64_t> axis) {
    if (auto store = dyn_cast<tile::StoreOp>(op))
      return packStore(store, *axis);
    Value result = op->getResult(0);
    if (isHeadScalar(result))
      return packScalar(op);
    if (!axis)
      return;
    auto type = cast<RankedTensorType>(result.getType());
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      packLoad(load, *axis);
    } else if (auto iota = dyn_cast<tile::IotaOp>(op)) {
      if (std::cmp_equal(iota.getAxis(), *axis))
        iota.getResult().replaceAllUsesWith(originOf(type, *axis, false));
    } else if (isa<tile::BroadcastOp>(op) &&
               (op->getOperand(0) == firstHead || vectors.contains(op->getOperand(0)))) {
      SmallVector<int64_t> line(type.getRank(), 1);
      line[*axis] = rows * factor;
      op->setOperand(0,
                     tile::ReshapeOp::create(builder, type.clone(line), byRow(op->getOperand(0))));
    }
  }

  tile::ParallelOp block;
  BlockArgument head;
  int64_t factor;
  AxisGroups groups;
  ImplicitLocOpBuilder builder;
  ScalarBuilder scalars;

  Value groupSize; ///< How many heads share a stream; null if all do.
  SmallVector<Value> quotients;
  DenseSet<Value> byHead; ///< What differs among the heads of a group.
  AxisGroups::Group rowGroup = 0;
  int64_t rows = 0;           ///< Of each head.
  bool headsAreOuter = false; ///< In the packed tile, as in the first store's tensor.

  Value firstHead, liveHeads;
  DenseMap<Value, Value> vectors;
};

} // namespace

LogicalResult packRows(tile::KernelOp kernel, const PassContext &) {
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>()) {
    FailureOr<Knobs> knobs = knobsOf(block);
    if (failed(knobs))
      return failure();
    if (!knobs->pack.isPinnedOn())
      continue;
    eraseDeadOps(block);
    auto packsAlong = [&](BlockArgument index) {
      Packer packer(block, index, *knobs->pack.pin);
      if (!block.getOps<tile::ParallelOp>().empty() || !packer.plan())
        return false;
      remark(block.getLoc(), "pack.on",
             "{items} neighbours along index {index} stream the same tiles, and share a work item",
             *knobs->pack.pin, index.getArgNumber() + 1);
      packer.pack();
      return true;
    };
    if (llvm::none_of(llvm::reverse(llvm::to_vector(block.getIndices())), packsAlong) &&
        failed(reportMissed(knobs->pack, block.getLoc(),
                            "along no index do work items stream the same tiles, and differ only "
                            "in where they load and store their rows")))
      return failure();
  }
  return success();
}

} // namespace raddle
