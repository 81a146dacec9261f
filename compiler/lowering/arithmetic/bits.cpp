// Shifts, bit casts and random numbers.
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
namespace {

/// Applies `function` once to each distinct pair of the op's first and last operands.
void forEachPair(Lowering &lowering, Operation *op, function_ref<Value(Value, Value)> function) {
  DenseMap<std::pair<Value, Value>, Value> known;
  Registers results;
  for (auto [first, last] :
       llvm::zip(lowering.get(op->getOperand(0)), lowering.get(op->getOperands().back()))) {
    Value &result = known[{first, last}];
    results.push_back(result = result ? result : function(first, last));
  }
  lowering.set(op->getResult(0), results);
}

template <typename Shift>
void lowerShift(Lowering &lowering, Operation *op) {
  constexpr bool isLeft = std::is_same_v<Shift, LLVM::ShlOp>;
  Emitter &emit = lowering.emit;
  Ranges &ranges = lowering.ranges;
  Value result = op->getResult(0), counts = op->getOperand(1);
  bool isNarrow = ranges.fitsI32(op->getOperand(0)) && ranges.fitsI32(result);
  Type type = emit.getIntegerType(isNarrow ? 32 : 64);
  int64_t last = type.getIntOrFloatBitWidth() - 1;
  forEachPair(lowering, op, [&](Value bits, Value count) {
    Value isInside;
    if (!ranges.within(counts, 0, last))
      isInside =
          emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ule, count, emit.wrap(count).like(last));
    Value shifted = emit.make<Shift>(
        emit.resize(bits, type),
        emit.resize(emit.select(isInside, count, emit.wrap(count).like(last)), type));
    return emit.resize(isLeft ? emit.select(isInside, shifted, emit.zero(type)) : shifted,
                       lowering.registerType(result));
  });
}

} // namespace

void lower(Lowering &lowering, tile::ShlOp op) { lowerShift<LLVM::ShlOp>(lowering, op); }
void lower(Lowering &lowering, tile::ShrOp op) { lowerShift<LLVM::AShrOp>(lowering, op); }

void lower(Lowering &lowering, tile::BitcastOp op) {
  Emitter &emit = lowering.emit;
  Type from = getElementTypeOrSelf(op.getSource()), type = lowering.registerType(op);
  Type whole = emit.getIntegerType(type.getIntOrFloatBitWidth());
  forEachPair(lowering, op, [&](Value value, Value) {
    Value bits = emit.bitcast(value, emit.getIntegerType(value.getType().getIntOrFloatBitWidth()));
    // An i64 in 32 bits has its sign above them.
    bool isExtended = !from.isInteger(64) &&
                      bits.getType().getIntOrFloatBitWidth() < whole.getIntOrFloatBitWidth();
    bits = isExtended ? emit.make<LLVM::ZExtOp>(whole, bits) : emit.resize(bits, whole);
    if (tile::isPacked(getElementTypeOrSelf(op.getType())) && !tile::isPacked(from))
      bits = emit.resize(emit.wrap(bits).i32() & 0xF, whole);
    return emit.bitcast(bits, type);
  });
}

void lower(Lowering &lowering, tile::RandomOp op) {
  Emitter &emit = lowering.emit;
  auto halves = [&](Value wide) {
    Int bits = emit.wrap(wide).i64();
    return std::array{bits.i32(), (bits >> 32).i32()};
  };
  auto times = [&](Int word, uint32_t factor) {
    return halves(
        emit.make<LLVM::MulOp>(emit.make<LLVM::ZExtOp>(emit.getI64Type(), word), emit.i64(factor)));
  };
  forEachPair(lowering, op, [&](Value seed, Value index) {
    std::array key = halves(seed), counter = halves(index);
    std::array words{counter[0], counter[1], emit.i32(0), emit.i32(0)};
    for (int round = 0; round < tile::RandomOp::rounds; ++round) {
      std::array first = times(words[0], tile::RandomOp::multipliers[0]);
      std::array second = times(words[2], tile::RandomOp::multipliers[1]);
      words = {second[1] ^ words[1] ^ key[0], second[0], first[1] ^ words[3] ^ key[1], first[0]};
      for (auto [half, step] : llvm::zip(key, tile::RandomOp::keySteps))
        half = emit.wrap(emit.make<LLVM::AddOp>(half, emit.i32(step)));
    }
    return emit.make<LLVM::FMulOp>(emit.make<LLVM::UIToFPOp>(emit.getF32Type(), words[0] >> 8),
                                   emit.f32(0x1p-24F));
  });
}

} // namespace raddle::lowering
