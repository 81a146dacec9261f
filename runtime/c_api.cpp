// The functions of raddle/raddle.h.

#include "runtime/arguments.h"
#include "runtime/c_boundary.h"
#include "runtime/cuda_device.h"
#include "runtime/describe.h"
#include "runtime/open_device.h"
#include "runtime/timing.h"

#include <fmt/ranges.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <system_error>

using namespace raddle::runtime;

static_assert(RADDLE_BOOL == int(ElementType::Bool) && RADDLE_I32 == int(ElementType::I32) &&
              RADDLE_I64 == int(ElementType::I64) && RADDLE_F32 == int(ElementType::F32) &&
              RADDLE_TF32 == int(ElementType::TF32) && RADDLE_F16 == int(ElementType::F16) &&
              RADDLE_BF16 == int(ElementType::BF16) && RADDLE_I8 == int(ElementType::I8) &&
              RADDLE_U8 == int(ElementType::U8) && RADDLE_E4M3 == int(ElementType::E4M3) &&
              RADDLE_E5M2 == int(ElementType::E5M2) && RADDLE_E2M1 == int(ElementType::E2M1) &&
              RADDLE_E8M0 == int(ElementType::E8M0) && RADDLE_U32 == int(ElementType::U32) &&
              RADDLE_I4 == int(ElementType::I4) && RADDLE_U4 == int(ElementType::U4));
static_assert(RADDLE_IN == int(Access::In) && RADDLE_OUT == int(Access::Out) &&
              RADDLE_INOUT == int(Access::InOut));
static_assert(RADDLE_REQUIRED == int(Presence::Required) &&
              RADDLE_OPTIONAL == int(Presence::Optional) && RADDLE_ABSENT == int(Presence::Absent));

namespace {

constexpr size_t maxArtifactBytes = size_t{1} << 30;
constexpr size_t maxTimedSets = size_t{1} << 16;
constexpr int timingSamples = 15;

thread_local std::string lastError;

const std::shared_ptr<Device> &unwrap(raddle_device *device) {
  return required(device, "device")->device;
}

Kernel &unwrap(const raddle_kernel *kernel) { return *required(kernel, "kernel")->kernel; }

std::string readArtifactFile(const char *path) {
  auto failure = [&](const std::string &why) {
    return Error(RADDLE_IO_ERROR, fmt::format("cannot read '{}': {}", path, why));
  };
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path, "rbe"), std::fclose);
  if (!file)
    throw failure(std::generic_category().message(errno));
  auto checkSize = [&](uintmax_t size) {
    if (size > maxArtifactBytes)
      throw failure(fmt::format("it is larger than the limit of {} MiB", maxArtifactBytes >> 20));
  };
  std::error_code isStream;
  if (uintmax_t size = std::filesystem::file_size(path, isStream); !isStream)
    checkSize(size);
  std::string bytes;
  std::array<char, 1 << 14> chunk;
  do {
    size_t size = std::fread(chunk.data(), 1, chunk.size(), file.get());
    if (std::ferror(file.get()))
      throw failure(std::generic_category().message(errno));
    bytes.append(chunk.data(), size);
    checkSize(bytes.size());
  } while (!std::feof(file.get()) && looksLikeArtifact(bytes)); // Another file may be endless.
  return bytes;
}

raddle_kernel *load(std::string_view artifact) {
  return new raddle_kernel(loadKernel(readArtifact(artifact)));
}

} // namespace

raddle_status raddle_internal_fail(raddle_status status, const char *message) noexcept {
  try {
    lastError = message;
  } catch (const std::bad_alloc &) {
    lastError.clear();
  }
  return status;
}

const char *raddle_last_error() { return lastError.c_str(); }

const char *raddle_version() { return RADDLE_VERSION; }

const char *raddle_type_name(raddle_type type) { return nameOf(type); }

int32_t raddle_type_bits(raddle_type type) {
  return nameOf(type) ? bitWidth(static_cast<ElementType>(type)) : 0;
}

const char *raddle_bytes_data(const raddle_bytes *bytes) {
  return bytes ? bytes->bytes.c_str() : nullptr;
}

