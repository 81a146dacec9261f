// Turns small integers and e2m1 into floats without the conversion unit, which is eight times
// slower than arithmetic. A code is put in the low bits of a float whose last bit is worth 1, and
// that float's own value is then subtracted. Floats of 16 bits go two at a time.
//
//     bf16(u4 × 2)     →     ((word >> 4p) & 0x000F000F | 0x43004300) − (128, 128)
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
namespace {

constexpr int64_t bothHalves = 0x00010001, lowHalfBytes = 0xF * bothHalves;

bool isHalf(Type element) { return element.isBF16() || element.isF16(); }

/// The float from which on the last bit is worth 1.
int64_t baseOf(Type real) { return int64_t{1} << (cast<FloatType>(real).getFPMantissaWidth() - 1); }

int64_t bitsOf(Type real, double number) {
  return FloatAttr::get(real, number).getValue().bitcastToAPInt().getSExtValue();
}

Value twice(Emitter &emit, Type half, double number) {
  return emit.i32((bitsOf(half, number) & 0xFFFF) * bothHalves);
}

template <typename Op>
Value twoAtATime(Emitter &emit, Type half, Value lhs, Value rhs) {
  Type pair = VectorType::get(2, half);
  return emit.bitcast(emit.make<Op>(emit.bitcast(lhs, pair), emit.bitcast(rhs, pair)),
                      emit.getI32Type());
}

Int wrappingProduct(Int word, int64_t factor) {
  return word.emitter->wrap(word.emitter->make<LLVM::MulOp>(word, word.like(factor)));
}

/// A word with two codes at the bottom of its halves, and anything above their four bits.
Int joinHalfBytes(Emitter &emit, Value low, Value high) {
  auto [word, first] = halfByteOriginOf(low);
  auto [other, second] = halfByteOriginOf(high);
  if (word && word == other && second == first + 4)
    return emit.wrap(word) >> 4 * first;
  if (word && word == other && second == first + 1 && first % 2 == 0) {
    Int byte = emit.wrap(word) >> 4 * first;
    return wrappingProduct(word.getDefiningOp<LLVM::ZExtOp>() &&
                                   word.getDefiningOp()->getOperand(0).getType().isInteger(8)
                               ? byte
                               : byte & 0xFF,
                           0x1001);
  }
  auto widened = [&](Value code) { return emit.make<LLVM::ZExtOp>(emit.getI32Type(), code); };
  return emit.wrap(emit.permuteBytes(widened(low), widened(high), emit.i32(0x5410)));
}

/// (word & mask) ^ flips, which LLVM and ptxas would leave as two instructions.
Value maskAndFlip(Emitter &emit, Value word, int64_t mask, Value flips) {
  return emit.ptx("lop3.b32 $0, $1, $2, $3, 0x6a;", emit.getI32Type(),
                  {word, emit.i32(mask), flips}, Effects::None)[0];
}

/// Pairs of 16-bit floats that are all too large by one whole number.
struct Biased {
  SmallVector<Value> words;
  int64_t bias = 0;
};

/// Nothing unless `value` casts an even number of small enough integers to 16-bit floats.
std::optional<Biased> biasedPairs(Lowering &lowering, Value value) {
  auto op = value.getDefiningOp<tile::CastOp>();
  Type half = getElementTypeOrSelf(value);
  if (!op || !isHalf(half) || !getElementTypeOrSelf(op.getSource()).isInteger())
    return std::nullopt;
  Emitter &emit = lowering.emit;
  Type from = getElementTypeOrSelf(op.getSource());
  auto [least, greatest] = *wholeBounds(op.getSource(), lowering.ranges);
  Registers codes = lowering.get(op.getSource());
  int64_t base = baseOf(half), offset = tile::isPacked(from)
                                            ? -tile::integerLimits(from).first
                                            : -std::clamp<int64_t>(least, -base, 0);
  if (codes.size() % 2 != 0 ||
      !(tile::isPacked(from) || (from.isInteger(64) && least > -base && greatest < base - offset)))
    return std::nullopt;
  Biased biased{.bias = base + offset};
  for (size_t index = 0; index < codes.size(); index += 2) {
    Value low = codes[index], high = codes[index + 1];
    if (tile::isPacked(from)) {
      biased.words.push_back(maskAndFlip(emit, joinHalfBytes(emit, low, high), lowHalfBytes,
                                         twice(emit, half, static_cast<double>(biased.bias))));
      continue;
    }
    auto code = [&](Value integer) {
      return emit.wrap(integer).i32() + bitsOf(half, static_cast<double>(biased.bias));
    };
    biased.words.push_back(emit.permuteBytes(code(low), code(high), emit.i32(0x5410)));
  }
  return biased;
}

/// With its bits at the bottom of the exponent, subnormals line up and only the bias differs.
Value widenE2m1Pair(Emitter &emit, Value low, Value high, Type half) {
  int fraction = static_cast<int>(cast<FloatType>(half).getFPMantissaWidth()) - 1;
  Int codes = joinHalfBytes(emit, low, high) & lowHalfBytes;
  // In bf16 the magnitude and the sign lie so far apart that one product can move both.
  Int magnitudes = wrappingProduct(codes, (1 << (fraction - 1)) + (half.isBF16() ? 1 << 12 : 0));
  int64_t magnitudeBits = (7 << (fraction - 1)) * bothHalves,
          signs = static_cast<int32_t>(0x8000 * bothHalves);
  Value bits = half.isBF16() ? (magnitudes & (magnitudeBits | signs)).value
                             : maskAndFlip(emit, magnitudes, magnitudeBits,
                                           wrappingProduct(codes, 1 << 12) & signs);
  int leastExponent = APFloat::semanticsMinExponent(cast<FloatType>(half).getFloatSemantics());
  return twoAtATime<LLVM::FMulOp>(emit, half, bits,
                                  twice(emit, half, std::ldexp(1, -leastExponent)));
}

/// Nothing unless the integers are few enough to be codes, which indices aren't.
std::optional<Registers> smallIntegersToF32(Lowering &lowering, tile::CastOp op) {
  constexpr int64_t reach = 256;
  Emitter &emit = lowering.emit;
  Type from = getElementTypeOrSelf(op.getSource()), f32 = emit.getF32Type();
  if (!getElementTypeOrSelf(op).isF32() || !from.isInteger() || from.isInteger(1) ||
      from.isInteger(8))
    return std::nullopt;
  if (auto [least, greatest] = *wholeBounds(op.getSource(), lowering.ranges);
      least < -reach || greatest > reach)
    return std::nullopt;
  auto bias = static_cast<float>(baseOf(f32) + reach);
  return llvm::map_to_vector<4>(
      castElements(emit, lowering.get(op.getSource()), from, emit.getI64Type(), emit.getI32Type()),
      [&](Value integer) -> Value {
        return emit.make<LLVM::FSubOp>(emit.bitcast(emit.wrap(integer) + bitsOf(f32, bias), f32),
                                       emit.f32(bias));
      });
}

} // namespace

