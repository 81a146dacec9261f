// Turns statements into actions, once, as a module is loaded.
//
// Each family of instructions has a file with one function, which takes the modifiers and operands
// that it knows from a Decoder and returns the action. A modifier left over is an error.
#pragma once

#include "simulator/instructions/float_format.h"
#include "simulator/machine/warp.h"

#include <span>

namespace raddle::simulator {

/// Throws runtime::Error for an instruction that is unknown or malformed.
Kernel decode(const ptx::Module &module, const ptx::Entry &entry);

struct Type {
  enum class Kind : uint8_t { Unsigned, Signed, Float };

  Kind kind = Kind::Unsigned;
  int32_t bits = 0; ///< Of one element.
  FloatFormat format;
  int32_t count = 1; ///< 2 for a packed pair.

  bool isSigned() const { return kind == Kind::Signed; }
  bool isFloat() const { return kind == Kind::Float; }
  /// Floats that only conversions and MMAs take.
  bool isNarrow() const { return isFloat() && bits <= 8; }
  uint32_t bytes() const { return bits * count / 8; }

  /// The low bits, extended to 64 by the type's signedness.
  uint64_t extend(uint64_t value) const {
    int32_t unused = 64 - bits * count;
    return isSigned() ? static_cast<int64_t>(value << unused) >> unused : value << unused >> unused;
  }

  bool less(uint64_t a, uint64_t b) const {
    return isSigned() ? static_cast<int64_t>(extend(a)) < static_cast<int64_t>(extend(b))
                      : extend(a) < extend(b);
  }
};

class Decoder {
public:
  Decoder(const Kernel &kernel, const ptx::Statement &statement);

  /// Consumes the modifier if the opcode has it.
  bool take(std::string_view modifier);
  /// Consumes the first of these that the opcode has, and gives its position or -1.
  int32_t takeOneOf(std::initializer_list<std::string_view> choices);
  /// Likewise, but refuses an opcode that has none of them.
  int32_t requireOneOf(std::initializer_list<std::string_view> choices);
  /// Consumes modifiers that make no difference here, such as cache hints.
  void ignore(std::initializer_list<std::string_view> choices);
  void require(std::initializer_list<std::string_view> all);
  /// Consumes the next modifier, whatever it is.
  std::string_view takeNext();
  /// Consumes the next type.
  Type type();
  /// Whether there is a next type, and it is of floats.
  bool hasFloatType() const;
  /// Consumes .rn and its kin, or .rni and its kin.
  std::optional<Rounding> rounding(bool toIntegral = false);

  size_t operandCount() const { return statement.operands.size(); }
  void requireOperands(size_t least, size_t most) const;
  void requireOperands(size_t count) const { requireOperands(count, count); }
  const ptx::Operand &operand(size_t index) const;

  RegisterId source(size_t index) const { return source(operand(index)); }
  RegisterId source(const ptx::Operand &operand) const;
  /// A predicate that may have a `!`, which is for the caller to apply.
  RegisterId predicate(size_t index) const;
  /// `_` gives noRegister.
  RegisterId destination(size_t index) const { return destination(operand(index)); }
  /// The members of a list, or a lone register.
  std::vector<RegisterId> sources(size_t index) const;
  std::vector<RegisterId> destinations(size_t index) const;
  /// The register of an operand of the form [register + offset].
  RegisterId base(size_t index) const;
  int64_t constant(size_t index) const;
  const ptx::Register &declaration(RegisterId id) const { return entry.registers[id]; }

  /// Makes the instruction wait for the lanes in a member mask, or for the whole warp.
  void collective(RegisterId members = ptx::noRegister);

  /// Refuses the instruction unless the module's target is of that architecture.
  void requireArchitecture(ptx::Architecture architecture) const;
  void requireTarget(const std::string &target) const;

  [[noreturn]] void refuse(const std::string &reason) const;
  [[noreturn]] void refuseUnknown() const;
  void finish() const;

  std::string_view name; ///< The opcode up to its first dot.
  Instruction instruction;
  const ptx::Entry &entry;

private:
  RegisterId destination(const ptx::Operand &operand) const;
  std::span<const ptx::Operand> members(size_t index) const;

  const ptx::Module &module;
  const ptx::Statement &statement;
  std::vector<std::string_view> modifiers;
};

// The families. Each returns an empty action for an opcode that isn't its own.
Action decodeAsyncCopy(Decoder &decoder);
Action decodeAtomic(Decoder &decoder);
Action decodeBarrier(Decoder &decoder);
Action decodeComparison(Decoder &decoder);
Action decodeControl(Decoder &decoder);
Action decodeConversion(Decoder &decoder);
Action decodeFloating(Decoder &decoder);
Action decodeInteger(Decoder &decoder);
Action decodeMemory(Decoder &decoder);
Action decodeMovement(Decoder &decoder);
Action decodeSharedMatrix(Decoder &decoder);
Action decodeTcgen05(Decoder &decoder);
Action decodeTma(Decoder &decoder);
Action decodeWgmma(Decoder &decoder);

/// Sets each branch's `reconvergence` to its immediate post-dominator.
void findReconvergence(std::vector<Instruction> &instructions);

using Inputs = std::array<const Lanes *, 4>;

/// An instruction whose first operand is a function of its other `sources` operands.
Action mapLanes(Decoder &decoder, size_t sources,
                std::function<void(const Inputs &, Lanes &)> function);

/// Likewise, from a function of one lane's values.
template <size_t Sources, typename Function>
Action lanewise(Decoder &decoder, Function function) {
  return mapLanes(decoder, Sources, [function](const Inputs &inputs, Lanes &result) {
    [&]<size_t... Index>(std::index_sequence<Index...>) {
      for (int32_t lane = 0; lane < warpSize; ++lane)
        result[lane] = function((*inputs[Index])[lane]...);
    }(std::make_index_sequence<Sources>());
  });
}

/// An instruction that has no effect here.
inline Flow doNothing(Warp &, LaneMask) { return Flow::Next; }

} // namespace raddle::simulator
