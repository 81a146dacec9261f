#include "compiler/frontend/syntax/program.h"

#include "compiler/frontend/syntax/parser.h"
#include "compiler/frontend/syntax/source.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace raddle::frontend {

Program::Program(MLIRContext &context, StringRef path, std::string text, const Options &options)
    : context(context), known(options.imports) {
  load(path, std::move(text), 0);
  isAdding = true;
  Location nowhere = UnknownLoc::get(&context);
  for (const Source &source : options.added) {
    if (source.text.empty())
      loadImport("", {source.path, nowhere}, 1);
    else
      add(source, nowhere, 1);
  }
}

void Program::load(StringRef path, std::string text, int depth) {
  markLoaded(path);
  loadedBytes += text.size();
  const ast::File &file = files.emplace_back(
      parseFile(texts.emplace_back(std::move(text)), StringAttr::get(&context, displayName(path))));
  for (const ast::Name &import : file.imports)
    loadImport(path, import, depth + 1);
  for (const ast::Function &function : file.functions)
    define(function.name.text, {.location = function.name.location, .function = &function});
  for (const ast::Statement &constant : file.constants)
    for (const ast::Expr &name : constant.targets)
      define(name.token, {.location = name.location, .constant = &constant});
}

void Program::loadImport(StringRef importer, const ast::Name &import, int depth) {
  llvm::SmallString<128> path;
  if (!llvm::sys::path::is_absolute(import.text))
    path = llvm::sys::path::parent_path(importer);
  llvm::sys::path::append(path, import.text);
  if (!path.empty() && !markLoaded(path))
    return;
  if (depth > maxImportDepth)
    fail(import.location, "imports are nested more than {0} deep, which is the limit",
         maxImportDepth);
  const Source *found = llvm::find_if(known, [&](const Source &s) { return s.path == path; });
  add(found != known.end() ? *found : Source{path.str().str(), readFile(path, import.location)},
      import.location, depth);
}

void Program::add(const Source &source, Location location, int depth) {
  if (loadedBytes + source.text.size() > maxSourceBytes)
    fail(location, "with this import, the source is larger than the limit of {0} MiB",
         maxSourceBytes >> 20);
  imports.push_back(source);
  load(source.path, normalizeText(source.text), depth);
}

bool Program::markLoaded(StringRef path) {
  llvm::SmallString<128> real;
  return loaded.insert(llvm::sys::fs::real_path(path, real) ? path : real.str()).second;
}

void Program::define(StringRef name, Definition definition) {
  definition.isAdded = isAdding;
  if (auto [first, isNew] = definitions.insert({name, definition}); !isNew)
    throw SourceError{definition.location,
                      llvm::formatv("{0} '{1}' is defined twice; rename one",
                                    definition.function ? "function" : "constant", name),
                      {{first->second.location, "it is first defined here"}}};
}

} // namespace raddle::frontend
