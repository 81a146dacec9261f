// Raddle for C++20: owning handles over the C API, whose failures are thrown as raddle::Error.
// Compiling needs raddle::jit; the rest needs only raddle::runtime.
#pragma once

#include "raddle/jit.h"
#include "raddle/raddle.h"

#include <concepts>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace raddle {
inline namespace v1 {

class Error : public std::runtime_error {
public:
  Error(raddle_status status, const std::string &message)
      : std::runtime_error(message), code(status) {}
  raddle_status status() const { return code; }

private:
  raddle_status code;
};

/// A view of device memory.
struct Tensor {
  void *data = nullptr;
  raddle_type type = RADDLE_F32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides = {}; ///< In elements. Empty means row-major.
};

/// One argument of a launch: a tensor, a number, or nothing, which leaves out an optional tensor.
class Value {
public:
  Value() = default;
  Value(Tensor tensor) : held(std::move(tensor)) {}
  Value(std::integral auto integer) : held(static_cast<int64_t>(integer)) {}
  Value(std::floating_point auto real) : held(static_cast<double>(real)) {}

  /// The C form, which points into this object.
  raddle_value get() const {
    raddle_value value{};
    if (const auto *tensor = std::get_if<Tensor>(&held)) {
      if (!tensor->strides.empty() && tensor->strides.size() != tensor->shape.size())
        throw Error(RADDLE_INVALID_ARGUMENT, "a tensor needs one stride for each axis, or none");
      value.kind = RADDLE_VALUE_TENSOR;
      value.tensor = {tensor->data, tensor->type, static_cast<int32_t>(tensor->shape.size()),
                      tensor->shape.data(),
                      tensor->strides.empty() ? nullptr : tensor->strides.data()};
    } else if (const auto *integer = std::get_if<int64_t>(&held)) {
      value.kind = RADDLE_VALUE_INTEGER;
      value.integer = *integer;
    } else if (const auto *real = std::get_if<double>(&held)) {
      value.kind = RADDLE_VALUE_REAL;
      value.real = *real;
    }
    return value;
  }

private:
  std::variant<std::monostate, Tensor, int64_t, double> held;
};

using Arguments = std::vector<Value>;

namespace detail {

inline void check(raddle_status status) {
  if (status != RADDLE_OK)
    throw Error(status, raddle_last_error());
}

/// Calls a C function whose last parameter receives its result.
template <typename Result, typename Function, typename... Inputs>
Result call(Function function, Inputs... inputs) {
  Result result{};
  check(function(inputs..., &result));
  return result;
}

/// Arguments in their C form. An empty list is null, which picks the row-major variant.
struct Values {
  std::vector<raddle_value> values;

  explicit Values(std::span<const Arguments> sets) {
    for (const Arguments &set : sets)
      for (const Value &value : set)
        values.push_back(value.get());
  }
  explicit Values(const Arguments &arguments) : Values({&arguments, 1}) {}
  const raddle_value *data() const { return values.empty() ? nullptr : values.data(); }
};

inline std::string take(raddle_bytes *bytes) {
  std::unique_ptr<raddle_bytes, void (*)(raddle_bytes *)> owner(bytes, raddle_bytes_destroy);
  return {raddle_bytes_data(bytes), raddle_bytes_size(bytes)};
}

template <typename Function, typename... Inputs>
std::string callForBytes(Function function, Inputs... inputs) {
  return take(call<raddle_bytes *>(function, inputs...));
}

} // namespace detail

/// A GPU, or on request the simulator or the interpreter. Copies share the device.
class Device {
public:
  explicit Device(raddle_device_kind kind = RADDLE_DEVICE_AUTO, int32_t ordinal = 0) {
    handle.reset(detail::call<raddle_device *>(raddle_device_open, kind, ordinal),
                 raddle_device_close);
  }

  raddle_device *get() const { return handle.get(); }
  raddle_device_kind kind() const { return raddle_device_get_kind(get()); }
  std::string name() const { return raddle_device_name(get()); }
  std::string target() const { return raddle_device_target(get()); }
  void synchronize(void *stream = nullptr) const {
    detail::check(raddle_device_synchronize(get(), stream));
  }

private:
  std::shared_ptr<raddle_device> handle;
};

/// Memory on a device.
class Buffer {
public:
  Buffer(const Device &device, size_t bytes) : memory(nullptr, Free{device}), length(bytes) {
    memory.reset(detail::call<void *>(raddle_device_allocate, device.get(), bytes));
  }
  template <typename T>
  Buffer(const Device &device, const std::vector<T> &values)
      : Buffer(device, values.size() * sizeof(T)) {
    write(values.data());
  }

  void *data() const { return memory.get(); }
  size_t size() const { return length; }

  /// Copies size() bytes from the host.
  void write(const void *host) {
    detail::check(raddle_device_write(device(), data(), host, size()));
  }
  template <typename T>
  std::vector<T> read() const {
    std::vector<T> values(size() / sizeof(T));
    detail::check(raddle_device_read(device(), values.data(), data(), values.size() * sizeof(T)));
    return values;
  }

private:
  struct Free {
    Device device;
    void operator()(void *address) const { raddle_device_free(device.get(), address); }
  };
  raddle_device *device() const { return memory.get_deleter().device.get(); }

  std::unique_ptr<void, Free> memory;
  size_t length;
};

/// See raddle_import.
struct Import {
  std::string path = {};
  std::string text = {}; ///< Empty for a file.
};

/// See raddle_range.
struct SizeRange {
  std::string dimension;
  int64_t least = 0, most = 0;
};

namespace detail {

inline std::vector<raddle_range> ranges(const std::vector<SizeRange> &given) {
  std::vector<raddle_range> list;
  list.reserve(given.size());
  for (const auto &[dimension, least, most] : given)
    list.push_back({dimension.c_str(), least, most});
  return list;
}

} // namespace detail

/// See raddle_compile_options.
struct CompileOptions {
  std::string kernel = {};
  std::map<std::string, std::string> parameters = {};
  std::map<std::string, std::string> schedule = {};
  std::string targets = {};
  bool debugBarriers = false;
  bool lazy = false;
  bool ignoreTuning = false;
  bool ignoreCache = false;
  std::vector<Import> imports = {};
  std::vector<SizeRange> ranges = {};
};

/// See raddle_launch_options.
struct LaunchOptions {
  void *stream = nullptr;
  void *workspace = nullptr;
  size_t workspaceBytes = 0;
  int32_t maxSms = 0;
  uint64_t seed = 0;
  raddle_progress_callback progress = nullptr;
  void *progressContext = nullptr;

  raddle_launch_options get() const {
    return {sizeof(raddle_launch_options),
            stream,
            workspace,
            workspaceBytes,
            maxSms,
            seed,
            progress,
            progressContext};
  }
};

/// See raddle_explain_options.
struct ExplainOptions {
  const Device *device = nullptr;
  int32_t maxSms = 0;
  bool skipAlternatives = false;
};

struct Explanation {
  std::string text, json, html;
};

/// A compiled or loaded kernel. Copies share it. Each method is the C function of its name.
class Kernel {
public:
  /// Takes over the handle.
  explicit Kernel(raddle_kernel *kernel) : handle(kernel, raddle_kernel_destroy) {}

  static Kernel load(std::string_view artifact) {
    return Kernel(
        detail::call<raddle_kernel *>(raddle_kernel_load, artifact.data(), artifact.size()));
  }
  static Kernel loadFile(const std::filesystem::path &path) {
    return Kernel(detail::call<raddle_kernel *>(raddle_kernel_load_file, path.c_str()));
  }

  raddle_kernel *get() const { return handle.get(); }
  std::string name() const { return raddle_kernel_name(get()); }
  std::string signature() const { return raddle_kernel_signature(get()); }

  std::vector<raddle_argument_info> arguments() const {
    std::vector<raddle_argument_info> infos;
    while (const raddle_argument_info *info = raddle_kernel_argument(get(), infos.size()))
      infos.push_back(*info);
    return infos;
  }
  std::vector<std::string> dimensions() const {
    std::vector<std::string> names;
    while (const char *name = raddle_kernel_dimension_name(get(), names.size()))
      names.emplace_back(name);
    return names;
  }

  /// Returns a value for each of dimensions(), -1 where neither `known` nor a shape gives one.
  std::vector<int64_t> bindDimensions(const Arguments &arguments,
                                      std::vector<int64_t> known = {}) const {
    known.resize(raddle_kernel_dimension_count(get()), -1);
    detail::check(raddle_kernel_bind_dimensions(get(), detail::Values(arguments).data(),
                                                arguments.size(), known.data()));
    return known;
  }
  std::vector<int64_t> argumentShape(size_t index, std::vector<int64_t> dimensions,
                                     const Arguments &given = {}) const {
    dimensions.resize(raddle_kernel_dimension_count(get()), -1);
    int64_t shape[RADDLE_MAX_RANK];
    detail::check(raddle_kernel_argument_shape_given(get(), index, detail::Values(given).data(),
                                                     given.size(), dimensions.data(), shape));
    return {shape, shape + raddle_kernel_argument(get(), index)->rank};
  }
  std::string describe() const { return detail::callForBytes(raddle_kernel_describe, get()); }

  size_t workspaceSize(const Arguments &arguments) const {
    return detail::call<size_t>(raddle_kernel_workspace_size, get(),
                                detail::Values(arguments).data(), arguments.size());
  }
  void prepare(const Device &device, const Arguments &arguments = {}) const {
    detail::check(raddle_kernel_prepare(get(), device.get(), detail::Values(arguments).data(),
                                        arguments.size()));
  }
  void launch(const Device &device, const Arguments &arguments,
              const LaunchOptions &options = {}) const {
    raddle_launch_options plain = options.get();
    detail::check(raddle_kernel_launch(get(), device.get(), detail::Values(arguments).data(),
                                       arguments.size(), &plain));
  }
  /// Seconds per launch.
  double time(const Device &device, std::span<const Arguments> sets,
              const LaunchOptions &options = {}) const {
    for (const Arguments &set : sets)
      if (set.size() != sets.front().size())
        throw Error(RADDLE_INVALID_ARGUMENT, "the sets of arguments differ in length");
    raddle_launch_options plain = options.get();
    return detail::call<double>(raddle_kernel_time, get(), device.get(),
                                detail::Values(sets).data(), sets.empty() ? 0 : sets.front().size(),
                                sets.size(), &plain);
  }

  // These need raddle::jit, and a kernel compiled from source.

  std::vector<std::string> importPaths() const {
    std::vector<std::string> paths;
    while (const char *path = raddle_kernel_import_path(get(), paths.size()))
      paths.emplace_back(path);
    return paths;
  }
  void warm(const Device &device, const Arguments &arguments, const std::vector<SizeRange> &ranges,
            bool noWorkspace = false) const {
    std::vector<raddle_range> list = detail::ranges(ranges);
    raddle_warm_options plain = {sizeof plain, list.data(), list.size(), noWorkspace};
    detail::check(raddle_kernel_warm(get(), device.get(), detail::Values(arguments).data(),
                                     arguments.size(), &plain));
  }
  std::string emit(raddle_format format, const Arguments &arguments = {}) const {
    return detail::callForBytes(raddle_kernel_emit, get(), format, detail::Values(arguments).data(),
                                arguments.size());
  }
  raddle_report report(const Arguments &arguments = {}) const {
    return *detail::call<const raddle_report *>(raddle_kernel_report, get(),
                                                detail::Values(arguments).data(), arguments.size());
  }
  double countFlops(const Arguments &arguments) const {
    return detail::call<double>(raddle_kernel_count_flops, get(), detail::Values(arguments).data(),
                                arguments.size());
  }
  Explanation explain(const Arguments &arguments = {}, const ExplainOptions &options = {}) const {
    raddle_explain_options plain = {sizeof plain, options.device ? options.device->get() : nullptr,
                                    options.maxSms, options.skipAlternatives};
    raddle_bytes *text = nullptr, *json = nullptr, *html = nullptr;
    detail::check(raddle_kernel_explain(get(), detail::Values(arguments).data(), arguments.size(),
                                        &plain, &text, &json, &html));
    return {detail::take(text), detail::take(json), detail::take(html)};
  }
  std::string trace(const Device &device, const Arguments &arguments,
                    const LaunchOptions &options = {}) const {
    raddle_launch_options plain = options.get();
    return detail::callForBytes(raddle_kernel_trace, get(), device.get(),
                                detail::Values(arguments).data(), arguments.size(), &plain);
  }
  /// Returns the table of candidates. The workspace and the seed in `options` aren't used.
  std::string tune(const Device &device, const Arguments &arguments,
                   const LaunchOptions &options = {}) const {
    raddle_tune_options plain = {sizeof plain, options.stream, options.maxSms, options.progress,
                                 options.progressContext};
    return detail::callForBytes(raddle_kernel_tune, get(), device.get(),
                                detail::Values(arguments).data(), arguments.size(), &plain);
  }
  std::string tunedSettings(const Device &device, const Arguments &arguments) const {
    return detail::callForBytes(raddle_kernel_tuned_settings, get(), device.get(),
                                detail::Values(arguments).data(), arguments.size());
  }

private:
  std::shared_ptr<raddle_kernel> handle;
};

namespace detail {

inline std::vector<raddle_setting> settings(const std::map<std::string, std::string> &values) {
  std::vector<raddle_setting> list;
  list.reserve(values.size());
  for (const auto &[name, value] : values)
    list.push_back({name.c_str(), value.c_str()});
  return list;
}

template <typename Compile>
Kernel compile(const CompileOptions &options, Compile compile) {
  std::vector<raddle_setting> parameters = settings(options.parameters);
  std::vector<raddle_setting> schedule = settings(options.schedule);
  std::vector<raddle_import> imports;
  imports.reserve(options.imports.size());
  for (const auto &[path, text] : options.imports)
    imports.push_back({path.c_str(), text.empty() ? nullptr : text.c_str()});
  std::vector<raddle_range> sizes = ranges(options.ranges);
  raddle_compile_options plain = {sizeof plain,
                                  options.kernel.c_str(),
                                  parameters.data(),
                                  parameters.size(),
                                  schedule.data(),
                                  schedule.size(),
                                  options.targets.c_str(),
                                  options.debugBarriers,
                                  options.lazy,
                                  options.ignoreTuning,
                                  options.ignoreCache,
                                  imports.data(),
                                  imports.size(),
                                  sizes.data(),
                                  sizes.size()};
  return Kernel(call<raddle_kernel *>(compile, &plain));
}

} // namespace detail

inline Kernel compileFile(const std::filesystem::path &path, const CompileOptions &options = {}) {
  return detail::compile(options, [&](auto *plain, auto **kernel) {
    return raddle_compile_file(path.c_str(), plain, kernel);
  });
}

/// `path` names the text in diagnostics, and imports are relative to it.
inline Kernel compileSource(std::string_view text, const CompileOptions &options = {},
                            const std::filesystem::path &path = {}) {
  return detail::compile(options, [&](auto *plain, auto **kernel) {
    return raddle_compile_source(text.data(), text.size(), path.c_str(), plain, kernel);
  });
}

} // namespace v1
} // namespace raddle
