// Expressions other than names, calls and subscripts.
#include "compiler/frontend/irgen/generator.h"

#include <charconv>

using namespace mlir;

namespace raddle::frontend {
namespace {

using Kind = ast::Expr::Kind;

/// Whether running the block needlessly does no harm and costs little.
bool isCheapToSpeculate(Block &block) {
  return llvm::none_of(block.without_terminator(), [](Operation &op) {
    return (op.getNumRegions() > 0 && !isa<tile::CustomGradientOp>(op)) ||
           !isMemoryEffectFree(&op) || isa<tile::DotOp, tile::DotScaledOp>(op);
  });
}

/// A tensor argument gives its extents as declared, which a launch can compute.
Item::List extentsOf(Arithmetic arithmetic, const Item &owner) {
  const auto *view = owner.as<View>();
  Item::List extents;
  for (auto [axis, extent] : llvm::enumerate(
           view ? view->getType().getShape() : tile::shapeOf(arithmetic.value(owner).getType()))) {
    if (ShapedType::isStatic(extent)) {
      extents.push_back(arithmetic.item(Literal{extent}));
    } else if (isa<BlockArgument>(*view)) {
      Operation *shape = *llvm::find_if(view->getUsers(), llvm::IsaPred<tile::ShapeOp>);
      extents.push_back(arithmetic.item(cast<tile::ShapeOp>(shape).getExtents()[axis]));
    } else {
      Type i64 = IntegerType::get(view->getContext(), 64);
      extents.push_back(arithmetic.item(arithmetic.emit<tile::ExtentOp>(i64, *view, axis)));
    }
  }
  return extents;
}

} // namespace

llvm::SaveAndRestore<int> Generator::step(Location location) {
  if (++steps > maxSteps)
    fail(location,
         "unrolling and inlining give more than {0} steps, which is the limit; use a run-time loop",
         maxSteps);
  if (frame.captured.size() + frame.bindings.size() > maxNamesInScope)
    fail(location,
         "more than {0} names are in scope here, which is the limit; move some into a function",
         maxNamesInScope);
  if (nesting >= maxInlinedNesting)
    fail(location, "with its functions inlined, this is nested past the limit of {0}",
         maxInlinedNesting);
  return {nesting, nesting + 1};
}

Item Generator::evaluate(const ast::Expr &expr) {
  auto nested = step(expr.location);
  switch (expr.kind) {
  case Kind::Integer:
  case Kind::Real:
    return evaluateNumber(expr);
  case Kind::String:
    return {String{expr.token.drop_front().drop_back()}, expr.location};
  case Kind::Name:
    return evaluateName(expr);
  case Kind::None:
    return {None{}, expr.location};
  case Kind::Unary:
    return at(expr.location).unary(expr.token, evaluate(expr.operands[0]));
  case Kind::Binary:
    return evaluateBinary(expr);
  case Kind::Choice:
    return evaluateChoice(expr);
  case Kind::Call:
  case Kind::Apply:
    return evaluateCall(expr);
  case Kind::Member:
    return evaluateMember(expr);
  case Kind::Subscript:
    return evaluateSubscript(expr);
  case Kind::List: {
    // Lists stay flat, so that their size can't multiply.
    Item::List list;
    for (const ast::Expr &operand : expr.operands)
      if (list.emplace_back(evaluate(operand)).as<Item::List>())
        fail(operand.location, "expected one value, but this is {0}", list.back().describe());
    return {std::move(list), expr.location};
  }
  case Kind::Named:
  case Kind::Range:
  case Kind::Omitted:
    break;
  }
  fail(expr.location, "expected a value, but found '{0}'", expr.source);
}

Item Generator::evaluateNumber(const ast::Expr &expr) {
  auto parse = [&](auto number, StringRef type) {
    auto [end, error] = std::from_chars(expr.token.begin(), expr.token.end(), number);
    if (end != expr.token.end())
      fail(expr.location, "'{0}' is not a number; write one as 12, 0.5 or 1e-6", expr.token);
    if (error != std::errc())
      fail(expr.location, "'{0}' is out of range for {1}", expr.token, type);
    return Item{Literal{number}, expr.location};
  };
  if (expr.token.starts_with_insensitive("0x") || expr.token.starts_with_insensitive("0b")) {
    uint64_t bits = 0;
    if (expr.token.getAsInteger(0, bits))
      fail(expr.location,
           "'{0}' is not a number; 0x takes hexadecimal digits and 0b binary ones, for up to 64 "
           "bits and with no separators",
           expr.token);
    return {Literal{static_cast<int64_t>(bits)}, expr.location};
  }
  return expr.kind == Kind::Integer ? parse(int64_t{}, "i64") : parse(double{}, "a float");
}

Item Generator::evaluateBinary(const ast::Expr &expr) {
  Item lhs = evaluate(expr.operands[0]);
  // Like a compile-time `if`, a left side that decides the result leaves the right uncompiled.
  if ((expr.token == "&&" || expr.token == "||") && lhs.knownTruth() == (expr.token == "||"))
    return lhs;
  Item rhs = evaluate(expr.operands[1]);
  if (inContract && (expr.token == "/" || expr.token == "%") && rhs.knownInteger() == 0)
    fail(expr.location, "'{0}' divides by zero", expr.source);
  if (inArguments && ((lhs.as<View>() && rhs.as<None>()) || (lhs.as<None>() && rhs.as<View>())))
    fail(expr.location, "an argument's type and shape can't depend on which tensors are given; "
                        "test for None in a requirement, or in the body");
  return at(expr.location).binary(expr.token, lhs, rhs);
}

Item Generator::evaluateChoice(const ast::Expr &expr) {
  Item test = evaluate(expr.operands[0]);
  Arithmetic arithmetic = at(expr.location);
  Value condition = arithmetic.condition(test);
  if (std::optional<bool> truth = test.knownTruth())
    return evaluate(expr.operands[*truth ? 1 : 2]);

  auto branch = scf::IfOp::create(builder, expr.location, condition, /*withElseRegion=*/true);
  auto inside = [&](Block *block, auto work) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(block->getTerminator());
    return work();
  };
  Item chosen = inside(branch.thenBlock(), [&] { return evaluate(expr.operands[1]); });
  Item otherwise = inside(branch.elseBlock(), [&] { return evaluate(expr.operands[2]); });
  for (const Item *side : {&chosen, &otherwise})
    if (!side->as<Literal>() && !side->as<Value>())
      fail(side->location,
           "a run-time condition chooses between scalars or tiles, but this is {0}; choose its "
           "indices instead",
           side->describe());
  Type type = arithmetic.commonType(chosen, otherwise, "?");
  Value first = inside(branch.thenBlock(), [&] { return arithmetic.coerce(chosen, type, "?"); });
  Value second =
      inside(branch.elseBlock(), [&] { return arithmetic.coerce(otherwise, type, "?"); });

