// What the C functions of the runtime and of the JIT share: the handles, and the conversion of
// exceptions to statuses.
#pragma once

#include "runtime/kernel.h"

#include <algorithm>
#include <cstring>

struct raddle_bytes {
  std::string bytes;
};

struct raddle_device {
  std::shared_ptr<raddle::runtime::Device> device;
};

/// A kernel, and its signature in the form that C reads.
struct raddle_kernel {
  explicit raddle_kernel(std::unique_ptr<raddle::runtime::Kernel> owned);

  std::unique_ptr<raddle::runtime::Kernel> kernel;
  std::string signature;
  std::vector<std::vector<const char *>> shapes;
  std::vector<raddle_argument_info> arguments;
};

/// Sets the message of raddle_last_error(). Exported for the JIT's library, and not public.
extern "C" RADDLE_API raddle_status raddle_internal_fail(raddle_status status,
                                                         const char *message) noexcept;

namespace raddle::runtime {

// A larger size is taken to be uninitialized or negative.
constexpr size_t maxListBytes = size_t{1} << 30;
constexpr size_t maxOptionsBytes = 4096;

/// Runs the body of a C function, and lets no exception out.
template <typename Body>
raddle_status guarded(Body body) noexcept {
  try {
    body();
    return RADDLE_OK;
  } catch (const Error &error) {
    return raddle_internal_fail(error.status, error.what());
  } catch (const std::bad_alloc &) {
    return raddle_internal_fail(RADDLE_OUT_OF_MEMORY, "out of host memory");
  } catch (const std::exception &error) {
    return raddle_internal_fail(RADDLE_INTERNAL_ERROR, error.what());
  } catch (...) {
    return raddle_internal_fail(RADDLE_INTERNAL_ERROR, "a callback threw an exception");
  }
}

template <typename T>
T *required(T *pointer, const char *name) {
  if (!pointer)
    throw Error(RADDLE_INVALID_ARGUMENT, std::string("'") + name + "' must not be null");
  return pointer;
}

template <typename T>
std::span<T> listOf(T *first, size_t count, const char *name) {
  if (count > maxListBytes / sizeof(T))
    throw Error(RADDLE_INVALID_ARGUMENT,
                std::string("'") + name + "' can't have " + std::to_string(count) + " elements");
  return {count == 0 ? first : required(first, name), count};
}

/// Clears an output, so that a failed call leaves nothing stale in it.
template <typename T>
T &output(T *pointer, const char *name) {
  return *required(pointer, name) = T{};
}

/// Reads options that a caller built with an older or a newer header.
template <typename Options>
Options readOptions(const Options *given) {
  Options options{};
  if (!given)
    return options;
  if (given->size < sizeof given->size || given->size > maxOptionsBytes)
    throw Error(RADDLE_INVALID_ARGUMENT, "set the 'size' of the options to their sizeof");
  std::span bytes(reinterpret_cast<const char *>(given), given->size);
  size_t known = std::min(bytes.size(), sizeof options);
  if (std::ranges::any_of(bytes.subspan(known), std::identity{}))
    throw Error(RADDLE_INVALID_ARGUMENT,
                "the options use a field that this version of Raddle lacks; use a newer library");
  std::memcpy(&options, given, known);
  return options;
}

/// The checked arguments, or nothing where null stands for aligned row-major tensors.
std::unique_ptr<Bindings> bindIfGiven(const Kernel &kernel, const raddle_value *arguments,
                                      size_t count);

} // namespace raddle::runtime
