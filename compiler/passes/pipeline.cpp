#include "compiler/passes/pipeline.h"

#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace raddle {
namespace {

constexpr StringLiteral formAttribute = "sched.form";
constexpr bool changesForm = true;

/// Equal schedules are then equal IR, whichever pins led to them.
LogicalResult dropPins(tile::KernelOp kernel, const PassContext &) {
  setPins(kernel, {});
  kernel->removeAttr(formAttribute);
  kernel->removeAttr(spilledFallback);
  kernel->removeAttr(noOverlapFallback);
  return success();
}

LogicalResult pinBlocks(tile::KernelOp kernel, const PassContext &) {
  return applyBlockPins(kernel);
}

/// The last pass before `pass` that changes the form, or none.
StringRef formBefore(const KernelPass &pass) {
  StringRef form;
  for (const KernelPass &earlier : pipeline()) {
    if (&earlier == &pass)
      return form;
    form = earlier.changesForm ? earlier.name : form;
  }
  return "";
}

struct SplitBlocksPass : PassWrapper<SplitBlocksPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SplitBlocksPass)

  StringRef getName() const override { return getArgument(); }
  StringRef getArgument() const override { return "split-blocks"; }
  StringRef getDescription() const override { return "Make each parallel block a kernel"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<sched::SchedDialect, cf::ControlFlowDialect>();
  }
  void runOnOperation() override {
    if (failed(splitBlocks(getOperation())))
      signalPassFailure();
  }
};

/// An entry of the pipeline, as a pass of MLIR.
class PipelinePass : public PassWrapper<PipelinePass, OperationPass<tile::KernelOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PipelinePass)

  explicit PipelinePass(const KernelPass &pass) : pass(pass) {}

  StringRef getName() const override { return pass.name; }
  StringRef getArgument() const override { return pass.name; }
  StringRef getDescription() const override { return pass.summary; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<sched::SchedDialect, cf::ControlFlowDialect>();
  }
  void runOnOperation() override {
    if (failed(runPass(pass, getOperation())))
      signalPassFailure();
  }

private:
  const KernelPass &pass;
};

} // namespace

ArrayRef<KernelPass> wholeKernelPasses() {
  static const KernelPass passes[] = {
      {"pin-blocks", "Give each block the pins that name it", pinBlocks},
      {"mark-rounds", "Note how often each block is launched", markRounds},
      {"drop-gradients", "Leave out the derivatives that functions declare", dropGradients},
      {"drop-prints", "Leave out what only the interpreter runs", dropPrints},
      {"pack-rows", "Make one tile of the rows of items that share loads", packRows},
      {"find-unused-rows", "Note the loads whose rows past the end reach no store", findUnusedRows},
      {"split-reductions", "Share a loop's iterations among work items", splitReductions},
  };
  return passes;
}

