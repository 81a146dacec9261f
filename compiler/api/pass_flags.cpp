#include "compiler/api/internal.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/Support/CommandLine.h"

#include "compiler/passes/pipeline.h"

bool raddle_internal_set_pass_flags(int count, const char *const *flags) {
  raddle::registerPasses();
  mlir::registerAsmPrinterCLOptions();
  mlir::registerPassManagerCLOptions();
  mlir::registerDefaultTimingManagerCLOptions();
  return llvm::cl::ParseCommandLineOptions(count, flags, "", &llvm::errs());
}
