#include "compiler/analysis/queries.h"

#include "compiler/analysis/slice.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include "mlir/IR/Iterators.h"

namespace raddle {

bool containsOp(mlir::Operation *root, llvm::function_ref<bool(mlir::Operation *)> predicate) {
  auto visit = [&](mlir::Operation *op) {
    return predicate(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return root->walk<mlir::WalkOrder::PreOrder>(visit).wasInterrupted();
}

mlir::OpOperand *soleUse(mlir::Value value) {
  bool isSole = value.hasOneUse() && value.user_begin()->getBlock() == value.getParentBlock();
  return isSole ? &*value.use_begin() : nullptr;
}

mlir::OpOperand *fusedOperandOf(mlir::Operation *op) {
  using namespace mlir;
  auto reduce = dyn_cast<sched::PartialReduceOp>(op);
  bool adds = reduce ? reduce.getKind() == tile::ReduceKind::Sum : isa<arith::AddFOp>(op);
  if (!(adds || isa<arith::SubFOp>(op)) || !getElementTypeOrSelf(op->getResult(0)).isF32())
    return nullptr;
  for (OpOperand &use : op->getOpOperands()) {
    auto product = use.get().getDefiningOp<arith::MulFOp>();
    if (!product || !soleUse(product))
      continue;
    // A difference takes only a product that can't round, or else a maximum less itself would
    // leave a remainder.
    if (APFloat factor(0.0F); adds || (matchPattern(product.getRhs(), m_ConstantFloat(&factor)) &&
                                       factor.getExactLog2Abs() >= 0))
      return &use;
  }
  return nullptr;
}

sched::GridOp gridOf(tile::KernelOp kernel) { return *kernel.getOps<sched::GridOp>().begin(); }

sched::RoleOp roleOf(tile::KernelOp kernel, sched::RoleKind kind) {
  for (sched::RoleOp role : kernel.getOps<sched::RoleOp>())
    if (role.getKind() == kind)
      return role;
  return nullptr;
}

bool hasWorkFor(mlir::Operation *root, sched::RoleKind kind) {
  return containsOp(root, [&](mlir::Operation *op) { return sched::roleKindOf(op) == kind; });
}

llvm::SmallVector<mlir::Operation *> usersOfMemory(mlir::Value memory) {
  llvm::SmallVector<mlir::Operation *> users;
  for (mlir::Operation *user : memory.getUsers()) {
    if (llvm::isa<sched::TransposeOp>(user))
      users.append(usersOfMemory(user->getResult(0)));
    else
      users.push_back(user);
  }
  return users;
}

std::pair<mlir::Operation *, mlir::Operation *> spanIn(mlir::Block &block,
                                                       llvm::ArrayRef<mlir::Operation *> ops) {
  auto ancestors = llvm::map_to_vector(
      ops, [&](mlir::Operation *op) { return block.findAncestorOpInBlock(*op); });
  auto [first, last] = std::ranges::minmax(ancestors, [](mlir::Operation *a, mlir::Operation *b) {
    return a != b && a->isBeforeInBlock(b);
  });
  return {first, last};
}

void eraseDeadOps(mlir::Operation *root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](mlir::Operation *op) {
    if (op != root && mlir::isOpTriviallyDead(op))
      op->erase();
  });
}

tile::ParallelOp workOf(tile::KernelOp kernel) { return collect<tile::ParallelOp>(kernel).front(); }

bool isInnerLevel(tile::ParallelOp level) {
  return llvm::isa<tile::ParallelOp>(level->getParentOp());
}

bool isPaired(tile::KernelOp kernel) {
  return llvm::any_of(collect<sched::TmemMmaOp>(kernel),
                      [](sched::TmemMmaOp mma) { return mma.getPaired(); });
}

llvm::SmallVector<sched::AcquireOp> fillersOf(sched::ChannelOp channel) {
  llvm::SmallVector<sched::AcquireOp> fillers;
  llvm::SmallPtrSet<mlir::Operation *, 2> ranges;
  for (mlir::Operation *user : channel->getUsers())
    if (auto acquire = llvm::dyn_cast<sched::AcquireOp>(user);
        acquire && ranges.insert(user->getParentOfType<sched::WarpRangeOp>()).second)
      fillers.push_back(acquire);
  return fillers;
}

int64_t ringsOf(tile::KernelOp kernel) {
  int64_t rings = 1;
  for (sched::ChannelOp channel : kernel.getOps<sched::ChannelOp>())
    rings = std::max<int64_t>(rings, channel.getRings());
  return rings;
}

int64_t loaderWarpsOf(tile::KernelOp kernel) {
  return sched::warpgroupSize / sched::warpSize -
         (hasWorkFor(kernel, sched::RoleKind::Issuer) ? ringsOf(kernel) : 0);
}

int64_t mailboxBytesOf(tile::KernelOp kernel) {
  // Each warp of the producer may get a scalar by itself, and so may a rescaler.
  constexpr int64_t mostReceivers = sched::warpgroupSize / sched::warpSize + 1;
  // Any load may yet become a copy, and every role walks the work items.
  Slice steering = Slice::ofAnotherRole();
  kernel.walk([&](mlir::Operation *op) {
    if (sched::roleKindOf(op) || mlir::isa<sched::LoadOp, sched::GatherOp>(op) ||
        (op->getNumRegions() > 0 &&
         !mlir::isa<mlir::scf::ForOp, mlir::scf::IfOp, tile::KernelOp>(op)))
      steering.add(op);
  });
  return llvm::count_if(steering.ops(), llvm::IsaPred<tile::ExtractOp>) * mostReceivers *
         sched::MailboxOp::bytes;
}

int64_t allocatedColumnsOf(tile::KernelOp kernel) {
  constexpr int64_t leastAllocation = 32;
  int64_t used = 0;
  for (sched::ChannelOp channel : kernel.getOps<sched::ChannelOp>())
    used = std::max<int64_t>(used, channel.getFirstColumn().value_or(0) +
                                       channel.getStages() * channel.getSlotColumns());
  return used == 0 ? 0 : llvm::PowerOf2Ceil(std::max(used, leastAllocation));
}

std::string nameOf(sched::WindowOp window) {
  return window->getParentOfType<tile::KernelOp>().getArgumentName(window.getArgument()).str();
}

bool isSharedByWorkItems(mlir::Value value) {
  tile::ParallelOp work = workOf(value.getParentRegion()->getParentOfType<tile::KernelOp>());
  for (auto [index, count] : llvm::zip(work.getIndices(), work.getCounts()))
    if (!mlir::isOneInteger(count) && !moves(value, index))
      return true;
  return false;
}

} // namespace raddle
