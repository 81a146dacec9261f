// What the caller fixes at compile time: parameters, and which optional tensors are given.
#include "compiler/frontend/irgen/builtins.h"
#include "compiler/frontend/irgen/generator.h"
#include "compiler/frontend/syntax/parser.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

/// What sort of parameter the item can be the value of; empty if none.
StringRef sortOf(const Item &item) {
  if (item.as<Type>() || item.isFunction())
    return item.isFunction() ? "a function" : "a type";
  if (!item.constant())
    return "";
  return item.knownTruth() ? "true or false" : item.knownInteger() ? "an integer" : "a number";
}

struct Prototype {
  std::string text; ///< Such as "f(a, b)".
  size_t least, most;
};

Prototype prototypeOf(const Item &function) {
  auto make = [](StringRef name, ArrayRef<StringRef> parameters, size_t least) {
    return Prototype{llvm::formatv("{0}({1})", name, llvm::join(parameters, ", ")), least,
                     llvm::is_contained(parameters, "...") ? maxListLength : parameters.size()};
  };
  if (const auto *builtin = function.as<const Builtin *>())
    return make((*builtin)->name, (*builtin)->parameters,
                (*builtin)->parameters.size() - (*builtin)->flags);
  const ast::Function &source = *(*function.as<const Closure *>())->function;
  return make(source.name.text, namesOf(source.parameters), source.required());
}

/// The value, checked against the parameter's default, whose type it takes.
Item conform(Arithmetic arithmetic, const Item &value, const std::optional<Item> &fallback,
             StringRef name) {
  StringRef sort = sortOf(value), wanted = fallback ? sortOf(*fallback) : sort;
  if (wanted.empty())
    fail(value.location, "a parameter is a type, a number, a bool or a function, but this is {0}",
         value.describe());
  if (sort != wanted && !(sort == "an integer" && wanted == "a number"))
    fail(value.location, "parameter '{0}' takes {1}, but is given {2}", name, wanted,
         value.describe());
  if (!fallback)
    return value;
  if (value.isFunction())
    if (Prototype own = prototypeOf(value), model = prototypeOf(*fallback);
        own.least > model.most || own.most < model.least)
      fail(value.location, "parameter '{0}' takes a function of {1}, like {2}, but is given {3}",
           name, counted(model.least, "argument", "arguments"), model.text, own.text);
  if (const auto *typed = fallback->as<Value>())
    return {arithmetic.cast(value, typed->getType()), value.location};
  if (const auto *literal = value.as<Literal>(); literal && wanted == "a number")
    return {Literal{literal->real()}, value.location};
  return value;
}

/// The value as it would be written after -D. `expr` is its source.
std::string settingOf(const Item &value, const ast::Expr &expr) {
  return value.isFunction() ? expr.text() : value.spelling();
}

bool isUsedOutsideBlocks(const ast::Block &body, StringRef name) {
  return llvm::any_of(body, [&](const ast::Statement &statement) {
    if (statement.kind != ast::Statement::Kind::If)
      return statement.kind != ast::Statement::Kind::Parallel && statement.mentions(name);
    return statement.value->mentions(name) || isUsedOutsideBlocks(statement.body, name) ||
           isUsedOutsideBlocks(statement.otherwise, name);
  });
}

bool isUsedOutsideBlocks(const ast::Kernel &source, StringRef name) {
  auto mentions = [&](const ast::Expr &expr) { return expr.mentions(name); };
  return isUsedOutsideBlocks(source.body, name) || llvm::any_of(source.requirements, mentions) ||
         llvm::any_of(source.arguments,
                      [&](auto &each) { return llvm::any_of(each.shape, mentions); }) ||
         llvm::any_of(source.parameters, [&](const ast::Parameter &each) {
           return (each.value && mentions(*each.value)) || llvm::any_of(each.candidates, mentions);
         });
}

/// Any kernel takes these settings, unless it has the name for something of its own.
constexpr llvm::StringLiteral invariantSetting = "invariant", constantSetting = "constant";

SmallVector<StringRef> settableNamesOf(const ast::Kernel &source) {
  SmallVector<StringRef> names = namesOf(source.parameters);
  for (const ast::Argument &argument : source.arguments)
    if (argument.isOptional)
      names.push_back(argument.name.text);
  return names;
}

} // namespace

