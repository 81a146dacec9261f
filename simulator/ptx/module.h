// A parsed PTX module. Names are resolved; opcodes are still text.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace raddle::simulator::ptx {

/// The card reserves the first KiB of a CTA's shared memory.
constexpr uint32_t sharedBase = 1024;

/// An index into Entry::registers.
using RegisterId = int32_t;
constexpr RegisterId noRegister = -1;

/// Whatever an instruction reads is a register, so that instructions have one kind of operand.
struct Register {
  enum class Kind : uint8_t {
    Variable,
    Constant,     ///< A literal, or the address of a parameter or a global variable.
    SharedSymbol, ///< The address of a shared variable, which depends on the CTA.
    LocalSymbol,  ///< The address of a local variable or of a call's parameter.
    Special,      ///< Such as %tid.x.
  };

  Kind kind = Kind::Variable;
  std::string name;
  int32_t bits = 64;
  uint64_t value = 0;
};

struct Operand {
  enum class Kind : uint8_t {
    Register, ///< `_` is one with no id.
    Name,     ///< A label, a function or a list of branch targets.
    List,     ///< {a, b}, (a, b) or a|b.
    Address,  ///< [id + offset], or [id, {elements}].
  };

  Kind kind = Kind::Register;
  RegisterId id = noRegister;
  bool negated = false;
  int64_t offset = 0;
  std::vector<Operand> elements;
  std::string name;
  std::vector<int32_t> targets; ///< The statements that a Name stands for.
};

struct SourceLine {
  int32_t file = 0;
  int32_t line = 0; ///< 0 where it is unknown.
  int32_t column = 0;

  bool operator==(const SourceLine &) const = default;
};

struct Statement {
  std::string opcode; ///< With its modifiers.
  Operand guard;
  std::vector<Operand> operands;
  int32_t ptxLine = 0;
  SourceLine source;
  SourceLine inlinedAt;
};

/// A name for `count` warps, barriers or bytes from `first` on.
struct NamedRange {
  std::string name;
  uint32_t first = 0;
  uint32_t count = 0;
};

/// From `// raddle.role`, `.barrier` and `.buffer`. Offsets count from dynamic shared memory.
struct Names {
  std::vector<NamedRange> roles;
  std::vector<NamedRange> barriers;
  std::vector<NamedRange> buffers;
};

struct Parameter {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
  std::vector<Register> registers;
  std::vector<Statement> statements;
  Names names;

  uint32_t parameterBytes = 0;
  uint32_t localBytes = 0;
  uint32_t dynamicSharedBase = sharedBase;

  // From the directives; 0 where one is absent.
  int32_t requiredThreads = 0;
  int32_t maxThreads = 0;
  int32_t maxRegisters = 0;
  int32_t minCtasPerSm = 0;
  int32_t clusterSize = 0;
};

struct GlobalVariable {
  std::string name;
  std::vector<std::byte> bytes;
};

enum class Architecture : uint8_t { Hopper, Blackwell };

struct Module {
  std::string target = "sm_90a";
  Architecture architecture = Architecture::Hopper;
  std::vector<Entry> entries;
  std::deque<GlobalVariable> globals; ///< Entries hold the addresses of their bytes.
  std::map<int32_t, std::string> files;
};

/// Throws runtime::Error for text that isn't PTX, or that uses a directive unknown here.
Module parse(std::string_view text);

} // namespace raddle::simulator::ptx