ArrayRef<KernelPass> pipeline() {
  static const KernelPass passes[] = {
      {"reuse-outer-values", "Give work items what their range was computed from",
       reuseOuterValues},
      {"guard-indices", "Send an index that was read outside a view outside too", guardIndices},
      {"expand-sorts", "Turn sorts into reductions, or into a network of shuffles", expandSorts},
      {"simplify", "Fold, and share common subexpressions", simplify},
      {"nest-ranges", "Put all the work in the innermost of dependent ranges", nestRanges},
      {"resolve-views", "Address every access from its tensor argument", resolveViews, changesForm},
      {"split-branching-loops", "Split loops where the index decides a branch",
       splitBranchingLoops},
      {"compact-loops", "Run loops over just the iterations that they take", compactLoops},
      {"unroll-loops", "Unroll short inner loops of dots", unrollLoops},
      {"stack-gathers", "Turn operands of a few thick slices into loads", stackGathers},
      {"form-masks", "Rewrite index comparisons as half-planes", formMasks},
      {"bound-loads", "Turn masks on loaded operands into bounds", boundLoads},
      {"form-ramps", "Rewrite floats made from indices as ramps", formRamps},
      {"relax-divisions", "Let divisions be approximate where a last bit decides nothing",
       relaxDivisions},
      {"fold-scales", "Fold scalar factors into exponentials", foldScales},
      {"widen-scaled-dots", "Apply block scales that no MMA takes", widenScaledDots},
      {"narrow-arithmetic", "Decode quantized elements in 16 bits", narrowArithmetic},
      {"hoist-invariants", "Move invariant code out of loops", hoistInvariants},
      {"relax-alignments", "Assume no alignment of tensors that no tile is moved to or from",
       relaxAlignments},
      {"promote-sums", "Add up short accumulators in f32", promoteSums},
      {"split-accumulators", "Halve sums that can't be held beside their terms", splitAccumulators},
      {"choose-consumers", "Decide how many warpgroups compute", chooseConsumers, changesForm},
      {"select-mmas", "Turn dots into MMAs and place their operands", selectMmas, changesForm},
      {"form-channels", "Send loaded operands straight to shared memory", formChannels,
       changesForm},
      {"buffer-short-loops", "Move the rows of a short loop as one tile", bufferShortLoops},
      {"seesaw", "Have warpgroups that split a sum take turns at its operand", seesaw},
      {"use-tensor-memory", "Keep sums in TMEM, where MMAs accumulate there", useTensorMemory,
       changesForm},
      {"plan-tensor-memory", "Choose TMEM's stages and columns", planTensorMemory, changesForm},
      {"pair-blocks", "Let two CTAs share each MMA", pairBlocks},
      {"assign-layouts", "Give every register tile a layout", assignLayouts, changesForm},
      {"permute-depth", "Renumber a product's depth to suit its left operand", permuteDepth},
      {"defer-reductions", "Join running reductions across threads after their loop",
       deferReductions},
      {"lower-movement", "Rearrange tiles by the cheapest means", lowerMovement, changesForm},
      {"hoist-small-loads", "Move invariant loads of few registers out of loops", hoistSmallLoads},
      {"stream-quantized", "Send codes and their scales through one slot", streamQuantized},
      {"plan-shared-memory", "Choose stages, staging and offsets", planSharedMemory, changesForm},
      {"synchronize", "Order the memory accesses of a replica's threads", synchronize},
      {"keep-reread-rows", "Leave the cache to rows that a later loop reads again", keepRereadRows},
      {"map-work", "Map work items to CTAs and clusters", mapWork, changesForm},
      {"specialize-warps", "Give each end of the channels a role", specializeWarps, changesForm},
      {"load-constants-early", "Load constant tensors under the launch before", loadConstantsEarly},
      {"guard-data-masks", "Skip a mask from data where it hides nothing", guardDataMasks},
      {"schedule-loops", "Find each loop's modulo schedule", scheduleLoops, changesForm},
      {"expand-loops", "Build each loop's prologue, kernel and epilogue", expandLoops, changesForm},
      {"split-masked-loops", "Drop masks where tiles are wholly visible", splitMaskedLoops},
      {"simplify-schedule", "Fold what scheduling exposed", simplify},
      {"defer-stores", "Store a result under the next work item's first MMAs", deferStores},
      {"poll-ahead", "Ask whether a slot is full before waiting for it", pollAhead},
      {"prefetch-constants", "Keep memory busy once a constant's ring is full", prefetchConstants},
      {"await-predecessor", "Sink the loaders' wait for the launch before", awaitPredecessor},
      {"budget-registers", "Share the registers among the roles", budgetRegisters},
      {"drop-pins", "Forget the pins, which have all been applied", dropPins},
  };
  return passes;
}

LogicalResult runPass(const KernelPass &pass, tile::KernelOp kernel, bool verifies) {
  FailureOr<PassContext> context = contextOf(kernel);
  if (failed(context))
    return failure();
  StringRef needed = formBefore(pass);
  auto form = kernel->getAttrOfType<StringAttr>(formAttribute);
  if ((form ? form.getValue() : "") != needed)
    return emitError(kernel.getLoc()) << "'" << pass.name << "' takes the IR that --through="
                                      << (needed.empty() ? "split-blocks" : needed) << " leaves";
  if (failed(pass.run(kernel, *context)))
    return failure();
  if (pass.changesForm)
    kernel->setAttr(formAttribute, StringAttr::get(kernel.getContext(), pass.name));
  if (verifies && failed(verify(kernel)))
    return emitError(kernel.getLoc())
           << "internal error: the pass '" << pass.name << "' left invalid IR";
  return success();
}

bool addPasses(OpPassManager &manager, StringRef last) {
  auto addEach = [&](ArrayRef<KernelPass> passes) {
    OpPassManager &eachKernel = manager.nest<tile::KernelOp>();
    return llvm::any_of(passes, [&](const KernelPass &pass) {
      eachKernel.addPass(std::make_unique<PipelinePass>(pass));
      return pass.name == last;
    });
  };
  if (addEach(wholeKernelPasses()))
    return true;
  manager.addPass(std::make_unique<SplitBlocksPass>());
  return last == SplitBlocksPass().getArgument() || addEach(pipeline());
}

void registerPasses() {
  PassRegistration<SplitBlocksPass>();
  for (const KernelPass &pass : llvm::concat<const KernelPass>(wholeKernelPasses(), pipeline()))
    registerPass([&] { return std::make_unique<PipelinePass>(pass); });
}

void registerPassDialects(DialectRegistry &registry) {
  registry.insert<tile::TileDialect, sched::SchedDialect, cf::ControlFlowDialect>();
  registerLayoutRules(registry);
}

} // namespace raddle
