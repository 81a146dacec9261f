// Folds ops without losing track of the values that were read outside a view.
#include "compiler/frontend/irgen/arithmetic.h"

#include "dialects/tile/element_flow.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

bool isConstant(Value value) { return matchPattern(value, m_Constant()); }

/// Assumes that loop-carried values and results of `scf` ops do, since a body may be unfinished.
bool mayComeFromMemory(ValueRange values) {
  llvm::SetVector<Value> sources(values.begin(), values.end());
  for (size_t i = 0; i < sources.size(); ++i) {
    Value source = sources[i];
    Operation *op = source.getDefiningOp();
    if (!op) {
      auto loop = dyn_cast<scf::ForOp>(source.getParentBlock()->getParentOp());
      if (loop && source != loop.getInductionVar())
        return true;
    } else if (isa<tile::LoadOp, tile::GatherOp, tile::FetchOp, scf::ForOp, scf::IfOp>(op)) {
      return true;
    } else if (!isa<tile::FreezeOp>(op)) {
      sources.insert_range(op->getOperands());
    }
  }
  return false;
}

/// Whether folding `op` drops an operand that may have been read outside a view.
bool forgetsOutside(Operation *op, Value folded) {
  if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumOperands() == 1)
    return false;
  // An operand that a constant condition rules out can't make the result outside.
  if (isa<arith::SelectOp>(op) ? isConstant(op->getOperand(0))
                               : tile::isLogical(op) && llvm::any_of(op->getOperands(), isConstant))
    return false;
  auto isDropped = [&](Value operand) { return operand != folded; };
  return mayComeFromMemory(llvm::filter_to_vector(op->getOperands(), isDropped));
}

} // namespace

Value fold(OpBuilder &builder, Operation *op) {
  SmallVector<Value, 1> results;
  if (failed(builder.tryFold(op, results)) || results.empty() || forgetsOutside(op, results[0]))
    return op->getResult(0);
  op->erase();
  return results[0];
}

} // namespace raddle::frontend
