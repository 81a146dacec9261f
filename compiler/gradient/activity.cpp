#include "compiler/gradient/activity.h"

#include "compiler/analysis/reference_shift.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/tensors.h"
#include "dialects/tile/element_flow.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using frontend::fail;

/// What a value changes with. A float's bits count too, so that using them can be refused.
SmallVector<Value> sourcesOf(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<scf::ForOp, scf::IfOp>(op))
    return tile::elementSourcesOf(value);
  if (isRead(op))
    return {tile::tensorAccessedBy(op)};
  if (auto custom = dyn_cast<tile::CustomGradientOp>(op)) {
    SmallVector<Value> sources;
    for (auto [input, gradient] :
         llvm::zip(custom.getInputs(), custom.getBody()->getTerminator()->getOperands()))
      if (uniformFloatOf(gradient) != 0)
        sources.push_back(input);
    return sources;
  }
  bool isConstantInSteps =
      isa<math::FloorOp, math::CeilOp, math::RoundEvenOp, arith::CmpFOp, arith::CmpIOp,
          tile::RandomOp, tile::SubviewOp, tile::ExtentOp>(op) ||
      (isa<tile::CastOp, tile::SortOp>(op) && isFloat(op->getOperand(0)) != isFloat(value));
  return isConstantInSteps ? SmallVector<Value>() : SmallVector<Value>(op->getOperands());
}

/// A tile that repeats a scalar may be copied after this analysis, so the scalar stands for it.
Value representativeOf(Value value) {
  Value scalar = repeatedScalarOf(value);
  return scalar ? scalar : value;
}

using Edges = DenseMap<Value, SmallVector<Value>>;

DenseSet<Value> reachedFrom(ArrayRef<Value> seeds, const Edges &edges) {
  llvm::SetVector<Value> reached(llvm::from_range, seeds);
  for (size_t i = 0; i < reached.size(); ++i)
    reached.insert_range(edges.lookup(reached[i]));
  return {llvm::from_range, reached};
}

} // namespace

Activity::Activity(tile::KernelOp kernel, ArrayRef<Value> inputs, ArrayRef<Value> outputs) {
  Edges forward, backward;
  auto connect = [&](Value from, Value to) {
    forward[from].push_back(to);
    backward[to].push_back(from);
  };
  auto forEachOp = [&](function_ref<void(Operation *)> visit) {
    kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
      visit(op);
      return isa<tile::CustomGradientOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
  };
  forEachOp([&](Operation *op) {
    SmallVector<Value> values(op->getResults());
    if (auto loop = dyn_cast<scf::ForOp>(op))
      llvm::append_range(values, loop.getRegionIterArgs());
    for (Value value : values)
      for (Value source : sourcesOf(value))
        connect(source, value);
    if (isWrite(op))
      connect(op->getOperand(0), tile::tensorAccessedBy(op));
  });
  varied = reachedFrom(inputs, forward);
  useful = reachedFrom(outputs, backward);
  forEachOp([&](Operation *op) { verify(op); });
}

bool Activity::isVaried(Value value) const { return varied.contains(representativeOf(value)); }

bool Activity::isActive(Value value) const {
  return isVaried(value) && useful.contains(representativeOf(value));
}

void Activity::verify(Operation *op) const {
  if (auto custom = dyn_cast<tile::CustomGradientOp>(op))
    return verify(custom);
  if (isa<tile::BitcastOp>(op) && isActive(op->getResult(0)) && isFloat(op->getResult(0)))
    fail(op->getLoc(),
         "a float that is made from the bits of another has no derivative; compute it "
         "in a function that declares its gradient");
  auto fetch = dyn_cast<tile::FetchOp>(op);
  if (!fetch || !isFloat(fetch))
    return;
  if (isActive(fetch))
    fail(op->getLoc(), "what a fetch gives depends on the order of the work items, so it has no "
                       "derivative");
  if (fetch.getKind() != tile::ReduceKind::Sum && isActive(tile::tensorAccessedBy(op)))
    fail(op->getLoc(),
         "an atomic maximum or minimum has no derivative, as nothing records which work item won; "
         "reduce in a later block, or pass the value through a function whose gradient is None");
}

/// A declared gradient speaks only of the function's parameters.
void Activity::verify(tile::CustomGradientOp custom) const {
  if (llvm::none_of(custom.getResults(), [&](Value result) { return useful.contains(result); }))
    return;
  // Folding may have given the body what an argument was merely moved or cast from.
  llvm::SetVector<Value> given(llvm::from_range, custom.getInputs());
  for (size_t i = 0; i < given.size(); ++i)
    if (Operation *op = given[i].getDefiningOp();
        op && (tile::rearranges(op) || isa<tile::CastOp, tile::ExtractOp, arith::NegFOp>(op)))
      given.insert_range(op->getOperands());
  llvm::SetVector<Value> used(llvm::from_range, custom.getValues());
  for (size_t i = 0; i < used.size(); ++i) {
    Value value = used[i];
    if (!isVaried(value) || given.contains(value))
      continue;
    if (Operation *op = value.getDefiningOp(); op && isRead(op))
      fail(op->getLoc(),
           "'{0}' needs a gradient, but reaches a function that declares its own without being one "
           "of its arguments; pass the tile to the function",
           nameOf(tile::tensorAccessedBy(op)));
    used.insert_range(sourcesOf(value));
  }
}

} // namespace raddle::gradient
