// LLVM has no predicated access, and a branch around each one would keep ptxas from batching them.
#include "compiler/lowering/copy/memory_access.h"

#include "compiler/lowering/core/lowering.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::lowering {
namespace {

/// The registers of one access. PTX has none narrower than 16 bits.
struct Words {
  int64_t count, bits;

  Words(Type element, int64_t elements) {
    int64_t elementBits = element.getIntOrFloatBitWidth();
    bits = std::min(elementBits * elements, std::max<int64_t>(32, elementBits));
    count = elementBits * elements / bits;
  }
  int64_t registerBits() const { return std::max<int64_t>(bits, 16); }
  std::string vector() const { return count > 1 ? ".v" + std::to_string(count) : ""; }
  std::string suffix() const { return llvm::formatv("{0}.u{1}", vector(), bits); }
  std::string list(int64_t first) const {
    return count > 1 ? operandList(llvm::to_vector(llvm::seq(first, first + count)))
                     : "$" + std::to_string(first);
  }
};

StringRef nameOf(Space space) {
  constexpr StringLiteral names[] = {"shared", "global", "global.L1::no_allocate"};
  return names[static_cast<size_t>(space)];
}

/// As `Emitter::ptx`, for one instruction that runs only where `predicate` holds.
SmallVector<Value> predicated(Emitter &emit, Value predicate, std::string text, TypeRange results,
                              SmallVector<Value> inputs, unsigned tied = 0) {
  if (predicate) {
    text = "@$" + std::to_string(results.size() + inputs.size() - tied) + " " + text;
    inputs.push_back(predicate);
  }
  return emit.ptx(text, results, inputs, Effects::Memory, tied);
}

} // namespace

SmallVector<Value> load(Emitter &emit, Space space, Int address, Type element, int64_t count,
                        Value predicate) {
  if (element.isInteger(1)) {
    return llvm::map_to_vector(
        load(emit, space, address, emit.getI8Type(), count, predicate), [&](Value byte) -> Value {
          return emit.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, byte, emit.zero(byte.getType()));
        });
  }
  Words words(element, count);
  Type type = emit.getIntegerType(words.registerBits());
  SmallVector<Value> inputs(predicate ? words.count : 0, emit.zero(type));
  unsigned tied = inputs.size();
  inputs.push_back(address);
  std::string text = llvm::formatv("ld.{0}{1} {2}, [${3}];", nameOf(space), words.suffix(),
                                   words.list(0), words.count);
  SmallVector<Value> loaded =
      predicated(emit, predicate, text, SmallVector<Type>(words.count, type), inputs, tied);
  for (Value &word : loaded)
    word = emit.resize(word, emit.getIntegerType(words.bits));
  return emit.unpack(loaded, element);
}

void store(Emitter &emit, Space space, Int address, ArrayRef<Value> elements, Value predicate) {
  if (elements.front().getType().isInteger(1)) {
    auto bytes = llvm::map_to_vector(elements, [&](Value bit) -> Value {
      return emit.make<LLVM::ZExtOp>(emit.getI8Type(), bit);
    });
    return store(emit, space, address, bytes, predicate);
  }
  Words words(elements.front().getType(), std::ssize(elements));
  SmallVector<Value> inputs{address};
  for (Value word : emit.pack(elements))
    inputs.push_back(emit.resize(word, emit.getIntegerType(words.registerBits())));
  std::string text =
      llvm::formatv("st.{0}{1} [$0], {2};", nameOf(space), words.suffix(), words.list(1));
  predicated(emit, predicate, text, {}, inputs);
}

SmallVector<Value> loadElements(Emitter &emit, Int place, Type element, int64_t count,
                                Value predicate, Space space) {
  if (placesPerByte(element) == 1) {
    SmallVector<Value> values = load(emit, space, place, storedType(element), count, predicate);
    // e8m0 has no zero, and gives 1.
    if (isa<Float8E8M0FNUType>(element))
      for (Value &value : values)
        value = emit.select(predicate, value, emit.constant(emit.getI8IntegerAttr(127)));
    return values;
  }
  return loadHalfBytes(emit, space, place >> 1, place.i32() & 1, count, predicate);
}

