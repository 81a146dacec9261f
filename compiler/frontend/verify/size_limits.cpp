// The limits on a kernel's size that hold for source and for the dialect's text alike.
#include "compiler/frontend/verify/verify.h"

#include "compiler/frontend/syntax/source.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

constexpr size_t maxOps = 20'000;
constexpr size_t maxBlocks = 64;
constexpr size_t maxViewDepth = 16;
constexpr int64_t maxElements = int64_t{1} << 25;
/// Every thread of a warpgroup computes a scalar.
constexpr int64_t leastElements = 128;

size_t depthOf(tile::SubviewOp view) {
  size_t depth = 0;
  for (; view; view = view.getSource().getDefiningOp<tile::SubviewOp>())
    ++depth;
  return depth;
}

} // namespace

LogicalResult verifySize(tile::KernelOp kernel) {
  for (auto [count, limit, what] :
       {std::tuple<size_t, size_t, StringRef>{kernel.getBody()->getNumArguments(), maxNames,
                                              "arguments"},
        {kernel.getDimensions().size(), maxNames, "dimensions"},
        {llvm::range_size(kernel.getOps<tile::RequireOp>()), maxNames, "requirements"},
        {llvm::range_size(kernel.getOps<tile::ParallelOp>()), maxBlocks, "parallel blocks"}})
    if (count > limit)
      return kernel.emitError() << "this kernel has " << count << " " << what
                                << ", and the limit is " << limit;

  size_t ops = 0;
  WalkResult walked = kernel.getBody()->walk([&](Operation *op) -> WalkResult {
    if (!isa<arith::ConstantOp>(op) && ++ops > maxOps)
      return op->emitError() << "by here the kernel has more than " << maxOps
                             << " operations, which is the limit; use a run-time loop";
    if (depthOf(dyn_cast<tile::SubviewOp>(op)) > maxViewDepth)
      return op->emitError() << "views of views are nested more than " << maxViewDepth
                             << " deep, which is the limit; take this one from the tensor";
    return WalkResult::advance();
  });
  return failure(walked.wasInterrupted());
}

LogicalResult verifyCodeSize(tile::KernelOp kernel) {
  int64_t elements = 0;
  auto count = [&](Operation *op) -> WalkResult {
    if (isa<tile::CustomGradientOp>(op) || op->getParentOfType<tile::CustomGradientOp>())
      return WalkResult::advance();
    int64_t largest = leastElements;
    for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
      if (auto tile = dyn_cast<RankedTensorType>(type))
        largest = std::max(largest, tile.getNumElements());
    elements += isa<arith::ConstantOp>(op) ? 0 : largest;
    if (elements <= maxElements)
      return WalkResult::advance();
    return op->emitError()
           << "by here the kernel's operations work on more than " << maxElements
           << " elements, which is the limit; use smaller tiles, or a run-time loop";
  };
  return failure(kernel.walk(count).wasInterrupted());
}

} // namespace raddle::frontend
