// `atom` and `red`.
#include "simulator/instructions/ordering.h"

namespace raddle::simulator {
namespace {

struct Atomic {
  enum class Operation : int8_t { Add, Min, Max, And, Or, Xor, Exchange, Swap, Increment };

  Operation operation;
  Ordering ordering;
  Type type;
  Address address;
  RegisterId result, operand, replacement;

  uint64_t addFloats(uint64_t a, uint64_t b, Space space) const {
    if (type.format == f32 && space == Space::Global) // Only there are subnormals flushed.
      return f32.encode(f32.flush(f32.flush(f32.decode(a)) + f32.flush(f32.decode(b))));
    uint64_t sum = 0;
    for (int32_t shift = 0; shift < type.count * type.bits; shift += type.bits)
      sum |= type.format.encode(type.format.decode(a >> shift) + type.format.decode(b >> shift))
             << shift;
    return sum;
  }

  uint64_t apply(uint64_t old, uint64_t b, uint64_t c, Space space) const {
    switch (operation) {
    case Operation::Add:
      return type.isFloat() ? addFloats(old, b, space) : old + b;
    case Operation::Min:
      return type.less(b, old) ? b : old;
    case Operation::Max:
      return type.less(old, b) ? b : old;
    case Operation::And:
      return old & b;
    case Operation::Or:
      return old | b;
    case Operation::Xor:
      return old ^ b;
    case Operation::Exchange:
      return b;
    case Operation::Swap:
      return type.extend(old) == type.extend(b) ? c : old;
    case Operation::Increment:
      return type.less(old, b) ? old + 1 : 0;
    }
    return old;
  }

  GlobalAccess::Kind kind() const {
    if (result != ptx::noRegister)
      return GlobalAccess::Kind::Atomic;
    bool isBitwise = operation == Operation::And || operation == Operation::Or;
    return isBitwise ? GlobalAccess::Kind::BitReduction : GlobalAccess::Kind::Reduction;
  }

  /// A TMA reduction may be updating the word on another host thread.
  template <typename Word>
  uint64_t update(OrderedAccess &global, std::byte *bytes, uint64_t b, uint64_t c) const {
    std::atomic_ref<Word> word(*reinterpret_cast<Word *>(bytes));
    Word old = word.load(), updated = 0;
    do
      updated = apply(old, b, c, Space::Global);
    while (!word.compare_exchange_weak(old, updated));
    global.noteUpdate(b, updated != old);
    return old;
  }

  /// PTX has no atomic narrower than a word. So one that changes bits and returns nothing touches
  /// only the bytes in which it can change any.
  void changeBits(OrderedAccess &global, int32_t lane, uint64_t address, uint64_t mask) const {
    uint8_t neutral = operation == Operation::And ? 0xFF : 0;
    uint32_t touched = 0;
    for (uint32_t byte = 0; byte < type.bytes(); ++byte)
      touched |= (static_cast<uint8_t>(mask >> byte * 8) != neutral) << byte;
    std::byte *word = global.reachSome(lane, address, type.bytes(), touched);
    for (uint32_t byte = 0; byte < type.bytes(); ++byte)
      if (touched >> byte & 1)
        update<uint8_t>(global, word + byte, mask >> byte * 8, 0);
  }

