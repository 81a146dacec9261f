// Schedules, lowers and assembles a kernel. ptxas has the last word: where it spills or serializes
// the MMAs, a more modest schedule is tried, and the best attempt is kept with its remarks.
// Each parallel block is scheduled as a kernel of its own, and becomes one step of the launch, or
// one in each of its rounds.
#include "compiler/driver/backend.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/driver/llvm_backend.h"
#include "compiler/driver/repeated_steps.h"
#include "compiler/driver/shared_terms.h"
#include "compiler/frontend/signature.h"
#include "compiler/frontend/verify/verify.h"
#include "compiler/lowering/lower.h"
#include "compiler/passes/pipeline.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {
namespace {

struct Attempt {
  std::optional<BackendResult> result;
  std::vector<Diagnostic> diagnostics;
  std::string scheduled; ///< The sched dialect's text, which tells equal attempts apart.
  OwningOpRef<ModuleOp> module;

  std::tuple<size_t, int, int> flaws() const {
    const AssemblyReport &report = result->report;
    return {report.notes.size(), report.spilledBytes - report.spilledByProducers,
            report.spilledByProducers};
  }
};

/// Skips the symbols that entry points have in common: shared memory, and the driver's functions.
void moveInto(ModuleOp target, ModuleOp source) {
  for (Operation &op : llvm::make_early_inc_range(*source.getBody()))
    if (!target.lookupSymbol(SymbolTable::getSymbolName(&op)))
      op.moveBefore(target.getBody(), target.getBody()->end());
}

/// Adds a kernel's ticket counters to the `total` bytes, and returns where they start. All are
/// cleared once, so each round has its own.
runtime::Expr reserveCounters(tile::KernelOp kernel, runtime::Expr &total) {
  using runtime::Expr;
  std::optional<Expr> bytes = counterBytesOf(kernel);
  if (!bytes)
    return total;
  int64_t rounds = sched::roundsOf(kernel).count;
  if (rounds == 1)
    return std::exchange(total, Expr::apply(Expr::Op::Add, {total, *bytes}));
  auto after = [&](const Expr &count) {
    return Expr::apply(Expr::Op::Add, {total, Expr::apply(Expr::Op::Mul, {count, *bytes})});
  };
  Expr own = after(roundExpr());
  total = after(Expr::constant(rounds));
  return own;
}

/// A producer that only starts TMA copies has time to spill. Its share is what no longer spills
/// when it is let off its limit, in code that never runs.
int spillOfProducers(AssemblyJob job, int spilledBytes, const Target &target,
                     const BackendOptions &options) {
  auto shrinkingTo = [](int64_t registers) {
    return "setmaxnreg.dec.sync.aligned.u32 \t" + std::to_string(registers);
  };
  SmallVector<StringRef> pieces;
  StringRef(job.ptx).split(pieces, shrinkingTo(target.minRegisters));
  if (spilledBytes == 0 || pieces.size() == 1)
    return 0;
  job.ptx = llvm::join(pieces, shrinkingTo(3 * target.minRegisters));
  std::optional<Assembly> roomy = llvm::expectedToOptional(options.assemble(job));
  return roomy ? std::max(spilledBytes - parseAssemblyLog(roomy->log).spilledBytes, 0) : 0;
}

FailureOr<BackendResult> generate(ModuleOp schedule, const PassContext &context,
                                  const BackendOptions &options) {
  auto kernels = llvm::to_vector(schedule.getOps<tile::KernelOp>());
  tile::KernelOp kernel = kernels.front();
  runtime::Variant variant{.target = options.target};
  std::vector<uint32_t> byElement;
  for (auto [position, tensor] : llvm::enumerate(context.tensors)) {
    if (kernel.isScratch(position))
      continue;
    variant.guard.push_back(tensor);
    if (llvm::all_of(kernels, [&](auto each) { return isAccessedByElement(each, position); })) {
      variant.guard.back() = withoutAlignment(tensor);
      byElement.push_back(position);
    }
  }
  for (BlockArgument tensor : kernel.getBody()->getArguments())
    variant.requiresWorkspace |= kernel.isScratch(tensor.getArgNumber()) &&
                                 llvm::none_of(tensor.getUsers(), llvm::IsaPred<sched::ReserveOp>);

  LoweringOptions lowering{.debugBarriers = options.debugBarriers};
  SmallVector<runtime::Expr, 0> counterOffsets;
  for (tile::KernelOp scheduled : kernels)
    counterOffsets.push_back(reserveCounters(scheduled, lowering.counterBytes));
  if (lowering.counterBytes != runtime::Expr())
    variant.steps.emplace_back(runtime::ClearStep{lowering.counterBytes});
  SmallVector<sched::Rounds> rounds(variant.steps.size());
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernel.getLoc());
  for (auto [scheduled, counters] : llvm::zip(kernels, counterOffsets)) {
    lowering.ownCounters = counters;
    std::vector<runtime::TensorClass> tensors = tensorClassesOf(scheduled);
    lowering.tensors = tensors;
    FailureOr<LoweredKernel> lowered = lowerKernel(scheduled, context.target, lowering);
    if (failed(lowered))
      return failure();
    moveInto(*module, *lowered->module);
    variant.steps.emplace_back(lowered->launch);
    rounds.push_back(sched::roundsOf(scheduled));
    variant.workspaceBytes = lowered->workspaceBytes;
    variant.scratch = lowered->scratch;
  }
  FailureOr<std::string> text = runLlvm(*module, options.target, options.level);
  if (failed(text))
    return failure();
  BackendResult result{.text = *text, .byElement = byElement};
  if (options.level == CodeLevel::Llvm)
    return result;
  variant.ptx = *text;
  shareTerms(variant);
  variant.steps = repeatSteps(variant.steps, rounds);
  result.variant = std::move(variant);
  if (options.level == CodeLevel::Ptx)
    return result;

