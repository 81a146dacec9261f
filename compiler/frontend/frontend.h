// From source text to one verified kernel in the tile dialect.
#pragma once

#include "runtime/signature.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <map>
#include <string>
#include <vector>

namespace raddle::frontend {

struct Source {
  /// Names the text in diagnostics; imports are relative to it. May be empty.
  std::string path;
  /// The tile language, or the tile dialect's MLIR text.
  std::string text;

  bool operator==(const Source &) const = default;
};

struct Options {
  std::string kernel; ///< Needless where the source has one kernel.
  /// Values for compile-time parameters, written as in source: {"T", "f16"}. The name of an
  /// optional tensor takes "None" or "required". "BM@2" sets BM in the second parallel block alone.
  std::map<std::string, std::string> parameters;
  /// Files that were read before, which stand in for those at their paths.
  llvm::ArrayRef<Source> imports;
  /// What the caller imports beside the source. One with no text is read from its path.
  llvm::ArrayRef<Source> added;
};

/// A compile-time parameter. Its texts are fit for `Options::parameters`.
struct Parameter {
  std::string name;
  std::string value;
  std::vector<std::string> candidates; ///< Its `in [...]` list.
  /// What the IR has in place of `auto`. It lacks the requirements that depend on that.
  std::string standIn;
  std::vector<uint32_t> autoBlocks; ///< Counted from 0: those that use it while it is `auto`.
  bool isTunable = false; ///< Whether the source lists its values, or leaves them to the compiler.
  bool isShared = false;  ///< Whether it is used outside the blocks, so that all have one value.

  bool isAuto() const { return value == "auto"; }
};

struct ParsedKernel {
  mlir::OwningOpRef<mlir::ModuleOp> module; ///< Holds one `tile.kernel`.
  std::vector<Parameter> parameters;
  std::vector<Source> imports;              ///< All that is imported or added, directly or not.
  std::vector<runtime::Presence> presences; ///< Of each argument; empty for the dialect's text.
  bool standInsFit = true; ///< Whether the values that stand in for `auto` meet the requirements.
};

/// Translates one kernel of `source`, loading the dialects that it needs. Errors go to the
/// context's diagnostic handler; see diagnostics.h.
mlir::FailureOr<ParsedKernel> parseKernel(mlir::MLIRContext &context, const Source &source,
                                          const Options &options = {});

} // namespace raddle::frontend
