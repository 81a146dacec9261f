// Ops that make, rearrange and reduce tiles without leaving the registers.
#include "compiler/analysis/queries.h"
#include "compiler/lowering/core/op_lowerings.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/MapVector.h"

#include <map>

namespace raddle::lowering {
using namespace sched;
namespace {

/// Independent chains in a reduction, which hide the latency of one another's instructions.
constexpr size_t reductionChains = 2;

Value identityOf(Emitter &emit, tile::ReduceKind kind, Type type) {
  if (kind == tile::ReduceKind::Sum)
    return emit.zero(type);
  bool isMax = kind == tile::ReduceKind::Max;
  if (type.isInteger()) {
    APInt greatest = APInt::getSignedMaxValue(type.getIntOrFloatBitWidth());
    return emit.constant(emit.getIntegerAttr(type, isMax ? ~greatest : greatest));
  }
  return emit.f32((isMax ? -1 : 1) * std::numeric_limits<float>::infinity());
}

Value combine(Emitter &emit, tile::ReduceKind kind, Value a, Value b) {
  bool isInteger = a.getType().isInteger();
  switch (kind) {
  case tile::ReduceKind::Sum:
    return isInteger ? Value(emit.make<LLVM::AddOp>(a, b)) : emit.make<LLVM::FAddOp>(a, b);
  case tile::ReduceKind::Max:
    return isInteger ? Value(emit.make<LLVM::SMaxOp>(a, b)) : emit.make<LLVM::MaximumOp>(a, b);
  case tile::ReduceKind::Min:
    return isInteger ? Value(emit.make<LLVM::SMinOp>(a, b)) : emit.make<LLVM::MinimumOp>(a, b);
  }
  llvm_unreachable("a reduction of no kind");
}

SmallVector<int64_t> laneDistancesAlong(const RegisterLayout &layout, int axis) {
  SmallVector<int64_t> distances;
  for (int64_t distance = 1; distance < warpSize; distance *= 2)
    if (layout.threadCoordinate(distance)[axis] != 0)
      distances.push_back(distance);
  return distances;
}

/// A thread's result for each line, by the line's place among the thread's own.
using Totals = llvm::MapVector<Coordinate, Value, std::map<Coordinate, unsigned>>;

/// Joins the totals of lanes that are `distance` apart. Where the result has such lanes hold
/// different lines, each keeps one line of every two, and sends the other.
Totals combineLanes(Lowering &lowering, PartialReduceOp op, const Totals &totals,
                    int64_t distance) {
  Emitter &emit = lowering.emit;
  Coordinate apart = layoutOf(op).threadCoordinate(distance);
  size_t axis = llvm::find_if(apart, [](int64_t step) { return step != 0; }) - apart.begin();
  Value isUpper = axis < apart.size() ? (lowering.role.lane & distance) > 0 : Value();
  Totals joined;
  for (auto [line, total] : totals) {
    Value kept = total, sent = total;
    if (isUpper) {
      if (line[axis] / apart[axis] % 2 != 0)
        continue;
      Coordinate next = line;
      next[axis] += apart[axis];
      kept = emit.select(isUpper, totals.lookup(next), total);
      sent = emit.select(isUpper, total, totals.lookup(next));
    }
    joined.insert({line, combine(emit, op.getKind(), kept,
                                 emit.shuffle(NVVM::ShflKind::bfly, sent, emit.i32(distance)))});
  }
  return joined;
}

/// Masks that rise alike along a line of values need one comparison an element between them.
Registers intersection(Lowering &lowering, ArrayRef<MaskOp> masks) {
  const RegisterLayout &layout = layoutOf(MaskOp(masks.front()));
  SmallVector<Int> thread = lowering.threadCoordinate(layout);
  auto slacks = llvm::map_to_vector(masks, [&](MaskOp mask) {
    auto [least, greatest] = mask.getExtremes();
    Int slack = clamp(lowering.integer(mask.getBound()), least - 1, greatest).i32();
    for (auto [coordinate, coefficient] : llvm::zip(thread, mask.getCoefficients()))
      slack = slack - coordinate * coefficient;
    return slack;
  });

  std::map<Coordinate, std::map<int64_t, Int>> tightest; // By line, then by slope.
  Registers predicates;
  for (int64_t value : llvm::seq(layout.valueCount())) {
    Coordinate line = layout.valueCoordinate(value);
    int64_t position = std::exchange(line.back(), 0);
    // Left to the comparison's constant, so that all lines of one mask share a register.
    int64_t common = linearize(line, MaskOp(masks.front()).getCoefficients());
    auto [limits, isNew] = tightest.try_emplace(line);
    for (size_t index = 0; isNew && index < masks.size(); ++index) {
      ArrayRef<int64_t> coefficients = MaskOp(masks[index]).getCoefficients();
      Int slack = slacks[index] - (linearize(line, coefficients) - common);
      Int &limit = limits->second[coefficients.back()];
      limit = limit.value ? min(limit, slack) : slack;
    }
    Value predicate;
    for (auto [slope, limit] : limits->second)
      predicate = lowering.emit.both(predicate, limit >= slope * position + common);
    predicates.push_back(predicate);
  }
  return predicates;
}

} // namespace

void lower(Lowering &lowering, arith::ConstantOp op) {
  Emitter &emit = lowering.emit;
  Type type = lowering.registerType(op);
  auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
  Attribute scalar = elements ? elements.getSplatValue<Attribute>() : op.getValue();
  Value value;
  if (auto real = dyn_cast<FloatAttr>(scalar))
    value = emit.constant(type.isInteger() ? TypedAttr(emit.getIntegerAttr(
                                                 type, real.getValue().bitcastToAPInt().zext(8)))
                                           : emit.getFloatAttr(type, real.getValueAsDouble()));
  else
    value = emit.constant(emit.getIntegerAttr(
        type, cast<IntegerAttr>(scalar).getValue().zextOrTrunc(type.getIntOrFloatBitWidth())));
  lowering.set(op, Registers(elements ? layoutOf(op).valueCount() : 1, value));
}

void lower(Lowering &lowering, tile::BroadcastOp op) {
  lowering.set(op, Registers(layoutOf(op).valueCount(), lowering.scalar(op.getSource())));
}

void lower(Lowering &lowering, tile::IotaOp op) {
  const RegisterLayout &layout = layoutOf(op);
  Int thread = lowering.threadCoordinate(layout)[op.getAxis()];
  DenseMap<int64_t, Value> known;
  Registers indices;
  for (int64_t value : llvm::seq(layout.valueCount())) {
    int64_t step = layout.valueCoordinate(value)[op.getAxis()];
    Value &index = known[step];
    indices.push_back(index = index ? index : thread + step);
  }
  lowering.set(op, indices);
}

void lower(Lowering &lowering, MaskOp op) { lowering.set(op, intersection(lowering, op)); }

bool intersectMasks(Lowering &lowering, Operation *op) {
  SmallVector<MaskOp> masks =
      isa<arith::AndIOp>(op) ? conjoinedMasks(op->getResult(0)) : SmallVector<MaskOp>();
  if (!masks.empty())
    lowering.set(op->getResult(0), intersection(lowering, masks));
  return !masks.empty();
}

void lower(Lowering &lowering, RampOp op) {
  Emitter &emit = lowering.emit;
  const RegisterLayout &layout = layoutOf(op);
  Int start = lowering.integer(op.getStart()).i64();
  for (auto [coordinate, slope] : llvm::zip(lowering.threadCoordinate(layout), op.getSlopes()))
    start = start + coordinate * slope;
  // Only the last addition rounds.
  Value rounded = emit.make<LLVM::SIToFPOp>(emit.getF32Type(), start);
  Int dropped = start - emit.wrap(emit.make<LLVM::FPToSIOp>(emit.getI64Type(), rounded));
  Value rest = emit.make<LLVM::SIToFPOp>(emit.getF32Type(), dropped.i32());
  Registers values;
  for (int64_t value : llvm::seq(layout.valueCount())) {
    Value rise =
        emit.f32(static_cast<float>(linearize(layout.valueCoordinate(value), op.getSlopes())));
    values.push_back(emit.make<LLVM::FAddOp>(rounded, emit.make<LLVM::FAddOp>(rest, rise)));
  }
  lowering.set(op, values);
}

void lower(Lowering &lowering, WarpAllOp op) {
  using enum arith::CmpIPredicate;
  Emitter &emit = lowering.emit;
  auto distinct = [&](Value tile) {
    Registers values = lowering.get(tile);
    return llvm::SetVector<Value>(values.begin(), values.end());
  };
  auto extreme = [&](Value tile, Int (*of)(Int, Int)) {
    Int found;
    for (Value value : distinct(tile))
      found = found.value ? of(found, emit.wrap(value)) : emit.wrap(value);
    return found;
  };

  Value all;
  auto comparison = op.getSource().getDefiningOp<arith::CmpIOp>();
  // Against a single value, the comparisons themselves are as few.
  if (comparison && llvm::any_of(comparison->getOperands(),
                                 [&](Value side) { return distinct(side).size() == 1; }))
    comparison = nullptr;
  if (comparison && comparison.getPredicate() == eq) {
    llvm::SetVector<Value> values = distinct(comparison.getLhs());
    values.set_union(distinct(comparison.getRhs()));
    Int first = emit.wrap(values.front()), differing = first.like(0);
    for (Value value : values) {
      Int bits = first ^ emit.wrap(value);
      differing =
          emit.wrap(emit.make<LLVM::OrOp>(emit.resize(differing, bits.value.getType()), bits));
    }
    all = differing == 0;
  } else if (comparison && llvm::is_contained({slt, sle, sgt, sge}, comparison.getPredicate())) {
    bool ascends = comparison.getPredicate() == slt || comparison.getPredicate() == sle;
    Int low = extreme(comparison->getOperand(!ascends), max),
        high = extreme(comparison->getOperand(ascends), min);
    all = comparison.getPredicate() == slt || comparison.getPredicate() == sgt ? low < high
                                                                               : low <= high;
  } else {
    for (Value value : distinct(op.getSource()))
      all = emit.both(all, value);
  }
  lowering.set(op, {emit.vote(NVVM::VoteSyncKind::all, all)});
}

void lower(Lowering &lowering, ReinterpretOp op) {
  Registers available;
  for (Value source : op.getSources())
    available.append(lowering.get(source));
  lowering.set(
      op, llvm::map_to_vector<4>(op.getPicks(), [&](int32_t pick) { return available[pick]; }));
}

void lower(Lowering &lowering, PartialReduceOp op) {
  Emitter &emit = lowering.emit;
  const RegisterLayout &layout = layoutOf(op.getSource());
  Registers inside = lowering.inside(op.getSource().getType());
  // Only a sum can outgrow its terms.
  bool isNarrow =
      op.getKind() != tile::ReduceKind::Sum && lowering.registerType(op.getSource()).isInteger(32);
  Registers terms = lowering.get(op.getSource()), lhs, rhs;
  if (fusedOperandOf(op)) {
    auto product = op.getSource().getDefiningOp<arith::MulFOp>();
    std::tie(lhs, rhs) = std::pair(lowering.get(product.getLhs()), lowering.get(product.getRhs()));
  }
  auto accumulate = [&](Value total, size_t index) -> Value {
    if (total && !lhs.empty() && !inside[index])
      return emit.make<LLVM::FMAOp>(lhs[index], rhs[index], total);
    Value term = terms[index];
    if (term.getType().isInteger())
      term = emit.resize(term, emit.getIntegerType(isNarrow ? 32 : 64));
    term = emit.select(inside[index], term, identityOf(emit, op.getKind(), term.getType()));
    return total ? combine(emit, op.getKind(), total, term) : term;
  };
  std::map<Coordinate, SmallVector<size_t>> lines;
  for (size_t index : llvm::seq(terms.size())) {
    Coordinate line = layout.valueCoordinate(index);
    line[op.getAxis()] = 0;
    lines[line].push_back(index);
  }

  RegisterLayout whole = layout.partial(op.getAxis(), 1);
  Totals totals;
  for (int64_t line : llvm::seq(whole.valueCount())) {
    ArrayRef<size_t> indices = lines[whole.valueCoordinate(line)];
    Registers chains(std::min(reductionChains, indices.size()));
    for (auto [turn, index] : llvm::enumerate(indices))
      chains[turn % chains.size()] = accumulate(chains[turn % chains.size()], index);
    Value total = chains.front();
    for (Value chain : llvm::drop_begin(chains))
      total = combine(emit, op.getKind(), total, chain);
    totals.insert({whole.valueCoordinate(line), total});
  }
  SmallVector<int64_t> distances =
      op.getAcrossLanes() ? laneDistancesAlong(layout, op.getAxis()) : SmallVector<int64_t>();
  if (isNarrow && 1 << distances.size() == warpSize && !op.getScattered()) {
    StringRef name = op.getKind() == tile::ReduceKind::Max ? "llvm.nvvm.redux.sync.max"
                                                           : "llvm.nvvm.redux.sync.min";
    for (Value &total : totals.values())
      total = emit.intrinsic(name, emit.getI32Type(), {total, emit.i32(-1)});
  } else {
    for (int64_t distance : distances)
      totals = combineLanes(lowering, op, totals, distance);
  }
  Registers results;
  for (int64_t index : llvm::seq(layoutOf(op).valueCount())) {
    Value total = totals.lookup(layoutOf(op).valueCoordinate(index));
    results.push_back(isNarrow ? emit.resize(total, lowering.registerType(op)) : total);
  }
  lowering.set(op, results);
}

} // namespace raddle::lowering
