#include "simulator/instructions/matrix_operand.h"

#include <functional>

namespace raddle::simulator {
namespace {

/// The value of every bit pattern.
template <const FloatFormat &Format>
const float *valuesOf() {
  static const std::vector<float> values = [] {
    std::vector<float> table(size_t(1) << Format.bits());
    for (size_t bits = 0; bits < table.size(); ++bits)
      table[bits] = static_cast<float>(Format.decode(bits));
    return table;
  }();
  return values.data();
}

template <typename Word, typename Widen>
void widenEach(const void *bytes, int32_t count, float *values, size_t stride, Widen widen) {
  for (int32_t i = 0; i < count; ++i) {
    Word word;
    std::memcpy(&word, static_cast<const std::byte *>(bytes) + i * sizeof word, sizeof word);
    values[i * stride] = widen(word);
  }
}

uint32_t addressField(uint64_t bits, int32_t position) { return (bits >> position & 0x3FFF) << 4; }

} // namespace

void Encoding::widen(const void *bytes, int32_t count, float *values, size_t stride) const {
  if (kind == Kind::Signed)
    return widenEach<int8_t>(bytes, count, values, stride, std::identity());
  if (kind == Kind::Unsigned)
    return widenEach<uint8_t>(bytes, count, values, stride, std::identity());
  if (format == bf16)
    return widenEach<uint16_t>(bytes, count, values, stride,
                               [](uint32_t bits) { return std::bit_cast<float>(bits << 16); });
  if (format == tf32)
    return widenEach<uint32_t>(bytes, count, values, stride, [](uint32_t bits) {
      return std::bit_cast<float>(bits >> tf32.paddingBits << tf32.paddingBits);
    });
  const float *table = format == f16    ? valuesOf<f16>()
                       : format == e4m3 ? valuesOf<e4m3>()
                       : format == e5m2 ? valuesOf<e5m2>()
                       : format == e3m2 ? valuesOf<e3m2>()
                       : format == e2m3 ? valuesOf<e2m3>()
                                        : valuesOf<e2m1>();
  auto lookUp = [table](uint32_t bits) { return table[bits]; };
  int32_t bits = format.bits();
  if (bits == 16)
    return widenEach<uint16_t>(bytes, count, values, stride, lookUp);
  if (bits == 8)
    return widenEach<uint8_t>(bytes, count, values, stride, lookUp);
  __uint128_t chunk = 0;
  std::memcpy(&chunk, bytes, (count * bits + 7) / 8);
  for (int32_t i = 0; i < count; ++i, chunk >>= bits)
    values[i * stride] = lookUp(chunk & lowBits(bits));
}

MatrixDescriptor::MatrixDescriptor(uint64_t bits)
    : start(addressField(bits, 0)), leading(addressField(bits, 16)), stride(addressField(bits, 32)),
      baseOffset(bits >> 49 & 7), swizzleBytes(std::array{0, 128, 64, 32}[bits >> 62]) {}

uint32_t MatrixDescriptor::kMajor(uint32_t mn, uint32_t byte) const {
  uint32_t atom = start + mn / 8 * stride;
  if (!swizzleBytes)
    return atom + mn % 8 * chunkBytes + byte / chunkBytes * leading;
  return swizzle(atom + mn % 8 * swizzleBytes + byte, swizzleBytes, baseOffset);
}

uint32_t MatrixDescriptor::mnMajor(uint32_t k, uint32_t byte) const {
  if (!swizzleBytes)
    return start + byte / chunkBytes * stride + k / 8 * leading + k % 8 * chunkBytes;
  uint32_t atom = start + byte / swizzleBytes * leading + k / 8 * stride;
  return swizzle(atom + k % 8 * swizzleBytes + byte % swizzleBytes, swizzleBytes, baseOffset);
}

const uint8_t *ChunkReader::read(uint32_t address) {
  if (world == World::Real) {
    shared.touch(address, chunkBytes, {site, event, Access::Kind::AsyncLoad}, clock);
    origin = origin | shared.contents.junkIn(address, chunkBytes, site.statement);
  }
  return shared.contents.at(world, address);
}

void SharedOperand::gather(ChunkReader &reader, int32_t first, int32_t count, Panel &panel,
                           int32_t to) const {
  int32_t perChunk = chunkBytes * 8 / encoding.slotBits;
  if (mnMajor) {
    for (int32_t k = 0, depth = encoding.depth(); k < depth; ++k)
      for (int32_t mn = 0; mn < count; mn += perChunk)
        encoding.widen(reader.read(descriptor.mnMajor(k, (first + mn) * encoding.slotBits / 8)),
                       perChunk, &panel[k][to + mn], 1);
    return;
  }
  for (int32_t mn = 0; mn < count; ++mn)
    for (int32_t chunk = 0; chunk < depthBytes / chunkBytes; ++chunk)
      encoding.widen(reader.read(descriptor.kMajor(first + mn, chunk * chunkBytes)), perChunk,
                     &panel[chunk * perChunk][to + mn], panel[0].size());
}

} // namespace raddle::simulator
