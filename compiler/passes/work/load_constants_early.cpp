// Lets constant tensors load while the launch before still runs. A loader that reads nothing else
// needn't wait for that launch. One that does gives its constant copies to a spare warp, and both
// then commit each slot.
//
//     loader { for { acquire                 loader { for { acquire; copy w; commit } }
//                    copy x; copy w     →    loader { for { acquire; copy x; commit } }
//                    commit } }
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/remarks.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

bool movesConstant(Operation *op) { return isa<CopyOp, PrefetchOp>(op) && !needsPredecessor(op); }

void eraseCopies(WarpRangeOp loader, bool constant) {
  loader.walk([&](Operation *op) {
    if (isa<CopyOp, PrefetchOp>(op) && movesConstant(op) == constant)
      op->erase();
  });
  eraseDeadOps(loader);
}

/// The loader's twin on `warp`, which takes its constant copies. Null if those need what the launch
/// before computes.
WarpRangeOp splitOff(WarpRangeOp loader, int64_t warp) {
  auto twin = cast<WarpRangeOp>(OpBuilder(loader).clone(*loader));
  twin.setFirstWarp(warp);
  twin.walk([](WorkLoopOp loop) { loop.setDraws(false); });
  eraseCopies(twin, /*constant=*/false);
  if (!startsUnderPredecessor(twin) || contains<ReceiveOp>(twin)) {
    twin.erase();
    return nullptr;
  }
  eraseCopies(loader, /*constant=*/true);
  return twin;
}

void report(Operation *scope, function_ref<void(CopyOp)> say) {
  for (CopyOp copy : collect<CopyOp>(scope))
    if (movesConstant(copy))
      say(copy);
}

void reportLate(Operation *scope, StringRef reason) {
  report(scope, [&](CopyOp copy) {
    remark(copy.getLoc(), "constant.missed", "{tensor} waits for the launch before: {reason}",
           nameOf(copy.getWindowOp()), reason);
  });
}

} // namespace

LogicalResult loadConstantsEarly(tile::KernelOp kernel, const PassContext &) {
  RoleOp producer = roleOf(kernel, RoleKind::Producer);
  if (!producer) {
    reportLate(kernel, "there is no producer");
    return success();
  }
  auto ranges = llvm::to_vector(producer.getOps<WarpRangeOp>());
  int64_t spare = 0;
  for (WarpRangeOp range : ranges)
    if (range.getKind() != RoleKind::Issuer)
      spare = std::max<int64_t>(spare, range.getFirstWarp() + range.getWarps());

  for (WarpRangeOp loader : ranges) {
    if (!containsOp(loader, movesConstant))
      continue;
    if (!loader.getElected()) {
      reportLate(loader, contains<FindOp>(loader) ? "the producer searches for what to load next"
                                                  : "threads copy another operand");
      continue;
    }
    WarpRangeOp early = loader;
    if (!startsUnderPredecessor(loader)) {
      if (spare == loaderWarpsOf(kernel)) {
        reportLate(loader, "the producer has no warp to spare");
        continue;
      }
      early = splitOff(loader, spare);
      if (!early) {
        reportLate(loader, "its place depends on a tensor that isn't constant");
        continue;
      }
      ++spare;
    }
    report(early, [](CopyOp copy) {
      remark(copy.getLoc(), "constant.early", "{tensor} starts to load under the launch before",
             nameOf(copy.getWindowOp()));
    });
  }
  return success();
}

} // namespace raddle
