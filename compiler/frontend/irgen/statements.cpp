// Declarations, assignments and parallel blocks.
#include "compiler/frontend/irgen/generator.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using ast::Expr;
using ast::Statement;

} // namespace

void Generator::run(ArrayRef<Statement> block) { runRest(block, frame.bindings.size()); }

void Generator::runRest(ArrayRef<Statement> statements, size_t outer) {
  size_t known = frame.bindings.size();
  for (; !statements.empty() && !frame.result; statements.consume_front()) {
    const Statement &statement = statements.front();
    run(statement);
    checkHiding(statements, outer);
    if (statement.mayJump() && statements.size() > 1 && !frame.result) {
      auto nested = step(statement.location);
      unlessJumped(statement.location, [&] { runRest(statements.drop_front(), outer); });
      break;
    }
  }
  frame.bindings.erase(frame.bindings.begin() + known, frame.bindings.end());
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
    return branchOn(
        evaluate(*statement.value), statement.location, [&] { run(statement.body); },
        [&] { run(statement.otherwise); });
  case Statement::Kind::While:
    return runWhile(statement);
  case Statement::Kind::Break:
  case Statement::Kind::Continue:
    return runJump(statement);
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
    // An atomic has done its work, whether or not the old value is wanted.
    if (Item result = evaluate(*statement.value);
        (!result.as<Item::List>() || !result.as<Item::List>()->empty()) &&
        !statement.value->token.starts_with("fetch_"))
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
      refuseInGradient(target.location, "store");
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

void Generator::runParallel(const Statement &statement) {
  refuseInGradient(statement.location, "hold a parallel block");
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
  runIteration(statement);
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
