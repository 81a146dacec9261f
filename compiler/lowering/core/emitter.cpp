#include "compiler/lowering/core/emitter.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

namespace raddle::lowering {
namespace {

unsigned bitsOf(Value value) { return value.getType().getIntOrFloatBitWidth(); }

template <typename Op, typename... Arguments>
Int binary(Int lhs, Int rhs, Arguments... arguments) {
  Emitter &emitter = *lhs.emitter;
  Type type = (bitsOf(lhs) > bitsOf(rhs) ? lhs : rhs).value.getType();
  return emitter.wrap(
      emitter.make<Op>(emitter.resize(lhs, type), emitter.resize(rhs, type), arguments...));
}

Value compareInts(LLVM::ICmpPredicate predicate, Int lhs, Int rhs) {
  Emitter &emitter = *lhs.emitter;
  Type type = (bitsOf(lhs) > bitsOf(rhs) ? lhs : rhs).value.getType();
  return emitter.make<LLVM::ICmpOp>(predicate, emitter.resize(lhs, type),
                                    emitter.resize(rhs, type));
}

StringRef constraintOf(Type type) {
  if (type.isF32())
    return "f";
  if (isa<LLVM::LLVMPointerType>(type) || type.isInteger(64))
    return "l";
  return type.isInteger(1) ? "b" : type.isInteger(32) ? "r" : "h";
}

/// The word that holds just these elements, in this order, or null.
Value wordOf(ArrayRef<Value> elements) {
  Value word = originOf(elements.front()).first;
  for (auto [index, element] : llvm::enumerate(elements))
    if (originOf(element) != std::pair<Value, int64_t>(word, index))
      return {};
  return bitsOf(word) == elements.size() * bitsOf(elements.front()) ? word : Value();
}

constexpr auto noOverflow = LLVM::IntegerOverflowFlags::nsw;

} // namespace

Int Int::like(int64_t constant) const {
  return bitsOf(value) == 32 && llvm::isInt<32>(constant) ? emitter->i32(constant)
                                                          : emitter->i64(constant);
}
Int Int::i32() const { return emitter->wrap(emitter->resize(value, emitter->getI32Type())); }
Int Int::i64() const { return emitter->wrap(emitter->resize(value, emitter->getI64Type())); }

Int operator+(Int lhs, Int rhs) { return binary<LLVM::AddOp>(lhs, rhs, noOverflow); }
Int operator-(Int lhs, Int rhs) { return binary<LLVM::SubOp>(lhs, rhs, noOverflow); }
Int operator*(Int lhs, Int rhs) { return binary<LLVM::MulOp>(lhs, rhs, noOverflow); }
Int operator/(Int lhs, Int rhs) { return binary<LLVM::UDivOp>(lhs, rhs); }
Int operator%(Int lhs, Int rhs) { return binary<LLVM::URemOp>(lhs, rhs); }
Int operator&(Int lhs, Int rhs) { return binary<LLVM::AndOp>(lhs, rhs); }
Int operator^(Int lhs, Int rhs) { return binary<LLVM::XOrOp>(lhs, rhs); }
Int operator>>(Int lhs, Int rhs) { return binary<LLVM::LShrOp>(lhs, rhs); }
Value operator<(Int lhs, Int rhs) { return compareInts(LLVM::ICmpPredicate::slt, lhs, rhs); }
Value operator<=(Int lhs, Int rhs) { return compareInts(LLVM::ICmpPredicate::sle, lhs, rhs); }
Value operator>(Int lhs, Int rhs) { return compareInts(LLVM::ICmpPredicate::sgt, lhs, rhs); }
Value operator>=(Int lhs, Int rhs) { return compareInts(LLVM::ICmpPredicate::sge, lhs, rhs); }
Value operator==(Int lhs, Int rhs) { return compareInts(LLVM::ICmpPredicate::eq, lhs, rhs); }
Int min(Int lhs, Int rhs) { return binary<LLVM::SMinOp>(lhs, rhs); }
Int max(Int lhs, Int rhs) { return binary<LLVM::SMaxOp>(lhs, rhs); }

std::string operandList(ArrayRef<int64_t> numbers) {
  auto names = llvm::map_range(numbers, [](int64_t n) { return "$" + std::to_string(n); });
  return "{" + llvm::join(names, ", ") + "}";
}

Value Emitter::constant(TypedAttr value) {
  Value &made = constants[value];
  if (!made) {
    InsertionGuard guard(*this);
    setInsertionPointToStart(entry);
    made = make<LLVM::ConstantOp>(value.getType(), value);
  }
  return made;
}

Value Emitter::resize(Value integer, Type type) {
  if (integer.getType() == type)
    return integer;
  if (bitsOf(integer) < type.getIntOrFloatBitWidth())
    return make<LLVM::SExtOp>(type, integer);
  return make<LLVM::TruncOp>(type, integer);
}

Value Emitter::bitcast(Value value, Type type) {
  return value.getType() == type ? value : make<LLVM::BitcastOp>(type, value);
}

Value Emitter::both(Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return make<LLVM::AndOp>(lhs, rhs);
}

Value Emitter::select(Value condition, Value ifTrue, Value ifFalse) {
  return condition ? make<LLVM::SelectOp>(condition, ifTrue, ifFalse) : ifTrue;
}

Value Emitter::allocate(Type type) {
  Value one = i32(1);
  InsertionGuard guard(*this);
  setInsertionPointAfterValue(one);
  return make<LLVM::AllocaOp>(getType<LLVM::LLVMPointerType>(), type, one);
}

Value Emitter::variable() {
  Value address = allocate(getI32Type());
  write(address, i32(0));
  return address;
}

std::pair<Value, int64_t> originOf(Value element) {
  auto extract = element.getDefiningOp<LLVM::ExtractElementOp>();
  APInt position;
  if (!extract || !matchPattern(extract.getPosition(), m_ConstantInt(&position)))
    return {element, 0};
  return {extract.getVector().getDefiningOp()->getOperand(0), position.getSExtValue()};
}

SmallVector<Value> Emitter::pack(ArrayRef<Value> elements) {
  unsigned bits = bitsOf(elements.front());
  SmallVector<Value> words;
  for (size_t count = std::clamp<size_t>(32 / bits, 1, elements.size()); !elements.empty();
       elements = elements.drop_front(count)) {
    Value word = elements.front();
    if (Value whole = wordOf(elements.take_front(count))) {
      word = whole;
    } else if (bits == 8) {
      word = count > 1 ? packBytes(elements.take_front(count)) : word;
    } else if (count > 1) {
      word = make<LLVM::PoisonOp>(VectorType::get(count, word.getType()));
      for (size_t index = 0; index < count; ++index)
        word = make<LLVM::InsertElementOp>(word, elements[index], i32(index));
    }
    words.push_back(bitcast(word, getIntegerType(count * bits)));
  }
  return words;
}

/// LLVM would take each byte out of its word, and put it in the new one by itself.
Value Emitter::packBytes(ArrayRef<Value> bytes) {
  // ptxas lets the conversions that made two pairs write the halves of one register.
  if (bytes.size() == 4)
    if (Value low = wordOf(bytes.take_front(2)), high = wordOf(bytes.drop_front(2)); low && high)
      return pack({low, high}).front();

  llvm::MapVector<Value, SmallVector<std::pair<size_t, int64_t>>> picks;
  for (auto [index, byte] : llvm::enumerate(bytes))
    picks[originOf(byte).first].emplace_back(index, originOf(byte).second);
  auto widened = [&](Value word) {
    return bitsOf(word) == 32 ? word : make<LLVM::ZExtOp>(getI32Type(), word);
  };
  std::array<int64_t, 4> selector{};
  Value word = widened(picks.front().first);
  for (auto [index, place] : picks.front().second)
    selector[index] = place;
  for (const auto &[next, places] : llvm::drop_begin(picks, picks.size() > 1)) {
    for (auto [index, place] : places)
      selector[index] = 4 + place;
    word = permuteBytes(word, widened(next),
                        i32(selector[0] | selector[1] << 4 | selector[2] << 8 | selector[3] << 12));
    selector = {0, 1, 2, 3};
  }
  return resize(word, getIntegerType(8 * bytes.size()));
}

SmallVector<Value> Emitter::unpack(ArrayRef<Value> words, Type element) {
  SmallVector<Value> elements;
  for (Value word : words) {
    int64_t count = bitsOf(word) / element.getIntOrFloatBitWidth();
    if (count == 1) {
      elements.push_back(bitcast(word, element));
      continue;
    }
    Value vector = bitcast(word, VectorType::get(count, element));
    for (int64_t index = 0; index < count; ++index)
      elements.push_back(make<LLVM::ExtractElementOp>(vector, i32(index)));
  }
  return elements;
}

SmallVector<Value> Emitter::unpackHalfBytes(Value integer, int64_t count) {
  Int word = wrap(bitsOf(integer) < 32 ? make<LLVM::ZExtOp>(getI32Type(), integer) : integer);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t place) {
    return resize((word >> 4 * place) & 0xF, getI8Type());
  });
}

