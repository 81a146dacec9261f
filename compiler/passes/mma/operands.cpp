#include "compiler/passes/mma/operands.h"

#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/memory/picked_rows.h"
#include "compiler/passes/mma/mma_tiling.h"

using namespace mlir;

namespace raddle {
using namespace sched;

Operand Operand::of(Value value) {
  auto permute = value.getDefiningOp<tile::PermuteOp>();
  return permute && permute.getOrder()[0] == 1 ? of(permute.getSource()).transposed()
                                               : Operand{value};
}

std::optional<int> Operand::storedAxis(TensorClasses tensors) const {
  if (SmallVector<LoadOp> loads = stackedLoads(tile); !loads.empty())
    return contiguousAxis(loads.front().getWindowOp(), tensors).value_or(1);
  std::optional<PickedRows> rows = PickedRows::of(tile, tensors);
  return rows && rows->obstacle.empty() ? std::optional(1 - rows->rowAxis) : std::nullopt;
}

bool feedsLeftOperand(Value product) {
  llvm::SetVector<Value> tiles;
  tiles.insert(product);
  for (size_t next = 0; next < tiles.size(); ++next) {
    for (OpOperand &use : tiles[next].getUses()) {
      Operation *user = use.getOwner();
      if (isa<tile::DotOp, sched::MmaOp>(user) && use.getOperandNumber() == 0)
        return true;
      if (isElementwise(user) || (isa<tile::DotOp>(user) && use.getOperandNumber() == 2))
        tiles.insert(user->getResult(0));
    }
  }
  return false;
}

bool decodesRightOperands(Operation *dot, const PassContext &context) {
  auto decodesRight = [&](tile::DotOp each) {
    Operand lhs = Operand::of(each.getLhs()), rhs = Operand::of(each.getRhs());
    const MmaAtom *atom = atomOf(each, context.target);
    return atom && atom->lhs && lhs.storedAxis(context.tensors) &&
           !rhs.storedAxis(context.tensors) && isDecoded(rhs.tile) &&
           rhs.tile.getParentBlock() == each->getBlock() && rhs.extent(1) % atom->rows() == 0 &&
           !feedsLeftOperand(each);
  };
  return isa<tile::DotOp>(dot) && context.target.mma.computedLhs == Storage::Registers &&
         !context.knobs.swapOperands.isPinnedOff() &&
         llvm::all_of(collect<tile::DotOp>(dot->getParentOp()), decodesRight);
}

} // namespace raddle
