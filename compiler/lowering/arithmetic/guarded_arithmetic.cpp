// Arithmetic between a tile and a few repeated values, in a short form that is right only while
// those values are of ordinary size. A warp votes on them, and in the rare case first brings the
// tile into range, in place, so that the short form follows either way.
#include "compiler/lowering/core/op_lowerings.h"

#include "llvm/ADT/MapVector.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// Below this, the remainder that a fused exponent leaves is under 2⁻¹⁴.
constexpr float largestFusedExponent = 512;
/// A divisor's reciprocal is normal if it lies between this and its inverse.
constexpr float smallestPlainDivisor = 0x1p-126F;

Value isBelow(Emitter &emit, Value x, float limit) {
  return emit.compare(LLVM::FCmpPredicate::olt, emit.make<LLVM::FAbsOp>(x), limit);
}

/// ptxas issues all the FMAs before the first exponential, unless a sum chains those. So each batch
/// is made to depend on the one before, and its FMAs fill the slots between that one's
/// exponentials.
constexpr size_t exponentialsInBatch = 12;

/// `x`, computed from the sign bit of an `exponential`, which is never set.
Value after(Emitter &emit, Value x, Value exponential) {
  return emit.ptx("lop3.b32 $0, $1, $2, 0x80000000, 0xF8;", emit.getF32Type(), {x, exponential},
                  Effects::None)[0];
}

bool repeats(Lowering &lowering, Value tile) {
  Registers values = lowering.get(tile);
  return llvm::SmallDenseSet<Value>(values.begin(), values.end()).size() *
             lowering.target.heuristics.leastRepeats <=
         values.size();
}

/// Whether `isOrdinary` holds of every distinct value of `repeated`, in every lane.
Value allOrdinary(Lowering &lowering, Value repeated, function_ref<Value(Value)> isOrdinary) {
  Emitter &emit = lowering.emit;
  llvm::SmallDenseSet<Value> seen;
  Value all;
  // Padding holds anything, and must not choose the path.
  for (auto [value, inside] : llvm::zip(lowering.get(repeated), lowering.inside(tileOf(repeated))))
    if (seen.insert(value).second)
      all = emit.both(
          all, emit.select(inside, isOrdinary(value), emit.constant(emit.getBoolAttr(true))));
  return emit.vote(NVVM::VoteSyncKind::all, all);
}

/// `values`, or unless `isOrdinary` what `adjust` makes of each with its entry of `repeated`.
SmallVector<Value> adjustedUnless(Emitter &emit, Value isOrdinary, const Registers &values,
                                  const Registers &repeated,
                                  function_ref<Value(Value, Value)> adjust) {
  auto adjusted = [&] {
    return llvm::map_to_vector(llvm::seq(values.size()),
                               [&](size_t i) { return adjust(values[i], repeated[i]); });
  };
  return emit.choose(isOrdinary, [&] { return llvm::to_vector(values); }, adjusted);
}

} // namespace