std::pair<Value, int64_t> halfByteOriginOf(Value element) {
  auto narrowed = element.getDefiningOp<LLVM::TruncOp>();
  auto masked = narrowed ? narrowed.getArg().getDefiningOp<LLVM::AndOp>() : nullptr;
  auto shifted = masked ? masked.getLhs().getDefiningOp<LLVM::LShrOp>() : nullptr;
  APInt distance;
  if (!shifted || bitsOf(shifted) != 32 ||
      !matchPattern(shifted.getRhs(), m_ConstantInt(&distance)) || distance.urem(4) != 0)
    return {};
  return {shifted.getLhs(), distance.getSExtValue() / 4};
}

Value Emitter::shuffle(NVVM::ShflKind kind, Value value, Value lane) {
  if (bitsOf(value) > 32) {
    auto half = [&](Int bits) {
      return make<LLVM::ZExtOp>(value.getType(), shuffle(kind, bits.i32(), lane));
    };
    Value low = half(wrap(value));
    return make<LLVM::OrOp>(low, make<LLVM::ShlOp>(half(wrap(value) >> 32), i64(32)));
  }
  if (bitsOf(value) < 32) {
    Type bits = getIntegerType(bitsOf(value));
    Value word = make<LLVM::ZExtOp>(getI32Type(), bitcast(value, bits));
    return bitcast(resize(shuffle(kind, word, lane), bits), value.getType());
  }
  constexpr int64_t lastLane = 31;
  return make<NVVM::ShflOp>(value.getType(), i32(-1), value, lane, i32(lastLane), kind, nullptr);
}

