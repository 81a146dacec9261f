// From normalized text to a syntax tree, which points into that text. Faults are thrown as
// SourceError.
#pragma once

#include "compiler/frontend/syntax/ast.h"

namespace raddle::frontend {

ast::File parseFile(llvm::StringRef text, mlir::StringAttr fileName);

/// Parses text that is one expression and nothing else.
ast::Expr parseExpression(llvm::StringRef text, mlir::StringAttr fileName);

} // namespace raddle::frontend
