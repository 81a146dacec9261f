// Ordinary loads and stores, and conversions between address spaces.
#include "simulator/instructions/ordering.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

constexpr size_t maxVector = 8;
constexpr uint32_t maxBytes = 32; ///< Only for global memory, and only on Blackwell.
constexpr uint32_t maxNarrowBytes = 16;

/// One lane's bytes in both worlds. The slack lets elements be copied as whole words.
struct Payload {
  std::array<uint8_t, maxBytes + sizeof(uint64_t)> real{}, twin{};
};

uint64_t wordAt(const uint8_t *bytes) {
  uint64_t word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

struct Transfer {
  GlobalAccess::Kind kind;
  Ordering ordering;
  Type type;
  Address address;
  std::vector<RegisterId> ids;

  uint32_t bytes() const { return type.bytes() * ids.size(); }

  Flow load(Warp &warp, LaneMask lanes) const {
    std::array<Lanes, maxVector> real, twin;
    Origin origin;
    OrderedAccess global(warp, lanes, kind, ordering);
    address.forEach(warp, lanes, [&](int32_t lane, const Place &place) {
      Payload data;
      if (place.space == Space::Global || place.space == Space::Parameter) {
        std::memcpy(data.real.data(),
                    place.space == Space::Global
                        ? global.reach(lane, place.address, bytes(), type.bytes())
                        : readableBytes(warp, place, bytes(), bytes()),
                    bytes());
        data.twin = data.real;
      } else {
        auto [memory, at] = reachTwinMemory(warp, place, bytes(), Access::Kind::Load, lane, lanes);
        std::memcpy(data.real.data(), memory.at(World::Real, at), bytes());
        std::memcpy(data.twin.data(), memory.at(World::Twin, at), bytes());
        origin = origin | memory.junkIn(at, bytes(), warp.site().statement);
      }
      for (size_t i = 0; i < ids.size(); ++i) {
        real[i][lane] = type.extend(wordAt(&data.real[i * type.bytes()]));
        twin[i][lane] = type.extend(wordAt(&data.twin[i * type.bytes()]));
      }
    });
    if (global.finish() == Flow::Blocked)
      return Flow::Blocked;
    for (size_t i = 0; i < ids.size(); ++i)
      warp.registers.write(ids[i], lanes, real[i], twin[i], origin);
    return Flow::Next;
  }

  Flow store(Warp &warp, LaneMask lanes) const {
    std::array<const Value *, maxVector> values{};
    for (size_t i = 0; i < ids.size(); ++i)
      values[i] = &warp.registers.read(ids[i]);
    OrderedAccess global(warp, lanes, kind, ordering);
    address.forEach(warp, lanes, [&](int32_t lane, const Place &place) {
      Payload data;
      Origin origin;
      for (size_t i = 0; i < ids.size(); ++i) {
        uint64_t real = type.extend(values[i]->real[lane]);
        uint64_t twin = type.extend(values[i]->in(World::Twin)[lane]);
        std::memcpy(&data.real[i * type.bytes()], &real, sizeof real);
        std::memcpy(&data.twin[i * type.bytes()], &twin, sizeof twin);
        if (real != twin)
          origin = values[i]->origin;
      }
      if (place.space == Space::Global) {
        if (origin)
          warp.failUninitialized("a store to global memory", origin);
        std::memcpy(global.reach(lane, place.address, bytes(), type.bytes()), data.real.data(),
                    bytes());
      } else {
        auto [memory, at] = reachTwinMemory(warp, place, bytes(), Access::Kind::Store, lane, lanes);
        memory.store(at, data.real.data(), data.twin.data(), bytes(), origin);
      }
    });
    return global.finish();
  }
};

void ignoreCacheHints(Decoder &decoder) {
  decoder.ignore({"ca", "cg", "cs", "lu", "cv", "wb", "wt", "L1::evict_normal", "L1::evict_first",
                  "L1::evict_last", "L1::no_allocate", "L2::64B", "L2::128B", "L2::256B"});
}

Action decodeTransfer(Decoder &decoder, bool store) {
  using enum GlobalAccess::Kind;
  ignoreCacheHints(decoder);
  GlobalAccess::Kind kind = store ? Store : decoder.take("nc") ? NonCoherentLoad : Load;
  Ordering ordering =
      kind == NonCoherentLoad || decoder.take("weak") ? Ordering() : takeOrdering(decoder);
  decoder.requireOperands(2 + decoder.take("L2::cache_hint"));
  size_t count = size_t(1) << (decoder.takeOneOf({"v2", "v4", "v8"}) + 1);
  Space space = takeSpace(decoder);
  Transfer transfer{kind, ordering, decoder.type(), Address(decoder, store ? 0 : 1, space),
                    store ? decoder.sources(1) : decoder.destinations(0)};
  uint32_t most = space == Space::Global ? maxBytes : maxNarrowBytes;
  if (transfer.ids.size() != count || transfer.bytes() == 0 || transfer.bytes() > most)
    decoder.refuse(fmt::format("needs {} registers, of 1 to {} bytes in all", count, most));
  if (transfer.bytes() > maxNarrowBytes)
    decoder.requireArchitecture(ptx::Architecture::Blackwell);
  decoder.instruction.polls =
      !store && ordering.scope != Scope::None && transfer.address.mayBeGlobal();
  return [=](Warp &warp, LaneMask lanes) {
    return store ? transfer.store(warp, lanes) : transfer.load(warp, lanes);
  };
}

} // namespace

Action decodeMemory(Decoder &decoder) {
  std::string_view name = decoder.name;
  if (name == "ld" || name == "st")
    return decodeTransfer(decoder, name == "st");
  if (name == "cvta") {
    decoder.require({"u64"});
    uint64_t window = windowOf(takeSpace(decoder));
    uint64_t change = decoder.take("to") ? -window : window;
    return lanewise<1>(decoder, [=](uint64_t address) { return address + change; });
  }
  if (name == "mapa") {
    takeSpace(decoder);
    decoder.type();
    return lanewise<2>(decoder, [](uint64_t address, uint64_t rank) {
      return (address & ~lowBits(32)) | clusterAddress(rank, address);
    });
  }
  // No cache is modelled, so all policies are alike.
  if (name == "createpolicy") {
    decoder.require({"fractional", "b64"});
    decoder.takeOneOf({"L2::evict_first", "L2::evict_normal", "L2::evict_last"});
    return lanewise<0>(decoder, [] { return uint64_t{0}; });
  }
  if (name == "prefetch") {
    takeSpace(decoder);
    decoder.ignore({"tensormap", "L1", "L2", "L2::evict_last", "L2::evict_normal"});
    return doNothing;
  }
  return {};
}

} // namespace raddle::simulator
