#include "compiler/passes/memory/slow_loads.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/resources.h"
#include "compiler/passes/tile/repack_operands.h"
#include "compiler/target/card.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

int64_t bytesIn(WindowOp window) {
  return computeProduct(window.getShape()) * bytesOf(window.getElementType());
}

/// What `cycles` more add to an iteration of the loop around `op`, in percent. An iteration takes
/// as long as its products or its loads do. Outside a loop, the sizes decide.
int64_t slowdownOf(Operation *op, int64_t cycles, const Target &target) {
  auto loop = op->getParentOfType<scf::ForOp>();
  if (!loop || waitsForMemoryAnyway(op))
    return 0;
  int64_t tensor = 0, bytes = 0;
  loop.walk([&](Operation *nested) {
    if (auto window = dyn_cast<WindowOp>(nested))
      bytes += bytesIn(window);
    if (!isa<AsyncMma>(nested))
      return;
    RankedTensorType lhs = tileOf(nested->getOperand(0)), rhs = tileOf(nested->getOperand(1));
    tensor += lhs.getNumElements() * rhs.getDimSize(1) /
              target.mmaAtom(lhs.getElementType())->productsPerCycle;
  });
  return 100 * cycles / std::max({tensor, bytes / target.cacheBytesPerCycle, int64_t{1}});
}

} // namespace

bool suitsNoCopy(Type type) { return tile::isPacked(type) || isa<Float8E8M0FNUType>(type); }

bool waitsForMemoryAnyway(Operation *op) {
  auto loop = op->getParentOfType<scf::ForOp>();
  return loop && containsOp(loop, [](Operation *nested) {
           return isa<LoadOp, GatherOp>(nested) &&
                  suitsNoCopy(getElementTypeOrSelf(nested->getResult(0)));
         });
}

void reportCopiedByThreads(WindowOp window, Operation *at, StringRef reason,
                           const PassContext &context) {
  // Launches that this would slow much take the repacked copy.
  int64_t cycles =
      isRepacked(window) ? 0 : bytesIn(window) * context.target.heuristics.unalignedCost / 1024;
  reportSlowPath(window.getLoc(), "load.by_threads", slowdownOf(at, cycles, context.target),
                 "{tensor} is copied by threads, which is slower: {reason}", nameOf(window),
                 reason);
}

void reportComputedOperands(RoleOp role, const PassContext &context) {
  // The MMAs hide about this much of their left operand's arithmetic, in percent of their time.
  constexpr int64_t hiddenInRegisters = 50;
  auto computes = [](Operation *op) {
    return op->hasTrait<OpTrait::Elementwise>() && tileOf(op->getResult(0)) &&
           isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
  };
  role.walk([&](Operation *user) {
    Value tile = isa<SmemStoreOp, MmaOp>(user) ? user->getOperand(0) : Value();
    if (!tile || !isInRegisters(tile) || !isDecoded(tile) || isInTurn(user) ||
        !isSharedByWorkItems(tile))
      return;
    llvm::SetVector<Operation *> makers = sourcesIn(*tile.getParentBlock(), tile.getDefiningOp());
    // Quantized weights are decoded each time on purpose, since they then take fewer bytes to load.
    auto loadsCodes = [&](Operation *op) {
      RankedTensorType codes = isa<LoadOp, SmemLoadOp>(op) ? tileOf(op->getResult(0)) : nullptr;
      Type element = codes ? codes.getElementType() : Type();
      return codes && (tile::isPacked(element) || element.isInteger(32) ||
                       (element.isInteger() && isa<MmaOp>(user)));
    };
    if (llvm::any_of(makers, loadsCodes))
      return;
    auto store = dyn_cast<SmemStoreOp>(user);
    auto cycles = static_cast<int64_t>(store ? alignedBytes(store.getBuffer().getType()) /
                                                   cardFor(context.target.name).sharedRate
                                             : 0);
    for (Operation *op : makers)
      cycles += role.getWarpgroups() * cyclesOf(op, context.target).vector();
    int64_t slowdown = slowdownOf(user, cycles, context.target) - (store ? 0 : hiddenInRegisters);
    if (slowdown >= 0 && llvm::any_of(makers, computes))
      reportSlowPath(
          tile.getLoc(), "mma.computed_operand", slowdown,
          "many work items compute this operand; compute it once, in a block of its own");
  });
}

void reportNotAhead(WindowOp window, Operation *at, StringRef id, StringRef reason,
                    const PassContext &context) {
  const Target &target = context.target;
  int64_t cycles = target.heuristics.cacheLatency + bytesIn(window) / target.cacheBytesPerCycle;
  bool isChosen = context.knobs.loadAhead.isPinnedOff() || context.knobs.specialize.isPinnedOff();
  reportSlowPath(window.getLoc(), id, isChosen ? 0 : slowdownOf(at, cycles, target),
                 "{tensor} is loaded into registers when it is needed: {reason}", nameOf(window),
                 reason);
}

} // namespace raddle
