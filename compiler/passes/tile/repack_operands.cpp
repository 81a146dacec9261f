// An operand that TMA can't address is slow to load, and a block may load it many times. Where the
// sizes make that cost more than a copy, and the caller gave a workspace, a launch first copies the
// operand there with aligned rows. The host decides, by giving the other kernels no work.
//
//     @k { parallel m, n { dot(a[m, :], …) } }   →   @k_repack_a { if pays: packed[…] = a[…] }
//                                                    @k_repacked { if pays: dot(packed[m, :], …) }
//                                                    @k { unless pays: dot(a[m, :], …) }

#include "compiler/passes/tile/repack_operands.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/scalar_builder.h"
#include "compiler/target/card.h"

using namespace mlir;

namespace raddle {

using runtime::TensorClass;

namespace {

/// A tensor argument, and the block's indices along which work items load the same tiles of it.
struct Operand {
  unsigned argument = 0;
  SmallVector<unsigned> sharedAlong;
};

tile::ParallelOp blockOf(tile::KernelOp kernel) {
  return *kernel.getOps<tile::ParallelOp>().begin();
}

tile::ShapeOp shapeOf(Value tensor) {
  return cast<tile::ShapeOp>(*llvm::find_if(tensor.getUsers(), llvm::IsaPred<tile::ShapeOp>));
}

bool reachesDot(Value tile) {
  return llvm::any_of(tile.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<tile::PermuteOp, tile::CastOp, tile::ReshapeOp>(user))
      return reachesDot(user->getResult(0));
    return isa<tile::DotOp, tile::DotScaledOp>(user) && use.getOperandNumber() < 2;
  });
}

/// No name in a source has a dot.
std::string packedName(StringRef name) { return (name + ".packed").str(); }

/// Nothing unless the block only loads `tensor`, for dots, at places that need no other load. Nor
/// may those move with the round, since each round would copy all of it to load a part.
std::optional<Operand> asOperand(BlockArgument tensor, tile::ParallelOp block) {
  llvm::SetVector<Value> views, sources;
  views.insert(tensor);
  bool isLoaded = false;
  for (size_t next = 0; next < views.size(); ++next) {
    for (Operation *user : views[next].getUsers()) {
      if (user->getParentOfType<tile::ParallelOp>() && !block->isAncestor(user))
        continue;
      if (isa<tile::SubviewOp>(user))
        views.insert(user->getResult(0));
      else if (isa<tile::LoadOp>(user) && block->isAncestor(user) && reachesDot(user->getResult(0)))
        isLoaded = true;
      else if (!isa<tile::ShapeOp, tile::ExtentOp>(user))
        return std::nullopt;
      if (isa<tile::SubviewOp, tile::LoadOp>(user))
        sources.insert_range(user->getOperands());
    }
  }
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (isa_and_present<tile::LoadOp, tile::GatherOp, sched::RoundOp>(op))
      return std::nullopt;
    if (op)
      sources.insert_range(op->getOperands());
  }
  Operand operand{tensor.getArgNumber()};
  for (auto [position, index] : llvm::enumerate(block.getIndices()))
    if (!sources.contains(index))
      operand.sharedAlong.push_back(position);
  return isLoaded ? std::optional(operand) : std::nullopt;
}

int64_t rankOf(Value tensor) { return cast<tile::ViewType>(tensor.getType()).getRank(); }

