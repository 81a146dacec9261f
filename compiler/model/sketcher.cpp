#include "compiler/model/sketcher.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/costs.h"
#include "compiler/model/estimate.h"
#include "compiler/model/resources.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

using runtime::Expr;

constexpr std::array<int64_t, 4> sampledSixths{0, 2, 4, 6};
constexpr int64_t lineBytes = 128;

double elementBytesOf(WindowOp window) {
  return static_cast<double>(bytesOf(window.getElementType())) /
         static_cast<double>(elementsPerByte(window));
}

/// By Simpson's 3/8 rule.
Symbol meanOf(ArrayRef<Symbol> values) {
  if (llvm::all_equal(llvm::map_range(values, std::mem_fn(&Symbol::expr))))
    return values.front();
  return (values[0] + values[3] + (values[1] + values[2]) * 3) / 8;
}

/// By each thread at the start, before budget-registers has run.
int64_t heldRegisters(tile::KernelOp kernel, const Footprint &footprint, const Target &target) {
  RoleOp consumer = consumerOf(kernel);
  int64_t warpgroups = footprint.threads / warpgroupSize, even = evenRegisters(target, warpgroups);
  if (roleOf(kernel, RoleKind::Producer))
    return tradesRegisters(target, warpgroups,
                           peakRegisters(*consumer.getBody(), consumer.getReplicaThreads()))
               ? even
               : footprint.registers;
  // Threads that fetch their own operands keep many addresses, and ptxas starts their loads early.
  if (contains<MmaOp>(consumer))
    return std::min(footprint.registers * 4 / 3, even);
  return footprint.registers;
}

} // namespace

double crowdingOf(tile::KernelOp kernel, const Target &target) {
  RoleOp role = consumerOf(kernel);
  return static_cast<double>(peakRegistersFused(*role.getBody(), role.getReplicaThreads())) /
         static_cast<double>(tileRegisters(target, role.getTotalWarpgroups(),
                                           roleOf(kernel, RoleKind::Producer) != nullptr));
}

Sketcher::Sketcher(tile::KernelOp kernel, const Target &target, const Card &card, Formula &formula)
    : kernel(kernel), target(target), card(card), formula(formula) {
  for (int64_t sixths : sampledSixths)
    places.emplace_back(formula, sixths);
}

void Sketcher::countWork(TensorClasses classes) {
  tensors = classes;
  RoleOp role = consumerOf(kernel);
  sketch.warpgroups = static_cast<double>(role.getWarpgroups());
  sketch.replicas = static_cast<double>(role.getReplicas());
  sketch.repeats = static_cast<double>(roundsOf(kernel).count);
  sketch.hasChannels = contains<CopyOp>(role);
  sketch.multiplies = contains<AsyncMma>(role);

  Runs items(places.size(), 1);
  role.walk([&](tile::ParallelOp level) {
    for (auto [product, place] : llvm::zip(items, places))
      for (Value count : level.getCounts())
        product = product * place.itemsOf(count);
  });
  sketch.items = meanOf(items);
  visit(*workOf(kernel).getBody(), Runs(places.size(), 1), nullptr);

  std::map<std::pair<unsigned, bool>, Symbol> left;
  std::map<unsigned, size_t> firstLoops;
  for (auto [access, stream] : llvm::zip(accesses, sketch.streams)) {
    unsigned argument = access.op.getWindowOp().getArgument();
    if (!stream.writes && sketch.stretches[access.stretch].costs.isInLoop &&
        firstLoops.try_emplace(argument, access.stretch).first->second != access.stretch)
      sketch.reloaded += stream.bytes;
    // What many items load comes from memory once. A loop's parts stay in L2.
    Value tensor = kernel.getBody()->getArgument(argument);
    stream.isPart = llvm::any_of(tensor.getUsers(), llvm::IsaPred<ReserveOp>);
    if (stream.isPart)
      continue;
    Symbol &size = left.try_emplace({argument, stream.writes}, bytesIn(tensor)).first->second;
    stream.fromMemory = min(size, stream.bytes * sketch.items);
    size = size - stream.fromMemory;
  }
}

Symbol Sketcher::bytesIn(Value tensor) {
  auto view = cast<tile::ViewType>(tensor.getType());
  Symbol size = static_cast<double>(bytesOf(view.getElementType())) /
                (tile::isPacked(view.getElementType()) ? 2 : 1);
  for (int64_t axis : llvm::seq(view.getRank()))
    size = size * places.front().extentOf(tensor, axis);
  return size;
}

