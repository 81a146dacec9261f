// An operand that is a few thick slices, such as the pages of a cache, becomes a stack of plain
// loads. TMA can do those, and each needs only a scalar index. Thinner slices are left to cp.async.
//
//     let pages = table[span(j, 2)]                 let first, second = table[j], table[j + 1]
//     reshape(k[pages, :, :], 2 * PAGE, D)     →    concat(k[first, :, :], k[second, :, :], 0)

#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/mma/tile_slicer.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/prepare/element_picker.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// Each slice costs the producer some instructions.
constexpr int64_t mostSlices = 16;

bool stack(GlobalAccess access, tile::ReshapeOp matrix, const PassContext &context) {
  WindowOp whole = access.getWindowOp();
  ArrayRef<int64_t> shape = whole.getShape();
  auto gather = dyn_cast<GatherOp>(access.getOperation());
  if (shape.size() != 3 || shape[0] > mostSlices || shape[1] % SharedLayout::rowsPerAtom != 0 ||
      tileOf(matrix).getShape() != ArrayRef<int64_t>{shape[0] * shape[1], shape[2]} ||
      (gather && (gather.getAlong() != 0 || !canPick(gather.getIndices(), 0))) ||
      !tmaObstacle(whole, 2, SharedLayout::widestSwizzle, context.tensors, context.target).empty())
    return false;

  remark(access.getLoc(), "load.stacked", "the {access} becomes {loads} plain loads",
         gather ? "gather" : "load", shape[0]);
  ImplicitLocOpBuilder builder(access.getLoc(), access);
  RankedTensorType slice = tileOf(matrix).clone(shape.drop_front());
  Value stacked;
  for (int64_t position : llvm::seq(shape[0])) {
    ElementPicker picker(position);
    Value index = gather ? picker.pick(gather.getIndices(), 0) : picker.positions(builder);
    WindowOp window = shiftWindow(builder, access.getLoc(), whole, 0, index, slice);
    window.setAxes(whole.getAxes().drop_front());
    Value load = LoadOp::create(builder, slice, window);
    stacked = stacked ? tile::ConcatOp::create(builder, stacked, load, 0) : load;
  }
  matrix.replaceAllUsesWith(stacked);
  return true;
}

} // namespace

LogicalResult stackGathers(tile::KernelOp kernel, const PassContext &context) {
  bool changed = false;
  for (tile::ReshapeOp matrix : collect<tile::ReshapeOp>(kernel))
    if (auto access = matrix.getSource().getDefiningOp<GlobalAccess>();
        access && isOnlyMultiplied(matrix, /*orMasked=*/true))
      changed |= stack(access, matrix, context);
  return changed ? simplify(kernel, context) : success();
}

} // namespace raddle
