// Unrolls a short loop of dots inside another loop, where shared memory has room for the tiles of
// all its iterations. The outer loop is then straight code, which can be pipelined.
//
//     for j {                                           for j {
//       for d in 0:2 { s += dot(q[d], k[j, d]) }   →      s += dot(q[0], k[j, 0])
//       ...                                               s += dot(q[1], k[j, 1])
//     }                                                   ...

#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// What the kernel's loads would take with `inner` unrolled, with two slots for each that `outer`
/// or another loop streams.
int64_t bytesUnrolled(scf::ForOp inner, scf::ForOp outer, int64_t trips) {
  int64_t bytes = 0;
  outer->getParentOfType<tile::KernelOp>().walk([&](GlobalAccess access) {
    WindowOp window = access.getWindowOp();
    bool isStreamed = inner->isAncestor(access)
                          ? access.isIndexed() || moves(window, outer.getInductionVar())
                          : access->getParentOfType<scf::ForOp>() != nullptr;
    if (!access.writes())
      bytes += computeProduct(window.getShape()) * bytesOf(window.getElementType()) *
               (inner->isAncestor(access) ? trips : 1) * (isStreamed ? 2 : 1);
  });
  return bytes;
}

bool unrollIfShort(scf::ForOp loop, const Target &target) {
  auto outer = dyn_cast<scf::ForOp>(loop->getParentOp());
  std::optional<APInt> count = loop.getStaticTripCount();
  int64_t dots = std::ssize(collect<tile::DotOp>(loop));
  if (!outer || !count || dots == 0 || count->ugt(target.heuristics.mostUnrolled) ||
      collect<scf::ForOp>(loop).size() > 1)
    return false;
  int64_t trips = count->getSExtValue();
  auto isExact = [](tile::DotOp dot) { return getElementTypeOrSelf(dot.getLhs()).isF32(); };
  // In a perfect nest the inner loop is as good to pipeline, and its slots are smaller.
  bool isPerfect = std::ssize(collect<tile::DotOp>(outer)) == dots;
  if (isPerfect || llvm::any_of(collect<tile::DotOp>(outer), isExact) ||
      trips * dots > target.heuristics.mostUnrolledDots ||
      bytesUnrolled(loop, outer, trips) + 4 * target.heuristics.spareBytes > target.sharedBytes)
    return false;

  remark(loop.getLoc(), "loop.unrolled", "its {trips} iterations become part of the loop around it",
         trips);
  IRRewriter rewriter(loop);
  SmallVector<Value> state(loop.getInitArgs());
  for (int64_t trip : llvm::seq(trips)) {
    IRMapping mapping;
    Value offset = rewriter.createOrFold<arith::MulIOp>(
        loop.getLoc(), loop.getStep(),
        arith::ConstantIntOp::create(rewriter, loop.getLoc(), trip, 64));
    mapping.map(loop.getInductionVar(),
                rewriter.createOrFold<arith::AddIOp>(loop.getLoc(), loop.getLowerBound(), offset));
    mapping.map(loop.getRegionIterArgs(), state);
    for (Operation &op : loop.getBody()->without_terminator())
      rewriter.clone(op, mapping);
    state = llvm::map_to_vector(loop.getYieldedValues(),
                                [&](Value v) { return mapping.lookupOrDefault(v); });
  }
  rewriter.replaceOp(loop, state);
  return true;
}

} // namespace

LogicalResult unrollLoops(tile::KernelOp kernel, const PassContext &context) {
  auto unroll = [&](scf::ForOp loop) { return unrollIfShort(loop, context.target); };
  return llvm::count_if(collect<scf::ForOp>(kernel), unroll) > 0 ? simplify(kernel, context)
                                                                 : success();
}

} // namespace raddle
