// Lets each thread keep its own part of a running sum, maximum or minimum, and joins the parts
// once, after the loop. The parts are a tile with one line for each thread along the reduced axis.
//
//     for {                                     for {
//       total = total * decay + rowsum(p)   →     parts = parts * decay + sched.partial_reduce p
//     }                                         }
//                                               total = rowsum(parts)

#include "compiler/analysis/queries.h"
#include "compiler/passes/passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {

using namespace sched;
using tile::ReduceKind;

namespace {

std::optional<ReduceKind> kindOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, std::optional<ReduceKind>>(op)
      .Case<arith::AddFOp, arith::AddIOp>([](auto) { return ReduceKind::Sum; })
      .Case<arith::MaximumFOp, arith::MaxSIOp>([](auto) { return ReduceKind::Max; })
      .Case<arith::MinimumFOp, arith::MinSIOp>([](auto) { return ReduceKind::Min; })
      .Default(std::nullopt);
}

/// A reduction's result, which may have been turned into a vector, a row or a column.
struct Term {
  tile::ReduceOp reduce;
  OpOperand *use;

  static std::optional<Term> at(OpOperand &use) {
    Value value = use.get();
    while (value.hasOneUse() && isLine(value) &&
           isa_and_present<tile::ReshapeOp, tile::PermuteOp, ConvertOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    auto reduce = value.getDefiningOp<tile::ReduceOp>();
    if (!reduce || !value.hasOneUse() || (value != use.get() && !isLine(value)))
      return std::nullopt;
    return Term{reduce, &use};
  }
};

/// A loop's variable in all its forms, through inner loops and branches. The loop only scales it
/// and combines it with reductions of one kind, so nothing there needs it whole.
class RunningReduction {
public:
  static std::optional<RunningReduction> of(scf::ForOp loop, BlockArgument carried) {
    if (!tileOf(carried))
      return std::nullopt;
    RunningReduction running(loop, carried);
    running.forms.insert(carried);
    for (size_t next = 0; next < running.forms.size(); ++next)
      for (OpOperand &use : running.forms[next].getUses())
        if (!running.follow(use))
          return std::nullopt;
    return running.isClosed() ? std::optional(running) : std::nullopt;
  }

  void defer() {
    IRRewriter rewriter(loop);
    tile::ReduceOp model = terms.front().reduce;
    Location location = model.getLoc();
    int64_t axis = model.getAxis();
    ReduceKind kind = model.getKind();
    RankedTensorType whole = tileOf(carried), reduced = tileOf(model), partial;
    remark(location, "defer_sums.on", "threads keep their own partial results until the loop ends");

    for (Term term : terms) {
      rewriter.setInsertionPoint(term.reduce);
      term.use->set(
          PartialReduceOp::create(rewriter, location, term.reduce.getSource(), axis, kind, false));
      partial = tileOf(term.use->get());
    }
    auto retile = [&](Value tile, RankedTensorType type) -> Value {
      if (tileOf(tile).getShape() != type.getShape())
        return tile::ReshapeOp::create(rewriter, location, type, tile);
      return tile.getType() == type ? tile : ConvertOp::create(rewriter, location, type, tile);
    };
    auto spread = [&](Value tile) -> Value {
      return tile::BroadcastOp::create(rewriter, location, partial, retile(tile, reduced));
    };
    for (OpOperand *factor : factors) {
      rewriter.setInsertionPoint(factor->getOwner());
      factor->set(spread(factor->get()));
    }
    for (Value form : forms)
      form.setType(partial);

    rewriter.setInsertionPoint(loop);
    OpOperand *start = loop.getTiedLoopInit(carried);
    start->set(startingParts(rewriter, start->get(), partial, spread));
    Value result = loop.getTiedLoopResult(carried);
    SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
    result.setType(partial);
    rewriter.setInsertionPointAfter(loop);
    Value total =
        retile(tile::ReduceOp::create(rewriter, location, reduced, result, axis, kind), whole);
    for (OpOperand *use : uses)
      use->set(total);
  }

private:
  RunningReduction(scf::ForOp loop, BlockArgument carried) : loop(loop), carried(carried) {}

