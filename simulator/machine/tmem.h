// A CTA's TMEM: its allocations, and the history that finds races in it.
#pragma once

#include "simulator/machine/report.h"
#include "simulator/machine/timeline.h"

#include <bitset>
#include <optional>

namespace raddle::simulator {

class Warp;

constexpr uint32_t tmemLanes = 128;
constexpr uint32_t tmemColumns = 512;
/// Every access takes whole bands of this many lanes.
constexpr uint32_t bandLanes = 16;

/// A cell of 32 bits.
struct TmemAddress {
  uint32_t lane = 0;
  uint32_t column = 0;

  /// The top two bits don't count: CUTLASS leaves a scale's byte in them.
  static TmemAddress decode(uint32_t bits) { return {bits >> 16 & 0x3FFF, bits & 0xFFFF}; }

  /// Its place in Tmem::contents, whose lanes are padded to spread over the host's cache.
  uint32_t byte() const { return lane * pitch + column * sizeof(uint32_t); }
  static TmemAddress ofByte(uint32_t byte) { return {byte / pitch, byte % pitch / 4}; }

private:
  static constexpr uint32_t pitch = (tmemColumns + 16) * sizeof(uint32_t);
};

struct TmemAccess {
  enum class Kind : uint8_t { Load, Store, Copy, MmaRead, MmaWrite, Free };

  Site site;
  Event event; ///< A clock that covers this is after the access.
  Kind kind = Kind::Load;
  int8_t thread = 0;  ///< In its warp, where one thread issues it.
  uint64_t chain = 0; ///< The same for MMAs of one accumulator, shape and kind.

  bool writes() const {
    return kind == Kind::Store || kind == Kind::Copy || kind == Kind::MmaWrite;
  }
  /// Whether `tcgen05.commit` tracks it, and not `tcgen05.wait`.
  bool committed() const { return kind >= Kind::Copy && kind <= Kind::MmaWrite; }
};

class Tmem {
public:
  explicit Tmem(int64_t cta) : cta(cta) {}

  /// Gives the first column, or nothing while there is no room. `choice` picks among the places.
  std::optional<uint32_t> allocate(const Warp &warp, uint32_t columns, uint64_t choice);
  /// Checks that the address and the size are an allocation's, and that every access to it happens
  /// before this one. Any further access is a fault.
  void close(const Warp &warp, TmemAddress address, uint32_t columns, Event event);
  void free(TmemAddress address) { allocations.erase(address.column); }
  void relinquish() { permitted = false; }
  void checkAllFreed(const Reporter &reporter) const;

  /// Checks that `lanes` by `columns` cells are allocated, and that every earlier access that
  /// conflicts with the warp's is ordered before it. Then remembers it.
  void touch(const Warp &warp, TmemAddress first, uint32_t lanes, uint32_t columns,
             const TmemAccess &access);

  TwinMemory contents{Origin::Kind::Tmem, 0}; ///< Empty until the first allocation.

private:
  using Columns = std::bitset<tmemColumns>;
  struct Record {
    TmemAccess access;
    Columns columns; ///< Those in which no later access has replaced it.
  };
  struct Allocation {
    uint32_t columns = 0;
    Site site;
  };

  static Columns rangeOf(uint32_t first, uint32_t count);
  Columns allocated() const;
  void checkOrder(const Warp &warp, uint32_t lane, const Columns &common, const TmemAccess &earlier,
                  const TmemAccess &later) const;

  int64_t cta;
  std::map<uint32_t, Allocation> allocations; ///< By their first column.
  uint32_t lastAllocated = tmemColumns;
  bool permitted = true;
  std::array<std::vector<Record>, tmemLanes / bandLanes> history;
};

} // namespace raddle::simulator
