#include "compiler/analysis/host_expr.h"

#include "dialects/sched/ops.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {
namespace {

using runtime::Expr;
using Op = Expr::Op;

constexpr int smallNodes = 16384, mostNodes = 8 * smallNodes;

/// Builds a tree from values that may share operands, so it needs bounds of its own.
class Translator {
public:
  explicit Translator(int maxNodes, function_ref<Expr(Value)> known = {})
      : maxNodes(maxNodes), known(known) {}

  std::optional<Expr> run(Value value) {
    Expr expr = translate(value);
    return gaveUp ? std::nullopt : std::optional(std::move(expr));
  }

private:
  static constexpr int maxDepth = 96;

  Expr giveUp() {
    gaveUp = true;
    return {};
  }

  Expr translate(Value value) {
    if (gaveUp || ++nodes > maxNodes || depth >= maxDepth ||
        !tile::isElementType(value.getType()) || tile::isNarrow(value.getType()))
      return giveUp();
    if (known && depth > 0)
      return known(value);
    if (auto argument = dyn_cast<BlockArgument>(value))
      return isa<tile::KernelOp>(argument.getOwner()->getParentOp())
                 ? Expr::leaf(Op::Scalar, argument.getArgNumber())
                 : giveUp();
    ++depth;
    Expr expr = translate(value.getDefiningOp());
    --depth;
    return expr;
  }

  Expr apply(Op op, ValueRange operands) {
    Expr expr{.op = op};
    for (Value operand : operands)
      expr.operands.push_back(translate(operand));
    return expr;
  }

  static Expr negate(Expr condition) { return Expr::apply(Op::Not, {std::move(condition)}); }

  Expr translate(Operation *op) {
    auto as = [&](Op host) { return [=, this](auto) { return apply(host, op->getOperands()); }; };
    return llvm::TypeSwitch<Operation *, Expr>(op)
        .Case([](arith::ConstantOp constant) { return translateConstant(constant.getValue()); })
        .Case([](sched::HasWorkspaceOp) { return Expr::leaf(Op::HasWorkspace); })
        .Case([](tile::DimOp dim) { return Expr::leaf(Op::Dimension, dim.getPosition()); })
        .Case<tile::RoundOp, sched::RoundOp>([](auto) { return roundExpr(); })
        .Case([&](tile::ExtentOp extent) { return extentOf(extent.getSource(), extent.getAxis()); })
        .Case<arith::AddIOp, arith::AddFOp>(as(Op::Add))
        .Case<arith::SubIOp, arith::SubFOp>(as(Op::Sub))
        .Case<arith::MulIOp, arith::MulFOp>(as(Op::Mul))
        .Case<tile::DivOp, arith::DivFOp>(as(Op::Div))
        .Case<tile::ModOp>(as(Op::Mod))
        .Case<tile::ShlOp>(as(Op::ShiftLeft))
        .Case<tile::ShrOp>(as(Op::ShiftRight))
        .Case<arith::MinSIOp, arith::MinimumFOp>(as(Op::Min))
        .Case<arith::MaxSIOp, arith::MaximumFOp>(as(Op::Max))
        .Case<arith::SelectOp>(as(Op::Select))
        .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](auto) { return translateLogic(op); })
        .Case([&](arith::NegFOp negation) { return negative(translate(negation.getOperand())); })
        .Case([&](math::AbsFOp abs) {
          return Expr::apply(Op::Max,
                             {translate(abs.getOperand()), negative(translate(abs.getOperand()))});
        })
        .Case([&](arith::CmpIOp compare) {
          StringRef name = stringifyEnum(compare.getPredicate());
          return name.starts_with("u") ? giveUp() : translateComparison(name.take_back(2), op);
        })
        .Case([&](arith::CmpFOp compare) {
          // Of the tests that pass on NaN, the host has only !=.
          StringRef name = stringifyEnum(compare.getPredicate());
          return name.starts_with("u") != name.ends_with("ne")
                     ? giveUp()
                     : translateComparison(name.take_back(2), op);
        })
        .Case<tile::CastOp, arith::ExtUIOp>(
            [&](auto) { return translateCast(op->getOperand(0), op->getResult(0).getType()); })
        .Default([&](Operation *) { return giveUp(); });
  }

  static Expr real(double value) { return {.op = Op::Real, .real = value}; }
  static Expr negative(Expr value) { return Expr::apply(Op::Mul, {real(-1), std::move(value)}); }

  static Expr translateConstant(TypedAttr constant) {
    if (auto number = dyn_cast<FloatAttr>(constant))
      return real(number.getValueAsDouble());
    return Expr::constant(tile::integerValue(cast<IntegerAttr>(constant)));
  }

  Expr translateLogic(Operation *op) {
    if (!op->getResult(0).getType().isInteger(1))
      return apply(isa<arith::AndIOp>(op)  ? Op::BitAnd
                   : isa<arith::OrIOp>(op) ? Op::BitOr
                                           : Op::BitXor,
                   op->getOperands());
    if (!isa<arith::XOrIOp>(op))
      return apply(isa<arith::AndIOp>(op) ? Op::And : Op::Or, op->getOperands());
    if (matchPattern(op->getOperand(1), m_One()))
      return negate(translate(op->getOperand(0)));
    return negate(apply(Op::Equal, op->getOperands()));
  }

  Expr translateComparison(StringRef relation, Operation *op) {
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    if (relation == "eq")
      return apply(Op::Equal, {lhs, rhs});
    if (relation == "ne")
      return negate(apply(Op::Equal, {lhs, rhs}));
    if (relation.starts_with("g"))
      std::swap(lhs, rhs);
    if (relation == "lt" || relation == "gt")
      return apply(Op::Less, {lhs, rhs});
    return relation == "le" || relation == "ge" ? apply(Op::LessEqual, {lhs, rhs}) : giveUp();
  }

  static Expr clamp(Expr value, Expr low, Expr high) {
    return Expr::apply(Op::Min,
                       {Expr::apply(Op::Max, {std::move(value), std::move(low)}), std::move(high)});
  }

  Expr translateCast(Value source, Type to) {
    bool fromFloat = source.getType().isFloat();
    Expr value = translate(source);
    if (to.isInteger(1))
      return negate(Expr::apply(Op::Equal, {value, fromFloat ? real(0) : Expr::constant(0)}));
    if (to.isF32())
      return fromFloat ? value : Expr::apply(Op::ToReal, {value});
    if (to.isFloat())
      return giveUp(); // The host has no narrower float to round to.
    if (fromFloat)
      value = Expr::apply(Op::ToInteger, {value});
    auto [least, greatest] = tile::integerLimits(to);
    if (to.isUnsignedInteger() && !fromFloat)
      return Expr::apply(Op::BitAnd, {value, Expr::constant(greatest)});
    return to.isInteger(32) ? clamp(value, Expr::constant(least), Expr::constant(greatest)) : value;
  }

  Expr extentOf(Value view, int64_t axis) {
    if (gaveUp || ++nodes > maxNodes)
      return giveUp();
    auto window = view.getDefiningOp<tile::SubviewOp>();
    if (!window) {
      unsigned position = cast<BlockArgument>(view).getArgNumber();
      if (!cast<tile::KernelOp>(view.getParentBlock()->getParentOp()).isScratch(position))
        return Expr::leaf(Op::Extent, position, axis);
      auto shape = llvm::find_if(view.getUsers(), llvm::IsaPred<tile::ShapeOp>);
      return shape == view.user_end() ? giveUp()
                                      : translate(cast<tile::ShapeOp>(*shape).getExtents()[axis]);
    }
    int64_t parentAxis = window.getAxes()[axis];
    Expr zero = Expr::constant(0);
    auto inParent = [&](Value bound) {
      return clamp(translate(bound), zero, extentOf(window.getSource(), parentAxis));
    };
    Expr length = Expr::apply(
        Op::Sub, {inParent(window.getEnds()[axis]), inParent(window.getStarts()[parentAxis])});
    return Expr::apply(Op::Max, {length, zero});
  }

  int maxNodes;
  function_ref<Expr(Value)> known;
  int nodes = 0;
  int depth = 0;
  bool gaveUp = false;
};

} // namespace

