#include "compiler/model/scalar_tracer.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cmath>
#include <cstring>
#include <numbers>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// Limits on the iterations sampled: of one loop, and of a loop nest in all CTAs together. Beyond
/// that, an inner loop still gets a few, until the total reaches `deepest`.
constexpr int64_t mostSamples = 32, mostNestedSamples = 1024, deepest = 4096;
constexpr int64_t firstTrips = 16;
/// A loop that computes only integers is run in full, if it has at most this many trips.
constexpr int64_t mostScannedTrips = 512;

/// The element's bytes, zero-extended.
int64_t elementAt(const std::byte *data, int64_t position, int64_t bytes) {
  int64_t element = 0;
  std::memcpy(&element, data + position * bytes, bytes);
  return element;
}

Attribute numberOf(Type type, int64_t number) {
  return IntegerAttr::get(type, APInt(64, number).trunc(type.getIntOrFloatBitWidth()));
}

/// Whether an op only names or addresses things, so that it waits for nothing itself.
bool isBookkeeping(Operation *op) {
  return isa<ReinterpretOp, tile::BroadcastOp, arith::ConstantOp, PollOp>(op) ||
         (op->getNumResults() == 1 && !isa<RankedTensorType>(op->getResult(0).getType()) &&
          isPure(op));
}

} // namespace

/// Steps of the golden ratio avoid aliasing with any period that the work may have.
SmallVector<int64_t> samplePositions(int64_t count, int64_t most) {
  return llvm::map_to_vector(llvm::seq(std::min(count, most)), [&](int64_t i) {
    return count <= most ? i : static_cast<int64_t>(std::fmod(i * std::numbers::phi, 1) * count);
  });
}

ScalarTracer::ScalarTracer(tile::KernelOp kernel, const Workload &workload) : workload(workload) {
  for (auto [position, number] : workload.integers)
    if (Value argument = kernel.getBody()->getArgument(position); argument.getType().isInteger())
      set(argument, number);
  for (Operation &op : *kernel.getBody()) {
    if (auto shape = dyn_cast<tile::ShapeOp>(op))
      shapes[shape.getArgument()] = shape;
    else if (op.getNumRegions() == 0)
      perform(&op, 1);
  }
}

void ScalarTracer::sample(const Actor &traced, int64_t position, int64_t sampledCtas,
                          Visitor listener) {
  breadth = sampledCtas;
  start(traced, position, Mode::Spread, listener);
}

void ScalarTracer::sampleStart(const Actor &traced, int64_t position, Visitor listener) {
  breadth = 1;
  start(traced, position, Mode::Start, listener);
}

Trace ScalarTracer::unroll(const Actor &traced, int64_t position, size_t mostEvents) {
  limit = mostEvents;
  start(traced, position, Mode::Unroll, nullptr);
  return std::exchange(trace, {});
}

void ScalarTracer::start(const Actor &traced, int64_t position, Mode manner, Visitor listener) {
  std::tie(actor, cta, mode, visitor) = std::tuple(&traced, position, manner, listener);
  hasItem = false;
  auto role = dyn_cast<RoleOp>(actor->scope);
  run(*(role ? role : actor->scope->getParentOfType<RoleOp>()).getBody(), 1);
}

void ScalarTracer::run(Block &body, double times) {
  for (Operation &op : body) {
    if (!trace.isWhole)
      return;
    if (op.getNumRegions() == 0) {
      perform(&op, times);
    } else if (auto loop = dyn_cast<AnyLoop>(op)) {
      run(loop, times);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      run(branch, times);
    } else if (isa<FindOp, CountOp>(op)) {
      search(&op);
    } else if (auto each = dyn_cast<EachRingOp>(op)) {
      for (ring = 0; std::cmp_less(ring, each.getRings()); ++ring)
        run(*each.getBody(), times);
      ring = -1;
    } else if (!isa<WarpRangeOp>(op) || &op == actor->scope) {
      if (!isa<WarpRangeOp>(op))
        guesses.control.insert(&op);
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          run(inner, times);
    }
  }
}

