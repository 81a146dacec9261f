// Declarations, assignments and control flow.
#include "compiler/frontend/irgen/builtins.h"
#include "compiler/frontend/irgen/generator.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using ast::Expr;
using ast::Statement;

/// The values at the positions where `lhs` and `rhs` differ.
SmallVector<Value> whereChanged(ValueRange values, ValueRange lhs, ValueRange rhs) {
  SmallVector<Value> picked;
  for (auto [value, left, right] : llvm::zip_equal(values, lhs, rhs))
    if (left != right)
      picked.push_back(value);
  return picked;
}

} // namespace

void Generator::run(const ast::Block &block) {
  size_t outer = frame.bindings.size();
  for (ArrayRef<Statement> rest = block; !rest.empty() && !frame.result; rest.consume_front()) {
    run(rest.front());
    checkHiding(rest, outer);
  }
  frame.bindings.erase(frame.bindings.begin() + outer, frame.bindings.end());
}

/// `let total = total + x` in a loop looks like an update, but its value ends with the block.
/// `statements` are that `let` and the rest of its block, which began with `outer` bindings.
void Generator::checkHiding(ArrayRef<Statement> statements, size_t outer) {
  const Statement &first = statements.consume_front();
  if (first.kind != Statement::Kind::Let && first.kind != Statement::Kind::Var)
    return;
  auto outside = llvm::reverse(ArrayRef(frame.bindings).take_front(outer));
  for (const Expr &target : first.targets) {
    StringRef name = target.token;
    if (!first.value->mentions(name))
      continue;
    auto hidden = std::ranges::find(outside, name, &Binding::name);
    if (hidden != outside.end() &&
        llvm::none_of(statements, [&](const Statement &later) { return later.mentions(name); }))
      throw SourceError{
          target.location,
          llvm::formatv("this '{0}' only hides the outer one, and is never used; to change that, "
                        "declare it with 'var' and write '{0} = ...'",
                        name),
          {{hidden->item.location, "the outer one is declared here"}}};
  }
}

void Generator::run(const Statement &statement) {
  auto nested = step(statement.location);
  switch (statement.kind) {
  case Statement::Kind::Let:
  case Statement::Kind::Var:
    return declare(statement);
  case Statement::Kind::Assign:
    return assign(statement);
  case Statement::Kind::If:
    return runIf(statement);
  case Statement::Kind::For:
    return runFor(statement);
  case Statement::Kind::Parallel:
    return runParallel(statement);
  case Statement::Kind::Scratch:
    return declareScratch(statement);
  case Statement::Kind::Function:
    return declareFunction(*statement.function);
  case Statement::Kind::Return:
    return runReturn(statement);
  case Statement::Kind::Call:
    if (Item result = evaluate(*statement.value);
        !result.as<Item::List>() || !result.as<Item::List>()->empty())
      fail(statement.location, "the result of '{0}' is unused; name it with 'let'",
           statement.value->token);
  }
}

Item::List Generator::evaluateFor(const Statement &statement) {
  Item item = evaluate(*statement.value);
  const auto *list = item.as<Item::List>();
  // One name takes a list whole. A list of one that a call returns is its element.
  bool namesList =
      list && statement.targets.size() == 1 &&
      (statement.value->kind == Expr::Kind::List || statement.value->kind == Expr::Kind::Member ||
       (statement.kind == Statement::Kind::Let && list->size() > 1));
  Item::List items = list && !namesList ? *list : Item::List{item};
  if (items.size() != statement.targets.size())
    fail(item.location, "expected {0}, but '{1}' gives {2}",
         counted(statement.targets.size(), "value", "values"), statement.value->source,
         items.size());
  return items;
}

void Generator::declare(const Statement &statement) {
  bool isVariable = statement.kind == Statement::Kind::Var;
  if (isVariable && !inWorkItem && frame.calls == 0)
    fail(statement.location,
         "work items share no variables; declare this one inside the parallel block");
  Item::List items = evaluateFor(statement);
  for (auto [target, item] : llvm::zip(statement.targets, items)) {
    if (isVariable)
      item.held = at(target.location).value(item);
    frame.bindings.push_back({target.token, {item.held, target.location}, isVariable});
  }
}

