// `cp.async`: a thread's copy from global to shared memory, its groups and its arrivals.
//
// The bytes move at once. Whatever could tell that from a later time is a race, since no clock
// covers a copy until a wait or an arrival has completed it.
#include "simulator/instructions/address.h"
#include "simulator/machine/global_operation.h"

namespace raddle::simulator {
namespace {

constexpr uint32_t maxBytes = 16;

std::vector<ThreadCopies> &copiesOf(Warp &warp) {
  if (warp.copies.empty()) {
    Agent first = warp.cluster.newCopier();
    for (int32_t lane = 0; lane < warpSize; ++lane)
      warp.copies.push_back({.last = {first + lane * copyStages, 0}});
  }
  return warp.copies;
}

struct Copy {
  Address target, source;
  uint32_t bytes = 0;
  RegisterId limit = ptx::noRegister; ///< How many of them to read, or whether to read none.
  bool limitIsPredicate = false;
  bool negated = false;

  uint32_t bytesToRead(Warp &warp, int32_t lane) const {
    if (limit == ptx::noRegister)
      return bytes;
    uint32_t value = warp.registers.readDefined(limit, 1U << lane, "a copy's size")[lane];
    if (limitIsPredicate)
      return (value & 1) == negated ? bytes : 0;
    if (value > bytes)
      warp.fail(Fault::InvalidOperation, "a copy of {} bytes can't read {}", bytes, value);
    return value;
  }

  Flow operator()(Warp &warp, LaneMask lanes) const {
    std::vector<ThreadCopies> &copies = copiesOf(warp);
    target.forEach(warp, lanes, [&](int32_t lane, const Place &place) {
      ThreadCopies &thread = copies[lane];
      ++thread.last.epoch;
      thread.lastSite = warp.site();
      thread.lastTarget = place.address;
      std::array<std::byte, maxBytes> data{};
      if (uint32_t count = bytesToRead(warp, lane)) {
        uint64_t address = source.of(warp, lane).address;
        checkAligned(warp, address, bytes);
        GlobalOperation global(warp.cluster, warp.site(), thread.last, GlobalAccess::Kind::CopyLoad,
                               Scope::None, warp.timeline.clock());
        std::memcpy(data.data(), global.reach(address, count, bytes, lane), count);
        global.flush();
      }
      touchShared(warp, place, bytes, Access::Kind::Copy, lane, thread.last);
      warp.cta.shared.contents.store(place.address, data.data(), data.data(), bytes);
    });
    return Flow::Next;
  }
};

Action decodeCopy(Decoder &decoder) {
  bool bypassesL1 = decoder.requireOneOf({"ca", "cg"}) == 1;
  if (takeSpace(decoder) != Space::Shared || takeSpace(decoder) != Space::Global)
    decoder.refuseUnknown();
  decoder.takeOneOf({"L2::64B", "L2::128B", "L2::256B"});
  size_t least = 3 + decoder.take("L2::cache_hint");
  decoder.requireOperands(least, least + 1);
  int64_t bytes = decoder.constant(2);
  if (bytes != maxBytes && (bypassesL1 || (bytes != 4 && bytes != 8)))
    decoder.refuse(fmt::format("copies {} bytes, not {}", bypassesL1 ? "16" : "4, 8 or 16", bytes));
  Copy copy{Address(decoder, 0, Space::Shared), Address(decoder, 1, Space::Global),
            static_cast<uint32_t>(bytes)};
  if (decoder.operandCount() > least) {
    copy.limitIsPredicate = decoder.declaration(decoder.predicate(3)).bits == 1;
    copy.limit = copy.limitIsPredicate ? decoder.predicate(3) : decoder.source(3);
    copy.negated = decoder.operand(3).negated;
  }
  return copy;
}

Flow commit(Warp &warp, LaneMask lanes) {
  std::vector<ThreadCopies> &copies = copiesOf(warp);
  forEachLane(lanes, [&](int32_t lane) { copies[lane].groups.push_back(copies[lane].last.epoch); });
  return Flow::Next;
}

/// Completes all but the latest `pending` groups of those lanes.
Flow await(Warp &warp, LaneMask lanes, size_t pending) {
  std::vector<ThreadCopies> &copies = copiesOf(warp);
  forEachLane(lanes, [&](int32_t lane) {
    std::vector<Epoch> &groups = copies[lane].groups;
    if (groups.size() <= pending)
      return;
    auto end = groups.end() - pending;
    warp.timeline.awaitCopies(lane, {copies[lane].last.agent, end[-1]});
    groups.erase(groups.begin(), end);
  });
  return Flow::Next;
}

/// Those lanes arrive after a delay. That publishes their copies, but not their ordinary accesses.
void arriveLater(Warp &warp, LaneMask lanes, const Place &place, bool increments) {
  MBarrier &barrier = usableMBarrier(warp, place);
  uint32_t count = std::popcount(lanes);
  if (increments)
    barrier.expectArrivals(count, warp.site());
  std::vector<ThreadCopies> &copies = copiesOf(warp);
  Clock published = warp.timeline.relaxed(/*withRemote=*/false);
  published.grid.predecessorsDone |= warp.timeline.clock().grid.predecessorsDone;
  forEachLane(lanes, [&](int32_t lane) { published.advance(copies[lane].last); });
  warp.lastCopyArrivalDue = warp.cluster.defer(
      [&barrier, place, count, published = std::move(published), site = warp.site()] {
        place.cta->mustOutlive(barrier.copyEvent(), site, place.address);
        barrier.checkValid(site);
        barrier.arrive(count, published, site);
      },
      warp.lastCopyArrivalDue);
}

Action decodeArrive(Decoder &decoder) {
  decoder.require({"arrive", "b64"});
  decoder.requireOperands(1);
  Space space = takeSpace(decoder);
  if (space != Space::Shared && space != Space::Generic)
    decoder.refuseUnknown();
  return [increments = !decoder.take("noinc"),
          address = Address(decoder, 0, space)](Warp &warp, LaneMask lanes) {
    // The lanes that name one barrier arrive as one, which saves a clock for each.
    while (lanes) {
      Place place = address.sharedOf(warp, std::countr_zero(lanes));
      if (place.cta != &warp.cta)
        warp.fail(Fault::BarrierMisuse, "a copy must signal a barrier in the block that it fills");
      LaneMask alike = 0;
      address.forEach(warp, lanes, [&](int32_t lane, const Place &other) {
        alike |= LaneMask(other.cta == place.cta && other.address == place.address) << lane;
      });
      arriveLater(warp, alike, place, increments);
      lanes &= ~alike;
    }
    return Flow::Next;
  };
}

} // namespace

Action decodeAsyncCopy(Decoder &decoder) {
  if (decoder.name != "cp" || !decoder.take("async") || decoder.take("bulk"))
    return {};
  if (decoder.take("mbarrier"))
    return decodeArrive(decoder);
  if (decoder.take("wait_group")) {
    decoder.requireOperands(1);
    return [pending = decoder.constant(0)](Warp &warp, LaneMask lanes) {
      return await(warp, lanes, pending);
    };
  }
  int32_t operation = decoder.takeOneOf({"commit_group", "wait_all"});
  if (operation < 0)
    return decodeCopy(decoder);
  decoder.requireOperands(0);
  if (operation == 0)
    return commit;
  return [](Warp &warp, LaneMask lanes) {
    commit(warp, lanes);
    return await(warp, lanes, 0);
  };
}

} // namespace raddle::simulator
