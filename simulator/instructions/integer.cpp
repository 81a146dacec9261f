// Integer, logic and bit instructions. A result is cut to its register's width as it is written.
#include "simulator/instructions/decoder.h"

#include <algorithm>

namespace raddle::simulator {
namespace {

using Word = uint64_t;

Word multiplyHigh(Type type, Word a, Word b) {
  auto widen = [&](Word value) {
    return type.isSigned() ? static_cast<__uint128_t>(static_cast<int64_t>(type.extend(value)))
                           : static_cast<__uint128_t>(type.extend(value));
  };
  return widen(a) * widen(b) >> type.bits;
}

/// The hardware gives no particular value for a division by zero, and doesn't trap.
Word divide(Type type, Word a, Word b) {
  a = type.extend(a);
  b = type.extend(b);
  if (b == 0)
    return ~Word(0);
  if (!type.isSigned())
    return a / b;
  return b == ~Word(0) ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
}

Word extractField(Type type, Word a, Word position, Word length) {
  position &= 0xFF;
  length &= 0xFF;
  Word top = type.bits - 1;
  bool negative = type.isSigned() && length && (a >> std::min(position + length - 1, top) & 1);
  Word present = position > top ? 0 : lowBits(std::min(length, top + 1 - position));
  return (present ? a >> position & present : 0) | (negative ? ~present : 0);
}

Word insertField(Word field, Word base, Word position, Word length) {
  position &= 0xFF;
  if (position >= 64)
    return base;
  Word mask = lowBits(length & 0xFF) << position;
  return (base & ~mask) | (field << position & mask);
}

/// The place of the highest bit that differs from the sign, or all ones if there is none.
Word findBit(Type type, Word a, bool fromTop) {
  a = type.extend(type.less(a, 0) ? ~a : a);
  if (a == 0)
    return ~Word(0);
  return fromTop ? type.bits - std::bit_width(a) : std::bit_width(a) - 1;
}

Word permuteBytes(Word a, Word b, Word selectors) {
  Word bytes = b << 32 | static_cast<uint32_t>(a);
  Word result = 0;
  for (int32_t i = 0; i < 4; ++i, selectors >>= 4) {
    Word byte = bytes >> (selectors & 7) * 8 & 0xFF;
    result |= (selectors & 8 ? (byte >> 7) * 0xFF : byte) << i * 8;
  }
  return result;
}

Word applyTruthTable(Word a, Word b, Word c, Word table) {
  Word result = 0;
  for (int32_t row = 0; row < 8; ++row)
    if (table >> row & 1)
      result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  return result;
}

/// `add`, `min` and `max`, which also come for pairs of 16 bits.
template <typename Function>
Action packable(Decoder &decoder, Type type, Function function) {
  if (type.count == 1)
    return lanewise<2>(decoder, [=](Word a, Word b) { return function(type, a, b); });
  type.count = 1;
  return lanewise<2>(decoder, [=](Word a, Word b) {
    return function(type, a >> 16, b >> 16) << 16 | (function(type, a, b) & 0xFFFF);
  });
}

Action decodeProduct(Decoder &decoder, Type type) {
  int32_t part = decoder.requireOneOf({"lo", "wide", "hi"});
  auto product = [=](Word a, Word b) {
    return part == 2 ? multiplyHigh(type, a, b) : type.extend(a) * type.extend(b);
  };
  if (decoder.name == "mul")
    return lanewise<2>(decoder, product);
  return lanewise<3>(decoder, [=](Word a, Word b, Word c) { return product(a, b) + c; });
}

Action decodeArithmetic(Decoder &decoder, Type type) {
  std::string_view name = decoder.name;
  if (name == "mul" || name == "mad")
    return decodeProduct(decoder, type);
  if (name == "sub")
    return lanewise<2>(decoder, std::minus<>());
  if (name == "neg")
    return lanewise<1>(decoder, std::negate<>());
  if (name == "abs")
    return lanewise<1>(decoder, [=](Word a) { return type.less(a, 0) ? -a : a; });
  if (name == "div")
    return lanewise<2>(decoder, [=](Word a, Word b) { return divide(type, a, b); });
  if (name == "rem")
    return lanewise<2>(decoder, [=](Word a, Word b) { return a - divide(type, a, b) * b; });
  return {};
}

Action decodeShift(Decoder &decoder, Type type) {
  std::string_view name = decoder.name;
  if (name == "shl")
    return lanewise<2>(decoder, [](Word a, uint32_t by) { return by < 64 ? a << by : 0; });
  if (name == "shr" && type.isSigned())
    return lanewise<2>(decoder, [=](Word a, uint32_t by) {
      return static_cast<int64_t>(type.extend(a)) >> std::min(by, 63U);
    });
  if (name == "shr")
    return lanewise<2>(decoder,
                       [=](Word a, uint32_t by) { return by < 64 ? type.extend(a) >> by : 0; });
  bool left = decoder.takeOneOf({"r", "l"}) == 1;
  bool clamp = decoder.takeOneOf({"wrap", "clamp"}) == 1;
  return lanewise<3>(decoder, [=](uint32_t low, Word high, uint32_t by) {
    by = clamp ? std::min(by, 32U) : by % 32;
    Word both = high << 32 | low;
    return left ? both << by >> 32 : both >> by;
  });
}

Action decodeBits(Decoder &decoder, Type type) {
  std::string_view name = decoder.name;
  if (name == "and")
    return lanewise<2>(decoder, std::bit_and<>());
  if (name == "or")
    return lanewise<2>(decoder, std::bit_or<>());
  if (name == "xor")
    return lanewise<2>(decoder, std::bit_xor<>());
  if (name == "not")
    return lanewise<1>(decoder, std::bit_not<>());
  if (name == "lop3")
    return lanewise<4>(decoder, applyTruthTable);
  if (name == "prmt")
    return lanewise<3>(decoder, permuteBytes);
  if (name == "bfi")
    return lanewise<4>(decoder, insertField);
  if (name == "bfe")
    return lanewise<3>(decoder,
                       [=](Word a, Word b, Word c) { return extractField(type, a, b, c); });
  if (name == "popc")
    return lanewise<1>(decoder, [=](Word a) { return std::popcount(type.extend(a)); });
  if (name == "clz")
    return lanewise<1>(decoder, [=](Word a) { return type.bits - std::bit_width(type.extend(a)); });
  if (name == "bfind") {
    bool fromTop = decoder.take("shiftamt");
    return lanewise<1>(decoder, [=](Word a) { return findBit(type, a, fromTop); });
  }
  if (name == "brev")
    return lanewise<1>(decoder,
                       [=](Word a) { return __builtin_bitreverse64(a) >> (64 - type.bits); });
  return {};
}

} // namespace

Action decodeInteger(Decoder &decoder) {
  std::string_view name = decoder.name;
  Type type = decoder.type();
  if (type.isFloat())
    return {};
  if (name == "add")
    return packable(decoder, type, [](Type, Word a, Word b) { return a + b; });
  if (name == "min" || name == "max") {
    bool larger = name == "max";
    bool relu = decoder.take("relu");
    return packable(decoder, type, [=](Type element, Word a, Word b) {
      Word chosen = element.less(a, b) == larger ? b : a;
      return relu && element.less(chosen, 0) ? 0 : chosen;
    });
  }
  if (type.count != 1)
    return {};
  if (name == "shl" || name == "shr" || name == "shf")
    return decodeShift(decoder, type);
  Action action = decodeArithmetic(decoder, type);
  return action ? action : decodeBits(decoder, type);
}

} // namespace raddle::simulator
