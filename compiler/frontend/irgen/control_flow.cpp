// Branches, loops, and the jumps out of loops.
//
// A jump clears a hidden variable, and what it would skip stands under a test of that variable.
#include "compiler/frontend/irgen/builtins.h"
#include "compiler/frontend/irgen/generator.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using ast::Expr;
using ast::Statement;

/// Whether the innermost loop goes on, and whether its iteration does. No source can name them.
constexpr StringRef runningName = "<running>", iteratingName = "<iterating>";

/// The values at the positions where `lhs` and `rhs` differ.
SmallVector<Value> whereChanged(ValueRange values, ValueRange lhs, ValueRange rhs) {
  SmallVector<Value> picked;
  for (auto [value, left, right] : llvm::zip_equal(values, lhs, rhs))
    if (left != right)
      picked.push_back(value);
  return picked;
}

} // namespace

SmallVector<Value> Generator::readVariables() const {
  SmallVector<Value> values;
  for (const Binding &binding : frame.bindings)
    if (binding.isVariable)
      values.push_back(*binding.item.as<Value>());
  return values;
}

void Generator::writeVariables(ValueRange values) {
  auto value = values.begin();
  for (Binding &binding : frame.bindings)
    if (binding.isVariable)
      binding.item.held = *value++;
}

ValueRange Generator::yieldFrom(scf::IfOp branch, ValueRange chosen, ValueRange otherwise) {
  branch.thenYield()->setOperands(chosen);
  branch.elseYield()->setOperands(otherwise);
  auto yielding = scf::IfOp::create(builder, branch.getLoc(), chosen.getTypes(),
                                    branch.getCondition(), /*addThenBlock=*/false,
                                    /*addElseBlock=*/false);
  yielding.getThenRegion().takeBody(branch.getThenRegion());
  if (!chosen.empty() || !branch.elseBlock()->without_terminator().empty())
    yielding.getElseRegion().takeBody(branch.getElseRegion());
  branch.erase();
  return yielding.getResults();
}

void Generator::branchOn(const Item &test, Location location, Action runChosen,
                         Action runOtherwise) {
  Value condition = at(location).condition(test);
  if (std::optional<bool> truth = test.knownTruth())
    return *truth ? runChosen() : runOtherwise();

  auto branch = scf::IfOp::create(builder, location, condition, /*withElseRegion=*/true);
  SmallVector<Value> before = readVariables();
  auto runSide = [&](Block *block, Action side) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(block->getTerminator());
    writeVariables(before);
    side();
    return readVariables();
  };
  SmallVector<Value> chosen = runSide(branch.thenBlock(), runChosen);
  SmallVector<Value> otherwise = runSide(branch.elseBlock(), runOtherwise);

  ValueRange results = yieldFrom(branch, whereChanged(chosen, chosen, otherwise),
                                 whereChanged(otherwise, chosen, otherwise));
  auto result = results.begin();
  for (auto [value, other] : llvm::zip(chosen, otherwise))
    if (value != other)
      value = *result++;
  writeVariables(chosen);
}

Generator::IndexRange Generator::evaluateRange(const Expr &range) {
  Arithmetic arithmetic = at(range.location);
  auto bound = [&](const Expr &expr) {
    return arithmetic.index(evaluate(expr), "a range's bound");
  };
  Value first = arithmetic.integer(0), end;
  std::optional<int64_t> length;
  if (range.kind == Expr::Kind::Call && range.token == "tiles") {
    ArrayRef<Expr> operands = range.operands;
    if (operands.size() != 2 && operands.size() != 3)
      fail(range.location, "write tiles(end, length) or tiles(start, end, length)");
    if (operands.size() == 3)
      first = bound(operands.consume_front());
    end = bound(operands[0]);
    length = spanLength(evaluate(operands[1]));
  } else if (range.kind == Expr::Kind::Range) {
    if (range.operands[1].kind == Expr::Kind::Omitted ||
        range.operands[2].kind != Expr::Kind::Omitted)
      fail(range.location, "a loop's range is start:end; for a step, use tiles(start, end, step)");
    if (range.operands[0].kind != Expr::Kind::Omitted)
      first = bound(range.operands[0]);
    end = bound(range.operands[1]);
  } else {
    end = bound(range);
  }
  // A count is never used as an index, so this may fold even if a bound was read outside a tensor.
  Item count = arithmetic.item(builder.createOrFold<arith::SubIOp>(range.location, end, first));
  if (length)
    count = arithmetic.binary("cdiv", count, arithmetic.item(Literal{*length}));
  return {first, arithmetic.value(count), length};
}

Item Generator::indexAt(const IndexRange &range, Value position, Location location) {
  Arithmetic arithmetic = at(location);
  Value step = arithmetic.integer(range.length.value_or(1));
  Value start =
      arithmetic.emit<arith::AddIOp>(range.first, arithmetic.emit<arith::MulIOp>(position, step));
  // A loop's index is never outside, even if its start was read outside a tensor.
  if (!matchPattern(range.first, m_Constant()))
    start = arithmetic.emit<tile::FreezeOp>(start);
  if (range.length)
    return arithmetic.item(Span{start, *range.length, position});
  return arithmetic.item(start);
}

