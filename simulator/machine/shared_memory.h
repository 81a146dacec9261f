// A CTA's shared memory, with the history that finds races in it.
#pragma once

#include "simulator/machine/report.h"
#include "simulator/machine/timeline.h"

namespace raddle::simulator {

struct Access {
  /// `Allocation` is the store of a `tcgen05.alloc`. Neither it nor its readers need a proxy fence.
  /// `Copy` is the store of a `cp.async`: it ends late, but isn't in the async proxy.
  enum class Kind : uint8_t { Load, Store, Atomic, Allocation, Copy, AsyncLoad, AsyncStore };
  static constexpr int8_t severalLanes = -1;

  Site site;
  Event event; ///< A clock that covers this is after the access.
  Kind kind = Kind::Load;
  int8_t lane = severalLanes;
  // SharedMemory sets the rest.
  uint16_t bytes = 0; ///< A mask of those in its cell.
  bool needsProxyFence = false;

  bool writes() const { return kind != Kind::Load && kind != Kind::AsyncLoad; }
  bool async() const { return kind >= Kind::AsyncLoad; }
};

class SharedMemory {
public:
  SharedMemory(const Reporter &reporter, const Options &options, uint32_t end);

  /// Checks the bounds and alignment of an access of up to 16 bytes, and that every earlier
  /// access that conflicts with it happens before `clock`. Then remembers it.
  void touch(uint32_t address, uint32_t bytes, Access access, const Clock &clock);

  void checkRange(uint32_t address, uint32_t bytes, uint32_t alignment, const Site &site) const;

  TwinMemory contents;

private:
  void checkOrder(uint32_t address, const Access &earlier, const Access &later,
                  const Clock &clock) const;

  const Reporter &reporter;
  const Options &options;
  /// Per cell, the last write of each byte and each agent's last read since.
  std::vector<std::vector<Access>> history;
};

/// Where TMA and MMAs find a byte, when rows of `width` bytes are swizzled (0 for not at all).
constexpr uint32_t swizzle(uint32_t address, uint32_t width, uint32_t baseOffset = 0) {
  return width ? address ^ (((address >> 7) - baseOffset) & (width / 16 - 1)) << 4 : address;
}

} // namespace raddle::simulator
