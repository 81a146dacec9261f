// The choices that a schedule can pin.
#pragma once

#include "dialects/tile/ops.h"

#include <map>

namespace raddle {

/// Knobs by their names, with values as text: {"stages", "4"}.
using Pins = std::map<std::string, std::string>;

/// A switch, or with a `limit` above 1 a count from 1 to that limit.
struct Knob {
  llvm::StringRef name;
  int64_t limit = 1;
  std::optional<int64_t> pin;
  std::optional<mlir::Location> location; ///< Of a pin in the kernel's source.
  bool isFallback = false;                ///< Set where the compiler pinned it off, not the author.
  bool isBinding = true;                  ///< Whether a pin that can't be honoured is an error.

  /// Turns a switch off after ptxas spilled or serialized MMAs, unless it is pinned.
  void disable() {
    isFallback = !pin;
    pin = pin.value_or(0);
  }
  bool isSwitch() const { return limit == 1; }
  bool isPinnedOn() const { return pin && *pin > (isSwitch() ? 0 : 1); }
  bool isPinnedOff() const { return pin && !isPinnedOn(); }
  /// The pin as its author would write it: "4", and "stages = 4".
  std::string value() const { return !isSwitch() ? std::to_string(*pin) : *pin ? "true" : "false"; }
  std::string text() const { return name.str() + " = " + value(); }
};

struct Knobs {
  Knob specialize{"specialize"};
  Knob stages{"stages", 16};
  Knob consumers{"consumers", 8};
  Knob overlap{"overlap"};
  Knob pingpong{"pingpong"};
  Knob persistent{"persistent"};
  Knob cluster{"cluster", 8};
  Knob reorder{"reorder"};
  Knob splitMasks{"split_masks"};
  Knob foldScales{"fold_scales"};
  Knob deferSums{"defer_sums"};
  Knob tmaStores{"bulk_stores"};
  Knob swapOperands{"swap_operands"};
  Knob permuteDepth{"permute_depth"};
  Knob loadAhead{"load_ahead"};
  Knob tickets{"tickets"};
  Knob repack{"repack"};
  Knob seesaw{"seesaw"};
  Knob split{"split", 1 << 16};
  Knob splitEvery{"split_every", 1 << 20};
  Knob pack{"pack", 64};

  /// The pins of the parallel blocks in `scope`, and over those its kernel's `sched.pins`.
  static mlir::FailureOr<Knobs> read(mlir::Operation *scope);
};

/// Moves each of the kernel's pins that names a block, as "stages@2" does, to that block.
mlir::LogicalResult applyBlockPins(tile::KernelOp kernel);

/// The kernel's `sched.pins`.
Pins pinsOf(tile::KernelOp kernel);
void setPins(tile::KernelOp kernel, const Pins &pins);

/// Adds the pins of the parallel blocks to `sched.pins`, since the passes erase those blocks.
mlir::LogicalResult keepSourcePins(tile::KernelOp kernel);

} // namespace raddle
