#include "compiler/driver/llvm_backend.h"

#include "compiler/driver/guard_negations.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/Transforms/Passes.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;

namespace raddle {
namespace {

/// The newest that ptxas 13.0 reads.
constexpr StringLiteral ptxVersion = "+ptx90";

/// The scheduler has placed the loops and ptxas optimizes after LLVM, so only scalar clean-ups run.
/// Unrolling and peeling would make ptxas serialize the MMAs, and InstCombine moves conversions
/// into branches, which unpacks their pairs.
constexpr StringLiteral optimizations = "function(mem2reg,early-cse,instsimplify,simplifycfg,adce)";

std::unique_ptr<llvm::TargetMachine> createMachine(StringRef chip) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // Shared-memory pointers take 32 bits. This LLVM is linked privately, so no other sees it.
    llvm::cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "", "true");
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      llvm::TargetRegistry::lookupTarget(triple, error)
          ->createTargetMachine(triple, chip, ptxVersion, options, std::nullopt, std::nullopt,
                                llvm::CodeGenOptLevel::Less));
}

llvm::Error optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraphs;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.crossRegisterProxies(loops, functions, callGraphs, modules);
  llvm::ModulePassManager passes;
  if (llvm::Error error = builder.parsePassPipeline(passes, optimizations))
    return error;
  passes.run(module, modules);
  return llvm::Error::success();
}

/// LLVM's straight-line strength reduction compares each integer sum and product with all those
/// before it, and those of 64 bits at length. A kernel with very many goes without it.
class WithoutStrengthReduction final : public llvm::OptPassGate {
public:
  static bool suits(const llvm::Function &function) {
    using llvm::Instruction;
    constexpr int64_t maxWeight = 1280; // Up to about half a second.
    int64_t weight = 0;
    for (const Instruction &each : llvm::instructions(function))
      if (llvm::is_contained<unsigned>(
              {Instruction::Add, Instruction::Mul, Instruction::Shl, Instruction::GetElementPtr},
              each.getOpcode()))
        weight += each.getType()->isIntegerTy(64) ? 4 : 1;
    return weight > maxWeight;
  }

  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef pass, StringRef) const override { return pass != "slsr"; }
};

/// By default LLVM prints what it has to say, and exits on an error. The JIT survives a fatal one.
void raiseErrors(const llvm::DiagnosticInfo *diagnostic, void *) {
  if (diagnostic->getSeverity() != llvm::DS_Error)
    return;
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::DiagnosticPrinterRawOStream printer(out);
  diagnostic->print(printer);
  llvm::report_fatal_error(Twine(text));
}

/// ptxas ends a file's name at an escaped quote, but reads the same character in octal.
std::string withQuotesInOctal(StringRef ptx) {
  std::string result;
  for (size_t escape; (escape = ptx.find('\\')) != StringRef::npos; ptx = ptx.substr(escape + 2)) {
    StringRef pair = ptx.substr(escape, 2);
    result += ptx.take_front(escape);
    result += pair == R"(\")" ? R"(\042)" : pair;
  }
  return result + ptx.str();
}

} // namespace

FailureOr<std::string> runLlvm(ModuleOp module, StringRef target, CodeLevel level) {
  PassManager lineTables(module.getContext());
  lineTables.addPass(
      LLVM::createDIScopeForLLVMFuncOpPass({LLVM::DIEmissionKind::DebugDirectivesOnly}));
  if (failed(lineTables.run(module)))
    return failure();

  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  module->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(module.getContext(), machine->createDataLayout().getStringRepresentation()));
  WithoutStrengthReduction gate;
  llvm::LLVMContext context;
  context.setDiagnosticHandlerCallBack(raiseErrors);
  std::unique_ptr<llvm::Module> translated = translateModuleToLLVMIR(module, context, "raddle");
  if (!translated)
    return failure();
  translated->setTargetTriple(machine->getTargetTriple());
  if (llvm::Error error = optimize(*translated, *machine))
    return emitError(module.getLoc(), "internal error: ") << toString(std::move(error));

  SmallString<0> text;
  llvm::raw_svector_ostream out(text);
  if (level == CodeLevel::Llvm) {
    translated->print(out, nullptr);
    return text.str().str();
  }
  if (llvm::any_of(*translated, WithoutStrengthReduction::suits))
    context.setOptPassGate(gate);
  llvm::legacy::PassManager emission;
  if (machine->addPassesToEmitFile(emission, out, nullptr, llvm::CodeGenFileType::AssemblyFile))
    return emitError(module.getLoc(), "internal error: LLVM can't write PTX");
  emission.run(*translated);
  return withQuotesInOctal(guardNegations(text));
}

} // namespace raddle
