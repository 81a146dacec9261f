// Makes and uses an oversized tensor a part at a time. The blocks from the one that stores it to
// the last that loads it run in rounds, each over its share of one axis.
//
//     parallel m, n { ds[m, n] = … }            for r in 8 {
//     parallel n, k { for m { … ds[m, n] } } →    parallel m, n in part(r) { ds[m, n - r * W] = … }
//                                                 parallel n in part(r), k { … } }
#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/queries.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tensors.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// The tensor then takes an eighth of the memory, and what the rounds add to is read eight times.
constexpr int64_t roundCount = 8;
/// A part is a multiple of this, which most tile sizes divide. Blocks may then choose theirs apart.
constexpr int64_t usualQuantum = 768;

bool isAccess(Operation *op) { return isRead(op) || isWrite(op); }

/// A block's tiles along the oversized axis lie at `index * length + rest`.
struct Walk {
  Value index;
  int64_t length;
  LinearForm rest; ///< Of an interchanged loop that starts where a mask does.
};

std::optional<Walk> walkOf(tile::ParallelOp block, ArrayRef<Oversized> oversized) {
  for (const auto &[tensor, axis] : oversized)
    for (Operation *access : accessesOf(tensor, block, isAccess)) {
      LinearForm offset = formOf(Address::of(access).axes[axis].offset);
      for (SmallVector<Index> indices = indicesAround(access);
           const Index &index : llvm::reverse(indices))
        if (int64_t length = offset.take(index.value))
          return Walk{index.value, length, offset};
    }
  return std::nullopt;
}

} // namespace

bool isSummedOverRounds(Operation *add, ArrayRef<Oversized> oversized) {
  std::optional<Walk> walk = walkOf(blockOf(add), oversized);
  return walk && llvm::none_of(Address::of(add).values(),
                               [&](Value value) { return dependsOn(value, walk->index); });
}

void cutIntoRounds(ArrayRef<Oversized> oversized) {
  tile::KernelOp kernel = kernelOf(oversized.front().tensor);
  SmallVector<tile::ParallelOp> run;
  int64_t quantum = usualQuantum;
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>())
    if (std::optional<Walk> walk = walkOf(block, oversized)) {
      run.push_back(block);
      quantum = std::lcm(quantum, walk->length);
    }
  if (run.empty())
    return;
  // Any other block between them needs nothing of theirs, and runs once.
  for (Operation *op = run.front(); op != run.back();)
    if (Operation *own = std::exchange(op, op->getNextNode()); !llvm::is_contained(run, own))
      own->moveBefore(run.front());

  TileBuilder host = hostBuilder(kernel);
  ScalarBuilder scalars = host.scalars();
  Value extent = declaredExtentsOf(oversized.front().tensor)[oversized.front().axis];
  Value quanta = scalars.ceilDiv(extent, roundCount * quantum),
        width = scalars.mul(quanta, quantum);
  Value round = tile::RoundOp::create(host, host.getI64Type(), roundCount);
  Value left = scalars.sub(extent, scalars.mul(round, width));
  DenseMap<Value, Value> parts;
  for (const auto &[tensor, axis] : oversized) {
    SmallVector<Value> extents(declaredExtentsOf(tensor));
    extents[axis] = scalars.min(extent, width);
    parts[tensor] = addTensor(kernel, "part", tile::Access::Scratch, elementOf(tensor), extents,
                              tensor.getLoc());
    // A reader's last tile may reach further than the writer's, into what the round before has
    // left.
    OpOperand &count =
        fillWithZeros(TileBuilder::before(run.front()), parts[tensor])->getOpOperand(0);
    Value isShort = host.both(scalars.less(0, left), scalars.less(left, extents[axis]));
    count.set(hostBuilder(kernel).scalars().select(isShort, count.get(), 0));
  }
  for (tile::ParallelOp block : run) {
    auto [index, length, rest] = *walkOf(block, oversized);
    Value tiles = scalars.mul(quanta, quantum / length), first = scalars.mul(round, tiles);
    OpOperand &count = countOf(index);
    TileBuilder builder =
        isOnHost(count.get()) && rest.terms.empty() ? host : TileBuilder::before(count.getOwner());
    ScalarBuilder own = builder.scalars();
    // In the index's terms, the part begins at `start`, of which the range lacks the first few.
    Value start = own.sub(first, own.div(rest.build(builder, builder.getLoc()), length));
    Value lacked = distanceBetween(rest, {}) == 0 ? own.get(0) : own.max(own.sub(0, start), 0);
    Value skipped = own.add(start, lacked);
    count.set(own.max(own.min(own.sub(count.get(), skipped), own.sub(tiles, lacked)), 0));
    builder = TileBuilder::after(index);
    auto whole = arith::AddIOp::create(builder, index, skipped);
    index.replaceAllUsesExcept(whole, whole);
    for (const auto &[tensor, axis] : oversized)
      for (Operation *access : accessesOf(tensor, block, isAccess)) {
        builder.setInsertionPoint(access);
        Address address = Address::of(access).in(parts[tensor]);
        address.axes[axis].offset =
            builder.scalars().mul(builder.scalars().add(index, lacked), length);
        if (isRead(access))
          access->getResult(0).replaceAllUsesWith(address.load(builder));
        else
          address.store(builder, access->getOperand(0));
        access->erase();
      }
  }
}

} // namespace raddle::gradient
