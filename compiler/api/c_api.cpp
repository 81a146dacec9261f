// The functions of raddle/jit.h.

#include "raddle/jit.h"

#include "compiler/api/artifact_builder.h"
#include "compiler/api/explainer.h"
#include "compiler/api/jit_kernel.h"
#include "compiler/api/outputs.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/gradient.h"
#include "compiler/search/tuner.h"
#include "runtime/arguments.h"
#include "runtime/c_boundary.h"

#include "llvm/ADT/StringExtras.h"

using namespace raddle;
using namespace raddle::jit;
using namespace raddle::runtime;

namespace {

Settings readSettings(const raddle_setting *first, size_t count, const char *what) {
  Settings settings;
  for (const raddle_setting &setting : listOf(first, count, what))
    settings[required(setting.name, "a setting's name")] =
        required(setting.value, "a setting's value");
  return settings;
}

std::vector<std::string> readTargets(llvm::StringRef list) {
  std::vector<std::string> targets;
  for (llvm::StringRef each : llvm::split(list, ','))
    if (each = each.trim(); !each.empty() && !llvm::is_contained(targets, each))
      targets.push_back(each.str());
  return targets;
}

std::vector<frontend::Source> readImports(const raddle_compile_options &options) {
  std::vector<frontend::Source> sources;
  for (auto [path, text] : listOf(options.imports, options.import_count, "imports")) {
    if (!text) {
      sources.push_back({required(path, "an import's path or text")});
      continue;
    }
    std::string name =
        path && *path ? path : llvm::formatv("<import {0}>", sources.size() + 1).str();
    // A source with no text stands for a file, so the line break keeps the text from being empty.
    sources.push_back({name, std::string(text, strnlen(text, frontend::maxSourceBytes)) + "\n"});
  }
  return sources;
}

/// `ranges`, with the given ones in their dimensions' places.
SizeRanges readRanges(const raddle_range *first, size_t count, const Signature &signature,
                      SizeRanges ranges) {
  std::set<std::string> named;
  for (auto [dimension, least, most] : listOf(first, count, "ranges")) {
    std::string name = required(dimension, "a range's dimension");
    auto found = llvm::find(signature.dimensions, name);
    auto refuse = [&](const std::string &why) {
      return Error(RADDLE_INVALID_ARGUMENT,
                   llvm::formatv("{0}: the range of '{1}' {2}", signature.name, name, why));
    };
    if (found == signature.dimensions.end())
      throw refuse(
          "names no dimension; the kernel has " +
          (signature.dimensions.empty() ? "none" : llvm::join(signature.dimensions, ", ")));
    if (least < 0 || least > most || most > INT32_MAX)
      throw refuse(llvm::formatv("is from {0} to {1}; give sizes from 0 to {2}, the smaller first",
                                 least, most, INT32_MAX));
    if (!named.insert(name).second)
      throw refuse("is given twice; keep one");
    ranges[found - signature.dimensions.begin()] = {least, most};
  }
  return ranges;
}

Recipe readRecipe(frontend::Source source, const raddle_compile_options &options) {
  return {std::move(source),
          options.kernel ? options.kernel : "",
          {readSettings(options.parameters, options.parameter_count, "parameters"),
           readSettings(options.schedule, options.schedule_count, "schedule")},
          options.debug_barriers,
          options.ignore_cache,
          readImports(options)};
}

raddle_kernel *compile(Recipe recipe, const raddle_compile_options &options,
                       llvm::ArrayRef<frontend::Source> imports = {}) {
  auto compilation = std::make_unique<Compilation>(std::move(recipe), imports);
  const Signature &signature = compilation->signature();
  SizeRanges expected =
      readRanges(options.ranges, options.range_count, signature,
                 SizeRanges(options.range_count > 0 ? signature.dimensions.size() : 0, allSizes));
  auto kernel = std::make_unique<JitKernel>(std::move(compilation), readTargets(options.targets),
                                            std::move(expected));
  if (!options.lazy)
    for (const std::string &target : kernel->targets())
      kernel->untuned(target, nullptr).variant({target});
  if (!options.ignore_tuning)
    for (TuningRecord &record : TuningStore(kernel->open()).load())
      kernel->adopt(std::move(record));
  return new raddle_kernel(std::move(kernel));
}

JitKernel &unwrap(const raddle_kernel *handle) {
  auto *kernel = dynamic_cast<JitKernel *>(required(handle, "kernel")->kernel.get());
  if (!kernel)
    throw Error(RADDLE_INVALID_ARGUMENT,
                handle->kernel->signature.name +
                    ": this needs the kernel's source, which an artifact doesn't hold");
  return *kernel;
}

std::string emit(JitKernel &kernel, raddle_format format, const Bindings *bindings) {
  Compilation &open = bindings ? kernel.open().forLaunch(*bindings) : kernel.open();
  // Only an artifact or a launch checks a requirement that these optional tensors can never meet.
  if (format != RADDLE_FORMAT_ARTIFACT && format != RADDLE_FORMAT_ARTIFACT_NO_FALLBACK)
    for (const runtime::Requirement &requirement : open.signature().requirements)
      if (requirement.condition == runtime::Expr::constant(0))
        throw Error(RADDLE_COMPILE_ERROR,
                    requirement.location + ": error: the kernel requires " + requirement.text +
                        ", which is false for these tensors; leave one out, as with -D NAME=None");
  // Looking for the default targets starts the driver.
  auto key = [&] { return keyFor(kernel.targets().front(), bindings); };
  auto chosen = [&]() -> Compilation & { return kernel.untuned(key().target, bindings); };
  switch (format) {
  case RADDLE_FORMAT_TILE:
    return (open.isOpen() ? chosen() : open).tileText();
  case RADDLE_FORMAT_SCHED:
    return chosen().text(key(), CodeLevel::Sched);
  case RADDLE_FORMAT_LLVM:
    return chosen().text(key(), CodeLevel::Llvm);
  case RADDLE_FORMAT_PTX:
    return chosen().text(key(), CodeLevel::Ptx);
  case RADDLE_FORMAT_CUBIN:
    if (std::string cubin = chosen().variant(key())->variant.cubin; !cubin.empty())
      return cubin;
    throw Error(RADDLE_UNAVAILABLE, "a cubin needs ptxas, which wasn't found; install the CUDA "
                                    "Toolkit, or ask for PTX or an artifact");
  case RADDLE_FORMAT_ARTIFACT:
  case RADDLE_FORMAT_ARTIFACT_NO_FALLBACK:
    return writeArtifact(buildArtifact(kernel, bindings, format == RADDLE_FORMAT_ARTIFACT));
  }
  throw Error(RADDLE_INVALID_ARGUMENT, std::to_string(format) + " is no raddle_format");
}

} // namespace