size_t raddle_bytes_size(const raddle_bytes *bytes) { return bytes ? bytes->bytes.size() : 0; }

void raddle_bytes_destroy(raddle_bytes *bytes) { delete bytes; }

int32_t raddle_gpu_count() { return countCudaDevices(); }

raddle_status raddle_device_open(raddle_device_kind kind, int32_t ordinal, raddle_device **device) {
  return guarded([&] {
    raddle_device *&result = output(device, "device");
    result = new raddle_device{openDevice(kind, ordinal)};
  });
}

void raddle_device_close(raddle_device *device) { delete device; }

raddle_device_kind raddle_device_get_kind(const raddle_device *device) {
  return device ? device->device->info.kind : RADDLE_DEVICE_AUTO;
}

const char *raddle_device_name(const raddle_device *device) {
  return device ? device->device->info.name.c_str() : nullptr;
}

const char *raddle_device_target(const raddle_device *device) {
  return device ? device->device->info.target.c_str() : nullptr;
}

raddle_status raddle_device_allocate(raddle_device *device, size_t bytes, void **memory) {
  return guarded([&] {
    void *&result = output(memory, "memory");
    result = unwrap(device)->allocate(bytes);
  });
}

void raddle_device_free(raddle_device *device, void *memory) {
  if (device && memory)
    device->device->free(memory);
}

raddle_status raddle_device_write(raddle_device *device, void *memory, const void *host,
                                  size_t bytes) {
  return guarded([&] {
    if (bytes > 0)
      unwrap(device)->write(required(memory, "memory"), required(host, "host"), bytes);
  });
}

raddle_status raddle_device_read(raddle_device *device, void *host, const void *memory,
                                 size_t bytes) {
  return guarded([&] {
    if (bytes > 0)
      unwrap(device)->read(required(host, "host"), required(memory, "memory"), bytes);
  });
}

raddle_status raddle_device_synchronize(raddle_device *device, void *stream) {
  return guarded([&] { unwrap(device)->synchronize(stream); });
}

raddle_status raddle_kernel_load(const void *artifact, size_t bytes, raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    std::span given =
        listOf(static_cast<const char *>(required(artifact, "artifact")), bytes, "artifact");
    result = load({given.begin(), given.end()});
  });
}

raddle_status raddle_kernel_load_file(const char *path, raddle_kernel **kernel) {
  return guarded([&] {
    raddle_kernel *&result = output(kernel, "kernel");
    std::string artifact = readArtifactFile(required(path, "path"));
    try {
      result = load(artifact);
    } catch (const Error &error) {
      throw Error(error.status, fmt::format("{}: {}", path, error.what()));
    }
  });
}

void raddle_kernel_destroy(raddle_kernel *kernel) { delete kernel; }

const char *raddle_kernel_name(const raddle_kernel *kernel) {
  return kernel ? kernel->kernel->signature.name.c_str() : nullptr;
}

const char *raddle_kernel_signature(const raddle_kernel *kernel) {
  return kernel ? kernel->signature.c_str() : nullptr;
}

size_t raddle_kernel_argument_count(const raddle_kernel *kernel) {
  return kernel ? kernel->arguments.size() : 0;
}

const raddle_argument_info *raddle_kernel_argument(const raddle_kernel *kernel, size_t index) {
  return index < raddle_kernel_argument_count(kernel) ? &kernel->arguments[index] : nullptr;
}

size_t raddle_kernel_dimension_count(const raddle_kernel *kernel) {
  return kernel ? kernel->kernel->signature.dimensions.size() : 0;
}

const char *raddle_kernel_dimension_name(const raddle_kernel *kernel, size_t index) {
  if (index >= raddle_kernel_dimension_count(kernel))
    return nullptr;
  return kernel->kernel->signature.dimensions[index].c_str();
}

raddle_status raddle_kernel_bind_dimensions(const raddle_kernel *kernel,
                                            const raddle_value *arguments, size_t count,
                                            int64_t *dimensions) {
  return guarded([&] {
    const Signature &signature = unwrap(kernel).signature;
    std::span known = listOf(dimensions, signature.dimensions.size(), "dimensions");
    Bindings bindings = bindSome(signature, listOf(arguments, count, "arguments"), known);
    std::ranges::copy(bindings.dimensions, known.begin());
  });
}

