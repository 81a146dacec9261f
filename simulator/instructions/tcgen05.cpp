// The tcgen05 instructions that allocate and synchronize.
#include "simulator/instructions/tcgen05.h"

#include <algorithm>
#include <fmt/core.h>

namespace raddle::simulator {
namespace {

/// Whether every CTA of the group has reached this instruction. The card may or may not wait for
/// the peer, so the simulator waits but adds no happens-before.
bool peerHasArrived(Warp &warp, int32_t groupSize) {
  return std::ranges::all_of(ctaGroupOf(warp, groupSize), [&](const Cta &cta) {
    return cta.tmemRequests.size() >= *warp.pairTicket;
  });
}

/// An instruction that manages TMEM. `begin` returns whether it could, and `end` follows
/// once the whole group has begun.
template <typename Begin, typename End>
Action manage(Decoder &decoder, RegisterId count, Begin begin, End end) {
  decoder.require({"sync", "aligned"});
  decoder.collective();
  return [=, groupSize = takeGroupSize(decoder)](Warp &warp, LaneMask lanes) {
    if (lanes != allLanes)
      warp.fail(Fault::InvalidOperation, "managing tensor memory takes a whole warp");
    if (warp.pairTicket) {
      if (!peerHasArrived(warp, groupSize))
        return warp.waitFor([] { return "the other block of its pair to do the same"; });
      warp.pairTicket.reset();
      end(warp);
      return Flow::Next;
    }
    uint32_t columns = count == ptx::noRegister
                           ? 0
                           : warp.registers.readUniform(count, lanes, "a number of columns");
    const std::string &opcode = warp.site().statement->opcode;
    std::string request = opcode.substr(0, opcode.find('.', opcode.find('.') + 1)) +
                          (columns ? fmt::format(" of {} columns", columns) : "");
    size_t turn = warp.cta.tmemRequests.size();
    for (const Cta &cta : ctaGroupOf(warp, groupSize))
      if (cta.tmemRequests.size() > turn && cta.tmemRequests[turn] != request)
        warp.fail(Fault::InvalidOperation,
                  "a pair manages tensor memory as one, but {} meets {} in block {}", request,
                  cta.tmemRequests[turn], cta.id);
    if (!begin(warp, columns, groupSize))
      return warp.waitFor([&] { return fmt::format("{} free columns of tensor memory", columns); });
    warp.cta.tmemRequests.push_back(request);
    warp.pairTicket = turn + 1;
    return Flow::Again;
  };
}

Action decodeAllocate(Decoder &decoder) {
  decoder.require({"b32"});
  decoder.requireOperands(2);
  auto begin = [result = Address(decoder, 0, takeSpace(decoder))](Warp &warp, uint32_t columns,
                                                                  int32_t groupSize) {
    if (groupSize == 2 && warp.grid.options.requirePairSync)
      checkStarted(warp, warp.cluster.ctas[warp.cta.rank ^ 1]);
    // Other CTAs on the multiprocessor may hold columns too, so the first needn't be 0.
    std::optional<uint32_t> first =
        warp.cta.tmem.allocate(warp, columns, warp.grid.seed + warp.cta.id / 2 + 1);
    if (!first)
      return false;
    Place place = result.sharedOf(warp, 0);
    touchShared(warp, place, sizeof *first, Access::Kind::Allocation, 0,
                warp.timeline.access(allLanes));
    place.cta->shared.contents.store(place.address, &*first, &*first, sizeof *first);
    return true;
  };
  return manage(decoder, decoder.source(1), begin, [](Warp &) {});
}

Action decodeFree(Decoder &decoder) {
  decoder.require({"b32"});
  decoder.requireOperands(2);
  auto address = [id = decoder.source(0)](Warp &warp) {
    return TmemAddress::decode(warp.registers.readUniform(id, allLanes, "an address"));
  };
  auto begin = [=](Warp &warp, uint32_t columns, int32_t groupSize) {
    for (Cta &cta : ctaGroupOf(warp, warp.grid.options.requirePairSync ? groupSize : 1))
      cta.tmem.close(warp, address(warp), columns, warp.timeline.access(allLanes));
    return true;
  };
  return manage(decoder, decoder.source(1), begin,
                [=](Warp &warp) { warp.cta.tmem.free(address(warp)); });
}

Action decodeRelinquish(Decoder &decoder) {
  decoder.requireOperands(0);
  auto begin = [](Warp &warp, uint32_t, int32_t) {
    warp.cta.tmem.relinquish();
    return true;
  };
  return manage(decoder, ptx::noRegister, begin, [](Warp &) {});
}

/// A thread's commit completes its own operations, but not those of the other lanes.
Event commit(Warp &warp, int32_t thread) {
  Event event = warp.timeline.issue(Activity::TensorCore);
  warp.firstUncommitted[thread] = 0;
  for (Epoch first : warp.firstUncommitted)
    event.epoch = first ? std::min(event.epoch, first - 1) : event.epoch;
  return event;
}

/// A commit arrives after a random delay, but those of one warp keep their order.
void arriveLater(Warp &warp, const Place &place, Event event, const Clock &clock) {
  MBarrier &barrier = usableMBarrier(warp, place);
  Site site = warp.site();
  if (place.cta != &warp.cta)
    place.cta->mustOutlive(event, site, place.address);
  warp.lastCommitDue =
      warp.cluster.defer([=, &barrier] { barrier.arrive(1, clock, site); }, warp.lastCommitDue);
}

Action decodeCommit(Decoder &decoder) {
  takeGroupSize(decoder);
  decoder.require({"mbarrier::arrive::one", "b64"});
  bool multicast = decoder.take("multicast::cluster");
  decoder.requireOperands(1 + multicast);
  // Triton passes a shared address as a generic one: the card looks only at the low bits.
  decoder.ignore({"shared::cluster"});
  return [=, address = Address(decoder, 0, Space::SharedCluster),
          mask = multicast ? decoder.source(1) : ptx::noRegister](Warp &warp, LaneMask lanes) {
    forEachLane(lanes, [&](int32_t thread) {
      Event event = commit(warp, thread);
      Clock clock = warp.timeline.release(1U << thread);
      clock.advance(event);
      Place place = address.sharedOf(warp, thread);
      uint32_t ranks = multicast ? multicastRanks(warp, mask, thread) : 1U << place.cta->rank;
      for (Cta &cta : warp.cluster.ctas)
        if (ranks >> cta.rank & 1)
          arriveLater(warp, {Space::Shared, place.address, &cta}, event, clock);
    });
    return Flow::Next;
  };
}

Action decodeWait(Decoder &decoder, Activity activity) {
  decoder.require({"sync", "aligned"});
  decoder.requireOperands(0);
  decoder.collective();
  return [=](Warp &warp, LaneMask) {
    warp.timeline.await(activity);
    if (activity == Activity::TmemLoads)
      warp.registers.awaitLoads();
    return Flow::Next;
  };
}

Action decodeFence(Decoder &decoder, bool before) {
  decoder.requireOperands(0);
  return [=](Warp &warp, LaneMask) {
    if (before)
      warp.timeline.fenceBeforeSync();
    else
      warp.timeline.fenceAfterSync();
    return Flow::Next;
  };
}

} // namespace

int32_t takeGroupSize(Decoder &decoder) {
  int32_t size = decoder.takeOneOf({"cta_group::1", "cta_group::2"}) + 1;
  if (size == 0)
    decoder.refuse("needs a .cta_group");
  auto first = std::ranges::find_if(decoder.entry.statements, [](const ptx::Statement &statement) {
    return statement.opcode.starts_with("tcgen05") &&
           statement.opcode.find(".cta_group") != std::string::npos;
  });
  if (first->opcode.find(fmt::format(".cta_group::{}", size)) == std::string::npos)
    decoder.refuse(fmt::format("must have the same .cta_group as line {}", first->ptxLine));
  return size;
}

CtaGroup ctaGroupOf(Warp &warp, int32_t size) {
  int32_t first = warp.cta.rank / size * size;
  if (first + size > warp.grid.clusterSize)
    warp.fail(Fault::InvalidOperation,
              ".cta_group::2 needs a pair of blocks, but block {} has no peer in its "
              "cluster of {}",
              warp.cta.id, warp.grid.clusterSize);
  return {warp.cluster.ctas.begin() + first, warp.cluster.ctas.begin() + first + size};
}

TmemOperand::TmemOperand(const Decoder &decoder, size_t index)
    : base(decoder.base(index)), offset(decoder.operand(index).offset) {}

TmemAddress TmemOperand::of(Warp &warp, LaneMask lanes) const {
  return TmemAddress::decode(warp.registers.readUniform(base, lanes, "an address") + offset);
}

Tcgen05Operation::Tcgen05Operation(Warp &warp, int32_t thread)
    : warp(warp), thread(thread), event(warp.timeline.issue(Activity::TensorCore)) {
  warp.timeline.release(1U << thread);
  if (!warp.firstUncommitted[thread])
    warp.firstUncommitted[thread] = event.epoch;
}

uint64_t Tcgen05Operation::read(RegisterId id, const char *use) const {
  return warp.registers.readDefined(id, 1U << thread, use)[thread];
}

MatrixDescriptor Tcgen05Operation::descriptor(RegisterId id) const {
  uint64_t bits = read(id, "a matrix descriptor");
  auto require = [&](bool holds, const char *complaint) {
    if (!holds)
      warp.fail(Fault::InvalidOperation, "matrix descriptor {:#018x} {}", bits, complaint);
  };
  require((bits >> 46 & 7) == 1, "must have 1 in bits 46 to 48");
  require((bits >> 53 & 0xFF) == 0, "must have 0 in bits 53 to 60");
  require(!(bits >> 52 & 1), "has an absolute leading address, which the simulator lacks");
  require(bits >> 61 != 1, "swizzles atoms of 32 bytes, which the simulator lacks");
  require(!(bits >> 61 & 1), "names no swizzle mode");
  return MatrixDescriptor(bits);
}

TmemAddress Tcgen05Operation::address(const TmemOperand &operand, uint32_t lane) const {
  TmemAddress address = operand.of(warp, 1U << thread);
  if (address.lane != lane)
    warp.fail(Fault::Misaligned, "an operand must start in lane {}, not at {}", lane,
              warp.reporter.describeTmem(address));
  return address;
}

ChunkReader Tcgen05Operation::readerOf(Cta &cta, World world) const {
  return {cta.shared, world, warp.site(), event, warp.timeline.clock()};
}

TmemAccess Tcgen05Operation::access(TmemAccess::Kind kind, uint64_t chain) const {
  return {warp.site(), event, kind, static_cast<int8_t>(thread), chain};
}

Action decodeTcgen05(Decoder &decoder) {
  if (decoder.name != "tcgen05")
    return {};
  decoder.requireArchitecture(ptx::Architecture::Blackwell);
  std::string_view operation = decoder.takeNext();
  if (operation == "mma")
    return decodeTcgen05Mma(decoder);
  if (operation == "cp")
    return decodeTcgen05Copy(decoder);
  if (operation == "ld" || operation == "st")
    return decodeTcgen05Transfer(decoder, operation == "st");
  if (operation == "commit")
    return decodeCommit(decoder);
  if (operation == "wait::ld")
    return decodeWait(decoder, Activity::TmemLoads);
  if (operation == "wait::st")
    return decodeWait(decoder, Activity::TmemStores);
  if (operation == "fence::before_thread_sync" || operation == "fence::after_thread_sync")
    return decodeFence(decoder, operation == "fence::before_thread_sync");
  if (operation == "alloc")
    return decodeAllocate(decoder);
  if (operation == "dealloc")
    return decodeFree(decoder);
  if (operation == "relinquish_alloc_permit")
    return decodeRelinquish(decoder);
  return {};
}

} // namespace raddle::simulator