void Sketcher::countSharers(ArrayRef<unsigned> axes, int64_t band, int64_t cluster) {
  tile::ParallelOp work = workOf(kernel);
  auto counts = llvm::map_to_vector(
      axes, [&](unsigned axis) { return max(places[1].itemsOf(work.getCounts()[axis]), 1); });
  // Of `ctas` consecutive items, those that differ only along axes that don't move the window.
  auto sharers = [&](WindowOp window, Symbol ctas, int64_t width) {
    Symbol product = 1;
    for (auto [position, count] : llvm::enumerate(counts)) {
      Symbol side = min(count, ctas);
      if (position == 0 && band > 1)
        side = min(side, max(static_cast<double>(width), ctas / counts[1]));
      ctas = ctas / side;
      if (!moves(window, work.getIndices()[axes[position]]))
        product = product * side;
    }
    return product;
  };
  // Without clusters, neighbours mostly run on the two SMs of a TPC.
  auto together = static_cast<double>(std::max<int64_t>(cluster, 2));
  auto sms = static_cast<double>(card.multiprocessors);
  for (auto [access, stream] : llvm::zip(accesses, sketch.streams)) {
    if (stream.writes)
      continue;
    WindowOp window = access.op.getWindowOp();
    Symbol near = sharers(window, together, target.heuristics.narrowBand);
    stream.near = near - 1;
    stream.far = max(sharers(window, min(max(sketch.items, 1), sms), band) - near, 0) /
                 static_cast<double>(card.gpcs);
  }
}

void Sketcher::visit(Block &block, const Runs &runs, scf::ForOp loop) {
  size_t position = sketch.stretches.size();
  sketch.stretches.push_back({.costs = {.isInLoop = loop != nullptr},
                              .runs = meanOf(runs),
                              .mostRuns = max(runs.front(), runs.back())});
  loops.push_back(loop ? std::optional(loop.getLoc()) : std::nullopt);
  auto times = [&](auto factorAt) {
    Runs product;
    for (auto [own, place] : llvm::zip(runs, places))
      product.push_back(own * factorAt(place));
    return product;
  };
  for (Operation &op : block) {
    if (auto inner = dyn_cast<scf::ForOp>(op)) {
      visit(*inner.getBody(), times([&](Counts &at) {
        return tile::isUnbounded(inner)
                   ? Symbol(static_cast<double>(guessedTrips))
                   : max(at.of(inner.getUpperBound()) - at.of(inner.getLowerBound()), 0);
      }),
            inner);
    } else if (auto branch = dyn_cast<scf::IfOp>(op); branch && !isTurn(branch)) {
      auto taken = [&](Counts &at) { return at.of(branch.getCondition()); };
      visit(*branch.thenBlock(), times(taken), loop);
      if (branch.elseBlock())
        visit(*branch.elseBlock(), times([&](Counts &at) { return 1 - taken(at); }), loop);
    } else if (!isa<FindOp, CountOp>(op)) {
      op.walk([&](Operation *each) {
        if (each->getNumRegions() == 0)
          addCosts(each, sketch.stretches[position].costs);
        if (auto access = dyn_cast<GlobalAccess>(each))
          addBytes(access, position);
      });
    }
  }
}

void Sketcher::addCosts(Operation *op, StretchCosts &costs) const {
  if (isPure(op) && llvm::none_of(op->getResults(), [](Value each) { return tileOf(each); }))
    return;
  Cost cost = costOf(op, target, card, tensors, {});
  auto actors = static_cast<double>(actorsAt(op));
  const PerUnit &cycles = cost.demand.cycles;
  costs.tensor += cycles[Unit::Tensor] * actors;
  costs.shared += cycles[Unit::Smem] * actors;
  if (auto copy = dyn_cast<CopyOp>(op)) {
    auto stages = static_cast<double>(copy.getChannelOp().getStages());
    costs.stages = costs.stages > 0 ? std::min(costs.stages, stages) : stages;
    SharedLayout layout = copy.getBufferType().getLayout();
    costs.boxes += copy.getTma() ? static_cast<double>(layout.slabCount()) : 0;
    // One warpgroup will do what all the consumers are costed as doing here.
    costs.copying += copy.getTma() ? 0 : cost.duration * actors;
    return;
  }
  costs.channels += isa<WaitOp>(op);
  costs.signals += isa<WaitOp, ReleaseOp, AsyncMma, SyncOp>(op);
  if (auto access = dyn_cast<GlobalAccess>(op))
    costs.storesByTma |= access.writes() && access.getTma();
  if (isa<MaskOp>(op) || (isa<arith::SelectOp>(op) && op->getOperand(0).getDefiningOp<MaskOp>())) {
    if (costs.isInLoop) {
      costs.masking += cycles[Unit::Alu] * actors;
      return;
    }
  }
  costs.vector += cycles[Unit::Alu] * actors;
  costs.special += cycles[Unit::Sfu] * actors;
  double issuing = std::max(card.issueInterval * cycles[Unit::Alu], cycles.most());
  costs.alone += std::min(issuing, cost.duration);
  costs.latency += std::max(cost.duration - issuing, 0.0);
  // A loop with a channel starts its small loads early.
  if (isa<LoadOp, GatherOp>(op) && tileOf(op->getResult(0))) {
    bool isEarly = costs.isInLoop && !op->getBlock()->getOps<CopyOp>().empty() &&
                   layoutOf(op->getResult(0)).valueCount() <= target.heuristics.mostValuesInFlight;
    (isEarly ? costs.loadsEarly : costs.awaitsLoad) = true;
  }
}

