// Runs a lane program. Its tables become functions of the lane's number, which no loop changes.
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// This lane's entry, chosen by those bits of its number on which the entries depend.
Value lookUp(Lowering &lowering, ArrayRef<int32_t> table, function_ref<Value(int32_t)> entry) {
  if (table.size() == 1)
    return entry(table.front());
  int64_t half = std::ssize(table) / 2;
  Value low = lookUp(lowering, table.take_front(half), entry);
  if (table.take_front(half) == table.drop_front(half))
    return low;
  return lowering.emit.select((lowering.role.lane & half) == 0, low,
                              lookUp(lowering, table.drop_front(half), entry));
}

Value run(Lowering &lowering, const LaneStep &step, ArrayRef<Value> words) {
  Emitter &emit = lowering.emit;
  auto number = [&](int32_t entry) { return emit.i32(entry).value; };
  if (step.kind == LaneStep::Kind::Shuffle)
    return emit.shuffle(NVVM::ShflKind::bfly, words[step.lhs],
                        lookUp(lowering, step.table, number));
  // A choice between whole words needs only a predicate.
  auto isWhole = [](int32_t entry) {
    return entry == LaneStep::wholeLhs || entry == LaneStep::wholeRhs;
  };
  if (!llvm::all_of(step.table, isWhole))
    return emit.permuteBytes(words[step.lhs], words[step.rhs],
                             lookUp(lowering, step.table, number));
  Value takesLhs = lookUp(lowering, step.table, [&](int32_t entry) {
    return emit.constant(emit.getBoolAttr(entry == LaneStep::wholeLhs));
  });
  return emit.select(takesLhs, words[step.lhs], words[step.rhs]);
}

} // namespace

void lower(Lowering &lowering, ExchangeOp op) {
  Emitter &emit = lowering.emit;
  Type element = lowering.registerType(op);
  SmallVector<Value> words;
  for (Value source : op.getSources()) {
    Registers values = lowering.get(source);
    values.resize(llvm::alignTo(values.size(), 32 / element.getIntOrFloatBitWidth()),
                  values.back());
    words.append(emit.pack(values));
  }
  const LaneProgram &program = op.getProgram().getValue();
  for (const LaneStep &step : program.steps)
    words.push_back(run(lowering, step, words));
  Registers values(emit.unpack(
      llvm::map_to_vector(program.results, [&](int32_t word) { return words[word]; }), element));
  values.resize(layoutOf(op).valueCount());
  lowering.set(op, values);
}

} // namespace raddle::lowering
