// What a name means. The order is the current call's names, those that it captured, those at the
// top of the files, and the language's own.
#include "compiler/frontend/irgen/builtins.h"
#include "compiler/frontend/irgen/generator.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

auto *findLatest(auto &bindings, StringRef name) {
  auto found = std::ranges::find(bindings.rbegin(), bindings.rend(), name, &Binding::name);
  return found == bindings.rend() ? nullptr : &*found;
}

bool isCompileTime(const Item &item) {
  if (const auto *list = item.as<Item::List>())
    return llvm::all_of(*list, isCompileTime);
  return !item.as<Span>() && (!item.as<Value>() || item.constant());
}

} // namespace

void Generator::declareGlobals() {
  auto types = namedTypes(builder.getContext());
  for (const auto &[name, all] : program.definitions) {
    if (llvm::is_contained(llvm::make_first_range(types), name) || name == "tiles")
      fail(all[0].location, "'{0}' belongs to the language; give the {1} another name", name,
           all[0].function ? "function" : "constant");
    for (const Definition &definition : all)
      valueOf(definition, name, definition.location);
  }
}

/// A file that the code doesn't import can't hide a name of the language.
const Definition *Generator::findDefinition(StringRef name, Location use) const {
  return program.find(name, *frame.module, !findBuiltin(name) && name != "inf", use);
}

/// Constants stand in any order, so this also runs in the middle of another one's value.
Item Generator::valueOf(const Definition &definition, StringRef name, Location use) {
  const Module *module = definition.module;
  if (auto known = globals.find({module, name}); known != globals.end()) {
    if (!known->second)
      fail(use, "the constant '{0}' is defined in terms of itself", name);
    return {known->second->held, use};
  }
  if (definition.function)
    return *(globals[{module, name}] = {&closures.emplace_back(definition.function, module), use});

  const ast::Statement &statement = *definition.constant;
  OpBuilder::InsertionGuard guard(builder);
  while (builder.getBlock() != kernel.getBody())
    builder.setInsertionPoint(builder.getBlock()->getParentOp());
  Frame user = std::exchange(frame, {.module = module});
  for (const ast::Expr &target : statement.targets)
    globals[{module, target.token}] = std::nullopt;
  for (auto [target, item] : llvm::zip(statement.targets, evaluateFor(statement))) {
    if (!isCompileTime(item))
      fail(item.location,
           "a constant is a compile-time number, bool, type or function, but this is {0}; return "
           "it from a function instead",
           item.describe());
    globals[{module, target.token}] = item;
  }
  frame = std::move(user);
  return valueOf(definition, name, use);
}

void Generator::declareFunction(const ast::Function &function) {
  // It is bound first, so that it can call itself.
  Closure &closure = closures.emplace_back(&function, frame.module);
  frame.bindings.push_back({function.name.text, {&closure, function.name.location}});
  llvm::append_range(closure.captured, frame.captured);
  llvm::append_range(closure.captured, frame.bindings);
  steps += static_cast<int>(closure.captured.size());
}

void Generator::bindOnce(const ast::Name &name, Item item) {
  if (const Binding *twin = findBinding(name.text))
    throw SourceError{name.location,
                      llvm::formatv("the name '{0}' is used twice", name.text),
                      {{twin->item.location, "it is first used here"}}};
  frame.bindings.push_back({name.text, {std::move(item.held), name.location}});
}

Binding *Generator::findBinding(StringRef name) { return findLatest(frame.bindings, name); }

const Binding *Generator::findCaptured(StringRef name) {
  return findBinding(name) ? nullptr : findLatest(frame.captured, name);
}

/// A captured `var` is refused, since a reader might expect its value at the `fn` or at the call.
void Generator::refuseCapturedVariable(const ast::Expr &name) {
  if (const Binding *binding = findCaptured(name.token); binding && binding->isVariable)
    throw SourceError{name.location,
                      llvm::formatv("a function can't use '{0}', a 'var' from outside it; pass it "
                                    "as an argument, and return its new value",
                                    name.token),
                      {{binding->item.location, "it is declared here"}}};
}

std::optional<Item> Generator::lookUp(StringRef name, Location location) {
  const Binding *own = findBinding(name);
  if (const Binding *binding = own ? own : findCaptured(name))
    return Item{binding->item.held, location};
  if (const Definition *definition = findDefinition(name, location))
    return valueOf(*definition, name, location);
  if (name == "true" || name == "false")
    return Item{at(location).boolean(name == "true"), location};
  if (name == "inf")
    return Item{Literal{std::numeric_limits<double>::infinity()}, location};
  for (auto [typeName, type] : namedTypes(builder.getContext()))
    if (typeName == name)
      return Item{type, location};
  return std::nullopt;
}

Item Generator::evaluateName(const ast::Expr &name) {
  refuseCapturedVariable(name);
  if (std::optional<Item> item = lookUp(name.token, name.location))
    return *item;
  if (const Builtin *builtin = findBuiltin(name.token))
    return {builtin, name.location};
  failUnknown(name.token, name.location);
}

void Generator::failUnknown(StringRef name, Location location) {
  if (name == "range")
    fail(location, "there is no 'range'; loop over 'n', 'lo:hi' or 'tiles(lo, hi, LEN)'");
  SmallVector<StringRef> known;
  for (ArrayRef<Binding> bindings : {ArrayRef(frame.bindings), frame.captured})
    for (const Binding &binding : llvm::reverse(bindings))
      known.push_back(binding.name);
  llvm::append_range(known, llvm::make_first_range(program.definitions));
  for (const Builtin &builtin : builtins())
    known.push_back(builtin.name);
  llvm::append_range(known, llvm::make_first_range(namedTypes(builder.getContext())));
  known.append({"true", "false", "inf", "tiles"});
  fail(location, "unknown name '{0}'{1}", name, suggestion(name, known));
}

} // namespace raddle::frontend