/// Compares the cycles that all SMs together would save with those that the copies take.
Value savesTime(tile::ParallelOp block, ArrayRef<Operand> operands, const PassContext &context) {
  constexpr int64_t largest = int64_t{1} << 30;
  const Heuristics &tuned = context.target.heuristics;
  OpBuilder builder(block);
  ScalarBuilder scalars(builder, block.getLoc());
  auto product = [&](Value a, Value b) {
    return scalars.min(scalars.mul(a, scalars.clamp(b, 0, largest)), largest);
  };
  Value saved =
      scalars.get(-tuned.repackLaunchCycles * cardFor(context.target.name).multiprocessors);
  for (const Operand &operand : operands) {
    Value tensor = block->getBlock()->getArgument(operand.argument);
    int64_t element = sched::bytesOf(cast<tile::ViewType>(tensor.getType()).getElementType());
    Value bytes = scalars.get(element), loads = scalars.get(1);
    for (Value extent : shapeOf(tensor).getExtents())
      bytes = product(bytes, extent);
    for (unsigned position : operand.sharedAlong)
      loads = product(loads, block.getCounts()[position]);
    TensorClass known = context.tensors[operand.argument];
    int64_t word = known.unitAxis < 0 ? 0 : std::max<int64_t>(known.wordBytes, element);
    int64_t cost = word < 4 ? tuned.unalignedCost : tuned.wordCost;
    saved =
        scalars.add(saved, scalars.mul(scalars.div(bytes, 1024),
                                       scalars.sub(scalars.mul(loads, cost), tuned.repackCost)));
  }
  return scalars.less(0, saved);
}

void runOnlyIf(tile::ParallelOp block, Value condition, bool value) {
  OpBuilder builder(block);
  ScalarBuilder scalars(builder, block.getLoc());
  Value count = block.getCounts().front();
  block.getCountsMutable()[0].set(value ? scalars.select(condition, count, 0)
                                        : scalars.select(condition, 0, count));
}

/// Replaces the kernel's block with one that copies the argument `from` to `to`.
void replaceWithCopy(tile::KernelOp kernel, unsigned from, unsigned to) {
  constexpr int64_t elements = 8192, narrowest = 16, widest = 256;
  std::vector<TensorClass> classes = tensorClassesOf(kernel);
  Value source = kernel.getBody()->getArgument(from);
  auto view = cast<tile::ViewType>(source.getType());
  int64_t along = classes[to].unitAxis, length = view.getShape()[along];
  int64_t across = view.getRank() - (along == view.getRank() - 1 ? 2 : 1);
  SmallVector<int64_t> spans(view.getRank(), 1);
  spans[along] = ShapedType::isDynamic(length)
                     ? widest
                     : std::clamp<int64_t>(llvm::PowerOf2Ceil(length), narrowest, widest);
  spans[across] = elements / spans[along];

  tile::ParallelOp original = blockOf(kernel);
  ImplicitLocOpBuilder builder(source.getLoc(), original);
  ScalarBuilder scalars(builder, source.getLoc());
  SmallVector<Value> counts, offsets;
  for (auto [extent, span] : llvm::zip(shapeOf(source).getExtents(), spans))
    counts.push_back(scalars.ceilDiv(extent, span));
  auto block = tile::ParallelOp::create(builder, counts);
  original.erase();
  builder.setInsertionPointToStart(block.getBody());
  for (auto [index, span] : llvm::zip(block.getIndices(), spans))
    offsets.push_back(scalars.mul(index, span));
  SmallVector<int64_t> axes{std::min(along, across), std::max(along, across)};
  auto type = RankedTensorType::get({spans[axes[0]], spans[axes[1]]}, view.getElementType());
  tile::StoreOp::create(builder, tile::LoadOp::create(builder, type, source, offsets, axes),
                        kernel.getBody()->getArgument(to), offsets, axes, false);

  setPins(kernel, {});
}

/// The scratch tensor that takes an argument's copy if that is `needed`. Blocks share it.
unsigned reserveCopy(ImplicitLocOpBuilder &builder, tile::KernelOp kernel, unsigned argument,
                     Value needed) {
  std::string name = packedName(kernel.getArgumentName(argument));
  for (sched::ReserveOp earlier : kernel.getOps<sched::ReserveOp>()) {
    unsigned packed = cast<BlockArgument>(earlier.getTensor()).getArgNumber();
    if (kernel.getArgumentName(packed) != name)
      continue;
    sched::ReserveOp::create(builder, earlier.getTensor(),
                             arith::OrIOp::create(builder, earlier.getNeeded(), needed));
    earlier.erase();
    return packed;
  }

  std::vector<TensorClass> classes = tensorClassesOf(kernel);
  Value source = kernel.getBody()->getArgument(argument);
  BlockArgument packed =
      kernel.addArgument(name, source.getType(), tile::Access::Scratch, source.getLoc());
  OpBuilder(shapeOf(source)).clone(*shapeOf(source))->setOperand(0, packed);
  sched::ReserveOp::create(builder, packed, needed);
  int32_t axis = classes[argument].unitAxis;
  classes.push_back(
      {axis < 0 ? static_cast<int32_t>(rankOf(source)) - 1 : axis, runtime::Alignment::Rows});
  setTensorClasses(kernel, classes);
  return packed.getArgNumber();
}

} // namespace