void ScalarTracer::run(scf::IfOp branch, double times) {
  Block *taken =
      steer(branch.getCondition(), branch) != 0 ? branch.thenBlock() : branch.elseBlock();
  if (!taken)
    return;
  run(*taken, times);
  assign(branch.getResults(), taken->getTerminator()->getOperands());
}

/// Its loads hit the cache and run beside other work, so they aren't events.
void ScalarTracer::search(Operation *op) {
  std::optional<int64_t> first = steer(op->getOperand(0), op), end = steer(op->getOperand(1), op);
  known.erase(op->getResult(0));
  if (!first || !end)
    return;
  llvm::SaveAndRestore silent(actor, static_cast<const Actor *>(nullptr));
  Block &body = op->getRegion(0).front();
  int64_t index = *first, last = std::min(*end, *first + mostScannedTrips), taken = 0;
  for (; index < last && (isa<CountOp>(op) || taken == 0); ++index) {
    set(body.getArgument(0), index);
    run(body, 0);
    taken += steer(body.getTerminator()->getOperand(0), op) != 0;
  }
  if (isa<CountOp>(op))
    set(op->getResult(0), last > *first ? taken * (*end - *first) / (last - *first) : 0);
  else
    set(op->getResult(0), taken > 0 ? index - 1 : std::min(index, *end));
}

int64_t ScalarTracer::ticketAt(int64_t count) const {
  if (ticketRun > 0)
    return (count / ticketRun * takers + rank) * ticketRun + count % ticketRun;
  return count * takers + (count % 2 == 0 ? rank : takers - 1 - rank);
}

int64_t ScalarTracer::ticketsBefore(int64_t ticket) const {
  int64_t inRound = std::max<int64_t>(ticketRun, 1), count = ticket / (takers * inRound) * inRound;
  while (ticketAt(count) < ticket)
    ++count;
  return count;
}

void ScalarTracer::run(AnyLoop loop, double times) {
  std::optional<int64_t> first = steer(loop.getLowerBound(), loop);
  std::optional<int64_t> end = steer(loop.getUpperBound(), loop);
  if (tile::isUnbounded(loop)) {
    guesses.control.insert(loop);
    end.reset();
  }
  int64_t step = std::max<int64_t>(steer(loop.getStep(), loop).value_or(1), 1);
  int64_t trips = guessedTrips;
  if (first && end)
    trips = static_cast<int64_t>(
        std::clamp<__int128>((__int128{*end} - *first + step - 1) / step, 0, INT64_MAX / 2));
  auto work = dyn_cast<WorkLoopOp>(loop.getOperation());
  bool isTicketed = first && end && work && work.getTicketed();
  if (isTicketed)
    trips = ticketsBefore(*end) - ticketsBefore(*first);
  auto iterate = [&](int64_t trip, double weight) {
    known.erase(loop.getInductionVar());
    if (isTicketed)
      set(loop.getInductionVar(), ticketAt(ticketsBefore(*first) + trip));
    else if (first && end)
      set(loop.getInductionVar(), static_cast<int64_t>(*first + __int128{trip} * step));
    hasItem |= static_cast<bool>(work);
    run(*loop.getBody(), weight);
    assign(loop.getRegionIterArgs(), loop.getYieldedValues());
  };

  assign(loop.getRegionIterArgs(), loop.getInits());
  bool scans = !loop->use_empty() && trips <= mostScannedTrips &&
               llvm::all_of(loop->getResultTypes(), llvm::IsaPred<IntegerType>);
  bool isExact = first && end;
  if (mode == Mode::Unroll || scans) {
    for (int64_t trip = 0; trip < trips && trace.isWhole; ++trip)
      iterate(trip, times);
  } else if (mode == Mode::Start && !work && contains<WorkLoopOp>(loop)) {
    // The first outer items may have no work for this CTA.
    for (int64_t trip = 0; trip < std::min(trips, mostScannedTrips) && !hasItem; ++trip)
      iterate(trip, times);
    isExact &= !hasItem && trips <= mostScannedTrips;
  } else if (SmallVector<int64_t> chosen = chooseTrips(loop, trips); !chosen.empty()) {
    isExact &= std::ssize(chosen) == trips;
    breadth *= std::ssize(chosen);
    for (int64_t trip : chosen)
      iterate(trip, times * static_cast<double>(trips) / std::ssize(chosen));
    breadth /= std::ssize(chosen);
  }
  assign(loop->getResults(), loop.getRegionIterArgs());
  if (!isExact)
    for (Value result : loop->getResults())
      known[result].number = {};
}

