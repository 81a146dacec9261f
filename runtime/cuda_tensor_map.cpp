#include "runtime/cuda_tensor_map.h"

#include <fmt/ranges.h>

namespace raddle::runtime {
namespace {

static_assert(sizeof(TensorMap) == sizeof(CUtensorMap) &&
              alignof(TensorMap) >= alignof(CUtensorMap));

CUtensorMapDataType mapType(ElementType type) {
  switch (type) {
  case ElementType::Bool:
  case ElementType::I8:
  case ElementType::U8:
  case ElementType::E4M3:
  case ElementType::E5M2:
  case ElementType::E2M1:
  case ElementType::E8M0:
  case ElementType::I4:
  case ElementType::U4:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  case ElementType::I32:
    return CU_TENSOR_MAP_DATA_TYPE_INT32;
  case ElementType::U32:
    return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  case ElementType::I64:
    return CU_TENSOR_MAP_DATA_TYPE_INT64;
  case ElementType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case ElementType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case ElementType::F32:
  case ElementType::TF32: // A TFLOAT32 map would round the values as it copies them.
    break;
  }
  return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
}

CUtensorMapSwizzle mapSwizzle(int32_t bytes) {
  switch (bytes) {
  case 32:
    return CU_TENSOR_MAP_SWIZZLE_32B;
  case 64:
    return CU_TENSOR_MAP_SWIZZLE_64B;
  case 128:
    return CU_TENSOR_MAP_SWIZZLE_128B;
  default:
    return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

/// Fetching whole cache lines helps where rows straddle them, and slows rows that fill one each.
/// A tile of 4-bit codes takes little of each row, and memory is faster in longer runs.
CUtensorMapL2promotion promotionFor(const TensorMapDescription &map) {
  if (map.holdsCodes)
    return CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
  constexpr uint64_t lineBytes = 128;
  bool straddles = reinterpret_cast<uintptr_t>(map.base) % lineBytes != 0;
  for (uint64_t stride : std::span(map.strideBytes).first(map.rank).subspan(1))
    straddles |= stride % lineBytes != 0;
  return straddles ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B : CU_TENSOR_MAP_L2_PROMOTION_NONE;
}

uint64_t spannedBytes(const TensorMapDescription &map) {
  uint64_t bytes = map.strideBytes[0];
  for (int32_t axis = 0; axis < map.rank; ++axis)
    bytes += (map.extents[axis] - 1) * map.strideBytes[axis];
  return bytes;
}

/// On Blackwell, the driver's map of a small tensor that isn't dense may fault. NVIDIA's remedy, in
/// the release notes of driver 595.71.05, is to clear one bit. Like CUTLASS, this clears it for
/// every small tensor. The driver's version doesn't tell: those for CUDA 13.2 and 13.3 are affected
/// too.
void mendSmallMap(TensorMap &encoded, int major, const TensorMapDescription &map) {
  constexpr uint64_t smallBytes = 128 << 10;
  constexpr size_t bit = 85;
  bool isBlackwell = major >= 10 && major <= 12;
  if (isBlackwell && spannedBytes(map) < smallBytes)
    encoded.bits[bit / 8] &= ~(std::byte{1} << bit % 8);
}

} // namespace

TensorMap encodeTensorMap(const CudaDriver &driver, int major, const TensorMapDescription &map) {
  constexpr std::array<cuuint32_t, maxMapRank> elementStrides{1, 1, 1, 1, 1};
  TensorMap encoded;
  // The driver takes no stride for the first axis.
  CUresult result = driver.cuTensorMapEncodeTiled(
      reinterpret_cast<CUtensorMap *>(&encoded), mapType(map.type), map.rank, map.base,
      map.extents.data(), map.strideBytes.data() + 1, map.box.data(), elementStrides.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, mapSwizzle(map.swizzleBytes), promotionFor(map),
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS)
    driver.check(result, fmt::format("encode a tensor map with extents {}, byte strides {}, box "
                                     "{} and swizzle {}",
                                     std::span(map.extents).first(map.rank),
                                     std::span(map.strideBytes).first(map.rank),
                                     std::span(map.box).first(map.rank), map.swizzleBytes));
  mendSmallMap(encoded, major, map);
  return encoded;
}

} // namespace raddle::runtime