Repacking planRepacking(tile::ParallelOp block, const PassContext &context) {
  auto kernel = block->getParentOfType<tile::KernelOp>();
  SmallVector<Operand> operands;
  for (auto [tensor, known] : llvm::zip(kernel.getBody()->getArguments(), context.tensors)) {
    auto view = dyn_cast<tile::ViewType>(tensor.getType());
    if (view && view.getRank() >= 2 && view.getRank() <= context.target.tma.rank &&
        !tile::isPacked(view.getElementType()) && known.alignment == runtime::Alignment::Element)
      if (std::optional<Operand> operand = asOperand(tensor, block))
        operands.push_back(*operand);
  }
  // A pin may ask for it where there is nothing to repack, since that depends on the arguments.
  const Knob &knob = context.knobs.repack;
  if (operands.empty())
    return {};
  bool isShared =
      llvm::any_of(operands, [](auto &operand) { return !operand.sharedAlong.empty(); });
  if (!knob.pin.value_or(isShared)) {
    (void)reportMissed(knob, block.getLoc(), "no two work items load the same tile");
    return {};
  }

  ImplicitLocOpBuilder builder(block.getLoc(), block);
  Repacking plan{sched::HasWorkspaceOp::create(builder, builder.getI1Type())};
  if (!knob.pin)
    plan.pays = arith::AndIOp::create(builder, plan.pays, savesTime(block, operands, context));
  // All rounds have the same workspace.
  if (!isSmallHostExpr(plan.pays) || dependsOnRound(plan.pays))
    return {};
  for (const Operand &operand : operands) {
    remark(block.getLoc(), "repack.on",
           "{tensor} is first copied to the workspace with aligned rows, in launches that have one "
           "and load it often enough",
           kernel.getArgumentName(operand.argument).str());
    plan.copies.emplace_back(operand.argument,
                             reserveCopy(builder, kernel, operand.argument, plan.pays));
  }
  return plan;
}

void repack(tile::KernelOp kernel, const Repacking &plan) {
  auto addKernel = [&](const Twine &suffix, function_ref<void(tile::KernelOp)> change) {
    IRMapping mapping;
    auto copy = cast<tile::KernelOp>(OpBuilder(kernel).clone(*kernel, mapping));
    copy.setSymName((kernel.getSymName() + suffix).str());
    change(copy);
    runOnlyIf(blockOf(copy), mapping.lookup(plan.pays), true);
  };
  for (auto [from, to] : plan.copies)
    addKernel("_repack_" + kernel.getArgumentName(from),
              [&](tile::KernelOp copy) { replaceWithCopy(copy, from, to); });
  addKernel("_repacked", [&](tile::KernelOp copy) {
    for (auto [from, to] : plan.copies)
      copy.getBody()->getArgument(from).replaceUsesWithIf(
          copy.getBody()->getArgument(to),
          [](OpOperand &use) { return isa<tile::LoadOp, tile::SubviewOp>(use.getOwner()); });
  });
  runOnlyIf(blockOf(kernel), plan.pays, false);
}

bool isRepacked(sched::WindowOp window) {
  auto names = window->getParentOfType<tile::KernelOp>().getArgumentNames();
  return llvm::is_contained(names.getAsValueRange<StringAttr>(), packedName(nameOf(window)));
}

} // namespace raddle
