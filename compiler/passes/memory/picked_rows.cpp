#include "compiler/passes/memory/picked_rows.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/ranges.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

StringRef obstacleTo(PickedRows rows, int contiguous, TensorClasses tensors) {
  auto gather = dyn_cast<GatherOp>(rows.source.getOperation());
  if (gather && std::cmp_equal(gather.getAlong(), contiguous))
    return "it is gathered along its contiguous axis; store it so that whole rows are picked";
  if (asyncBytes(rows.source.getWindowOp(), contiguous, tensors) == 0)
    return "its rows are not known to be contiguous and 4-byte aligned; pad them to 16 bytes";
  if (gather && !canPick(gather.getIndices(), gather.getAlong()))
    return "its indices come from a reduction, a product or a loop's variable; store them first, "
           "in a block of their own";
  if (dependsOnWrites(rows.source) || (rows.kept && dependsOnWrites(rows.kept.getDefiningOp())))
    return "it depends on what the work item writes; write that in a block of its own";
  return "";
}

} // namespace

std::optional<PickedRows> PickedRows::of(Value matrix, TensorClasses tensors) {
  PickedRows rows{.matrix = matrix};
  Value tile = matrix;
  if (auto select = tile.getDefiningOp<arith::SelectOp>();
      select && tileOf(select.getCondition()) &&
      matchPattern(select.getFalseValue(), m_PosZeroFloat())) {
    rows.kept = select.getCondition();
    tile = select.getTrueValue();
  }
  auto reshape = tile.getDefiningOp<tile::ReshapeOp>();
  if (reshape)
    tile = reshape.getSource();
  rows.source = tile.getDefiningOp<GlobalAccess>();
  if (!rows.source || tileOf(matrix).getRank() != 2 || (tile == matrix && !rows.source.isIndexed()))
    return std::nullopt;

  WindowOp window = rows.source.getWindowOp();
  int contiguous = static_cast<int>(window.getShape().size()) - 1;
  if (!reshape)
    contiguous = contiguousAxis(window, tensors).value_or(contiguous);
  rows.rowAxis = reshape ? 0 : 1 - contiguous;
  if (window.getShape().size() < 2 ||
      window.getShape()[contiguous] != tileOf(matrix).getDimSize(1 - rows.rowAxis) ||
      (rows.kept && !canPick(rows.kept, rows.rowAxis)))
    return std::nullopt;
  rows.obstacle = obstacleTo(rows, contiguous, tensors);
  return rows;
}

ElementPicker &RowPicker::pickerFor(int64_t count, int64_t divisor, int64_t modulus) {
  return pickers.try_emplace({count, divisor, modulus}, count, divisor, modulus).first->second;
}

RowPicks RowPicker::pick(PickedRows rows) {
  ImplicitLocOpBuilder builder(rows.source.getLoc(), rows.matrix.getDefiningOp());
  WindowOp whole = rows.source.getWindowOp();
  auto gather = dyn_cast<GatherOp>(rows.source.getOperation());
  RankedTensorType matrix = tileOf(rows.matrix);
  int64_t count = matrix.getDimSize(rows.rowAxis), rank = std::ssize(whole.getShape());
  int64_t contiguous = rows.rowAxis == 0 ? rank - 1 : 0;

  RowPicks result;
  int64_t divisor = 1;
  for (int64_t axis : llvm::reverse(llvm::seq(rank))) {
    if (axis == contiguous)
      continue;
    int64_t extent = whole.getShape()[axis];
    ElementPicker &picker = pickerFor(count, std::exchange(divisor, divisor * extent), extent);
    bool isGathered = gather && std::cmp_equal(gather.getAlong(), axis);
    result.axes.push_back(whole.getAxes()[axis]);
    result.picks.push_back(isGathered ? picker.pick(gather.getIndices(), axis)
                                      : picker.positions(builder));
  }

  if (rows.kept) {
    // A row that is masked is picked from before the tensor's start.
    ElementPicker &picker = pickerFor(count, 1, count);
    bool isNear = Ranges().fitsI32(whole.getOffsets()[result.axes.front()]);
    result.picks.front() =
        arith::SelectOp::create(builder, picker.pick(rows.kept, rows.rowAxis), result.picks.front(),
                                picker.constant(builder, isNear ? INT32_MIN : INT64_MIN / 2));
  }

  SmallVector<int64_t, 2> axes(2, whole.getAxes()[contiguous]);
  axes[rows.rowAxis] = result.axes.front();
  result.window = cast<WindowOp>(builder.clone(*whole));
  result.window.setAxes(axes);
  result.window.getResult().setType(builder.getType<WindowType>(matrix));
  return result;
}

RegisterLayout pickLayout(int64_t rows, int64_t warps) {
  int64_t lanes = std::clamp<int64_t>(llvm::PowerOf2Ceil(llvm::divideCeilSigned(rows, warps)),
                                      SharedLayout::rowsPerAtom, warpSize);
  return RegisterLayout::fromDigits(
      1, {{lanes, 0, 1}, {warpSize / lanes}, {warps, 0, lanes}},
      {{llvm::divideCeilSigned(rows, lanes * warps), 0, lanes * warps}});
}

} // namespace raddle