std::optional<Expr> toHostExpr(Value value) { return Translator(mostNodes).run(value); }

bool isSmallHostExpr(Value value) { return Translator(smallNodes).run(value).has_value(); }

std::optional<Expr> toHostExpr(Value value, function_ref<Expr(Value)> known) {
  return Translator(mostNodes, known).run(value);
}

Expr roundExpr() { return Expr::leaf(Op::Integer, 0, /*axis=*/1); }

bool dependsOnRound(const Expr &expr) {
  return expr == roundExpr() ||
         llvm::any_of(expr.operands, [](const Expr &operand) { return dependsOnRound(operand); });
}

bool dependsOnRound(Value value) {
  std::optional<Expr> expr = toHostExpr(value);
  return expr && dependsOnRound(*expr);
}

void substituteRound(Expr &expr, int64_t round) {
  if (expr == roundExpr())
    expr = Expr::constant(round);
  for (Expr &operand : expr.operands)
    substituteRound(operand, round);
}

runtime::ElementType toElementType(Type type) {
  using enum runtime::ElementType;
  if (type.isUnsignedInteger())
    return type.isInteger(4) ? U4 : type.isInteger(8) ? U8 : U32;
  if (type.isInteger(4) || type.isInteger(8))
    return type.isInteger(4) ? I4 : I8;
  if (type.isInteger())
    return type.isInteger(1) ? Bool : type.isInteger(32) ? I32 : I64;
  auto is = [](runtime::ElementType element) { return [=](auto) { return element; }; };
  return llvm::TypeSwitch<Type, runtime::ElementType>(type)
      .Case<FloatTF32Type>(is(TF32))
      .Case<Float16Type>(is(F16))
      .Case<BFloat16Type>(is(BF16))
      .Case<Float8E4M3FNType>(is(E4M3))
      .Case<Float8E5M2Type>(is(E5M2))
      .Case<Float4E2M1FNType>(is(E2M1))
      .Case<Float8E8M0FNUType>(is(E8M0))
      .Default(F32);
}

} // namespace raddle
