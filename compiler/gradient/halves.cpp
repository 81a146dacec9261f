#include "compiler/gradient/halves.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/places.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using enum tile::Access;

constexpr StringLiteral forwardAttribute = "gradient.forward";

struct Argument {
  Value value;
  tile::Access access;
};

/// Any other argument must have no use but its shape.
void setArguments(tile::KernelOp kernel, ArrayRef<Argument> arguments) {
  Block &body = *kernel.getBody();
  unsigned count = body.getNumArguments();
  for (auto [value, access] : arguments)
    value.replaceAllUsesWith(
        kernel.addArgument(nameOf(value), value.getType(), access, value.getLoc()));
  for (Value dropped : body.getArguments().take_front(count))
    for (Operation *user : llvm::make_early_inc_range(dropped.getUsers()))
      user->erase();
  body.eraseArguments(0, count);
  Builder builder(kernel);
  kernel.setArgumentNamesAttr(
      builder.getArrayAttr(kernel.getArgumentNames().getValue().drop_front(count)));
  kernel.setArgumentAccessesAttr(
      builder.getArrayAttr(kernel.getArgumentAccesses().getValue().drop_front(count)));
}

DenseSet<Value> tensorsIn(ArrayRef<tile::ParallelOp> blocks) {
  DenseSet<Value> tensors;
  for (tile::ParallelOp block : blocks)
    block.walk([&](Operation *op) { tensors.insert(tile::tensorAccessedBy(op)); });
  return tensors;
}

/// Whether only this tensor's shape tells some dimension.
bool bindsAlone(Value tensor, ArrayRef<Argument> others) {
  return llvm::any_of(declaredExtentsOf(tensor), [&](Value extent) {
    return llvm::any_of(kernelOf(tensor).getOps<tile::DimOp>(), [&](Value dimension) {
      return dependsOn(extent, dimension) && llvm::none_of(others, [&](const Argument &other) {
               return other.access != Scratch && isa<tile::ViewType>(other.value.getType()) &&
                      (llvm::is_contained(declaredExtentsOf(other.value), dimension) ||
                       llvm::equal(declaredExtentsOf(other.value), declaredExtentsOf(tensor)));
             });
    });
  });
}

void eraseDeadScalars(tile::KernelOp kernel) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*kernel.getBody())))
    if (!isa<tile::ParallelOp>(op) && isOpTriviallyDead(&op))
      op.erase();
}

} // namespace

void markForward(tile::ParallelOp block) {
  block->setAttr(forwardAttribute, UnitAttr::get(block.getContext()));
}

bool isForward(tile::ParallelOp block) { return block->hasAttr(forwardAttribute); }

size_t keepHalf(tile::KernelOp kernel, size_t ownArguments, const Request &request) {
  SmallVector<tile::ParallelOp> forward, backward, dropped;
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>())
    (block->removeAttr(forwardAttribute) ? forward : backward).push_back(block);
  kernel.walk([](Operation *op) {
    op->removeAttr(anchorAttribute);
    op->removeAttr(apartAttribute);
  });
  DenseSet<Value> ofForward = tensorsIn(forward), ofBackward = tensorsIn(backward);
  if (request.half != Half::Both)
    dropped = std::exchange(request.half == Half::Forward ? backward : forward, {});
  // A kernel needs a block, if only an idle one.
  if (TileBuilder host = hostBuilder(kernel); forward.empty() && backward.empty())
    tile::ParallelOp::create(host, host.scalars().get(0));
  for (tile::ParallelOp block : dropped)
    block.erase();
  eraseDeadScalars(kernel);

  SmallVector<Argument> own, saved, gradients, scratch, unread;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    tile::Access access = accessOf(argument);
    bool isWritten = access == Out || access == InOut;
    if (access == Scratch && request.half != Half::Both && ofForward.contains(argument) &&
        ofBackward.contains(argument))
      saved.push_back({argument, request.half == Half::Forward ? Out : In});
    else if (access == Scratch)
      scratch.push_back({argument, access});
    else if (argument.getArgNumber() >= ownArguments)
      gradients.push_back({argument, access});
    else if (request.half == Half::Backward && isWritten)
      (ofBackward.contains(argument) ? own : unread).push_back({argument, In});
    else
      own.push_back({argument, access});
  }
  if (request.half == Half::Forward)
    gradients.clear();
  for (const Argument &argument : unread)
    if (bindsAlone(argument.value, own) && bindsAlone(argument.value, gradients))
      own.push_back(argument);
  setArguments(kernel, llvm::to_vector(llvm::concat<Argument>(own, saved, gradients, scratch)));
  dropUnused(kernel);

  constexpr std::array suffixes{"_grad", "_forward", "_backward"};
  kernel.setSymName((kernel.getSymName() + suffixes[llvm::to_underlying(request.half)]).str());
  if (request.half != Half::Forward && !request.isDeterministic)
    kernel->removeAttr(kernel.getInvariantAttrName());
  return forward.size();
}

void dropUnused(tile::KernelOp kernel) {
  eraseDeadScalars(kernel);
  SmallVector<Argument> kept;
  for (Value argument : kernel.getBody()->getArguments())
    if (accessOf(argument) != Scratch || !argument.hasOneUse())
      kept.push_back({argument, accessOf(argument)});
  setArguments(kernel, kept);
  eraseDeadScalars(kernel);
}

void requireScratchToFit(tile::KernelOp kernel) {
  constexpr int64_t mostElements = int64_t{1} << 32;
  TileBuilder host = hostBuilder(kernel);
  ScalarBuilder scalars = host.scalars();
  for (Value tensor : kernel.getBody()->getArguments()) {
    if (accessOf(tensor) != Scratch)
      continue;
    // Factor by factor, so that no product wraps.
    Value elements = scalars.get(1), fits;
    for (Value extent : declaredExtentsOf(tensor)) {
      elements = scalars.mul(elements, extent);
      for (auto [value, most] :
           {std::pair(extent, tile::maxExtent), std::pair(elements, mostElements)})
        if (Ranges().greatest(value) > most)
          fits = host.both(fits, scalars.less(value, most + 1));
    }
    if (fits)
      tile::RequireOp::create(host, tensor.getLoc(), fits,
                              "each scratch tensor of its gradient to hold at most 2^32 elements");
  }
  eraseDeadScalars(kernel);
}

} // namespace raddle::gradient
