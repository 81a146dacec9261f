// TMA: `cp.async.bulk.tensor` between global and shared memory, and its async-groups.
#include "simulator/instructions/address.h"
#include "simulator/instructions/float_format.h"
#include "simulator/machine/global_operation.h"
#include "simulator/machine/tensor_map.h"

#include <algorithm>
#include <atomic>
#include <fmt/core.h>

namespace raddle::simulator {
namespace {

/// TMA moves and clips in pieces of this many bytes.
constexpr uint32_t pieceBytes = 16;
/// The swizzle acts on addresses, so a box may start within its period.
constexpr uint32_t sharedAlignment = 128;

template <typename Word>
void addWords(std::byte *target, const uint8_t *addends, std::optional<FloatFormat> format) {
  for (uint32_t offset = 0; offset < pieceBytes; offset += sizeof(Word)) {
    Word addend;
    std::memcpy(&addend, addends + offset, sizeof addend);
    std::atomic_ref<Word> word(*reinterpret_cast<Word *>(target + offset));
    Word old = word.load();
    while (!word.compare_exchange_weak(
        old,
        format ? format->encode(format->decode(old) + format->decode(addend)) : old + addend)) {
    }
  }
}

/// Adds one piece to another, an element at a time. False for a type that TMA can't add.
bool addPiece(std::byte *target, const uint8_t *addends, runtime::ElementType type) {
  using enum runtime::ElementType;
  if (type == F16 || type == BF16)
    addWords<uint16_t>(target, addends, type == F16 ? f16 : bf16);
  else if (type == F32 || type == I32 || type == U32)
    addWords<uint32_t>(target, addends, type == F32 ? std::optional(f32) : std::nullopt);
  else
    return false;
  return true;
}

/// One box of a tensor, on its way to or from shared memory.
struct Copy {
  TensorMap map;
  std::array<int64_t, runtime::maxMapRank> start{};
  uint32_t sharedAddress = 0;
  Site site;
  Clock clock; ///< What happens before the copy was issued.

  /// Calls `visit(shared, global, bytes)` for each piece, of which `bytes` are in the tensor.
  template <typename Visit>
  void forEachPiece(Visit visit) const {
    int64_t tensorRowBytes = map.extents[0] * map.elementBytes;
    for (uint32_t row = 0, rows = map.boxBytes() / map.rowBytes(); row < rows; ++row) {
      uint64_t rowAddress = map.base;
      bool inside = true;
      for (uint32_t axis = 1, rest = row; axis < map.rank; rest /= map.box[axis++]) {
        uint64_t coordinate = start[axis] + rest % map.box[axis];
        inside &= coordinate < map.extents[axis];
        rowAddress += coordinate * map.strideBytes[axis];
      }
      for (uint32_t offset = 0; offset < map.rowBytes(); offset += pieceBytes) {
        int64_t column = start[0] * map.elementBytes + offset;
        uint32_t bytes =
            inside && column >= 0 ? std::clamp<int64_t>(tensorRowBytes - column, 0, pieceBytes) : 0;
        visit(swizzle(sharedAddress + row * map.rowBytes() + offset, map.swizzleBytes),
              rowAddress + column, bytes);
      }
    }
  }

  void load(Cta &cta, const Place &signal, MBarrier &barrier) const {
    barrier.checkUsable(site, clock);
    Access access{site, barrier.copyEvent(), Access::Kind::AsyncStore};
    cta.mustOutlive(access.event, site, sharedAddress);
    if (signal.cta != &cta)
      signal.cta->mustOutlive(access.event, site, signal.address);
    GlobalOperation global(cta.cluster, site, access.event, GlobalAccess::Kind::AsyncLoad,
                           Scope::None, clock);
    forEachPiece([&](uint32_t shared, uint64_t address, uint32_t bytes) {
      std::array<std::byte, pieceBytes> piece{};
      if (bytes)
        std::memcpy(piece.data(), global.reach(address, bytes, pieceBytes), bytes);
      cta.shared.touch(shared, pieceBytes, access, clock);
      cta.shared.contents.store(shared, piece.data(), piece.data(), pieceBytes);
    });
    global.flush();
    barrier.expectBytes(-static_cast<int64_t>(map.boxBytes()), site);
  }

