// Keeps a recurrence's state in bf16, where its steps' products take it in that type anyway, and
// it is otherwise only multiplied and added.
//
//     tape[t] = s;  …  dk += dot(bf16(tape[t]).T, de)     →     tape[t] = bf16(s);  …
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/tensors.h"
#include "dialects/tile/element_flow.h"

using namespace mlir;

namespace raddle::gradient {

static bool bearsRounding(tile::LoadOp load) {
  auto isBenign = [&](Operation *user) {
    auto reduce = dyn_cast<tile::ReduceOp>(user);
    return isAdd(user) || user == load->getBlock()->getTerminator() || tile::rearranges(user) ||
           (reduce && reduce.getKind() == tile::ReduceKind::Sum) ||
           (isa<arith::MulFOp, arith::AddFOp, arith::NegFOp, arith::SelectOp, tile::CastOp,
                tile::DotOp>(user) &&
            isFloat(user->getResult(0)));
  };
  auto isOperand = [](Operation *user) {
    return isa<tile::CastOp>(user) && getElementTypeOrSelf(user->getResult(0)).isBF16() &&
           isOnlyMultiplied(user->getResult(0));
  };
  return isa<scf::ForOp>(load->getParentOp()) && llvm::any_of(load->getUsers(), isOperand) &&
         llvm::all_of(dependentsOf(load.getResult(), *load->getBlock()),
                      [&](Value value) { return llvm::all_of(value.getUsers(), isBenign); });
}

void narrowTapes(tile::ParallelOp block, const Adjoints &adjoints) {
  for (tile::LoadOp load : collect<tile::LoadOp>(block)) {
    Address address = Address::of(load);
    SmallVector<Operation *> stores = accessesOf(address.tensor, block, isWrite);
    bool isTape = stores.size() == 1 && llvm::none_of(adjoints.all(), [&](const Adjoint &each) {
                    return each.sum == address.tensor;
                  });
    if (!isTape || !elementOf(address.tensor).isF32() ||
        accessesOf(address.tensor, block, isRead).size() > 1 || !bearsRounding(load))
      continue;
    Value narrow = addTensorLike(address.tensor, "tape", tile::Access::Scratch,
                                 BFloat16Type::get(block.getContext()));
    TileBuilder builder = TileBuilder::before(stores.front());
    Address::of(stores.front()).in(narrow).store(builder, stores.front()->getOperand(0));
    stores.front()->erase();
    builder = TileBuilder::before(load);
    load.replaceAllUsesWith(builder.widen(address.in(narrow).load(builder)));
  }
}

} // namespace raddle::gradient