SmallVector<int64_t> ScalarTracer::chooseTrips(AnyLoop loop, int64_t trips) const {
  int64_t most =
      std::clamp<int64_t>(mostNestedSamples / breadth, breadth < deepest ? 4 : 1, mostSamples);
  if (mode == Mode::Start)
    return samplePositions(std::min(trips, isOverWorkItems(loop) ? 1 : std::min(most, firstTrips)),
                           most);
  // Straight-line iterations all cost the same. A carried integer, such as which replica is next,
  // can only be followed through the first iterations.
  if (llvm::none_of(*loop.getBody(), llvm::IsaPred<AnyLoop, scf::IfOp, EachRingOp>))
    return samplePositions(trips, 1);
  bool counts = llvm::any_of(loop->getResultTypes(), llvm::IsaPred<IntegerType>);
  return samplePositions(counts ? std::min(trips, most) : trips, most);
}

void ScalarTracer::perform(Operation *op, double times) {
  Known result;
  bool givesInteger = op->getNumResults() == 1 && op->getResult(0).getType().isInteger();
  if (mode == Mode::Unroll || givesInteger) {
    for (Value operand : op->getOperands()) {
      Known source = known.lookup(operand);
      result.guessedFrom = std::max(result.guessedFrom, source.guessedFrom);
      // MMAs follow each other in their unit, and a loop carries what is still on its way.
      if (isa<AwaitOp>(op) ||
          !(isa<PendingType>(operand.getType()) || op->hasTrait<OpTrait::IsTerminator>()))
        result.after = std::max(result.after, source.after);
    }
  }
  if (givesInteger)
    compute(op, result);
  if (auto tickets = dyn_cast<TicketsOp>(op)) {
    rank = valueOf(tickets.getRank()).value_or(0);
    takers = valueOf(tickets.getTakers()).value_or(1);
    ticketRun = valueOf(tickets.getDrawn()) == 0 ? valueOf(tickets.getRun()).value_or(1) : 0;
  }
  if (actor && !isBookkeeping(op)) {
    if (mode == Mode::Unroll) {
      trace.events.push_back({op, ring, result.after});
      trace.isWhole = trace.events.size() < limit;
      bool lingers = isa<MmaOp, GlobalAccess>(op);
      result.after = lingers ? static_cast<int32_t>(trace.events.size() - 1) : -1;
    } else {
      visitor(op, times);
    }
  }
  if (mode == Mode::Unroll || givesInteger)
    for (Value value : op->getResults())
      known[value] = result;
}

void ScalarTracer::compute(Operation *op, Known &result) {
  auto give = [&](int64_t number) { result.number = numberOf(op->getResult(0).getType(), number); };
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](tile::DimOp dim) { give(workload.dimensions[dim.getPosition()]); })
      .Case([&](tile::ExtentOp extent) { give(extentOf(extent.getSource(), extent.getAxis())); })
      .Case([&](RoundOp) { give(0); })
      .Case([&](CtaIdOp) { give(cta); })
      .Case([&](CtaCountOp) { give(ctas); })
      // A mask from data is taken to keep its tiles whole.
      .Case<HasWorkspaceOp, WarpAllOp>([&](auto) { give(1); })
      // In a sample, one warpgroup stands for all.
      .Case([&](InWarpgroupOp in) {
        give(mode != Mode::Unroll || std::cmp_equal(in.getPosition(), actor->rank));
      })
      .Case([&](ReplicaOp) { give(actor ? actor->replica : 0); })
      .Case([&](LoadOp scalar) { load(scalar.getWindowOp(), result); })
      .Default([&](Operation *) { result.number = fold(op); });
}