/// In the tensor's elements, which a window of pairs has twice as many of as its own.
double Sketcher::spanOf(WindowOp window, int64_t axis) const {
  bool countsPairs =
      isPair(window.getElementType()) && axis == tensors[window.getArgument()].unitAxis;
  return static_cast<double>(window.getSpan(axis) * (countsPairs ? 2 : 1));
}

/// On average, where tiles cover the axis.
Symbol Sketcher::spanInside(WindowOp window, int64_t axis) {
  double span = spanOf(window, axis);
  Counts &first = places.front();
  Symbol extent = first.extentOf(window.getTensor(), axis);
  if (const int64_t *bound = llvm::find(window.getBoundedAxes(), axis);
      bound != window.getBoundedAxes().end()) {
    size_t position = bound - window.getBoundedAxes().begin();
    extent = max(first.of(window.getUpper()[position]) - first.of(window.getLower()[position]), 0);
  }
  return extent / max(ceil(extent / span), 1);
}

/// The share of a window's pieces that lie in two cache lines, by the least aligned of its strides.
Symbol Sketcher::straddlingShare(WindowOp window, int64_t pieceBytes) {
  using enum Expr::Op;
  unsigned tensor = window.getArgument();
  Symbol share;
  for (int64_t bytes = pieceBytes; bytes > SharedLayout::chunkBytes; bytes /= 2) {
    Expr step = Expr::constant(bytes * elementsPerByte(window) / bytesOf(window.getElementType()));
    Symbol rest;
    for (int32_t axis : llvm::seq<int32_t>(window.getOffsets().size()))
      if (axis != tensors[tensor].unitAxis)
        rest += {formula,
                 Expr::apply(ToReal, {Expr::apply(Mod, {Expr::leaf(Stride, tensor, axis), step})})};
    share += min(rest, 1) * (static_cast<double>(bytes) / 2 / lineBytes);
  }
  return share;
}

void Sketcher::addBytes(GlobalAccess op, size_t stretch) {
  WindowOp window = op.getWindowOp();
  if (window.getAxes().empty())
    return;
  std::optional<int> along = contiguousAxis(window, tensors);
  auto copy = dyn_cast<CopyOp>(op.getOperation());
  Symbol rows = 1, rowBytes = elementBytesOf(window), straddles;
  for (auto [position, axis] : llvm::enumerate(window.getAxes())) {
    bool isRow = along == position;
    Symbol &factor = isRow ? rowBytes : rows;
    factor = factor * (op.isIndexed() && !isRow ? static_cast<double>(window.getSpan(axis))
                                                : spanInside(window, axis));
  }
  Symbol bytes = rows * rowBytes, pieces, filled;
  Stretch<Symbol> &own = sketch.stretches[stretch];
  if (op.getTma()) {
    int64_t width = copy ? copy.getBufferType().getLayout().swizzleBytes
                         : static_cast<int64_t>(cast<StagedStoreOp>(op).getPieceBytes());
    pieces = rows * ceil(rowBytes / static_cast<double>(width));
    straddles = kernel.isScratch(window.getArgument()) ? 0 : straddlingShare(window, width);
    filled = copy ? copiedBytesOf(copy) - bytes : 0;
  }
  accesses.push_back({op, stretch, pieces});
  sketch.streams.push_back({.writes = op.writes(),
                            .adds = op.getAdd(),
                            .byTma = op.getTma(),
                            .bytes = bytes * own.runs,
                            .rows = rows * own.runs,
                            .pieces = pieces * own.runs,
                            .filled = filled * own.runs,
                            .straddles = straddles});
  (op.writes() ? own.stored : own.loaded) += bytes;
  if (op.getTma())
    return;
  own.rows += rows;
  // Past the tensor's edge an instruction moves nothing, and is issued all the same.
  if (!copy) {
    const RegisterLayout &layout = layoutOf(op.writes() ? op->getOperand(0) : op->getResult(0));
    int64_t length = along ? vectorLength(window, tensors, layout.runLength(*along)) : 1;
    own.costs.accesses += static_cast<double>(layout.valueCount()) / static_cast<double>(length);
  }
}

