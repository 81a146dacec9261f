#include "compiler/driver/rehearsal.h"

#include "compiler/analysis/queries.h"
#include "compiler/frontend/signature.h"
#include "compiler/frontend/verify/verify.h"
#include "compiler/model/sketcher.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/pipeline.h"
#include "compiler/passes/work/work_order.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

using namespace mlir;

namespace raddle {
namespace {

/// No later pass makes up for tiles that need this many times the registers.
constexpr double hopelessCrowding = 1.25;

LogicalResult runAll(ArrayRef<KernelPass> passes, tile::KernelOp kernel) {
  return success(llvm::all_of(passes, [&](const KernelPass &pass) {
    return succeeded(runPass(pass, kernel, /*verifies=*/false));
  }));
}

/// With few registers to spare, a schedule may have two stages and still overlap next to nothing.
bool gains(const Remark &overlap) {
  auto field = [&](StringRef name) { return overlap.fields.getAs<IntegerAttr>(name).getInt(); };
  return 100 * field("cycles") < 99 * field("before");
}

FailureOr<Sketch<Symbol>> sketch(tile::KernelOp kernel, const Target &target,
                                 const Rehearsal &rehearsal, const LoopSchedules &schedules) {
  ArrayRef<KernelPass> left = pipeline();
  auto runThrough = [&](PassFunction *last) {
    size_t count = std::ranges::find(left, last, &KernelPass::run) - left.begin() + 1;
    return runAll(std::exchange(left, left.drop_front(count)).take_front(count), kernel);
  };
  if (failed(runThrough(useTensorMemory)))
    return failure();
  if (crowdingOf(kernel, target) > hopelessCrowding)
    return emitError(kernel.getLoc(), "the tiles need more registers than there are");
  if (failed(runThrough(synchronize)))
    return failure();

  Sketcher sketcher(kernel, target, rehearsal.card, rehearsal.formula);
  std::vector<runtime::TensorClass> tensors = tensorClassesOf(kernel);
  sketcher.countWork(tensors);
  FailureOr<WorkOrder> order = chooseWorkOrder(workOf(kernel), *contextOf(kernel));
  if (failed(order))
    return failure();
  sketcher.countSharers(order->axes, order->band, order->cluster);
  if (failed(runThrough(mapWork)))
    return failure();
  sketcher.countRequests();
  if (failed(runThrough(expandLoops)))
    return failure();
  return sketcher.finish(schedules);
}

} // namespace

FailureOr<std::vector<Sketch<Symbol>>> rehearse(ModuleOp module, const BackendOptions &options,
                                                const Rehearsal &rehearsal) {
  module.getContext()->loadDialect<sched::SchedDialect, cf::ControlFlowDialect>();
  LoopSchedules schedules;
  ScopedDiagnosticHandler listener(module.getContext(), [&](Diagnostic &diagnostic) {
    Remark remark = Remark::of(diagnostic).value_or(Remark());
    StringRef decision = remark.id;
    if ((decision == "overlap.stages" && gains(remark)) || decision == "seesaw.on")
      schedules.overlapped.insert(diagnostic.getLocation());
    if (decision == "overlap.interleaved")
      schedules.interleaved.insert(diagnostic.getLocation());
    if (decision == "pingpong.in_loop" || decision == "seesaw.on")
      schedules.alternating.insert(diagnostic.getLocation());
    return success(diagnostic.getSeverity() != DiagnosticSeverity::Error);
  });

  OwningOpRef<ModuleOp> copy = module.clone();
  tile::KernelOp whole = frontend::kernelOf(*copy);
  configure(whole, options.target, options.schedule, options.tensors);
  if (failed(frontend::verifyCodeSize(whole)) || failed(runAll(wholeKernelPasses(), whole)) ||
      failed(splitBlocks(*copy, rehearsal.block)))
    return failure();
  std::vector<Sketch<Symbol>> launches;
  for (tile::KernelOp kernel : copy->getOps<tile::KernelOp>()) {
    FailureOr<Sketch<Symbol>> own =
        sketch(kernel, *findTarget(options.target), rehearsal, schedules);
    if (failed(own))
      return failure();
    launches.push_back(std::move(*own));
  }
  return launches;
}

} // namespace raddle
