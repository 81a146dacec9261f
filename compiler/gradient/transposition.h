// Computes a body's matrices so that the axis that a work item owns runs along their rows. What it
// multiplies by a streamed tile is then a left operand, which stays in registers.
//
//     p = exp(dot(q, k.T)); dv += dot(p.T, do)     →     pᵀ = exp(dot(k, q.T)); dv += dot(pᵀ, do)
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::gradient {

/// The axis is the first along which `owner`'s tile moves.
void transposeFor(tile::StoreOp owner);

} // namespace raddle::gradient
