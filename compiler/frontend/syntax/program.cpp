#include "compiler/frontend/syntax/program.h"

#include "compiler/frontend/syntax/parser.h"
#include "compiler/frontend/syntax/source.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;

namespace raddle::frontend {

namespace {

std::string realPath(StringRef path) {
  llvm::SmallString<128> real;
  return (llvm::sys::fs::real_path(path, real) ? path : real.str()).str();
}

} // namespace

Program::Program(MLIRContext &context, StringRef path, std::string text, const Options &options)
    : context(context), known(options.imports) {
  load(path, std::move(text), 0);
  isAdding = true;
  Location nowhere = UnknownLoc::get(&context);
  for (const Source &source : options.added)
    callerModule.imports.push_back(source.text.empty() ? loadImport("", {source.path, nowhere}, 1)
                                                       : add(source, nowhere, 1));
}

const Module *Program::load(StringRef path, std::string text, int depth) {
  loadedBytes += text.size();
  Module &module = modules.emplace_back(
      parseFile(texts.emplace_back(std::move(text)), StringAttr::get(&context, displayName(path))));
  module.isAdded = isAdding;
  loaded[realPath(path)] = &module;
  for (const ast::Name &import : module.file.imports)
    module.imports.push_back(loadImport(path, import, depth + 1));
  for (const ast::Function &function : module.file.functions)
    define(function.name.text, {function.name.location, &module, &function});
  for (const ast::Statement &constant : module.file.constants)
    for (const ast::Expr &name : constant.targets)
      define(name.token, {name.location, &module, nullptr, &constant});
  return &module;
}

const Module *Program::loadImport(StringRef importer, const ast::Name &import, int depth) {
  llvm::SmallString<128> path;
  if (!llvm::sys::path::is_absolute(import.text))
    path = llvm::sys::path::parent_path(importer);
  llvm::sys::path::append(path, import.text);
  if (const Module *module = path.empty() ? nullptr : loaded.lookup(realPath(path)))
    return module;
  if (depth > maxImportDepth)
    fail(import.location, "imports are nested more than {0} deep, which is the limit",
         maxImportDepth);
  const Source *found = llvm::find_if(known, [&](const Source &s) { return s.path == path; });
  return add(found != known.end() ? *found
                                  : Source{path.str().str(), readFile(path, import.location)},
             import.location, depth);
}

const Module *Program::add(const Source &source, Location location, int depth) {
  if (loadedBytes + source.text.size() > maxSourceBytes)
    fail(location, "with this import, the source is larger than the limit of {0} MiB",
         maxSourceBytes >> 20);
  imports.push_back(source);
  return load(source.path, normalizeText(source.text), depth);
}

void Program::define(StringRef name, const Definition &definition) {
  auto &all = definitions[name];
  if (!all.empty() && all.back().module == definition.module)
    throw SourceError{definition.location,
                      llvm::formatv("{0} '{1}' is defined twice; rename one",
                                    definition.function ? "function" : "constant", name),
                      {{all.back().location, "it is first defined here"}}};
  all.push_back(definition);
}

const Program::Distances &Program::distancesFrom(const Module &user) const {
  Distances &result = distances[&user];
  if (!result.empty())
    return result;
  int distance = 0;
  for (const Module *root : {&user, &user == &callerModule ? &main() : &user})
    for (std::vector level{root}; !level.empty(); ++distance)
      for (const Module *module : std::exchange(level, {}))
        if (result.try_emplace(module, distance).second)
          llvm::append_range(level, module->imports);
  return result;
}

const Definition *Program::find(StringRef name, const Module &user, bool anywhere,
                                Location use) const {
  const auto *found = definitions.find(name);
  if (found == definitions.end())
    return nullptr;
  auto distanceOf = [&all = distancesFrom(user)](const Definition &definition) {
    return all.lookup_or(definition.module, INT_MAX);
  };
  const Definition *nearest = std::ranges::min_element(found->second, {}, distanceOf);
  if (!anywhere && distanceOf(*nearest) == INT_MAX)
    return nullptr;
  for (const Definition &other : found->second)
    if (&other != nearest && distanceOf(other) == distanceOf(*nearest))
      throw SourceError{
          use,
          llvm::formatv("two imported files define '{0}'; rename one", name),
          {{nearest->location, "one is here"}, {other.location, "the other is here"}}};
  return nearest;
}

} // namespace raddle::frontend
