// Values across the lanes of a warp, and how uninitialized data is followed.
//
// Padded tiles compute on uninitialized memory and then discard the result, so such a read is no
// fault by itself. The simulator therefore runs in two worlds, which differ only in the junk that
// fresh registers and shared memory hold. A value depends on junk if it differs between them.
// That is exact to the bit and needs no rule per instruction. The twin world is computed only for
// values in which it differs.
#pragma once

#include "simulator/ptx/module.h"

#include <array>
#include <bit>
#include <cstring>
#include <memory>

/// Compiles a function a second time, for processors with wide vectors. The results are the same.
#ifdef __x86_64__
#define RADDLE_VECTORIZED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define RADDLE_VECTORIZED
#endif

namespace raddle::simulator {

constexpr int32_t warpSize = 32;
constexpr int32_t warpsPerWarpgroup = 4;

using Lanes = std::array<uint64_t, warpSize>;
using LaneMask = uint32_t;
constexpr LaneMask allLanes = ~LaneMask(0);

template <typename Visit>
void forEachLane(LaneMask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(std::countr_zero(lanes));
}

constexpr uint64_t lowBits(int32_t bits) {
  return bits >= 64 ? ~uint64_t(0) : (uint64_t(1) << bits) - 1;
}

enum class World : uint8_t { Real, Twin };

/// Junk is a NaN of every float type in one world, and an ordinary number in the other.
constexpr uint8_t junkByte(World world) { return world == World::Real ? 0xFF : 0x4A; }

/// Where junk came from.
struct Origin {
  enum class Kind : uint8_t { None, Register, Local, Shared, Tmem };

  Kind kind = Kind::None;
  uint32_t place = 0; ///< The register's id, or the address.
  const ptx::Statement *reader = nullptr;

  explicit operator bool() const { return kind != Kind::None; }
  /// This one if it is set, else the other.
  Origin operator|(const Origin &other) const { return *this ? *this : other; }
};

struct Value {
  Lanes real;
  std::unique_ptr<Lanes> twin; ///< Valid only with an origin.
  Origin origin;

  const Lanes &in(World world) const { return world == World::Twin && origin ? *twin : real; }
};

/// Memory that starts out as junk.
class TwinMemory {
public:
  static constexpr uint32_t cellBytes = 16;

  TwinMemory(Origin::Kind kind, size_t size)
      : kind(kind), real(size, junkByte(World::Real)), twin(size, junkByte(World::Twin)),
        origins(size / cellBytes + 1) {}

  size_t size() const { return real.size(); }

  const uint8_t *at(World world, uint32_t address) const {
    return (world == World::Real ? real : twin).data() + address;
  }

  /// The origin of the first junk in those bytes, if there is any.
  Origin junkIn(uint32_t address, uint32_t bytes, const ptx::Statement *reader) const {
    if (std::memcmp(&real[address], &twin[address], bytes) == 0)
      return {};
    while (real[address] == twin[address])
      ++address;
    return origins[address / cellBytes] | Origin{kind, address, reader};
  }

  void store(uint32_t address, const void *realBytes, const void *twinBytes, uint32_t bytes,
             Origin origin = {}) {
    std::memcpy(&real[address], realBytes, bytes);
    std::memcpy(&twin[address], twinBytes, bytes);
    if (origin && std::memcmp(realBytes, twinBytes, bytes) != 0)
      setOrigins(address, bytes, origin);
  }

  /// Fills those bytes with fresh junk.
  void forget(uint32_t address, uint32_t bytes) {
    std::memset(&real[address], junkByte(World::Real), bytes);
    std::memset(&twin[address], junkByte(World::Twin), bytes);
    setOrigins(address, bytes, {});
  }

private:
  void setOrigins(uint32_t address, uint32_t bytes, Origin origin) {
    for (uint32_t cell = address / cellBytes; cell * cellBytes < address + bytes; ++cell)
      origins[cell] = origin;
  }

  Origin::Kind kind;
  std::vector<uint8_t> real;
  std::vector<uint8_t> twin;
  std::vector<Origin> origins; ///< Per cell, of junk that was stored there.
};

} // namespace raddle::simulator
