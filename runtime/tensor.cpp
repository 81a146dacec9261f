#include "runtime/tensor.h"

#include <numeric>

namespace raddle::runtime {
namespace {

bool isUnitAxis(const Tensor &tensor, int32_t axis) {
  // Code relies on a packed tensor's unit axis being the one that it is packed along.
  return tensor.strides[axis] == 1 ||
         (isPacked(tensor.type) ? tensor.empty() : tensor.shape[axis] <= 1);
}

Alignment alignmentAlong(const Tensor &tensor, int32_t unitAxis) {
  if (tensor.empty() || reinterpret_cast<uintptr_t>(tensor.data) % vectorBytes != 0)
    return Alignment::Element;
  auto bytesOf = [&](int64_t elements) { return elements * bitWidth(tensor.type) / 8; };
  for (int32_t axis = 0; axis < tensor.rank; ++axis) {
    if (axis == unitAxis || tensor.shape[axis] == 1)
      continue;
    int64_t bytes = bytesOf(tensor.strides[axis]);
    if (bytes < 0 || bytes % vectorBytes != 0 || bytes >= mapStrideLimit)
      return Alignment::Element;
  }
  return bytesOf(tensor.shape[unitAxis]) % vectorBytes == 0 ? Alignment::Vectors : Alignment::Rows;
}

uint8_t wordBytesAlong(const Tensor &tensor, int32_t unitAxis) {
  constexpr int64_t narrowest = 4, widest = 8;
  int64_t common = std::gcd(widest, reinterpret_cast<intptr_t>(tensor.data) % widest);
  for (int32_t axis = 0; axis < tensor.rank; ++axis) {
    int64_t elements = axis == unitAxis ? tensor.shape[axis] : tensor.strides[axis];
    common = std::gcd(common, elements * bitWidth(tensor.type) / 8);
  }
  return tensor.empty() || common < narrowest ? 0 : common;
}

TensorClass classAlong(const Tensor &tensor, int32_t unitAxis) {
  TensorClass found{unitAxis, alignmentAlong(tensor, unitAxis)};
  if (found.alignment == Alignment::Element)
    found.wordBytes = wordBytesAlong(tensor, unitAxis);
  return found;
}

} // namespace

Tensor Tensor::inWholeBytes() const {
  Tensor bytes = *this;
  if (!isPacked(type))
    return bytes;
  bytes.type = ElementType::U8;
  for (int32_t axis = 0; axis < rank; ++axis)
    (strides[axis] == 1 ? bytes.shape : bytes.strides)[axis] /= 2;
  return bytes;
}

ByteRange Tensor::hull() const {
  if (empty())
    return {};
  if (isPacked(type))
    return inWholeBytes().hull();
  auto address = reinterpret_cast<uintptr_t>(data);
  ByteRange range{address, address + byteWidth(type)};
  for (int32_t axis = 0; axis < rank; ++axis)
    (strides[axis] < 0 ? range.begin : range.end) +=
        (shape[axis] - 1) * strides[axis] * byteWidth(type);
  return range;
}

TensorClass classify(const Tensor &tensor) {
  if (tensor.isAbsent)
    return {.isAbsent = true};
  int32_t last = tensor.rank - 1;
  for (int32_t axis = last; axis >= 0; --axis)
    if (axis == last ? isUnitAxis(tensor, axis) : tensor.strides[axis] == 1)
      return classAlong(tensor, axis);
  return {};
}

bool admits(TensorClass assumed, const Tensor &tensor) {
  if (assumed.unitAxis < 0 || tensor.isAbsent)
    return assumed.isAbsent == tensor.isAbsent;
  return isUnitAxis(tensor, assumed.unitAxis) &&
         alignmentAlong(tensor, assumed.unitAxis) >= assumed.alignment &&
         (assumed.wordBytes == 0 || wordBytesAlong(tensor, assumed.unitAxis) >= assumed.wordBytes);
}

} // namespace raddle::runtime