  std::optional<std::string> ptxas = findPtxas();
  if (!ptxas) {
    remark(kernel.getLoc(), "ptxas.missing", "none was found, so the driver will assemble the PTX");
    return result;
  }
  AssemblyJob job(*ptxas, *text, options.target);
  llvm::Expected<Assembly> assembly = options.assemble(job);
  if (!assembly)
    return emitError(kernel.getLoc(), toString(assembly.takeError()));
  result.variant.cubin = std::move(assembly->cubin);
  result.report = parseAssemblyLog(assembly->log);
  result.report.spilledByProducers =
      spillOfProducers(job, result.report.spilledBytes, context.target, options);
  return result;
}

/// Has no result if it fails, or if it schedules the kernel just as `previous` did.
Attempt attempt(ModuleOp source, const PassContext &context, const BackendOptions &options,
                StringRef previous) {
  Attempt outcome{.module = source.clone()};
  // Passes copy loops and blocks, and then say the same of each copy.
  std::set<std::pair<const void *, std::string>> said;
  ScopedDiagnosticHandler collector(source.getContext(), [&](Diagnostic &diagnostic) {
    if (said.emplace(diagnostic.getLocation().getAsOpaquePointer(), diagnostic.str()).second)
      outcome.diagnostics.push_back(std::move(diagnostic));
  });
  PassManager manager(source.getContext());
  addPasses(manager);
  manager.enableVerifier(false); // Each pass verifies, and names itself if that fails.
  if (succeeded(applyPassManagerCLOptions(manager)))
    applyDefaultTimingPassManagerCLOptions(manager);
  if (failed(manager.run(*outcome.module)))
    return outcome;
  llvm::raw_string_ostream text(outcome.scheduled);
  outcome.module->print(text, OpPrintingFlags().assumeVerified());
  if (options.level == CodeLevel::Sched)
    outcome.result = BackendResult{.text = outcome.scheduled};
  else if (outcome.scheduled != previous)
    outcome.result = generate(*outcome.module, context, options);
  return outcome;
}