SmallVector<Value> loadHalfBytes(Emitter &emit, Space space, Int address, Int isUpper,
                                 int64_t count, Value predicate) {
  int64_t inEach = std::clamp<int64_t>(count, 2, 8);
  SmallVector<Value> values;
  for (Value bits : load(emit, space, address, emit.getIntegerType(4 * inEach),
                         llvm::divideCeilSigned(count, inEach), predicate))
    values.append(count == 1 ? emit.unpackHalfBytes(emit.wrap(bits).i32() >> isUpper * 4, 1)
                             : emit.unpackHalfBytes(bits, inEach));
  return values;
}

Value fetchElement(Emitter &emit, Int address, Type element, tile::ReduceKind kind, Value value,
                   Value predicate, bool givesOld) {
  auto update = [&](const Twine &operation, Value operand, Value condition, Value otherwise) {
    if (givesOld)
      return predicated(emit, condition, ("atom.global." + operation + " $0, [$1], $2;").str(),
                        operand.getType(), {otherwise, address, operand}, /*tied=*/1)
          .front();
    predicated(emit, condition, ("red.global." + operation + " [$0], $1;").str(), {},
               {address, operand});
    return otherwise;
  };
  StringRef name = kind == tile::ReduceKind::Sum ? "add" : tile::stringifyReduceKind(kind);
  if (element.isInteger() || kind == tile::ReduceKind::Sum) {
    StringRef type = element.isFloat()                                              ? ".f"
                     : kind == tile::ReduceKind::Sum || element.isUnsignedInteger() ? ".u"
                                                                                    : ".s";
    return update(name + type + Twine(element.getIntOrFloatBitWidth()), value, predicate,
                  emit.zero(value.getType()));
  }
  // Floats order as signed integers do while positive, and against the unsigned ones while
  // negative.
  bool isMax = kind == tile::ReduceKind::Max;
  Int bits = emit.wrap(emit.select(emit.compare(LLVM::FCmpPredicate::uno, value, 0),
                                   emit.i32(isMax ? INT32_MAX : -1),
                                   emit.bitcast(value, emit.getI32Type())));
  Value old = update(name + ".s32", bits, emit.both(predicate, bits >= 0), emit.i32(0));
  return emit.bitcast(
      update(isMax ? "min.u32" : "max.u32", bits, emit.both(predicate, bits < 0), old), element);
}

void storeElements(Emitter &emit, Int place, Type element, ArrayRef<Value> values, Value predicate,
                   Space space) {
  if (placesPerByte(element) == 1)
    return store(emit, space, place, values, predicate);
  auto code = [&](size_t index) { return emit.wrap(values[index]).i32(); };
  if (values.size() == 1) {
    // Another thread may be storing the other half of the byte.
    auto shifted = [&](Int bits) { return emit.make<LLVM::ShlOp>(bits, (place.i32() & 7) * 4); };
    emit.when(predicate, [&] {
      emit.ptx("red.global.and.b32 [$0], $1;\n\tred.global.or.b32 [$0], $2;", {},
               {(place >> 1) & -4, emit.wrap(shifted(emit.i32(0xF))) ^ -1, shifted(code(0))});
    });
    return;
  }
  SmallVector<Value> bytes;
  for (size_t index = 0; index < values.size(); index += 2)
    bytes.push_back(emit.resize(code(index) + code(index + 1) * 16, emit.getI8Type()));
  store(emit, space, place >> 1, bytes, predicate);
}

void addElements(Emitter &emit, Int place, ArrayRef<Value> values, Value predicate) {
  Type type = values.front().getType();
  Words words(type, std::ssize(values));
  unsigned bits = type.getIntOrFloatBitWidth();
  std::string name = type.isInteger() ? "u" + std::to_string(bits)
                     : type.isF32()   ? "f32"
                     : type.isF16()   ? "noftz.f16"
                                      : "noftz.bf16";
  SmallVector<Value> inputs{place};
  llvm::append_range(inputs, bits == 16 ? emit.pack(values) : llvm::to_vector(values));
  predicated(emit, predicate,
             llvm::formatv("red.global.add{0}.{1}{2} [$0], {3};", words.vector(), name,
                           words.bits > bits ? "x2" : "", words.list(1)),
             {}, inputs);
}

} // namespace raddle::lowering
