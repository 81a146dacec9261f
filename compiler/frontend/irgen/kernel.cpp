// A kernel's dimensions, arguments, scratch tensors and requirements.
#include "compiler/frontend/irgen/generator.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

constexpr int64_t maxScratchElements = int64_t{1} << 32;

/// Where the expression's text begins.
Location startOf(const ast::Expr &expr) {
  bool isInfix = !expr.operands.empty() && expr.operands[0].source.begin() < expr.token.begin();
  return isInfix ? startOf(expr.operands[0]) : expr.location;
}

void checkCount(size_t count, StringRef what, Location location) {
  if (count > maxNames)
    fail(location, "a kernel has at most {0} {1}", maxNames, what);
}

} // namespace

void Generator::generate(const ast::Kernel &source, const Overrides &overrides) {
  checkCount(source.parameters.size(), "parameters", source.name.location);
  checkCount(source.arguments.size(), "arguments", source.name.location);
  kernel = tile::KernelOp::create(builder, source.name.location, source.name.text);
  builder.setInsertionPointToEnd(kernel.getBody());
  if (isInvariant(source, overrides))
    kernel->setAttr(kernel.getInvariantAttrName(), builder.getUnitAttr());

  declareGlobals();
  declareParameters(source, overrides);

  SmallVector<StringRef> constants = constantsOf(source, overrides);
  inContract = inArguments = true;
  for (const ast::Argument &argument : source.arguments) {
    for (const ast::Expr &part :
         llvm::concat<const ast::Expr>(argument.shape, ArrayRef(argument.type)))
      if (StringRef open = openParameterIn(part); !open.empty())
        fail(part.location,
             "the type and the shape of '{0}' can't depend on '{1}', which the compiler chooses; "
             "give that a value",
             argument.name.text, open);
    for (const ast::Expr &extent : argument.shape)
      declareDimensions(extent, source);
    if (argument.access == tile::Access::Scratch)
      fail(argument.name.location, "scratch memory is no argument; declare it in the body");
    bool isConstant = llvm::is_contained(constants, argument.name.text);
    declareArgument(argument, isConstant ? tile::Access::Constant : argument.access);
  }
  inArguments = false;
  for (auto [argument, presence] : llvm::zip(source.arguments, parsed.presences))
    if (presence == runtime::Presence::Absent)
      findBinding(argument.name.text)->item.held = None{};
  bool canRun = llvm::all_of(source.requirements, [&](const ast::Expr &condition) {
    if (openParameterIn(condition).empty())
      return declareRequirement(condition, source);
    parsed.standInsFit &= evaluate(condition).knownTruth() != false;
    return true;
  });
  inContract = false;

  if (canRun)
    run(source.body);
  else
    tile::ParallelOp::create(builder, source.name.location, at(source.name.location).integer(1));
  if (canRun)
    checkBlockSettings(source);
}

void Generator::declareDimensions(const ast::Expr &extent, const ast::Kernel &source) {
  if (extent.kind == ast::Expr::Kind::Member && extent.operands[0].kind == ast::Expr::Kind::Name)
    return; // As in x.shape, which names no dimension.
  for (const ast::Expr &operand : extent.operands)
    declareDimensions(operand, source);
  if (extent.kind != ast::Expr::Kind::Name)
    return;
  if (llvm::any_of(source.arguments, [&](auto &each) { return each.name.text == extent.token; }))
    fail(extent.location,
         "a shape holds parameters and dimensions, but '{0}' is an argument; give the dimension "
         "a name of its own, which the body can use too",
         extent.token);
  // Only a constant that the kernel's file reaches stands for its value.
  const Definition *definition = findDefinition(extent.token, extent.location);
  bool isHidden = definition && (definition->function || definition->module->isAdded);
  if (isHidden ? findBinding(extent.token) != nullptr
               : lookUp(extent.token, extent.location).has_value())
    return;
  kernel.addDimension(extent.token);
  checkCount(kernel.getDimensions().size(), "dimensions", extent.location);
  Value dimension =
      tile::DimOp::create(builder, extent.location, builder.getI64Type(), extent.token);
  bindOnce({extent.token, extent.location}, {dimension, extent.location});
}