void Generator::unroll(const Statement &statement, const IndexRange &range) {
  const ast::Iteration &iteration = statement.iterations.front();
  Arithmetic arithmetic = at(iteration.range.location);
  int64_t count = arithmetic.item(range.count).staticInteger("the length of a static range");
  llvm::SaveAndRestore inside(inStaticLoop, true);
  declareFlag(runningName, statement.location);
  for (int64_t position = 0; position < count && !frame.result; ++position) {
    auto nested = step(statement.location);
    Item index = indexAt(range, arithmetic.integer(position), iteration.index.location);
    if (std::optional<int64_t> number = index.knownInteger())
      index.held = Literal{.number = *number, .followsIndex = true};
    ifSet(runningName, findBinding(runningName)->item, [&] {
      frame.bindings.push_back({iteration.index.text, index});
      runIteration(statement);
      frame.bindings.pop_back();
    });
  }
  frame.bindings.pop_back();
}

void Generator::runFor(const Statement &statement) {
  const ast::Iteration &iteration = statement.iterations.front();
  IndexRange range = evaluateRange(iteration.range);
  if (iteration.isStatic)
    return unroll(statement, range);
  buildLoop(statement.location, range.count, statement.hasBreak(), [&](Value position) {
    frame.bindings.push_back(
        {iteration.index.text, indexAt(range, position, iteration.index.location)});
    runIteration(statement);
    frame.bindings.pop_back();
  });
}

void Generator::runWhile(const Statement &statement) {
  Arithmetic arithmetic = at(statement.location);
  buildLoop(statement.location, arithmetic.integer(tile::unboundedTrips), /*mayEnd=*/true,
            [&](Value) {
              branchOn(
                  evaluate(*statement.value), statement.location, [&] { runIteration(statement); },
                  [&] { findBinding(runningName)->item.held = arithmetic.boolean(false); });
              if (findBinding(runningName)->item.knownTruth() == true)
                fail(statement.location,
                     "this loop never ends; its condition is always true, and it has no "
                     "'break'");
            });
}

void Generator::runIteration(const Statement &loop) {
  // No `break` reaches past a parallel block.
  if (loop.kind == Statement::Kind::Parallel)
    frame.bindings.push_back({runningName, {None{}, loop.location}});
  declareFlag(iteratingName, loop.location);
  run(loop.body);
  frame.bindings.erase(frame.bindings.end() - 1 - (loop.kind == Statement::Kind::Parallel),
                       frame.bindings.end());
}

void Generator::runJump(const Statement &statement) {
  auto clear = [&](StringRef name) {
    Binding *flag = findBinding(name);
    if (!flag || !flag->isVariable)
      fail(statement.location,
           statement.kind == Statement::Kind::Break
               ? "'break' stands inside a 'for' or a 'while'; 'continue' ends a work item"
               : "'continue' stands inside a loop or a parallel block; a function has 'return'");
    flag->item.held = at(statement.location).boolean(false);
  };
  clear(iteratingName);
  if (statement.kind == Statement::Kind::Break)
    clear(runningName);
}

void Generator::unlessJumped(Location location, Action action) {
  // A jump that wasn't compiled may stand outside any loop.
  const Binding *flag = findBinding(iteratingName);
  ifSet(iteratingName, flag ? flag->item : Item{at(location).boolean(true), location}, action);
}

void Generator::declareFlag(StringRef name, Location location) {
  frame.bindings.push_back({name, {at(location).boolean(true), location}, /*isVariable=*/true});
}

void Generator::ifSet(StringRef flag, const Item &test, Action action) {
  Item given = test; // The bindings move as they grow.
  branchOn(given, given.location, [&] {
    if (!given.knownTruth())
      findBinding(flag)->item.held = at(given.location).boolean(true);
    action();
  });
}

void Generator::buildLoop(Location location, Value count, bool mayEnd,
                          function_ref<void(Value)> iteration) {
  // Only the compiled body shows which variables change. A draft loop carries all of them, and the
  // final loop only those that changed.
  declareFlag(runningName, location);
  Value zero = at(location).integer(0), one = at(location).integer(1);
  auto draft = scf::ForOp::create(builder, location, zero, count, one);
  Block *body = draft.getBody();
  SmallVector<Value> before = readVariables();
  steps += static_cast<int>(before.size());
  SmallVector<Value> carried = llvm::map_to_vector(
      before, [&](Value value) -> Value { return body->addArgument(value.getType(), location); });
  writeVariables(carried);
  builder.setInsertionPoint(body->getTerminator());
  Value position = draft.getInductionVar();
  if (mayEnd) {
    Value always = at(location).boolean(true);
    Value goesOn = tile::ContinuesOp::create(builder, location, carried.back(), position);
    ifSet(runningName, {goesOn, location}, [&] {
      iteration(position);
      mayEnd = findBinding(runningName)->item.knownTruth() != true;
    });
    // Its `break` stands under a compile-time condition that is false.
    if (!mayEnd) {
      goesOn.replaceAllUsesWith(always);
      findBinding(runningName)->item.held = carried.back();
    }
  } else {
    iteration(position);
  }
  SmallVector<Value> after = readVariables();
  body->getTerminator()->setOperands(whereChanged(after, carried, after));

  builder.setInsertionPointAfter(draft);
  auto loop =
      scf::ForOp::create(builder, location, zero, count, one, whereChanged(before, carried, after));
  loop.getRegion().takeBody(draft.getRegion());
  draft.erase();
  auto result = loop.result_begin();
  for (auto [value, argument, next] : llvm::zip(before, carried, after)) {
    if (argument != next) {
      value = *result++;
      continue;
    }
    argument.replaceAllUsesWith(value);
    body->eraseArgument(cast<BlockArgument>(argument).getArgNumber());
  }
  writeVariables(before);
  frame.bindings.pop_back();
}

} // namespace raddle::frontend