raddle_status raddle_compile_file(const char *path, const raddle_compile_options *options,
                                  raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    raddle_compile_options own = readOptions(options);
    result = compile(readRecipe(readSource(required(path, "path")), own), own);
  });
}

raddle_status raddle_compile_source(const char *text, size_t bytes, const char *path,
                                    const raddle_compile_options *options, raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    // One byte past the limit is enough to be refused, so a false length copies little.
    std::span source = listOf(text, std::min(bytes, frontend::maxSourceBytes + 1), "text");
    raddle_compile_options own = readOptions(options);
    result = compile(readRecipe({path ? path : "", {source.begin(), source.end()}}, own), own);
  });
}

raddle_status raddle_compile_again(const raddle_kernel *original,
                                   const raddle_compile_options *options, raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    raddle_compile_options own = readOptions(options);
    const Compilation &earlier = unwrap(original).open();
    Recipe recipe = readRecipe(earlier.recipe().source, own);
    if (gradient::isRequestedBy(earlier.recipe().configuration.parameters) &&
        gradient::isRequestedBy(recipe.configuration.parameters))
      throw Error(RADDLE_INVALID_ARGUMENT,
                  earlier.signature().name + ": this is a gradient, and has none of its own");
    recipe.kernel = earlier.recipe().kernel;
    recipe.added = earlier.recipe().added;
    for (const auto &setting : earlier.recipe().configuration.parameters)
      if (!llvm::is_contained(setting.first, '@'))
        recipe.configuration.parameters.insert(setting);
    result = compile(std::move(recipe), own, earlier.imports());
  });
}

