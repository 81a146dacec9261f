// Builds scalar code in the LLVM and NVVM dialects.
#pragma once

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Builders.h"

namespace raddle::lowering {
using namespace mlir;

class Emitter;

/// An i32 or i64 under construction. Operators widen the narrower side and assume no overflow;
/// division, remainder and right shift are for values that are not negative.
struct Int {
  Emitter *emitter = nullptr;
  Value value;

  operator Value() const { return value; }
  Int like(int64_t constant) const;
  Int i32() const;
  Int i64() const;
};

// NOLINTBEGIN(bugprone-macro-parentheses): neither a type nor an operator can take them.
#define RADDLE_INT_OPERATOR(Result, op)                                                            \
  Result operator op(Int lhs, Int rhs);                                                            \
  inline Result operator op(Int lhs, int64_t rhs) { return lhs op lhs.like(rhs); }
// NOLINTEND(bugprone-macro-parentheses)
RADDLE_INT_OPERATOR(Int, +)
RADDLE_INT_OPERATOR(Int, -)
RADDLE_INT_OPERATOR(Int, *)
RADDLE_INT_OPERATOR(Int, /)
RADDLE_INT_OPERATOR(Int, %)
RADDLE_INT_OPERATOR(Int, &)
RADDLE_INT_OPERATOR(Int, ^)
RADDLE_INT_OPERATOR(Int, >>)
RADDLE_INT_OPERATOR(Value, <)
RADDLE_INT_OPERATOR(Value, <=)
RADDLE_INT_OPERATOR(Value, >)
RADDLE_INT_OPERATOR(Value, >=)
RADDLE_INT_OPERATOR(Value, ==)
#undef RADDLE_INT_OPERATOR

Int min(Int lhs, Int rhs);
Int max(Int lhs, Int rhs);
inline Int clamp(Int x, int64_t low, int64_t high) {
  return min(max(x, x.like(low)), x.like(high));
}

/// "{$4, $5}", for inline PTX.
std::string operandList(ArrayRef<int64_t> numbers);

enum class Effects : uint8_t { None, Memory };

class Emitter : public ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  template <typename Op, typename... Arguments>
  Op make(Arguments &&...arguments) {
    return Op::create(*this, getLoc(), std::forward<Arguments>(arguments)...);
  }

  /// Constants and variables are made once, at the start of this block.
  void setEntry(Block *block) { entry = block; }
  Value constant(TypedAttr value);
  Value zero(Type type) { return constant(getZeroAttr(type)); }
  Value f32(float value) { return constant(getF32FloatAttr(value)); }
  Int i32(int64_t value) { return wrap(constant(getI32IntegerAttr(static_cast<int32_t>(value)))); }
  Int i64(int64_t value) { return wrap(constant(getI64IntegerAttr(value))); }
  Int wrap(Value value) { return {this, value}; }
  /// Sign-extends or truncates.
  Value resize(Value integer, Type type);
  Value bitcast(Value value, Type type);

  Value compare(LLVM::FCmpPredicate predicate, Value x, float limit) {
    return make<LLVM::FCmpOp>(predicate, x, f32(limit));
  }
  /// A null predicate is true.
  Value both(Value lhs, Value rhs);
  Value select(Value condition, Value ifTrue, Value ifFalse);

  /// The address of a mutable value, which LLVM will keep in a register.
  Value allocate(Type type);
  /// A mutable i32 that starts at zero.
  Value variable();
  Int read(Value variable) { return wrap(make<LLVM::LoadOp>(getI32Type(), variable)); }
  void write(Value variable, Int value) { make<LLVM::StoreOp>(value, variable); }

  /// Joins elements into whole 32-bit words, or into one narrower integer if they fill no word.
  SmallVector<Value> pack(ArrayRef<Value> elements);
  SmallVector<Value> unpack(ArrayRef<Value> words, Type element);

  /// The first `count` half bytes of an integer, each in an i8.
  SmallVector<Value> unpackHalfBytes(Value integer, int64_t count);
  /// Nibble i of `selector` names byte i: 0 to 3 are `low`'s, and 4 to 7 are `high`'s.
  Value permuteBytes(Value low, Value high, Value selector) {
    return intrinsic("llvm.nvvm.prmt", getI32Type(), {low, high, selector});
  }

  /// Among all lanes of the warp, for a value of any width.
  Value shuffle(NVVM::ShflKind kind, Value value, Value lane);
  Value vote(NVVM::VoteSyncKind kind, Value condition);

  Value intrinsic(StringRef name, Type result, ValueRange operands);

  /// Inline PTX. `$0` is the first result, and the inputs follow the results. The first `tied`
  /// results start out as the first `tied` inputs, which take no number of their own in `text`.
  SmallVector<Value> ptx(StringRef text, TypeRange results, ValueRange inputs,
                         Effects effects = Effects::Memory, unsigned tied = 0);

  /// A branch without results. A null condition is true.
  void when(Value condition, function_ref<void()> body, function_ref<void()> otherwise = [] {});
  using Branch = function_ref<SmallVector<Value>()>;
  SmallVector<Value> choose(Value condition, Branch ifTrue, Branch ifFalse);
  using LoopBody = function_ref<SmallVector<Value>(Int index, ValueRange state)>;
  /// `leave` runs on the state on each way out, before those ways join.
  using LoopExit = function_ref<void(MutableArrayRef<Value> state)>;
  /// Counts while below `end`. An i32 count is unsigned, so it may pass 2³¹ on its last step.
  SmallVector<Value> loop(Int begin, Int end, function_ref<Int(Int index)> advance,
                          ValueRange state, LoopBody body, LoopExit leave = nullptr);
  /// Runs `body` at least once. It returns whether to go on, and the next state.
  SmallVector<Value> repeat(ValueRange state,
                            function_ref<std::pair<Value, SmallVector<Value>>(ValueRange)> body);
  /// A loop without state.
  void forEach(Int begin, Int end, Int step, function_ref<void(Int index)> body);
  /// Called in a loop's body, keeps ptxas from unrolling it. A role with few registers would spill.
  void keepRolled() { ptx(".pragma \"nounroll\";", {}, {}); }

private:
  Value packBytes(ArrayRef<Value> bytes);
  Block *addBlock(TypeRange arguments = {});

  Block *entry = nullptr;
  DenseMap<Attribute, Value> constants;
};

/// The word that `Emitter::unpack` took an element from and its place there, or the element itself.
std::pair<Value, int64_t> originOf(Value element);
/// Likewise for `Emitter::unpackHalfBytes`, with the integer widened to a word; or null.
std::pair<Value, int64_t> halfByteOriginOf(Value element);

} // namespace raddle::lowering
