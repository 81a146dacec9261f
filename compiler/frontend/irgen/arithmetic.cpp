#include "compiler/frontend/irgen/arithmetic.h"

#include "compiler/frontend/syntax/source.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

#include <cmath>

using namespace mlir;

namespace raddle::frontend {
namespace {

struct Comparison {
  StringRef sign;
  arith::CmpIPredicate ofIntegers;
  arith::CmpFPredicate ofFloats;
};

constexpr Comparison comparisons[] = {{"==", arith::CmpIPredicate::eq, arith::CmpFPredicate::OEQ},
                                      {"!=", arith::CmpIPredicate::ne, arith::CmpFPredicate::UNE},
                                      {"<", arith::CmpIPredicate::slt, arith::CmpFPredicate::OLT},
                                      {"<=", arith::CmpIPredicate::sle, arith::CmpFPredicate::OLE},
                                      {">", arith::CmpIPredicate::sgt, arith::CmpFPredicate::OGT},
                                      {">=", arith::CmpIPredicate::sge, arith::CmpFPredicate::OGE}};

const Comparison *findComparison(StringRef sign) {
  const auto *found = std::ranges::find(comparisons, sign, &Comparison::sign);
  return found == std::end(comparisons) ? nullptr : found;
}

bool isWhole(Type element) { return element.isInteger() && !element.isInteger(1); }
bool isShift(StringRef name) { return name == "<<" || name == ">>"; }
bool isBitwise(StringRef name) { return name == "&" || name == "|" || name == "^"; }

/// The type of a scalar or a tile, or the one that a literal takes when it meets nothing.
Type typeOf(const Item &operand) {
  Builder builder(operand.location.getContext());
  if (const auto *literal = operand.as<Literal>())
    return literal->isInteger() ? Type(builder.getI64Type()) : builder.getF32Type();
  if (const auto *value = operand.as<Value>())
    return value->getType();
  StringRef remedy = operand.as<Span>() ? "; use its .start, or rows() or cols() for its indices"
                     : operand.as<View>()
                         ? "; load from it with an integer, a span or ':' for every axis"
                         : "";
  fail(operand.location, "expected a scalar or a tile, but this is {0}{1}", operand.describe(),
       remedy);
}

Type elementOf(const Item &operand) { return getElementTypeOrSelf(typeOf(operand)); }

/// The type to suggest a cast to, where two operands have no common type.
Type widerFloat(Type left, Type right) {
  if (!left.isFloat() || !right.isFloat())
    return left.isFloat() ? left : right;
  return right.isF32() || right.getIntOrFloatBitWidth() > left.getIntOrFloatBitWidth() ? right
                                                                                       : left;
}

/// A float type whose arithmetic is done in f32, and then rounded.
bool computesInF32(Type element) {
  return element.isTF32() || (element.isFloat() && tile::isNarrow(element));
}

/// Whether the operand takes this element type without a cast.
bool fits(const Item &operand, Type element) {
  Type own = elementOf(operand);
  return own == element || (isWhole(own) && isWhole(element)) ||
         (operand.as<Literal>() && element.isFloat());
}

/// Whether arithmetic on two integers is that of u32: one is a u32, and the other is a literal or
/// unsigned.
bool meetInU32(const Item &lhs, const Item &rhs) {
  auto takesIn = [](const Item &word, const Item &other) {
    return elementOf(word).isUnsignedInteger(32) &&
           (other.as<Literal>() || elementOf(other).isUnsignedInteger());
  };
  return takesIn(lhs, rhs) || takesIn(rhs, lhs);
}

/// Compares two types, two functions, or anything with None. Empty for other operands.
std::optional<bool> areSame(const Item &lhs, const Item &rhs) {
  auto bothHold = [&]<typename T>(const T *left) {
    return left && rhs.as<T>() && *left == *rhs.as<T>();
  };
  if (lhs.as<None>() || rhs.as<None>())
    return lhs.as<None>() && rhs.as<None>();
  if (lhs.as<Type>() && rhs.as<Type>())
    return bothHold(lhs.as<Type>());
  if (lhs.isFunction() && rhs.isFunction())
    return bothHold(lhs.as<const Closure *>()) || bothHold(lhs.as<const Builtin *>());
  return std::nullopt;
}

} // namespace

Value Arithmetic::constant(TypedAttr attribute) {
  return arith::ConstantOp::create(builder, location, attribute);
}

Value Arithmetic::boolean(bool value) {
  return constant(builder.getIntegerAttr(builder.getI1Type(), APInt(1, value)));
}

Value Arithmetic::positions(ArrayRef<int64_t> shape, int64_t axis) {
  SmallVector<int64_t> line(shape.size(), 1);
  line[axis] = shape[axis];
  return emit<tile::IotaOp>(tile::valueType(line, builder.getI64Type()), axis);
}

bool Arithmetic::isInteger(const Item &operand) { return isWhole(elementOf(operand)); }

Value Arithmetic::value(const Item &operand) { return cast(operand, elementOf(operand)); }

Value Arithmetic::index(const Item &operand, const Twine &role) {
  if (!(operand.as<Literal>() || operand.as<Value>()) || !isWhole(typeOf(operand)))
    fail(operand.location, "{0} must be an integer, but this is {1}", role.str(),
         operand.describe());
  return cast(operand, builder.getI64Type());
}

Value Arithmetic::tileOf(const Item &operand, const Twine &role, int64_t rank) {
  int64_t own = std::ssize(tile::shapeOf(typeOf(operand)));
  if (own == 0 || (rank != 0 && own != rank))
    fail(operand.location, "{0} must be a tile{1}, but this is {2}", role.str(),
         rank ? " with " + counted(rank, "axis", "axes") : "", operand.describe());
  return value(operand);
}

Value Arithmetic::condition(const Item &operand) {
  Type type = typeOf(operand);
  if (!type.isInteger(1))
    fail(operand.location, "a condition must be a scalar bool, but this is {0}; {1}",
         operand.describe(),
         tile::isTileType(type) ? "use where() to choose by element" : "compare it with 0");
  return value(operand);
}

Value Arithmetic::castLiteral(const Item &literal, Type element) {
  TypedAttr known = tile::castConstant(literal.constant(), element);
  if (!element.isUnsignedInteger())
    return constant(known);
  // MLIR's constants are signless.
  return emit<tile::CastOp>(element, integer(tile::integerValue(mlir::cast<IntegerAttr>(known))));
}

Value Arithmetic::cast(const Item &operand, Type element) {
  if (operand.as<Literal>()) {
    checkRange(operand, element);
    return noteQuotient(operand, castLiteral(operand, element));
  }
  Type type = tile::valueType(tile::shapeOf(typeOf(operand)), element);
  return emit<tile::CastOp>(type, *operand.as<Value>());
}

Value Arithmetic::explicitCast(const Item &operand, Type element) {
  if (const auto *literal = operand.as<Literal>()) {
    // In a static loop, f32(i / 2) means what it does in any other.
    if (literal->followsIndex)
      return castLiteral(item(Literal{literal->number}), element);
    if (element.isFloat())
      literal->checkNotRounded();
    return castLiteral(operand, element);
  }
  Value source = value(operand), sum = unroundedSum(source), fraction = lostFraction(source);
  // A cast to the same type asks for the rounding. It isn't folded, so later casts keep it.
  if (elementOf(operand) == element && (sum || fraction))
    return tile::CastOp::create(builder, location, source.getType(), source);
  if (element.isFloat() && fraction)
    fail(fraction.getLoc(),
         "this divides whole numbers and rounds down before the cast to {0}; for the fraction "
         "write a / {0}(b), or to round down, {0}(i64(a / b))",
         spell(element));
  return cast(item(sum ? sum : source), element);
}

Value Arithmetic::noteQuotient(const Item &operand, Value value) {
  const auto *literal = operand.as<Literal>();
  if (literal && literal->rounding && literal->integer() == 0 && !literal->followsIndex) {
    value.setLoc(literal->rounding->location);
    roundings.quotients.insert(value);
  }
  return value;
}

Value Arithmetic::lostFraction(Value value) {
  llvm::SetVector<Value> factors;
  factors.insert(value);
  for (size_t i = 0; i < factors.size(); ++i) {
    Operation *op = factors[i].getDefiningOp();
    // 1 / N is 0 for nearly every N.
    if (roundings.quotients.contains(factors[i]) ||
        (isa_and_present<tile::DivOp>(op) && matchPattern(op->getOperand(0), m_Constant())))
      return factors[i];
    if (isa_and_present<arith::MulIOp, arith::SelectOp, tile::BroadcastOp>(op))
      factors.insert_range(op->getOperands());
  }
  return {};
}

Value Arithmetic::roundSum(Value sum, Type element) {
  Value rounded = cast(item(sum), element);
  if (rounded != sum && rounded.getDefiningOp<tile::CastOp>())
    roundings.sums.insert(rounded);
  return rounded;
}

Item Arithmetic::unrounded(const Item &operand) {
  Value sum = operand.as<Value>() ? unroundedSum(*operand.as<Value>()) : Value();
  return sum ? item(sum) : operand;
}

Value Arithmetic::unroundedSum(Value value) {
  Operation *op = value.getDefiningOp();
  if (roundings.sums.contains(value))
    return op->getOperand(0);
  if (!isa_and_present<tile::SliceOp, tile::ReshapeOp, tile::PermuteOp, tile::BroadcastOp>(op))
    return {};
  Value sum = unroundedSum(op->getOperand(0));
  if (!sum)
    return {};
  Operation *moved = builder.clone(*op);
  moved->setOperand(0, sum);
  moved->getResult(0).setType(
      tile::valueType(tile::shapeOf(value.getType()), builder.getF32Type()));
  return moved->getResult(0);
}

Value Arithmetic::broadcast(Value source, ArrayRef<int64_t> shape) {
  if (shape.empty())
    return source;
  return emit<tile::BroadcastOp>(checkedType(shape, getElementTypeOrSelf(source), location),
                                 source);
}

Value Arithmetic::reshape(Value source, ArrayRef<int64_t> shape) {
  if (tile::shapeOf(source.getType()).empty())
    return broadcast(source, shape);
  return emit<tile::ReshapeOp>(checkedType(shape, getElementTypeOrSelf(source), location), source);
}

Value Arithmetic::convert(const Item &operand, ArrayRef<int64_t> shape, Type element) {
  return noteQuotient(operand, broadcast(cast(operand, element), shape));
}

Value Arithmetic::coerce(const Item &operand, Type type, const Twine &target) {
  Type element = getElementTypeOrSelf(type);
  if (!fits(operand, element))
    fail(operand.location, "{0} holds {1}, but this is {2}; cast it with {1}(...)", target.str(),
         spell(element), operand.describe());
  ArrayRef<int64_t> from = tile::shapeOf(typeOf(operand)), to = tile::shapeOf(type);
  if (!from.empty() && from.size() != to.size())
    fail(operand.location, "{0} takes {1}, but this is {2}{3}", target.str(),
         to.empty() ? "a scalar" : "shape " + spell(to), operand.describe(),
         to.empty()                ? ""
         : from.size() < to.size() ? "; add an axis, as in t[:, None]"
                                   : "; drop an axis, as in t[:, 0]");
  for (auto [have, want] : llvm::zip(from, to))
    if (have != want && have != 1)
      fail(operand.location, "{0} takes shape {1}, but this is {2}", target.str(), spell(to),
           operand.describe());
  return convert(operand, to, element);
}

SmallVector<int64_t> Arithmetic::commonShape(ArrayRef<int64_t> lhs, ArrayRef<int64_t> rhs,
                                             StringRef user) {
  if (lhs.empty() || rhs.empty())
    return SmallVector<int64_t>(lhs.empty() ? rhs : lhs);
  if (lhs.size() != rhs.size())
    fail(location,
         "'{0}' needs tiles of equal rank, but has {1} and {2}; add an axis with t[:, None] or "
         "t[None, :]",
         user, spell(lhs), spell(rhs));
  SmallVector<int64_t> shape;
  for (auto [left, right] : llvm::zip(lhs, rhs)) {
    if (left != right && left != 1 && right != 1)
      fail(location, "'{0}' needs extents that are equal or 1, but has {1} and {2}", user,
           spell(lhs), spell(rhs));
    shape.push_back(std::max(left, right));
  }
  return shape;
}

Type Arithmetic::commonType(const Item &lhs, const Item &rhs, StringRef user) {
  Type left = elementOf(lhs), right = elementOf(rhs), element;
  if (isWhole(left) && isWhole(right))
    element = left == right         ? left
              : meetInU32(lhs, rhs) ? builder.getIntegerType(32, /*isSigned=*/false)
                                    : builder.getI64Type();
  else if (fits(lhs, right) && (lhs.as<Literal>() || !rhs.as<Literal>()))
    element = right;
  else if (fits(rhs, left))
    element = left;
  else
    fail(location, "'{0}' can't combine {1} with {2}; cast one of them, as in {3}(...)", user,
         lhs.describe(), rhs.describe(), spell(widerFloat(left, right)));
  return checkedType(commonShape(tile::shapeOf(typeOf(lhs)), tile::shapeOf(typeOf(rhs)), user),
                     element, location);
}

Type Arithmetic::workingType(Type element) {
  if (computesInF32(element))
    return builder.getF32Type();
  return isWhole(element) ? builder.getI64Type() : element;
}

Item Arithmetic::finish(Value result, Type element) {
  return item(getElementTypeOrSelf(result).isF32() ? cast(item(result), element) : result);
}

Item Arithmetic::unary(StringRef name, const Item &operand) {
  Type element = elementOf(operand);
  if (name == "~" && element.isFloat())
    fail(location, "'~' needs integers or bools, but has {0}; bitcast<u32>(x) gives a float's bits",
         operand.describe());
  if (name == "~" && element.isInteger(1))
    return unary("!", operand);
  if (name == "~") {
    auto [least, greatest] = tile::integerLimits(element);
    return binary("^", operand, item(Literal{least == 0 ? greatest : int64_t{-1}}));
  }
  if (element.isInteger(1) != (name == "!"))
    fail(location, "'{0}' needs {1}, but has {2}", name, name == "!" ? "a bool" : "a number",
         operand.describe());
  if (name == "+")
    return item(operand.held);
  if (name == "!")
    return item(emit<arith::XOrIOp>(value(operand),
                                    broadcast(boolean(true), tile::shapeOf(typeOf(operand)))));
  if (element.isFloat() && name == "-")
    return floatFunction(
        name, operand, [](double x) { return -x; },
        [&](Value x) { return emit<arith::NegFOp>(x); });
  if (element.isFloat())
    return floatFunction(name, operand, std::fabs, [&](Value x) { return emit<math::AbsFOp>(x); });
  if (name == "abs" && element.isUnsignedInteger(32))
    return item(operand.held);
  Item negated = binary("-", item(Literal{int64_t{0}}), operand);
  return name == "-" ? negated : binary("max", operand, negated);
}

Item Arithmetic::floatFunction(StringRef name, const Item &operand, double (*fold)(double),
                               function_ref<Value(Value)> apply) {
  if (const auto *literal = operand.as<Literal>())
    return item(Literal{fold(literal->real())});
  Type element = elementOf(operand);
  if (!element.isFloat())
    fail(operand.location, "{0} needs floats, but this is {1}; cast it with f32(...)", name,
         operand.describe());
  return finish(apply(cast(operand, workingType(element))), element);
}

Item Arithmetic::binary(StringRef name, const Item &lhs, const Item &rhs) {
  if (std::optional<bool> same = areSame(lhs, rhs); same && (name == "==" || name == "!="))
    return item(boolean(*same == (name == "==")));

  if (isBitwise(name) && elementOf(lhs).isInteger(1) && elementOf(rhs).isInteger(1))
    name = name == "&" ? "&&" : name == "|" ? "||" : "!=";
  bool isLogical = name == "&&" || name == "||";
  for (const Item *operand : {&lhs, &rhs}) {
    Type element = elementOf(*operand);
    if (isLogical && !element.isInteger(1))
      fail(operand->location, "'{0}' needs bools, but this is {1}; compare it with 0", name,
           operand->describe());
    if (!isLogical && element.isInteger(1) && name != "==" && name != "!=")
      fail(operand->location, "'{0}' needs numbers, but this is {1}; {2}", name,
           operand->describe(),
           findComparison(name) ? "join comparisons with '&&'" : "cast it, or use where()");
    if (element.isFloat() && (name == "%" || name == "cdiv" || isBitwise(name) || isShift(name)))
      fail(operand->location, "'{0}' needs integers, but this is {1}", name, operand->describe());
  }
  if (lhs.as<Literal>() && rhs.as<Literal>())
    return foldLiterals(name, *lhs.as<Literal>(), *rhs.as<Literal>());

  Type type = commonType(lhs, rhs, name);
  Type element = getElementTypeOrSelf(type);
  if (isWhole(element)) {
    Value left = convert(lhs, tile::shapeOf(type), builder.getI64Type());
    Item result = item(
        integerOrComparison(name, left, convert(rhs, tile::shapeOf(type), builder.getI64Type())));
    // A shift's count has no say in its type, unless a literal is shifted.
    Type given = isShift(name) && !lhs.as<Literal>() ? elementOf(lhs) : element;
    return given.isUnsignedInteger(32) && !findComparison(name) ? item(cast(result, given))
                                                                : result;
  }
  // A literal or a sum that a narrow float can't hold stays in f32, as in f16(x) / 100000.
  auto prepare = [&](const Item &operand) {
    const auto *literal = operand.as<Literal>();
    if (!element.isFloat() || (literal && holdsPrecisely(mlir::cast<FloatType>(element), *literal)))
      return item(cast(operand, element));
    return literal ? item(cast(operand, builder.getF32Type())) : unrounded(operand);
  };
  Item first = prepare(lhs), second = prepare(rhs);
  Type working = elementOf(first) == element && elementOf(second) == element ? workingType(element)
                                                                             : builder.getF32Type();
  Value left = convert(first, tile::shapeOf(type), working);
  Value right = convert(second, tile::shapeOf(type), working);
  if (element.isFloat())
    return finish(floatOp(name, left, right), element);
  return item(booleanOp(name, left, right));
}

Item Arithmetic::foldLiterals(StringRef name, Literal lhs, Literal rhs) {
  // The ops' own folders do the work, so that compile time and run time can't disagree.
  Value result = lhs.isInteger() && rhs.isInteger()
                     ? integerOrComparison(name, integer(lhs.integer()), integer(rhs.integer()))
                     : floatOp(name, constant(builder.getF64FloatAttr(lhs.real())),
                               constant(builder.getF64FloatAttr(rhs.real())));
  if (findComparison(name))
    return item(result);
  TypedAttr folded = result.getDefiningOp<arith::ConstantOp>().getValue();
  if (auto real = dyn_cast<FloatAttr>(folded))
    return item(Literal{real.getValueAsDouble()});
  std::optional<Literal::Rounding> rounding = lhs.rounding ? lhs.rounding : rhs.rounding;
  if (name == "/" && tile::floorMod(lhs.integer(), rhs.integer()) != 0)
    rounding = {lhs.integer(), rhs.integer(), location};
  return item(Literal{mlir::cast<IntegerAttr>(folded).getInt(), rounding,
                      lhs.followsIndex || rhs.followsIndex});
}

Value Arithmetic::integerOrComparison(StringRef name, Value lhs, Value rhs) {
  const Comparison *comparison = findComparison(name);
  return comparison ? emit<arith::CmpIOp>(comparison->ofIntegers, lhs, rhs)
                    : integerOp(name, lhs, rhs);
}

Value Arithmetic::floatOp(StringRef name, Value lhs, Value rhs) {
  if (const Comparison *comparison = findComparison(name))
    return emit<arith::CmpFOp>(comparison->ofFloats, lhs, rhs);
  if (name == "+")
    return emit<arith::AddFOp>(lhs, rhs);
  if (name == "-")
    return emit<arith::SubFOp>(lhs, rhs);
  if (name == "*")
    return emit<arith::MulFOp>(lhs, rhs);
  if (name == "/")
    return emit<arith::DivFOp>(lhs, rhs);
  return name == "min" ? emit<arith::MinimumFOp>(lhs, rhs) : emit<arith::MaximumFOp>(lhs, rhs);
}

Value Arithmetic::booleanOp(StringRef name, Value lhs, Value rhs) {
  if (name == "&&")
    return emit<arith::AndIOp>(lhs, rhs);
  if (name == "||")
    return emit<arith::OrIOp>(lhs, rhs);
  Value differ = emit<arith::XOrIOp>(lhs, rhs);
  return name == "!=" ? differ : value(unary("!", item(differ)));
}

Item Arithmetic::select(const Item &condition, const Item &chosen, const Item &otherwise) {
  if (!elementOf(condition).isInteger(1))
    fail(condition.location, "where needs a condition of bools, but this is {0}; compare it with 0",
         condition.describe());
  Type type = commonType(chosen, otherwise, "where");
  SmallVector<int64_t> shape =
      commonShape(tile::shapeOf(typeOf(condition)), tile::shapeOf(type), "where");
  Value mask = broadcast(value(condition), shape);
  Value first = convert(chosen, shape, getElementTypeOrSelf(type));
  Value second = convert(otherwise, shape, getElementTypeOrSelf(type));
  return item(emit<arith::SelectOp>(mask, first, second));
}

} // namespace raddle::frontend
