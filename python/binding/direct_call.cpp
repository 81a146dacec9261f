// The usual call, on torch tensors and plain numbers, with no Python between the caller and the
// launch. An unusual or wrong call falls back to runtime/call.py, which has the messages.

#include "python/binding/torch.h"

#include <algorithm>
#include <array>

namespace raddle::python {
namespace {

class DirectCall {
public:
  explicit DirectCall(const Torch &torch) : torch(torch) {}

  /// False, perhaps with a Python error set, for a call that runtime/call.py must make.
  bool read(const Kernel &kernel, const nb::tuple &arguments) {
    if (arguments.size() != raddle_kernel_argument_count(kernel.get()) || torch.isInForwardMode())
      return false;
    values.resize(arguments.size());
    axes.resize(arguments.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const raddle_argument_info &info = *raddle_kernel_argument(kernel.get(), i);
      if (info.presence != RADDLE_REQUIRED && arguments[i].is_none())
        continue;
      if (!(info.is_tensor ? readTensor(arguments[i], info, i)
                           : readScalar(arguments[i], values[i])))
        return false;
    }
    if (!place)
      return false;
    ordinal = place->device_type == kDLCPU ? -1 : place->device_id;
    return place->device_type == kDLCPU ||
           (place->device_type == kDLCUDA && torch.currentStream(*place, stream));
  }

  std::vector<raddle_value> values;
  nb::list written;
  int32_t ordinal = -1;
  void *stream = nullptr;

private:
  /// A copy, since another thread may reshape the tensor while this one launches.
  struct Axes {
    std::array<int64_t, RADDLE_MAX_RANK> shape;
    std::array<int64_t, RADDLE_MAX_RANK> strides;
  };

  static bool readScalar(nb::handle object, raddle_value &value) {
    bool isReal = PyFloat_Check(object.ptr());
    value.kind = isReal ? RADDLE_VALUE_REAL : RADDLE_VALUE_INTEGER;
    if (isReal)
      value.real = PyFloat_AS_DOUBLE(object.ptr());
    else if (PyLong_Check(object.ptr()))
      value.integer = PyLong_AsLongLong(object.ptr());
    else
      return false;
    return !PyErr_Occurred();
  }

  bool readTensor(nb::handle object, const raddle_argument_info &info, size_t position) {
    DLTensor tensor;
    if (!torch.describe(object, tensor) || torch.needsGradient(object) ||
        tensor.ndim > RADDLE_MAX_RANK || tensor.dtype.lanes != 1 ||
        laneType(tensor.dtype) != (info.type == RADDLE_TF32 ? RADDLE_F32 : info.type))
      return false;
    if (info.access != RADDLE_IN)
      written.append(object);
    auto &[shape, strides] = axes[position];
    std::copy_n(tensor.shape, tensor.ndim, shape.begin());
    std::copy_n(tensor.strides, tensor.ndim, strides.begin());
    values[position].kind = RADDLE_VALUE_TENSOR;
    values[position].tensor = {reinterpret_cast<void *>(addressOf(tensor)), info.type, tensor.ndim,
                               shape.data(), strides.data()};
    if (!place)
      place = tensor.device;
    return tensor.device.device_type == place->device_type &&
           tensor.device.device_id == place->device_id;
  }

  const Torch &torch;
  std::vector<Axes> axes;
  std::optional<DLDevice> place; // That of the first tensor.
};

} // namespace

bool callDirectly(const Kernel &kernel, const nb::tuple &arguments, size_t known,
                  nb::handle deviceAt, nb::handle allocate) {
  const Torch *torch = Torch::find();
  if (!torch)
    return false;
  DirectCall call(*torch);
  if (!call.read(kernel, arguments)) {
    PyErr_Clear();
    return false;
  }
  nb::object device = deviceAt(call.ordinal);
  raddle_device *handle = nb::cast<const Device &>(device).handle.get();
  // Calls on the host have ended when they return, so the simulator must not overlap them.
  if (call.ordinal < 0)
    checkUnlocked(raddle_device_synchronize, handle, call.stream);
  raddle_launch_options options{};
  options.size = sizeof options;
  options.stream = call.stream;
  auto launch = [&] {
    return raddle_kernel_launch(kernel.get(), handle, call.values.data(), call.values.size(),
                                &options);
  };

  torch->markWritten(call.written);
  bool isKnown = false;
  checkUnlocked([&] {
    raddle_status status = raddle_kernel_workspace_size(
        kernel.get(), call.values.data(), call.values.size(), &options.workspace_bytes);
    isKnown = raddle_kernel_variant_count(kernel.get()) == known;
    return status == RADDLE_OK && isKnown && options.workspace_bytes == 0 ? launch() : status;
  });
  if (isKnown && options.workspace_bytes > 0) {
    nb::object workspace = allocate(options.workspace_bytes, call.ordinal);
    options.workspace = reinterpret_cast<void *>(nb::cast<uintptr_t>(workspace.attr("data_ptr")()));
    checkUnlocked(launch);
  }
  return isKnown;
}

} // namespace raddle::python