  Flow operator()(Warp &warp, LaneMask lanes) const {
    const Lanes &b = warp.registers.readDefined(operand, lanes, "an atomic update");
    const Lanes &c = warp.registers.readDefined(replacement, lanes, "an atomic update");
    uint32_t bytes = type.bytes();
    Lanes old{};
    OrderedAccess global(warp, lanes, kind(), ordering);
    address.forEach(warp, lanes, [&](int32_t lane, const Place &place) {
      if (place.space == Space::Global && kind() == GlobalAccess::Kind::BitReduction)
        return changeBits(global, lane, place.address, b[lane]);
      if (place.space == Space::Global) {
        std::byte *target = global.reach(lane, place.address, bytes, bytes);
        old[lane] = bytes == 2   ? update<uint16_t>(global, target, b[lane], c[lane])
                    : bytes == 4 ? update<uint32_t>(global, target, b[lane], c[lane])
                                 : update<uint64_t>(global, target, b[lane], c[lane]);
        return;
      }
      auto [memory, at] = reachTwinMemory(warp, place, bytes, Access::Kind::Atomic, lane, lanes);
      if (Origin junk = memory.junkIn(at, bytes, warp.site().statement))
        warp.failUninitialized("an atomic update", junk);
      std::memcpy(&old[lane], memory.at(World::Real, at), bytes);
      uint64_t updated = apply(old[lane], b[lane], c[lane], place.space);
      memory.store(at, &updated, &updated, bytes);
    });
    if (global.finish() == Flow::Blocked)
      return Flow::Blocked;
    warp.registers.write(result, lanes, old);
    return Flow::Next;
  }
};

/// A `red` of a vector of floats, which is atomic word by word.
struct VectorReduction {
  Atomic word;
  std::vector<RegisterId> operands;

  Flow operator()(Warp &warp, LaneMask lanes) const {
    uint32_t bytes = word.type.bytes();
    OrderedAccess global(warp, lanes, word.kind(), word.ordering);
    std::array<std::byte *, std::tuple_size_v<Lanes>> targets{};
    word.address.forEach(warp, lanes, [&](int32_t lane, const Place &place) {
      targets[lane] = global.reach(lane, place.address, bytes * operands.size(), bytes);
    });
    for (RegisterId operand : operands) {
      const Lanes &addends = warp.registers.readDefined(operand, lanes, "an atomic update");
      for (size_t lane = 0; lane < targets.size(); ++lane)
        if (targets[lane])
          word.update<uint32_t>(global, std::exchange(targets[lane], targets[lane] + bytes),
                                addends[lane], 0);
    }
    return global.finish();
  }
};

} // namespace

Action decodeAtomic(Decoder &decoder) {
  if (decoder.name != "atom" && decoder.name != "red")
    return {};
  Ordering ordering = takeOrdering(decoder, {Scope::Device});
  decoder.ignore({"noftz"});
  int32_t operation =
      decoder.requireOneOf({"add", "min", "max", "and", "or", "xor", "exch", "cas", "inc"});
  size_t count = size_t(1) << (decoder.takeOneOf({"v2", "v4"}) + 1);
  Type type = decoder.type();
  if (type.bytes() < 2)
    return {};
  if (static_cast<Atomic::Operation>(operation) == Atomic::Operation::Add && type.isSigned() &&
      type.bits == 64)
    decoder.refuse("doesn't exist; add as .u64");
  if (count > 1) {
    decoder.requireOperands(2);
    Space space = takeSpace(decoder);
    std::vector<RegisterId> operands = decoder.sources(1);
    if (decoder.name != "red" ||
        static_cast<Atomic::Operation>(operation) != Atomic::Operation::Add ||
        space != Space::Global || !type.isFloat() || type.bytes() != 4 || operands.size() != count)
      decoder.refuse(
          "is supported only as red.global.add, on one register of floats for each word");
    return VectorReduction{
        {Atomic::Operation::Add, ordering, type, Address(decoder, 0, space), ptx::noRegister, 0, 0},
        operands};
  }
  size_t first = decoder.name == "atom";
  size_t last = first + 1 + (static_cast<Atomic::Operation>(operation) == Atomic::Operation::Swap);
  decoder.requireOperands(last + 1);
  Atomic atomic{static_cast<Atomic::Operation>(operation),
                ordering,
                type,
                Address(decoder, first, takeSpace(decoder)),
                first ? decoder.destination(0) : ptx::noRegister,
                decoder.source(first + 1),
                decoder.source(last)};
  decoder.instruction.polls = atomic.result != ptx::noRegister && atomic.address.mayBeGlobal();
  return atomic;
}

} // namespace raddle::simulator
