// Moves data between TMEM and registers, and into it from shared memory.
#include "simulator/instructions/tcgen05.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

constexpr size_t maxRegisters = 128;

/// A `tcgen05.ld` or `tcgen05.st`.
struct Transfer {
  /// Lanes by bits, in the order of the modifiers.
  enum class Shape : int8_t { L32B32, L16B64, L16B128, L16B256, L16B32Twice };

  Shape shape;
  bool halves; ///< Each half of a register has a column of its own.
  TmemOperand address;
  std::vector<RegisterId> ids;
  uint32_t split = 0; ///< How far right the second of two accesses lies.

  /// The cell of register i of a thread, from the first one.
  TmemAddress cellOf(uint32_t thread, uint32_t i) const {
    uint32_t group = thread / 4;
    TmemAddress cell{thread, i};
    if (shape == Shape::L16B64)
      cell = {group + thread % 2 * 8, i * 2 + thread / 2 % 2};
    else if (shape == Shape::L16B128)
      cell = {group + i % 2 * 8, i / 2 * 4 + thread % 4};
    else if (shape == Shape::L16B256)
      cell = {group + i / 2 % 2 * 8, i / 4 * 8 + thread % 4 * 2 + i % 2};
    cell.column <<= halves;
    if (shape == Shape::L16B32Twice)
      cell = {thread % 16, cell.column + thread / 16 * split};
    return cell;
  }

  /// Checks the access, and gives the place of its first cell in the memory's contents.
  uint32_t touch(Warp &warp, LaneMask threads, TmemAccess::Kind kind, Activity activity) const {
    if (threads != allLanes)
      warp.fail(Fault::InvalidOperation, "an access to tensor memory takes a whole warp");
    TmemAddress first = address.of(warp, threads);
    uint32_t lanes = shape == Shape::L32B32 ? warpSize : bandLanes;
    uint32_t own = warp.index % warpsPerWarpgroup * warpSize;
    if (first.lane < own || first.lane + lanes > own + warpSize)
      warp.fail(Fault::OutOfBounds, "{} lanes from {}; warp {} reaches only lanes {} to {}", lanes,
                warp.reporter.describeTmem(first), warp.index, own, own + warpSize - 1);
    if (first.lane % bandLanes)
      warp.fail(Fault::Misaligned, "the lane of {} must be a multiple of {}",
                warp.reporter.describeTmem(first), bandLanes);

    bool twice = shape == Shape::L16B32Twice;
    uint32_t columns = ids.size() * (shape == Shape::L32B32 || twice ? 1 : 2) << halves;
    TmemAccess access{warp.site(), warp.timeline.issue(activity), kind};
    warp.cta.tmem.touch(warp, first, lanes, columns, access);
    // Columns that the second access shares with the first are already checked.
    if (uint32_t rest = std::min(split, columns); rest > 0)
      warp.cta.tmem.touch(warp, {first.lane, first.column + split + columns - rest}, lanes, rest,
                          access);
    return first.byte();
  }

  /// Calls `visit(byte in memory, byte in register, bytes)` for each part of a thread's register.
  template <typename Visit>
  void forEachPart(uint32_t first, int32_t thread, size_t i, Visit visit) const {
    uint32_t at = first + cellOf(thread, i).byte();
    if (!halves)
      return visit(at, 0, sizeof(uint32_t));
    visit(at, 0, sizeof(uint16_t));
    visit(at + sizeof(uint32_t), sizeof(uint16_t), sizeof(uint16_t));
  }

  Flow load(Warp &warp, LaneMask threads) const {
    uint32_t first = touch(warp, threads, TmemAccess::Kind::Load, Activity::TmemLoads);
    const TwinMemory &memory = warp.cta.tmem.contents;
    for (size_t i = 0; i < ids.size(); ++i) {
      Lanes real{}, twin{};
      Origin origin;
      for (int32_t thread = 0; thread < warpSize; ++thread)
        forEachPart(first, thread, i, [&](uint32_t at, uint32_t byte, uint32_t bytes) {
          std::memcpy(bytesOf(real[thread]) + byte, memory.at(World::Real, at), bytes);
          std::memcpy(bytesOf(twin[thread]) + byte, memory.at(World::Twin, at), bytes);
          if (!origin && real[thread] != twin[thread])
            origin = memory.junkIn(at, bytes, warp.site().statement);
        });
      warp.registers.write(ids[i], allLanes, real, twin, origin);
      warp.registers.markLoading(ids[i]);
    }
    return Flow::Next;
  }