/// Makes a schedule ask less of the registers, as far as its pins allow.
struct Fallback {
  StringRef attribute;
  /// Spilling up to this many bytes costs less than the fallback: in consumers, and in producers.
  int toleratedSpill, toleratedInProducers;
};

/// The kernels that spill more than that, or whose MMAs wait.
ArrayAttr flawedKernelsOf(const Attempt &attempt, int toleratedSpill) {
  const AssemblyReport &report = attempt.result->report;
  SmallVector<Attribute> names;
  for (tile::KernelOp kernel : attempt.module.get().getOps<tile::KernelOp>()) {
    std::string name = entryNameOf(kernel.getSymName());
    if (report.entries.at(name).spilledBytes > toleratedSpill ||
        llvm::any_of(report.notes, [&](StringRef note) {
          return !note.contains('\'') || note.contains("'" + name + "'");
        }))
      names.push_back(kernel.getSymNameAttr());
  }
  return ArrayAttr::get(attempt.module.get().getContext(), names);
}

Attempt bestAttempt(ModuleOp source, const PassContext &context, const BackendOptions &options) {
  Attempt best = attempt(source, context, options, "");
  std::string previous = best.scheduled;
  for (auto [attribute, toleratedSpill, toleratedInProducers] :
       {Fallback{spilledFallback, 0, 0},
        Fallback{noOverlapFallback, context.target.heuristics.toleratedSpillBytes, INT_MAX}}) {
    if (!best.result ||
        best.flaws() <= std::tuple(size_t{0}, toleratedSpill, toleratedInProducers) ||
        options.debugBarriers)
      break;
    frontend::kernelOf(source)->setAttr(attribute, flawedKernelsOf(best, toleratedSpill));
    Attempt next = attempt(source, context, options, previous);
    previous = next.scheduled;
    if (next.result && next.flaws() < best.flaws()) {
      best = std::move(next);
      best.result->lostOverlap = attribute == noOverlapFallback;
    }
  }
  return best;
}

/// Inspects and instruments the best attempt, as the options ask.
void finish(Attempt &best, const PassContext &context, const BackendOptions &options) {
  if (options.inspect)
    options.inspect({*best.module, best.diagnostics, *best.result});
  if (options.instrument) {
    options.instrument({*best.module, best.diagnostics, *best.result});
    best.result = generate(*best.module, context, options);
  }
}

} // namespace

FailureOr<BackendResult> compileVariant(ModuleOp module, const BackendOptions &options) {
  module.getContext()->loadDialect<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  OwningOpRef<ModuleOp> source = module.clone();
  tile::KernelOp kernel = frontend::kernelOf(*source);
  configure(kernel, options.target, options.schedule, options.tensors);
  FailureOr<PassContext> context = contextOf(kernel);
  if (failed(context) || failed(frontend::verifyCodeSize(kernel)))
    return failure();

  Attempt best = bestAttempt(*source, *context, options);
  if (best.result)
    finish(best, *context, options);
  for (Diagnostic &diagnostic : best.diagnostics)
    module.getContext()->getDiagEngine().emit(std::move(diagnostic));
  if (!best.result)
    return failure();
  const AssemblyReport &report = best.result->report;
  if (report.spilledBytes > report.spilledByProducers)
    remark(kernel.getLoc(), "ptxas.spill",
           "{bytes} bytes of each thread spill; smaller tiles would be faster",
           report.spilledBytes - report.spilledByProducers);
  for (const std::string &note : report.notes)
    remark(kernel.getLoc(), "ptxas.note", "{note}", note);
  return std::move(*best.result);
}

void registerBackend(DialectRegistry &registry) {
  registerPassDialects(registry);
  registry.insert<LLVM::LLVMDialect, NVVM::NVVMDialect>();
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

} // namespace raddle
