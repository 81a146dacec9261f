// Appends a backward block for each block that a gradient flows through, in reverse order. Those
// add atomically wherever the source loads, and the later phases give the adds owners.
#include "compiler/gradient/differentiate.h"

#include "compiler/analysis/queries.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/halves.h"
#include "compiler/gradient/phases.h"
#include "compiler/gradient/ragged.h"
#include "compiler/gradient/reverser.h"
#include "compiler/gradient/tensors.h"
#include "compiler/gradient/tidy.h"
#include "compiler/passes/tile/reuse_outer_values.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using frontend::fail;
using enum tile::Access;

/// The float tensors with one of these accesses. `names` picks among them.
SmallVector<Value> choose(tile::KernelOp kernel, const Request &request,
                          const std::optional<SmallVector<std::string>> &names,
                          ArrayRef<tile::Access> accesses, StringRef verb) {
  SmallVector<Value> eligible;
  for (Value argument : kernel.getBody()->getArguments())
    if (isa<tile::ViewType>(argument.getType()) && elementOf(argument).isFloat() &&
        llvm::is_contained(accesses, accessOf(argument)) &&
        !llvm::is_contained(request.absent, nameOf(argument)))
      eligible.push_back(argument);
  if (!names)
    return eligible;
  SmallVector<StringRef> known = llvm::map_to_vector(eligible, nameOf);
  for (const std::string &name : *names) {
    if (llvm::is_contained(known, name))
      continue;
    Location location = kernel.getLoc();
    std::string advice = frontend::suggestion(name, known);
    for (Value argument : kernel.getBody()->getArguments())
      if (nameOf(argument) == name)
        std::tie(location, advice) = std::pair(
            argument.getLoc(), isFloat(argument) ? "; declare it as a tensor of one element" : "");
    fail(location,
         "a gradient is that of a tensor of floats that the kernel {0} ({1}), and '{2}' isn't "
         "one{3}",
         verb, known.empty() ? "none" : llvm::join(known, ", "), frontend::normalizeText(name),
         advice);
  }
  llvm::erase_if(eligible, [&](Value each) { return !llvm::is_contained(*names, nameOf(each)); });
  return eligible;
}

/// The front end takes a tile's slice at a run-time index by summing its bits, which keeps a zero's
/// sign. A sum of the floats has a derivative.
void pickAsFloats(tile::BitcastOp picked) {
  auto sum = picked.getSource().getDefiningOp<tile::ReduceOp>();
  auto select =
      (sum ? Value(sum.getSource()) : picked.getSource()).getDefiningOp<arith::SelectOp>();
  auto bits = select ? select.getTrueValue().getDefiningOp<tile::BitcastOp>() : nullptr;
  if (!bits || !isFloat(picked) || !matchPattern(select.getFalseValue(), m_Zero()) ||
      getElementTypeOrSelf(bits.getSource()) != getElementTypeOrSelf(picked))
    return;
  TileBuilder builder = TileBuilder::before(picked);
  Value value = builder.select(select.getCondition(), bits.getSource(), 0.0);
  if (sum) {
    auto axis = static_cast<int64_t>(sum.getAxis());
    Conditions clauses = Condition::of(select.getCondition(), true);
    auto test = clauses.front().test.getDefiningOp<arith::CmpIOp>();
    std::optional<LinearForm> own = test ? LinearForm::of(test.getLhs()) : std::nullopt,
                              index = test ? LinearForm::of(test.getRhs()) : std::nullopt;
    // One element of a line at most.
    if (sum.getKind() != tile::ReduceKind::Sum || !own || !index || !own->add(*index, -1) ||
        test.getPredicate() != arith::CmpIPredicate::eq || !clauses.front().expected ||
        std::ssize(own->slopes) <= axis || std::abs(own->slopes[axis]) != 1)
      return;
    value = builder.sum(value, axis);
  }
  picked.replaceAllUsesWith(value);
}

void prepare(tile::KernelOp kernel) {
  for (tile::PrintOp print : collect<tile::PrintOp>(kernel))
    print.erase();
  llvm::for_each(collect<tile::BitcastOp>(kernel), pickAsFloats);
  if (!kernel.getOps<tile::RoundOp>().empty())
    fail((*kernel.getOps<tile::RoundOp>().begin()).getLoc(),
         "blocks that run in rounds have no gradient");
  reuseOuterValuesIn(kernel);
  flattenViews(kernel);
  tidy(kernel);
  groupSteps(kernel);
  // The gradient of a load that leaves its loop is summed in registers.
  auto isOperand = [](Operation *op) {
    return isa<tile::LoadOp>(op) &&
           llvm::all_of(op->getUsers(), llvm::IsaPred<tile::DotOp, tile::PermuteOp>);
  };
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>())
    hoist(block, [&](Operation *op) {
      return isOperand(op) || (!isRead(op) && rankOf(op->getResult(0)) == 0);
    });
  tidy(kernel);
}

