// The launch plan: everything the runtime needs to start a compiled kernel, as data. Artifacts
// store it: list a new field in encoding.h too, and put a new alternative last.
#pragma once

#include "runtime/signature.h"

#include <string>
#include <variant>
#include <vector>

namespace raddle::runtime {

/// What is compiled for where the caller names no target and no card is present.
constexpr const char *defaultTarget = "sm_90a";

/// How well a tensor suits 16-byte accesses. Each level includes those before it.
enum class Alignment : uint8_t {
  Element, ///< Nothing is known.
  /// The tensor isn't empty and has a unit axis. Its base is a multiple of 16 bytes, and so is the
  /// stride of every other axis longer than 1, which is also from 0 to below 2⁴⁰ bytes.
  Rows,
  Vectors, ///< The unit axis's length is a multiple of 16 bytes too.
};

/// What compiled code assumes about one tensor's memory. The default assumes nothing.
struct TensorClass {
  int32_t unitAxis = -1; ///< An axis whose stride is 1 (or whose extent is at most 1), or -1.
  Alignment alignment = Alignment::Element;
  bool isAbsent = false; ///< The code is for launches that leave this optional tensor out.
  /// For `Element`: 4 or 8 where the base, the other strides and the unit axis's length are all
  /// multiples of that many bytes; else 0.
  uint8_t wordBytes = 0;

  bool operator==(const TensorClass &) const = default;
};

/// The address of a tensor argument; 8 bytes.
struct PointerParameter {
  int32_t argument = 0;
  bool operator==(const PointerParameter &) const = default;
};

/// An expression's value. An integer is truncated to `bytes` (4 or 8); a float is an f32.
struct ValueParameter {
  Expr value;
  int32_t bytes = 4;
  bool operator==(const ValueParameter &) const = default;
};

/// A tiled TMA map over a whole tensor argument, filled with zeros outside; 128 bytes, by value.
/// That of a packed tensor is a map of bytes, so a coordinate along its unit axis counts pairs.
struct TensorMapParameter {
  int32_t argument = 0;      ///< The variant's scratch tensors count on from the signature's.
  std::vector<int32_t> axes; ///< Every axis of the tensor, in the map's order: the unit axis first.
  std::vector<int32_t> box;  ///< Elements per copy along each of `axes`.
  int32_t swizzleBytes = 0;  ///< 0, 32, 64 or 128.
  /// Unless it is 0, a position in `axes` along which the box holds only what whole boxes leave
  /// over of the extent, if they leave any.
  int32_t remainderAxis = 0;
  bool operator==(const TensorMapParameter &) const = default;
};

/// The address of the caller's workspace, or null where the caller gave none; 8 bytes.
struct WorkspaceParameter {
  bool operator==(const WorkspaceParameter &) const = default;
};

using Parameter =
    std::variant<PointerParameter, ValueParameter, TensorMapParameter, WorkspaceParameter>;

/// Zeroes the first bytes of the workspace. Skipped where the caller gave none.
struct ClearStep {
  Expr bytes;
};

/// Starts one entry point on a one-dimensional grid. Skipped where the grid is empty.
struct LaunchStep {
  std::string entry;
  Expr ctas;
  int32_t threads = 0;
  int32_t clusterSize = 1; ///< The entry point declares it too.
  int32_t sharedBytes = 0; ///< Dynamic shared memory.
  std::vector<Parameter> parameters;
  /// The code runs `griddepcontrol.wait` before it touches global memory, so it may start while
  /// the kernel before it on the stream is still ending.
  bool awaitsPredecessor = false;
};

using Step = std::variant<ClearStep, LaunchStep>;

/// A tensor in the workspace. It has 16 bytes even when it is empty.
struct ScratchTensor {
  ElementType type = ElementType::F32;
  Expr offset; ///< In bytes.
  std::vector<Expr> extents, strides;
  int32_t axesAfterUnit = 0; ///< How many axes follow the contiguous one.

  int32_t unitAxis() const { return static_cast<int32_t>(extents.size()) - 1 - axesAfterUnit; }
};

/// The sizes that a variant serves, and how long it takes at them.
struct Forecast {
  std::vector<Expr> conditions;
  /// A formula, whose terms may use earlier ones. The last is the predicted cycles, as a float.
  std::vector<Expr> cycles;
};

/// One compilation of a kernel, for the arguments that its guard admits.
struct Variant {
  std::string target;             ///< Such as "sm_90a".
  std::vector<TensorClass> guard; ///< One per argument; a scalar's is the default.
  std::string ptx;
  std::string cubin; ///< Empty where there was no ptxas; the driver then loads the PTX.
  Expr workspaceBytes;
  std::vector<Step> steps;
  /// Otherwise a launch may go without, and the steps that use `scratch` then have empty grids.
  bool requiresWorkspace = false;
  std::vector<ScratchTensor> scratch;
  /// What the expressions above have in common. Each may use those before it.
  std::vector<Expr> terms;
  Forecast forecast;
  std::string settings; ///< What the compiler or tuning chose for it, as flags, for people.
};

} // namespace raddle::runtime