/// Each byte becomes the low bits of the f16 2¹⁰, or else of the f32 2²³. A bf16 has no room for a
/// byte, and is the upper half of that f32's difference, which is exact.
Registers bytesToFloats(Emitter &emit, ArrayRef<Value> bytes, bool isSigned, Type to) {
  constexpr int64_t magic = 0x4B000000, signs = static_cast<int32_t>(0x80808080);
  Registers results;
  for (Value word : emit.pack(bytes)) {
    Value biased = emit.wrap(word) ^ (isSigned ? signs : 0);
    if (to.isF16()) {
      auto base = static_cast<double>(baseOf(to));
      Value bias = twice(emit, to, base + (isSigned ? 128 : 0));
      // Bytes 0 and 1, and then 2 and 3, each under the upper byte of the base.
      for (int64_t selector : {0x5150, 0x5352}) {
        Value pair = emit.permuteBytes(biased, twice(emit, to, base), emit.i32(selector));
        results.append(emit.unpack(twoAtATime<LLVM::FSubOp>(emit, to, pair, bias), to));
      }
      continue;
    }
    SmallVector<Value> floats;
    for (int64_t byte : llvm::seq(4)) {
      Value bits = emit.permuteBytes(biased, emit.i32(magic), emit.i32(0x7650 + byte));
      floats.push_back(emit.make<LLVM::FSubOp>(emit.bitcast(bits, emit.getF32Type()),
                                               emit.f32(0x1p23F + (isSigned ? 128 : 0))));
    }
    for (size_t first = 0; first < floats.size(); first += 2) {
      if (!to.isBF16()) {
        results.append(
            {convertFloat(emit, floats[first], to), convertFloat(emit, floats[first + 1], to)});
        continue;
      }
      auto bitsOf = [&](Value real) { return emit.bitcast(real, emit.getI32Type()); };
      results.append(emit.unpack(
          emit.permuteBytes(bitsOf(floats[first]), bitsOf(floats[first + 1]), emit.i32(0x7632)),
          to));
    }
  }
  return results;
}

std::optional<Registers> decode(Lowering &lowering, tile::CastOp op) {
  Emitter &emit = lowering.emit;
  Type to = getElementTypeOrSelf(op);
  SmallVector<Value> words;
  Registers codes = lowering.get(op.getSource());
  if (std::optional<Biased> biased = biasedPairs(lowering, op)) {
    for (Value word : biased->words)
      words.push_back(twoAtATime<LLVM::FSubOp>(emit, to, word,
                                               twice(emit, to, static_cast<double>(biased->bias))));
  } else if (isHalf(to) && isa<Float4E2M1FNType>(getElementTypeOrSelf(op.getSource())) &&
             codes.size() % 2 == 0) {
    for (size_t index = 0; index < codes.size(); index += 2)
      words.push_back(widenE2m1Pair(emit, codes[index], codes[index + 1], to));
  } else {
    return codes.size() > 1 ? smallIntegersToF32(lowering, op) : std::nullopt;
  }
  return Registers(emit.unpack(words, to));
}

bool subtractZeroPoints(Lowering &lowering, Operation *op) {
  if (!isa<arith::SubFOp>(op))
    return false;
  auto zeros = wholeBounds(op->getOperand(1), lowering.ranges);
  std::optional<Biased> codes = zeros ? biasedPairs(lowering, op->getOperand(0)) : std::nullopt;
  Type half = getElementTypeOrSelf(op->getResult(0));
  if (!zeros || !codes || zeros->second + codes->bias > 2 * baseOf(half))
    return false;
  Emitter &emit = lowering.emit;
  Registers points = lowering.get(op->getOperand(1));
  DenseMap<std::pair<Value, Value>, Value> known;
  for (auto [index, word] : llvm::enumerate(codes->words)) {
    Value &point = known[{points[2 * index], points[2 * index + 1]}];
    if (!point)
      point = twoAtATime<LLVM::FAddOp>(emit, half,
                                       emit.pack(ArrayRef(points).slice(2 * index, 2)).front(),
                                       twice(emit, half, static_cast<double>(codes->bias)));
    word = twoAtATime<LLVM::FSubOp>(emit, half, word, point);
  }
  lowering.set(op->getResult(0), Registers(emit.unpack(codes->words, half)));
  return true;
}

} // namespace raddle::lowering