bool Generator::isInvariant(const ast::Kernel &source, const Overrides &overrides) {
  auto given = overrides.find(invariantSetting.str());
  if (given == overrides.end() || llvm::is_contained(settableNamesOf(source), invariantSetting))
    return source.isInvariant;
  StringRef text = StringRef(given->second).trim();
  if (text != "true" && text != "false")
    fail(source.name.location, "'invariant' is true or false, not '{0}'", text);
  return source.isInvariant || text == "true";
}

SmallVector<StringRef> Generator::constantsOf(const ast::Kernel &source,
                                              const Overrides &overrides) {
  SmallVector<StringRef> names, inputs;
  auto given = overrides.find(constantSetting.str());
  if (given == overrides.end() || llvm::is_contained(settableNamesOf(source), constantSetting))
    return names;
  for (const ast::Argument &argument : source.arguments)
    if (!argument.shape.empty() &&
        (argument.access == tile::Access::In || argument.access == tile::Access::Constant))
      inputs.push_back(argument.name.text);
  llvm::SplitString(given->second, names, ", ");
  for (StringRef name : names)
    if (!llvm::is_contained(inputs, name))
      fail(source.name.location,
           "'constant' lists tensors that the kernel only reads ({0}), and '{1}' isn't one{2}",
           inputs.empty() ? "none" : llvm::join(inputs, ", "), normalizeText(name),
           suggestion(name, inputs));
  return names;
}

void Generator::declareParameters(const ast::Kernel &source, const Overrides &overrides) {
  SmallVector<StringRef> names = settableNamesOf(source);
  kernelSource = &source;
  settings = &overrides;
  for (StringRef key : llvm::make_first_range(overrides))
    if (StringRef name = key.split('@').first;
        !llvm::is_contained(names, name) && key != invariantSetting && key != constantSetting)
      fail(source.name.location, "kernel '{0}' has no parameter '{1}' (it has {2}){3}",
           source.name.text, name, names.empty() ? "none" : llvm::join(names, ", "),
           suggestion(name, names));

  auto overrideOf = [&](const ast::Name &name) {
    auto found = overrides.find(name.text.str());
    return found == overrides.end() ? nullptr : &found->second;
  };
  for (const ast::Parameter &parameter : source.parameters)
    declareParameter(source, parameter, overrideOf(parameter.name));
  for (const ast::Argument &argument : source.arguments)
    declarePresence(argument, overrideOf(argument.name));
  recordParameters(source);
}

void Generator::declareParameter(const ast::Kernel &source, const ast::Parameter &parameter,
                                 const std::string *override) {
  constexpr std::array<int64_t, standIns> usualSizes{64, 128, 16, 256, 32, 4, 1};
  const auto &[name, location] = parameter.name;
  std::optional<Item> value;
  Parameter &declared = parsed.parameters.emplace_back(name.str());
  declared.isTunable = parameter.isAuto() || !parameter.candidates.empty();
  declared.isShared = isUsedOutsideBlocks(source, name);
  bool isAuto = override ? StringRef(*override).trim() == "auto" : parameter.isAuto();
  if (isAuto || (!override && parameter.value && !openParameterIn(*parameter.value).empty()))
    openParameters.push_back(name);

  if (parameter.value && !parameter.isAuto()) {
    value = conform(at(location), evaluate(*parameter.value), std::nullopt, name);
    declared.value = settingOf(*value, *parameter.value);
  }
  if ((isAuto || parameter.isAuto()) && !parameter.candidates.empty()) {
    const ast::Expr &listed = parameter.candidates[standIn % parameter.candidates.size()];
    value = conform(at(location), evaluate(listed), value, name);
    declared.value = settingOf(*value, listed);
  } else if (isAuto || parameter.isAuto()) {
    if (value && sortOf(*value) != "an integer")
      fail(location,
           "the compiler finds values only for a tile's size, but '{0}' is {1}; list its values, "
           "as in '{0} = auto in [...]'",
           name, sortOf(*value));
    value = conform(at(location), {Literal{usualSizes[standIn]}, location}, value, name);
    declared.value = value->spelling();
  }
  if (isAuto) {
    declared.value.swap(declared.standIn);
    declared.value = "auto";
  } else if (override) {
    auto [given, expr] = evaluateOverride(parameter, *override, value && value->isFunction());
    value = conform(at(location), given, value, name);
    declared.value = settingOf(*value, expr);
  }
  if (!value)
    fail(location, "parameter '{0}' has no default; give it a value, as with -D {0}=...", name);
  for (const ast::Expr &candidate : parameter.candidates)
    declared.candidates.push_back(
        settingOf(conform(at(location), evaluate(candidate), value, name), candidate));
  bindOnce(parameter.name, *value);
}

