// Calls of functions, which are inlined, of built-in functions, and of types, which cast.
#include "compiler/frontend/irgen/builtins.h"
#include "compiler/frontend/irgen/generator.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::frontend {

using Kind = ast::Expr::Kind;

Item Generator::evaluateCallee(const ast::Expr &call) {
  if (call.kind == Kind::Apply)
    return evaluate(call.operands[0]);
  std::optional<Item> named = lookUp(call.token, call.location);
  if (named && (named->isFunction() || named->as<Type>()))
    return *named;
  // A value named `max` or `rows` doesn't hide the function.
  if (const Builtin *builtin = findBuiltin(call.token))
    return {builtin, call.location};
  if (call.token == "tiles")
    fail(call.location, "tiles() is a range, and stands only after 'in'; span() makes one span");
  if (!named)
    failUnknown(call.token, call.location);
  return *named;
}

Item Generator::evaluateCall(const ast::Expr &call) {
  Arithmetic arithmetic = at(call.location);
  Item callee = evaluateCallee(call);
  if (const auto *closure = callee.as<const Closure *>()) {
    const ast::Function &function = *(*closure)->function;
    return inlineCall(
        **closure,
        bindArguments(call, function.name.text, namesOf(function.parameters), function.required()),
        call);
  }
  if (const auto *type = callee.as<Type>())
    return arithmetic.item(
        arithmetic.explicitCast(*bindArguments(call, call.token, {"x"}, 1)[0], *type));
  if (!callee.as<const Builtin *>())
    fail(call.location, "'{0}' is {1}, which can't be called{2}", call.token, callee.describe(),
         callee.as<View>() ? "; index it with [ ]" : "");

  const Builtin *builtin = *callee.as<const Builtin *>();
  if (builtin->name == "print")
    refuseInGradient(call.location, "print");
  if (builtin->name.starts_with("fetch_")) {
    refuseInGradient(call.location, "fetch");
    return fetch(builtin->name, call);
  }
  bool namesAxis = llvm::any_of(call.operands, [](const ast::Expr &operand) {
    return operand.kind == Kind::Named && operand.token == "axis";
  });
  const Builtin *reduction = namesAxis ? findReduction(builtin->name) : nullptr;
  return callBuiltin(reduction ? *reduction : *builtin, call);
}

Item Generator::callBuiltin(const Builtin &builtin, const ast::Expr &call) {
  Arithmetic arithmetic = at(call.location);
  Item::List arguments;
  for (const std::optional<Item> &argument : bindArguments(
           call, builtin.name, builtin.parameters, builtin.parameters.size() - builtin.flags))
    arguments.push_back(argument ? *argument : arithmetic.item(arithmetic.boolean(false)));
  if (inContract && builtin.name == "cdiv" && arguments[1].knownInteger() == 0)
    fail(call.location, "'{0}' divides by zero", call.source);
  if (builtin.call)
    return builtin.call(arithmetic, arguments);
  return scan(arithmetic, arguments,
              [&](const Item::List &given) { return callBack(arguments.back(), given, call); });
}

Item Generator::callBack(const Item &function, const Item::List &arguments, const ast::Expr &call) {
  const auto *closure = function.as<const Closure *>();
  const auto *builtin = function.as<const Builtin *>();
  if (closure && arguments.size() >= (*closure)->function->required() &&
      arguments.size() <= (*closure)->function->parameters.size()) {
    std::vector<std::optional<Item>> bound(arguments.begin(), arguments.end());
    bound.resize((*closure)->function->parameters.size());
    return inlineCall(**closure, bound, call);
  }
  if (!builtin || !(*builtin)->call || (*builtin)->parameters.size() != arguments.size() ||
      llvm::is_contained((*builtin)->parameters, "..."))
    fail(function.location, "{0} needs a function of {1} here, but this is {2}", call.token,
         counted(arguments.size(), "value", "values"),
         function.isFunction() ? "another" : function.describe());
  Arithmetic arithmetic = at(call.location);
  return (*builtin)->call(arithmetic, arguments);
}

std::vector<std::optional<Item>> Generator::bindArguments(const ast::Expr &call, StringRef callee,
                                                          ArrayRef<StringRef> names,
                                                          size_t required) {
  auto failToMatch = [&](Location location, const Twine &fault) {
    fail(location, "{0}({1}) {2}", callee, llvm::join(names, ", "), fault.str());
  };
  ArrayRef<ast::Expr> given = ArrayRef(call.operands).drop_front(call.kind == Kind::Apply);
  std::vector<std::optional<Item>> bound(names.size());
  Item::List positional;
  for (const ast::Expr &argument : given) {
    if (argument.kind != Kind::Named) {
      positional.push_back(evaluate(argument));
      continue;
    }
    size_t position = llvm::find(names, argument.token) - names.begin();
    if (position == names.size())
      failToMatch(argument.location, "has no parameter '" + argument.token + "'");
    if (bound[position])
      failToMatch(argument.location, "is given '" + argument.token + "' twice");
    bound[position] = evaluate(argument.operands[0]);
  }

  ArrayRef<Item> rest = positional;
  for (auto [position, name, argument] : llvm::enumerate(names, bound)) {
    if (argument)
      continue;
    if (name == "...") {
      size_t later = llvm::count(ArrayRef(bound).drop_front(position + 1), std::nullopt);
      ArrayRef<Item> taken = rest.drop_back(std::min(later, rest.size()));
      rest = rest.drop_front(taken.size());
      argument = taken.size() == 1 && taken[0].as<Item::List>()
                     ? taken[0]
                     : Item{taken.vec(), taken.empty() ? call.location : taken[0].location};
    } else if (!rest.empty()) {
      argument = rest.consume_front();
    } else if (position < required) {
      failToMatch(call.location, "is missing '" + name + "'");
    }
  }
  if (!rest.empty())
    failToMatch(rest.front().location, "is given " + counted(given.size(), "value", "values"));
  return bound;
}

Item Generator::inlineCall(const Closure &closure, ArrayRef<std::optional<Item>> arguments,
                           const ast::Expr &call) {
  const ast::Function &function = *closure.function;
  if (frame.calls >= maxInlineDepth)
    fail(call.location,
         "calls are nested more than {0} deep, which is the limit; recursion must end at compile "
         "time",
         maxInlineDepth);

  Frame caller = std::exchange(frame, {.module = closure.module,
                                       .captured = closure.captured,
                                       .calls = frame.calls + 1,
                                       .block = builder.getBlock()});
  try {
    for (auto [parameter, argument] : llvm::zip(function.parameters, arguments))
      bindOnce(parameter.name, argument ? *argument : evaluate(*parameter.value));
    run(function.body);
    // Nothing differentiates a gradient, so the functions that it calls need none.
    if (function.gradient && !inGradient)
      applyGradientClause(function);
  } catch (SourceError &error) {
    if (llvm::none_of(error.notes, [&](auto &note) { return note.location == call.location; }))
      error.notes.push_back({call.location, ("in this call of '" + call.token + "'").str()});
    throw;
  }
  std::optional<Item> result = std::exchange(frame, std::move(caller)).result;
  return {result ? result->held : Item::List(), call.location};
}

} // namespace raddle::frontend
