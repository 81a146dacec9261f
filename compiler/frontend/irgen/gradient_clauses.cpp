// A function's `gradient` clause, which becomes the body of a `tile.custom_gradient` at each call.
#include "compiler/frontend/irgen/generator.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

/// The float scalar or tile, or null.
Value floatsOf(const Item &item) {
  const auto *value = item.as<Value>();
  return value && getElementTypeOrSelf(*value).isFloat() ? *value : Value();
}

bool hasGradient(const Item &returned) { return floatsOf(returned) && !returned.constant(); }

MutableArrayRef<Item> valuesIn(Item &result) {
  auto *list = std::get_if<Item::List>(&result.held);
  return list ? MutableArrayRef(*list) : MutableArrayRef(result);
}

/// What the clause gives for a parameter, in f32 and of its shape. Null unless that holds floats.
Value conform(Arithmetic arithmetic, const Item &gradient, const Binding &parameter) {
  Value input = floatsOf(parameter.item);
  if (gradient.as<None>()) {
    Builder attributes(gradient.location.getContext());
    return input ? arithmetic.constant(attributes.getZeroAttr(tile::gradientType(input.getType())))
                 : nullptr;
  }
  // Some callers pass a number where others pass floats.
  if (!input && !parameter.item.as<Literal>())
    fail(gradient.location, "'{0}' is {1}, which has no gradient; return None for it",
         parameter.name, parameter.item.describe());
  if (!floatsOf(gradient) && !gradient.as<Literal>())
    fail(gradient.location, "the gradient of '{0}' is a float or None, but this is {1}",
         parameter.name, gradient.describe());
  if (!input)
    return nullptr;
  Type type = tile::gradientType(input.getType());
  Value wide = arithmetic.explicitCast(gradient, getElementTypeOrSelf(type));
  return arithmetic.coerce({wide, gradient.location}, type,
                           "the gradient of '" + parameter.name + "'");
}

} // namespace

void Generator::applyGradientClause(const ast::Function &function) {
  const ast::GradientClause &clause = *function.gradient;
  Item result = frame.result.value_or(Item{Item::List(), clause.location});
  MutableArrayRef<Item> returned = valuesIn(result);
  if (clause.parameters.size() != returned.size())
    fail(clause.location,
         "'{0}' returns {1}, but its gradient has {2}; it takes one for each returned value",
         function.name.text, counted(returned.size(), "value", "values"),
         counted(clause.parameters.size(), "parameter", "parameters"));
  if (llvm::none_of(returned, hasGradient))
    return;

  // A sum goes through in f32, so that what takes it next can still start from that.
  Arithmetic arithmetic = at(clause.location);
  SmallVector<Value> values, inputs;
  for (const Item &item : llvm::make_filter_range(returned, hasGradient))
    values.push_back(floatsOf(arithmetic.unrounded(item)));
  for (const Binding &parameter : frame.bindings)
    if (Value input = floatsOf(parameter.item))
      inputs.push_back(input);
  auto custom = tile::CustomGradientOp::create(builder, clause.location, values, inputs);

  Item::List gradients;
  unsigned position = 0;
  for (Item &item : returned) {
    if (!hasGradient(item)) {
      gradients.push_back(arithmetic.item(None{}));
      continue;
    }
    gradients.push_back(arithmetic.item(Value(custom.getBody()->getArgument(position))));
    item.held =
        arithmetic.roundSum(custom.getResult(position++), getElementTypeOrSelf(floatsOf(item)));
  }
  runGradientClause(function, gradients, *custom.getBody());
  frame.result = std::move(result);
}

void Generator::runGradientClause(const ast::Function &function, ArrayRef<Item> gradients,
                                  Block &body) {
  const ast::GradientClause &clause = *function.gradient;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&body);
  llvm::SaveAndRestore inside(inGradient, true);
  frame.block = &body;
  frame.result.reset();
  for (auto [name, gradient] : llvm::zip_equal(clause.parameters, gradients))
    bindOnce(name, gradient);
  run(clause.body);
  if (!frame.result)
    fail(clause.location,
         "this gradient returns nothing; return a float or None for each parameter of '{0}'",
         function.name.text);

  size_t count = function.parameters.size();
  Item::List given = valuesIn(*frame.result).vec();
  if (given.size() > count)
    fail(given[count].location, "'{0}' has {1}, but its gradient returns {2}", function.name.text,
         counted(count, "parameter", "parameters"), counted(given.size(), "value", "values"));
  given.resize(count, {None{}, clause.location});
  SmallVector<Value> results;
  for (auto [gradient, parameter] : llvm::zip(given, frame.bindings))
    if (Value result = conform(at(gradient.location), gradient, parameter))
      results.push_back(result);
  tile::GradientsOp::create(builder, clause.location, results);
}

void Generator::refuseInGradient(Location location, StringRef what) const {
  if (inGradient)
    fail(location, "a gradient may load and compute, but can't {0}", what);
}

} // namespace raddle::frontend