void Generator::declareArgument(const ast::Argument &argument, tile::Access access) {
  const auto &[name, location] = argument.name;
  Type element = evaluate(argument.type).elementType();
  if (argument.shape.empty()) {
    if (access == tile::Access::Constant)
      fail(location, "only a tensor can be constant, but '{0}' is a scalar", name);
    if (access != tile::Access::In)
      fail(location, "a kernel writes only tensors; declare '{0}' as {1}[1]", name, spell(element));
    if (tile::isNarrow(element))
      fail(location, "only a tensor argument can hold {0}; declare '{1}' as {2}, and cast it",
           spell(element), name, element.isFloat() ? "f32" : "i32");
    Value scalar = kernel.addArgument(name, element, access, location);
    return bindOnce(argument.name, {scalar, location});
  }

  if (std::ssize(argument.shape) > tile::maxRank)
    fail(location, "a tensor has at most {0} axes, but '{1}' has {2}", tile::maxRank, name,
         argument.shape.size());
  SmallVector<int64_t> shape;
  SmallVector<Value> extents;
  SmallVector<Attribute> texts;
  for (const ast::Expr &expr : argument.shape) {
    Item extent = evaluate(expr);
    extents.push_back(at(expr.location).index(extent, "an extent"));
    texts.push_back(builder.getStringAttr(expr.text()));
    std::optional<int64_t> known = extent.knownInteger();
    if (known && (*known < 0 || *known > tile::maxExtent))
      fail(expr.location, "an extent must lie between 0 and {0}, but '{1}' is {2}", tile::maxExtent,
           expr.text(), *known);
    shape.push_back(known.value_or(ShapedType::kDynamic));
  }
  Value view = kernel.addArgument(name, tile::ViewType::get(shape, element), access, location);
  tile::ShapeOp::create(builder, location, view, extents, builder.getArrayAttr(texts));
  bindOnce(argument.name, {cast<View>(view), location});
}

void Generator::declareScratch(const ast::Statement &statement) {
  const ast::Argument &scratch = *statement.scratch;
  if (builder.getBlock() != kernel.getBody() || frame.calls > 0)
    fail(statement.location,
         "scratch memory is declared in the kernel's body, outside any parallel block");
  if (scratch.shape.empty() || tile::isPacked(evaluate(scratch.type).elementType()))
    fail(scratch.name.location, "scratch memory is a tensor of whole bytes, such as f32[M]");
  checkCount(kernel.getBody()->getNumArguments() + 1, "arguments", statement.location);
  if (llvm::is_contained(kernel.getArgumentNames().getAsValueRange<StringAttr>(),
                         scratch.name.text))
    fail(scratch.name.location, "the name '{0}' is used twice", scratch.name.text);
  declareArgument(scratch, scratch.access);
  auto shape = cast<tile::ShapeOp>(kernel.getBody()->back());

  // Checked factor by factor, so that no product wraps.
  Arithmetic arithmetic = at(statement.location);
  auto atMost = [&](const Item &lhs, const Item &rhs) { return arithmetic.binary("<=", lhs, rhs); };
  auto number = [&](int64_t value) { return arithmetic.item(Literal{value}); };
  Item fits = arithmetic.item(arithmetic.boolean(true)), elements = number(1);
  for (Value value : shape.getExtents()) {
    Item extent = arithmetic.item(value);
    elements = arithmetic.binary("*", elements, extent);
    for (const Item &rule : {atMost(number(0), extent), atMost(extent, number(tile::maxExtent)),
                             atMost(elements, number(maxScratchElements))})
      fits = arithmetic.binary("&&", fits, rule);
  }
  std::string text = llvm::formatv("'{0}' to hold at most 2^32 elements, with no negative extent",
                                   scratch.name.text);
  if (fits.knownTruth() == false)
    fail(statement.location, "the kernel requires {0}", text);
  bool mayChange = llvm::any_of(
      parsed.parameters, [](const Parameter &each) { return each.isAuto() && each.isShared; });
  if (!fits.knownTruth() && !mayChange)
    tile::RequireOp::create(builder, statement.location, arithmetic.value(fits), text);
}

bool Generator::declareRequirement(const ast::Expr &condition, const ast::Kernel &source) {
  Item test = evaluate(condition);
  Value holds = at(condition.location).condition(test);
  if (test.knownTruth() == true)
    return true;
  // A false condition on an optional tensor is left to the launch, since another choice of tensors
  // may meet it.
  if (!test.knownTruth() || llvm::any_of(source.arguments, [&](const ast::Argument &argument) {
        return argument.isOptional && condition.mentions(argument.name.text);
      })) {
    tile::RequireOp::create(builder, startOf(condition), holds, condition.text());
    return !test.knownTruth();
  }

  SmallVector<std::string> values;
  auto collect = [&](auto &self, const ast::Expr &expr) -> void {
    const Binding *binding = expr.kind == ast::Expr::Kind::Name ? findBinding(expr.token) : nullptr;
    if (binding && (binding->item.as<Type>() || binding->item.constant()))
      if (std::string value = (expr.token + " = " + binding->item.spelling()).str();
          !llvm::is_contained(values, value))
        values.push_back(value);
    for (const ast::Expr &operand : expr.operands)
      self(self, operand);
  };
  collect(collect, condition);
  fail(startOf(condition), "the kernel requires {0}, which is false{1}", condition.text(),
       values.empty() ? "" : " with " + llvm::join(values, ", "));
}

} // namespace raddle::frontend
