// The tcgen05 instructions that allocate and synchronize.
#include "simulator/instructions/tcgen05.h"

#include <algorithm>
#include <fmt/core.h>

namespace raddle::simulator {
namespace {

/// The last step of an instruction that a warp of each block executes. On the card it may wait for
/// the other or may not, so here it waits and orders nothing.
bool peerHasArrived(Warp &warp, int32_t groupSize) {
  return std::ranges::all_of(groupOf(warp, groupSize), [&](const Block &block) {
    return block.tensorRequests.size() >= *warp.pairTicket;
  });
}

/// An instruction that manages tensor memory. `begin` returns whether it could, and `end` follows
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
    size_t turn = warp.block.tensorRequests.size();
    for (const Block &block : groupOf(warp, groupSize))
      if (block.tensorRequests.size() > turn && block.tensorRequests[turn] != request)
        warp.fail(Fault::InvalidOperation,
                  "a pair manages tensor memory as one, but {} meets {} in block {}", request,
                  block.tensorRequests[turn], block.id);
    if (!begin(warp, columns, groupSize))
      return warp.waitFor([&] { return fmt::format("{} free columns of tensor memory", columns); });
    warp.block.tensorRequests.push_back(request);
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
      checkStarted(warp, warp.cluster.blocks[warp.block.rank ^ 1]);
    // Other blocks on the multiprocessor may hold columns too, so the first needn't be 0.
    std::optional<uint32_t> first =
        warp.block.tensor.allocate(warp, columns, warp.grid.seed + warp.block.id / 2 + 1);
    if (!first)
      return false;
    Place place = result.sharedOf(warp, 0);
    touchShared(warp, place, sizeof *first, Access::Kind::Allocation, 0,
                warp.timeline.access(allLanes));
    place.block->shared.contents.store(place.address, &*first, &*first, sizeof *first);
    return true;
  };
  return manage(decoder, decoder.source(1), begin, [](Warp &) {});
}

Action decodeFree(Decoder &decoder) {
  decoder.require({"b32"});
  decoder.requireOperands(2);
  auto address = [id = decoder.source(0)](Warp &warp) {
    return TensorAddress::decode(warp.registers.readUniform(id, allLanes, "an address"));
  };
  auto begin = [=](Warp &warp, uint32_t columns, int32_t groupSize) {
    for (Block &block : groupOf(warp, warp.grid.options.requirePairSync ? groupSize : 1))
      block.tensor.close(warp, address(warp), columns, warp.timeline.access(allLanes));
    return true;
  };
  return manage(decoder, decoder.source(1), begin,
                [=](Warp &warp) { warp.block.tensor.free(address(warp)); });
}

Action decodeRelinquish(Decoder &decoder) {
  decoder.requireOperands(0);
  auto begin = [](Warp &warp, uint32_t, int32_t) {
    warp.block.tensor.relinquish();
    return true;
  };
  return manage(decoder, ptx::noRegister, begin, [](Warp &) {});
}

/// What a thread's commit vouches for: its own operations, but not those of the other lanes.
Event commit(Warp &warp, int32_t thread) {
  Event event = warp.timeline.issue(Activity::TensorCore);
  warp.firstUncommitted[thread] = 0;
  for (Epoch first : warp.firstUncommitted)
    event.epoch = first ? std::min(event.epoch, first - 1) : event.epoch;
  return event;
}

/// The arrivals are late, but those of one warp keep their order.
void arriveLater(Warp &warp, const Place &place, Event event, const Clock &clock) {
  MBarrier &barrier = usableBarrier(warp, place);
  Site site = warp.site();
  if (place.block != &warp.block)
    place.block->mustOutlive(event, site, place.address);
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
      uint32_t ranks = multicast ? multicastRanks(warp, mask, thread) : 1U << place.block->rank;
      for (Block &block : warp.cluster.blocks)
        if (ranks >> block.rank & 1)
          arriveLater(warp, {Space::Shared, place.address, &block}, event, clock);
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
    if (activity == Activity::TensorLoads)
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

Group groupOf(Warp &warp, int32_t size) {
  int32_t first = warp.block.rank / size * size;
  if (first + size > warp.grid.clusterSize)
    warp.fail(Fault::InvalidOperation,
              ".cta_group::2 needs a pair of blocks, but block {} has no peer in its "
              "cluster of {}",
              warp.block.id, warp.grid.clusterSize);
  return {warp.cluster.blocks.begin() + first, warp.cluster.blocks.begin() + first + size};
}

TensorOperand::TensorOperand(const Decoder &decoder, size_t index)
    : base(decoder.base(index)), offset(decoder.operand(index).offset) {}

TensorAddress TensorOperand::of(Warp &warp, LaneMask lanes) const {
  return TensorAddress::decode(warp.registers.readUniform(base, lanes, "an address") + offset);
}

CoreOperation::CoreOperation(Warp &warp, int32_t thread)
    : warp(warp), thread(thread), event(warp.timeline.issue(Activity::TensorCore)) {
  warp.timeline.release(1U << thread);
  if (!warp.firstUncommitted[thread])
    warp.firstUncommitted[thread] = event.epoch;
}

uint64_t CoreOperation::read(RegisterId id, const char *use) const {
  return warp.registers.readDefined(id, 1U << thread, use)[thread];
}

MatrixDescriptor CoreOperation::descriptor(RegisterId id) const {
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

TensorAddress CoreOperation::address(const TensorOperand &operand, uint32_t lane) const {
  TensorAddress address = operand.of(warp, 1U << thread);
  if (address.lane != lane)
    warp.fail(Fault::Misaligned, "an operand must start in lane {}, not at {}", lane,
              warp.reporter.describeTensor(address));
  return address;
}

ChunkReader CoreOperation::readerOf(Block &block, World world) const {
  return {block.shared, world, warp.site(), event, warp.timeline.clock()};
}

TensorAccess CoreOperation::access(TensorAccess::Kind kind, uint64_t chain) const {
  return {warp.site(), event, kind, static_cast<int8_t>(thread), chain};
}

Action decodeTcgen05(Decoder &decoder) {
  if (decoder.name != "tcgen05")
    return {};
  decoder.requireArchitecture(ptx::Architecture::Blackwell);
  std::string_view operation = decoder.takeNext();
  if (operation == "mma")
    return decodeTensorMma(decoder);
  if (operation == "cp")
    return decodeTensorCopy(decoder);
  if (operation == "ld" || operation == "st")
    return decodeTensorTransfer(decoder, operation == "st");
  if (operation == "commit")
    return decodeCommit(decoder);
  if (operation == "wait::ld")
    return decodeWait(decoder, Activity::TensorLoads);
  if (operation == "wait::st")
    return decodeWait(decoder, Activity::TensorStores);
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
