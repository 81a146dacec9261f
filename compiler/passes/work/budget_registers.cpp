// Moves registers from the producer, which needs few, to the consumers. Refuses tiles that no
// split comes near holding. Where threads load for themselves, it says how many CTAs should share
// an SM, or ptxas would save registers by waiting for one load before it starts the next.
//
//     role producer ...            role producer ... registers 40
//     role consumer ...      →     role consumer ... registers 232
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/model/estimate.h"
#include "compiler/model/resources.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

LogicalResult checkFit(RoleOp role, int64_t need, int64_t budget, int64_t spillFactor) {
  // An MMA's accumulator can't spill.
  int64_t accumulator = 0;
  RankedTensorType largest;
  role.walk([&](Operation *op) {
    for (Value result : op->getResults()) {
      if (!isa<RankedTensorType, PendingType>(result.getType()))
        continue;
      if (!largest || tileOf(result).getNumElements() > largest.getNumElements())
        largest = tileOf(result);
      if (isa<MmaOp>(op))
        accumulator = std::max(accumulator, layoutOf(result).valueCount());
    }
  });
  if (accumulator <= budget && need <= spillFactor * budget)
    return success();
  return emitError(role.getLoc()) << "the tiles need " << need << " registers in each of "
                                  << role.getReplicaThreads() << " threads, which have " << budget
                                  << " for them. "
                                  << shrinkAdvice(role->getParentOfType<tile::KernelOp>(),
                                                  largest.getShape());
}

} // namespace

LogicalResult budgetRegisters(tile::KernelOp kernel, const PassContext &context) {
  const Target &target = context.target;
  const Heuristics &tuned = target.heuristics;
  RoleOp consumer = consumerOf(kernel), producer = roleOf(kernel, RoleKind::Producer);
  RoleOp rescaler = roleOf(kernel, RoleKind::Rescaler);
  int64_t count = consumer.getTotalWarpgroups();
  int64_t need = peakRegisters(*consumer.getBody(), consumer.getReplicaThreads());
  if (failed(checkFit(consumer, need, tileRegisters(target, count, producer != nullptr),
                      tuned.spillFactor)))
    return failure();
  if (!contains<AsyncMma>(kernel) && !contains<ChannelOp>(kernel)) {
    int64_t ctas = occupancyOf(likelyFootprint(kernel, target), target.sm).ctas;
    // Given no count, ptxas may spill to reach one of its own.
    if (context.hasSpilled)
      ctas /= 2;
    kernel->setAttr(residentCtasAttribute, Builder(kernel).getI32IntegerAttr(
                                               static_cast<int32_t>(std::max<int64_t>(ctas, 1))));
  }
  int64_t warpgroups = count + (rescaler ? 2 : 1), even = evenRegisters(target, warpgroups);
  if (!producer || !tradesRegisters(target, warpgroups, need))
    return success();

  int64_t pool = even * warpgroups - (rescaler ? tuned.rescalerRegisters : 0);
  auto leftBy = [&](int64_t kept) { return shareOf(target, pool - kept, count); };
  SmallVector<CopyOp> copies = collect<CopyOp>(producer);
  bool movesElements =
      llvm::any_of(copies, [](CopyOp copy) { return !copy.getTma() && !copy.getAsync(); });
  bool addressesRows =
      llvm::any_of(copies, [](CopyOp copy) { return copy.getAsync() && !isRowCopy(copy); });
  bool issues = hasWorkFor(producer, RoleKind::Issuer);
  int64_t kept = movesElements ? tuned.threadProducerRegisters : tuned.tmaProducerRegisters;
  if (collect<GridOp>(kernel).front().getUncounted() &&
      need + tuned.comfortableSlack <= leftBy(tuned.walkingProducerRegisters))
    kept = std::max(kept, tuned.walkingProducerRegisters);
  while (issues && kept < tuned.issuerRegisters &&
         need + 2 * tuned.comfortableSlack <= leftBy(kept + 2 * target.registerStep))
    kept += 2 * target.registerStep;
  // A producer with more to do than start TMA copies spills sooner than the consumers do.
  bool isBusy = issues || addressesRows || hasWorkFor(producer, RoleKind::Transposer);
  bool isLean = !isBusy && need + tuned.comfortableSlack > leftBy(kept);
  bool keepsPace = isBusy && !context.hasSpilled;
  if (!movesElements && isLean != context.hasSpilled)
    kept = target.minRegisters;
  // Beside consumers that have room, it is the transposer that has spilled.
  if (context.hasSpilled && !issues && !movesElements &&
      hasWorkFor(producer, RoleKind::Transposer) &&
      need + tuned.scalarRegisters <= leftBy(tuned.walkingProducerRegisters))
    kept = tuned.walkingProducerRegisters;
  while ((!keepsPace || movesElements) && kept > target.minRegisters &&
         need + tuned.scalarRegisters > leftBy(kept))
    kept -= target.registerStep;
  int64_t given = llvm::alignDown(leftBy(kept), target.registerStep);
  // `setmaxnreg` can only raise the consumers' count. Where the producer has none to spare, all
  // keep what they start with.
  if (given <= even)
    return success();
  kept = std::min(even, pool - given * count);

  if (rescaler)
    rescaler.setRegisters(tuned.rescalerRegisters);
  producer.setRegisters(kept);
  consumer.setRegisters(given);
  remark(consumer.getLoc(), "registers.split",
         "{producer} for the producer and {consumer} for each consumer thread, whose tiles take "
         "{tiles}",
         kept, given, need);
  return success();
}

} // namespace raddle
