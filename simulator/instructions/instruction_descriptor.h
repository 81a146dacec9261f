// The 32 bits that give a tcgen05 MMA its shape and its types.
#pragma once

#include "simulator/instructions/matrix_operand.h"
#include "simulator/machine/warp.h"

namespace raddle::simulator {

/// What the opcode says of an MMA.
struct MmaForm {
  /// In the order of the modifiers.
  enum class Kind : int8_t { F16, TF32, F8F6F4, I8, MxF8F6F4, MxF4, MxF4NvF4 };

  Kind kind = Kind::F16;
  int32_t groupSize = 1;
  int32_t scales = 0; ///< For each row of A and each column of B.
  bool aInTmem = false;
};

struct InstructionDescriptor {
  /// Fails for bits that the manual forbids.
  InstructionDescriptor(const Warp &warp, const MmaForm &form, uint32_t bits);

  struct Input {
    Encoding encoding;
    bool mnMajor = false;
    uint32_t scaleByte = 0; ///< Where its scales start in their cell.
  };

  int32_t rows;    ///< Of the whole group.
  int32_t columns; ///< Likewise.
  Input a, b;
  float sign;
  bool saturates;
  FloatFormat result = f32; ///< That of integers is always s32.
  FloatFormat scale;
};

} // namespace raddle::simulator
