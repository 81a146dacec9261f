// Checks where parallel blocks stand, and makes each one self-contained.
#include "compiler/frontend/verify/verify.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

/// Blocks stand in the kernel's body, and the ranges of one header may nest.
LogicalResult verifyPlaces(tile::KernelOp kernel) {
  WalkResult walked = kernel.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    Operation *parent = op->getParentOp();
    if (isa<tile::ParallelOp>(op) && !isa<tile::KernelOp, tile::ParallelOp>(parent))
      return op->emitError("a parallel block can't stand in a loop or a branch");
    if (isa<tile::ParallelOp>(op) && isa<tile::ParallelOp>(parent) &&
        !llvm::hasSingleElement(op->getBlock()->getOps<tile::ParallelOp>()))
      return op->emitError("a parallel block holds at most one more; put a second one after it");
    auto item = op->getParentOfType<tile::ParallelOp>();
    if (hasEffect<MemoryEffects::Write>(op) && !isa<tile::ShapeOp, tile::RequireOp>(op) &&
        (!item || !item.getOps<tile::ParallelOp>().empty()))
      return op->emitError() << (isa<tile::PrintOp>(op) ? "a print" : "a store")
                             << " must stand inside the parallel block";
    return WalkResult::advance();
  });
  if (!walked.wasInterrupted() && kernel.getOps<tile::ParallelOp>().empty())
    return kernel.emitError() << "kernel '" << kernel.getSymName()
                              << "' has no parallel block; for a "
                              << "single work item, write 'parallel i in 1 { ... }'";
  return failure(walked.wasInterrupted());
}

/// The run that `block` lies in; empty if no round repeats it.
SmallVector<tile::ParallelOp> runOf(tile::ParallelOp block) {
  for (tile::RoundOp round : block->getBlock()->getOps<tile::RoundOp>())
    if (SmallVector<tile::ParallelOp> run = round.getRun(); llvm::is_contained(run, block))
      return run;
  return {};
}

/// Work items will run copies of `outer` until `last` ends, so nothing may write what that reads.
LogicalResult verifyRepeatable(Operation *outer, tile::ParallelOp last) {
  auto kernel = last->getParentOfType<tile::KernelOp>();
  auto since = llvm::make_range(kernel.getBody()->findAncestorOpInBlock(*outer)->getIterator(),
                                std::next(last->getIterator()));
  WalkResult walked = outer->walk([&](Operation *op) -> WalkResult {
    BlockArgument tensor = tile::tensorAccessedBy(op);
    if (!tensor ||
        llvm::none_of(since, [&](Operation &other) { return tile::writes(&other, tensor); }))
      return WalkResult::advance();
    return op->emitError() << "'" << kernel.getArgumentName(tensor.getArgNumber())
                           << "' may be written, so it can be read only inside the parallel block";
  });
  return failure(walked.wasInterrupted());
}

bool overwrites(Operation *access) {
  return llvm::TypeSwitch<Operation *, bool>(access)
      .Case<tile::StoreOp, tile::ScatterOp>([](auto store) { return !store.getAdd(); })
      .Default(false);
}

/// Whether a block of its run may have stored to `tensor` in the round before.
bool isStoredInRun(Value tensor, tile::ParallelOp block) {
  return llvm::any_of(runOf(block), [&](tile::ParallelOp other) {
    auto findStore = [&](Operation *op) {
      return WalkResult(failure(overwrites(op) && tile::tensorAccessedBy(op) == tensor));
    };
    return other.walk(findStore).wasInterrupted();
  });
}

/// Scratch memory isn't initialized, so its first access must be a store.
LogicalResult verifyScratchIsStored(tile::KernelOp kernel) {
  for (BlockArgument tensor : kernel.getBody()->getArguments()) {
    if (!kernel.isScratch(tensor.getArgNumber()))
      continue;
    for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>()) {
      SmallVector<Operation *> accesses;
      block.walk([&](Operation *op) {
        if (tile::tensorAccessedBy(op) == tensor)
          accesses.push_back(op);
      });
      if (accesses.empty())
        continue;
      // In a loop, a store further down may come first.
      Operation *first = accesses.front(), *repeated = first;
      while (auto loop = repeated->getParentOfType<scf::ForOp>())
        repeated = loop;
      auto mayComeFirst = [&](Operation *access) {
        return overwrites(access) && repeated->isAncestor(access);
      };
      if (llvm::any_of(accesses, mayComeFirst) || isStoredInRun(tensor, block))
        break;
      return first->emitError()
             << "nothing is stored in '" << kernel.getArgumentName(tensor.getArgNumber())
             << "' yet; scratch memory doesn't start at zero, so store to it first";
    }
  }
  return success();
}