void lower(Lowering &lowering, ScaledExpOp op) {
  Emitter &emit = lowering.emit;
  Registers bases = lowering.get(op.getBase());
  Value scale = lowering.scalar(op.getScale()), factor = emit.constant(op.getFactorAttr());
  Value slope = emit.make<LLVM::FMulOp>(scale, factor);
  Value isFinite = isBelow(emit, slope, std::numeric_limits<float>::infinity());

  // Padding holds anything, and must not choose the path.
  llvm::MapVector<Value, Value> offsets;
  Value largest;
  for (auto [base, inside] : llvm::zip(bases, lowering.inside(tileOf(op.getBase())))) {
    if (!offsets.try_emplace(base).second)
      continue;
    Value size = emit.make<LLVM::FAbsOp>(emit.select(inside, base, emit.f32(0)));
    largest = largest ? emit.make<LLVM::MaxNumOp>(largest, size) : size;
  }
  float limit = largestFusedExponent / std::abs(op.getFactor().convertToFloat());
  Value fuses =
      emit.vote(NVVM::VoteSyncKind::all, emit.both(isFinite, isBelow(emit, largest, limit)));

  // The rare path subtracts first, and leaves the FMA only the factor to apply.
  Registers inputs = lowering.get(op.getInput());
  auto fused = [&] {
    SmallVector<Value> operands(inputs.begin(), inputs.end());
    llvm::append_range(operands, llvm::make_first_range(offsets));
    operands.push_back(slope);
    return operands;
  };
  auto subtracted = [&] {
    SmallVector<Value> operands;
    for (auto [x, base] : llvm::zip(inputs, bases))
      operands.push_back(emit.make<LLVM::FSubOp>(emit.make<LLVM::FMulOp>(x, scale), base));
    operands.append(offsets.size(), emit.f32(0));
    operands.push_back(factor);
    return operands;
  };
  SmallVector<Value> terms = emit.choose(fuses, fused, subtracted);
  slope = terms.pop_back_val();
  for (auto &[base, offset] : llvm::reverse(offsets)) {
    offset = emit.make<LLVM::FMulOp>(terms.pop_back_val(), emit.make<LLVM::FNegOp>(factor));
    if (op.getBias())
      offset = emit.make<LLVM::FAddOp>(offset, emit.constant(op.getBiasAttr()));
  }

  Registers results;
  bool isSummed = llvm::any_of(op->getUsers(), llvm::IsaPred<PartialReduceOp>);
  for (auto [term, base] : llvm::zip_equal(terms, bases)) {
    if (!isSummed && !results.empty() && results.size() % exponentialsInBatch == 0)
      slope = after(emit, slope, results[results.size() - exponentialsInBatch]);
    results.push_back(exp2(emit, emit.make<LLVM::FMAOp>(term, slope, offsets[base])));
  }
  lowering.set(op, results);
}

bool rescaleAccumulator(Lowering &lowering, Operation *op) {
  auto product = dyn_cast<arith::MulFOp>(op);
  if (!product || !product->hasOneUse() || !isa<MmaOp>(*product->user_begin()) ||
      !getElementTypeOrSelf(product).isF32())
    return false;
  Value tile = product.getLhs(), factor = product.getRhs();
  if (!repeats(lowering, factor))
    std::swap(tile, factor);
  if (!repeats(lowering, factor))
    return false;

  // A running maximum soon stops growing, and its correction is then exactly 1.
  Emitter &emit = lowering.emit;
  Value allOne = allOrdinary(lowering, factor,
                             [&](Value x) { return emit.compare(LLVM::FCmpPredicate::oeq, x, 1); });
  lowering.set(product, Registers(adjustedUnless(
                            emit, allOne, lowering.get(tile), lowering.get(factor),
                            [&](Value x, Value by) { return emit.make<LLVM::FMulOp>(x, by); })));
  return true;
}

bool divideByRepeated(Lowering &lowering, Operation *op) {
  auto division = dyn_cast<arith::DivFOp>(op);
  if (!division || !isRelaxed(division) || !tileOf(division) ||
      !getElementTypeOrSelf(division).isF32())
    return false;
  Registers divisors = lowering.get(division.getRhs());
  if (!repeats(lowering, division.getRhs()))
    return false;

  // Both sides are scaled by a power of two that brings the divisor into range.
  Emitter &emit = lowering.emit;
  DenseMap<Value, Value> scales, reciprocals;
  Value isPlain = allOrdinary(lowering, division.getRhs(), [&](Value divisor) {
    Value scale = emit.select(isBelow(emit, divisor, 1 / smallestPlainDivisor), emit.f32(1),
                              emit.f32(0x1p-24F));
    scales[divisor] =
        emit.select(isBelow(emit, divisor, smallestPlainDivisor), emit.f32(0x1p24F), scale);
    reciprocals[divisor] = emit.intrinsic("llvm.nvvm.rcp.approx.ftz.f", emit.getF32Type(),
                                          {emit.make<LLVM::FMulOp>(divisor, scales[divisor])});
    return emit.compare(LLVM::FCmpPredicate::oeq, scales[divisor], 1);
  });
  SmallVector<Value> dividends = adjustedUnless(
      emit, isPlain, lowering.get(division.getLhs()), divisors,
      [&](Value x, Value divisor) { return emit.make<LLVM::FMulOp>(x, scales[divisor]); });
  Registers quotients;
  for (auto [dividend, divisor] : llvm::zip(dividends, divisors))
    quotients.push_back(emit.make<LLVM::FMulOp>(dividend, reciprocals[divisor]));
  lowering.set(division, quotients);
  return true;
}

} // namespace raddle::lowering
