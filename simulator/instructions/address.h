// State spaces, and the places that address operands name.
#pragma once

#include "simulator/instructions/decoder.h"
#include "simulator/machine/cluster.h"

namespace raddle::simulator {

enum class Space : uint8_t { Generic, Global, Shared, SharedCluster, Local, Parameter };

/// Consumes the opcode's next state space; Generic if there is none.
Space takeSpace(Decoder &decoder);

void checkAligned(const Warp &warp, uint64_t address, uint32_t alignment);

/// What `cvta` adds to an address in that space. No host pointer lies so high.
constexpr uint64_t windowOf(Space space) {
  if (space == Space::Generic || space == Space::Global)
    return 0;
  auto index = static_cast<uint64_t>(space == Space::SharedCluster ? Space::Shared : space);
  return (0xFFFF0000 + index) << 32;
}

struct Place {
  Space space = Space::Global; ///< Global, Shared, Local or Parameter.
  uint64_t address = 0;
  Cta *cta = nullptr; ///< Whose shared memory.
};

Place locate(Warp &warp, Space space, uint64_t address);

/// An operand of the form [register + offset].
class Address {
public:
  Address(const Decoder &decoder, size_t index, Space space);

  /// Calls `visit(lane, place)` for each of those lanes.
  template <typename Visit>
  void forEach(Warp &warp, LaneMask lanes, Visit visit) const {
    const Lanes bases = warp.registers.readDefined(base, lanes, "an address");
    forEachLane(lanes,
                [&](int32_t lane) { visit(lane, locate(warp, space, bases[lane] + offset)); });
  }

  bool mayBeGlobal() const { return space == Space::Generic || space == Space::Global; }

  Place of(Warp &warp, int32_t lane) const;
  /// Likewise, for an instruction that takes only shared memory.
  Place sharedOf(Warp &warp, int32_t lane) const;

private:
  RegisterId base;
  int64_t offset;
  Space space;
};

/// Checks bounds and alignment, and gives the host's bytes at a place in parameter memory, or at
/// one in global memory that no kernel writes.
const std::byte *readableBytes(const Warp &warp, const Place &place, uint32_t bytes,
                               uint32_t alignment);

/// Notes an ordinary access by one lane to shared memory, and checks it.
void touchShared(Warp &warp, const Place &place, uint32_t bytes, Access::Kind kind, int32_t lane,
                 Event event);

/// Checks an access to shared or local memory, and gives that memory and the address in it.
std::pair<TwinMemory &, uint32_t> reachTwinMemory(Warp &warp, const Place &place, uint32_t bytes,
                                                  Access::Kind kind, int32_t lane, LaneMask lanes);

/// Checks that the start of another CTA of the cluster happens before the warp's instruction.
void checkStarted(const Warp &warp, const Cta &other);

/// Where the place is another CTA's, that CTA must outlive the instruction.
void noteRemoteAccess(Warp &warp, const Place &place);

/// The CTAs that a lane's multicast reaches, as a bit for each rank.
uint32_t multicastRanks(Warp &warp, RegisterId mask, int32_t lane);

/// The mbarrier at a place. Its initialization must happen before the warp's instruction.
MBarrier &usableMBarrier(Warp &warp, const Place &place);

} // namespace raddle::simulator
