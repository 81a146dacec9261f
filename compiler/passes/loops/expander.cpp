// Expands each modulo schedule, of any number of stages. The prologue starts the first iterations,
// each pass through the kernel runs every stage on another iteration, and the epilogue ends the
// last ones. In a pingpong loop, barriers let the warpgroups issue their MMAs one after another.
//
//     for j {                                       s = await mma(q, k[0]); p = softmax(s)
//       s = await mma(q, k[j])        stage 0       for j from 1 {
//       p = softmax(s)                stage 0   →     next = mma(q, k[j]); last = mma(p, v[j - 1])
//       acc = await mma(p, v[j], acc) stage 1         p = softmax(await next); acc = await last
//     }                                             }
//                                                   acc = await mma(p, v[last], acc)

#include "compiler/passes/loops/expander.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/loops/loop_rotation.h"
#include "compiler/passes/loops/straight_code.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

constexpr StringLiteral stageAttribute = "sched.stage", orderAttribute = "sched.order";
constexpr StringLiteral orderingAttribute = "sched.ordering";
/// In the order of `Ordering`.
constexpr std::array<StringRef, 3> orderingNames{"as_written", "frugal", "eager"};

std::optional<int64_t> numberOf(Operation *op, StringRef name) {
  auto number = op->getAttrOfType<IntegerAttr>(name);
  return number ? std::optional(number.getInt()) : std::nullopt;
}

void setNumber(Operation *op, StringRef name, int64_t number) {
  op->setAttr(name, Builder(op).getI64IntegerAttr(number));
}

int64_t stageOf(Operation *op) { return numberOf(op, stageAttribute).value_or(0); }

SmallVector<Operation *> opsOf(Block &block) {
  return llvm::to_vector(llvm::make_pointer_range(block.without_terminator()));
}

/// Puts the ops in their `sched.order`. One that has none goes just before its first user.
void sortKernel(Block &body) {
  SmallVector<Operation *> ops = opsOf(body);
  llvm::DenseSet<Operation *> waiting(llvm::from_range, ops);
  auto place = [&](auto &self, Operation *op) -> void {
    if (!waiting.erase(op))
      return;
    for (Value input : inputsOf(op))
      self(self, input.getDefiningOp());
    op->moveBefore(body.getTerminator());
  };
  std::ranges::stable_sort(
      ops, {}, [](Operation *op) { return numberOf(op, orderAttribute).value_or(INT64_MAX); });
  for (Operation *op : ops)
    place(place, op);
}

/// A replica's turn ends with its last wait. If that is for a tile that follows the loop, it goes
/// ahead of the epilogue, so that the other replica's MMAs can queue behind this one's.
scf::IfOp waitBeforeEpilogue(scf::IfOp guard, AnyLoop kernel) {
  Operation *next = guard->getNextNode();
  while (next && isPure(next))
    next = next->getNextNode();
  auto wait = dyn_cast_if_present<WaitOp>(next);
  auto epilogue = llvm::make_range(std::next(kernel->getIterator()), kernel->getBlock()->end());
  if (!wait || !isa<PingpongArriveOp>(wait->getNextNode()) ||
      llvm::any_of(epilogue, llvm::IsaPred<WaitOp>))
    return guard;
  Operation *arrival = wait->getNextNode();
  IRRewriter rewriter(guard);
  SmallVector<Type> types(guard.getResultTypes());
  types.push_back(wait.getType());
  auto wider = scf::IfOp::create(rewriter, guard.getLoc(), types, guard.getCondition());
  for (auto [side, old] : llvm::zip(wider->getRegions(), guard->getRegions()))
    side.takeBody(old);
  rewriter.replaceOp(guard, wider.getResults().drop_back());
  wait.replaceAllUsesWith(wider.getResults().back());
  wait->moveAfter(kernel);
  wider.thenYield().getResultsMutable().append(wait.getResult());
  wider.elseYield().getResultsMutable().append(
      OpBuilder(wider.elseYield()).clone(*wait)->getResult(0));
  OpBuilder(wider.elseYield()).clone(*arrival);
  arrival->moveAfter(wait);
  return wider;
}

/// Moves the releases and arrivals that follow `guard` ahead of its epilogue, unless the epilogue
/// still needs what they give up.
void signalBeforeEpilogue(scf::IfOp guard, AnyLoop kernel) {
  auto epilogue = llvm::make_range(std::next(kernel->getIterator()), kernel->getBlock()->end());
  auto isNeeded = [&](Operation *signal) {
    auto release = dyn_cast<ReleaseOp>(signal);
    return llvm::any_of(epilogue, [&](Operation &op) {
      if (!release)
        return containsOp(&op, llvm::IsaPred<WaitOp>);
      // An MMA that the kernel left running is taken to read anything from before the loop.
      return (isa<AwaitOp>(op) && !op.getOperand(0).getDefiningOp<MmaOp>()) ||
             containsOp(&op, [&](Operation *nested) {
               return llvm::is_contained(
                   llvm::map_range(accessesOf(nested), [](auto access) { return access.memory; }),
                   release.getSlot());
             });
    });
  };
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(std::next(guard->getIterator()), guard->getBlock()->end()))) {
    if (isPure(&op))
      continue;
    if (!isa<ReleaseOp, PingpongArriveOp>(op))
      break;
    if (!isNeeded(&op) && llvm::none_of(op.getOperandTypes(), llvm::IsaPred<PendingType>)) {
      OpBuilder(guard.elseYield()).clone(op);
      op.moveAfter(kernel);
    }
  }
}

