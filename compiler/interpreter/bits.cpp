// The ops that work on the bits of elements.
#include "compiler/analysis/host_expr.h"
#include "compiler/interpreter/compute.h"
#include "runtime/narrow_floats.h"

#include <bit>
#include <cmath>

using namespace mlir;

namespace raddle::interpreter {
namespace {

using Operands = ArrayRef<const Elements *>;

uint64_t codeOf(Type type, float value) {
  if (type.isF16())
    return std::bit_cast<uint16_t>(static_cast<_Float16>(value));
  if (!tile::isNarrow(type))
    return std::bit_cast<uint32_t>(value) >> (32 - type.getIntOrFloatBitWidth());
  std::byte code{};
  runtime::storeNarrow(toElementType(type), &code, 0, value);
  return static_cast<uint8_t>(code);
}

float valueOf(Type type, uint64_t code) {
  if (type.isF16())
    return std::bit_cast<_Float16>(static_cast<uint16_t>(code));
  if (tile::isNarrow(type))
    return runtime::decodeNarrow(toElementType(type), code);
  return std::bit_cast<float>(static_cast<uint32_t>(code << (32 - type.getIntOrFloatBitWidth())));
}

Computation bitcast(tile::BitcastOp op) {
  Type from = getElementTypeOrSelf(op.getSource()), to = getElementTypeOrSelf(op.getType());
  unsigned width = to.getIntOrFloatBitWidth();
  auto kept = llvm::maskTrailingOnes<uint64_t>(std::min(from.getIntOrFloatBitWidth(), width));
  return [=](Operands operands, Elements &result) {
    result = {};
    auto give = [&](uint64_t code) {
      if (to.isFloat())
        result.reals.push_back(valueOf(to, code & kept));
      else
        result.integers.push_back(to.isUnsignedInteger() ? static_cast<int64_t>(code & kept)
                                                         : llvm::SignExtend64(code & kept, width));
    };
    llvm::for_each(operands[0]->integers, give);
    for (float real : operands[0]->reals)
      give(codeOf(from, real));
  };
}

float philox(uint64_t seed, uint64_t index) {
  using Op = tile::RandomOp;
  std::array<uint32_t, 4> words{llvm::Lo_32(index), llvm::Hi_32(index)};
  std::array<uint32_t, 2> key{llvm::Lo_32(seed), llvm::Hi_32(seed)};
  for (int round = 0; round < Op::rounds; ++round) {
    uint64_t first = uint64_t{Op::multipliers[0]} * words[0];
    uint64_t second = uint64_t{Op::multipliers[1]} * words[2];
    words = {llvm::Hi_32(second) ^ words[1] ^ key[0], llvm::Lo_32(second),
             llvm::Hi_32(first) ^ words[3] ^ key[1], llvm::Lo_32(first)};
    key = {key[0] + Op::keySteps[0], key[1] + Op::keySteps[1]};
  }
  return static_cast<float>(words[0] >> 8) * 0x1p-24F;
}

} // namespace

Computation bitComputationOf(Operation *op) {
  if (auto known = dyn_cast<tile::BitcastOp>(op))
    return bitcast(known);
  return [](Operands operands, Elements &result) {
    result.reals.clear();
    for (auto [seed, index] : llvm::zip(operands[0]->integers, operands[1]->integers))
      result.reals.push_back(philox(seed, index));
  };
}

} // namespace raddle::interpreter
