// Adds the memories and the latencies to the cycles that resources.h gives.
#include "compiler/model/costs.h"

#include "compiler/analysis/dependences.h"
#include "compiler/model/resources.h"

#include <bit>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The loads, and their bytes, that a thread of the producer has registers for.
constexpr int64_t loadsInFlight = 16, bytesInFlight = 64;

int64_t valuesAlong(const RegisterLayout &layout, int axis) {
  int64_t count = 1;
  for (const Digit &digit : layout.valueDigits())
    count *= digit.axis == axis ? digit.extent : 1;
  return count;
}

/// Each band of rows reads its right operand anew.
double operandBytes(MmaOp mma, const MmaAtom &atom) {
  RankedTensorType lhs = tileOf(mma.getLhs());
  const RegisterLayout &sums = layoutOf(mma);
  int64_t lines = sums.valueCount() * warpgroupSize / atom.rows();
  if (isa<BufferType>(mma.getLhs().getType()))
    lines += valuesAlong(sums, mma.getSwapped()) / valuesAlong(atom.accumulator, 0) * atom.rows();
  return lines * lhs.getDimSize(1) * bytesOf(lhs.getElementType());
}

double operandBytes(TmemMmaOp mma) {
  auto lhs = dyn_cast<BufferType>(mma.getLhs().getType());
  int64_t bands = llvm::divideCeilSigned(tileOf(mma.getLhs()).getDimSize(0), bandRows);
  return bands * mma.getRhs().getType().getLayout().bytes() + (lhs ? lhs.getLayout().bytes() : 0);
}

class CostBuilder {
public:
  CostBuilder(Operation *op, const Target &target, const Card &card)
      : op(op), target(target), card(card), actors(actorsAt(op)) {}

  Cost build(TensorClasses tensors, const Traffic &traffic) {
    cost = {.activity = activityOf(op, target), .traffic = traffic, .banks = bankUseOf(op)};
    if (isa<AsyncMma>(op))
      multiply();
    else
      compute();
    if (auto access = dyn_cast<GlobalAccess>(op))
      move(access, traffic);
    if (auto copy = dyn_cast<CopyOp>(op); copy && copy.getAsync())
      copyAsynchronously(copy, tensors);
    else if (copy && !copy.getTma())
      copyByThreads(copy, tensors);
    return cost;
  }

private:
  void multiply() {
    Type element = tileOf(cast<AsyncMma>(op).getLhs()).getElementType();
    const MmaAtom &atom = *target.mmaAtom(element);
    auto mma = dyn_cast<MmaOp>(op);
    double tensor = static_cast<double>(cyclesOf(op, target).tensor) / (mma ? 1 : actors);
    double bytes = mma ? operandBytes(mma, atom) : operandBytes(cast<TmemMmaOp>(op)) / actors;
    cost.demand.cycles[Unit::Tensor] = tensor;
    cost.demand.cycles[Unit::Smem] = bytes / card.sharedRate;
    cost.demand.flops = 2 * tensor * atom.productsPerCycle * (isPair(element) ? 2 : 1);
    cost.duration = card.sharedLatency;
    cost.latency = target.mma.latency;
  }

  void compute() {
    Cycles vector = cyclesOf(op, target);
    PerUnit &cycles = cost.demand.cycles;
    cycles[Unit::Alu] = vector.alu;
    cycles[Unit::Sfu] = vector.sfu;
    cycles[Unit::Smem] = static_cast<double>(cost.banks.passes) / actors;
    cost.duration = std::max(card.issueInterval * vector.alu, cycles.most());
    if (cost.duration > 0)
      cost.duration += card.resultLatency;
    cost.duration += exchanges() * card.sharedLatency;
    if (isa<SmemTransposeOp>(op)) {
      // Each warp keeps one matrix load ahead, which is 8 passes with its store.
      double rounds = cost.banks.leastPasses / 8.0 / warpsAt(op);
      cycles[Unit::Alu] = 2 * rounds * warpsAt(op);
      cost.duration = std::max(cost.duration, rounds * card.sharedLatency);
    }
  }

