// Launches that are made up, for the search to rank its candidates on.
#pragma once

#include "runtime/evaluate.h"

#include "llvm/ADT/ArrayRef.h"

namespace raddle::jit {

/// Both ends are included.
struct SizeRange {
  int64_t least = 0, most = 0;

  auto operator<=>(const SizeRange &) const = default;
};

/// One for each dimension.
using SizeRanges = llvm::SmallVector<SizeRange, 8>;

/// What a dimension is taken to be where nothing is known of it.
constexpr int64_t largeSize = 4096;
/// Past this, a dimension's size hardly changes what is best.
constexpr SizeRange allSizes{1, 32768};

/// Launches for which the JIT looks for variants together. The leading dimension, which counts
/// tokens or sequences and so varies most, lies in one of a few ranges. The round sizes of weights
/// are taken exactly, and any others are alike in their first three bits.
struct LaunchClass {
  LaunchClass(const runtime::Signature &signature, llvm::ArrayRef<runtime::TensorClass> tensors,
              llvm::ArrayRef<int64_t> dimensions);

  SizeRanges ranges;
  size_t variants = 1; ///< The most that it gets. From 1 to 8,192 they add up to twelve.
};

/// A launch on dense tensors of these classes, or row-major ones, that have no memory.
runtime::Bindings launchAt(const runtime::Signature &signature,
                           llvm::ArrayRef<runtime::TensorClass> tensors,
                           llvm::ArrayRef<int64_t> dimensions);

/// `example` at other sizes. Each tensor is dense, with its axes in the order that they had.
runtime::Bindings resized(const runtime::Signature &signature, runtime::Bindings example,
                          llvm::ArrayRef<int64_t> dimensions);

/// Always the same draws, even over the orders of magnitude. They meet the signature's
/// requirements, unless hardly any sizes do.
std::vector<runtime::Bindings> drawLaunches(const runtime::Signature &signature,
                                            llvm::ArrayRef<runtime::TensorClass> tensors,
                                            const SizeRanges &ranges, size_t count);

/// Visits every point of the ranges, or an even grid of them where there are very many.
void forEachSize(const SizeRanges &ranges, llvm::function_ref<void(llvm::ArrayRef<int64_t>)> visit);

} // namespace raddle::jit
