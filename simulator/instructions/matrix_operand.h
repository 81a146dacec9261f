// The operands of an MMA: how descriptors place them in shared memory, and their values as floats.
#pragma once

#include "simulator/instructions/float_format.h"
#include "simulator/machine/shared_memory.h"

namespace raddle::simulator {

constexpr int32_t depthBytes = 32; ///< Of K, in every shape.
constexpr int32_t chunkBytes = 16; ///< What a swizzle moves as one.
constexpr int32_t maxColumns = 256;

/// Something for each element of an operand, indexed by k and then by its row (A) or column (B).
/// The padding keeps the elements of a column out of each other's cache sets.
template <typename Element>
using PanelOf = std::array<std::array<Element, maxColumns + 16>, 2 * depthBytes>;
using Panel = PanelOf<float>;

/// How the elements of an operand are stored.
struct Encoding {
  enum class Kind : int8_t { Float, Unsigned, Signed };

  static Encoding ofIntegers(bool isSigned) {
    return {{}, 8, isSigned ? Kind::Signed : Kind::Unsigned};
  }

  FloatFormat format; ///< Of floats only.
  /// The room that each takes. Narrower ones are packed at the start of their chunk.
  int32_t slotBits = format.bits();
  Kind kind = Kind::Float;

  int32_t bits() const { return kind == Kind::Float ? format.bits() : slotBits; }
  int32_t depth() const { return depthBytes * 8 / slotBits; }

  /// Widens the `count` elements from `bytes` on, to every `stride`th float from `values` on.
  void widen(const void *bytes, int32_t count, float *values, size_t stride) const;
};

/// A shared-memory matrix descriptor. Its fields are the same for WGMMA and for tcgen05.
class MatrixDescriptor {
public:
  explicit MatrixDescriptor(uint64_t bits);

  /// The chunk that holds `byte` of a row's or column's K.
  uint32_t kMajor(uint32_t mn, uint32_t byte) const;
  /// The chunk that holds `byte` of the elements that share a k.
  uint32_t mnMajor(uint32_t k, uint32_t byte) const;

private:
  uint32_t start, leading, stride, baseOffset, swizzleBytes;
};

/// An asynchronous read of shared memory, a chunk at a time. Only World::Real checks it.
struct ChunkReader {
  SharedMemory &shared;
  World world;
  Site site;
  Event event;
  const Clock &clock;
  Origin origin; ///< Of any junk that it has met.

  const uint8_t *read(uint32_t address);
};

struct SharedOperand {
  MatrixDescriptor descriptor;
  Encoding encoding;
  bool mnMajor = false;

  /// Reads `count` rows or columns from `first` on, into the panel's from `to` on.
  void gather(ChunkReader &reader, int32_t first, int32_t count, Panel &panel,
              int32_t to = 0) const;
};

} // namespace raddle::simulator
