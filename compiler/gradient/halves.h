// Gives a differentiated kernel its blocks and its arguments, for one half or for both.
//
//     both       the source's arguments, the outputs' gradients, the inputs' gradients
//     forward    the source's arguments, what is saved
//     backward   the source's inputs and the outputs that it reads, what is saved, the gradients
#pragma once

#include "compiler/gradient/differentiate.h"

namespace raddle::gradient {

void markForward(tile::ParallelOp block);
bool isForward(tile::ParallelOp block);

/// The first `ownArguments` are the source's. Gives the count of the forward blocks that are left.
size_t keepHalf(tile::KernelOp kernel, size_t ownArguments, const Request &request);

/// Erases the scratch tensors that no block uses, and the scalars that nothing does.
void dropUnused(tile::KernelOp kernel);

/// Has each launch check the sizes of the scratch tensors.
void requireScratchToFit(tile::KernelOp kernel);

} // namespace raddle::gradient
