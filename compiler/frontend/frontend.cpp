#include "compiler/frontend/frontend.h"

#include "compiler/frontend/dialect_text.h"
#include "compiler/frontend/generator.h"
#include "compiler/frontend/normalize.h"
#include "compiler/frontend/parser.h"
#include "compiler/frontend/signature.h"
#include "compiler/frontend/subset.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <deque>

using namespace mlir;

namespace raddle::frontend {
namespace {

Location wholeFile(MLIRContext &context, StringRef path) {
  return FileLineColLoc::get(&context, displayName(path), 0, 0);
}

void report(const SourceError &error) {
  InFlightDiagnostic diagnostic = emitError(error.location, error.message);
  for (const SourceError::Note &note : error.notes)
    diagnostic.attachNote(note.location) << note.message;
}

/// The position of the kernel that the caller asks for.
size_t chooseKernel(ArrayRef<StringRef> names, StringRef wanted, Location file) {
  if (names.empty())
    fail(file, "there is no kernel here; one starts with 'kernel name(...)'");
  if (wanted.empty() && names.size() > 1)
    fail(file, "there are several kernels here ({0}); name one, as with -k {1}",
         llvm::join(names, ", "), names.front());
  const auto *found = wanted.empty() ? names.begin() : llvm::find(names, wanted);
  if (found == names.end())
    fail(file, "there is no kernel '{0}' here, only {1}{2}", wanted, llvm::join(names, ", "),
         suggestion(wanted, names));
  return found - names.begin();
}

/// A file and all that it imports. Their functions share one namespace.
class Program {
public:
  Program(MLIRContext &context, ArrayRef<Source> known) : context(context), known(known) {}

  const ast::File &load(StringRef path, std::string text, int depth = 0) {
    markLoaded(path);
    loadedBytes += text.size();
    const ast::File &file = files.emplace_back(parseFile(
        texts.emplace_back(std::move(text)), StringAttr::get(&context, displayName(path))));
    for (const ast::Name &import : file.imports)
      loadImport(path, import, depth + 1);
    for (const ast::Function &function : file.functions)
      define(function);
    return file;
  }

  Generator::Functions functions;
  std::vector<Source> imports;

private:
  /// False if the file was loaded before, under any name.
  bool markLoaded(StringRef path) {
    llvm::SmallString<128> real;
    return loaded.insert(llvm::sys::fs::real_path(path, real) ? path : real.str()).second;
  }

  void loadImport(StringRef importer, const ast::Name &import, int depth) {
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
    imports.push_back(
        found != known.end() ? *found : Source{path.str().str(), readFile(path, import.location)});
    if (loadedBytes + imports.back().text.size() > maxSourceBytes)
      fail(import.location, "with this import, the source is larger than the limit of {0} MiB",
           maxSourceBytes >> 20);
    load(path, normalizeText(imports.back().text), depth);
  }

  void define(const ast::Function &function) {
    const auto &[name, location] = function.name;
    if (llvm::is_contained(llvm::make_first_range(namedTypes(&context)), name) || name == "tiles")
      fail(location, "'{0}' belongs to the language; give the function another name", name);
    if (auto [first, isNew] = functions.try_emplace(name, &function); !isNew)
      throw SourceError{location,
                        llvm::formatv("function '{0}' is defined twice", name),
                        {{first->second->name.location, "it is first defined here"}}};
  }

  MLIRContext &context;
  ArrayRef<Source> known;
  // The trees point into the texts, and `functions` into the trees, so neither may move.
  std::deque<std::string> texts;
  std::deque<ast::File> files;
  llvm::StringSet<> loaded;
  size_t loadedBytes = 0;
};

ParsedKernel translateLanguage(MLIRContext &context, StringRef path, std::string text,
                               const Options &options) {
  Program program(context, options.imports);
  const ast::File &file = program.load(path, std::move(text));
  llvm::SetVector<StringRef> names;
  for (const ast::Kernel &kernel : file.kernels)
    if (!names.insert(kernel.name.text))
      fail(kernel.name.location, "kernel '{0}' is defined twice", kernel.name.text);
  const ast::Kernel &kernel =
      file.kernels[chooseKernel(names.getArrayRef(), options.kernel, wholeFile(context, path))];

  ParsedKernel parsed{ModuleOp::create(kernel.name.location)};
  parsed.parameters =
      Generator(*parsed.module, program.functions).generate(kernel, options.parameters);
  parsed.imports = std::move(program.imports);
  return parsed;
}

/// The module is null if MLIR's parser has reported an error.
ParsedKernel importDialect(MLIRContext &context, StringRef path, const std::string &text,
                           const Options &options) {
  Location file = wholeFile(context, path);
  if (!options.parameters.empty())
    fail(file, "a kernel in the tile dialect has no parameters, so '{0}' can't be set",
         options.parameters.begin()->first);
  checkDialectLimits(text, file);
  ParsedKernel parsed{parseSourceString<ModuleOp>(text, &context, displayName(path))};
  if (!parsed.module)
    return parsed;

  SmallVector<tile::KernelOp> kernels;
  for (Operation &op : parsed.module->getOps())
    if (!kernels.emplace_back(dyn_cast<tile::KernelOp>(op)))
      fail(op.getLoc(), "a module holds only tile.kernel ops, not {0}",
           op.getName().getStringRef());
  size_t chosen = chooseKernel(
      llvm::map_to_vector(kernels, [](tile::KernelOp kernel) { return kernel.getSymName(); }),
      options.kernel, file);
  for (auto [position, kernel] : llvm::enumerate(kernels))
    if (position != chosen)
      kernel.erase();

  // The name becomes that of an entry point and of a C function.
  StringRef name = kernels[chosen].getSymName();
  if (name.empty() || llvm::isDigit(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    fail(kernels[chosen].getLoc(), "a kernel's name is an identifier, unlike '{0}'", name);
  if (failed(verifySubset(kernels[chosen])))
    parsed.module = nullptr;
  return parsed;
}

} // namespace

FailureOr<Source> readSource(MLIRContext &context, StringRef path) {
  try {
    return Source{path.str(), readFile(path, UnknownLoc::get(&context))};
  } catch (const SourceError &error) {
    report(error);
    return failure();
  }
}

FailureOr<ParsedKernel> parseKernel(MLIRContext &context, const Source &source,
                                    const Options &options) {
  context.loadDialect<tile::TileDialect>();
  try {
    if (source.text.size() > maxSourceBytes)
      fail(wholeFile(context, source.path), "the source is larger than the limit of {0} MiB",
           maxSourceBytes >> 20);
    std::string text = normalizeText(source.text);
    ParsedKernel parsed = isDialectText(text)
                              ? importDialect(context, source.path, text, options)
                              : translateLanguage(context, source.path, std::move(text), options);
    if (!parsed.module || failed(normalizeKernel(kernelOf(*parsed.module))) ||
        failed(verify(*parsed.module)))
      return failure();
    return parsed;
  } catch (const SourceError &error) {
    report(error);
    return failure();
  }
}

} // namespace raddle::frontend
