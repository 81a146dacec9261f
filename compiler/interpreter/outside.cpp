// Which elements of an op's result come from outside a view, so that they index nothing.
#include "compiler/interpreter/compute.h"

#include "dialects/tile/element_flow.h"

using namespace mlir;

namespace raddle::interpreter {
namespace {

using Operands = ArrayRef<const Elements *>;
using Marks = decltype(Elements::outside);
using Rule = std::function<Marks(Operands operands)>;

size_t countOf(const Elements &elements) {
  return std::max(elements.reals.size(), elements.integers.size());
}

Marks ofAnyOperand(Operands operands) {
  Marks marks(countOf(*operands.front()));
  for (const Elements *operand : operands)
    for (auto [mark, isOutside] : llvm::zip(marks, operand->outside))
      mark |= isOutside;
  return marks;
}

Marks ofConditionOrChosen(Operands operands) {
  const Elements &condition = *operands[0];
  Marks marks(countOf(*operands[1]));
  for (auto [position, mark] : llvm::enumerate(marks)) {
    size_t own = countOf(condition) == 1 ? 0 : position;
    mark =
        condition.isOutside(own) || operands[condition.integers[own] ? 1 : 2]->isOutside(position);
  }
  return marks;
}

/// An operand that is inside and has the value `decisive` settles an `&&` or an `||` alone.
Marks unlessDecided(bool decisive, Operands operands) {
  Marks marks = ofAnyOperand(operands);
  for (const Elements *operand : operands)
    for (auto [position, mark] : llvm::enumerate(marks))
      mark &= operand->isOutside(position) || (operand->integers[position] != 0) != decisive;
  return marks;
}

/// Finds the result's outside elements by running `computation` on masks of the operands, which
/// hold `outside` for an outside element and 0 for any other.
Marks computed(const Computation &computation, int outside, Operands operands) {
  SmallVector<Elements, 2> sources;
  for (const Elements *operand : operands) {
    Elements &source = sources.emplace_back();
    for (size_t position : llvm::seq(operand->reals.size()))
      source.reals.push_back(operand->isOutside(position) ? outside : 0);
    for (size_t position : llvm::seq(operand->integers.size()))
      source.integers.push_back(operand->isOutside(position) ? outside : 0);
  }
  Elements result;
  computation(SmallVector<const Elements *>(llvm::make_pointer_range(sources)), result);
  Marks marks(result.reals.begin(), result.reals.end());
  llvm::append_range(marks, result.integers);
  return marks;
}

Marks ofWholeLines(tile::SortOp op, Operands operands) {
  ArrayRef<int64_t> shape = op.getSource().getType().getShape();
  int64_t inner = llvm::product_of(shape.drop_front(op.getAxis() + 1));
  int64_t extent = shape[op.getAxis()], kept = op.getType().getDimSize(op.getAxis());
  Marks marks(op.getType().getNumElements());
  for (auto [position, mark] : llvm::enumerate(marks))
    mark = llvm::all_of(llvm::seq(extent), [&](int64_t i) {
      return operands[0]->isOutside((position / inner / kept * extent + i) * inner +
                                    position % inner);
    });
  return marks;
}

/// Null for an op whose result is never outside.
Rule ruleOf(Operation *op, const Computation &computation) {
  if (isa<arith::SelectOp>(op))
    return ofConditionOrChosen;
  if (tile::isLogical(op))
    return std::bind_front(unlessDecided, isa<arith::OrIOp>(op));
  if (auto sort = dyn_cast<tile::SortOp>(op))
    return std::bind_front(ofWholeLines, sort);
  if (op->hasTrait<OpTrait::Elementwise>())
    return ofAnyOperand;
  if (tile::rearranges(op))
    return std::bind_front(computed, computation, 1);
  // A maximum or a minimum is outside only if all its elements are, so the mask's 0 must win.
  if (tile::picksExtreme(op))
    return std::bind_front(computed, computation,
                           cast<tile::ReduceOp>(op).getKind() == tile::ReduceKind::Max ? -1 : 1);
  return nullptr;
}

} // namespace

Computation trackingOutside(Operation *op, Computation computation) {
  Rule rule = ruleOf(op, computation);
  return [rule, computation = std::move(computation)](Operands operands, Elements &result) {
    computation(operands, result);
    result.outside.clear();
    if (rule && llvm::any_of(operands, [](const Elements *each) { return !each->outside.empty(); }))
      result.outside = rule(operands);
  };
}

} // namespace raddle::interpreter
