#include "compiler/passes/memory/held_tiles.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/passes/layout/movement.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/scalar_builder.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Of a tile in each thread, and of all tiles, so that they cost few resident CTAs.
constexpr int64_t mostValues = 32, mostBytes = 64 << 10;

RankedTensorType tileIn(WindowOp window) {
  return RankedTensorType::get(window.getShape(), window.getElementType());
}

int64_t bytesIn(RankedTensorType tile) {
  return tile.getNumElements() * bytesOf(tile.getElementType());
}

Value zeroAt(ImplicitLocOpBuilder &builder) {
  return ScalarBuilder(builder, builder.getLoc()).get(0);
}

Value read(ImplicitLocOpBuilder &builder, RankedTensorType tile, Value scratch) {
  return ReadOp::create(builder, tile, scratch, zeroAt(builder), Placement::rowMajor(tile).strides);
}

/// Where a load for `user` can start: before the first one of a tile in its block, or at `user`.
Operation *earliestPlace(WindowOp window, Operation *user) {
  for (LoadOp first : user->getBlock()->getOps<LoadOp>())
    if (tileOf(first))
      return first->isBeforeInBlock(user) && !isWritable(window) && hoistBefore(window, first)
                 ? first
                 : user;
  return user;
}

/// `tile` as a load gives it after a store to the window: with zeros outside.
Value clipped(ImplicitLocOpBuilder &builder, Value tile, WindowOp window) {
  constexpr int64_t farOutside = int64_t{1} << 40;
  ScalarBuilder scalars(builder, builder.getLoc());
  RankedTensorType type = tileOf(tile);
  Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(type));
  Ranges ranges;
  for (auto [axis, offset] : llvm::enumerate(window.getOffsets())) {
    auto keep = [&](int64_t slope, Value bound) {
      auto slopes = llvm::map_to_vector(
          window.getAxes(), [&](int64_t own) { return std::cmp_equal(own, axis) ? slope : 0; });
      Value mask = MaskOp::create(builder, type.clone(builder.getI1Type()), slopes, bound);
      tile = arith::SelectOp::create(builder, mask, tile, zeros);
    };
    size_t bound = llvm::find(window.getBoundedAxes(), axis) - window.getBoundedAxes().begin();
    bool isBounded = bound < window.getLower().size();
    Value start = scalars.clamp(offset, -farOutside, farOutside);
    if (isBounded || !startsInside(offset, ranges))
      keep(-1, isBounded ? scalars.sub(start, window.getLower()[bound]) : start);
    if (!isBounded && endsInside(offset, window.getSpan(axis), window.getTensor(), axis, ranges))
      continue;
    Value end = isBounded ? window.getUpper()[bound]
                          : builder.createOrFold<tile::ExtentOp>(builder.getI64Type(),
                                                                 window.getTensor(), axis);
    keep(1, scalars.sub(scalars.sub(end, 1), start));
  }
  return tile;
}

} // namespace

bool areAlike(WindowOp a, WindowOp b, int64_t except) {
  auto startAlike = [&](int64_t axis) {
    LinearForm gap = *LinearForm::of(a.getOffsets()[axis]);
    return axis == except || (gap.add(*LinearForm::of(b.getOffsets()[axis]), -1) &&
                              gap.terms.empty() && gap.constant == 0);
  };
  return a.getTensor() == b.getTensor() && a.getType() == b.getType() &&
         a.getProperties() == b.getProperties() && a.getLower() == b.getLower() &&
         a.getUpper() == b.getUpper() &&
         llvm::all_of(llvm::seq<int64_t>(a.getOffsets().size()), startAlike);
}

bool HeldTiles::hasRoomFor(RankedTensorType tile) const {
  Type element = tile.getElementType();
  return element.isFloat() && !tile::isNarrow(element) && tile.getRank() <= tile::maxRank &&
         tile.getNumElements() <= mostValues * threads && bytes + bytesIn(tile) <= mostBytes;
}

Value HeldTiles::load(WindowOp window, Operation *user) {
  const Held *held = find(window, user);
  if (held && !GlobalAccess(held->access).writes())
    return held->scratch;

  ImplicitLocOpBuilder builder(window.getLoc(), earliestPlace(window, user));
  RankedTensorType type = tileIn(window);
  Value tile = held ? clipped(builder, read(builder, type, held->scratch), window)
                    : LoadOp::create(builder, type, window);
  Value scratch = allocate(builder, type);
  WriteOp::create(builder, tile, scratch, zeroAt(builder), Placement::rowMajor(type).strides);
  if (!held)
    tiles.push_back({tile.getDefiningOp<GlobalAccess>(), scratch});
  return scratch;
}

Value HeldTiles::storeAfter(Operation *maker, WindowOp window, bool adds) {
  ImplicitLocOpBuilder builder(window.getLoc(), maker);
  Value scratch = allocate(builder, tileIn(window));
  builder.setInsertionPointAfter(maker);
  auto store = StoreOp::create(builder, read(builder, tileIn(window), scratch), window, adds,
                               /*partial=*/false);
  if (!adds)
    tiles.push_back({store, scratch});
  return scratch;
}

void HeldTiles::serve(LoadOp op) {
  RankedTensorType type = tileOf(op);
  WindowOp window = op.getWindowOp();
  if (!type || llvm::any_of(tiles, [&](const Held &each) { return each.access == op; }))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value tile;
  if (const Held *held = find(window, op)) {
    tile = read(builder, type, held->scratch);
    tile = GlobalAccess(held->access).writes() ? clipped(builder, tile, window) : tile;
  } else if (followsHeldLoad(op) && hasRoomFor(type) && earliestPlace(window, op) != op) {
    tile = read(builder, type, load(window, op));
  }
  if (tile)
    IRRewriter(op).replaceOp(op, tile);
}

const HeldTiles::Held *HeldTiles::find(WindowOp window, Operation *user) const {
  auto overwrites = [&](Operation &op) {
    return containsOp(&op, [&](Operation *each) {
      auto access = dyn_cast<GlobalAccess>(each);
      return access && access.writes() && access.getWindowOp().getTensor() == window.getTensor();
    });
  };
  const Held *found = llvm::find_if(tiles, [&](Held each) {
    return each.access->getBlock() == user->getBlock() && each.access->isBeforeInBlock(user) &&
           areAlike(each.access.getWindowOp(), window) &&
           std::none_of(std::next(each.access->getIterator()), user->getIterator(), overwrites);
  });
  return found == tiles.end() ? nullptr : found;
}

bool HeldTiles::followsHeldLoad(Operation *user) const {
  return llvm::any_of(tiles, [&](Held each) {
    return !each.access.writes() && each.access->getBlock() == user->getBlock() &&
           each.access->isBeforeInBlock(user);
  });
}

Value HeldTiles::allocate(ImplicitLocOpBuilder &builder, RankedTensorType tile) {
  bytes += bytesIn(tile);
  return AllocOp::create(builder, builder.getType<ScratchType>(), bytesIn(tile));
}

} // namespace raddle
