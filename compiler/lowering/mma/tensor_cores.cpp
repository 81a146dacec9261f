#include "compiler/lowering/mma/tensor_cores.h"

#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// Descriptors count addresses and offsets in units of 16 bytes, within 256 KiB.
constexpr int64_t addressShift = 4;
constexpr int64_t addressMask = 0x3FFFF;

} // namespace

uint64_t matrixDescriptor(const SharedLayout &layout, int depthAxis, int64_t offset) {
  // Along the depth, one instruction never leaves its slab, and the field is ignored.
  uint64_t nextSlab = layout.contiguousAxis == depthAxis ? 1 : layout.slabBytes() >> addressShift;
  uint64_t nextAtom = layout.swizzleBytes * SharedLayout::rowsPerAtom >> addressShift;
  uint64_t swizzleMode = 4 - layout.swizzle().bits;
  return static_cast<uint64_t>(offset >> addressShift) | nextSlab << 16 | nextAtom << 32 |
         swizzleMode << 62;
}

Int descriptorAddress(Lowering &lowering, Value buffer, int axis, Int first) {
  SharedLayout layout = cast<BufferType>(buffer.getType()).getLayout();
  Int base = lowering.sharedAddress(lowering.emit.i32(0)) & addressMask;
  return (base >> addressShift) + (offsetAlong(layout, axis, first) >> addressShift) +
         (lowering.integer(buffer) >> addressShift);
}

Registers paddedWithZeros(Lowering &lowering, Value operand, int64_t depthStep) {
  Registers values = lowering.get(operand);
  if (tileOf(operand).getDimSize(1) % depthStep != 0)
    for (auto [value, inside] : llvm::zip(values, lowering.inside(tileOf(operand))))
      value = lowering.emit.select(inside, value, lowering.emit.zero(value.getType()));
  return values;
}

} // namespace raddle::lowering
