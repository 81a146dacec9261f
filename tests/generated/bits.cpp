// The forms that work on bits: operators, u32, bitcasts and random numbers.
#include "tests/generated/writer.h"

namespace raddle::test {
namespace {

/// Of any and, or or exclusive or of such integers.
Bounds ofAnyBits(Bounds integers) {
  return {std::exp2(std::ceil(std::log2(integers.magnitude + 1)))};
}

} // namespace

Term Writer::bitwise(const Want &want) {
  Want operands{choose.oneOf({RADDLE_I32, RADDLE_I32, RADDLE_I64, RADDLE_U8, RADDLE_I4}),
                want.shape};
  Term left = tame(term(operands), 0x1p32);
  auto other = [&] { return tame(broadcastable(operands), 0x1p32); };
  auto joined = [&](Bounds bounds, std::string_view pattern, const std::string &right) {
    return let(RADDLE_I64, want.shape, bounds,
               fmt::format(fmt::runtime(pattern), left.text, right));
  };
  switch (choose.weighted({25, 25, 15, 15, 10, 10})) {
  case 0: {
    int64_t mask = choose.oneOf<int64_t>({0xF, 0x1, 0x6, 0xFF, 0xF0F0, 0xFFFFFFFF});
    const char *pattern = choose.oneOf({"{} & {}", "{} | {}", "{} ^ {}", "~{} & {}"});
    return joined(ofAnyBits(left.bounds | Bounds{static_cast<double>(mask)}), pattern,
                  fmt::format("0x{:X}", mask));
  }
  case 1: {
    Term right = other();
    return joined(ofAnyBits(left.bounds | right.bounds),
                  choose.oneOf({"{} & {}", "{} | {}", "{} ^ {}", "{} & ~{}"}), right.text);
  }
  case 2:
    return joined(left.bounds, "{} >> {}", choose.oneOf({"1", "2", "31", "32", "63", "64"}));
  case 3:
    return joined(times(8, left.bounds), "{} << {}",
                  choose.chance(50) ? fmt::format("({} & 3)", other().text) : "3");
  case 4:
    return joined(left.bounds, "{} >> {}", other().text);
  default: // Counts fall on both sides of 0, of 32 and of 64.
    return joined({61}, "({} << {} * 22) % 61", other().text);
  }
}

/// Steps of a hash, which wrap at 32 bits.
Term Writer::hashed(const Want &want) {
  Term seed = term({choose.oneOf({RADDLE_I32, RADDLE_I64, RADDLE_U32, RADDLE_F32}), want.shape});
  std::string state = draft.fresh("v");
  draft.line(fmt::format("var {} = u32({})", state, seed.text));
  choose.repeat("step", 1, 4, [&] {
    const char *pattern = choose.oneOf(
        {"{0} *= 0x85EBCA6B", "{0} ^= {0} >> 16", "{0} -= 2", "{0} = {0} << 13 | {0} >> 19",
         "{0} = ~{0}", "{0} <<= 30", "{0} |= 0x80000000", "{0} &= {0} - 1", "{0} /= 3",
         "{0} >>= {0} & 7", "{0} = min({0}, -{0})", "{0} += u32({0} > 0x7FFFFFFF)"});
    draft.line(fmt::format(fmt::runtime(pattern), state));
  });
  size_t form = choose.weighted({50, 25, 25});
  return let(RADDLE_U32, want.shape, {std::array{13.0, 16.0, 0x1p32}[form]},
             state + std::array{" % 13", " >> 28", ""}[form]);
}

/// A term whose bits are fixed. The sign of a float's zero is not.
Term Writer::withFixedBits(const Want &want) {
  Term source = term(want);
  if (!factsOf(want.type).isFloat)
    return source;
  source = let(want.type, want.shape, source.bounds, source.text);
  return let(want.type, want.shape, source.bounds | Bounds{1},
             fmt::format("where({0} == 0, {1}(1), {0})", source.text, want.type));
}

/// A bitcast to a type of which any bits are a number, from one back, or of bits that make a float.
Term Writer::reinterpreted(const Want &want) {
  size_t form = choose.weighted({65, 25, 10});
  if (form == 2)
    return let(RADDLE_F32, want.shape, {8},
               fmt::format("bitcast<f32>(i32(({} & 3) + 127 << 23))",
                           term({RADDLE_I32, want.shape}).text));
  bool returns = form == 1;
  Type raw = choose.oneOf({RADDLE_I32, RADDLE_U32, RADDLE_U8, RADDLE_I8, RADDLE_U4, RADDLE_U4,
                           RADDLE_I4, RADDLE_E2M1, RADDLE_I64});
  // The shape that has as many bits in `other` as the wanted one has in `own`.
  auto resized = [&](Type own, Type other) -> std::optional<Shape> {
    Shape shape = want.shape;
    int64_t from = raddle_type_bits(own), to = raddle_type_bits(other);
    if (from == to)
      return shape;
    if (shape.empty() || shape.back() * from % to != 0 ||
        elementsOf(shape) * from / to > largestTile)
      return std::nullopt;
    shape.back() = shape.back() * from / to;
    return shape;
  };
  std::vector<Type> sources;
  for (Type type : {RADDLE_I32, RADDLE_U32, RADDLE_I64, RADDLE_I8, RADDLE_U8, RADDLE_I4, RADDLE_U4,
                    RADDLE_F32, RADDLE_BF16, RADDLE_F16, RADDLE_E4M3, RADDLE_E5M2, RADDLE_E2M1})
    if (returns ? resized(type, raw) : resized(raw, type))
      sources.push_back(type);
  Type type = choose.oneOf(sources);
  Term source = withFixedBits({type, returns ? want.shape : *resized(raw, type), Leaning::Load});
  // The result of arithmetic may be split only by way of its halves.
  std::string bits = fmt::format("bitcast<{}>({})", raw,
                                 type == RADDLE_I64 && raw != RADDLE_I64
                                     ? fmt::format("bitcast<u32>({})", source.text)
                                     : source.text);
  if (returns)
    return let(type, want.shape, source.bounds, fmt::format("bitcast<{}>({})", type, bits));
  if (raddle_type_bits(raw) >= 32 && (raw == RADDLE_I64 || choose.chance(70)))
    return let(RADDLE_I64, want.shape, {61}, fmt::format("i64({}) % 61", bits));
  return let(raw, want.shape, {factsOf(raw).largest, factsOf(raw).finest}, bits);
}

Term Writer::drawn(const Want &want) {
  std::string seed = choose.chance(50) ? draft.scalarArgument(RADDLE_I64, 123456789012)
                                       : broadcastable({RADDLE_I64, want.shape}).text;
  Term counters = choose.chance(70) ? indices(want) : term({RADDLE_I64, want.shape});
  std::string numbers = fmt::format("random({}, {})", seed, counters.text);
  switch (choose.weighted({40, 40, 20})) {
  case 0:
    return let(RADDLE_F32, want.shape, {8}, fmt::format("floor({} * 8)", numbers));
  case 1: {
    Term kept = term({RADDLE_F32, want.shape, want.leaning});
    return let(RADDLE_F32, want.shape, kept.bounds,
               fmt::format("where({} < 0.75, {}, 0)", numbers, kept.text));
  }
  default:
    return let(RADDLE_F32, want.shape, {1, 0x1p-24}, numbers);
  }
}

} // namespace raddle::test
