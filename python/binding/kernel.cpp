#include "python/binding/binding.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <valarray>

namespace raddle::python {
namespace {

using Settings = std::vector<std::pair<std::string, std::string>>;

std::vector<raddle_setting> toSettings(const Settings &settings) {
  std::vector<raddle_setting> result;
  result.reserve(settings.size());
  for (const auto &[name, value] : settings)
    result.push_back({name.c_str(), value.c_str()});
  return result;
}

using Ranges = std::vector<std::tuple<std::string, int64_t, int64_t>>;

std::vector<raddle_range> toRanges(const Ranges &ranges) {
  std::vector<raddle_range> result;
  result.reserve(ranges.size());
  for (const auto &[dimension, least, most] : ranges)
    result.push_back({dimension.c_str(), least, most});
  return result;
}

/// The C API takes a null list for aligned row-major tensors.
const raddle_value *orNull(const std::vector<raddle_value> &values) {
  return values.empty() ? nullptr : values.data();
}

/// `source` is the bytes of a path or a text, or a Kernel whose source is compiled again.
Kernel compile(nb::handle source, bool isPath, const std::string &name, const Settings &parameters,
               const Settings &schedule, const std::string &targets, bool debugBarriers, bool lazy,
               bool ignoreTuning, bool ignoreCache,
               const std::vector<std::pair<nb::bytes, bool>> &imports, const Ranges &ranges) {
  std::vector<raddle_setting> parameterList = toSettings(parameters);
  std::vector<raddle_setting> scheduleList = toSettings(schedule);
  raddle_compile_options options{};
  options.size = sizeof options;
  options.kernel = name.c_str();
  options.parameters = parameterList.data();
  options.parameter_count = parameterList.size();
  options.schedule = scheduleList.data();
  options.schedule_count = scheduleList.size();
  options.targets = targets.c_str();
  options.debug_barriers = debugBarriers;
  options.lazy = lazy;
  options.ignore_tuning = ignoreTuning;
  options.ignore_cache = ignoreCache;
  std::vector<raddle_import> importList;
  importList.reserve(imports.size());
  for (const auto &[bytes, isFile] : imports)
    importList.push_back({isFile ? bytes.c_str() : nullptr, isFile ? nullptr : bytes.c_str()});
  options.imports = importList.data();
  options.import_count = importList.size();
  std::vector<raddle_range> rangeList = toRanges(ranges);
  options.ranges = rangeList.data();
  options.range_count = rangeList.size();

  raddle_kernel *kernel = nullptr;
  if (nb::isinstance<Kernel>(source)) {
    checkUnlocked(raddle_compile_again, nb::cast<const Kernel &>(source).get(), &options, &kernel);
    return Kernel(kernel);
  }
  auto bytes = nb::cast<nb::bytes>(source);
  std::string text(bytes.c_str(), bytes.size());
  checkUnlocked([&] {
    return isPath ? raddle_compile_file(text.c_str(), &options, &kernel)
                  : raddle_compile_source(text.data(), text.size(), nullptr, &options, &kernel);
  });
  return Kernel(kernel);
}

Kernel load(const nb::bytes &artifact) {
  raddle_kernel *kernel = nullptr;
  check(raddle_kernel_load(artifact.c_str(), artifact.size(), &kernel));
  return Kernel(kernel);
}

nb::bytes consume(raddle_bytes *made) {
  std::unique_ptr<raddle_bytes, void (*)(raddle_bytes *)> owner(made, raddle_bytes_destroy);
  return nb::bytes(raddle_bytes_data(made), raddle_bytes_size(made));
}

nb::list describeArguments(const Kernel &kernel) {
  nb::list arguments;
  for (size_t i = 0; i < raddle_kernel_argument_count(kernel.get()); ++i) {
    const raddle_argument_info &info = *raddle_kernel_argument(kernel.get(), i);
    nb::object shape = nb::none();
    if (info.is_tensor)
      shape = nb::tuple(nb::cast(std::vector<std::string>(info.shape, info.shape + info.rank)));
    const char *access = info.access == RADDLE_IN    ? "in"
                         : info.access == RADDLE_OUT ? "out"
                                                     : "inout";
    arguments.append(nb::make_tuple(info.name, raddle_type_name(info.type), shape, access));
  }
  return arguments;
}

template <raddle_presence presence>
nb::list namesOf(const Kernel &kernel) {
  nb::list names;
  for (size_t i = 0; const auto *info = raddle_kernel_argument(kernel.get(), i); ++i)
    if (info->presence == presence)
      names.append(info->name);
  return names;
}

nb::bytes shapeFormulas(const Kernel &kernel) {
  raddle_bytes *json = nullptr;
  check(raddle_kernel_shape_formulas(kernel.get(), &json));
  return consume(json);
}

nb::list unfilledOutputs(const Kernel &kernel) {
  std::valarray<bool> unfilled(raddle_kernel_argument_count(kernel.get()));
  checkUnlocked(raddle_kernel_find_unfilled, kernel.get(), std::begin(unfilled), unfilled.size());
  nb::list names;
  for (size_t i = 0; i < unfilled.size(); ++i)
    if (unfilled[i])
      names.append(raddle_kernel_argument(kernel.get(), i)->name);
  return names;
}

size_t workspaceSize(const Kernel &kernel, const nb::list &arguments) {
  std::vector<raddle_value> values = toValues(arguments);
  size_t bytes = 0;
  checkUnlocked(raddle_kernel_workspace_size, kernel.get(), values.data(), values.size(), &bytes);
  return bytes;
}

void launch(const Kernel &kernel, const Device &device, const nb::list &arguments, uintptr_t stream,
            uintptr_t workspace, size_t workspaceBytes, int32_t maxSms, uint64_t seed) {
  std::vector<raddle_value> values = toValues(arguments);
  raddle_launch_options options{};
  options.size = sizeof options;
  options.stream = reinterpret_cast<void *>(stream);
  options.workspace = reinterpret_cast<void *>(workspace);
  options.workspace_bytes = workspaceBytes;
  options.max_sms = maxSms;
  options.seed = seed;
  checkUnlocked(raddle_kernel_launch, kernel.get(), device.handle.get(), values.data(),
                values.size(), &options);
}

void prepare(const Kernel &kernel, const Device &device, const nb::list &arguments) {
  std::vector<raddle_value> values = toValues(arguments);
  checkUnlocked(raddle_kernel_prepare, kernel.get(), device.handle.get(), orNull(values),
                values.size());
}

void warm(const Kernel &kernel, const Device &device, const nb::list &arguments,
          const Ranges &ranges, bool noWorkspace) {
  std::vector<raddle_value> values = toValues(arguments);
  std::vector<raddle_range> list = toRanges(ranges);
  raddle_warm_options options{sizeof options, list.data(), list.size(), noWorkspace};
  checkUnlocked(raddle_kernel_warm, kernel.get(), device.handle.get(), values.data(), values.size(),
                &options);
}

nb::bytes emit(const Kernel &kernel, int format, const nb::list &arguments) {
  std::vector<raddle_value> values = toValues(arguments);
  raddle_bytes *code = nullptr;
  checkUnlocked(raddle_kernel_emit, kernel.get(), static_cast<raddle_format>(format),
                orNull(values), values.size(), &code);
  return consume(code);
}

nb::bytes tune(const Kernel &kernel, const Device &device, const nb::list &arguments,
               uintptr_t stream, int32_t maxSms) {
  std::vector<raddle_value> values = toValues(arguments);
  raddle_tune_options options{};
  options.size = sizeof options;
  options.stream = reinterpret_cast<void *>(stream);
  options.max_sms = maxSms;
  raddle_bytes *table = nullptr;
  checkUnlocked(raddle_kernel_tune, kernel.get(), device.handle.get(), values.data(), values.size(),
                &options, &table);
  return consume(table);
}

nb::tuple report(const Kernel &kernel, const nb::list &arguments) {
  std::vector<raddle_value> values = toValues(arguments);
  const raddle_report *found = nullptr;
  checkUnlocked(raddle_kernel_report, kernel.get(), orNull(values), values.size(), &found);
  return nb::make_tuple(found->registers, found->spilled_bytes, found->shared_bytes,
                        decode(found->assembler_notes), decode(found->remarks), found->from_cache);
}

} // namespace

void bindKernel(nb::module_ &module) {
  nb::class_<Kernel>(module, "Kernel")
      .def("name", [](const Kernel &kernel) { return raddle_kernel_name(kernel.get()); })
      .def("signature", [](const Kernel &kernel) { return raddle_kernel_signature(kernel.get()); })
      .def("arguments", describeArguments)
      .def("optional", namesOf<RADDLE_OPTIONAL>)
      .def("absent", namesOf<RADDLE_ABSENT>)
      .def("shape_formulas", shapeFormulas)
      .def("unfilled", unfilledOutputs)
      .def("variant_count",
           [](const Kernel &kernel) { return raddle_kernel_variant_count(kernel.get()); })
      .def("workspace_size", workspaceSize)
      .def("prepare", prepare)
      .def("warm", warm)
      .def("launch", launch)
      .def("call_directly", callDirectly)
      .def("tune", tune)
      .def("emit", emit)
      .def("report", report);
  module.def("compile", compile);
  module.def("load", load);
}

} // namespace raddle::python