void ScalarTracer::load(WindowOp window, Known &result) {
  Type type = window.getElementType();
  auto given = workload.tensors.find(window.getArgument());
  bool isGiven = given != workload.tensors.end() && given->second.data;
  bool isInside = true;
  uint64_t position = 0; // That of an element outside may wrap.
  for (auto [axis, offset] : llvm::enumerate(window.getOffsets())) {
    std::optional<int64_t> index = valueOf(offset);
    if (!index)
      return;
    isInside &= 0 <= *index && *index < extentOf(window.getTensor(), axis);
    position += static_cast<uint64_t>(*index) * strideOf(window.getTensor(), axis);
  }
  for (auto [axis, lower, upper] :
       llvm::zip(window.getBoundedAxes(), window.getLower(), window.getUpper())) {
    int64_t index = *valueOf(window.getOffsets()[axis]);
    isInside &= valueOf(lower).value_or(0) <= index && index < valueOf(upper).value_or(INT64_MAX);
  }
  constexpr uint64_t period = INT32_MAX / guessedInteger;
  if (!isInside)
    result.number = numberOf(type, 0);
  else if (isGiven)
    result.number = numberOf(
        type, elementAt(given->second.data, static_cast<int64_t>(position), bytesOf(type)));
  else if (type.getIntOrFloatBitWidth() >= 32)
    result.number = numberOf(type, static_cast<int64_t>(position % period + 1) * guessedInteger);
  if (isInside && !isGiven)
    result.guessedFrom = static_cast<int32_t>(window.getArgument());
}

Attribute ScalarTracer::fold(Operation *op) const {
  auto operands = llvm::map_to_vector(op->getOperands(),
                                      [&](Value operand) { return known.lookup(operand).number; });
  SmallVector<OpFoldResult> folded;
  if (llvm::is_contained(operands, Attribute()) || failed(op->fold(operands, folded)) ||
      folded.empty())
    return {};
  auto same = dyn_cast<Value>(folded.front());
  return same ? known.lookup(same).number : cast<Attribute>(folded.front());
}

void ScalarTracer::assign(ValueRange targets, ValueRange sources) {
  auto states = llvm::map_to_vector(sources, [&](Value source) { return known.lookup(source); });
  for (auto [value, state] : llvm::zip(targets, states))
    known[value] = state;
}

void ScalarTracer::set(Value value, int64_t number) {
  known[value] = {numberOf(value.getType(), number)};
}

std::optional<int64_t> ScalarTracer::steer(Value value, Operation *control) {
  std::optional<int64_t> number = valueOf(value);
  if (int32_t tensor = known.lookup(value).guessedFrom; number && tensor >= 0)
    guesses.tensors.insert(tensor);
  if (!number)
    guesses.control.insert(control);
  return number;
}

std::optional<int64_t> ScalarTracer::valueOf(Value integer) const {
  auto number = dyn_cast_if_present<IntegerAttr>(known.lookup(integer).number);
  return number ? std::optional(tile::integerValue(number)) : std::nullopt;
}

int64_t ScalarTracer::extentOf(Value tensor, int64_t axis) const {
  return std::max<int64_t>(
      valueOf(shapes.lookup(tensor).getExtents()[axis]).value_or(guessedInteger), 0);
}

int64_t ScalarTracer::strideOf(Value tensor, int64_t axis) const {
  auto given = workload.tensors.find(cast<BlockArgument>(tensor).getArgNumber());
  if (given != workload.tensors.end())
    return given->second.strides[axis];
  auto view = cast<tile::ViewType>(tensor.getType());
  // The rows of a repacked operand start on lines of the cache.
  constexpr int64_t lineBytes = 128;
  int64_t padding = llvm::any_of(tensor.getUsers(), llvm::IsaPred<sched::ReserveOp>)
                        ? lineBytes / sched::bytesOf(view.getElementType())
                        : 1;
  uint64_t stride = 1;
  for (int64_t inner : llvm::seq(axis + 1, view.getRank()))
    stride *= llvm::alignTo(extentOf(tensor, inner), inner + 1 == view.getRank() ? padding : 1);
  return static_cast<int64_t>(stride);
}

} // namespace raddle