void Generator::assign(const Statement &statement) {
  Item::List items = evaluateFor(statement);
  for (auto [target, item] : llvm::zip(statement.targets, items)) {
    if (target.kind == Expr::Kind::Subscript) {
      store(statement, target, item);
      continue;
    }
    if (target.kind != Expr::Kind::Name)
      fail(target.location, "can't assign to '{0}', only to a variable or a tensor's elements",
           target.source);
    if (!statement.update.empty())
      item = at(statement.location).binary(statement.update, evaluate(target), item);
    assignVariable(target, item);
  }
}

void Generator::assignVariable(const Expr &target, const Item &item) {
  refuseCapturedVariable(target);
  Binding *own = findBinding(target.token);
  const Binding *binding = own ? own : findCaptured(target.token);
  if (!binding && findDefinition(target.token, target.location))
    fail(target.location, "'{0}' can't change; only a 'var' can", target.token);
  if (!binding)
    fail(target.location, "'{0}' is not declared; write 'let {0} = ...' or 'var {0} = ...'",
         target.token);
  if (binding->item.as<View>())
    fail(target.location, "'{0}' is a tensor; store to its elements, as in {0}[...] = ...",
         target.token);
  if (!binding->isVariable)
    throw SourceError{target.location,
                      llvm::formatv("'{0}' can't change; only a 'var' can", target.token),
                      {{binding->item.location, "it is declared here"}}};
  Type type = binding->item.as<Value>()->getType();
  own->item.held = at(target.location).coerce(item, type, "'" + target.token + "'");
}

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

void Generator::runIf(const Statement &statement) {
  Item test = evaluate(*statement.value);
  Value condition = at(statement.location).condition(test);
  if (std::optional<bool> truth = test.knownTruth())
    return run(*truth ? statement.body : statement.otherwise);

  auto branch = scf::IfOp::create(builder, statement.location, condition, /*withElseRegion=*/true);
  SmallVector<Value> before = readVariables();
  auto runSide = [&](Block *block, const ast::Block &side) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(block->getTerminator());
    writeVariables(before);
    run(side);
    return readVariables();
  };
  SmallVector<Value> chosen = runSide(branch.thenBlock(), statement.body);
  SmallVector<Value> otherwise = runSide(branch.elseBlock(), statement.otherwise);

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
  for (int64_t position = 0; position < count && !frame.result; ++position) {
    auto nested = step(statement.location);
    Item index = indexAt(range, arithmetic.integer(position), iteration.index.location);
    if (std::optional<int64_t> number = index.knownInteger())
      index.held = Literal{.number = *number, .followsIndex = true};
    frame.bindings.push_back({iteration.index.text, index});
    run(statement.body);
    frame.bindings.pop_back();
  }
}

void Generator::runFor(const Statement &statement) {
  const ast::Iteration &iteration = statement.iterations.front();
  IndexRange range = evaluateRange(iteration.range);
  if (iteration.isStatic)
    return unroll(statement, range);

  // Only the compiled body shows which variables change. A draft loop carries all of them, and the
  // final loop only those that changed.
  Location location = statement.location;
  Value zero = at(location).integer(0), one = at(location).integer(1);
  auto draft = scf::ForOp::create(builder, location, zero, range.count, one);
  Block *body = draft.getBody();
  SmallVector<Value> before = readVariables();
  steps += static_cast<int>(before.size());
  SmallVector<Value> carried = llvm::map_to_vector(
      before, [&](Value value) -> Value { return body->addArgument(value.getType(), location); });
  writeVariables(carried);
  builder.setInsertionPoint(body->getTerminator());
  frame.bindings.push_back(
      {iteration.index.text, indexAt(range, draft.getInductionVar(), iteration.index.location)});
  run(statement.body);
  frame.bindings.pop_back();
  SmallVector<Value> after = readVariables();
  body->getTerminator()->setOperands(whereChanged(after, carried, after));

  builder.setInsertionPointAfter(draft);
  auto loop = scf::ForOp::create(builder, location, zero, range.count, one,
                                 whereChanged(before, carried, after));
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
}

