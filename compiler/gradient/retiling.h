// Changes the length of a block's tiles along one index. The source's tiles were meant for its
// forward block, and may not even fit a backward one.
//
//     for i in 8 { sum += dot(p(span(128 * i, 128)), do[span(128 * i, 128)]) }
//         →     for i in 16 { sum += dot(p(span(64 * i, 64)), do[span(64 * i, 64)]) }
//
// The source promises nothing of other lengths. So a tile is only cut into equal parts, which hold
// the same positions, unless it merely walks tensors from end to end.
#pragma once

#include "compiler/gradient/nest.h"

namespace raddle::gradient {

struct Tiling {
  mlir::Value index;
  int64_t length;
  bool takesAnyLength;

  /// The lengths that it takes otherwise, from its own down.
  llvm::SmallVector<int64_t> divisors() const;
};

/// Of the indices along which the block computes each position apart, and then at most sums them.
/// A block of small tiles without products has none.
llvm::SmallVector<Tiling> tilingsOf(tile::ParallelOp block, bool isDeterministic);

void retile(const Tiling &tiling, int64_t length);

} // namespace raddle::gradient
