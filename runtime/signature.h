// What a kernel asks of its caller.
#pragma once

#include "runtime/expr.h"

#include <string>
#include <vector>

namespace raddle::runtime {

/// The numbers are stored in artifacts: append, never renumber.
enum class ElementType : uint8_t {
  Bool,
  I32,
  I64,
  F32,
  TF32,
  F16,
  BF16,
  I8,
  U8,
  E4M3,
  E5M2,
  E2M1,
  E8M0,
  U32,
  I4,
  U4
};

/// A `Constant` is an input that the code may read while the launch before still runs.
enum class Access : uint8_t { In, Out, InOut, Constant };

/// What a launch does to the tensor, whenever it starts.
constexpr Access effectOf(Access access) {
  return access == Access::Constant ? Access::In : access;
}

enum class Presence : uint8_t {
  Required,
  Optional, ///< A launch may leave this tensor out.
  Absent,   ///< The kernel was compiled without it.
};

struct Argument {
  std::string name;
  ElementType type = ElementType::F32;
  bool isTensor = false;
  Access access = Access::In;
  std::vector<Expr> shape;
  std::vector<std::string> shapeText; ///< Each extent as the author wrote it.
  Presence presence = Presence::Required;

  bool operator==(const Argument &) const = default;
};

struct Requirement {
  Expr condition;
  std::string text;     ///< As the author wrote it.
  std::string location; ///< file:line:column.
  /// It applies to the launches that leave out exactly the arguments at these positions.
  std::vector<uint32_t> absent;

  bool operator==(const Requirement &) const = default;
};

struct Signature {
  std::string name;
  std::vector<std::string> dimensions;
  std::vector<Argument> arguments;
  std::vector<Requirement> requirements;

  bool operator==(const Signature &) const = default;
};

} // namespace raddle::runtime