/// The ops of the kernel's body that are more than arithmetic on scalars, in order.
llvm::SetVector<Operation *> findDeviceWork(tile::KernelOp kernel) {
  llvm::SetVector<Operation *> work;
  for (Operation &op : *kernel.getBody()) {
    bool usesWork =
        llvm::any_of(op.getOperands(), [&](Value v) { return work.contains(v.getDefiningOp()); });
    bool runsRegion = op.getNumRegions() > 0 && !isa<tile::CustomGradientOp>(op);
    if (!isa<tile::ShapeOp, tile::RequireOp, tile::ParallelOp, tile::RoundOp>(op) &&
        (usesWork || runsRegion || !isMemoryEffectFree(&op) ||
         llvm::any_of(op.getResultTypes(), tile::isTileType)))
      work.insert(&op);
  }
  return work;
}

tile::ParallelOp moveIntoOneItem(tile::ParallelOp block) {
  OpBuilder builder(block);
  Value one = arith::ConstantIntOp::create(builder, block.getLoc(), 1, 64);
  auto outer = tile::ParallelOp::create(builder, block.getLoc(), one);
  outer.setScheduleAttr(cast_if_present<DictionaryAttr>(block.removeScheduleAttr()));
  outer.setPinLocationsAttr(cast_if_present<DictionaryAttr>(block.removePinLocationsAttr()));
  block->moveBefore(outer.getBody()->getTerminator());
  return outer;
}

LogicalResult repeatIn(tile::ParallelOp block, const llvm::SetVector<Operation *> &work) {
  if (llvm::any_of(block.getCounts(), [&](Value v) { return work.contains(v.getDefiningOp()); }))
    block = moveIntoOneItem(block);
  for (tile::ParallelOp level = block; !level.getOps<tile::ParallelOp>().empty();
       level = *level.getOps<tile::ParallelOp>().begin())
    for (Operation &op : *level.getBody())
      if (!isa<tile::ParallelOp>(op) && failed(verifyRepeatable(&op, block)))
        return failure();

  SmallVector<tile::ParallelOp> run = runOf(block);
  // In reverse order, an op's users are copied into the block before the op itself.
  auto isInBlock = [&](OpOperand &use) { return block->isAncestor(use.getOwner()); };
  for (Operation *op : llvm::reverse(work)) {
    if (llvm::none_of(op->getUses(), isInBlock))
      continue;
    if (failed(verifyRepeatable(op, run.empty() ? block : run.back())))
      return failure();
    op->replaceUsesWithIf(OpBuilder::atBlockBegin(block.getBody()).clone(*op)->getResults(),
                          isInBlock);
  }
  return success();
}

} // namespace

void dropGradientsOfScalars(tile::KernelOp kernel) {
  llvm::SetVector<Operation *> work = findDeviceWork(kernel);
  for (Operation *custom : llvm::to_vector(kernel.getOps<tile::CustomGradientOp>()))
    if (!work.contains(custom))
      tile::dropCustomGradients(custom);
}

LogicalResult isolateBlocks(tile::KernelOp kernel) {
  if (failed(verifyPlaces(kernel)) || failed(verifyScratchIsStored(kernel)))
    return failure();
  llvm::SetVector<Operation *> work = findDeviceWork(kernel);
  for (tile::ParallelOp block : llvm::to_vector(kernel.getOps<tile::ParallelOp>()))
    if (failed(repeatIn(block, work)))
      return failure();
  for (Operation *op : llvm::reverse(work))
    op->erase();
  return success();
}

} // namespace raddle::frontend
