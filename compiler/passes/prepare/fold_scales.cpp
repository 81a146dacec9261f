// Folds scalar factors into the exponential that they feed, so that an element costs one FMA and
// one exp2. A positive factor passes through a mask of −∞, a branch and a maximum on the way.
//
//     s = where(visible, x * scale, -inf)        s = where(visible, x, -inf)
//     top = rowmax(s)                        →   top = rowmax(s) * scale
//     p = exp(s - base)                          p = sched.scaled_exp s, scale, base
//
// A power of two that multiplies the exponential joins its exponent.
// A relaxed division by a constant becomes a multiplication. On its way into `tanh` or the like, a
// constant factor joins a scalar factor before it.
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/passes/passes.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include <numbers>

using namespace mlir;

namespace raddle {
namespace {

Value f32Constant(OpBuilder &builder, Location location, float value) {
  return arith::ConstantOp::create(builder, location, builder.getF32FloatAttr(value));
}

std::optional<float> constantOf(Value value) {
  APFloat constant(0.0F);
  if (!getElementTypeOrSelf(value).isF32() || !matchPattern(value, m_ConstantFloat(&constant)))
    return std::nullopt;
  return constant.convertToFloat();
}

/// The scalar that a tile repeats, or null.
Value repeatedScalar(Value tile) {
  auto broadcast = tile.getDefiningOp<tile::BroadcastOp>();
  return broadcast && broadcast.getSource().getType().isF32() ? broadcast.getSource() : Value();
}

Value multiply(OpBuilder &builder, Location location, Value tile, Value scalar) {
  return builder.createOrFold<arith::MulFOp>(
      location, tile, builder.createOrFold<tile::BroadcastOp>(location, tile.getType(), scalar));
}

struct Scaled {
  Value tile;
  Value scale;
  /// What branches must yield for `tile` to be unscaled. None changes until the whole match holds.
  SmallVector<std::pair<OpOperand *, Value>> yields;
};

enum class Sign : bool { Any, Positive };

std::optional<Scaled> extractScale(Value tile, Sign sign, OpBuilder &builder);

/// Several sides of a branch may share a product. Anything else must have no other use.
std::optional<Scaled> extractFromOperand(Value operand, Sign sign, OpBuilder &builder) {
  auto isInBranch = [&](Operation *user) {
    return isa<scf::IfOp>(user->getParentOp()) && user->getBlock() != operand.getParentBlock();
  };
  bool isShared =
      operand.getDefiningOp<arith::MulFOp>() && llvm::all_of(operand.getUsers(), isInBranch);
  return operand.hasOneUse() || isShared ? extractScale(operand, sign, builder) : std::nullopt;
}

/// Takes a scale that both sides have out of a branch, whose result is then the unscaled tile.
std::optional<Scaled> extractFromBranch(OpResult tile, Sign sign, OpBuilder &builder) {
  auto branch = cast<scf::IfOp>(tile.getOwner());
  OpOperand &first = branch.thenYield()->getOpOperand(tile.getResultNumber());
  OpOperand &second = branch.elseYield()->getOpOperand(tile.getResultNumber());
  std::optional<Scaled> a = extractFromOperand(first.get(), sign, builder);
  std::optional<Scaled> b = a ? extractFromOperand(second.get(), sign, builder) : std::nullopt;
  std::optional<float> constant = b ? constantOf(a->scale) : std::nullopt;
  if (!b || (constant ? constant != constantOf(b->scale) : a->scale != b->scale))
    return std::nullopt;
  builder.setInsertionPoint(branch);
  Scaled both{tile,
              constant ? f32Constant(builder, branch.getLoc(), *constant) : a->scale,
              {{&first, a->tile}, {&second, b->tile}}};
  llvm::append_range(both.yields,
                     llvm::concat<std::pair<OpOperand *, Value>>(a->yields, b->yields));
  return both;
}

/// Splits `tile` into a tile and a scale of that sign, building what that takes before `tile`'s op.
std::optional<Scaled> extractScale(Value tile, Sign sign, OpBuilder &builder) {
  Operation *op = tile.getDefiningOp();
  if (isa_and_present<scf::IfOp>(op))
    return extractFromBranch(cast<OpResult>(tile), sign, builder);
  if (auto quotient = dyn_cast_if_present<arith::DivFOp>(op); quotient && isRelaxed(quotient)) {
    builder.setInsertionPoint(op);
    if (std::optional<float> divisor = constantOf(quotient.getRhs());
        divisor > 0 && std::isnormal(1 / *divisor))
      return Scaled{quotient.getLhs(), f32Constant(builder, op->getLoc(), 1 / *divisor)};
  }
  if (auto product = dyn_cast_if_present<arith::MulFOp>(op)) {
    builder.setInsertionPoint(op);
    for (auto [x, factor] : {std::pair{product.getLhs(), product.getRhs()},
                             std::pair{product.getRhs(), product.getLhs()}}) {
      if (std::optional<float> constant = constantOf(factor);
          constant > 0 && std::isfinite(*constant))
        return Scaled{x, f32Constant(builder, op->getLoc(), *constant)};
      if (Value scalar = repeatedScalar(factor);
          scalar && (sign == Sign::Any || isPositive(scalar)))
        return Scaled{x, scalar};
    }
  }
  auto select = dyn_cast_if_present<arith::SelectOp>(op);
  if (!select)
    return std::nullopt;
  for (unsigned side : {1U, 2U}) {
    Value kept = op->getOperand(side);
    if (!matchPattern(op->getOperand(3 - side), m_NegInfFloat()))
      continue;
    std::optional<Scaled> scaled = extractFromOperand(kept, Sign::Positive, builder);
    if (!scaled)
      continue;
    builder.setInsertionPoint(op);
    Operation *unscaled = builder.clone(*op);
    unscaled->setOperand(side, scaled->tile);
    scaled->tile = unscaled->getResult(0);
    return scaled;
  }
  return std::nullopt;
}

/// Rewrites `exp2((x - broadcast(base)) * factor)`; false if `exponential` isn't of that form.
bool foldIntoExponential(IRRewriter &rewriter, Operation *exponential, float factor) {
  Value exponent = exponential->getOperand(0);
  if (auto product = exponent.getDefiningOp<arith::MulFOp>(); product && product->hasOneUse()) {
    std::optional<float> constant = constantOf(product.getRhs());
    if (constant && std::isnormal(factor * *constant)) {
      exponent = product.getLhs();
      factor *= *constant;
    }
  }
  auto difference = exponent.getDefiningOp<arith::SubFOp>();
  if (!difference || !difference->hasOneUse() || !getElementTypeOrSelf(difference).isF32() ||
      !difference.getRhs().getDefiningOp<tile::BroadcastOp>())
    return false;

  Value input = difference.getLhs();
  SmallVector<tile::ReduceOp> maxima;
  for (Operation *user : input.getUsers())
    if (auto reduce = dyn_cast<tile::ReduceOp>(user);
        reduce && reduce.getKind() == tile::ReduceKind::Max)
      maxima.push_back(reduce);
  // With any other user the product is needed anyway. A factor below 1 could round the scale to
  // zero, which a masked −∞ would turn into NaN.
  std::optional<Scaled> scaled;
  if (input.getNumUses() == maxima.size() + 1 && factor >= 1)
    scaled = extractScale(input, maxima.empty() ? Sign::Any : Sign::Positive, rewriter);
  if (scaled)
    for (auto [yield, unscaled] : scaled->yields)
      yield->set(unscaled);
  for (tile::ReduceOp maximum : scaled ? maxima : SmallVector<tile::ReduceOp>()) {
    rewriter.setInsertionPoint(maximum);
    Value unscaled = tile::ReduceOp::create(rewriter, maximum.getLoc(), scaled->tile,
                                            maximum.getAxis(), tile::ReduceKind::Max);
    rewriter.replaceOp(maximum, multiply(rewriter, maximum.getLoc(), unscaled, scaled->scale));
  }

  Location location = exponential->getLoc();
  remark(location, "fold_scales.on", "{folded} into one FMA before the exponential",
         scaled ? "the scale and the subtraction fold" : "the subtraction folds");
  rewriter.setInsertionPoint(exponential);
  rewriter.replaceOpWithNewOp<sched::ScaledExpOp>(
      exponential, input.getType(), scaled ? scaled->tile : input,
      scaled ? scaled->scale : f32Constant(rewriter, location, 1), difference.getRhs(),
      rewriter.getF32FloatAttr(factor), nullptr);
  return true;
}

/// `x / c` is `x * (1 / c)`.
LogicalResult divideByConstant(arith::DivFOp op, PatternRewriter &rewriter) {
  std::optional<float> divisor = constantOf(op.getRhs());
  if (!isa<RankedTensorType>(op.getType()) || !isRelaxed(op) || !divisor ||
      !std::isnormal(1 / *divisor))
    return failure();
  Value reciprocal = f32Constant(rewriter, op.getLoc(), 1 / *divisor);
  rewriter.replaceOp(op, multiply(rewriter, op.getLoc(), op.getLhs(), reciprocal));
  return success();
}

/// `(x * scalar) * c` is `x * (scalar * c)`, which can't overflow sooner while |c| <= 1. It can
/// underflow sooner, and is then off by up to 2⁻²², so only an approximate function may take it.
LogicalResult joinFactors(arith::MulFOp op, PatternRewriter &rewriter) {
  if (!llvm::all_of(op->getUsers(), llvm::IsaPred<math::TanhOp, math::ExpOp, math::Exp2Op>))
    return failure();
  std::optional<float> constant = constantOf(op.getRhs());
  auto inner = op.getLhs().getDefiningOp<arith::MulFOp>();
  Value scalar = inner && inner->hasOneUse() ? repeatedScalar(inner.getRhs()) : Value();
  if (!scalar || !constant || std::abs(*constant) > 1)
    return failure();
  Value joined = arith::MulFOp::create(rewriter, op.getLoc(), scalar,
                                       f32Constant(rewriter, op.getLoc(), *constant));
  rewriter.replaceOp(op, multiply(rewriter, op.getLoc(), inner.getLhs(), joined));
  return success();
}

/// `exp2(x) * 2ⁿ` is `exp2(x + n)`. A small n costs the exponent no more than its last few bits.
LogicalResult raiseExponent(arith::MulFOp op, PatternRewriter &rewriter) {
  constexpr int largestBias = 16;
  auto exponential = op.getLhs().getDefiningOp<sched::ScaledExpOp>();
  std::optional<float> constant = constantOf(op.getRhs());
  int bias = constant ? APFloat(*constant).getExactLog2() : 0;
  if (!exponential || !exponential->hasOneUse() || exponential.getBias() || bias <= 0 ||
      bias > largestBias)
    return failure();
  rewriter.modifyOpInPlace(exponential, [&] { exponential.setBias(APFloat(float(bias))); });
  rewriter.replaceOp(op, exponential);
  return success();
}

} // namespace

LogicalResult foldScales(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.foldScales;
  SmallVector<Operation *> exponentials;
  kernel.walk([&](Operation *op) {
    if (isa<math::ExpOp, math::Exp2Op>(op))
      exponentials.push_back(op);
  });
  if (knob.isPinnedOff())
    return reportMissed(knob, kernel.getLoc(), "");

  IRRewriter rewriter(kernel);
  bool folded = false;
  for (Operation *op : exponentials)
    folded |=
        foldIntoExponential(rewriter, op, isa<math::ExpOp>(op) ? std::numbers::log2e_v<float> : 1);
  RewritePatternSet patterns(kernel.getContext());
  patterns.add(divideByConstant).add(joinFactors).add(raiseExponent);
  (void)applyPatternsGreedily(kernel, std::move(patterns));
  if (folded || (exponentials.empty() && !knob.pin))
    return success();
  return reportMissed(knob, kernel.getLoc(), "no exponential is of a tile less a broadcast value");
}

} // namespace raddle
