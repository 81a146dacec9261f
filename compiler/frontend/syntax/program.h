// A kernel's file and all that it imports. Their functions and constants share one namespace.
#pragma once

#include "compiler/frontend/frontend.h"
#include "compiler/frontend/syntax/ast.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringSet.h"

#include <deque>

namespace raddle::frontend {

/// A name at the top of a file.
struct Definition {
  mlir::Location location;
  const ast::Function *function = nullptr;
  const ast::Statement *constant = nullptr; ///< Its `let`.
  bool isAdded = false; ///< Only the caller's imports bring it in, not the kernel's own.
};

using Definitions = llvm::MapVector<llvm::StringRef, Definition>;

class Program {
public:
  /// `text` is normalized. Throws SourceError.
  Program(mlir::MLIRContext &context, llvm::StringRef path, std::string text,
          const Options &options);

  const std::vector<ast::Kernel> &kernels() const { return files.front().kernels; }

  Definitions definitions;
  std::vector<Source> imports;

private:
  void load(llvm::StringRef path, std::string text, int depth);
  void loadImport(llvm::StringRef importer, const ast::Name &import, int depth);
  void add(const Source &source, mlir::Location location, int depth);
  /// False if the file was loaded before, under any name.
  bool markLoaded(llvm::StringRef path);
  void define(llvm::StringRef name, Definition definition);

  mlir::MLIRContext &context;
  llvm::ArrayRef<Source> known;
  // The trees point into the texts, and `definitions` into the trees, so neither may move.
  std::deque<std::string> texts;
  std::deque<ast::File> files;
  llvm::StringSet<> loaded;
  size_t loadedBytes = 0;
  bool isAdding = false;
};

} // namespace raddle::frontend
