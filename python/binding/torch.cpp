#include "python/binding/torch.h"

namespace raddle::python {
namespace {

nb::object intern(const char *name) { return nb::steal(PyUnicode_InternFromString(name)); }

const DLPackExchangeAPI *exchangeApiOf(nb::handle type) {
  nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
    return nullptr;
  const auto *header = static_cast<const DLPackExchangeAPIHeader *>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (header && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  const auto *api = reinterpret_cast<const DLPackExchangeAPI *>(header);
  return api && api->dltensor_from_py_object_no_sync ? api : nullptr;
}

/// Freed and fake storage has the address 0, so the address of a view of it is just its offset.
bool hasMemory(nb::handle object, const DLTensor &tensor) {
  // No offset is this large, so most real addresses need no call into Python.
  constexpr uintptr_t pastAnyOffset = uintptr_t{1} << 40;
  uintptr_t address = addressOf(tensor);
  return address >= pastAnyOffset || address == 0 ||
         address != nb::cast<uintptr_t>(object.attr("storage_offset")()) * tensor.dtype.bits / 8;
}

} // namespace

Torch::Torch(nb::handle torch, const DLPackExchangeAPI &api)
    : api(api), tensorType(torch.attr("Tensor")),
      plainDispatch(tensorType.attr("__torch_dispatch__")),
      isGradEnabled(torch.attr("is_grad_enabled")),
      incrementVersion(torch.attr("_C").attr("_increment_version")),
      forwardAd(nb::module_::import_("torch.autograd.forward_ad")),
      dispatchName(intern("__torch_dispatch__")), isNegName(intern("is_neg")),
      requiresGradName(intern("requires_grad")), levelName(intern("_current_level")) {}

const Torch *Torch::find() {
  // Never freed, since the interpreter is gone by the time that statics are.
  static const Torch *found = nullptr;
  if (found)
    return found;
  nb::handle torch = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  if (!torch)
    return nullptr;
  if (const DLPackExchangeAPI *api = exchangeApiOf(nb::getattr(torch, "Tensor", nb::none())))
    found = new Torch(torch, *api);
  return found;
}

bool Torch::describe(nb::handle object, DLTensor &tensor) const {
  bool isPlain =
      object.type().is(tensorType) ||
      (PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject *>(tensorType.ptr())) &&
       nb::getattr(object.type(), dispatchName).is(plainDispatch));
  return isPlain &&
         nb::steal(PyObject_CallMethodNoArgs(object.ptr(), isNegName.ptr())).is(Py_False) &&
         api.dltensor_from_py_object_no_sync(object.ptr(), &tensor) == 0 &&
         hasMemory(object, tensor);
}

bool Torch::currentStream(DLDevice device, void *&stream) const {
  return api.current_work_stream(device.device_type, device.device_id, &stream) == 0;
}

bool Torch::needsGradient(nb::handle tensor) const {
  return nb::getattr(tensor, requiresGradName).is(Py_True) && isGradEnabled().is(Py_True);
}

bool Torch::isInForwardMode() const {
  return nb::cast<int>(nb::getattr(forwardAd, levelName)) >= 0;
}

void Torch::markWritten(const nb::list &tensors) const { incrementVersion(tensors); }

} // namespace raddle::python
