// Checks the tile dialect's text before MLIR parses it, since that parser has no limits.
#pragma once

#include "mlir/IR/Location.h"

namespace raddle::frontend {

/// Whether normalized text is in the tile dialect rather than the tile language.
bool isDialectText(llvm::StringRef text);

/// Refuses text that is nested too deeply or is too large once its aliases are written out, as a
/// diagnostic would write them. Throws SourceError.
void checkDialectLimits(llvm::StringRef text, mlir::Location file);

} // namespace raddle::frontend
