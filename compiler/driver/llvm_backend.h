// From the LLVM dialect to PTX.
#pragma once

#include "compiler/driver/backend.h"

namespace raddle {

/// The optimized LLVM IR at `CodeLevel::Llvm`, and PTX at any later level.
mlir::FailureOr<std::string> runLlvm(mlir::ModuleOp module, llvm::StringRef target,
                                     CodeLevel level);

} // namespace raddle
