#include "compiler/passes/tmem/resident_sums.h"

#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/layout_rules.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

MmaOp accumulatingOnto(OpOperand *use) {
  auto mma = use ? dyn_cast<MmaOp>(use->getOwner()) : nullptr;
  return mma && mma.getAcc() == use->get() && mma.getLhs() != use->get() ? mma : nullptr;
}

class SumFinder {
public:
  SumFinder(const Target &target, OpOperand *start) : target(target) {
    if (start && !matchPattern(start->get(), m_PosZeroFloat()) &&
        !matchPattern(start->get(), m_Zero()))
      sum.start = start;
  }

  /// The tensor cores keep the order of MMAs only among those of one shape.
  bool add(MmaOp mma) {
    auto kind = [&](MmaOp op) {
      Type element = tileOf(op.getRhs()).getElementType();
      return std::tuple(target.mmaAtom(element), op.getSwapped(), op.getScales().size(),
                        accumulatorLayout(op, target));
    };
    if (!sum.firstMma)
      sum.firstMma = mma;
    if (kind(mma) != kind(sum.firstMma))
      return false;
    sum.steps.emplace_back(mma);
    sum.end = mma->user_begin()->getResult(0);
    return true;
  }

  bool enter(OpOperand &init) {
    auto loop = cast<scf::ForOp>(init.getOwner());
    BlockArgument carried = loop.getTiedLoopRegionIterArg(&init);
    ResidentSum before = sum;
    sum.steps.emplace_back(LoopEntry{&init});
    sum.end = carried;
    follow();
    if (sum.end == carried || soleUse(sum.end) != loop.getTiedLoopYieldedValue(carried)) {
      sum = before;
      return false;
    }
    sum.steps.emplace_back(LoopExit{&init});
    sum.end = loop.getTiedLoopResult(&init);
    return true;
  }

  void follow() {
    while (OpOperand *use = soleUse(sum.end)) {
      MmaOp mma = accumulatingOnto(use);
      if (!(mma ? add(mma) : isa<scf::ForOp>(use->getOwner()) ? enter(*use) : rescale(*use)))
        return;
    }
  }

  ResidentSum sum;

private:
  /// A sum with a `start` can't be rescaled, since the start is added only after the last MMA.
  bool rescale(OpOperand &use) {
    auto product = dyn_cast<arith::MulFOp>(use.getOwner());
    MmaOp next = product ? accumulatingOnto(soleUse(product)) : nullptr;
    if (!next || next.getSwapped() || sum.start)
      return false;
    auto broadcast =
        product->getOperand(1 - use.getOperandNumber()).getDefiningOp<tile::BroadcastOp>();
    RankedTensorType factors = broadcast ? tileOf(broadcast.getSource()) : nullptr;
    if (!broadcast || (factors && factors.getDimSize(1) != 1))
      return false;
    sum.steps.emplace_back(Rescaling{product, 1 - use.getOperandNumber()});
    if (add(next))
      return true;
    sum.steps.pop_back();
    return false;
  }

  const Target &target;
};

} // namespace

SmallVector<ResidentSum, 0> findResidentSums(RoleOp role, const Target &target) {
  SmallVector<ResidentSum, 0> sums;
  llvm::DenseSet<const void *> claimed;
  auto finish = [&](SumFinder &finder) {
    finder.follow();
    for (const auto &step : finder.sum.steps) {
      if (const auto *entry = std::get_if<LoopEntry>(&step))
        claimed.insert(entry->init);
      else if (const auto *mma = std::get_if<MmaOp>(&step))
        claimed.insert(MmaOp(*mma).getOperation());
    }
    sums.push_back(finder.sum);
  };
  role.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      for (OpOperand &init : loop.getInitArgsMutable())
        if (SumFinder finder(target, &init); !claimed.contains(&init) && finder.enter(init))
          finish(finder);
    } else if (auto mma = dyn_cast<MmaOp>(op); mma && !claimed.contains(op)) {
      SumFinder finder(target, mma.getAcc() ? &mma.getAccMutable()[0] : nullptr);
      finder.add(mma);
      finish(finder);
    }
  });
  return sums;
}

} // namespace raddle