/// On average, with the zeros that TMA gives outside the tensor.
Symbol Sketcher::copiedBytesOf(CopyOp copy) {
  WindowOp window = copy.getWindowOp();
  SharedLayout layout = copy.getBufferType().getLayout();
  Symbol bytes = elementBytesOf(window);
  for (auto [position, axis] : llvm::enumerate(window.getAxes())) {
    double span = spanOf(window, axis);
    bool isRow = std::cmp_equal(position, layout.contiguousAxis);
    if (isRow ? !skipsOutsideSlabs(copy) : !skipsOutsideRows(copy)) {
      bytes = bytes * span;
      continue;
    }
    double step = isRow ? static_cast<double>(layout.slabWidth()) : 1;
    Symbol extent = places.front().extentOf(window.getTensor(), axis);
    bytes = bytes * (isRow ? ceil(extent / step) * step / max(ceil(extent / span), 1)
                           : spanInside(window, axis));
  }
  return bytes;
}

void Sketcher::countRequests() {
  GridOp grid = gridOf(kernel);
  sketch.isPersistent = grid.getPersistent();
  sketch.cluster = static_cast<double>(grid.getClusterSize());
  Counts host(formula, 0);
  kernel.walk([&](TicketsOp tickets) { sketch.draws = host.of(tickets.getDrawn()); });
  for (auto [access, stream] : llvm::zip(accesses, sketch.streams)) {
    if (auto copy = dyn_cast<CopyOp>(access.op.getOperation()); copy && copy.getMulticast())
      stream.multicasts = host.of(copy.getChannelOp().getMulticast());
    // Each CTA starts only its share of a multicast.
    Symbol pieces = access.pieces / (stream.multicasts * (sketch.cluster - 1) + 1);
    Stretch<Symbol> &stretch = sketch.stretches[access.stretch];
    (stream.writes ? stretch.storedPieces : stretch.pieces) += pieces;
    stretch.straddling += stream.writes ? 0 : pieces * stream.straddles;
  }
}

Sketch<Symbol> Sketcher::finish(const LoopSchedules &schedules) {
  for (auto [stretch, loop] : llvm::zip(sketch.stretches, loops)) {
    stretch.costs.overlaps = loop && schedules.overlapped.contains(*loop);
    sketch.decodes |= loop && schedules.interleaved.contains(*loop);
    stretch.costs.pingpongs = loop && schedules.alternating.contains(*loop);
  }
  std::erase_if(sketch.stretches, [](const Stretch<Symbol> &stretch) {
    return stretch.costs.alone + stretch.costs.latency + stretch.costs.stages == 0;
  });
  kernel.walk([&](CopyOp copy) {
    if (isElected(copy) && startsUnderPredecessor(copy->getParentOfType<WarpRangeOp>()))
      sketch.earlyBytes += static_cast<double>(copiedBytes(copy) * copy.getChannelOp().getStages());
  });
  sketch.crowding = crowdingOf(kernel, target);
  Footprint footprint = likelyFootprint(kernel, target);
  footprint.registers = heldRegisters(kernel, footprint, target);
  sketch.ctasPerSm =
      static_cast<double>(std::max<int64_t>(occupancyOf(footprint, target.sm).ctas, 1));
  auto sms = static_cast<double>(card.multiprocessorsFor(gridOf(kernel).getClusterSize()));
  sketch.itemsPerSm = ceil(sketch.items / sms);
  sketch.rounds = ceil(sketch.itemsPerSm / sketch.ctasPerSm);
  sketch.pairedRounds = ceil(sketch.rounds / 2) * 2;
  return std::move(sketch);
}

} // namespace raddle
