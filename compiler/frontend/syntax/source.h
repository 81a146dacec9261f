// What every part of the front end shares: source text, its limits, and faults in it.
#pragma once

#include "mlir/IR/Location.h"
#include "llvm/Support/FormatVariadic.h"

#include <string>
#include <vector>

namespace raddle::frontend {

// Each limit lies far above real use. docs/limits.md lists them.
/// For a file and all that it imports.
inline constexpr size_t maxSourceBytes = size_t{1} << 20;
inline constexpr size_t maxTokenBytes = 4096;
inline constexpr size_t maxListLength = 512;
/// For each of a kernel's parameters, arguments, dimensions and requirements.
inline constexpr size_t maxNames = 256;
inline constexpr int maxNesting = 200;
inline constexpr int maxInlineDepth = 64;
inline constexpr int maxImportDepth = 32;
/// Nesting summed over the functions being inlined, which bounds the compiler's own stack.
inline constexpr int maxInlinedNesting = 800;
/// Expressions and statements translated, after unrolling and inlining. A run-time loop also
/// counts one for each variable in scope, and an inner function one for each name.
inline constexpr int maxSteps = 200'000;
/// In the kernel's body, or in one call.
inline constexpr size_t maxNamesInScope = 2048;

/// A fault in the source. The first one ends the translation; `parseKernel` reports it.
struct SourceError {
  struct Note {
    mlir::Location location;
    std::string message;
  };

  mlir::Location location;
  std::string message;
  std::vector<Note> notes;
};

/// Sends it to the context's diagnostic handler, and fails.
mlir::LogicalResult report(const SourceError &error);

template <typename... Values>
[[noreturn]] void fail(mlir::Location location, const char *format, Values &&...values) {
  throw SourceError{location, llvm::formatv(format, std::forward<Values>(values)...)};
}

/// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing if none is near.
std::string suggestion(llvm::StringRef name, llvm::ArrayRef<llvm::StringRef> candidates);

/// Such as "1 axis" or "2 axes".
std::string counted(size_t count, llvm::StringRef one, llvm::StringRef many);

/// Reads a file within the limit on size. A failure is blamed on `location`.
std::string readFile(llvm::StringRef path, mlir::Location location);

/// The text as valid UTF-8, with no byte-order mark and with "\n" ending its lines.
std::string normalizeText(llvm::StringRef bytes);

/// What diagnostics call the source at `path`.
inline llvm::StringRef displayName(llvm::StringRef path) {
  return path.empty() ? "<source>" : path;
}

} // namespace raddle::frontend
