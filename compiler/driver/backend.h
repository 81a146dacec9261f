// The way from a kernel in the tile dialect to one launchable variant.
#pragma once

#include "compiler/driver/ptxas.h"
#include "runtime/plan.h"

#include "mlir/IR/BuiltinOps.h"

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace raddle {

struct BackendResult;

/// The schedule that was kept, while its IR lives.
struct Schedule {
  mlir::ModuleOp module; ///< Holds a kernel in the sched dialect for each parallel block.
  llvm::MutableArrayRef<mlir::Diagnostic> remarks;
  const BackendResult &result;
};

/// Where compilation stops.
enum class CodeLevel : uint8_t { Sched, Llvm, Ptx, Cubin };

struct BackendOptions {
  std::string target = runtime::defaultTarget;
  /// One per kernel argument. Empty stands for row-major tensors, aligned where they can be.
  std::vector<runtime::TensorClass> tensors;
  /// Pinned knobs as text, such as {"stages", "4"}. They override the kernel's own.
  std::map<std::string, std::string> schedule;
  CodeLevel level = CodeLevel::Cubin;
  /// Makes barrier waits time out and name their barrier instead of hanging.
  bool debugBarriers = false;
  /// Called with the schedule that is kept.
  std::function<void(const Schedule &)> inspect;
  /// Changes the IR of that schedule, whose code is then generated anew.
  std::function<void(const Schedule &)> instrument;
  /// Runs ptxas. The JIT replaces this with a function that looks in its cache first.
  std::function<llvm::Expected<Assembly>(AssemblyJob)> assemble = runPtxas;
};

struct BackendResult {
  std::string text;         ///< The code at `CodeLevel::Sched`, `Llvm` or `Ptx`.
  runtime::Variant variant; ///< Set from `CodeLevel::Ptx` on.
  AssemblyReport report;    ///< Set at `CodeLevel::Cubin`.
  bool lostOverlap = false; ///< Whether ptxas had too few registers for iterations to overlap.
  /// The arguments whose alignment makes no difference to the variant.
  std::vector<uint32_t> byElement;
};

/// Compiles the one kernel in `module`, which is left as it was. Errors, and a remark for each
/// scheduling decision, go to the context's diagnostic handler.
mlir::FailureOr<BackendResult> compileVariant(mlir::ModuleOp module, const BackendOptions &options);

/// Adds the dialects and translations that `compileVariant` needs.
void registerBackend(mlir::DialectRegistry &registry);

} // namespace raddle
