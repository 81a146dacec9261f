#include "compiler/frontend/frontend.h"

#include "compiler/frontend/irgen/generator.h"
#include "compiler/frontend/signature.h"
#include "compiler/frontend/verify/verify.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

Location wholeFile(MLIRContext &context, StringRef path) {
  return FileLineColLoc::get(&context, displayName(path), 0, 0);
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

ParsedKernel translateLanguage(MLIRContext &context, StringRef path, std::string text,
                               const Options &options) {
  Program program(context, path, std::move(text), options);
  const std::vector<ast::Kernel> &kernels = program.main().file.kernels;
  llvm::SetVector<StringRef> names;
  for (const ast::Kernel &kernel : kernels)
    if (!names.insert(kernel.name.text))
      fail(kernel.name.location, "kernel '{0}' is defined twice", kernel.name.text);
  const ast::Kernel &kernel =
      kernels[chooseKernel(names.getArrayRef(), options.kernel, wholeFile(context, path))];

  std::exception_ptr firstError;
  std::optional<ParsedKernel> best;
  for (size_t standIn : llvm::seq(Generator::standIns)) {
    ParsedKernel parsed{ModuleOp::create(kernel.name.location)};
    try {
      Generator(parsed, program, standIn).generate(kernel, options.parameters);
      if (!best || parsed.standInsFit)
        best = std::move(parsed);
      if (best->standInsFit)
        break;
    } catch (const SourceError &) {
      firstError = firstError ? firstError : std::current_exception();
      if (llvm::none_of(parsed.parameters, std::mem_fn(&Parameter::isAuto)))
        break;
    }
  }
  if (!best)
    std::rethrow_exception(firstError);
  best->imports = std::move(program.imports);
  return std::move(*best);
}

/// The module is null if MLIR's parser has reported an error.
ParsedKernel importDialect(MLIRContext &context, StringRef path, const std::string &text,
                           const Options &options) {
  Location file = wholeFile(context, path);
  if (!options.parameters.empty())
    fail(file, "a kernel in the tile dialect has no parameters, so '{0}' can't be set",
         options.parameters.begin()->first);
  if (!options.added.empty())
    fail(file, "a kernel in the tile dialect imports nothing, so '{0}' can't be added",
         options.added.front().path);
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
    return report(error);
  }
}

} // namespace raddle::frontend
