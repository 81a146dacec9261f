#include "compiler/model/sketch.h"

#include "compiler/analysis/queries.h"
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
  return contains<MmaOp>(consumer) ? std::min(footprint.registers * 4 / 3, even)
                                   : footprint.registers;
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
  sketch.hasChannels = contains<CopyOp>(role);

  Runs items(places.size(), 1);
  role.walk([&](tile::ParallelOp level) {
    for (auto [product, place] : llvm::zip(items, places))
      for (Value count : level.getCounts())
        product = product * place.itemsOf(count);
  });
  sketch.items = meanOf(items);
  visit(*workOf(kernel).getBody(), Runs(places.size(), 1), nullptr);

  // What many items load comes from memory once. A loop's parts stay in L2.
  std::map<std::pair<unsigned, bool>, Symbol> moved;
  std::map<unsigned, size_t> firstLoops;
  for (Access &access : accesses) {
    unsigned tensor = access.op.getWindowOp().getArgument();
    const Stretch<Symbol> &stretch = sketch.stretches[access.stretch];
    moved[{tensor, access.op.writes()}] += access.bytes * stretch.runs;
    if (!access.op.writes() && stretch.costs.isInLoop &&
        firstLoops.try_emplace(tensor, access.stretch).first->second != access.stretch)
      sketch.reloaded += access.bytes * stretch.runs;
  }
  for (const auto &[stream, bytes] : moved) {
    Value tensor = kernel.getBody()->getArgument(stream.first);
    auto view = cast<tile::ViewType>(tensor.getType());
    Symbol size = static_cast<double>(bytesOf(view.getElementType())) /
                  (isa<Float4E2M1FNType>(view.getElementType()) ? 2 : 1);
    for (int64_t axis : llvm::seq(view.getRank()))
      size = size * places.front().extentOf(tensor, axis);
    if (llvm::none_of(tensor.getUsers(), llvm::IsaPred<ReserveOp>))
      sketch.memoryBytes += min(size, bytes * sketch.items);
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
        return max(at.of(inner.getUpperBound()) - at.of(inner.getLowerBound()), 0);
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
    if (copy.getTma() && layout.swizzleBytes < lineBytes)
      costs.narrowRows +=
          static_cast<double>(copiedBytes(copy)) / static_cast<double>(layout.swizzleBytes);
    // One warpgroup will do what all the consumers are costed as doing here.
    costs.copying += copy.getTma() ? 0 : cost.duration * actors;
    return;
  }
  costs.channels += isa<WaitOp>(op);
  if (auto access = dyn_cast<GlobalAccess>(op))
    costs.storesByTma |= access.writes() && access.getTma();
  if (isa<MaskOp>(op) || (isa<arith::SelectOp>(op) && op->getOperand(0).getDefiningOp<MaskOp>())) {
    if (costs.isInLoop) {
      costs.masking += cycles[Unit::Alu] * actors;
      return;
    }
  }
  costs.vector += std::max(cycles[Unit::Alu], cycles[Unit::Sfu]) * actors;
  costs.alone += cost.duration;
  // A loop with a channel starts its small loads early.
  if (isa<LoadOp, GatherOp>(op) && tileOf(op->getResult(0)))
    costs.awaitsLoad |=
        !costs.isInLoop || op->getBlock()->getOps<CopyOp>().empty() ||
        layoutOf(op->getResult(0)).valueCount() > target.heuristics.mostValuesInFlight;
}

/// On average, where tiles cover the axis.
Symbol Sketcher::spanInside(WindowOp window, int64_t axis) {
  auto span = static_cast<double>(window.getSpan(axis));
  Counts &first = places.front();
  Symbol extent = first.extentOf(window.getTensor(), axis);
  if (const int64_t *bound = llvm::find(window.getBoundedAxes(), axis);
      bound != window.getBoundedAxes().end()) {
    size_t position = bound - window.getBoundedAxes().begin();
    extent = max(first.of(window.getUpper()[position]) - first.of(window.getLower()[position]), 0);
  }
  return extent / max(ceil(extent / span), 1);
}