  /// Records a store's accesses when it is issued. `store` moves the bytes later.
  void announceStore(Warp &warp, Epoch epoch, bool adds) const {
    Access read{site, {agentOf(warp.id, Activity::TmaStoreReads), epoch}, Access::Kind::AsyncLoad};
    GlobalOperation global(warp.cluster, site, {agentOf(warp.id, Activity::TmaStoreWrites), epoch},
                           adds ? GlobalAccess::Kind::AsyncReduction
                                : GlobalAccess::Kind::AsyncStore,
                           adds ? Scope::Device : Scope::None, clock);
    forEachPiece([&](uint32_t shared, uint64_t address, uint32_t bytes) {
      if (bytes == 0)
        return;
      warp.cta.shared.touch(shared, pieceBytes, read, clock);
      // The card writes a piece whole, even where the tensor's row ends inside it.
      global.reach(address, pieceBytes, pieceBytes);
    });
    global.flush();
  }

  void store(Cta &cta, bool adds) const {
    const TwinMemory &memory = cta.shared.contents;
    const Reporter &reporter = cta.cluster.reporter;
    forEachPiece([&](uint32_t shared, uint64_t address, uint32_t bytes) {
      if (bytes == 0)
        return;
      auto *target = reinterpret_cast<std::byte *>(address);
      if (Origin junk = memory.junkIn(shared, pieceBytes, site.statement))
        reporter.fail(Fault::Uninitialized,
                      "a store to global memory depends on " + reporter.describe(junk), site);
      if (!adds)
        std::memcpy(target, memory.at(World::Real, shared), pieceBytes);
      else if (!addPiece(target, memory.at(World::Real, shared), map.type))
        reporter.fail(Fault::InvalidOperation, "a copy adds only f16, bf16, f32, i32 and u32",
                      site);
    });
    cta.cluster.polls.noteProgress();
    if (adds) // A reduction is strong, so others may be polling it.
      cta.cluster.launch.workers.noteChange();
  }
};

/// The operands that loads and stores have in common.
struct CopyOperands {
  Address map;
  std::vector<RegisterId> coordinates;
  Address shared;

  CopyOperands(const Decoder &decoder, size_t mapIndex, Space sharedSpace, size_t rank)
      : map(decoder, mapIndex, Space::Generic), shared(decoder, 1 - mapIndex, sharedSpace) {
    for (const ptx::Operand &coordinate : decoder.operand(mapIndex).elements)
      coordinates.push_back(decoder.source(coordinate));
    if (coordinates.size() != rank)
      decoder.refuse(fmt::format("needs {} coordinates", rank));
  }

