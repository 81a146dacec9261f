#include "compiler/jit/compilation.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/linear_form.h"
#include "compiler/frontend/diagnostics.h"
#include "compiler/frontend/signature.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/gradient.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/jit/compiler_thread.h"
#include "compiler/passes/remarks.h"
#include "runtime/arguments.h"
#include "runtime/verify.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::jit {
namespace {

using runtime::Error;

interpreter::Launch toLaunch(const runtime::Bindings &bindings) {
  interpreter::Launch launch{.dimensions = bindings.dimensions};
  for (const runtime::Value &value : bindings.arguments) {
    if (const auto *tensor = std::get_if<runtime::Tensor>(&value))
      launch.arguments.emplace_back(*tensor);
    else if (const auto *real = std::get_if<float>(&std::get<runtime::Number>(value)))
      launch.arguments.emplace_back(double{*real});
    else
      launch.arguments.emplace_back(std::get<int64_t>(std::get<runtime::Number>(value)));
  }
  return launch;
}

bool isBestFor(const Code &code, std::vector<runtime::TensorClass> tensors) {
  for (uint32_t position : code.byElement)
    if (position < tensors.size())
      tensors[position] = {.unitAxis = tensors[position].unitAxis,
                           .isAbsent = tensors[position].isAbsent};
  return code.variant.guard == tensors;
}

std::vector<uint32_t> groupCountsOf(tile::KernelOp kernel) {
  std::vector<uint32_t> dimensions;
  for (tile::ParallelOp outer : kernel.getOps<tile::ParallelOp>())
    if (collect<tile::ParallelOp>(outer).size() > 1)
      for (mlir::Value count : outer.getCounts())
        for (LinearForm form = *LinearForm::of(count); mlir::Value term : form.terms.keys())
          if (std::optional<runtime::Expr> expr = toHostExpr(term);
              expr && expr->op == runtime::Expr::Op::Dimension)
            dimensions.push_back(expr->integer);
  return dimensions;
}

void recordPresences(llvm::ArrayRef<runtime::Presence> presences, runtime::Signature &signature) {
  for (auto [position, presence] : llvm::enumerate(presences)) {
    signature.arguments[position].presence = presence;
    if (presence == runtime::Presence::Absent)
      for (runtime::Requirement &requirement : signature.requirements)
        requirement.absent.push_back(position);
  }
}

} // namespace

BuiltVariant::BuiltVariant(Code code, bool fromCache)
    : Code(std::move(code)), report{.registers = registers,
                                    .spilled_bytes = spilledBytes,
                                    .assembler_notes = assemblerNotes.c_str(),
                                    .remarks = remarks.c_str(),
                                    .from_cache = fromCache} {
  for (const runtime::Step &step : variant.steps)
    if (const auto *launch = std::get_if<runtime::LaunchStep>(&step))
      report.shared_bytes = std::max(report.shared_bytes, launch->sharedBytes);
}

frontend::Source readSource(const std::string &path) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  try {
    return {path, frontend::readFile(path, mlir::UnknownLoc::get(&context))};
  } catch (const frontend::SourceError &error) {
    throw Error(RADDLE_IO_ERROR, "error: " + error.message);
  }
}

struct Compilation::Parsed {
  Parsed(const Recipe &recipe, llvm::ArrayRef<frontend::Source> imports) {
    mlir::DialectRegistry registry;
    registerBackend(registry);
    context.appendDialectRegistry(registry);

    frontend::DiagnosticCollector collector(context);
    collector.addSource(recipe.source.path, recipe.source.text);
    for (const frontend::Source &added : recipe.added)
      if (!added.text.empty())
        collector.addSource(added.path, added.text);
    auto *parse = gradient::isRequestedBy(recipe.configuration.parameters) ? gradient::parseGradient
                                                                           : frontend::parseKernel;
    mlir::FailureOr<frontend::ParsedKernel> result =
        parse(context, recipe.source,
              {recipe.kernel, recipe.configuration.parameters, imports, recipe.added});
    if (failed(result))
      throw Error(RADDLE_COMPILE_ERROR, collector.errors());
    module = std::move(result->module);
    outline = {frontend::signatureOf(frontend::kernelOf(*module)),
               std::move(result->parameters),
               std::move(result->imports),
               collector.remarks(),
               frontend::kernelOf(*module).isInvariant(),
               groupCountsOf(frontend::kernelOf(*module))};
    recordPresences(result->presences, outline.signature);
    runtime::verify(outline.signature, RADDLE_COMPILE_ERROR);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::OwningOpRef<mlir::ModuleOp> module;
  Outline outline;
};

/// Takes the parsed kernel for one job, and collects what is said during it. The sources are used
/// as they were first read, whatever has become of their files.
class Compilation::Session {
public:
  explicit Session(Compilation &owner) : owner(owner), collector(parse(owner).context) {
    collector.addSource(owner.ingredients.source.path, owner.ingredients.source.text);
    for (const frontend::Source &import : owner.imports())
      collector.addSource(import.path, import.text);
  }