Value Emitter::vote(NVVM::VoteSyncKind kind, Value condition) {
  return make<NVVM::VoteSyncOp>(getI1Type(), i32(-1), condition, kind);
}

Value Emitter::intrinsic(StringRef name, Type result, ValueRange operands) {
  return make<LLVM::CallIntrinsicOp>(result, getStringAttr(name), operands).getResult(0);
}

SmallVector<Value> Emitter::ptx(StringRef text, TypeRange results, ValueRange inputs,
                                Effects effects, unsigned tied) {
  // A result may be written before the last input is read, so it shares no register with one.
  SmallVector<std::string> constraints;
  for (auto [index, type] : llvm::enumerate(results))
    constraints.push_back((index < tied ? "=" : "=&") + constraintOf(type).str());
  SmallVector<Value> operands(inputs.drop_front(tied));
  for (Value input : operands)
    constraints.push_back(constraintOf(input.getType()).str());
  for (unsigned index = 0; index < tied; ++index) {
    operands.push_back(inputs[index]);
    constraints.push_back(std::to_string(index));
  }
  if (effects == Effects::Memory)
    constraints.push_back("~{memory}");

  Type result = results.size() == 1 ? results.front() : Type();
  if (results.size() > 1)
    result = LLVM::LLVMStructType::getLiteral(getContext(), llvm::to_vector(results));
  auto op = make<LLVM::InlineAsmOp>(result, operands, text, llvm::join(constraints, ","),
                                    effects == Effects::Memory, false,
                                    LLVM::tailcallkind::TailCallKind::None, nullptr, nullptr);
  if (results.size() <= 1)
    return op->getResults();
  return llvm::map_to_vector(llvm::seq<int64_t>(results.size()), [&](int64_t index) -> Value {
    return make<LLVM::ExtractValueOp>(op.getRes(), index);
  });
}