raddle_status raddle_kernel_argument_shape(const raddle_kernel *kernel, size_t index,
                                           const int64_t *dimensions, int64_t *shape) {
  return raddle_kernel_argument_shape_given(kernel, index, nullptr, 0, dimensions, shape);
}

raddle_status raddle_kernel_argument_shape_given(const raddle_kernel *kernel, size_t index,
                                                 const raddle_value *arguments, size_t count,
                                                 const int64_t *dimensions, int64_t *shape) {
  return guarded([&] {
    const Signature &signature = unwrap(kernel).signature;
    if (index >= signature.arguments.size())
      throw Error(RADDLE_INVALID_ARGUMENT,
                  fmt::format("there is no argument {} in {}", index, kernel->signature));
    const std::vector<raddle_value> none(signature.arguments.size());
    Bindings bindings =
        bindSome(signature, count == 0 ? std::span(none) : listOf(arguments, count, "arguments"),
                 listOf(dimensions, signature.dimensions.size(), "dimensions"));
    std::span extents = listOf(shape, signature.arguments[index].shape.size(), "shape");
    for (size_t axis = 0; axis < extents.size(); ++axis)
      extents[axis] = declaredExtent(signature, bindings, index, axis);
  });
}

raddle_status raddle_kernel_describe(const raddle_kernel *kernel, raddle_bytes **text) {
  return guarded([&] {
    raddle_bytes *&result = output(text, "text");
    const Signature &signature = unwrap(kernel).signature;
    std::string lines = "kernel " + kernel->signature + "\n";
    for (const Requirement &requirement : signature.requirements)
      if (std::string line = "  requires " + requirement.text + "\n";
          lines.find(line) == std::string::npos)
        lines += line; // Each choice of optional tensors has its own copy.
    lines += fmt::format("compiled for {} by {}\n", fmt::join(unwrap(kernel).targets(), ", "),
                         unwrap(kernel).origin());
    for (const auto &variant : unwrap(kernel).variants())
      lines += "\n" + describe(*variant, signature);
    result = new raddle_bytes{std::move(lines)};
  });
}

raddle_status raddle_kernel_workspace_size(raddle_kernel *kernel, const raddle_value *arguments,
                                           size_t count, size_t *bytes) {
  return guarded([&] {
    size_t &result = output(bytes, "bytes");
    result = unwrap(kernel).workspaceSize(listOf(arguments, count, "arguments"));
  });
}

raddle_status raddle_kernel_prepare(raddle_kernel *kernel, raddle_device *device,
                                    const raddle_value *arguments, size_t count) {
  return guarded([&] {
    unwrap(kernel).prepare(unwrap(device), bindIfGiven(unwrap(kernel), arguments, count).get());
  });
}

raddle_status raddle_kernel_launch(raddle_kernel *kernel, raddle_device *device,
                                   const raddle_value *arguments, size_t count,
                                   const raddle_launch_options *options) {
  return guarded([&] {
    unwrap(kernel).launch(unwrap(device), listOf(arguments, count, "arguments"),
                          readOptions(options));
  });
}

raddle_status raddle_kernel_time(raddle_kernel *kernel, raddle_device *device,
                                 const raddle_value *arguments, size_t count, size_t sets,
                                 const raddle_launch_options *options, double *seconds) {
  return guarded([&] {
    double &result = output(seconds, "seconds");
    if (sets == 0 || sets > maxTimedSets)
      throw Error(
          RADDLE_INVALID_ARGUMENT,
          fmt::format("timing takes 1 to {} sets of arguments, not {}", maxTimedSets, sets));
    checkCount(unwrap(kernel).signature, count);
    std::span all = listOf(arguments, count * sets, "arguments");
    std::vector<std::span<const raddle_value>> lists(sets);
    for (size_t i = 0; i < sets; ++i)
      lists[i] = all.subspan(i * count, count);
    result =
        timeLaunches(unwrap(kernel), unwrap(device), lists, readOptions(options), timingSamples);
  });
}