  mlir::ModuleOp module() const { return *owner.parsed->module; }
  tile::KernelOp kernel() const { return frontend::kernelOf(module()); }
  const std::string &remarks() const { return collector.remarks(); }

  void check(mlir::LogicalResult result, raddle_status status = RADDLE_COMPILE_ERROR) const {
    if (failed(result))
      throw Error(status, collector.errors());
  }

  BackendOptions complete(const VariantKey &key, BackendOptions options) const {
    options.target = key.target;
    options.tensors = key.tensors;
    options.schedule = owner.ingredients.configuration.schedule;
    options.debugBarriers = owner.ingredients.debugBarriers;
    options.assemble = std::bind_front(&CodeCache::assemble, &owner.cache);
    return options;
  }

  BackendResult runBackend(const VariantKey &key, BackendOptions options) const {
    if (const Configuration &chosen = owner.ingredients.chosen; chosen != Configuration{})
      remark(kernel().getLoc(), "auto.chosen", "the compiler chose {settings}", describe(chosen));
    mlir::FailureOr<BackendResult> result =
        compileVariant(module(), complete(key, std::move(options)));
    check(result);
    return std::move(*result);
  }

private:
  static Parsed &parse(Compilation &owner) {
    if (!owner.parsed)
      owner.parsed = std::make_unique<Parsed>(owner.ingredients, owner.imports());
    return *owner.parsed;
  }

