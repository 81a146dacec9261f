#include "python/binding/dlpack.h"

#include <array>
#include <string>

namespace raddle::python {
namespace {

struct KnownType {
  DLDataTypeCode code;
  uint8_t bits;
  raddle_type type;
};

constexpr std::array<KnownType, 15> knownTypes = {{
    {kDLBfloat, 16, RADDLE_BF16},
    {kDLFloat, 16, RADDLE_F16},
    {kDLFloat, 32, RADDLE_F32},
    {kDLInt, 8, RADDLE_I8},
    {kDLInt, 32, RADDLE_I32},
    {kDLInt, 64, RADDLE_I64},
    {kDLUInt, 8, RADDLE_U8},
    {kDLUInt, 32, RADDLE_U32},
    {kDLBool, 8, RADDLE_BOOL},
    {kDLFloat8_e4m3fn, 8, RADDLE_E4M3},
    {kDLFloat8_e5m2, 8, RADDLE_E5M2},
    {kDLFloat8_e8m0fnu, 8, RADDLE_E8M0},
    {kDLFloat4_e2m1fn, 4, RADDLE_E2M1},
    {kDLInt, 4, RADDLE_I4},
    {kDLUInt, 4, RADDLE_U4},
}};

[[noreturn]] void refuse(const std::string &reason) { throw nb::type_error(reason.c_str()); }

std::string describe(DLDataType type) {
  std::string bits = std::to_string(type.bits);
  switch (type.code) {
  case kDLInt:
    return "i" + bits;
  case kDLUInt:
    return "u" + bits;
  case kDLFloat:
    return "f" + bits;
  default:
    return "of DLPack's type code " + std::to_string(type.code) + ", with " + bits + " bits";
  }
}

/// Null unless the capsule has that name. Renaming it tells its library that we call the deleter.
template <typename Managed>
std::shared_ptr<Managed> consume(nb::handle capsule, const char *name, const char *usedName) {
  if (!PyCapsule_IsValid(capsule.ptr(), name))
    return nullptr;
  auto *managed = static_cast<Managed *>(PyCapsule_GetPointer(capsule.ptr(), name));
  PyCapsule_SetName(capsule.ptr(), usedName);
  return {managed, [](Managed *self) {
            nb::error_scope pending; // The deleter may run Python while an error is raised.
            if (self->deleter)
              self->deleter(self);
          }};
}

bool liesAt(DLDevice device, int32_t ordinal) {
  if (ordinal < 0)
    return device.device_type == kDLCPU || device.device_type == kDLCUDAHost;
  return (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) &&
         device.device_id == ordinal;
}

} // namespace

std::optional<raddle_type> laneType(DLDataType type) {
  for (const KnownType &known : knownTypes)
    if (type.code == known.code && type.bits == known.bits)
      return known.type;
  return std::nullopt;
}

Loan::Loan(nb::handle capsule, int32_t ordinal, bool written) {
  if (auto managed = consume<DLManagedTensorVersioned>(capsule, "dltensor_versioned",
                                                       "used_dltensor_versioned")) {
    if (managed->version.major != DLPACK_MAJOR_VERSION)
      refuse("its library lends it through DLPack " + std::to_string(managed->version.major) +
             ", but Raddle reads DLPack " + std::to_string(DLPACK_MAJOR_VERSION) +
             "; convert it to a torch, numpy or CuPy tensor");
    flags = managed->flags;
    tensor = {managed, &managed->dl_tensor};
  } else if (auto legacy = consume<DLManagedTensor>(capsule, "dltensor", "used_dltensor")) {
    tensor = {legacy, &legacy->dl_tensor};
  } else {
    refuse("its __dlpack__ gave no unused DLPack capsule");
  }

  if (!liesAt(tensor->device, ordinal))
    refuse("its __dlpack__ and its __dlpack_device__ name different devices");
  if (written && (flags & DLPACK_FLAG_BITMASK_READ_ONLY))
    refuse("the kernel writes it, but it is read-only");
  if (flags & DLPACK_FLAG_BITMASK_IS_COPIED) {
    if (written)
      refuse("the kernel writes it, but its library lends only a copy; pass a tensor that it can "
             "share");
    if (ordinal >= 0)
      refuse("its library lends only a copy, which would be freed while the GPU reads it; make "
             "the copy yourself, and pass that");
  }
}

std::vector<int64_t> Loan::shape() const { return {tensor->shape, tensor->shape + tensor->ndim}; }

std::vector<int64_t> Loan::strides() const {
  if (tensor->strides)
    return {tensor->strides, tensor->strides + tensor->ndim};
  // Before DLPack 1.2, null stood for row-major.
  std::vector<int64_t> rowMajor(tensor->ndim, 1);
  for (int32_t axis = tensor->ndim - 1; axis > 0; --axis)
    rowMajor[axis - 1] = rowMajor[axis] * tensor->shape[axis];
  return rowMajor;
}

raddle_type Loan::type() const {
  DLDataType stored = tensor->dtype;
  std::optional<raddle_type> lane = laneType(stored);
  if (!lane)
    refuseElements(describe(stored));
  bool isSubByte = stored.bits == 4;
  if (isSubByte && (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED))
    refuse("it has a byte for each element; pack them in pairs, as uint8");
  if (stored.lanes != 1 && !(isSubByte && stored.lanes == 2))
    refuse("its elements are vectors of " + std::to_string(stored.lanes) + " " +
           raddle_type_name(*lane) + "; view it with the lanes as an axis");
  return *lane;
}

} // namespace raddle::python