void Generator::runParallel(const Statement &statement) {
  if (inWorkItem)
    fail(statement.location,
         "a parallel block can't stand inside another; list all the ranges in one header, or use "
         "'for'");
  if (builder.getBlock() != kernel.getBody())
    fail(statement.location, "a parallel block can't stand inside a run-time 'if' or 'for'; move "
                             "that inside the block");

  OpBuilder::InsertionGuard guard(builder);
  size_t outer = frame.bindings.size();
  enterBlock(statement);
  size_t indices = frame.bindings.size();
  // Each op takes the longest run of ranges that don't use one another's indices.
  for (ArrayRef<ast::Iteration> rest = statement.iterations; !rest.empty();) {
    SmallVector<IndexRange> ranges;
    for (const ast::Iteration &iteration : rest) {
      if (llvm::any_of(rest.take_front(ranges.size()), [&](const ast::Iteration &earlier) {
            return iteration.range.mentions(earlier.index.text);
          }))
        break;
      if (iteration.isStatic)
        fail(iteration.range.location, "only a 'for' can be static");
      ranges.push_back(evaluateRange(iteration.range));
    }
    auto parallel = tile::ParallelOp::create(
        builder, statement.location,
        llvm::map_to_vector(ranges, [](const IndexRange &range) { return range.count; }));
    if (rest.size() == statement.iterations.size())
      pinSchedule(parallel, statement.pins);
    builder.setInsertionPointToStart(parallel.getBody());
    for (auto [range, position] : llvm::zip(ranges, parallel.getIndices())) {
      const ast::Name &index = rest.consume_front().index;
      if (const Binding *twin = findBinding(index.text);
          twin && twin >= frame.bindings.data() + indices && index.text != "_")
        fail(index.location, "this header has two indices named '{0}'", index.text);
      frame.bindings.push_back({index.text, indexAt(range, position, index.location)});
    }
  }

  SmallVector<Value> shared = readVariables();
  llvm::SaveAndRestore inside(inWorkItem, true);
  run(statement.body);
  if (readVariables() != shared)
    fail(statement.location, "work items share no variables, but this block assigns an outer one");
  frame.bindings.erase(frame.bindings.begin() + outer, frame.bindings.end());
}

void Generator::pinSchedule(tile::ParallelOp parallel, ArrayRef<Expr> pins) {
  if (pins.empty())
    return;
  NamedAttrList values, locations;
  for (const Expr &pin : pins) {
    if (pin.kind != Expr::Kind::Named)
      fail(pin.location, "a schedule lists pins such as 'stages = 4', not '{0}'", pin.source);
    Item item = evaluate(pin.operands[0]);
    if (!isa_and_present<IntegerAttr>(item.constant()))
      fail(item.location, "a pin is a compile-time integer or bool, but this is {0}",
           item.describe());
    if (values.set(pin.token, item.constant()))
      fail(pin.location, "'{0}' is pinned twice", pin.token);
    locations.set(pin.token, LocationAttr(pin.location));
  }
  parallel.setScheduleAttr(values.getDictionary(builder.getContext()));
  parallel.setPinLocationsAttr(locations.getDictionary(builder.getContext()));
}

void Generator::runReturn(const Statement &statement) {
  if (frame.calls == 0)
    fail(statement.location, "only a function returns; to skip work, put it under an 'if'");
  if (builder.getBlock() != frame.block)
    fail(statement.location, "a function can't return from inside a run-time 'if' or a loop; "
                             "assign a 'var', and return it at the end");
  frame.result =
      statement.value ? evaluate(*statement.value) : Item{Item::List(), statement.location};
}

} // namespace raddle::frontend
