#include "python/binding/dlpack.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace raddle::python {
namespace {

struct Tensor {
  uintptr_t address = 0;
  raddle_type type = RADDLE_F32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  /// Keeps memory that was lent through DLPack.
  std::optional<Loan> loan;
};

raddle_type typeNamed(const std::string &name) {
  for (int code = 0; const char *each = raddle_type_name(static_cast<raddle_type>(code)); ++code)
    if (name == each)
      return static_cast<raddle_type>(code);
  refuseElements(name);
}

/// A tensor of bytes as the 4-bit elements in them, which pair up along its last axis of stride 1.
Tensor unpacked(Tensor pairs, raddle_type type) {
  auto needs = [&](const std::string &what) {
    return nb::type_error(
        (raddle_type_name(type) + (" packs two elements to a byte, so it needs " + what)).c_str());
  };
  std::vector<int64_t> &shape = pairs.shape, &strides = pairs.strides;
  if (shape.empty())
    throw needs("an axis");
  auto unit = std::find(strides.rbegin(), strides.rend(), 1);
  bool isEmpty = std::count(shape.begin(), shape.end(), 0) > 0;
  if (unit == strides.rend() && !isEmpty && shape.back() != 1)
    throw needs("an axis of stride 1");
  size_t axis = (unit == strides.rend() ? strides.size() : strides.rend() - unit) - 1;
  for (int64_t &stride : strides)
    stride *= 2;
  strides[axis] = 1;
  shape[axis] *= 2;
  pairs.type = type;
  return pairs;
}

/// Most libraries have no packed types, so plain bytes stand for pairs. `packed` names the
/// argument's type if that has 4 bits, and is empty otherwise.
Tensor takeBytesAsPairs(Tensor tensor, const std::string &packed) {
  if (packed.empty())
    return tensor;
  raddle_type wanted = typeNamed(packed);
  bool holdsPairs = tensor.type == RADDLE_U8 || (tensor.type == RADDLE_I8 && wanted != RADDLE_E2M1);
  return holdsPairs ? unpacked(std::move(tensor), wanted) : tensor;
}

Tensor fromAddress(uintptr_t address, const std::string &type, std::vector<int64_t> shape,
                   std::vector<int64_t> strides, const std::string &packed) {
  if (shape.size() != strides.size())
    throw nb::value_error("a tensor needs one stride for each axis");
  Tensor tensor{address, typeNamed(type), std::move(shape), std::move(strides), {}};
  if (tensor.type == RADDLE_I4 || tensor.type == RADDLE_U4) // Both torch and ml_dtypes pad them.
    throw nb::type_error("it has a byte for each element; pack them in pairs, as uint8");
  if (tensor.type == RADDLE_E2M1)
    return unpacked(std::move(tensor), RADDLE_E2M1);
  return takeBytesAsPairs(std::move(tensor), packed);
}

Tensor fromDlpack(nb::handle capsule, int32_t ordinal, bool written, const std::string &packed) {
  Loan loan(capsule, ordinal, written);
  Tensor tensor{loan.address(), loan.type(), loan.shape(), loan.strides(), loan};
  if (loan->dtype.lanes == 2)
    return unpacked(std::move(tensor), loan.type());
  return takeBytesAsPairs(std::move(tensor), packed);
}

/// The address and the size of a tensor of any type, whose owner the caller keeps.
nb::tuple memoryOf(nb::handle capsule, int32_t ordinal) {
  Loan loan(capsule, ordinal, /*written=*/true);
  std::vector<int64_t> shape = loan.shape(), strides = loan.strides();
  bool isEmpty = std::count(shape.begin(), shape.end(), 0) > 0;
  int64_t elements = 1;
  for (size_t axis = shape.size(); axis-- > 0; elements *= shape[axis])
    if (!isEmpty && shape[axis] != 1 && strides[axis] != elements)
      throw nb::type_error("it must be contiguous");
  return nb::make_tuple(loan.address(), elements * loan->dtype.bits * loan->dtype.lanes / 8);
}

} // namespace

void refuseElements(const std::string &name) {
  std::string known;
  for (int code = 0; const char *each = raddle_type_name(static_cast<raddle_type>(code)); ++code)
    known += (known.empty() ? "" : ", ") + std::string(each);
  throw nb::type_error(("its elements are " + name + "; convert it to one of " + known).c_str());
}

std::vector<raddle_value> toValues(const nb::list &arguments) {
  std::vector<raddle_value> values;
  values.reserve(arguments.size());
  for (nb::handle argument : arguments) {
    raddle_value &value = values.emplace_back();
    if (nb::isinstance<Tensor>(argument)) {
      const Tensor &tensor = nb::cast<const Tensor &>(argument);
      value.kind = RADDLE_VALUE_TENSOR;
      value.tensor = {reinterpret_cast<void *>(tensor.address), tensor.type,
                      static_cast<int32_t>(tensor.shape.size()), tensor.shape.data(),
                      tensor.strides.data()};
    } else if (nb::isinstance<nb::int_>(argument)) {
      value.kind = RADDLE_VALUE_INTEGER;
      value.integer = nb::cast<int64_t>(argument);
    } else if (!argument.is_none()) {
      value.kind = RADDLE_VALUE_REAL;
      value.real = nb::cast<double>(argument);
    }
  }
  return values;
}

void bindTensor(nb::module_ &module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static("from_address", fromAddress)
      .def_static("from_dlpack", fromDlpack);
  module.def("memory_of", memoryOf);
}

} // namespace raddle::python
