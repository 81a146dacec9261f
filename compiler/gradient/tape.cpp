#include "compiler/gradient/tape.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/ranges.h"
#include "compiler/gradient/tensors.h"
#include "compiler/passes/count_limit.h"

using namespace mlir;

namespace raddle::gradient {

Value hostLimitOf(const Index &index) {
  constexpr int64_t mostReserved = 1 << 10;
  tile::ParallelOp block = blockOf(index.owner());
  TileBuilder host = hostBuilder(block->getParentOfType<tile::KernelOp>());
  int64_t greatest = Ranges().greatest(index.count);
  if (Ranges().least(index.count) > tile::maxExtent) // A `while`.
    return nullptr;
  if (Value limit = limitOf(index.count, block.getRegion(), host); limit && isSmallHostExpr(limit))
    return host.scalars().max(limit, 0);
  return greatest <= mostReserved ? host.scalars().get(std::max<int64_t>(greatest, 0)) : nullptr;
}

int64_t bitsOf(Value value) {
  return llvm::product_of(shapeOf(value)) * getElementTypeOrSelf(value).getIntOrFloatBitWidth();
}

int64_t stateBitsOf(scf::ForOp loop) {
  return llvm::sum_of(llvm::map_range(loop.getResults(), bitsOf));
}

bool isThin(scf::ForOp loop) {
  constexpr int64_t affordableState = 4;
  int64_t loaded = 0;
  loop.walk([&](Operation *op) {
    if (isRead(op) && dependsOn(op->getResult(0), loop.getInductionVar()))
      loaded += bitsOf(op->getResult(0));
  });
  return stateBitsOf(loop) > affordableState * loaded;
}

Tape::Tape(tile::KernelOp kernel, const Twine &name, Type type, ArrayRef<Value> limits,
           Location location)
    : place{.shape = Shape(tile::shapeOf(type))}, element(getElementTypeOrSelf(type)),
      limits(limits) {
  // A launch refuses an extent this large, and its square doesn't wrap.
  constexpr int64_t tooMany = tile::maxExtent + 1;
  TileBuilder host = hostBuilder(kernel);
  ScalarBuilder scalars = host.scalars();
  Value slots = scalars.get(1);
  for (Value limit : limits)
    slots = scalars.min(scalars.mul(slots, scalars.min(limit, tooMany)), tooMany);
  place.extents.push_back(slots);
  place.address.axes.emplace_back();
  Shape lengths = llvm::filter_to_vector(place.shape, [](int64_t extent) { return extent > 1; });
  if (std::ssize(lengths) == tile::maxRank)
    lengths = {llvm::product_of(lengths)};
  for (int64_t length : lengths) {
    place.extents.push_back(scalars.get(length));
    place.address.axes.push_back({.offset = scalars.get(0), .length = length});
  }
  // Scratch memory holds whole bytes.
  place.allocate(kernel, name, tile::isPacked(element) ? host.getF16Type() : element, location);
}

Place Tape::slotAt(TileBuilder &builder, ValueRange indices) const {
  ScalarBuilder scalars = builder.scalars();
  Place slot = place;
  Value &position = slot.address.axes.front().offset = scalars.get(0);
  for (auto [index, limit] : llvm::zip_equal(indices, limits))
    position = scalars.add(scalars.mul(position, limit), index);
  return slot;
}

void Tape::store(TileBuilder &builder, ValueRange indices, Value value) const {
  slotAt(builder, indices).store(builder, value);
}

Value Tape::load(TileBuilder &builder, ValueRange indices) const {
  return builder.cast(slotAt(builder, indices).load(builder), element);
}

} // namespace raddle::gradient
