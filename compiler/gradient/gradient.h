// From source text to a kernel's gradient, which the settings named "grad.…" ask for.
//
// The tiles that suit a forward block seldom suit the blocks that come of it, so each of those has
// its own values for the parameters. It is taken from a translation of the source with those
// values. That is sound where the tensors between the blocks are the same; elsewhere the parameter
// is fixed.
#pragma once

#include "compiler/frontend/frontend.h"

namespace raddle::gradient {

bool isRequestedBy(const std::map<std::string, std::string> &settings);
bool isSetting(llvm::StringRef name);

/// As frontend::parseKernel. "BM@2" counts the blocks of the result.
mlir::FailureOr<frontend::ParsedKernel> parseGradient(mlir::MLIRContext &context,
                                                      const frontend::Source &source,
                                                      const frontend::Options &options);

} // namespace raddle::gradient