StringRef Generator::openParameterIn(const ast::Expr &expr) const {
  const auto *open =
      llvm::find_if(openParameters, [&](StringRef name) { return expr.mentions(name); });
  return open == openParameters.end() ? "" : *open;
}

void Generator::enterBlock(const ast::Statement &block) {
  uint32_t position = blocks++;
  for (auto [parameter, declared] : llvm::zip(kernelSource->parameters, parsed.parameters)) {
    const auto &[name, location] = parameter.name;
    auto own = settings->find(llvm::formatv("{0}@{1}", name, position + 1));
    if (own == settings->end()) {
      if (declared.isAuto() && (declared.isShared || block.mentions(name)))
        declared.autoBlocks.push_back(position);
      continue;
    }
    if (declared.isShared)
      fail(location,
           "'{0}' is used outside the parallel blocks, so it has one value for all; set "
           "it without '@'",
           name);
    const Binding *general = findBinding(name);
    // A 'let' may hide the parameter.
    if (!general || general->item.location != location)
      continue;
    Item given = evaluateOverride(parameter, own->second, general->item.isFunction()).first;
    frame.bindings.push_back({name, conform(at(location), given, general->item, name)});
  }
}

void Generator::checkBlockSettings(const ast::Kernel &source) {
  for (StringRef key : llvm::make_first_range(*settings)) {
    auto [name, suffix] = key.split('@');
    uint32_t number = 0;
    if (name != key &&
        (suffix.getAsInteger(10, number) || number < 1 || number > blocks ||
         suffix.starts_with("0") || !llvm::is_contained(namesOf(source.parameters), name)))
      fail(source.name.location,
           "'{0}' names no parameter in a parallel block; the kernel's are counted from 1 to {1}",
           key, blocks);
  }
}

std::pair<Item, ast::Expr> Generator::evaluateOverride(const ast::Parameter &parameter,
                                                       StringRef text, bool wantsFunction) {
  const auto &[name, location] = parameter.name;
  // The context keeps the text, which a string in the value points into.
  StringRef normalized = builder.getStringAttr(normalizeText(text));
  try {
    ast::Expr expr = parseExpression(normalized, builder.getStringAttr(name));
    llvm::SaveAndRestore scope(frame.module, &program.caller());
    Item value = evaluate(expr);
    // The text is in no file, so a later error can't point into it.
    if (auto *literal = std::get_if<Literal>(&value.held); literal && literal->rounding)
      literal->rounding->location = location;
    return {Item{value.held, location}, std::move(expr)};
  } catch (const SourceError &error) {
    std::vector<SourceError::Note> notes;
    if (wantsFunction)
      notes.push_back({UnknownLoc::get(builder.getContext()),
                       "a function of your own goes in a file that is imported beside the "
                       "kernel's, as with --import FILE"});
    throw SourceError{location,
                      llvm::formatv("'{0}' is no value for parameter '{1}': {2}", normalized, name,
                                    error.message),
                      notes};
  }
}

void Generator::declarePresence(const ast::Argument &argument, const std::string *override) {
  using enum runtime::Presence;
  const auto &[name, location] = argument.name;
  runtime::Presence &presence =
      parsed.presences.emplace_back(argument.isOptional ? Optional : Required);
  if (!argument.isOptional || !override)
    return;
  if (*override != "None" && *override != "required")
    fail(location, "the optional tensor '{0}' can be set to None or required, but not to '{1}'",
         name, normalizeText(*override));
  presence = *override == "None" ? Absent : Required;
  parsed.parameters.emplace_back(name.str(), *override);
}

/// A pass that finds a budget broken reads these to say which parameter to change.
void Generator::recordParameters(const ast::Kernel &source) {
  NamedAttrList integers;
  SmallVector<StringRef> tunable;
  for (const ast::Parameter &parameter : source.parameters)
    if (std::optional<int64_t> value = findBinding(parameter.name.text)->item.knownInteger()) {
      integers.set(parameter.name.text, builder.getI64IntegerAttr(*value));
      if (!parameter.candidates.empty() || parameter.isAuto())
        tunable.push_back(parameter.name.text);
    }
  if (!integers.empty())
    kernel->setAttr("tile.parameters", integers.getDictionary(builder.getContext()));
  if (!tunable.empty())
    kernel->setAttr("tile.tunable", builder.getStrArrayAttr(tunable));
}

} // namespace raddle::frontend
