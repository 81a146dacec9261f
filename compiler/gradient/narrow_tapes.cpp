// Keeps a recurrence's large states in bf16, where the gradients that they multiply are no finer.
// One step at most is taken from each, by sums and products alone, so that no error grows.
//
//     tape[t] = s;  …  dk += dot(bf16(tape[t]).T, de)     →     tape[t] = bf16(s);  …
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
  return isa<scf::ForOp>(load->getParentOp()) &&
         llvm::all_of(dependentsOf(load.getResult(), *load->getBlock()),
                      [&](Value value) { return llvm::all_of(value.getUsers(), isBenign); });
}

void narrowTapes(tile::ParallelOp block, const Adjoints &adjoints) {
  constexpr int64_t fewestElements = 1024;
  Type bf16 = BFloat16Type::get(block.getContext());
  bool isCoarse = llvm::any_of(adjoints.all(), [&](const Adjoint &adjoint) {
    return adjoint.sum && elementOf(adjoint.tensor) == bf16 &&
           !accessesOf(adjoint.sum, block, isRead).empty();
  });
  for (tile::LoadOp load : collect<tile::LoadOp>(block)) {
    Address address = Address::of(load);
    SmallVector<Operation *> stores = accessesOf(address.tensor, block, isWrite);
    bool isTape = stores.size() == 1 && llvm::none_of(adjoints.all(), [&](const Adjoint &each) {
                    return each.sum == address.tensor;
                  });
    if (!isCoarse || !isTape || !elementOf(address.tensor).isF32() ||
        accessesOf(address.tensor, block, isRead).size() > 1 ||
        llvm::product_of(shapeOf(load)) < fewestElements || !bearsRounding(load))
      continue;
    Value narrow = addTensorLike(address.tensor, "tape", tile::Access::Scratch, bf16);
    TileBuilder builder = TileBuilder::before(stores.front());
    Address::of(stores.front()).in(narrow).store(builder, stores.front()->getOperand(0));
    stores.front()->erase();
    builder = TileBuilder::before(load);
    load.replaceAllUsesWith(builder.widen(address.in(narrow).load(builder)));
  }
}

} // namespace raddle::gradient
