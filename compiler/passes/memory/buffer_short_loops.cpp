// Moves the rows that a short loop loads or stores as one tile, through shared memory. The loop
// then waits for no memory and tests no bounds, and nor do the loads that follow it.
//
//     for j in 16 {                     write (load x[t:t + 16, :]), %rows
//       s = f(s, load x[t + j, :])  →   for j in 16 { s = f(s, read %rows[j]);  write s, %made[j] }
//       store s, y[t + j, :] }          store (read %made), y[t:t + 16, :]
#include "compiler/analysis/access.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/movement.h"
#include "compiler/passes/memory/held_tiles.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// All of a loop's accesses to one tensor, if they take each of some adjoining rows once.
struct Rows {
  SmallVector<GlobalAccess> accesses;
  int64_t axis = 0; ///< The tensor's, along which the rows follow each other.
  LinearForm first;
  int64_t count = 0;
  int64_t step = 0;            ///< From an access's row in one iteration to that in the next.
  SmallVector<int64_t> starts; ///< Each access's row in the first iteration, counted from `first`.

  static std::optional<Rows> of(ArrayRef<GlobalAccess> accesses, scf::ForOp loop, int64_t trips);

  WindowOp model() const { return GlobalAccess(accesses.front()).getWindowOp(); }
  /// Where the tile of all rows has their axis.
  int64_t position() const {
    return llvm::lower_bound(model().getAxes(), axis) - model().getAxes().begin();
  }

  RankedTensorType tile() const {
    SmallVector<int64_t> shape(model().getShape());
    shape.insert(shape.begin() + position(), count);
    return RankedTensorType::get(shape, model().getElementType());
  }

  WindowOp windowOfAll(ImplicitLocOpBuilder &builder) const {
    SmallVector<Value> offsets(model().getOffsets());
    offsets[axis] = first.build(builder, builder.getLoc());
    SmallVector<int64_t> axes(model().getAxes());
    axes.insert(axes.begin() + position(), axis);
    return WindowOp::create(builder, builder.getType<WindowType>(tile()), model().getTensor(),
                            offsets, axes, model().getBoundedAxes(), model().getLower(),
                            model().getUpper());
  }
};

std::optional<Rows> Rows::of(ArrayRef<GlobalAccess> accesses, scf::ForOp loop, int64_t trips) {
  Rows rows{llvm::to_vector(accesses)};
  WindowOp model = rows.model();
  auto moves = [&](Value value) { return !loop.isDefinedOutsideOfLoop(value); };
  rows.axis = llvm::find_if(model.getOffsets(), moves) - model.getOffsets().begin();
  Type element = model.getElementType();
  if (llvm::count_if(model->getOperands(), moves) != 1 ||
      rows.axis == std::ssize(model.getOffsets()) ||
      llvm::is_contained(model.getAxes(), rows.axis) || !llvm::is_sorted(model.getAxes()) ||
      !element.isFloat() || tile::isNarrow(element))
    return std::nullopt;

  auto isOfOneKind = [&](GlobalAccess access) {
    return isa<LoadOp, StoreOp>(access) && access->getBlock() == loop.getBody() &&
           access.writes() == rows.accesses.front().writes() &&
           access.getAdd() == rows.accesses.front().getAdd();
  };
  for (GlobalAccess access : accesses) {
    LinearForm form = *LinearForm::of(access.getWindowOp().getOffsets()[rows.axis]);
    int64_t step = form.take(loop.getInductionVar());
    rows.starts.push_back(std::exchange(form.constant, 0));
    if (rows.starts.size() == 1)
      std::tie(rows.first, rows.step) = std::pair(form, step);
    if (!isOfOneKind(access) || !areAlike(access.getWindowOp(), model, rows.axis) ||
        step != rows.step || !form.add(rows.first, -1) || !form.terms.empty() ||
        llvm::any_of(rows.first.terms.keys(), moves))
      return std::nullopt;
  }
  auto [least, most] = std::ranges::minmax(rows.starts);
  if (most - least + 1 != std::abs(rows.step) || std::ssize(accesses) != std::abs(rows.step) ||
      llvm::SmallSetVector<int64_t, 4>(llvm::from_range, rows.starts).size() != accesses.size())
    return std::nullopt;
  rows.count = std::abs(rows.step) * trips;
  rows.first.constant = least + std::min<int64_t>(rows.step, 0) * (trips - 1);
  for (int64_t &start : rows.starts)
    start -= rows.first.constant;
  return rows;
}

