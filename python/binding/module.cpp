#include "python/binding/binding.h"

#include <dlpack/dlpack.h>

namespace raddle::python {
namespace {

/// Device memory that lives as long as its Python object.
struct Buffer {
  std::shared_ptr<void> memory;
};

Device openDevice(int kind, int32_t ordinal) {
  raddle_device *device = nullptr;
  checkUnlocked(raddle_device_open, static_cast<raddle_device_kind>(kind), ordinal, &device);
  return {{device, raddle_device_close}};
}

Buffer allocate(const Device &device, size_t bytes) {
  void *memory = nullptr;
  check(raddle_device_allocate(device.handle.get(), bytes, &memory));
  return {{memory, [owner = device.handle](void *p) { raddle_device_free(owner.get(), p); }}};
}

void synchronize(const Device &device, uintptr_t stream) {
  checkUnlocked(raddle_device_synchronize, device.handle.get(), reinterpret_cast<void *>(stream));
}

void bindDevice(nb::module_ &module) {
  nb::class_<Buffer>(module, "Buffer").def_prop_ro("address", [](const Buffer &buffer) {
    return reinterpret_cast<uintptr_t>(buffer.memory.get());
  });
  nb::class_<Device>(module, "Device").def("allocate", allocate).def("synchronize", synchronize);
  module.def("open_device", openDevice);
}

} // namespace

nb::str decode(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

void check(raddle_status status) {
  if (status == RADDLE_OK)
    return;
  nb::str message = decode(raddle_last_error());
  nb::object type =
      nb::module_::import_("raddle.errors").attr("for_status")(static_cast<int>(status));
  PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error();
}

} // namespace raddle::python

NB_MODULE(_native, module) {
  // Kernels and devices are cached until the process ends, which is no leak.
  nanobind::set_leak_warnings(false);
  module.def("version", raddle_version);
  module.attr("DLPACK_VERSION") = nanobind::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  raddle::python::bindDevice(module);
  raddle::python::bindTensor(module);
  raddle::python::bindKernel(module);
}
