// What the parts of raddle._native share. The binding needs only Raddle's C API, DLPack's
// header and C++17, so it can be built for another Python on a host that has no LLVM.
#pragma once

#include "raddle/jit.h"

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace raddle::python {

namespace nb = nanobind;

/// Raises the exception that stands for a failure, with the library's message.
void check(raddle_status status);

/// Makes a library call that may take long, letting other Python threads run meanwhile.
template <typename Function, typename... Arguments>
void checkUnlocked(const Function &function, Arguments... arguments) {
  raddle_status status = RADDLE_OK;
  {
    nb::gil_scoped_release unlocked;
    status = function(arguments...);
  }
  check(status);
}

/// A diagnostic may quote source that isn't valid UTF-8.
nb::str decode(std::string_view text);

struct Device {
  std::shared_ptr<raddle_device> handle;
};

struct Kernel {
  explicit Kernel(raddle_kernel *kernel) : handle(kernel, raddle_kernel_destroy) {}
  raddle_kernel *get() const { return handle.get(); }

  std::shared_ptr<raddle_kernel> handle;
};

/// Raises the TypeError for a tensor whose elements Raddle has no type for.
[[noreturn]] void refuseElements(const std::string &name);

/// Launches on torch's current stream, or returns false if the call isn't a plain one, or if the
/// kernel then has more variants than are `known`. With -1 for the host, `deviceAt(ordinal)` gives
/// a Device and `allocate(bytes, ordinal)` a torch tensor.
bool callDirectly(const Kernel &kernel, const nb::tuple &arguments, size_t known,
                  nb::handle deviceAt, nb::handle allocate);

/// Converts a list of Tensor, int and float. The list must outlive the values.
std::vector<raddle_value> toValues(const nb::list &arguments);

void bindTensor(nb::module_ &module);
void bindKernel(nb::module_ &module);

} // namespace raddle::python
