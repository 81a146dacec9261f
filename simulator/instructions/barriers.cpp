// Named barriers, the cluster's barrier, mbarriers and fences.
#include "simulator/instructions/ordering.h"

#include <fmt/core.h>
#include <utility>

namespace raddle::simulator {
namespace {

/// After so many failures with no barrier changing, `test_wait` counts as waiting.
constexpr uint32_t maxFutilePolls = 100'000;

/// Waits for the end of the barrier's generation in `ticket`.
template <typename Name>
Flow awaitTicket(Warp &warp, std::optional<uint64_t> &ticket, const WarpBarrier &barrier,
                 int32_t liveWarps, Name name) {
  if (*ticket == barrier.generation)
    return warp.waitFor([&] {
      return fmt::format("{}, where {} of {} threads have arrived", name(),
                         barrier.arrived * warpSize,
                         (barrier.expected ? barrier.expected : liveWarps) * warpSize);
    });
  warp.timeline.acquire(barrier.finished(*ticket));
  ticket.reset();
  return Flow::Next;
}

void arriveOnNamed(Warp &warp, WarpBarrier &barrier, uint32_t id, uint32_t threads) {
  if (threads % warpSize)
    warp.fail(Fault::BarrierMisuse, "named barrier {} counts whole warps, not {} threads", id,
              threads);
  auto warps = [&](int32_t count) { return count ? count : warp.cta.liveWarps; };
  if (barrier.arrived && warps(barrier.expected) != warps(threads / warpSize))
    warp.fail(Fault::BarrierMisuse, "named barrier {} is used for {} and for {} threads at once",
              id, warps(barrier.expected) * warpSize, warps(threads / warpSize) * warpSize);
  barrier.expected = threads / warpSize;
  barrier.arrivedClock.join(warp.timeline.clock());
  ++barrier.arrived;
  barrier.finishIfComplete(warp.cta.liveWarps);
}

/// Warps in an `.aligned` wait must all be at one instruction. An arrival may be anywhere.
void checkAlignedWait(Warp &warp, WarpBarrier &barrier, uint32_t id, bool aligned) {
  barrier.aligned |= aligned;
  Site first = barrier.waiter.value_or(warp.site());
  if (barrier.aligned && first.statement != warp.site().statement)
    fail(Fault::BarrierMisuse,
         fmt::format("warps wait on named barrier {} at different instructions, which takes "
                     "barrier.sync without .aligned\n  {}\n  {}",
                     id, warp.reporter.describe(first), warp.reporter.describe(warp.site())));
  barrier.waiter = first;
}

Action decodeNamedBarrier(Decoder &decoder) {
  decoder.ignore({"cta"});
  bool aligned = decoder.take("aligned") || decoder.name == "bar";
  int32_t mode = decoder.requireOneOf({"arrive", "sync"});
  bool waits = mode == 1;
  decoder.requireOperands(waits ? 1 : 2, 2);
  decoder.collective();
  RegisterId count = decoder.operandCount() == 2 ? decoder.source(1) : ptx::noRegister;
  return [=, which = decoder.source(0)](Warp &warp, LaneMask lanes) {
    uint32_t id = warp.registers.readUniform(which, lanes, "a barrier's number");
    if (id >= warp.cta.namedBarriers.size())
      warp.fail(Fault::BarrierMisuse, "named barriers are 0 to 15, not {}", id);
    WarpBarrier &barrier = warp.cta.namedBarriers[id];
    if (!warp.namedTicket) {
      uint64_t generation = barrier.generation;
      if (waits)
        checkAlignedWait(warp, barrier, id, aligned);
      arriveOnNamed(warp, barrier, id,
                    count == ptx::noRegister
                        ? 0
                        : warp.registers.readUniform(count, lanes, "a barrier's thread count"));
      if (!waits)
        return Flow::Next;
      warp.namedTicket = generation;
      return Flow::Again;
    }
    return awaitTicket(warp, warp.namedTicket, barrier, warp.cta.liveWarps,
                       [&] { return fmt::format("named barrier {}", id); });
  };
}

Action decodeClusterBarrier(Decoder &decoder) {
  decoder.ignore({"aligned", "release", "acquire"});
  decoder.requireOperands(0);
  decoder.collective();
  if (decoder.take("wait"))
    return [](Warp &warp, LaneMask) {
      if (!warp.clusterTicket)
        warp.fail(Fault::BarrierMisuse, "barrier.cluster.wait has no arrive before it");
      return awaitTicket(warp, warp.clusterTicket, warp.cluster.barrier, warp.cluster.liveWarps(),
                         [] { return "the cluster's barrier"; });
    };
  decoder.require({"arrive"});
  return [relaxed = decoder.take("relaxed")](Warp &warp, LaneMask) {
    if (warp.clusterTicket)
      warp.fail(Fault::BarrierMisuse, "barrier.cluster.arrive is repeated with no wait between");
    WarpBarrier &barrier = warp.cluster.barrier;
    warp.clusterTicket = barrier.generation;
    barrier.arrivedClock.join(relaxed ? warp.timeline.relaxed(/*withRemote=*/false)
                                      : warp.timeline.clock());
    barrier.arrivedClock.advance(warp.cluster.allStarted());
    ++barrier.arrived;
    barrier.finishIfComplete(warp.cluster.liveWarps());
    return Flow::Next;
  };
}

/// An action in which each lane gives a number to an mbarrier.
template <typename Apply>
Action eachMBarrier(const Address &address, RegisterId operand, Apply apply) {
  return [=](Warp &warp, LaneMask lanes) {
    const Lanes &numbers = warp.registers.readDefined(operand, lanes, "a barrier's count");
    forEachLane(lanes, [&](int32_t lane) {
      apply(warp, lanes, address.sharedOf(warp, lane), static_cast<uint32_t>(numbers[lane]));
    });
    return Flow::Next;
  };
}

Action decodeArrive(Decoder &decoder, Space space) {
  bool relaxed = decoder.takeOneOf({"release", "relaxed"}) == 1;
  bool expects = decoder.take("expect_tx");
  decoder.requireOperands(2 + expects, 3);
  RegisterId operand = decoder.operandCount() == 3 ? decoder.source(2) : ptx::noRegister;
  return [=, state = decoder.destination(0), address = Address(decoder, 1, space)](Warp &warp,
                                                                                   LaneMask lanes) {
    Lanes phases{};
    forEachLane(lanes, [&](int32_t lane) {
      uint32_t number = operand == ptx::noRegister
                            ? 1
                            : warp.registers.readDefined(operand, lanes, "a barrier's count")[lane];
      Place place = address.sharedOf(warp, lane);
      noteRemoteAccess(warp, place);
      MBarrier &barrier = usableMBarrier(warp, place);
      phases[lane] = barrier.phase();
      if (expects)
        barrier.expectBytes(number, warp.site());
      barrier.arrive(expects ? 1 : number,
                     relaxed ? warp.timeline.relaxed(/*withRemote=*/true)
                             : warp.timeline.release(lanes),
                     warp.site());
    });
    warp.registers.write(state, lanes, phases);
    warp.cluster.futile = {};
    return Flow::Next;
  };
}

/// `try_wait` may suspend its thread, and here does so until it succeeds or nothing else can go on.
Action decodeWait(Decoder &decoder, Space space, bool suspends) {
  bool acquires = decoder.takeOneOf({"acquire", "relaxed"}) != 1;
  bool byParity = decoder.take("parity");
  decoder.requireOperands(3, 3 + suspends);
  return [=, result = decoder.destination(0), address = Address(decoder, 1, space),
          operand = decoder.source(2)](Warp &warp, LaneMask lanes) {
    const Lanes &phases = warp.registers.readDefined(operand, lanes, "a barrier's phase");
    Lanes finished{};
    const MBarrier *acquired = nullptr;
    for (LaneMask rest = lanes; rest; rest &= rest - 1) {
      int32_t lane = std::countr_zero(rest);
      const MBarrier &barrier = usableMBarrier(warp, address.sharedOf(warp, lane));
      if (byParity && phases[lane] > 1)
        warp.fail(Fault::BarrierMisuse, "a parity is 0 or 1, not {}", phases[lane]);
      finished[lane] =
          byParity ? barrier.phase() % 2 != phases[lane] : barrier.phase() > phases[lane];
      if (!finished[lane] &&
          (suspends ? !warp.timedOut : ++warp.cluster.futile.polls > maxFutilePolls))
        return warp.waitFor([&] { return barrier.describe(); });
      if (!finished[lane] || std::exchange(acquired, &barrier) == &barrier)
        continue;
      if (acquires)
        warp.timeline.acquire(barrier.finished());
      else
        warp.timeline.acquireRelaxed(barrier.finished());
    }
    warp.timedOut = false;
    warp.registers.write(result, lanes, finished);
    return Flow::Next;
  };
}

Action decodeMBarrier(Decoder &decoder) {
  std::string_view operation = decoder.takeNext();
  Space space = takeSpace(decoder);
  decoder.ignore({"cta", "cluster"});
  decoder.require({"b64"});
  if (operation == "arrive")
    return decodeArrive(decoder, space);
  if (operation == "try_wait" || operation == "test_wait")
    return decodeWait(decoder, space, operation == "try_wait");
  if (operation == "init")
    return eachMBarrier(
        Address(decoder, 0, space), decoder.source(1),
        [](Warp &warp, LaneMask lanes, const Place &place, uint32_t count) {
          Event event = warp.timeline.access(lanes);
          touchShared(warp, place, sizeof(uint64_t), Access::Kind::Store, std::countr_zero(lanes),
                      event);
          place.cta->mbarrier(place.address, warp.site()).initialize(count, warp.site(), event);
        });
  if (operation == "expect_tx") {
    decoder.ignore({"relaxed"});
    return eachMBarrier(Address(decoder, 0, space), decoder.source(1),
                        [](Warp &warp, LaneMask, const Place &place, uint32_t bytes) {
                          noteRemoteAccess(warp, place);
                          usableMBarrier(warp, place).expectBytes(bytes, warp.site());
                        });
  }
  if (operation != "inval")
    return {};
  return [address = Address(decoder, 0, space)](Warp &warp, LaneMask lanes) {
    forEachLane(lanes, [&](int32_t lane) {
      usableMBarrier(warp, address.sharedOf(warp, lane)).invalidate();
    });
    return Flow::Next;
  };
}

Action decodeFence(Decoder &decoder) {
  Ordering ordering = takeOrdering(decoder, {Scope::Device, /*acquires=*/true, /*releases=*/true});
  if (decoder.take("mbarrier_init"))
    return [](Warp &warp, LaneMask) {
      warp.timeline.initFence();
      return Flow::Next;
    };
  if (!decoder.take("proxy"))
    return [=](Warp &warp, LaneMask lanes) {
      warp.timeline.memoryFence(lanes, ordering);
      return Flow::Next;
    };
  decoder.require({"async"});
  return [space = takeSpace(decoder)](Warp &warp, LaneMask lanes) {
    if (space != Space::Global)
      warp.timeline.sharedProxyFence(lanes);
    if (space == Space::Global || space == Space::Generic)
      warp.timeline.globalProxyFence(lanes);
    return Flow::Next;
  };
}

} // namespace

Action decodeBarrier(Decoder &decoder) {
  std::string_view name = decoder.name;
  if (name == "mbarrier")
    return decodeMBarrier(decoder);
  if (name == "fence" || name == "membar")
    return decodeFence(decoder);
  if (name != "bar" && name != "barrier")
    return {};
  if (decoder.take("cluster"))
    return decodeClusterBarrier(decoder);
  if (!decoder.take("warp"))
    return decodeNamedBarrier(decoder);
  decoder.require({"sync"});
  decoder.collective(decoder.source(0));
  return doNothing; // Warp::step converges the lanes of every collective instruction.
}

} // namespace raddle::simulator
