// Takes a block from one derivation of a kernel into another, which had other tile sizes.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::gradient {

/// Sorted. A tile's size that enters the arithmetic shows in them.
std::vector<double> floatConstantsOf(tile::KernelOp kernel);

/// Whether their blocks pass the same tensors to each other, and to the caller.
bool haveOnePlan(tile::KernelOp a, tile::KernelOp b);

/// Whether a caller passes both the same tensors.
bool haveOneSignature(tile::KernelOp a, tile::KernelOp b);

/// Of kernels with one plan: whether those that this block uses have the same shapes too.
bool canGraft(tile::KernelOp into, tile::KernelOp from, size_t block);

/// Whether the block has other tiles or other integers.
bool differ(tile::KernelOp a, tile::KernelOp b, size_t block);

/// The block brings its own scratch tensors and its kernel's requirements.
void graft(tile::KernelOp into, tile::KernelOp from, size_t block);

} // namespace raddle::gradient
