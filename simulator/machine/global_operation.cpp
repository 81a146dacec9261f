#include "simulator/machine/global_operation.h"

#include "simulator/machine/cluster.h"

#include <utility>

namespace raddle::simulator {

GlobalOperation::GlobalOperation(Cluster &cluster, const Site &site, Event event,
                                 GlobalAccess::Kind kind, Scope scope, const Clock &clock,
                                 uint32_t repetition)
    : cluster(cluster), site(site), clock(clock),
      isEarly(!clock.grid.predecessorsDone && !cluster.launch.predecessors.empty()),
      access{.statement = site.statement,
             .event = event,
             .cta = static_cast<uint32_t>(cluster.ctas[site.warp / cluster.grid.warpsPerCta()].id),
             .repetition = repetition,
             .warp = static_cast<uint8_t>(site.warp % cluster.grid.warpsPerCta()),
             .kind = kind,
             .scope = scope} {}

std::byte *GlobalOperation::reach(uint64_t address, uint32_t bytes, uint32_t width, int32_t lane) {
  const GlobalMemory::Region &found = cluster.regionOf(address, bytes, access.writes(), site);
  if (&found != region) {
    flush();
    region = &found;
    if (!found.writable)
      cluster.launch.history.addInput(found, access);
  }
  if (found.writable || isEarly) {
    uint32_t offset = address % GlobalAccess::lineBytes;
    uint64_t mask = lowBits(bytes) << offset;
    int32_t firstLane = lane == GlobalAccess::severalLanes ? lane : lane - offset / width;
    bool inLine = address - offset == line;
    if (inLine && (mask & ~access.bytes) == 0) {
      repeated |= mask;
    } else {
      if (!inLine || firstLane != access.firstLane)
        flush();
      line = address - offset;
      access.bytes |= mask;
      access.width = width;
      access.firstLane = static_cast<int8_t>(firstLane);
    }
  }
  return reinterpret_cast<std::byte *>(address);
}

void GlobalOperation::flush() {
  if (!access.bytes)
    return;
  if (isEarly)
    for (const GlobalHistory *predecessor : cluster.launch.predecessors)
      predecessor->checkEarly(line, access, cluster.grid);
  GlobalAccess ofSeveral = access;
  ofSeveral.firstLane = GlobalAccess::severalLanes;
  ofSeveral.bytes = std::exchange(repeated, 0);
  access.bytes &= ~ofSeveral.bytes;
  for (const GlobalAccess *part : {&access, &ofSeveral})
    if (part->bytes && region->writable)
      cluster.launch.history.add(line, *part, clock);
  access.bytes = 0;
}

} // namespace raddle::simulator