Block *Emitter::addBlock(TypeRange arguments) {
  Block *block = &entry->getParent()->emplaceBlock();
  block->addArguments(arguments, SmallVector<Location>(arguments.size(), getLoc()));
  return block;
}

void Emitter::when(Value condition, function_ref<void()> body, function_ref<void()> otherwise) {
  if (!condition)
    return body();
  SmallVector<Value> none;
  choose(condition, [&] { return body(), none; }, [&] { return otherwise(), none; });
}

SmallVector<Value> Emitter::choose(Value condition, Branch ifTrue, Branch ifFalse) {
  Block *whenTrue = addBlock(), *whenFalse = addBlock();
  make<LLVM::CondBrOp>(condition, whenTrue, whenFalse);
  setInsertionPointToEnd(whenTrue);
  SmallVector<Value> first = ifTrue();
  InsertPoint trueEnd = saveInsertionPoint();
  setInsertionPointToEnd(whenFalse);
  SmallVector<Value> second = ifFalse();

  Block *join = addBlock(ValueRange(first).getTypes());
  make<LLVM::BrOp>(second, join);
  restoreInsertionPoint(trueEnd);
  make<LLVM::BrOp>(first, join);
  setInsertionPointToEnd(join);
  return SmallVector<Value>(join->getArguments());
}

SmallVector<Value>
Emitter::repeat(ValueRange state,
                function_ref<std::pair<Value, SmallVector<Value>>(ValueRange)> body) {
  Block *head = addBlock(state.getTypes());
  make<LLVM::BrOp>(state, head);
  setInsertionPointToEnd(head);
  keepRolled();
  auto [goesOn, next] = body(head->getArguments());
  Block *exit = addBlock();
  make<LLVM::CondBrOp>(goesOn, head, next, exit, ValueRange());
  setInsertionPointToEnd(exit);
  return next;
}

SmallVector<Value> Emitter::loop(Int begin, Int end, function_ref<Int(Int index)> advance,
                                 ValueRange state, LoopBody body, LoopExit leave) {
  auto below = bitsOf(end) == 32 ? LLVM::ICmpPredicate::ult : LLVM::ICmpPredicate::slt;
  auto withIndex = [](Value index, ValueRange rest) {
    SmallVector<Value> values{index};
    llvm::append_range(values, rest);
    return values;
  };
  InsertPoint before = saveInsertionPoint();
  Block *head = addBlock(ValueRange(withIndex(begin, state)).getTypes());
  setInsertionPointToEnd(head);
  Int index = wrap(head->getArgument(0));
  SmallVector<Value> next = body(index, head->getArguments().drop_front());

  Block *exit = addBlock(state.getTypes());
  auto enterOrLeave = [&](Int position, ValueRange reached) {
    SmallVector<Value> current(reached);
    Block *wayOut = addBlock();
    make<LLVM::CondBrOp>(compareInts(below, position, end), head, withIndex(position, current),
                         wayOut, ValueRange());
    setInsertionPointToEnd(wayOut);
    if (leave)
      leave(current);
    make<LLVM::BrOp>(current, exit);
  };
  enterOrLeave(advance(index), next);
  restoreInsertionPoint(before);
  enterOrLeave(begin, state);
  setInsertionPointToEnd(exit);
  return SmallVector<Value>(exit->getArguments());
}

void Emitter::forEach(Int begin, Int end, Int step, function_ref<void(Int)> body) {
  loop(
      begin, end, [&](Int index) { return binary<LLVM::AddOp>(index, step); }, {},
      [&](Int index, ValueRange) { return body(index), SmallVector<Value>(); });
}

} // namespace raddle::lowering
