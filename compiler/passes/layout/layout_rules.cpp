#include "compiler/passes/layout/layout_rules.h"

#include "compiler/passes/mma/mma_tiling.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

using MaybeLayout = std::optional<RegisterLayout>;

ArrayRef<int64_t> shapeOf(Value tile) { return tileOf(tile).getShape(); }

/// Across a reshape that only adds and drops axes of extent 1.
MaybeLayout acrossUnitAxes(const RegisterLayout &layout, Value from, Value to) {
  SmallVector<int64_t> sources;
  size_t next = 0;
  for (int64_t extent : shapeOf(to)) {
    while (extent != 1 && shapeOf(from)[next] == 1)
      ++next;
    if (extent != 1 && shapeOf(from)[next] != extent)
      return std::nullopt;
    sources.push_back(extent == 1 ? -1 : static_cast<int64_t>(next++));
  }
  return layout.withAxes(sources);
}

/// A padded layout passes only the first way.
MaybeLayout acrossReshape(const RegisterLayout &layout, Value from, Value to) {
  MaybeLayout same = acrossUnitAxes(layout, from, to);
  return same ? same : layout.reshaped(shapeOf(to));
}

/// The same threads for a tile whose extents differ.
RegisterLayout resizedFor(RegisterLayout layout, Value from, Value to) {
  for (auto [axis, before, after] : llvm::enumerate(shapeOf(from), shapeOf(to)))
    if (before != after)
      layout = layout.resized(axis, after);
  return layout;
}

/// The layout of a narrow tile may give many threads the same elements. Grown to a wide one, it
/// would leave each of them far more than its share.
MaybeLayout unlessWasteful(const RegisterLayout &layout) {
  constexpr int64_t harmlessValues = 32, harmlessCopies = 2;
  int64_t copies = layout.threadCount() * layout.valueCount() / computeProduct(layout.shape());
  return layout.valueCount() <= harmlessValues || copies <= harmlessCopies ? MaybeLayout(layout)
                                                                           : std::nullopt;
}

/// By default, no layout follows in either direction.
template <typename Rule, typename Op>
struct RuleFor : LayoutRule::ExternalModel<Rule, Op> {
  static MaybeLayout forward(Op, const RegisterLayout &) { return std::nullopt; }
  static MaybeLayout backward(Op, Value, const RegisterLayout &) { return std::nullopt; }

  MaybeLayout resultLayout(Operation *op, const RegisterLayout &source) const {
    return Rule::forward(cast<Op>(op), source);
  }
  MaybeLayout operandLayout(Operation *op, Value operand, const RegisterLayout &result) const {
    return Rule::backward(cast<Op>(op), operand, result);
  }
  static void attach(MLIRContext &context) { Op::template attachInterface<Rule>(context); }

private:
  RuleFor() = default;
  friend Rule;
};

struct ReduceRule : RuleFor<ReduceRule, tile::ReduceOp> {
  static MaybeLayout forward(tile::ReduceOp op, const RegisterLayout &source) {
    return source.collapsed(op.getAxis());
  }
};

struct BroadcastRule : RuleFor<BroadcastRule, tile::BroadcastOp> {
  static MaybeLayout backward(tile::BroadcastOp op, Value operand, const RegisterLayout &result) {
    return resizedFor(result, op, operand);
  }
};

struct PermuteRule : RuleFor<PermuteRule, tile::PermuteOp> {
  static MaybeLayout forward(tile::PermuteOp op, const RegisterLayout &source) {
    return source.withAxes(op.getOrder());
  }
  static MaybeLayout backward(tile::PermuteOp op, Value, const RegisterLayout &result) {
    return result.withAxes(invertPermutationVector(op.getOrder()));
  }
};

struct ReshapeRule : RuleFor<ReshapeRule, tile::ReshapeOp> {
  static MaybeLayout forward(tile::ReshapeOp op, const RegisterLayout &source) {
    return acrossReshape(source, op.getSource(), op);
  }
  static MaybeLayout backward(tile::ReshapeOp op, Value operand, const RegisterLayout &result) {
    return acrossReshape(result, op, operand);
  }
};

struct ShuffleRule : RuleFor<ShuffleRule, tile::ShuffleOp> {
  static MaybeLayout forward(tile::ShuffleOp, const RegisterLayout &source) { return source; }
  static MaybeLayout backward(tile::ShuffleOp, Value, const RegisterLayout &result) {
    return result;
  }
};

struct ConcatRule : RuleFor<ConcatRule, tile::ConcatOp> {
  static MaybeLayout forward(tile::ConcatOp op, const RegisterLayout &source) {
    return unlessWasteful(source.resized(op.getAxis(), shapeOf(op)[op.getAxis()]));
  }
  static MaybeLayout backward(tile::ConcatOp op, Value operand, const RegisterLayout &result) {
    return resizedFor(result, op, operand);
  }
};

struct InterleaveRule : RuleFor<InterleaveRule, tile::InterleaveOp> {
  static MaybeLayout forward(tile::InterleaveOp, const RegisterLayout &source) {
    return source.expanded(source.rank() - 1, 2);
  }
  static MaybeLayout backward(tile::InterleaveOp, Value, const RegisterLayout &result) {
    return result.decimated(result.rank() - 1, 2);
  }
};

struct SliceRule : RuleFor<SliceRule, tile::SliceOp> {
  static MaybeLayout forward(tile::SliceOp op, RegisterLayout layout) {
    for (auto [axis, step] : llvm::enumerate(op.getStrides()))
      layout = layout.decimated(axis, step).value_or(layout);
    return resizedFor(layout, op.getSource(), op);
  }
  static MaybeLayout backward(tile::SliceOp op, Value operand, RegisterLayout layout) {
    for (auto [axis, step] : llvm::enumerate(op.getStrides()))
      layout = layout.expanded(axis, step);
    return unlessWasteful(resizedFor(layout, op, operand));
  }
};

} // namespace

void registerLayoutRules(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, tile::TileDialect *) {
    for (auto attach :
         {ReduceRule::attach, BroadcastRule::attach, PermuteRule::attach, ReshapeRule::attach,
          ShuffleRule::attach, ConcatRule::attach, InterleaveRule::attach, SliceRule::attach})
      attach(*context);
  });
}

bool isElementwise(Operation *op) {
  return op->hasTrait<OpTrait::Elementwise>() || op->hasTrait<PerValue>();
}

MaybeLayout resultLayout(Operation *op, const RegisterLayout &source) {
  if (auto rule = dyn_cast<LayoutRule>(op))
    return rule.resultLayout(source);
  return isElementwise(op) ? MaybeLayout(source) : std::nullopt;
}

MaybeLayout operandLayout(Operation *op, Value operand, const RegisterLayout &result) {
  if (auto rule = dyn_cast<LayoutRule>(op))
    return rule.operandLayout(operand, result);
  return isElementwise(op) ? MaybeLayout(result) : std::nullopt;
}

RegisterLayout accumulatorLayout(MmaOp mma, const Target &target) {
  RegisterLayout layout = MmaTiling(mma, target).accumulator();
  return mma.getSwapped() ? layout.withAxes({1, 0}) : layout;
}

} // namespace raddle