  /// The trips through shuffles or shared memory that the op makes one after another.
  double exchanges() const {
    if (auto reduce = dyn_cast<PartialReduceOp>(op); reduce && reduce.getAcrossLanes()) {
      const RegisterLayout &layout = layoutOf(reduce.getSource());
      return llvm::count_if(llvm::seq(std::countr_zero<uint64_t>(warpSize)), [&](int bit) {
        return layout.threadCoordinate(1 << bit)[reduce.getAxis()] != 0;
      });
    }
    // A wait for an MMA is on no barrier, and a write to shared memory has no result to wait for.
    if (op->hasTrait<Waits>())
      return !isa<AwaitOp>(op);
    return isa<ExchangeOp, tile::ShuffleOp, OrderOp, CopyOp, TmemStoreOp>(op) ||
           (op->getNumResults() > 0 &&
            llvm::any_of(accessesOf(op), std::not_fn(&MemoryAccess::isGlobal)));
  }

  void move(GlobalAccess access, const Traffic &traffic) {
    cost.demand.cycles[Unit::L2] =
        std::max(traffic.bytes / card.portRate, traffic.requestedBytes / card.cacheRate) / actors;
    cost.demand.memoryBytes = traffic.bytes * traffic.missShare / actors;
    cost.latency = card.cacheLatency;
    if (!access.writes())
      cost.latency +=
          (access.getTma() ? card.tmaLatency : 0) + traffic.missShare * card.missLatency;
  }

  /// The threads only start the copies. Pieces of under 16 bytes pass through L1, which is the same
  /// memory as the buffer's.
  void copyAsynchronously(CopyOp copy, TensorClasses tensors) {
    constexpr double instructionsPerCopy = 5, passesThroughCache = 3;
    int64_t bytes = asyncBytes(copy, tensors), warps = warpsAt(op);
    double instructions =
        instructionsPerCopy * copy.getBufferType().getLayout().bytes() / (bytes * warps * warpSize);
    cost.demand.cycles[Unit::Alu] = instructions * warps * warpSize / warpgroupSize / actors;
    cost.demand.cycles[Unit::Smem] *= bytes < SharedLayout::chunkBytes ? passesThroughCache : 1;
    cost.duration = card.issueInterval * instructions;
  }

  /// Each thread waits for one batch of loads before it starts the next, and so for its misses.
  void copyByThreads(CopyOp copy, TensorClasses tensors) {
    SharedLayout buffer = copy.getBufferType().getLayout();
    int64_t loadBytes = vectorLength(copy, tensors) * buffer.elementBytes, warps = warpsAt(op);
    // Contiguous rows are loaded as aligned words, and shifted into place.
    if (contiguousAxis(copy.getWindowOp(), tensors) == buffer.contiguousAxis)
      loadBytes = std::max<int64_t>(loadBytes, 4);
    int64_t loads = llvm::divideCeilSigned(buffer.bytes(), loadBytes * warps * warpSize);
    int64_t batches =
        llvm::divideCeilSigned(loads, std::min(loadsInFlight, bytesInFlight / loadBytes));
    // A load comes with its predicate, its address and the packing of its result.
    constexpr double instructionsPerLoad = 4;
    double instructions = instructionsPerLoad * loads;
    cost.demand.cycles[Unit::Alu] = instructions * warps * warpSize / warpgroupSize / actors;
    cost.duration =
        card.issueInterval * instructions + batches * (card.cacheLatency + card.missLatency);
  }

  Operation *op;
  const Target &target;
  const Card &card;
  int64_t actors;
  Cost cost;
};

} // namespace

Cost costOf(Operation *op, const Target &target, const Card &card, TensorClasses tensors,
            const Traffic &traffic) {
  return CostBuilder(op, target, card).build(tensors, traffic);
}

} // namespace raddle