  Compilation &owner;
  frontend::DiagnosticCollector collector;
};

template <typename Job>
auto Compilation::inSession(Job job) {
  std::scoped_lock lock(parsedMutex);
  std::optional<std::invoke_result_t<Job, const Session &>> result;
  try {
    runOnCompilerThread([&] { result.emplace(job(Session(*this))); });
  } catch (const FatalError &) {
    std::ignore = parsed.release(); // The next job parses the source again.
    throw;
  }
  return std::move(*result);
}

Compilation::Compilation(Recipe recipe, llvm::ArrayRef<frontend::Source> imports)
    : ingredients(std::move(recipe)), cache(ingredients), outline{.imports = imports} {
  if (std::optional<Outline> cached = cache.findOutline();
      cached && (imports.empty() || cached->imports == outline.imports)) {
    outline = std::move(*cached);
    return;
  }
  outline = inSession([&](const Session &) { return parsed->outline; });
  cache.keep(outline);
}

Compilation::~Compilation() {
  try {
    if (parsed) // Taking the ops apart recurses too.
      runOnCompilerThread([&] { parsed.reset(); });
  } catch (const std::exception &) {
    std::ignore = parsed.release();
  }
}

Compilation &Compilation::without(llvm::ArrayRef<uint32_t> absent) {
  Settings settings;
  for (uint32_t position : absent)
    if (signature().arguments[position].presence == runtime::Presence::Optional)
      settings[signature().arguments[position].name] = "None";
  return narrowedTo({settings}, /*isChosen=*/false);
}

Compilation &Compilation::with(const Configuration &chosen) {
  return narrowedTo(chosen, /*isChosen=*/true);
}

Compilation &Compilation::narrowedTo(const Configuration &more, bool isChosen) {
  if (more == Configuration{})
    return *this;
  std::scoped_lock lock(narrowedMutex);
  if (!narrowed.contains(more)) {
    Recipe recipe = ingredients.with(more);
    if (isChosen)
      recipe.chosen += more;
    narrowed.emplace(more, std::make_unique<Compilation>(std::move(recipe), imports()));
  }
  return *narrowed[more];
}

std::unique_ptr<Compilation> Compilation::trialWith(const Configuration &chosen) const {
  Recipe recipe = ingredients.with(chosen);
  recipe.ignoreCache = true;
  return std::make_unique<Compilation>(std::move(recipe), imports());
}

Compilation &Compilation::forLaunch(const runtime::Bindings &bindings) {
  Compilation &own = without(absentOf(bindings));
  if (&own != this)
    checkRequirements(own.signature(), bindings);
  return own;
}

Compilation &Compilation::forKey(const VariantKey &key) {
  llvm::SmallVector<uint32_t> absent;
  for (auto [position, tensor] : llvm::enumerate(key.tensors))
    if (tensor.isAbsent)
      absent.push_back(position);
  return without(absent);
}

std::shared_ptr<const BuiltVariant> Compilation::find(const VariantKey &key) const {
  std::shared_lock lock(builtMutex);
  for (const auto &[builtFor, entry] : built)
    if (builtFor.target == key.target &&
        (builtFor.tensors == key.tensors || isBestFor(*entry, key.tensors)))
      return entry;
  return nullptr;
}

Code Compilation::build(const VariantKey &key) {
  std::string remarks;
  BackendResult result = inSession([&](const Session &session) {
    BackendResult built = session.runBackend(key, {});
    remarks = session.remarks();
    return built;
  });
  for (auto [guard, argument] : llvm::zip(result.variant.guard, signature().arguments))
    if (argument.presence == runtime::Presence::Absent)
      guard = {.isAbsent = true};
  result.variant.settings = llvm::join(flagsOf(ingredients.chosen), " ");
  runtime::verify(result.variant, signature(), RADDLE_INTERNAL_ERROR);
  Code code{.variant = std::move(result.variant),
            .registers = result.report.registers,
            .spilledBytes = result.report.spilledBytes,
            .spilledByProducers = result.report.spilledByProducers,
            .remarks = outline.warnings + remarks,
            .byElement = std::move(result.byElement),
            .lostOverlap = result.lostOverlap};
  for (const std::string &note : result.report.notes)
    code.assemblerNotes += note + "\n";
  code.remarks += cache.keep(outline, key, code);
  return code;
}

std::shared_ptr<const BuiltVariant> Compilation::variant(const VariantKey &key) {
  if (Compilation &own = forKey(key); &own != this)
    return own.variant(key);
  if (auto entry = find(key))
    return entry;
  std::scoped_lock building(buildingMutex);
  if (auto entry = find(key)) // Another thread built it during the wait.
    return entry;

  std::optional<Code> cached = cache.findCode(outline, key);
  auto entry = std::make_shared<const BuiltVariant>(cached ? std::move(*cached) : build(key),
                                                    cached.has_value());
  std::unique_lock lock(builtMutex);
  built.emplace_back(key, entry);
  return entry;
}

std::vector<std::shared_ptr<const BuiltVariant>> Compilation::variants() const {
  std::vector<std::shared_ptr<const BuiltVariant>> all;
  std::shared_lock lock(builtMutex);
  llvm::append_range(all, llvm::make_second_range(built));
  std::scoped_lock narrowing(narrowedMutex);
  for (const auto &[settings, other] : narrowed)
    llvm::append_range(all, other->variants());
  return all;
}

std::string Compilation::tileText() {
  return inSession([](const Session &session) {
    std::string text;
    llvm::raw_string_ostream(text) << session.module() << "\n";
    return text;
  });
}

std::string Compilation::text(const VariantKey &key, CodeLevel level) {
  if (auto entry = find(key); entry && level == CodeLevel::Ptx)
    return entry->variant.ptx;
  return compile(key, {.level = level}).text;
}

std::vector<Sketch<Symbol>> Compilation::rehearse(const VariantKey &key,
                                                  const Rehearsal &rehearsal) {
  return forKey(key).inSession([&](const Session &session) {
    auto launches = raddle::rehearse(session.module(), session.complete(key, {}), rehearsal);
    session.check(launches);
    return std::move(*launches);
  });
}

void Compilation::read(llvm::function_ref<void(tile::KernelOp)> reader) {
  inSession([&](const Session &session) {
    reader(session.kernel());
    return std::monostate();
  });
}

BackendResult Compilation::compile(const VariantKey &key, BackendOptions options) {
  return forKey(key).inSession(
      [&](const Session &session) { return session.runBackend(key, std::move(options)); });
}

void Compilation::interpret(const runtime::Bindings &bindings,
                            const raddle_launch_options &options) {
  interpreter::Launch launch = toLaunch(bindings);
  if (options.progress)
    launch.progress = std::bind_front(options.progress, options.progress_context);
  // Standard output may be carrying a tensor.
  launch.print = [](llvm::StringRef lines) { std::fwrite(lines.data(), 1, lines.size(), stderr); };
  forLaunch(bindings).inSession([&](const Session &session) {
    session.check(interpreter::run(session.kernel(), launch), RADDLE_KERNEL_FAULT);
    return std::monostate();
  });
}

double Compilation::countFlops(const runtime::Bindings &bindings) {
  return forLaunch(bindings).inSession([&](const Session &session) {
    return interpreter::countFlops(session.kernel(), toLaunch(bindings));
  });
}

} // namespace raddle::jit