raddle_status raddle_kernel_shape_formulas(const raddle_kernel *kernel, raddle_bytes **json) {
  return guarded([&] {
    raddle_bytes *&result = output(json, "json");
    result = new raddle_bytes{shapeFormulasOf(required(kernel, "kernel")->kernel->signature)};
  });
}

raddle_status raddle_kernel_find_unfilled(const raddle_kernel *kernel, bool *unfilled,
                                          size_t count) {
  return guarded([&] {
    JitKernel &jit = unwrap(kernel);
    checkCount(jit.signature, count);
    std::span result = listOf(unfilled, count, "unfilled");
    llvm::copy(findUnfilled(jit.open()), result.begin());
  });
}

const char *raddle_kernel_import_path(const raddle_kernel *kernel, size_t index) {
  const auto *jit = kernel ? dynamic_cast<const JitKernel *>(kernel->kernel.get()) : nullptr;
  if (!jit)
    return nullptr;
  for (const frontend::Source &import : jit->open().imports())
    if (!jit->open().recipe().givesAsText(import) && index-- == 0)
      return import.path.c_str();
  return nullptr;
}

raddle_status raddle_kernel_warm(raddle_kernel *kernel, raddle_device *device,
                                 const raddle_value *arguments, size_t count,
                                 const raddle_warm_options *options) {
  return guarded([&] {
    JitKernel &jit = unwrap(kernel);
    raddle_warm_options own = readOptions(options);
    Bindings example = bindAll(jit.signature, listOf(arguments, count, "arguments"));
    example.hasWorkspace = !own.no_workspace;
    SizeRanges fixed;
    for (int64_t size : example.dimensions)
      fixed.push_back({size, size});
    jit.warm(required(device, "device")->device, example,
             readRanges(own.ranges, own.range_count, jit.signature, fixed));
  });
}

raddle_status raddle_kernel_emit(raddle_kernel *kernel, raddle_format format,
                                 const raddle_value *arguments, size_t count, raddle_bytes **code) {
  return guarded([&] {
    raddle_bytes *&result = output(code, "code");
    JitKernel &jit = unwrap(kernel);
    result = new raddle_bytes{emit(jit, format, bindIfGiven(jit, arguments, count).get())};
  });
}

raddle_status raddle_kernel_report(raddle_kernel *kernel, const raddle_value *arguments,
                                   size_t count, const raddle_report **report) {
  return guarded([&] {
    const raddle_report *&result = output(report, "report");
    JitKernel &jit = unwrap(kernel);
    std::unique_ptr<Bindings> bindings = bindIfGiven(jit, arguments, count);
    VariantKey key = keyFor(jit.targets().front(), bindings.get());
    result = &jit.untuned(key.target, bindings.get()).variant(key)->report;
  });
}

size_t raddle_kernel_variant_count(const raddle_kernel *kernel) {
  return kernel ? kernel->kernel->variants().size() : 0;
}

raddle_status raddle_kernel_count_flops(raddle_kernel *kernel, const raddle_value *arguments,
                                        size_t count, double *flops) {
  return guarded([&] {
    double &result = output(flops, "flops");
    JitKernel &jit = unwrap(kernel);
    Bindings bindings = bindAll(jit.signature, listOf(arguments, count, "arguments"));
    // Whole tiles are counted, so they must be those that would run.
    Compilation *own = &jit.open().forLaunch(bindings);
    if (own->isOpen()) {
      VariantKey key = keyFor(jit.targets().front(), &bindings);
      own = &jit.chooserOf(*own, key.target).predict(key, &bindings);
    }
    result = own->countFlops(bindings);
  });
}