  bool follow(OpOperand &use) {
    Operation *user = use.getOwner(), *parent = user->getParentOp();
    if (auto inner = dyn_cast<scf::ForOp>(user)) {
      forms.insert(inner.getTiedLoopRegionIterArg(&use));
      forms.insert(inner.getTiedLoopResult(&use));
      return true;
    }
    if (isa<scf::YieldOp>(user)) {
      if (parent == loop)
        return &use == loop.getTiedLoopYieldedValue(carried);
      forms.insert(parent->getResult(use.getOperandNumber()));
      return true;
    }
    if (!isa<arith::MulFOp>(user) && !kindOf(user))
      return false;
    OpOperand &other = user->getOpOperand(1 - use.getOperandNumber());
    if (!forms.insert(user->getResult(0)))
      return false;
    if (isa<arith::MulFOp>(user)) {
      factors.push_back(&other);
      return true;
    }
    std::optional<Term> term = Term::at(other);
    if (term)
      terms.push_back(*term);
    return term && term->reduce.getKind() == kindOf(user);
  }

  /// Whether all that flows into a form is a form too, and all terms leave their parts alike.
  bool isClosed() {
    auto isFedByForms = [&](Value form) {
      auto result = dyn_cast<OpResult>(form);
      if (!result || result.getOwner()->getNumRegions() == 0)
        return true;
      auto inner = dyn_cast<scf::ForOp>(result.getOwner());
      return (!inner || forms.contains(inner.getTiedLoopInit(result)->get())) &&
             llvm::all_of(result.getOwner()->getRegions(), [&](Region &region) {
               return forms.contains(
                   region.front().getTerminator()->getOperand(result.getResultNumber()));
             });
    };
    auto partsOf = [](Term term) {
      int axis = static_cast<int>(term.reduce.getAxis());
      return std::tuple(term.reduce.getKind(), axis, term.reduce.getType(),
                        layoutOf(term.reduce.getSource()).partial(axis, 1));
    };
    return !terms.empty() && forms.contains(loop.getTiedLoopYieldedValue(carried)->get()) &&
           llvm::all_of(forms, isFedByForms) && llvm::all_equal(llvm::map_range(terms, partsOf)) &&
           (factors.empty() || terms.front().reduce.getKind() == ReduceKind::Sum);
  }

  /// An extreme may count its start in every part, and a sum in only the first.
  Value startingParts(OpBuilder &builder, Value start, RankedTensorType partial,
                      function_ref<Value(Value)> spread) {
    tile::ReduceOp model = terms.front().reduce;
    Location location = model.getLoc();
    auto uniform = [&](RankedTensorType type, Attribute value) -> Value {
      return arith::ConstantOp::create(builder, location, DenseElementsAttr::get(type, value));
    };
    Attribute zero = builder.getZeroAttr(partial.getElementType());
    if (model.getKind() != ReduceKind::Sum)
      return spread(start);
    if (matchPattern(start, m_AnyZeroFloat()))
      return uniform(partial, zero);
    RankedTensorType indices = partial.clone(builder.getI64Type());
    Value isFirst =
        arith::CmpIOp::create(builder, location, arith::CmpIPredicate::eq,
                              tile::IotaOp::create(builder, location, indices, model.getAxis()),
                              uniform(indices, builder.getI64IntegerAttr(0)));
    return arith::SelectOp::create(builder, location, isFirst, spread(start),
                                   uniform(partial, zero));
  }

  scf::ForOp loop;
  BlockArgument carried;
  llvm::SetVector<Value> forms;
  SmallVector<Term> terms;
  SmallVector<OpOperand *> factors;
};

} // namespace

LogicalResult deferReductions(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.deferSums;
  bool found = false;
  // An outer loop goes first, and takes the variables of its inner loops with it.
  SmallVector<scf::ForOp> loops = collect<scf::ForOp>(kernel);
  for (scf::ForOp loop : llvm::reverse(loops)) {
    for (BlockArgument carried : loop.getRegionIterArgs()) {
      std::optional<RunningReduction> running = RunningReduction::of(loop, carried);
      found |= running.has_value();
      if (running && !knob.isPinnedOff())
        running->defer();
    }
  }
  eraseDeadOps(kernel);
  if (found ? knob.isPinnedOff() : knob.isPinnedOn())
    return reportMissed(knob, kernel.getLoc(),
                        "no loop has a running reduction that it doesn't read");
  return success();
}

} // namespace raddle
