// Makes each parallel block a kernel of its own, which the later passes schedule by itself. The
// caller's pins are meant for the first block, and a later one keeps those that it can honour. A
// block whose operands may be repacked becomes several kernels; see repack_operands.cpp.
//
//     tile.kernel @k {                   tile.kernel @k { tile.parallel { a } }
//       tile.parallel { a }        →     tile.kernel @k_2 { tile.parallel { b } }
//       tile.parallel { b } }
#include "compiler/analysis/access.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/tile/repack_operands.h"

using namespace mlir;

namespace raddle {
namespace {

/// Found by trial, since any pass may refuse a pin.
bool canHonour(tile::KernelOp kernel, const Pins &pins) {
  ScopedDiagnosticHandler silence(kernel.getContext(), [](Diagnostic &) {});
  OwningOpRef<tile::KernelOp> copy = kernel.clone();
  setPins(*copy, pins);
  return succeeded(keepSourcePins(*copy)) && llvm::all_of(pipeline(), [&](const KernelPass &pass) {
           return succeeded(runPass(pass, *copy));
         });
}

void dropUnhonouredPins(tile::KernelOp kernel, size_t block) {
  Pins kept;
  for (const auto &pin : pinsOf(kernel)) {
    kept.insert(pin);
    if (canHonour(kernel, kept))
      continue;
    kept.erase(pin.first);
    remark(kernel.getLoc(), pin.first + ".pin_dropped",
           "block {block} can't follow the pin, and chooses for itself", block + 1);
  }
  setPins(kernel, kept);
}

void moveFindings(tile::ParallelOp block, tile::KernelOp kernel) {
  for (StringRef name : {unusedRowsAttribute, joinAttribute, sched::roundsAttribute})
    if (Attribute finding = block->removeAttr(name))
      kernel->setAttr(name, finding);
}

LogicalResult split(tile::KernelOp whole, std::optional<size_t> only) {
  FailureOr<PassContext> context = contextOf(whole);
  if (failed(context))
    return failure();
  SmallVector<Repacking> repackings;
  for (tile::ParallelOp block : llvm::to_vector(whole.getOps<tile::ParallelOp>())) {
    FailureOr<Knobs> own = Knobs::read(block);
    if (failed(own))
      return failure();
    context->knobs = *own;
    repackings.push_back(planRepacking(block, *context));
  }
  repackings.resize(std::max<size_t>(repackings.size(), 1));

  OpBuilder builder(whole);
  std::string name = whole.getSymName().str();
  size_t written = 0; // Blocks of the source.
  for (auto [kept, repacking] : llvm::enumerate(repackings)) {
    IRMapping mapping;
    auto kernel = cast<tile::KernelOp>(builder.clone(*whole, mapping));
    for (auto [index, block] : llvm::enumerate(llvm::to_vector(kernel.getOps<tile::ParallelOp>())))
      if (index == kept)
        moveFindings(block, kernel);
      else
        block.erase();
    written += !kernel->hasAttr(joinAttribute);
    if (only && *only + 1 != written) {
      kernel.erase();
      continue;
    }
    if (kernel->hasAttr(joinAttribute)) {
      kernel.setSymName(name + "_join");
      setPins(kernel, {});
    } else if (written > 1) {
      kernel.setSymName(name = (whole.getSymName() + "_" + Twine(written)).str());
      dropUnhonouredPins(kernel, written - 1);
    }
    if (failed(keepSourcePins(kernel)))
      return failure();
    if (repacking.pays)
      repack(kernel, {mapping.lookup(repacking.pays), repacking.copies});
  }
  whole.erase();
  return success();
}

} // namespace

LogicalResult splitBlocks(ModuleOp module, std::optional<size_t> only) {
  return success(
      llvm::all_of(llvm::to_vector(module.getOps<tile::KernelOp>()),
                   [&](tile::KernelOp kernel) { return succeeded(split(kernel, only)); }));
}

} // namespace raddle
