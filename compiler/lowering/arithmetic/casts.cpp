// Casts between element types. An 8- or 4-bit element is its code, in an i8.
#include "compiler/lowering/core/op_lowerings.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::lowering {
namespace {

constexpr int f32FractionBits = 23;

Int codeOf(Emitter &emit, Value byte) {
  return emit.wrap(emit.make<LLVM::ZExtOp>(emit.getI32Type(), byte));
}

/// The code is the exponent of an f32, except at both ends.
Value widenScale(Emitter &emit, Value byte) {
  Int code = codeOf(emit, byte);
  Int bits = code * (1 << f32FractionBits);
  Value isEnd = ((code + 1) & 0xFE) == 0;
  return emit.bitcast(emit.select(isEnd, bits + (1 << (f32FractionBits - 1)), bits),
                      emit.getF32Type());
}

Value narrowScale(Emitter &emit, Value x) {
  using enum LLVM::FCmpPredicate;
  Int bits =
      emit.wrap(emit.bitcast(emit.make<LLVM::MinNumOp>(x, emit.f32(0x1p127F)), emit.getI32Type()));
  Value code = emit.select(emit.compare(ogt, x, 0x1p-127F),
                           (bits + ((1 << f32FractionBits) - 1)) >> f32FractionBits, emit.i32(0));
  return emit.resize(emit.select(emit.compare(uno, x, 0), emit.i32(0xFF), code), emit.getI8Type());
}

/// With its bits at the bottom of an f16's exponent, subnormals line up and only the bias differs.
Value widenE2m1(Emitter &emit, Value byte) {
  Int code = codeOf(emit, byte);
  Value half =
      emit.bitcast(emit.resize((code & 7) * (1 << 9) + (code & 8) * (1 << 12), emit.getI16Type()),
                   emit.getF16Type());
  return emit.make<LLVM::FMulOp>(convertFloat(emit, half, emit.getF32Type()), emit.f32(0x1p14F));
}

/// Counts the midpoints below the magnitude. A tie goes to the even code, and NaN to the last.
Value narrowE2m1(Emitter &emit, Value x) {
  using enum LLVM::FCmpPredicate;
  Value magnitude = emit.make<LLVM::FAbsOp>(x);
  Value sign = (emit.wrap(emit.bitcast(x, emit.getI32Type())) >> 28) & 8;
  Int code = emit.wrap(emit.select(emit.compare(uno, x, 0), emit.i32(0), sign));
  for (auto [below, midpoint] :
       llvm::enumerate(std::array{.25F, .75F, 1.25F, 1.75F, 2.5F, 3.5F, 5.F}))
    code = code + codeOf(emit, emit.compare(below % 2 == 0 ? ugt : uge, magnitude, midpoint));
  return emit.resize(code, emit.getI8Type());
}

/// Applies `convert` to each two neighbours, since the hardware converts FP8 in pairs.
Registers inPairs(ArrayRef<Value> values, function_ref<SmallVector<Value>(Value, Value)> convert) {
  Registers results;
  for (size_t first = 0; first < values.size(); first += 2)
    results.append(convert(values[first], values[std::min(first + 1, values.size() - 1)]));
  results.resize(values.size());
  return results;
}

Registers widenFp8(Emitter &emit, ArrayRef<Value> bytes, Type from) {
  std::string text = llvm::formatv("cvt.rn.f16x2.{0}x2 $0, $1;", ptxNameOf(from));
  return inPairs(bytes, [&](Value low, Value high) {
    return emit.unpack(emit.ptx(text, emit.getI32Type(), emit.pack({low, high}), Effects::None),
                       emit.getF16Type());
  });
}

Registers narrowFp8(Emitter &emit, ArrayRef<Value> values, Type to) {
  std::string text = llvm::formatv("cvt.rn.satfinite.{0}x2.f32 $0, $2, $1;", ptxNameOf(to));
  return inPairs(values, [&](Value low, Value high) {
    return emit.unpack(emit.ptx(text, emit.getI16Type(), {low, high}, Effects::None),
                       emit.getI8Type());
  });
}

/// The same values in a type that has arithmetic.
Registers widen(Emitter &emit, ArrayRef<Value> values, Type from) {
  if (tile::isFp8(from))
    return widenFp8(emit, values, from);
  return llvm::map_to_vector<4>(values, [&](Value value) -> Value {
    if (from.isUnsignedInteger(32))
      return emit.make<LLVM::ZExtOp>(emit.getI64Type(), value);
    if (from.isSignlessInteger(4))
      return (codeOf(emit, value) ^ 8) - 8;
    if (from.isInteger(1) || from.isUnsignedInteger())
      return codeOf(emit, value);
    if (from.isInteger(8))
      return emit.resize(value, emit.getI32Type());
    if (isa<Float4E2M1FNType>(from))
      return widenE2m1(emit, value);
    return isa<Float8E8M0FNUType>(from) ? widenScale(emit, value) : value;
  });
}

Value toInteger(Emitter &emit, Value value, Type to, Type registerType) {
  Type from = value.getType();
  if (to.isInteger(1)) {
    if (from.isInteger())
      return emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, value, emit.zero(from));
    return emit.make<LLVM::FCmpOp>(LLVM::FCmpPredicate::une, value, emit.zero(from));
  }
  if (to.isUnsignedInteger(32))
    return from.isInteger() ? emit.resize(value, registerType)
                            : emit.intrinsic("llvm.fptoui.sat", registerType,
                                             convertFloat(emit, value, emit.getF32Type()));
  if (!from.isInteger())
    value = emit.intrinsic("llvm.fptosi.sat", to.isInteger(64) ? to : emit.getI32Type(),
                           convertFloat(emit, value, emit.getF32Type()));
  if (auto [least, greatest] = tile::integerLimits(to);
      to.getIntOrFloatBitWidth() < value.getType().getIntOrFloatBitWidth())
    value = clamp(emit.wrap(value), least, greatest);
  return emit.resize(tile::isPacked(to) ? emit.wrap(value) & 0xF : value, registerType);
}