  Flow store(Warp &warp, LaneMask threads) const {
    uint32_t first = touch(warp, threads, TmemAccess::Kind::Store, Activity::TmemStores);
    for (size_t i = 0; i < ids.size(); ++i) {
      const Value &value = warp.registers.read(ids[i]);
      Lanes real = value.real, twin = value.in(World::Twin);
      for (int32_t thread = 0; thread < warpSize; ++thread)
        forEachPart(first, thread, i, [&](uint32_t at, uint32_t byte, uint32_t bytes) {
          warp.cta.tmem.contents.store(at, bytesOf(real[thread]) + byte,
                                       bytesOf(twin[thread]) + byte, bytes, value.origin);
        });
    }
    return Flow::Next;
  }

  static std::byte *bytesOf(uint64_t &word) { return reinterpret_cast<std::byte *>(&word); }
};

/// A `tcgen05.cp`. In a pair, each CTA copies from its own shared memory.
struct Copy {
  /// Which quarters of the lanes get the same rows, in the order of the modifiers.
  enum class Multicast : int8_t { None = -1, All, Alternate, Adjacent };

  int32_t groupSize;
  Multicast multicast;
  uint32_t rowBytes;
  TmemOperand target;
  RegisterId source;

  uint32_t rowOf(uint32_t lane) const {
    return multicast == Multicast::None        ? lane
           : multicast == Multicast::All       ? lane % 32
           : multicast == Multicast::Alternate ? lane % 64
                                               : lane / 64 * 32 + lane % 32;
  }

  void issue(const Tcgen05Operation &operation) const {
    TmemAddress first = operation.address(target);
    MatrixDescriptor descriptor = operation.descriptor(source);
    for (Cta &cta : ctaGroupOf(operation.warp, groupSize)) {
      cta.tmem.touch(operation.warp, first, tmemLanes, rowBytes / sizeof(uint32_t),
                     operation.access(TmemAccess::Kind::Copy));
      ChunkReader reader = operation.readerOf(cta, World::Real);
      for (uint32_t lane = 0; lane < tmemLanes; ++lane)
        for (uint32_t byte = 0; byte < rowBytes; byte += chunkBytes) {
          uint32_t from = descriptor.kMajor(rowOf(lane), byte);
          const uint8_t *real = reader.read(from);
          cta.tmem.contents.store(TmemAddress{lane, first.column}.byte() + byte, real,
                                  cta.shared.contents.at(World::Twin, from), chunkBytes,
                                  reader.origin);
        }
    }
  }

  Flow operator()(Warp &warp, LaneMask threads) const {
    forEachLane(threads, [&](int32_t thread) { issue({warp, thread}); });
    return Flow::Next;
  }
};

} // namespace

Action decodeTcgen05Transfer(Decoder &decoder, bool store) {
  decoder.require({"sync", "aligned", "b32"});
  decoder.collective();
  int32_t shape = decoder.requireOneOf({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"});
  int32_t repeats = decoder.requireOneOf({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  bool twice = static_cast<Transfer::Shape>(shape) == Transfer::Shape::L16B32Twice;
  decoder.requireOperands(2 + twice);
  Transfer transfer{static_cast<Transfer::Shape>(shape),
                    decoder.take(store ? "unpack::16b" : "pack::16b"),
                    TmemOperand(decoder, store ? 0 : 1),
                    store ? decoder.sources(1 + twice) : decoder.destinations(0),
                    static_cast<uint16_t>(twice ? decoder.constant(store ? 1 : 2) : 0)};
  size_t count = std::array<size_t, 5>{1, 1, 2, 4, 1}[shape] << repeats;
  if (count > maxRegisters)
    return {};
  if (transfer.ids.size() != count)
    decoder.refuse(fmt::format("needs {} registers", count));
  return [=](Warp &warp, LaneMask threads) {
    return store ? transfer.store(warp, threads) : transfer.load(warp, threads);
  };
}

Action decodeTcgen05Copy(Decoder &decoder) {
  decoder.requireOperands(2);
  using enum Copy::Multicast;
  auto multicast =
      static_cast<Copy::Multicast>(decoder.takeOneOf({"warpx4", "warpx2::02_13", "warpx2::01_23"}));
  bool wide = multicast == None && decoder.take("128x256b");
  if (!wide)
    decoder.require({multicast == None ? "128x128b" : multicast == All ? "32x128b" : "64x128b"});
  return Copy{takeGroupSize(decoder), multicast, wide ? 32U : 16U, TmemOperand(decoder, 0),
              decoder.source(1)};
}

} // namespace raddle::simulator
