// Schedules, lowers and assembles a kernel. ptxas has the last word: where it spills or serializes
// the MMAs, a more modest schedule is tried, and the best attempt is kept with its remarks.
// Each parallel block is scheduled as a kernel of its own, and becomes one step of the launch.
#include "compiler/codegen/backend.h"

#include "compiler/analysis/estimate.h"
#include "compiler/codegen/llvm_backend.h"
#include "compiler/codegen/pipeline.h"
#include "compiler/frontend/host_expr.h"
#include "compiler/frontend/verify/size_limits.h"
#include "compiler/targets/registry.h"
#include "dialects/sched/ops.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

using namespace mlir;

namespace raddle {
namespace {

struct Attempt {
  std::optional<BackendResult> result;
  std::vector<Diagnostic> diagnostics;
  std::string scheduled; ///< The sched dialect's text, which tells equal attempts apart.
  std::vector<OwningOpRef<ModuleOp>> modules; ///< Of each step.
  SmallVector<tile::KernelOp> kernels;

  std::pair<size_t, int> flaws() const {
    return {result->report.notes.size(), result->report.spilledBytes};
  }
};

/// A kernel with just one of its parallel blocks, and how to schedule that.
struct Step {
  OwningOpRef<ModuleOp> module;
  PassContext context;
};

OwningOpRef<ModuleOp> withOnlyBlock(ModuleOp module, size_t kept) {
  OwningOpRef<ModuleOp> copy = module.clone();
  tile::KernelOp kernel = frontend::kernelOf(*copy);
  for (auto [index, block] : llvm::enumerate(llvm::to_vector(kernel.getOps<tile::ParallelOp>())))
    if (index != kept)
      block.erase();
  if (kept > 0)
    kernel.setSymName((kernel.getSymName() + "_" + Twine(kept + 1)).str());
  return copy;
}

/// Entry points declare their shared memory, and the driver's functions, by the same names.
void moveInto(ModuleOp target, ModuleOp source) {
  for (Operation &op : llvm::make_early_inc_range(*source.getBody()))
    if (!target.lookupSymbol(SymbolTable::getSymbolName(&op)))
      op.moveBefore(target.getBody(), target.getBody()->end());
}

/// Whether every access is to a single element, so that no alignment could make it faster.
bool isAccessedByElement(ArrayRef<tile::KernelOp> kernels, unsigned position) {
  return llvm::all_of(kernels, [&](tile::KernelOp kernel) {
    return llvm::all_of(kernel.getBody()->getArgument(position).getUsers(), [](Operation *user) {
      auto window = dyn_cast<sched::WindowOp>(user);
      return !window || window.getShape().empty();
    });
  });
}

FailureOr<BackendResult> generate(ArrayRef<tile::KernelOp> kernels, ArrayRef<Step> steps,
                                  const BackendOptions &options) {
  tile::KernelOp kernel = kernels.front();
  runtime::Variant variant{.target = options.target};
  std::vector<runtime::TensorClass> tensors = steps.front().context.tensors;
  std::vector<uint32_t> byElement;
  for (auto [position, tensor] : llvm::enumerate(tensors)) {
    variant.requiresWorkspace |= kernel.isScratch(position);
    if (kernel.isScratch(position))
      continue;
    if (isAccessedByElement(kernels, position)) {
      tensor.alignment = runtime::Alignment::Element;
      byElement.push_back(position);
    }
    variant.guard.push_back(tensor);
  }
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  for (auto [scheduled, step] : llvm::zip(kernels, steps)) {
    FailureOr<LoweredKernel> lowered =
        step.context.target.lower(scheduled, {tensors, options.debugBarriers});
    if (failed(lowered))
      return failure();
    moveInto(*module, *lowered->module);
    variant.steps.emplace_back(lowered->launch);
    variant.workspaceBytes = lowered->workspaceBytes;
    variant.scratch = lowered->scratch;
  }
  FailureOr<std::string> text = runLlvm(*module, options.target, options.stage);
  if (failed(text))
    return failure();
  BackendResult result{.text = *text, .byElement = byElement};
  if (options.stage == Stage::Llvm)
    return result;
  variant.ptx = *text;
  result.variant = std::move(variant);
  if (options.stage == Stage::Ptx)
    return result;

  std::optional<std::string> ptxas = findPtxas();
  if (!ptxas) {
    remark(kernel.getLoc(), "ptxas") << "none was found, so the driver will assemble the PTX";
    return result;
  }
  llvm::Expected<Assembly> assembly = options.assemble({*ptxas, *text, options.target});
  if (!assembly)
    return emitError(kernel.getLoc(), toString(assembly.takeError()));
  result.variant.cubin = std::move(assembly->cubin);
  result.report = parseAssemblyLog(assembly->log);
  return result;
}

/// Has no result if it fails, or if it schedules the kernel just as `previous` did.
Attempt attempt(ArrayRef<Step> steps, const BackendOptions &options, StringRef previous) {
  Attempt outcome;
  ScopedDiagnosticHandler collector(
      steps.front().module.get().getContext(),
      [&](Diagnostic &diagnostic) { outcome.diagnostics.push_back(std::move(diagnostic)); });
  for (const Step &step : steps) {
    ModuleOp copy = *outcome.modules.emplace_back(step.module.get().clone());
    tile::KernelOp kernel = outcome.kernels.emplace_back(frontend::kernelOf(copy));
    for (const KernelPass &pass : pipeline())
      if (failed(runPass(pass, kernel, step.context)))
        return outcome;
    llvm::raw_string_ostream text(outcome.scheduled);
    copy.print(text, OpPrintingFlags().assumeVerified());
  }
  if (options.stage == Stage::Sched)
    outcome.result = BackendResult{.text = outcome.scheduled};
  else if (outcome.scheduled != previous)
    outcome.result = generate(outcome.kernels, steps, options);
  return outcome;
}

/// Makes a schedule ask less of the registers, as far as its pins allow.
struct Concession {
  void (*concede)(PassContext &);
  int toleratedSpill; ///< Up to this many bytes, spilling costs less than conceding.
};

constexpr std::array concessions{
    Concession{[](PassContext &context) { context.leanProducer = true; }, 0},
    Concession{[](PassContext &context) { context.knobs.overlap.retreat(); }, 16},
};

Attempt bestAttempt(MutableArrayRef<Step> steps, const BackendOptions &options) {
  Attempt best = attempt(steps, options, "");
  std::string previous = best.scheduled;
  for (auto [concede, toleratedSpill] : concessions) {
    if (!best.result || best.flaws() <= std::pair<size_t, int>(0, toleratedSpill) ||
        options.debugBarriers)
      break;
    for (Step &step : steps)
      concede(step.context);
    Attempt next = attempt(steps, options, previous);
    previous = next.scheduled;
    if (next.result && next.flaws() < best.flaws())
      best = std::move(next);
  }
  return best;
}

/// Nothing where the model had to guess.
std::optional<double> predictCycles(ArrayRef<ScheduledBlock> blocks, const Workload &workload) {
  double cycles = 0;
  for (auto [op, context] : blocks) {
    auto kernel = cast<tile::KernelOp>(op);
    Estimate own = estimate(kernel, context.target, context.tensors,
                            likelyFootprint(kernel, context.target), workload);
    if (!own.guesses.empty())
      return std::nullopt;
    cycles += own.cycles;
  }
  return cycles;
}

/// Does what the options ask of the attempt that is kept.
void finish(Attempt &best, ArrayRef<Step> steps, const BackendOptions &options) {
  SmallVector<ScheduledBlock> blocks;
  for (auto [kernel, step] : llvm::zip(best.kernels, steps))
    blocks.push_back({kernel, step.context});
  if (options.workload)
    best.result->cycles = predictCycles(blocks, *options.workload);
  if (options.inspect)
    options.inspect({blocks, best.diagnostics, *best.result});
  if (options.instrument) {
    options.instrument({blocks, best.diagnostics, *best.result});
    best.result = generate(best.kernels, steps, options);
  }
}

using Pins = std::map<std::string, std::string>;

/// The caller's pins are meant for the first block, and a later one follows those that it can.
Pins followedPins(ModuleOp block, const Target &target, const BackendOptions &options) {
  ScopedDiagnosticHandler silence(block.getContext(), [](Diagnostic &) {});
  Pins followed;
  for (const auto &pin : options.schedule) {
    followed.insert(pin);
    OwningOpRef<ModuleOp> copy = block.clone();
    tile::KernelOp kernel = frontend::kernelOf(*copy);
    FailureOr<PassContext> context = contextFor(kernel, target, followed, options.tensors);
    if (failed(context) || llvm::any_of(pipeline(), [&](const KernelPass &pass) {
          return failed(runPass(pass, kernel, *context));
        }))
      followed.erase(pin.first);
  }
  return followed;
}

} // namespace

FailureOr<BackendResult> compileVariant(ModuleOp module, const BackendOptions &options) {
  module.getContext()
      ->loadDialect<sched::SchedDialect, cf::ControlFlowDialect, LLVM::LLVMDialect,
                    NVVM::NVVMDialect>();
  tile::KernelOp kernel = frontend::kernelOf(module);
  const Target *target = findTarget(options.target);
  if (!target)
    return emitError(kernel.getLoc(), unknownTargetMessage(options.target));
  if (failed(frontend::verifyCodeSize(kernel)))
    return failure();
  std::vector<Step> steps;
  for (size_t index : llvm::seq<size_t>(llvm::range_size(kernel.getOps<tile::ParallelOp>()))) {
    OwningOpRef<ModuleOp> alone = withOnlyBlock(module, index);
    Pins pins = index == 0 ? options.schedule : followedPins(*alone, *target, options);
    for (const auto &[name, value] : options.schedule)
      if (!pins.contains(name))
        remark(kernel.getLoc(), name)
            << "block " << index + 1 << " can't follow the pin, and chooses for itself";
    FailureOr<PassContext> context =
        contextFor(frontend::kernelOf(*alone), *target, pins, options.tensors);
    if (failed(context))
      return failure();
    steps.push_back({std::move(alone), *context});
  }

  Attempt best = bestAttempt(steps, options);
  if (best.result)
    finish(best, steps, options);
  for (Diagnostic &diagnostic : best.diagnostics)
    module.getContext()->getDiagEngine().emit(std::move(diagnostic));
  if (!best.result)
    return failure();
  const AssemblyReport &report = best.result->report;
  if (report.spilledBytes > 0)
    remark(kernel.getLoc(), "ptxas")
        << report.spilledBytes << " bytes of each thread spill; smaller tiles would be faster";
  for (const std::string &note : report.notes)
    remark(kernel.getLoc(), "ptxas") << note;
  return std::move(*best.result);
}

void registerBackend(DialectRegistry &registry) {
  registry
      .insert<sched::SchedDialect, cf::ControlFlowDialect, LLVM::LLVMDialect, NVVM::NVVMDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

} // namespace raddle