/// An integer past the reach of f32 is past that of FP8 too, but may lie just above a power of two.
Value toFloat(Emitter &emit, Value value, Type to) {
  Type f32 = emit.getF32Type(), wide = tile::isNarrow(to) || to.isTF32() ? f32 : to;
  if (value.getType().isInteger() && isa<Float8E8M0FNUType>(to))
    value = emit.intrinsic("llvm.nvvm.ll2f.rp", f32, emit.wrap(value).i64().value);
  else if (value.getType().isInteger())
    value = emit.make<LLVM::SIToFPOp>(wide, value);
  value = convertFloat(emit, value, tile::isNarrow(to) ? f32 : to);
  if (isa<Float4E2M1FNType>(to))
    return narrowE2m1(emit, value);
  return isa<Float8E8M0FNUType>(to) ? narrowScale(emit, value) : value;
}

} // namespace

StringRef ptxNameOf(Type element) {
  if (element.isInteger())
    return element.isUnsignedInteger() ? "u8" : "s8";
  if (tile::isFp8(element))
    return isa<Float8E4M3FNType>(element) ? "e4m3" : "e5m2";
  return element.isBF16() ? "bf16" : element.isF16() ? "f16" : "tf32";
}

Value convertFloat(Emitter &emit, Value value, Type to) {
  if (value.getType() == to)
    return value;
  // A bf16 is the upper half of its f32. LLVM would move that half down first, and then up again.
  if (auto [word, place] = originOf(value); value.getType().isBF16() && place == 1)
    value = emit.bitcast(emit.wrap(word) & -(1 << 16), emit.getF32Type());
  else if (!value.getType().isF32())
    value = emit.make<LLVM::FPExtOp>(emit.getF32Type(), value);
  if (to.isTF32())
    return emit.bitcast(emit.intrinsic("llvm.nvvm.f2tf32.rn", emit.getI32Type(), value),
                        value.getType());
  return to.isF32() ? value : emit.make<LLVM::FPTruncOp>(to, value);
}

Registers castElements(Emitter &emit, ArrayRef<Value> values, Type from, Type to,
                       Type registerType) {
  // Broadcasts repeat their values, and each is converted once.
  llvm::SetVector<Value> distinct(values.begin(), values.end());
  // The conversion unit is slow, but for a few values it takes the fewest instructions.
  constexpr size_t few = 8;
  bool widensBytes = from.isInteger(8) && distinct.size() > few && distinct.size() % 4 == 0 &&
                     (to.isBF16() || to.isF16() || to.isF32());
  Registers converted =
      widensBytes ? bytesToFloats(emit, distinct.getArrayRef(), !from.isUnsignedInteger(), to)
                  : widen(emit, distinct.getArrayRef(), from);
  for (Value &value : converted)
    value = to.isInteger() ? toInteger(emit, value, to, registerType) : toFloat(emit, value, to);
  if (tile::isFp8(to))
    converted = narrowFp8(emit, converted, to);
  DenseMap<Value, Value> results;
  for (auto [value, result] : llvm::zip(distinct, converted))
    results[value] = result;
  return llvm::map_to_vector<4>(values, [&](Value value) { return results[value]; });
}

} // namespace raddle::lowering