  if (!isCheapToSpeculate(*branch.thenBlock()) || !isCheapToSpeculate(*branch.elseBlock())) {
    // The select makes the result outside if the condition is, as `where` does. `scf.if` doesn't.
    Value result = yieldFrom(branch, first, second).front();
    return arithmetic.item(
        Value(arith::SelectOp::create(builder, expr.location, condition, result, result)));
  }
  for (Block *block : {branch.thenBlock(), branch.elseBlock()})
    for (Operation &op : llvm::make_early_inc_range(block->without_terminator()))
      op.moveBefore(branch);
  branch.erase();
  return arithmetic.select(test, arithmetic.item(first), arithmetic.item(second));
}

Item Generator::evaluateMember(const ast::Expr &expr) {
  Item owner = evaluate(expr.operands[0]);
  Arithmetic arithmetic = at(expr.location);
  if (const auto *span = owner.as<Span>()) {
    if (expr.token == "start")
      return arithmetic.item(span->start);
    if (expr.token == "end")
      return arithmetic.binary("+", arithmetic.item(span->start),
                               arithmetic.item(Literal{span->length}));
    if (expr.token == "length")
      return arithmetic.item(Literal{span->length});
    if (expr.token != "index")
      fail(expr.location, "a span has .start, .end, .length and .index, but no .{0}", expr.token);
    if (!span->index)
      fail(expr.location, "only a span that comes from tiles() has an .index");
    return arithmetic.item(span->index);
  }
  if (owner.as<View>() || owner.as<Value>() || owner.as<Literal>()) {
    if (expr.token == "dtype")
      return arithmetic.item(owner.as<View>() ? owner.as<View>()->getType().getElementType()
                                              : getElementTypeOrSelf(arithmetic.value(owner)));
    if (expr.token == "shape")
      return arithmetic.item(extentsOf(arithmetic, owner));
  }
  if (expr.token != "T")
    fail(expr.location, "{0} has no .{1}", owner.describe(), expr.token);
  Value matrix = arithmetic.tileOf(owner, "the operand of .T", 2);
  return arithmetic.item(arithmetic.emit<tile::PermuteOp>(matrix, ArrayRef<int64_t>{1, 0}));
}

} // namespace raddle::frontend
