#include "compiler/passes/layout/reductions.h"

#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/layout_rules.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// A layout in which one thread holds all the warps' parts of a result. Each thread gathers the
/// results that it needs itself, unless those are many: then the threads share them out, at the
/// price of a second exchange.
RegisterLayout gatheredLayout(tile::ReduceOp reduce, int64_t warps) {
  constexpr int64_t mostGathered = 32;
  const RegisterLayout &layout = layoutOf(reduce.getSource());
  auto axis = static_cast<int>(reduce.getAxis());
  RegisterLayout direct = layout.collapsed(axis).resized(axis, warps);
  if (direct.valueCount() <= mostGathered)
    return direct;
  return coalescedLayout(tileOf(reduce).getShape(), layout.rank() - 1, 1,
                         layout.threadCount() / warpgroupSize)
      .resized(axis, warps);
}

/// The store that is a reduction's only use, or null.
StoreOp storeOf(tile::ReduceOp reduce) {
  OpOperand *use = soleUse(reduce);
  if (use && isa<tile::ReshapeOp>(use->getOwner()))
    use = soleUse(use->getOwner()->getResult(0));
  return dyn_cast_if_present<StoreOp>(use ? use->getOwner() : nullptr);
}

/// The atomic add that is a sum's only use, if other work items add to the same elements. The order
/// of their terms then varies anyway.
StoreOp sharedAddOf(tile::ReduceOp reduce) {
  StoreOp store = storeOf(reduce);
  bool isShared = store && store.getAdd() && isSharedByWorkItems(store.getWindow()) &&
                  !reduce->getParentOfType<tile::KernelOp>().isInvariant();
  // Narrow floats would round each warp's part.
  bool isWideSum = reduce.getKind() == tile::ReduceKind::Sum &&
                   getElementTypeOrSelf(reduce).getIntOrFloatBitWidth() >= 32;
  return isShared && isWideSum ? store : nullptr;
}

/// Has each warp add its own partial sums, so that it needn't meet the others.
bool addPartialSums(tile::ReduceOp reduce) {
  StoreOp store = sharedAddOf(reduce);
  auto axis = static_cast<int>(reduce.getAxis());
  RegisterLayout apart = layoutOf(reduce.getSource()).scattered(axis);
  // Threads that hold the same partial sum would add it twice.
  if (!store || isInTurn(store) ||
      llvm::any_of(apart.threadDigits(), [](Digit digit) { return digit.axis < 0; }))
    return false;
  auto reshape = store.getValue().getDefiningOp<tile::ReshapeOp>();
  std::optional<RegisterLayout> layout =
      reshape ? resultLayout(reshape, apart.collapsed(axis)) : apart.collapsed(axis);
  if (!layout)
    return false;

  ImplicitLocOpBuilder builder(reduce.getLoc(), reduce);
  Value parts = PartialReduceOp::create(builder, reduce.getSource(), axis, reduce.getKind(),
                                        /*acrossLanes=*/true, /*scattered=*/true);
  store.getValueMutable().assign(
      ReinterpretOp::create(builder, withLayout(tileOf(store.getValue()), *layout), parts,
                            llvm::to_vector(llvm::seq<int32_t>(apart.valueCount()))));
  store.setPartial(true);
  if (reshape)
    reshape.erase();
  reduce.erase();
  return true;
}

void splitReduction(tile::ReduceOp reduce) {
  // With fewer lines, the selections of a reduce-scatter cost as much as the shuffles that it
  // saves.
  constexpr int64_t fewestScattered = 8;
  IRRewriter rewriter(reduce);
  Location location = reduce.getLoc();
  auto axis = static_cast<int>(reduce.getAxis());
  RegisterLayout byWarp = layoutOf(reduce.getSource()).partial(axis, warpSize);
  int64_t warps = byWarp.shape()[axis];
  Value parts = PartialReduceOp::create(rewriter, location, reduce.getSource(), axis,
                                        reduce.getKind(), /*acrossLanes=*/true,
                                        warps > 1 && byWarp.valueCount() >= fewestScattered);
  if (warps > 1) {
    parts = ConvertOp::create(rewriter, location,
                              withLayout(tileOf(parts), gatheredLayout(reduce, warps)), parts);
    parts = PartialReduceOp::create(rewriter, location, parts, axis, reduce.getKind(), false);
  }
  // A store takes its tile in any layout.
  StoreOp store = storeOf(reduce);
  auto reshape = store ? store.getValue().getDefiningOp<tile::ReshapeOp>() : nullptr;
  std::optional<RegisterLayout> stored =
      reshape ? resultLayout(reshape, layoutOf(parts)) : layoutOf(parts);
  if (!store || !stored)
    return (void)rewriter.replaceOpWithNewOp<ConvertOp>(reduce, reduce.getType(), parts);
  if (reshape)
    reshape.getResult().setType(withLayout(tileOf(reshape), *stored));
  rewriter.replaceOp(reduce, parts);
}

} // namespace

void lowerReduction(tile::ReduceOp reduce) {
  if (!addPartialSums(reduce))
    splitReduction(reduce);
}

} // namespace raddle
