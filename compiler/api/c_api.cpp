// The functions of raddle/jit.h.

#include "raddle/jit.h"

#include "compiler/api/explainer.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/jit/jit_kernel.h"
#include "compiler/search/search.h"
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

raddle_kernel *compile(frontend::Source source, const raddle_compile_options &options) {
  Recipe recipe{std::move(source),
                options.kernel ? options.kernel : "",
                {readSettings(options.parameters, options.parameter_count, "parameters"),
                 readSettings(options.schedule, options.schedule_count, "schedule")},
                options.debug_barriers,
                options.ignore_cache,
                readImports(options)};
  auto kernel = std::make_unique<JitKernel>(std::make_unique<Compilation>(std::move(recipe)),
                                            readTargets(options.targets));
  if (!options.lazy)
    for (const std::string &target : kernel->targets())
      kernel->untuned().variant({target});
  if (!options.ignore_tuning)
    for (TuningRecord &record : TuningStore(kernel->untuned()).load())
      kernel->adopt(std::move(record));
  return new raddle_kernel(std::move(kernel));
}

JitKernel &unwrap(raddle_kernel *handle) {
  auto *kernel = dynamic_cast<JitKernel *>(required(handle, "kernel")->kernel.get());
  if (!kernel)
    throw Error(RADDLE_INVALID_ARGUMENT,
                handle->kernel->signature.name +
                    ": this needs the kernel's source, which an artifact doesn't hold");
  return *kernel;
}

std::string emit(JitKernel &kernel, raddle_format format, const Bindings *bindings) {
  Compilation &compilation = bindings ? kernel.untuned().forLaunch(*bindings) : kernel.untuned();
  // Only an artifact or a launch checks a requirement that these optional tensors can never meet.
  if (format != RADDLE_FORMAT_ARTIFACT && format != RADDLE_FORMAT_ARTIFACT_NO_FALLBACK)
    for (const runtime::Requirement &requirement : compilation.signature().requirements)
      if (requirement.condition == runtime::Expr::constant(0))
        throw Error(RADDLE_COMPILE_ERROR,
                    requirement.location + ": error: the kernel requires " + requirement.text +
                        ", which is false for these tensors; leave one out, as with -D NAME=None");
  // Looking for the default targets starts the driver.
  auto key = [&] { return keyFor(kernel.targets().front(), bindings); };
  switch (format) {
  case RADDLE_FORMAT_TILE:
    return compilation.tileText();
  case RADDLE_FORMAT_SCHED:
    return compilation.text(key(), CodeLevel::Sched);
  case RADDLE_FORMAT_LLVM:
    return compilation.text(key(), CodeLevel::Llvm);
  case RADDLE_FORMAT_PTX:
    return compilation.text(key(), CodeLevel::Ptx);
  case RADDLE_FORMAT_CUBIN:
    if (std::string cubin = compilation.variant(key())->variant.cubin; !cubin.empty())
      return cubin;
    throw Error(RADDLE_UNAVAILABLE, "a cubin needs ptxas, which wasn't found; install the CUDA "
                                    "Toolkit, or ask for PTX or an artifact");
  case RADDLE_FORMAT_ARTIFACT:
  case RADDLE_FORMAT_ARTIFACT_NO_FALLBACK:
    return writeArtifact(kernel.artifact(bindings, format == RADDLE_FORMAT_ARTIFACT));
  }
  throw Error(RADDLE_INVALID_ARGUMENT, std::to_string(format) + " is no raddle_format");
}

} // namespace

raddle_status raddle_compile_file(const char *path, const raddle_compile_options *options,
                                  raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    result = compile(readSource(required(path, "path")), readOptions(options));
  });
}

raddle_status raddle_compile_source(const char *text, size_t bytes, const char *path,
                                    const raddle_compile_options *options, raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    // One byte past the limit is enough to be refused, so a false length copies little.
    std::span source = listOf(text, std::min(bytes, frontend::maxSourceBytes + 1), "text");
    result = compile({path ? path : "", {source.begin(), source.end()}}, readOptions(options));
  });
}

const char *raddle_kernel_import_path(const raddle_kernel *kernel, size_t index) {
  const auto *jit = kernel ? dynamic_cast<const JitKernel *>(kernel->kernel.get()) : nullptr;
  if (!jit)
    return nullptr;
  for (const frontend::Source &import : jit->untuned().imports())
    if (!jit->untuned().recipe().givesAsText(import) && index-- == 0)
      return import.path.c_str();
  return nullptr;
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
    VariantKey key = keyFor(jit.targets().front(), bindIfGiven(jit, arguments, count).get());
    result = &jit.untuned().variant(key)->report;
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
    result =
        jit.untuned().countFlops(bindAll(jit.signature, listOf(arguments, count, "arguments")));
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
    Tuning tuning = tune(jit, required(device, "device")->device,
                         listOf(arguments, count, "arguments"), readOptions(options));
    jit.adopt(tuning.record);
    try {
      TuningStore(jit.untuned()).save(tuning.record);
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
    Configuration tuned =
        jit.tunedConfiguration(required(device, "device")->device->info,
                               bindAll(jit.signature, listOf(arguments, count, "arguments")));
    result = new raddle_bytes{tuned == Configuration{} ? "" : describe(tuned)};
  });
}
