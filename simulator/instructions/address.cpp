#include "simulator/instructions/address.h"

namespace raddle::simulator {

void checkAligned(const Warp &warp, uint64_t address, uint32_t alignment) {
  if (address % alignment)
    warp.fail(Fault::Misaligned, "address {:#x} must be a multiple of {}", address, alignment);
}

Space takeSpace(Decoder &decoder) {
  using enum Space;
  int32_t position =
      decoder.takeOneOf({"global", "const", "shared", "shared::cta", "shared::cluster", "local",
                         "param", "param::entry", "param::func"});
  return std::array{Generic,       Global, Global,    Shared,    Shared,
                    SharedCluster, Local,  Parameter, Parameter, Parameter}[position + 1];
}

Place locate(Warp &warp, Space space, uint64_t address) {
  if (space == Space::Generic) {
    space = Space::Global;
    for (Space window : {Space::SharedCluster, Space::Local, Space::Parameter})
      if (address >> 32 == windowOf(window) >> 32)
        space = window;
  }
  if (space == Space::Global)
    return {space, address};
  address &= lowBits(32);
  if (space == Space::Local || space == Space::Parameter)
    return {space, address};

  int32_t rank = address >> rankShift;
  if (space == Space::Shared && rank != 0 && rank != warp.cta.rank)
    warp.fail(Fault::OutOfBounds, "shared address {:#x} isn't in the block's own memory", address);
  if (rank >= warp.grid.clusterSize)
    warp.fail(Fault::OutOfBounds, "shared address {:#x} names block {} of a cluster of {}", address,
              rank, warp.grid.clusterSize);
  return {Space::Shared, address & lowBits(rankShift),
          space == Space::Shared ? &warp.cta : &warp.cluster.ctas[rank]};
}

Address::Address(const Decoder &decoder, size_t index, Space space)
    : base(decoder.base(index)), offset(decoder.operand(index).offset), space(space) {
  // A call's parameters are kept with the thread's local variables.
  if (decoder.declaration(base).kind == ptx::Register::Kind::LocalSymbol)
    this->space = Space::Local;
}

Place Address::of(Warp &warp, int32_t lane) const {
  return locate(warp, space,
                warp.registers.readDefined(base, 1U << lane, "an address")[lane] + offset);
}

Place Address::sharedOf(Warp &warp, int32_t lane) const {
  Place place = of(warp, lane);
  if (place.space != Space::Shared)
    warp.fail(Fault::OutOfBounds, "{:#x} isn't a shared address", place.address);
  return place;
}

const std::byte *readableBytes(const Warp &warp, const Place &place, uint32_t bytes,
                               uint32_t alignment) {
  checkAligned(warp, place.address, alignment);
  if (place.space == Space::Global) {
    warp.cluster.regionOf(place.address, bytes, /*store=*/false, warp.site());
    return reinterpret_cast<const std::byte *>(place.address);
  }
  if (place.space != Space::Parameter || place.address + bytes > warp.grid.parameters.size())
    warp.fail(Fault::OutOfBounds, "{} bytes at {} aren't among the {} of the parameters", bytes,
              place.address, warp.grid.parameters.size());
  return &warp.grid.parameters[place.address];
}

std::pair<TwinMemory &, uint32_t> reachTwinMemory(Warp &warp, const Place &place, uint32_t bytes,
                                                  Access::Kind kind, int32_t lane, LaneMask lanes) {
  if (place.space == Space::Shared) {
    touchShared(warp, place, bytes, kind, lane, warp.timeline.access(lanes));
    return {place.cta->shared.contents, place.address};
  }
  uint32_t size = warp.grid.kernel.entry.localBytes;
  if (place.space != Space::Local || place.address + bytes > size)
    warp.fail(Fault::OutOfBounds, "{} bytes at {} aren't among the thread's {} local ones", bytes,
              place.address, size);
  return {warp.local, lane * size + place.address};
}

void checkStarted(const Warp &warp, const Cta &other) {
  if (!warp.timeline.clock().covers(warp.cluster.allStarted()))
    warp.fail(Fault::Race,
              "block {} may not have started: no barrier.cluster.wait comes before this", other.id);
}

void noteRemoteAccess(Warp &warp, const Place &place) {
  if (place.cta != &warp.cta)
    place.cta->mustOutlive(warp.timeline.tick(Activity::Remote), warp.site(), place.address);
}

void touchShared(Warp &warp, const Place &place, uint32_t bytes, Access::Kind kind, int32_t lane,
                 Event event) {
  if (place.cta != &warp.cta)
    checkStarted(warp, *place.cta);
  noteRemoteAccess(warp, place);
  place.cta->shared.touch(place.address, bytes,
                          {warp.site(), event, kind, static_cast<int8_t>(lane)},
                          warp.timeline.clock());
}

uint32_t multicastRanks(Warp &warp, RegisterId mask, int32_t lane) {
  uint16_t ranks = warp.registers.readDefined(mask, 1U << lane, "a multicast mask")[lane];
  if (ranks >> warp.grid.clusterSize)
    warp.fail(Fault::OutOfBounds, "multicast mask {:#b} exceeds a cluster of {}", ranks,
              warp.grid.clusterSize);
  return ranks;
}

MBarrier &usableMBarrier(Warp &warp, const Place &place) {
  MBarrier &barrier = place.cta->mbarrier(place.address, warp.site());
  barrier.checkUsable(warp.site(), warp.timeline.clock());
  return barrier;
}

} // namespace raddle::simulator