void Sketcher::addBytes(GlobalAccess op, size_t stretch) {
  WindowOp window = op.getWindowOp();
  if (window.getAxes().empty())
    return;
  std::optional<int> along = contiguousAxis(window, tensors);
  auto copy = dyn_cast<CopyOp>(op.getOperation());
  Symbol rows = 1, rowBytes = elementBytesOf(window), straddles;
  double allRows = 1;
  for (auto [position, axis] : llvm::enumerate(window.getAxes())) {
    auto span = static_cast<double>(window.getSpan(axis));
    bool isRow = along == position;
    Symbol &factor = isRow ? rowBytes : rows;
    factor = factor * (op.isIndexed() && !isRow ? span : spanInside(window, axis));
    allRows *= isRow ? 1 : span;
    if (!isRow && copy && !kernel.isScratch(window.getArgument())) {
      using enum Expr::Op;
      Expr line = Expr::constant(static_cast<int64_t>(lineBytes / elementBytesOf(window)));
      Expr stride = Expr::leaf(Stride, window.getArgument(), static_cast<int32_t>(axis));
      straddles = min(Symbol(formula, Expr::apply(ToReal, {Expr::apply(Mod, {stride, line})})), 1);
    }
  }
  Symbol bytes = rows * rowBytes;
  accesses.push_back({op, stretch, bytes, (allRows - rows) * rowBytes, straddles});
  Stretch<Symbol> &own = sketch.stretches[stretch];
  (op.writes() ? own.stored : own.loaded) += bytes;
  if (!op.getTma())
    own.rows += rows;
}

void Sketcher::countRequests() {
  GridOp grid = gridOf(kernel);
  sketch.isPersistent = grid.getPersistent();
  sketch.hasClusters = grid.getClusterSize() > 1;
  Counts host(formula, 0);
  kernel.walk([&](TicketsOp tickets) { sketch.draws = host.of(tickets.getDrawn()); });
  for (Access &access : accesses) {
    Stretch<Symbol> &stretch = sketch.stretches[access.stretch];
    auto copy = dyn_cast<CopyOp>(access.op.getOperation());
    Symbol asked = access.bytes;
    if (copy && copy.getMulticast())
      asked = asked / (host.of(copy.getChannelOp().getMulticast()) *
                           static_cast<double>(grid.getClusterSize() - 1) +
                       1);
    stretch.requested += asked;
    stretch.straddling += asked * access.straddles;
    if (copy && copy.getTma() && !skipsOutsideRows(copy))
      stretch.filled += access.outside;
  }
}

Sketch<Symbol> Sketcher::finish(const LoopSchedules &schedules) {
  for (auto [stretch, loop] : llvm::zip(sketch.stretches, loops)) {
    stretch.costs.overlaps = loop && schedules.overlapped.contains(*loop);
    stretch.costs.pingpongs = loop && schedules.alternating.contains(*loop);
  }
  std::erase_if(sketch.stretches, [](const Stretch<Symbol> &stretch) {
    return stretch.costs.alone == 0 && stretch.costs.stages == 0;
  });
  sketch.crowding = crowdingOf(kernel, target);
  Footprint footprint = likelyFootprint(kernel, target);
  footprint.registers = heldRegisters(kernel, footprint, target);
  sketch.registerShare = static_cast<double>(footprint.threads * footprint.registers) /
                         static_cast<double>(target.registerFile);
  sketch.ctasPerSm =
      static_cast<double>(std::max<int64_t>(occupancyOf(footprint, target.sm).ctas, 1));
  auto sms = static_cast<double>(card.multiprocessors);
  sketch.itemsPerSm = ceil(sketch.items / sms);
  sketch.rounds = ceil(sketch.itemsPerSm / sketch.ctasPerSm);
  sketch.pairedRounds = ceil(sketch.rounds / 2) * 2;
  return std::move(sketch);
}

} // namespace raddle
