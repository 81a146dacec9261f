// setp and selp.
#include "simulator/instructions/decoder.h"

#include <cmath>

namespace raddle::simulator {
namespace {

/// A comparison is the set of outcomes for which it holds.
enum Outcome : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };

uint32_t takeOutcomes(Decoder &decoder) {
  // Each one's position plus 1 is its mask of outcomes.
  int32_t position = decoder.takeOneOf(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (position >= 0)
    return position + 1;
  position = decoder.requireOneOf({"lo", "ls", "hi", "hs"});
  return std::array<uint32_t, 4>{Less, Less | Equal, Greater, Greater | Equal}[position];
}

struct Comparison {
  enum class Combine : int8_t { None = -1, And, Or, Xor };

  uint32_t outcomes;
  Combine combine;
  bool flush;
  Type type;
  std::vector<RegisterId> results;
  RegisterId left, right;
  RegisterId other = ptx::noRegister;
  bool otherNegated = false;

  Outcome compare(uint64_t a, uint64_t b) const {
    if (!type.isFloat())
      return type.less(a, b) ? Less : type.less(b, a) ? Greater : Equal;
    double x = type.format.decode(a);
    double y = type.format.decode(b);
    if (flush) {
      x = type.format.flush(x);
      y = type.format.flush(y);
    }
    return x < y ? Less : x > y ? Greater : x == y ? Equal : Unordered;
  }

  bool combined(bool holds, uint64_t predicate) const {
    bool with = (predicate & 1) != otherNegated;
    return combine == Combine::And  ? holds && with
           : combine == Combine::Or ? holds || with
                                    : holds != with;
  }

  Flow operator()(Warp &warp, LaneMask lanes) const {
    const Value &a = warp.registers.read(left);
    const Value &b = warp.registers.read(right);
    const Value *c = combine == Combine::None ? nullptr : &warp.registers.read(other);
    Origin origin = a.origin | b.origin | (c ? c->origin : Origin());
    // A second result is that of the upper halves, or else the complement of the first.
    std::array<Lanes, 2> real, twin;
    for (size_t i = 0; i < results.size(); ++i) {
      int32_t shift = type.count == 2 ? i * type.bits : 0;
      bool inverted = type.count == 1 && i == 1;
      for (int32_t lane = 0; lane < warpSize; ++lane) {
        bool holds =
            bool(compare(a.real[lane] >> shift, b.real[lane] >> shift) & outcomes) != inverted;
        real[i][lane] = c ? combined(holds, c->real[lane]) : holds;
        if (!origin)
          continue;
        // Two junk values often compare alike, so force the worlds to differ if an input does.
        uint64_t junk =
            (a.real[lane] ^ a.in(World::Twin)[lane]) | (b.real[lane] ^ b.in(World::Twin)[lane]);
        holds ^= (junk >> shift & lowBits(type.bits)) != 0;
        twin[i][lane] = c ? combined(holds, c->in(World::Twin)[lane]) : holds;
      }
    }
    for (size_t i = 0; i < results.size(); ++i)
      warp.registers.write(results[i], lanes, real[i], origin ? twin[i] : real[i], origin);
    return Flow::Next;
  }
};

} // namespace

Action decodeComparison(Decoder &decoder) {
  if (decoder.name == "selp") {
    decoder.type();
    return lanewise<3>(decoder, [](uint64_t a, uint64_t b, uint64_t c) { return c & 1 ? a : b; });
  }
  if (decoder.name != "setp")
    return {};
  Comparison comparison{takeOutcomes(decoder),
                        static_cast<Comparison::Combine>(decoder.takeOneOf({"and", "or", "xor"})),
                        decoder.take("ftz"),
                        decoder.type(),
                        decoder.destinations(0),
                        decoder.source(1),
                        decoder.source(2)};
  bool combines = comparison.combine != Comparison::Combine::None;
  decoder.requireOperands(3 + combines);
  if (comparison.results.size() > 2)
    decoder.refuse("has at most two results");
  if (combines) {
    comparison.other = decoder.predicate(3);
    comparison.otherNegated = decoder.operand(3).negated;
  }
  return comparison;
}

} // namespace raddle::simulator
