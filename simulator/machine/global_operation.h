// The accesses to global memory of one instruction or one TMA copy.
#pragma once

#include "simulator/machine/global_history.h"

namespace raddle::simulator {

class Cluster;

/// Checks bounds at once, and gathers neighbouring accesses so that the history sees them as one.
class GlobalOperation {
public:
  /// `clock` is what happens before the operation, and must outlive it.
  GlobalOperation(Cluster &cluster, const Site &site, Event event, GlobalAccess::Kind kind,
                  Scope scope, const Clock &clock, uint32_t repetition = 0);

  /// Gives the place on the host of `bytes` at `address`, which are part of an aligned access of
  /// `width`.
  std::byte *reach(uint64_t address, uint32_t bytes, uint32_t width,
                   int32_t lane = GlobalAccess::severalLanes);

  /// Checks what has been gathered for races. It must follow the last `reach`.
  void flush();

private:
  Cluster &cluster;
  Site site;
  const Clock &clock;
  bool isEarly; ///< An earlier launch may still be running.
  const GlobalMemory::Region *region = nullptr;

  uint64_t line = 0;
  GlobalAccess access;
  uint64_t repeated = 0; ///< The bytes that several lanes touch.
};

} // namespace raddle::simulator
