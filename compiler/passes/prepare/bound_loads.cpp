// Where a mask zeroes the first or the last rows of a loaded operand, the load gets a bound
// instead. The operand then goes straight to shared memory, and not through the registers.
//
//     where(rows(j) < n, v[j, :], 0)     →     %w = sched.window %v[j, 0] bounds [0] [0] [n]
//                                              sched.load %w
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The one axis along which a mask changes, by single steps.
std::optional<int> axisOf(MaskOp mask) {
  ArrayRef<int64_t> slopes = mask.getCoefficients();
  if (slopes.size() != 2 || std::abs(slopes[0]) + std::abs(slopes[1]) != 1)
    return std::nullopt;
  return slopes[0] == 0;
}

/// Narrows a window, whose first row is `firstRow` of the masked tile, to what the mask keeps.
void narrow(WindowOp window, MaskOp mask, int64_t firstRow) {
  OpBuilder builder(window);
  ScalarBuilder scalars(builder, mask.getLoc());
  int along = *axisOf(mask);
  int64_t axis = window.getAxes()[along], reach = tileOf(mask).getDimSize(along);
  if (!llvm::is_contained(window.getBoundedAxes(), axis)) {
    SmallVector<int64_t> bounded(window.getBoundedAxes());
    bounded.push_back(axis);
    window.setBoundedAxes(bounded);
    window.getLowerMutable().append(scalars.get(0));
    window.getUpperMutable().append(builder.createOrFold<tile::ExtentOp>(
        mask.getLoc(), builder.getI64Type(), window.getTensor(), axis));
  }
  size_t index = llvm::find(window.getBoundedAxes(), axis) - window.getBoundedAxes().begin();
  Value origin = scalars.sub(scalars.clamp(window.getOffsets()[axis], INT64_MIN / 2, INT64_MAX / 2),
                             along == 0 ? firstRow : 0);
  Value bound = scalars.clamp(mask.getBound(), -reach, reach);
  bool keepsFirst = mask.getCoefficients()[along] > 0;
  Value edge = keepsFirst ? scalars.add(scalars.add(origin, bound), 1) : scalars.sub(origin, bound);
  edge = scalars.clamp(edge, window.getLower()[index], window.getUpper()[index]);
  (keepsFirst ? window.getUpperMutable() : window.getLowerMutable())[index].set(edge);
}

void bound(arith::SelectOp select, const PassContext &context) {
  // Several conditions on the rows are joined as a column, and then broadcast.
  auto broadcast = select.getCondition().getDefiningOp<tile::BroadcastOp>();
  SmallVector<MaskOp> masks =
      conjoinedMasks(broadcast ? broadcast.getSource() : select.getCondition());
  SmallVector<LoadOp> loads = stackedLoads(select.getTrueValue());
  if (masks.empty() || loads.empty() || !isOnlyMultiplied(select) ||
      !matchPattern(select.getFalseValue(), m_PosZeroFloat()))
    return;
  for (LoadOp load : loads) {
    // The loads move to the mask, and no edge may run through a row.
    WindowOp window = load.getWindowOp();
    if (isWritable(window) || llvm::any_of(masks, [&](MaskOp mask) {
          std::optional<int> axis = axisOf(mask);
          return !axis || axis == contiguousAxis(window, context.tensors) ||
                 tileOf(mask).getDimSize(*axis) != tileOf(select).getDimSize(*axis);
        }))
      return;
  }

  remark(select.getLoc(), "load.bounded", "the mask becomes a bound of the load");
  ImplicitLocOpBuilder builder(select.getLoc(), select);
  Value stacked;
  for (LoadOp load : loads) {
    auto window = cast<WindowOp>(builder.clone(*load.getWindowOp()));
    for (MaskOp mask : masks)
      narrow(window, mask, stacked ? tileOf(stacked).getDimSize(0) : 0);
    Value bounded = LoadOp::create(builder, load.getLoc(), load.getType(), window);
    stacked = stacked ? tile::ConcatOp::create(builder, stacked, bounded, 0) : bounded;
  }
  select.replaceAllUsesWith(stacked);
}

} // namespace

LogicalResult boundLoads(tile::KernelOp kernel, const PassContext &context) {
  kernel.walk([&](arith::SelectOp select) { bound(select, context); });
  return success();
}

} // namespace raddle