  Copy issue(Warp &warp, int32_t lane, const Place &place) const {
    std::optional<TensorMap> decoded = TensorMap::decode(
        readableBytes(warp, map.of(warp, lane), sizeof(runtime::TensorMap), /*alignment=*/64));
    if (!decoded || decoded->rank != coordinates.size())
      warp.fail(Fault::InvalidOperation, "the operand isn't a tensor map of rank {}",
                coordinates.size());
    Copy copy{*decoded,
              {},
              static_cast<uint32_t>(place.address),
              warp.site(),
              warp.timeline.release(1U << lane)};
    for (size_t axis = 0; axis < coordinates.size(); ++axis)
      copy.start[axis] = static_cast<int32_t>(
          warp.registers.readDefined(coordinates[axis], 1U << lane, "a copy's coordinate")[lane]);
    if (copy.start[0] * copy.map.elementBytes % pieceBytes)
      warp.fail(Fault::Misaligned,
                "a copy must start at a multiple of 16 bytes in its row, not at {}",
                copy.start[0] * copy.map.elementBytes);
    place.cta->shared.checkRange(place.address, std::min<uint64_t>(copy.map.boxBytes(), INT32_MAX),
                                 sharedAlignment, copy.site);
    return copy;
  }
};

void startLoad(Warp &warp, const Copy &copy, Cta &cta, const Place &signal) {
  MBarrier &barrier = usableMBarrier(warp, signal);
  if (warp.grid.options.requireInitFence)
    barrier.checkFenced(copy.site, copy.clock);
  warp.cluster.defer([copy, &cta, signal, &barrier] { copy.load(cta, signal, barrier); });
}

Action decodeLoad(Decoder &decoder, Space space, size_t rank, bool hinted) {
  decoder.require({"mbarrier::complete_tx::bytes"});
  bool multicast = decoder.take("multicast::cluster");
  int32_t group = decoder.takeOneOf({"cta_group::1", "cta_group::2"}) + 1;
  if (group)
    decoder.requireArchitecture(ptx::Architecture::Blackwell);
  // The bit of a CTA's rank in which the CTA that it signals may differ.
  int32_t peerBit = group == 2;
  decoder.requireOperands(3 + multicast + hinted);
  RegisterId mask = multicast ? decoder.source(3) : ptx::noRegister;
  return [=, operands = CopyOperands(decoder, 1, space, rank),
          barrier = Address(decoder, 2, peerBit ? Space::SharedCluster : space)](Warp &warp,
                                                                                 LaneMask lanes) {
    forEachLane(lanes, [&](int32_t lane) {
      Place target = operands.shared.sharedOf(warp, lane);
      Place signal = barrier.sharedOf(warp, lane);
      Copy copy = operands.issue(warp, lane, target);
      if (!multicast && (signal.cta->rank ^ target.cta->rank) & ~peerBit)
        warp.fail(Fault::BarrierMisuse, "a copy must signal a barrier in the {} that it fills",
                  peerBit ? "pair of blocks" : "block");
      uint32_t ranks = multicast ? multicastRanks(warp, mask, lane) : 1U << target.cta->rank;
      for (Cta &cta : warp.cluster.ctas)
        if (ranks >> cta.rank & 1) {
          int32_t signalled = (cta.rank & ~peerBit) | (signal.cta->rank & peerBit);
          startLoad(warp, copy, cta,
                    locate(warp, Space::SharedCluster, clusterAddress(signalled, signal.address)));
        }
    });
    return Flow::Next;
  };
}

/// A store reads its source as late as it may: at the wait that covers it.
Action decodeStore(Decoder &decoder, size_t rank, bool hinted, bool adds) {
  decoder.require({"bulk_group"});
  decoder.requireOperands(2 + hinted);
  return
      [adds, operands = CopyOperands(decoder, 0, Space::Shared, rank)](Warp &warp, LaneMask lanes) {
        forEachLane(lanes, [&](int32_t lane) {
          Copy copy = operands.issue(warp, lane, operands.shared.sharedOf(warp, lane));
          if (int64_t lowest = std::ranges::min(copy.start); lowest < 0)
            warp.fail(Fault::OutOfBounds, "a TMA store takes no negative coordinate, but has {}",
                      lowest);
          TmaStore store{copy.site, lane, warp.bulkGroups[lane], ++warp.tmaStoresIssued};
          copy.announceStore(warp, store.epoch, adds);
          warp.tmaWrites.push_back(store);
          store.perform = [copy, &warp, adds] { copy.store(warp.cta, adds); };
          warp.tmaReads.push_back(std::move(store));
        });
        return Flow::Next;
      };
}

/// Ends that activity of all but the latest `pending` groups of those lanes.
void awaitStores(Warp &warp, LaneMask lanes, uint64_t pending, std::vector<TmaStore> &stores,
                 Activity activity) {
  auto covered = [&](const TmaStore &store) {
    return (lanes >> store.lane & 1) && store.group + pending < warp.bulkGroups[store.lane];
  };
  for (const TmaStore &store : stores)
    if (covered(store) && store.perform)
      store.perform();
  std::erase_if(stores, covered);
  warp.timeline.retire(activity, stores.empty() ? warp.tmaStoresIssued : stores.front().epoch - 1);
}

} // namespace

Action decodeTma(Decoder &decoder) {
  if (decoder.name != "cp")
    return {};
  bool reduces = decoder.take("reduce");
  decoder.require({"async", "bulk"});
  if (reduces)
    decoder.require({"add"});
  if (decoder.take("commit_group"))
    return [](Warp &warp, LaneMask lanes) {
      forEachLane(lanes, [&](int32_t lane) { ++warp.bulkGroups[lane]; });
      return Flow::Next;
    };
  if (decoder.take("wait_group"))
    return [onlyReads = decoder.take("read"), pending = decoder.constant(0)](Warp &warp,
                                                                             LaneMask lanes) {
      awaitStores(warp, lanes, pending, warp.tmaReads, Activity::TmaStoreReads);
      if (!onlyReads)
        awaitStores(warp, lanes, pending, warp.tmaWrites, Activity::TmaStoreWrites);
      return Flow::Next;
    };

  decoder.require({"tensor"});
  decoder.ignore({"tile"});
  size_t rank = decoder.takeOneOf({"1d", "2d", "3d", "4d", "5d"}) + 1;
  bool hinted = decoder.take("L2::cache_hint");
  if (decoder.take("prefetch")) {
    decoder.require({"L2", "global"});
    return doNothing;
  }
  Space to = takeSpace(decoder);
  Space from = takeSpace(decoder);
  if (to == Space::Global && from == Space::Shared)
    return decodeStore(decoder, rank, hinted, reduces);
  if (!reduces && from == Space::Global && (to == Space::Shared || to == Space::SharedCluster))
    return decodeLoad(decoder, to, rank, hinted);
  return {};
}

} // namespace raddle::simulator
