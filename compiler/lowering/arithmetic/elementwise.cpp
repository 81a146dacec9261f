// Arithmetic and comparisons, on scalars and on each value of a tile alike.
#include "compiler/analysis/queries.h"
#include "compiler/lowering/core/op_lowerings.h"

#include "llvm/ADT/TypeSwitch.h"

namespace raddle::lowering {
namespace {

Type elementOf(Value value) { return getElementTypeOrSelf(value); }

/// Operands are in f32, or in pairs. Null for an op that is no float arithmetic.
Value floatArithmetic(Emitter &emit, Operation *op, ArrayRef<Value> x) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp) { return emit.make<LLVM::FAddOp>(x[0], x[1]); })
      .Case([&](arith::SubFOp) { return emit.make<LLVM::FSubOp>(x[0], x[1]); })
      .Case([&](arith::MulFOp) { return emit.make<LLVM::FMulOp>(x[0], x[1]); })
      .Case([&](arith::DivFOp division) -> Value {
        if (isRelaxed(division))
          return emit.intrinsic("llvm.nvvm.div.full", emit.getF32Type(), x);
        return emit.make<LLVM::FDivOp>(x[0], x[1]);
      })
      .Case([&](arith::NegFOp) { return emit.make<LLVM::FNegOp>(x[0]); })
      .Case([&](arith::MaximumFOp) { return emit.make<LLVM::MaximumOp>(x[0], x[1]); })
      .Case([&](arith::MinimumFOp) { return emit.make<LLVM::MinimumOp>(x[0], x[1]); })
      .Case([&](math::FmaOp) { return emit.make<LLVM::FMAOp>(x[0], x[1], x[2]); })
      .Default([&](Operation *) { return mathFunction(emit, op, x); });
}

/// Null for an op that is no integer arithmetic.
Value integerArithmetic(Emitter &emit, Operation *op, ArrayRef<Value> x, Type type) {
  // These agree with the low bits of their wide result, so the result's range sets their width.
  auto modular = [&]<typename Op>(std::type_identity<Op>) -> Value {
    return emit.make<Op>(emit.resize(x[0], type), emit.resize(x[1], type));
  };
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddIOp) { return modular(std::type_identity<LLVM::AddOp>()); })
      .Case([&](arith::SubIOp) { return modular(std::type_identity<LLVM::SubOp>()); })
      .Case([&](arith::MulIOp) { return modular(std::type_identity<LLVM::MulOp>()); })
      .Case([&](arith::AndIOp) { return modular(std::type_identity<LLVM::AndOp>()); })
      .Case([&](arith::OrIOp) { return modular(std::type_identity<LLVM::OrOp>()); })
      .Case([&](arith::XOrIOp) { return modular(std::type_identity<LLVM::XOrOp>()); })
      .Case(
          [&](arith::MaxSIOp) { return emit.resize(max(emit.wrap(x[0]), emit.wrap(x[1])), type); })
      .Case(
          [&](arith::MinSIOp) { return emit.resize(min(emit.wrap(x[0]), emit.wrap(x[1])), type); })
      .Case([&](arith::ExtUIOp) { return emit.make<LLVM::ZExtOp>(type, x[0]); })
      .Case<arith::ExtSIOp, arith::TruncIOp>([&](auto) { return emit.resize(x[0], type); })
      .Default(Value());
}

Value lowerElement(Emitter &emit, Operation *op, SmallVector<Value> x, Type type) {
  Type result = elementOf(op->getResult(0));
  if (isa<arith::SelectOp>(op)) {
    auto sized = [&](Value side) { return type.isInteger() ? emit.resize(side, type) : side; };
    return emit.select(x[0], sized(x[1]), sized(x[2]));
  }
  // The predicates of `arith` and LLVM have the same numbers.
  if (auto comparison = dyn_cast<arith::CmpIOp>(op)) {
    Type wider = x[0].getType().isInteger(64) ? x[0].getType() : x[1].getType();
    return emit.make<LLVM::ICmpOp>(static_cast<LLVM::ICmpPredicate>(comparison.getPredicate()),
                                   emit.resize(x[0], wider), emit.resize(x[1], wider));
  }
  if (auto comparison = dyn_cast<arith::CmpFOp>(op))
    return emit.make<LLVM::FCmpOp>(static_cast<LLVM::FCmpPredicate>(comparison.getPredicate()),
                                   x[0], x[1]);
  if (result.isInteger())
    return integerArithmetic(emit, op, x, type);
  for (Value &operand : x)
    operand = convertFloat(emit, operand, emit.getF32Type());
  Value wide = floatArithmetic(emit, op, x);
  return wide ? convertFloat(emit, wide, result) : wide;
}

bool fuseMultiplyAdd(Lowering &lowering, Operation *op) {
  OpOperand *fused = fusedOperandOf(op);
  if (!fused)
    return false;
  Emitter &emit = lowering.emit;
  auto product = fused->get().getDefiningOp<arith::MulFOp>();
  unsigned side = fused->getOperandNumber();
  Registers sums;
  for (auto [a, b, c] : llvm::zip(lowering.get(product.getLhs()), lowering.get(product.getRhs()),
                                  lowering.get(op->getOperand(1 - side)))) {
    std::array<Value, 2> terms{b, c};
    if (isa<arith::SubFOp>(op))
      terms[1 - side] = emit.make<LLVM::FNegOp>(terms[1 - side]);
    sums.push_back(emit.make<LLVM::FMAOp>(a, terms[0], terms[1]));
  }
  lowering.set(op->getResult(0), sums);
  return true;
}

/// Sums and products of 16-bit floats take two values at a time. They round as they would from f32,
/// which has more than twice their bits.
bool lowerInPairs(Lowering &lowering, Operation *op) {
  Type element = elementOf(op->getResult(0));
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) ||
      !(element.isF16() || element.isBF16()))
    return false;
  Registers left = lowering.get(op->getOperand(0)), right = lowering.get(op->getOperand(1));
  if (left.size() != right.size() || left.size() % 2 != 0)
    return false;
  Emitter &emit = lowering.emit;
  Type pair = VectorType::get(2, element);
  SmallVector<Value> words;
  for (auto [a, b] : llvm::zip(emit.pack(left), emit.pack(right))) {
    Value result = floatArithmetic(emit, op, {emit.bitcast(a, pair), emit.bitcast(b, pair)});
    words.push_back(emit.bitcast(result, emit.getI32Type()));
  }
  lowering.set(op->getResult(0), emit.unpack(words, element));
  return true;
}

} // namespace

bool lowerElementwise(Lowering &lowering, Operation *op) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  if (fuseMultiplyAdd(lowering, op) || lowerInPairs(lowering, op))
    return true;

  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) { return lowering.get(operand); });
  Type type = lowering.registerType(result);
  Registers results;
  // Broadcasts repeat their values, and what is computed from those alone repeats too.
  DenseMap<std::tuple<Value, Value, Value>, Value> known;
  for (size_t index = 0; index < operands.back().size(); ++index) {
    SmallVector<Value> x = llvm::map_to_vector(operands, [&](const Registers &registers) {
      return registers[registers.size() == 1 ? 0 : index];
    });
    Value &element = known[{x.front(), x[x.size() / 2], x.back()}];
    if (!element)
      element = lowerElement(lowering.emit, op, x, type);
    if (!element)
      return false;
    results.push_back(element);
  }
  lowering.set(result, results);
  return true;
}

} // namespace raddle::lowering
