#include "compiler/gradient/nest.h"

#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace raddle::gradient {

SmallVector<Index> indicesAround(Operation *op) {
  Operation *parent = op->getParentOp();
  if (isa<tile::KernelOp>(parent))
    return {};
  SmallVector<Index> indices = indicesAround(parent);
  if (auto loop = dyn_cast<scf::ForOp>(parent))
    indices.push_back({loop.getInductionVar(), loop.getUpperBound()});
  if (auto level = dyn_cast<tile::ParallelOp>(parent))
    for (auto [index, count] : llvm::zip(level.getIndices(), level.getCounts()))
      indices.push_back({index, count});
  return indices;
}

tile::ParallelOp blockOf(Operation *op) {
  return cast<tile::ParallelOp>(
      op->getParentOfType<tile::KernelOp>().getBody()->findAncestorOpInBlock(*op));
}

tile::ParallelOp itemOf(tile::ParallelOp block) { return collect<tile::ParallelOp>(block).front(); }

bool dependsOn(Value value, Value source, ValueRange barriers) {
  llvm::SetVector<Value> sources;
  sources.insert(value);
  for (size_t i = 0; i < sources.size(); ++i) {
    Value each = sources[i];
    if (each == source)
      return true;
    if (Operation *op = each.getDefiningOp(); op && !llvm::is_contained(barriers, each))
      op->walk([&](Operation *inner) { sources.insert_range(inner->getOperands()); });
  }
  return false;
}

bool areEqual(Value a, Value b) {
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  if (a == b || !first || !second || first->getNumResults() > 1 || first->getNumRegions() > 0)
    return a == b;
  if (BlockArgument tensor = tile::tensorAccessedBy(first);
      tensor && tile::writes(blockOf(first), tensor))
    return false;
  return OperationEquivalence::isEquivalentTo(
      first, second, [](Value x, Value y) { return success(areEqual(x, y)); }, nullptr,
      OperationEquivalence::IgnoreLocations);
}

LinearForm formOf(Value scalar) {
  LinearForm form = *LinearForm::of(scalar);
  for (auto [term, factor] : llvm::to_vector(form.terms))
    if (auto freeze = term.getDefiningOp<tile::FreezeOp>())
      if (LinearForm thawed = form;
          thawed.take(term) != 0 && thawed.add(formOf(freeze.getSource()), factor))
        form = thawed;
  return form;
}

std::optional<LinearForm> slackOf(Value test, bool expected) {
  using enum arith::CmpIPredicate;
  auto comparison = test.getDefiningOp<arith::CmpIOp>();
  if (!comparison)
    return std::nullopt;
  arith::CmpIPredicate holds =
      expected ? comparison.getPredicate() : arith::invertPredicate(comparison.getPredicate());
  std::optional<LinearForm> high = LinearForm::of(comparison.getLhs()),
                            low = LinearForm::of(comparison.getRhs());
  if (holds == slt || holds == sle)
    std::swap(high, low);
  if (holds == eq || holds == ne || !high || !low || !high->add(*low, -1))
    return std::nullopt;
  LinearForm slack{.constant = high->constant - (holds == slt || holds == sgt ? 1 : 0),
                   .slopes = high->slopes};
  for (auto [term, factor] : high->terms)
    if (!slack.add(formOf(term), factor))
      return std::nullopt;
  return slack;
}

bool isAtLeast(LinearForm a, const LinearForm &b) {
  Ranges ranges;
  return a.add(b, -1) && a.constant >= 0 && llvm::all_of(a.terms, [&](const auto &term) {
           return term.second > 0 && ranges.least(term.first) >= 0;
         });
}

std::optional<int64_t> distanceBetween(LinearForm a, const LinearForm &b) {
  return a.add(b, -1) && a.terms.empty() ? std::optional(a.constant) : std::nullopt;
}

std::optional<LinearForm> extentCutInto(Value count, int64_t length) {
  if (std::optional<int64_t> known = getConstantIntValue(count); known && *known <= tile::maxExtent)
    return LinearForm{.constant = *known * length};
  if (length == 1)
    return formOf(count);
  auto quotient = count.getDefiningOp<tile::DivOp>();
  if (!quotient || getConstantIntValue(quotient.getRhs()) != length)
    return std::nullopt;
  LinearForm extent = formOf(quotient.getLhs());
  extent.constant -= length - 1;
  return extent;
}

Value knownAt(TileBuilder &builder, Value scalar) {
  if (DominanceInfo().properlyDominates(scalar, &*builder.getInsertionPoint()))
    return scalar;
  Operation *op = scalar.getDefiningOp();
  if (!op || op->getNumRegions() > 0)
    return nullptr;
  if (BlockArgument tensor = tile::tensorAccessedBy(op);
      tensor && tile::writes(blockOf(op), tensor))
    return nullptr;
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value known = knownAt(builder, operand);
    if (!known)
      return nullptr;
    mapping.map(operand, known);
  }
  return builder.clone(*op, mapping)->getResult(0);
}

} // namespace raddle::gradient
