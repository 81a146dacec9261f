// A kernel's file and all that it imports. A name means its nearest definition.
#pragma once

#include "compiler/frontend/frontend.h"
#include "compiler/frontend/syntax/ast.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringMap.h"

#include <deque>

namespace raddle::frontend {

struct Module {
  ast::File file;
  std::vector<const Module *> imports;
  bool isAdded = false; ///< Only the caller's imports bring it in, not the kernel's own.
};

/// A name at the top of a file.
struct Definition {
  mlir::Location location;
  const Module *module = nullptr;
  const ast::Function *function = nullptr;
  const ast::Statement *constant = nullptr; ///< Its `let`.
};

class Program {
public:
  /// `text` is normalized. Throws SourceError.
  Program(mlir::MLIRContext &context, llvm::StringRef path, std::string text,
          const Options &options);

  const Module &main() const { return modules.front(); }
  /// Where the caller's values of parameters stand: the added files are nearer than the kernel's.
  const Module &caller() const { return callerModule; }

  /// The definition in `user` itself, else the one that is fewest imports away, else with
  /// `anywhere` one in any other file. Null if there is none; throws if two are equally near.
  const Definition *find(llvm::StringRef name, const Module &user, bool anywhere,
                         mlir::Location use) const;

  llvm::MapVector<llvm::StringRef, llvm::SmallVector<Definition, 1>> definitions;
  std::vector<Source> imports;

private:
  using Distances = llvm::DenseMap<const Module *, int>;

  const Module *load(llvm::StringRef path, std::string text, int depth);
  const Module *loadImport(llvm::StringRef importer, const ast::Name &import, int depth);
  const Module *add(const Source &source, mlir::Location location, int depth);
  void define(llvm::StringRef name, const Definition &definition);
  const Distances &distancesFrom(const Module &user) const;

  mlir::MLIRContext &context;
  llvm::ArrayRef<Source> known;
  // The trees point into the texts, and `definitions` into the trees, so neither may move.
  std::deque<std::string> texts;
  std::deque<Module> modules;
  Module callerModule;
  llvm::StringMap<const Module *> loaded; ///< By real path.
  mutable llvm::DenseMap<const Module *, Distances> distances;
  size_t loadedBytes = 0;
  bool isAdding = false;
};

} // namespace raddle::frontend