/// A scalar passes as a tile of one element.
void redirect(Operation *access, Value scratch, Value start, ArrayRef<int64_t> strides) {
  ImplicitLocOpBuilder builder(access->getLoc(), access);
  Type type = isa<StoreOp>(access) ? access->getOperand(0).getType() : access->getResultTypes()[0];
  bool isScalar = strides.empty();
  Type tile = isScalar ? RankedTensorType::get(1, type) : type;
  SmallVector<int64_t> own = isScalar ? SmallVector<int64_t>{1} : llvm::to_vector(strides);
  if (isa<StoreOp>(access)) {
    Value value = builder.createOrFold<tile::BroadcastOp>(tile, access->getOperand(0));
    WriteOp::create(builder, value, scratch, start, own);
  } else {
    Value value = ReadOp::create(builder, tile, scratch, start, own);
    access->getResult(0).replaceAllUsesWith(isScalar ? tile::ExtractOp::create(builder, type, value)
                                                     : value);
  }
  access->erase();
}

void buffer(const Rows &rows, scf::ForOp loop, HeldTiles &held) {
  if (!held.hasRoomFor(rows.tile()))
    return;
  ImplicitLocOpBuilder builder(rows.model().getLoc(), loop);
  remark(builder.getLoc(), "load_ahead.rows", "{count} rows of {tensor} move as one tile",
         rows.count, nameOf(rows.model()));
  GlobalAccess model = rows.accesses.front();
  WindowOp all = rows.windowOfAll(builder);
  Value scratch =
      model.writes() ? held.storeAfter(loop, all, model.getAdd()) : held.load(all, loop);

  SmallVector<int64_t> strides = Placement::rowMajor(rows.tile()).strides;
  int64_t rowStride = strides[rows.position()];
  strides.erase(strides.begin() + rows.position());
  for (auto [access, start] : llvm::zip(rows.accesses, rows.starts)) {
    builder.setInsertionPoint(access);
    ScalarBuilder scalars(builder, access->getLoc());
    Value row = scalars.add(scalars.mul(loop.getInductionVar(), rows.step), start);
    redirect(access, scratch, scalars.mul(row, rowStride), strides);
  }
}

void bufferRows(scf::ForOp loop, HeldTiles &held) {
  constexpr int64_t fewestTrips = 4;
  std::optional<int64_t> trips = getConstantIntValue(loop.getUpperBound());
  if (trips < fewestTrips || trips > tile::maxTileElements ||
      !isZeroInteger(loop.getLowerBound()) || !isOneInteger(loop.getStep()) ||
      tile::continuationOf(loop) || collect<scf::ForOp>(loop).size() > 1)
    return;
  llvm::MapVector<unsigned, SmallVector<GlobalAccess>> byTensor;
  loop.walk(
      [&](GlobalAccess access) { byTensor[access.getWindowOp().getArgument()].push_back(access); });
  for (ArrayRef<GlobalAccess> accesses : byTensor.values())
    if (std::optional<Rows> rows = Rows::of(accesses, loop, *trips))
      buffer(*rows, loop, held);
}

} // namespace

LogicalResult bufferShortLoops(tile::KernelOp kernel, const PassContext &context) {
  // Where there are products or a pin, channels bring a loop's loads.
  if (contains<AsyncMma>(kernel) || context.knobs.loadAhead.pin)
    return success();
  RoleOp role = consumerOf(kernel);
  HeldTiles held(role);
  for (scf::ForOp loop : collect<scf::ForOp>(role))
    bufferRows(loop, held);
  for (LoadOp load : collect<LoadOp>(role))
    held.serve(load);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
