// The math functions, in f32. docs/accuracy.md gives their error bounds.
#include "compiler/lowering/core/op_lowerings.h"

#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

namespace raddle::lowering {
namespace {

class Math {
public:
  explicit Math(Emitter &emit) : emit(emit) {}

  Value call(StringRef intrinsic, Value x) {
    return emit.intrinsic(intrinsic, emit.getF32Type(), x);
  }
  Value times(Value x, Value y) { return emit.make<LLVM::FMulOp>(x, y); }
  Value times(Value x, float constant) { return times(x, emit.f32(constant)); }
  Value exp(Value x) { return exp2(emit, times(x, std::numbers::log2e_v<float>)); }
  Value log2(Value x) { return call("llvm.nvvm.lg2.approx.f", x); }

  /// Near zero the Taylor series, where the subtraction would cancel.
  Value expm1(Value x) {
    Value near = times(x, polynomial(x, {1, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720,
                                         1.0F / 5040, 1.0F / 40320}));
    return emit.select(isBelow(x, 0.5F), near, emit.make<LLVM::FSubOp>(exp(x), emit.f32(1)));
  }

  /// Near zero 2 atanh(x / (2 + x)), since the hardware's logarithm errs by a fixed amount there.
  Value log1p(Value x) {
    Value ratio = times(x, call("llvm.nvvm.rcp.approx.ftz.f", polynomial(x, {2, 1})));
    Value near = times(ratio, polynomial(times(ratio, ratio), {2, 2.0F / 3, 2.0F / 5, 2.0F / 7,
                                                               2.0F / 9, 2.0F / 11, 2.0F / 13}));
    return emit.select(isBelow(x, 0.5F), near,
                       times(log2(polynomial(x, {1, 1})), std::numbers::ln2_v<float>));
  }

  /// With the special cases of C's pow.
  Value pow(Value x, Value y) {
    using enum LLVM::FCmpPredicate;
    Value size = emit.make<LLVM::FAbsOp>(x);
    Value result = emit.select(emit.compare(oeq, size, 1), size, exp2(emit, times(y, log2(size))));
    auto isWhole = [&](Value each) {
      return emit.make<LLVM::FCmpOp>(oeq, each, emit.make<LLVM::FFloorOp>(each));
    };
    Value signedResult =
        emit.select(isWhole(times(y, 0.5F)), result, emit.make<LLVM::CopySignOp>(result, x));
    Value isUndefined = emit.both(emit.compare(olt, x, 0), emit.compare(one, size, INFINITY));
    result = emit.select(isWhole(y), signedResult, emit.select(isUndefined, emit.f32(NAN), result));
    return emit.select(emit.compare(oeq, y, 0), emit.f32(1), result);
  }

  /// The Taylor series near zero, where the rational form would cancel, and beyond it formula
  /// 7.1.26 of Abramowitz and Stegun.
  Value erf(Value x) {
    Value size = emit.make<LLVM::FAbsOp>(x), square = times(x, x);
    Value near = times(times(x, 2 * std::numbers::inv_sqrtpi_v<float>),
                       polynomial(square, {1, -1.0F / 3, 1.0F / 10, -1.0F / 42}));
    Value t = call("llvm.nvvm.rcp.approx.ftz.f", polynomial(size, {1, 0.3275911F}));
    Value tail = times(t, polynomial(t, {-0.254829592F, 0.284496736F, -1.421413741F, 1.453152027F,
                                         -1.061405429F}));
    Value gauss = exp2(emit, times(square, -std::numbers::log2e_v<float>));
    Value far = emit.make<LLVM::CopySignOp>(emit.make<LLVM::FMAOp>(tail, gauss, emit.f32(1)), x);
    return emit.select(emit.compare(LLVM::FCmpPredicate::olt, size, 0.25F), near, far);
  }

  /// sin(x + quarters · π/2). The argument is reduced in f64, which keeps large angles accurate.
  Value sine(Value x, int64_t quarters) {
    auto f64 = [&](double value) { return emit.constant(emit.getF64FloatAttr(value)); };
    constexpr double halfPi = std::numbers::pi / 2, halfPiRemainder = 6.123233995736766e-17;
    Value wide = emit.make<LLVM::FPExtOp>(emit.getF64Type(), x);
    Value turns = emit.make<LLVM::RoundEvenOp>(times(wide, f64(1 / halfPi)));
    for (double part : {halfPi, halfPiRemainder})
      wide = emit.make<LLVM::FMAOp>(turns, f64(-part), wide);
    Value angle = emit.make<LLVM::FPTruncOp>(emit.getF32Type(), wide);
    angle =
        emit.make<LLVM::MinimumOp>(emit.make<LLVM::MaximumOp>(angle, emit.f32(-1)), emit.f32(1));

    Value square = times(angle, angle);
    Value sin =
        times(angle, polynomial(square, {1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880}));
    Value cos = polynomial(square, {1, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320});
    Int quadrant =
        (emit.wrap(emit.intrinsic("llvm.fptosi.sat", emit.getI64Type(), turns)).i32() & 3) +
        quarters;
    Value magnitude = emit.select((quadrant & 1) == 0, sin, cos);
    return emit.select((quadrant & 2) == 0, magnitude, emit.make<LLVM::FNegOp>(magnitude));
  }

private:
  Value isBelow(Value x, float size) {
    return emit.compare(LLVM::FCmpPredicate::olt, emit.make<LLVM::FAbsOp>(x), size);
  }

  /// Coefficients from the constant term up.
  Value polynomial(Value x, ArrayRef<float> coefficients) {
    Value sum = emit.f32(coefficients.back());
    for (float coefficient : llvm::reverse(coefficients.drop_back()))
      sum = emit.make<LLVM::FMAOp>(sum, x, emit.f32(coefficient));
    return sum;
  }

  Emitter &emit;
};

} // namespace

Value exp2(Emitter &emit, Value x) { return Math(emit).call("llvm.nvvm.ex2.approx.ftz", x); }

Value mathFunction(Emitter &emit, Operation *op, ArrayRef<Value> operands) {
  Value x = operands.front();
  Math math(emit);
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](math::AbsFOp) { return emit.make<LLVM::FAbsOp>(x); })
      .Case([&](math::FloorOp) { return emit.make<LLVM::FFloorOp>(x); })
      .Case([&](math::CeilOp) { return emit.make<LLVM::FCeilOp>(x); })
      .Case([&](math::RoundEvenOp) { return emit.make<LLVM::RoundEvenOp>(x); })
      .Case([&](math::PowFOp) { return math.pow(x, operands.back()); })
      .Case([&](math::ExpM1Op) { return math.expm1(x); })
      .Case([&](math::Log1pOp) { return math.log1p(x); })
      .Case([&](math::SqrtOp) { return emit.make<LLVM::SqrtOp>(x); })
      .Case([&](math::RsqrtOp) { return math.call("llvm.nvvm.rsqrt.approx.f", x); })
      .Case([&](math::Exp2Op) { return exp2(emit, x); })
      .Case([&](math::ExpOp) { return math.exp(x); })
      .Case([&](math::Log2Op) { return math.log2(x); })
      .Case([&](math::LogOp) { return math.times(math.log2(x), std::numbers::ln2_v<float>); })
      .Case([&](math::TanhOp) {
        return emit.ptx("tanh.approx.f32 $0, $1;", x.getType(), x, Effects::None)[0];
      })
      .Case([&](math::ErfOp) { return math.erf(x); })
      .Case([&](math::SinOp) { return math.sine(x, 0); })
      .Case([&](math::CosOp) { return math.sine(x, 1); })
      .Default(Value());
}

} // namespace raddle::lowering
