// Makes atomic adds give the same bits in any order, where no work item could be made their owner.
// A first run of the block finds each element's largest term. The second adds the terms as
// integers, in units of 2⁻³² of that.
//
//                              parallel { fetch_max(peak[ids], abs(t)) }
//     parallel {               parallel { units[ids] += i64(t / peak[ids] * 2³²) }
//       sum[ids] += t }   →    parallel { sum[:] += f32(units[:]) * 2⁻³² * peak[:] }
#include "compiler/analysis/queries.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

constexpr double unitsPerPeak = 0x1p32;

/// Whether a load or a store reaches the same elements whenever `add` runs. Either stands for a
/// write of the source, so no other work item may read those.
bool isBesideWrite(Operation *add) {
  Address address = Address::of(add);
  auto isAdjointOfWrite = [](Operation *op) { return isRead(op) || (isWrite(op) && !isAdd(op)); };
  return llvm::any_of(
      accessesOf(address.tensor, blockOf(add), isAdjointOfWrite), [&](Operation *op) {
        return op->getBlock()->findAncestorOpInBlock(*add) && Address::of(op).isLike(address);
      });
}

/// A work item that also reads the tensor orders its own adds.
void requireOwnElements(Operation *add) {
  SmallVector<Index> items =
      llvm::filter_to_vector(indicesAround(add), std::mem_fn(&Index::isParallel));
  if (!separates(add, items) && !isBesideWrite(add))
    frontend::fail(add->getLoc(),
                   "the gradient of this load can't be summed in a fixed order, as the block also "
                   "writes its tensor, and several work items or indices may share an element");
}

/// Has `block` run in each round of `model`, by making a count depend on the round.
void repeatLike(tile::ParallelOp block, tile::ParallelOp model) {
  auto kernel = model->getParentOfType<tile::KernelOp>();
  TileBuilder host = hostBuilder(kernel);
  for (tile::RoundOp round : llvm::to_vector(kernel.getOps<tile::RoundOp>()))
    if (OpOperand &count = block->getOpOperand(0); llvm::is_contained(round.getRun(), model))
      count.set(host.scalars().max(count.get(), host.scalars().sub(0, round.getResult())));
}

} // namespace

void addInFixedPoint(tile::ParallelOp block) {
  llvm::MapVector<Value, SmallVector<Operation *>> unordered;
  llvm::SetVector<Value> updated;
  block.walk([&](Operation *op) {
    Value tensor = isWrite(op) ? tile::tensorAccessedBy(op) : Value();
    if (tensor && !accessesOf(tensor, block, isRead).empty()) {
      updated.insert(tensor);
      if (isAdd(op))
        requireOwnElements(op);
    } else if (tensor && isAdd(op)) {
      unordered[tensor].push_back(op);
    }
  });
  unordered.remove_if([](const auto &each) { return areDisjoint(each.second); });
  if (unordered.empty())
    return;

  TileBuilder before = TileBuilder::before(block), after = before;
  after.setInsertionPointAfter(block);
  // The first run must leave no trace in what the second reads.
  IRMapping mapping;
  for (Value tensor : updated) {
    mapping.map(tensor, addTensorLike(tensor, "trial", tile::Access::Scratch));
    if (llvm::any_of(tensor.getUsers(),
                     [&](Operation *user) {
                       return !isa<tile::ShapeOp, tile::ExtentOp>(user) && !block->isAncestor(user);
                     }) ||
        llvm::any_of(accessesOf(tensor, block, isWrite), isAdd))
      repeatLike(copy(before, tensor, mapping.lookup(tensor)), block);
  }
  Operation *trial = before.clone(*block, mapping);
  SmallVector<Operation *> writes = llvm::filter_to_vector(collect<Operation *>(block), isWrite);
  before.setInsertionPoint(trial);
  for (auto &[tensor, adds] : unordered) {
    Value peaks = addTensorLike(tensor, "peaks", tile::Access::Scratch);
    Value units = addTensorLike(tensor, "units", tile::Access::Scratch, before.getI64Type());
    repeatLike(sweep(before, tensor,
                     [&](TileBuilder &b, const Address &address) {
                       for (Value each : {peaks, units})
                         address.in(each).store(b, b.zeros(address.shape()));
                     }),
               block);
    for (Operation *add : adds) {
      Operation *twin = mapping.lookup(add);
      TileBuilder b = TileBuilder::before(twin);
      Address::of(twin).in(peaks).fetchMax(b, b.createOrFold<math::AbsFOp>(twin->getOperand(0)));
      b.setInsertionPoint(add);
      Address address = Address::of(add);
      Value share = b.div(add->getOperand(0), address.in(peaks).load(b));
      address.in(units).store(b, b.mul(share, unitsPerPeak), /*adds=*/true);
    }
    repeatLike(sweep(after, tensor,
                     [&](TileBuilder &b, const Address &address) {
                       Value share = b.mul(b.widen(address.in(units).load(b)), 1 / unitsPerPeak);
                       address.store(b, b.mul(share, address.in(peaks).load(b)), /*adds=*/true);
                     }),
               block);
  }
  for (Operation *write : writes) {
    Value tensor = tile::tensorAccessedBy(write);
    if (!updated.contains(tensor))
      mapping.lookup(write)->erase();
    if (unordered.contains(tensor))
      write->erase();
  }
}

} // namespace raddle::gradient
