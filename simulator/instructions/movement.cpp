// Moves between registers and between lanes: mov, movmatrix, shfl, vote, redux, elect.
#include "simulator/instructions/decoder.h"
#include "simulator/machine/cluster.h"

namespace raddle::simulator {
namespace {

Lanes splat(uint64_t value) {
  Lanes lanes;
  lanes.fill(value);
  return lanes;
}

Action pack(RegisterId whole, const std::vector<RegisterId> &parts, int32_t bits) {
  return [=](Warp &warp, LaneMask lanes) {
    Origin origin;
    for (RegisterId part : parts)
      origin = origin | warp.registers.read(part).origin;
    warp.registers.compute(whole, lanes, origin, [&](World world, Lanes &result) {
      result.fill(0);
      for (size_t i = 0; i < parts.size(); ++i) {
        const Lanes &part = warp.registers.read(parts[i]).in(world);
        for (int32_t lane = 0; lane < warpSize; ++lane)
          result[lane] |= (part[lane] & lowBits(bits)) << i * bits;
      }
    });
    return Flow::Next;
  };
}

Action unpack(const std::vector<RegisterId> &parts, RegisterId whole, int32_t bits) {
  return [=](Warp &warp, LaneMask lanes) {
    const Value &value = warp.registers.read(whole);
    for (size_t i = 0; i < parts.size(); ++i)
      warp.registers.compute(parts[i], lanes, value.origin, [&](World world, Lanes &result) {
        for (int32_t lane = 0; lane < warpSize; ++lane)
          result[lane] = value.in(world)[lane] >> i * bits;
      });
    return Flow::Next;
  };
}

Action decodeMove(Decoder &decoder) {
  Type type = decoder.type();
  decoder.requireOperands(2);
  std::vector<RegisterId> to = decoder.destinations(0);
  if (RegisterId id = decoder.operand(1).id; id != ptx::noRegister) {
    const std::string &name = decoder.declaration(id).name;
    if (name == "%clock" || name == "%clock64" || name == "%globaltimer")
      return [=](Warp &warp, LaneMask lanes) {
        warp.registers.write(to[0], lanes, splat(warp.cluster.time()));
        return Flow::Next;
      };
  }
  if (to.size() > 1)
    return unpack(to, decoder.source(1), type.bits / to.size());
  std::vector<RegisterId> from = decoder.sources(1);
  if (from.size() > 1)
    return pack(to[0], from, type.bits / from.size());
  return [to = to[0], from = from[0]](Warp &warp, LaneMask lanes) {
    warp.registers.move(to, from, lanes);
    return Flow::Next;
  };
}

/// Transposes an 8 x 8 matrix, of which each lane holds two neighbours in a row.
Action decodeTranspose(Decoder &decoder) {
  decoder.require({"sync", "aligned", "m8n8", "trans", "b16"});
  decoder.requireOperands(2);
  decoder.collective();
  return [to = decoder.destination(0), from = decoder.source(1)](Warp &warp, LaneMask lanes) {
    const Value &value = warp.registers.read(from);
    warp.registers.compute(to, lanes, value.origin, [&](World world, Lanes &result) {
      auto element = [&](int32_t row, int32_t column) {
        return value.in(world)[row * 4 + column / 2] >> column % 2 * 16 & 0xFFFF;
      };
      for (int32_t lane = 0; lane < warpSize; ++lane)
        result[lane] = element(lane % 4 * 2 + 1, lane / 4) << 16 | element(lane % 4 * 2, lane / 4);
    });
    return Flow::Next;
  };
}

enum class Shuffle : int8_t { Up, Down, Butterfly, Index };

/// The lane to read, or -1 where that falls outside the lane's segment.
int32_t shuffleSource(Shuffle mode, int32_t lane, int32_t b, int32_t c) {
  int32_t segment = c >> 8 & 31;
  int32_t bound = (lane & segment) | (c & 31 & ~segment);
  b &= 31;
  if (mode == Shuffle::Up)
    return lane - b >= bound ? lane - b : -1;
  int32_t source = mode == Shuffle::Down        ? lane + b
                   : mode == Shuffle::Butterfly ? lane ^ b
                                                : (lane & segment) | (b & ~segment);
  return source <= bound ? source : -1;
}

Action decodeShuffle(Decoder &decoder) {
  decoder.require({"sync", "b32"});
  int32_t mode = decoder.requireOneOf({"up", "down", "bfly", "idx"});
  decoder.requireOperands(5);
  decoder.collective(decoder.source(4));
  return [=, results = decoder.destinations(0), a = decoder.source(1), b = decoder.source(2),
          c = decoder.source(3)](Warp &warp, LaneMask lanes) {
    const Lanes &distance = warp.registers.readDefined(b, lanes, "a shuffle's lane");
    const Lanes &bounds = warp.registers.readDefined(c, lanes, "a shuffle's bounds");
    Lanes from{}, inRange{};
    forEachLane(lanes, [&](int32_t lane) {
      int32_t source =
          shuffleSource(static_cast<Shuffle>(mode), lane, distance[lane], bounds[lane]);
      inRange[lane] = source >= 0;
      from[lane] = source >= 0 ? source : lane;
    });
    const Value &value = warp.registers.read(a);
    warp.registers.compute(results[0], lanes, value.origin, [&](World world, Lanes &result) {
      for (int32_t lane = 0; lane < warpSize; ++lane)
        result[lane] = value.in(world)[from[lane]];
    });
    if (results.size() > 1)
      warp.registers.write(results[1], lanes, inRange);
    return Flow::Next;
  };
}

Action decodeVote(Decoder &decoder) {
  decoder.require({"sync"});
  decoder.type();
  int32_t mode = decoder.requireOneOf({"all", "any", "uni", "ballot"});
  decoder.requireOperands(3);
  RegisterId members = decoder.source(2);
  decoder.collective(members);
  return [=, result = decoder.destination(0), predicate = decoder.predicate(1),
          negated = decoder.operand(1).negated](Warp &warp, LaneMask lanes) {
    const Value &votes = warp.registers.read(predicate);
    const Lanes &masks = warp.registers.read(members).real;
    warp.registers.compute(result, lanes, votes.origin, [&](World world, Lanes &outcome) {
      LaneMask ayes = 0;
      forEachLane(lanes, [&](int32_t lane) {
        ayes |= LaneMask((votes.in(world)[lane] & 1) != negated) << lane;
      });
      for (int32_t lane = 0; lane < warpSize; ++lane) {
        LaneMask ballot = ayes & masks[lane];
        bool all = ballot == (lanes & masks[lane]);
        outcome[lane] = std::array<uint64_t, 4>{all, ballot != 0, all || !ballot, ballot}[mode];
      }
    });
    return Flow::Next;
  };
}

Action decodeReduction(Decoder &decoder) {
  decoder.require({"sync"});
  int32_t mode = decoder.requireOneOf({"add", "min", "max", "and", "or", "xor"});
  Type type = decoder.type();
  if (type.isFloat() || type.bits != 32)
    decoder.refuseUnknown();
  decoder.requireOperands(3);
  RegisterId members = decoder.source(2);
  decoder.collective(members);
  auto combine = [=](uint64_t a, uint64_t b) {
    bool less = type.less(a, b);
    return std::array{a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b}[mode];
  };
  return [=, to = decoder.destination(0), from = decoder.source(1)](Warp &warp, LaneMask lanes) {
    const Value &value = warp.registers.read(from);
    const Lanes &masks = warp.registers.read(members).real;
    warp.registers.compute(to, lanes, value.origin, [&](World world, Lanes &result) {
      const Lanes &terms = value.in(world);
      result.fill(0);
      for (LaneMask rest = lanes; rest;) {
        int32_t first = std::countr_zero(rest);
        LaneMask group = rest & masks[first];
        uint64_t total = terms[first];
        forEachLane(group & (group - 1),
                    [&](int32_t lane) { total = combine(total, terms[lane]); });
        forEachLane(group, [&](int32_t lane) { result[lane] = total; });
        rest &= ~group;
      }
    });
    return Flow::Next;
  };
}

Action decodeElect(Decoder &decoder) {
  decoder.require({"sync"});
  decoder.requireOperands(2);
  decoder.collective(decoder.source(1));
  std::vector<RegisterId> results = decoder.destinations(0);
  if (results.size() != 2)
    decoder.refuse("needs a result of the form lane|predicate");
  return [=](Warp &warp, LaneMask lanes) {
    int32_t leader = std::countr_zero(lanes);
    Lanes elected{};
    elected[leader] = 1;
    warp.registers.write(results[0], lanes, splat(leader));
    warp.registers.write(results[1], lanes, elected);
    return Flow::Next;
  };
}

} // namespace

Action decodeMovement(Decoder &decoder) {
  if (decoder.name == "mov")
    return decodeMove(decoder);
  if (decoder.name == "movmatrix")
    return decodeTranspose(decoder);
  if (decoder.name == "shfl")
    return decodeShuffle(decoder);
  if (decoder.name == "vote")
    return decodeVote(decoder);
  if (decoder.name == "redux")
    return decodeReduction(decoder);
  if (decoder.name == "elect")
    return decodeElect(decoder);
  if (decoder.name != "activemask")
    return {};
  decoder.require({"b32"});
  return [result = decoder.destination(0)](Warp &warp, LaneMask lanes) {
    warp.registers.write(result, lanes, splat(lanes));
    return Flow::Next;
  };
}

} // namespace raddle::simulator
