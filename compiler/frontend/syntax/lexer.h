// Splits source text into tokens.
#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Location.h"

#include <vector>

namespace raddle::frontend {

struct Token {
  enum class Kind : uint8_t { Name, Integer, Real, String, Symbol, LineEnd, End };

  Kind kind;
  llvm::StringRef text; ///< A part of the source. A string's includes its quotes.
  mlir::StringAttr fileName;
  unsigned line;
  unsigned column;

  /// Made on demand, since the context keeps each for ever and most tokens need none.
  mlir::Location location() const { return mlir::FileLineColLoc::get(fileName, line, column); }
};

/// Tokens up to and including `End`. A line break gives a `LineEnd` only where it can end a
/// statement: outside ( ) and [ ], and not after an operator. `text` has been normalized.
std::vector<Token> tokenize(llvm::StringRef text, mlir::StringAttr fileName);

} // namespace raddle::frontend
