// What the tensor cores of every generation have in common.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::lowering {

/// A shared-memory matrix descriptor, for the matrix that starts `offset` bytes into a buffer at
/// address 0 and whose contraction runs along `depthAxis`.
uint64_t matrixDescriptor(const sched::SharedLayout &layout, int depthAxis, int64_t offset);

/// What must be added to such a descriptor for the part of `buffer` from `first` along `axis` on.
Int descriptorAddress(Lowering &lowering, Value buffer, int axis, Int first);

/// A left operand's values with zeros in its padding, which must add nothing to the sums.
Registers paddedWithZeros(Lowering &lowering, Value operand, int64_t depthStep);

} // namespace raddle::lowering

// The lowering for each MMA instruction.
namespace raddle::wgmma {
decltype(raddle::lowerKernel) lowerKernel;
}
namespace raddle::tcgen05 {
decltype(raddle::lowerKernel) lowerKernel;
}
