#include "tests/execution/array.h"

#include "runtime/narrow_floats.h"
#include "runtime/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <random>

namespace raddle::test {
namespace {

constexpr int64_t guardElements = 4096;
constexpr std::byte poison{0xFF};

int64_t bytesOf(raddle_type type, int64_t elements) {
  return elements * raddle_type_bits(type) / 8;
}
bool isFloat(raddle_type type) { return unitRoundoff(type) > 0; }
runtime::ElementType elementOf(raddle_type type) { return static_cast<runtime::ElementType>(type); }

int64_t countOf(const Shape &shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

template <typename T>
T load(const std::byte *address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

double decode(raddle_type type, const std::byte *data, int64_t index) {
  if (isNarrowFloat(type))
    return loadNarrow(elementOf(type), data, index);
  const std::byte *address = data + bytesOf(type, index);
  switch (type) {
  case RADDLE_U4:
    return runtime::loadHalfByte(data, index);
  case RADDLE_I4:
    return (runtime::loadHalfByte(data, index) ^ 8) - 8;
  case RADDLE_BOOL:
  case RADDLE_U8:
    return load<uint8_t>(address);
  case RADDLE_I8:
    return load<int8_t>(address);
  case RADDLE_I32:
    return load<int32_t>(address);
  case RADDLE_U32:
    return load<uint32_t>(address);
  case RADDLE_I64:
    return static_cast<double>(load<int64_t>(address));
  case RADDLE_F16:
    return load<_Float16>(address);
  case RADDLE_BF16:
    return std::bit_cast<float>(uint32_t{load<uint16_t>(address)} << 16);
  default:
    return load<float>(address);
  }
}

void encode(raddle_type type, double value, std::byte *data, int64_t index) {
  if (isNarrowFloat(type))
    return storeNarrow(elementOf(type), data, index, value);
  auto store = [&](auto bits) { std::memcpy(data + bytesOf(type, index), &bits, sizeof bits); };
  switch (type) {
  case RADDLE_BOOL:
    return store(static_cast<uint8_t>(value != 0));
  case RADDLE_I4:
  case RADDLE_U4:
    return runtime::storeHalfByte(data, index, static_cast<uint8_t>(static_cast<int32_t>(value)));
  case RADDLE_I8:
  case RADDLE_U8:
    return store(static_cast<uint8_t>(static_cast<int32_t>(value)));
  case RADDLE_I32:
    return store(static_cast<int32_t>(value));
  case RADDLE_U32:
    return store(static_cast<uint32_t>(static_cast<int64_t>(value)));
  case RADDLE_I64:
    return store(static_cast<int64_t>(value));
  case RADDLE_F16:
    return store(static_cast<_Float16>(static_cast<float>(value)));
  case RADDLE_BF16:
    return store(static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16));
  default:
    return store(static_cast<float>(value));
  }
}

} // namespace

bool isNarrowFloat(raddle_type type) { return isFloat(type) && raddle_type_bits(type) <= 8; }

double unitRoundoff(raddle_type type) {
  switch (type) {
  case RADDLE_F32:
    return 0x1p-24;
  case RADDLE_TF32:
  case RADDLE_F16:
    return 0x1p-11;
  case RADDLE_BF16:
    return 0x1p-8;
  case RADDLE_E4M3:
    return 0x1p-4;
  case RADDLE_E5M2:
    return 0x1p-3;
  case RADDLE_E2M1:
    return 0x1p-2;
  case RADDLE_E8M0:
    return 1;
  default:
    return 0;
  }
}

double roundTo(raddle_type type, double value) {
  if (isNarrowFloat(type))
    return decodeNarrow(elementOf(type), encodeNarrow(elementOf(type), value));
  if (!isFloat(type))
    return type == RADDLE_BOOL ? value > 0 : std::nearbyint(value);
  if (value == 0 || !std::isfinite(value))
    return value;
  int exponent = std::max(std::ilogb(value), type == RADDLE_F16 ? -14 : -126);
  double spacing = std::ldexp(2 * unitRoundoff(type), exponent);
  return std::nearbyint(value / spacing) * spacing;
}

Array::Array(raddle_type type, Shape shape, Data data, uint32_t seed)
    : type(type), shape(std::move(shape)), values(countOf(this->shape)) {
  if (data == Data::Poison) {
    std::vector<std::byte> ones(sizeof(int64_t), poison);
    std::ranges::fill(values, type == RADDLE_BOOL ? 1 : decode(type, ones.data(), 0));
    return;
  }
  // The standard fixes the engine's output, but not that of its distributions.
  std::mt19937 engine(seed);
  auto uniform = [&] { return (static_cast<double>(engine()) + 0.5) * 0x1p-32; };
  auto normal = [&] {
    double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  };
  for (double &value : values) {
    value = data == Data::Normal ? normal() : std::floor(uniform() * 7) - 3;
    if (isUnsigned(elementOf(type)) || type == RADDLE_E8M0)
      value = std::abs(value) + 0.5;
    value = roundTo(type, value);
  }
}

int64_t Array::position(std::initializer_list<int64_t> indices) const {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    position = position * shape[axis] + (axis < indices.size() ? indices.begin()[axis] : 0);
  return position;
}

void Array::fill(double value) { std::ranges::fill(values, roundTo(type, value)); }

template <typename Visit>
void DeviceArray::forEachElement(Visit visit) const {
  int64_t position = 0;
  auto walk = [&](auto &self, size_t axis, int64_t offset) -> void {
    for (int64_t i = 0; i < shape[axis]; ++i, offset += strides[axis])
      if (axis + 1 < shape.size())
        self(self, axis + 1, offset);
      else
        visit(position++, offset);
  };
  walk(walk, 0, origin);
}

std::vector<std::byte> DeviceArray::layOut(const Array &array) {
  // The axes from the innermost outwards.
  std::vector<size_t> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  Placement placement = array.placement;
  bool isPacked = raddle_type_bits(type) == 4;
  if (placement == Placement::Reversed && isPacked)
    placement = Placement::Shifted;
  if (placement == Placement::Columns && order.size() >= 2)
    std::swap(order[0], order[1]);
  if (placement == Placement::Swapped && order.size() >= 3)
    std::swap(order[1], order[2]);

  bool isDense = placement == Placement::Dense || placement == Placement::Shifted;
  int64_t multiple = isDense ? 1 : 128 / raddle_type_bits(type);
  int64_t size = placement == Placement::Reversed ? 2 : 1;
  for (size_t axis : order) {
    if (axis == array.repeatedAxis)
      continue;
    strides[axis] = size;
    size = (size * std::max<int64_t>(shape[axis], 1) + multiple - 1) / multiple * multiple;
  }
  origin = guardElements + (placement == Placement::Shifted) * (isPacked ? 2 : 1);
  if (placement == Placement::Reversed) {
    origin += strides.back() * std::max<int64_t>(shape.back() - 1, 0);
    strides.back() *= -1;
  }

  std::vector<std::byte> bytes(bytesOf(type, size + 2 * guardElements), poison);
  forEachElement([&](int64_t position, int64_t offset) {
    encode(type, array.values[position], bytes.data(), offset);
  });
  return bytes;
}

DeviceArray::DeviceArray(const Device &device, const Array &array)
    : type(array.type), shape(array.shape), strides(shape.size()), image(layOut(array)),
      buffer(device, image) {}

Tensor DeviceArray::tensor() const {
  return {static_cast<std::byte *>(buffer.data()) + bytesOf(type, origin), type, shape, strides};
}

bool DeviceArray::read(std::vector<double> *values) const {
  std::vector<std::byte> bytes = buffer.read<std::byte>();
  std::vector<std::byte> around = bytes;
  if (values)
    forEachElement(
        [&, width = std::max<int64_t>(bytesOf(type, 1), 1)](int64_t position, int64_t offset) {
          (*values)[position] = decode(type, bytes.data(), offset);
          std::copy_n(&image[bytesOf(type, offset)], width, &around[bytesOf(type, offset)]);
        });
  return std::memcmp(around.data(), image.data(), image.size()) == 0;
}

} // namespace raddle::test