/// The sides of the branches in `body` that multiply, and of those inside them.
SmallVector<Block *> multiplyingBranches(Block &body) {
  SmallVector<Block *> sides;
  for (Operation &branch : body) {
    for (Region &side : branch.getRegions()) {
      if (side.empty() || !isa<scf::IfOp>(branch))
        continue;
      sides.append(multiplyingBranches(side.front()));
      if (!side.getOps<MmaOp>().empty())
        sides.push_back(&side.front());
    }
  }
  return sides;
}

/// Rotates the loop once at each boundary between two stages, and returns the kernel.
AnyLoop rotateAtEachStage(AnyLoop loop, SmallVectorImpl<scf::IfOp> &guards) {
  int64_t first = 0, last = 0, cut = 0;
  for (Operation *op : opsOf(*loop.getBody())) {
    first = std::min(first, stageOf(op));
    last = std::max(last, stageOf(op));
  }
  // Ops that a rotation adds compute the index of the part before its cut.
  auto rotateBy = [&](auto rotation) {
    loop = rotation(
        loop, [&](Operation *op) { return stageOf(op) >= cut; },
        [&](Operation *repeated) {
          setNumber(repeated, stageAttribute, cut);
          repeated->removeAttr(orderAttribute);
        });
    for (Operation *op : opsOf(*loop.getBody()))
      if (!numberOf(op, stageAttribute))
        setNumber(op, stageAttribute, first);
  };
  for (cut = first + 1; cut <= 0; ++cut)
    rotateBy(rotateSpeculatively);
  for (cut = last; cut > 0; --cut) {
    rotateBy(rotateLoop);
    guards.push_back(cast<scf::IfOp>(loop->getParentOp()));
  }
  return loop;
}

} // namespace

void annotate(AnyLoop loop, const ModuloSchedule &schedule) {
  loop->setAttr(
      orderingAttribute,
      StringAttr::get(loop.getContext(), orderingNames[llvm::to_underlying(schedule.ordering)]));
  for (auto [position, op] : llvm::enumerate(schedule.kernel)) {
    setNumber(op, stageAttribute, schedule.stageOf(op));
    setNumber(op, orderAttribute, position);
  }
}

void expand(AnyLoop loop, const Target &target) {
  auto ordering = static_cast<Ordering>(
      llvm::find(orderingNames, cast<StringAttr>(loop->removeAttr(orderingAttribute)).getValue()) -
      orderingNames.begin());
  bool pingpongs = loop->removeAttr(pingpongAttribute) != nullptr;
  bool reorders = ordering != Ordering::AsWritten;

  SmallVector<scf::IfOp> guards;
  AnyLoop kernel = rotateAtEachStage(loop, guards);
  Block &body = *kernel.getBody();
  if (reorders)
    chainAccumulators(body);
  sortKernel(body);

  SmallVector<Block *> straight = multiplyingBranches(body);
  for (Block *side : straight)
    if (reorders)
      scheduleStraightCode(*side, target);
  straight.push_back(&body);
  for (Block *block : straight) {
    if (ordering == Ordering::Frugal)
      finishArithmeticBefore(*block, llvm::IsaPred<MmaOp>, target);
    else if (reorders)
      finishArithmeticBefore(*block, llvm::IsaPred<AwaitOp>, target);
    if (pingpongs)
      addPingpongBarriers(*block);
  }

  if (!reorders)
    return;
  for (scf::IfOp guard : guards)
    scheduleStraightCode(*guard.thenBlock(), target);
  if (guards.size() == 1)
    signalBeforeEpilogue(waitBeforeEpilogue(guards.front(), kernel), kernel);
}

LogicalResult expandLoops(tile::KernelOp kernel, const PassContext &context) {
  // Outer loops go first, since an inner one's prologue has no place in their schedules.
  auto next = [&] {
    AnyLoop found;
    kernel.walk<WalkOrder::PreOrder>([&](AnyLoop loop) {
      found = loop->hasAttr(orderingAttribute) ? loop : nullptr;
      return found ? WalkResult::interrupt() : WalkResult::advance();
    });
    return found;
  };
  while (AnyLoop loop = next())
    expand(loop, context.target);
  kernel.walk([](Operation *op) {
    for (StringRef name : {stageAttribute, orderAttribute})
      op->removeAttr(name);
  });
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