/// An `out` then needs nothing of the caller but its memory.
void fillOutputs(tile::KernelOp kernel, const Request &request, size_t ownArguments) {
  std::vector<std::pair<Value, std::optional<RaggedWrites>>> unfilled;
  for (Value tensor : kernel.getBody()->getArguments().take_front(ownArguments)) {
    if (accessOf(tensor) != Out || llvm::is_contained(request.absent, nameOf(tensor)))
      continue;
    auto blocks = kernel.getOps<tile::ParallelOp>();
    auto first = llvm::find_if(blocks, [&](tile::ParallelOp block) {
      return containsOp(block, [&](Operation *op) { return tile::tensorAccessedBy(op) == tensor; });
    });
    SmallVector<Operation *> writes =
        first == blocks.end() ? SmallVector<Operation *>() : accessesOf(tensor, *first, isWrite);
    if (writes.empty() || llvm::any_of(writes, isAdd) ||
        !accessesOf(tensor, *first, isRead).empty())
      unfilled.emplace_back(tensor, std::nullopt);
    else if (!cover(writes))
      unfilled.emplace_back(tensor, RaggedWrites::of(writes));
  }
  for (const auto &[tensor, ragged] : unfilled) {
    if (ragged)
      ragged->fillRest(hostBuilder(kernel), tensor);
    else
      fillWithZeros(hostBuilder(kernel), tensor);
  }
}

SmallVector<tile::ParallelOp> backwardBlocksOf(tile::KernelOp kernel) {
  return llvm::filter_to_vector(kernel.getOps<tile::ParallelOp>(),
                                [](tile::ParallelOp block) { return !isForward(block); });
}

} // namespace

Derivation differentiate(tile::KernelOp kernel, const Request &request) {
  SmallVector<Value> inputs =
      choose(kernel, request, request.inputs, {In, Constant, InOut}, "is given");
  SmallVector<Value> outputs = choose(kernel, request, request.outputs, {Out, InOut}, "writes");
  if (inputs.empty() && request.half != Half::Forward)
    fail(kernel.getLoc(), "name the tensors whose gradients are wanted, as with --grad x,w");
  size_t ownArguments = kernel.getBody()->getNumArguments();
  prepare(kernel);
  SmallVector<int64_t> boundLengths = boundLengthsOf(kernel);
  Activity activity(kernel, inputs, outputs);
  SmallVector<tile::ParallelOp> blocks(kernel.getOps<tile::ParallelOp>());
  Adjoints adjoints(kernel, activity, inputs, outputs);
  fillOutputs(kernel, request, ownArguments);

  Versions versions(kernel);
  SmallVector<tile::ParallelOp> reversed;
  for (tile::ParallelOp block : llvm::reverse(blocks))
    if (containsOp(block, [&](Operation *op) {
          return isWrite(op) && adjoints.sumOf(tile::tensorAccessedBy(op));
        }))
      reversed.push_back(Reverser(block, activity, adjoints, versions).run());
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>())
    if (!llvm::is_contained(reversed, block))
      markForward(block);
  tile::dropCustomGradients(kernel);
  SmallVector<Value> awaited;
  for (const Adjoint &adjoint : adjoints.all())
    if (adjoint.wanted)
      awaited.push_back(adjoint.sum);
  dropUnreadStores(kernel, awaited);

  SmallVector<SmallVector<Oversized>> runs;
  SmallVector<Oversized> oversized;
  for (tile::ParallelOp block : backwardBlocksOf(kernel)) {
    mergeAdds(block);
    narrowTapes(block, adjoints);
    splitSweeps(block);
    llvm::append_range(oversized, runs.emplace_back(distribute(block, request.isDeterministic)));
  }
  tidy(kernel);
  settleSums(kernel, adjoints, oversized, request.isDeterministic);
  tidy(kernel);
  for (ArrayRef<Oversized> run : runs)
    if (!run.empty())
      cutIntoRounds(run);
  llvm::for_each(backwardBlocksOf(kernel), regroup);
  if (request.isDeterministic)
    llvm::for_each(backwardBlocksOf(kernel), addInFixedPoint);
  dropUnreadStores(kernel);
  versions.verify();
  return {keepHalf(kernel, ownArguments, request), boundLengths};
}

} // namespace raddle::gradient