raddle_status raddle_kernel_explain(raddle_kernel *kernel, const raddle_value *arguments,
                                    size_t count, const raddle_explain_options *options,
                                    raddle_bytes **text, raddle_bytes **json, raddle_bytes **html) {
  return guarded([&] {
    std::array<std::unique_ptr<raddle_bytes>, 3> forms;
    std::array outputs{text, json, html};
    std::array writers{explain::toText, explain::toJson, explain::toHtml};
    for (raddle_bytes **form : llvm::make_filter_range(outputs, std::identity()))
      *form = nullptr;
    JitKernel &jit = unwrap(kernel);
    std::vector<raddle_value> unknown(jit.signature.arguments.size());
    raddle_explain_options own = readOptions(options);
    explain::Explanation explanation =
        explainLaunch(jit, own.device ? &own.device->device->info : nullptr,
                      count == 0 ? unknown : listOf(arguments, count, "arguments"), own);
    for (auto [form, wanted, write] : llvm::zip(forms, outputs, writers))
      form = wanted ? std::make_unique<raddle_bytes>(write(explanation)) : nullptr;
    for (auto [form, wanted] : llvm::zip(forms, outputs))
      if (wanted)
        *wanted = form.release();
  });
}

raddle_status raddle_kernel_trace(raddle_kernel *kernel, raddle_device *device,
                                  const raddle_value *arguments, size_t count,
                                  const raddle_launch_options *options, raddle_bytes **events) {
  return guarded([&] {
    raddle_bytes *&result = output(events, "events");
    result =
        new raddle_bytes{traceLaunch(unwrap(kernel), required(device, "device")->device,
                                     listOf(arguments, count, "arguments"), readOptions(options))};
  });
}

raddle_status raddle_kernel_tune(raddle_kernel *kernel, raddle_device *device,
                                 const raddle_value *arguments, size_t count,
                                 const raddle_tune_options *options, raddle_bytes **table) {
  return guarded([&] {
    if (table)
      *table = nullptr;
    JitKernel &jit = unwrap(kernel);
    if (required(device, "device")->device->info.kind == RADDLE_DEVICE_INTERPRETER)
      throw Error(RADDLE_INVALID_ARGUMENT, "the interpreter has no schedule to tune; use a GPU");
    std::span values = listOf(arguments, count, "arguments");
    Compilation &own = jit.open().forLaunch(bindAll(jit.signature, values));
    DeviceInfo info = jit.targeted(device->device->info);
    Tuning tuning = tune(own, jit.chooserOf(own, info.target), device->device, info, values,
                         readOptions(options));
    jit.adopt(tuning.record);
    try {
      TuningStore(jit.open()).save(tuning.record);
    } catch (const Error &error) {
      throw Error(error.status,
                  error.what() + (". The winner was " + describe(tuning.record.winner)));
    }
    if (table)
      *table = new raddle_bytes{tuning.table};
  });
}

raddle_status raddle_kernel_tuned_settings(raddle_kernel *kernel, raddle_device *device,
                                           const raddle_value *arguments, size_t count,
                                           raddle_bytes **flags) {
  return guarded([&] {
    raddle_bytes *&result = output(flags, "flags");
    JitKernel &jit = unwrap(kernel);
    const DeviceInfo &info = required(device, "device")->device->info;
    Bindings bindings = bindAll(jit.signature, listOf(arguments, count, "arguments"));
    Compilation *tuned =
        info.kind == RADDLE_DEVICE_INTERPRETER ? nullptr : jit.tuned(jit.targeted(info), bindings);
    result = new raddle_bytes{tuned ? describe(tuned->recipe().chosen) : ""};
  });
}
