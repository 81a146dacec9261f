#include "compiler/api/explainer.h"

#include "compiler/explain/collect/survey.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/search/alternatives.h"
#include "compiler/search/workload.h"
#include "runtime/arguments.h"
#include "runtime/launch.h"

#include "llvm/ADT/ScopeExit.h"

namespace raddle::jit {
namespace {

using runtime::Bindings;
using runtime::Error;

constexpr double assumedFloat = 0.125;

/// Invents the missing arguments, and lists the invented sizes and integers in `assumptions`.
Bindings complete(const runtime::Signature &signature, std::span<const raddle_value> given,
                  int64_t assumedSize, std::vector<std::string> &assumptions) {
  std::vector<raddle_value> values(given.begin(), given.end());
  Bindings known = bindSome(signature, values, {});
  if (llvm::is_contained(known.dimensions, -1))
    assumptions.push_back(llvm::formatv("each size that isn't given is {0}", assumedSize));
  std::ranges::replace(known.dimensions, -1, assumedSize);

  bool hasTensors = llvm::is_contained(llvm::map_range(given, std::mem_fn(&raddle_value::kind)),
                                       RADDLE_VALUE_TENSOR);
  std::vector<std::vector<int64_t>> shapes(values.size());
  for (auto [position, value, argument] : llvm::enumerate(values, signature.arguments)) {
    if (value.kind != RADDLE_VALUE_NONE || argument.presence == runtime::Presence::Absent ||
        (argument.presence == runtime::Presence::Optional && hasTensors))
      continue;
    if (argument.isTensor) {
      for (size_t axis : llvm::seq(argument.shape.size()))
        shapes[position].push_back(declaredExtent(signature, known, position, axis));
      value = {.kind = RADDLE_VALUE_TENSOR,
               .tensor = {nullptr, static_cast<raddle_type>(argument.type),
                          static_cast<int32_t>(argument.shape.size()), shapes[position].data()}};
    } else if (isFloat(argument.type)) {
      value = {.kind = RADDLE_VALUE_REAL, .real = assumedFloat};
    } else {
      value = {.kind = RADDLE_VALUE_INTEGER,
               .integer = holds(argument.type, guessedInteger) ? guessedInteger : 1};
      assumptions.push_back(llvm::formatv("'{0}' is {1}", argument.name, value.integer));
    }
  }
  return bindAll(signature, values);
}

/// Gives every missing dimension one size: the largest power of two that meets the requirements.
Bindings complete(const runtime::Signature &signature, std::span<const raddle_value> given,
                  std::vector<std::string> &assumptions) {
  for (int64_t size = largeSize; size > 0; size /= 2) {
    try {
      return complete(signature, given, size, assumptions);
    } catch (const Error &) {
      assumptions.clear();
    }
  }
  return complete(signature, given, largeSize, assumptions);
}

/// Lets the model read integer tensors, which a caller of explain must keep in host memory.
void addIntegerData(const Bindings &bindings, Workload &workload) {
  for (auto &[position, tensor] : workload.tensors)
    if (const auto &given = std::get<runtime::Tensor>(bindings.arguments[position]);
        !isFloat(given.type))
      tensor.data = given.data;
}

void describeSource(const Compilation &compilation, explain::Explanation &result) {
  const Recipe &recipe = compilation.recipe();
  result.kernel = compilation.signature().name;
  for (const frontend::Parameter &parameter : compilation.parameters())
    result.parameters.emplace_back(parameter.name, parameter.value);
  for (const auto &[name, value] : recipe.configuration.parameters)
    if (llvm::StringRef(name).contains('@'))
      result.parameters.emplace_back(name, value);
  result.pins = recipe.configuration.schedule;
  for (const frontend::Source &source :
       llvm::concat<const frontend::Source>(llvm::ArrayRef(recipe.source), compilation.imports()))
    result.sources.push_back(
        {frontend::displayName(source.path).str(), frontend::normalizeText(source.text)});
}

Compilation &chosenFor(JitKernel &kernel, const runtime::DeviceInfo &device,
                       const Bindings &bindings) {
  Compilation *tuned = kernel.tuned(device, bindings);
  return tuned ? *tuned : kernel.untuned(device.target, &bindings);
}

} // namespace

explain::Explanation explainLaunch(JitKernel &kernel, const runtime::DeviceInfo *given,
                                   std::span<const raddle_value> arguments,
                                   const raddle_explain_options &options) {
  bool isCard = given && given->kind == RADDLE_DEVICE_GPU && kernel.hasTarget(given->target);
  runtime::DeviceInfo device =
      isCard ? *given : runtime::DeviceInfo{.target = kernel.targets().front()};
  explain::Explanation result;
  result.card = cardOf(device);
  Bindings bindings = complete(kernel.signature, arguments, result.assumptions);
  for (auto [name, size] : llvm::zip(kernel.signature.dimensions, bindings.dimensions))
    result.dimensions.emplace_back(name, size);

  Compilation &chosen = chosenFor(kernel, device, bindings);
  describeSource(chosen, result);
  Workload workload = workloadOf(bindings, result.card, options.max_sms);
  addIntegerData(bindings, workload);
  result.multiprocessors = workload.multiprocessors;
  VariantKey key = keyFor(device.target, &bindings);
  chosen.compile(key, {.inspect = [&](const Schedule &schedule) {
                   explain::survey(schedule, workload, result);
                 }});
  result.advice = explain::advise(
      result, options.skip_alternatives ? std::nullopt
                                        : findAlternative(chosen, key, bindings, workload, result));
  return result;
}

std::string traceLaunch(JitKernel &kernel, const std::shared_ptr<runtime::Device> &device,
                        std::span<const raddle_value> arguments, raddle_launch_options options) {
  if (device->info.kind == RADDLE_DEVICE_INTERPRETER)
    throw Error(RADDLE_UNAVAILABLE, kernel.signature.name +
                                        ": the interpreter has no roles to trace; use a GPU or the "
                                        "simulator");
  Bindings bindings = bindAll(kernel.signature, arguments);
  runtime::DeviceInfo info = kernel.targeted(device->info);
  explain::TraceKey key;
  auto instrument = [&](const Schedule &schedule) { key = explain::addProbes(schedule); };
  runtime::Variant variant =
      chosenFor(kernel, info, bindings)
          .compile(keyFor(info.target, &bindings), {.instrument = instrument})
          .variant;
  variant.steps.insert(variant.steps.begin(), runtime::ClearStep{variant.workspaceBytes});

  options.workspace_bytes = workspaceBytes(variant, bindings);
  options.workspace = device->allocate(options.workspace_bytes);
  llvm::scope_exit release([&] { device->free(options.workspace); });
  std::vector<trace::Log> logs(key.logCount());
  size_t logBytes = logs.size() * sizeof(trace::Log);
  std::byte *place =
      static_cast<std::byte *>(options.workspace) + options.workspace_bytes - logBytes;
  auto traced = runtime::loadKernel({.signature = kernel.signature, .variants = {variant}});
  traced->launch(device, arguments, options);
  device->synchronize(options.stream);
  device->read(logs.data(), place, logBytes);
  return explain::toTraceEvents(key, logs, device->info.name);
}

} // namespace raddle::jit
