// Rebuilds a loop so that part of each iteration runs during the next.
#include "compiler/passes/loops/reordering.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace raddle {
namespace {

/// The steady loop's state is what the early part hands to the late part of the same iteration,
/// then the values that the early part itself carries.
class LoopRotator {
public:
  LoopRotator(sched::AnyLoop loop, const llvm::DenseSet<Operation *> &late)
      : loop(loop), late(late), builder(loop) {
    for (Operation &op : loop.getBody()->without_terminator())
      if (late.contains(&op))
        handOverOperands(&op);
    for (Value next : loop.getYieldedValues())
      if (!isLate(next))
        state.insert(next);
  }

  RotatedLoop rotate() {
    Location location = loop.getLoc();
    ScalarBuilder scalars(builder, location);
    auto guard =
        scf::IfOp::create(builder, location, loop->getResultTypes(),
                          scalars.less(loop.getLowerBound(), loop.getUpperBound()), true, true);
    builder.setInsertionPointToStart(guard.elseBlock());
    scf::YieldOp::create(builder, location, loop.getInits());

    builder.setInsertionPointToStart(guard.thenBlock());
    SmallVector<Value> first = runEarly(loop.getLowerBound(), loop.getInits());
    Operation *lastLate = nullptr;
    Value second = scalars.add(loop.getLowerBound(), loop.getStep());
    sched::AnyLoop steady = loop.createLike(
        builder, {second, loop.getUpperBound(), loop.getStep()}, first, [&](ValueRange arguments) {
          SmallVector<Value> carried = runLate(arguments.drop_front());
          lastLate = &builder.getInsertionBlock()->back();
          return runEarly(arguments.front(), carried);
        });
    scf::YieldOp::create(builder, location, runLate(steady->getResults()));
    return {guard, steady, lastLate->getNextNode()};
  }

private:
  bool isLate(Value value) const { return late.contains(value.getDefiningOp()); }

  /// What is made from scalars alone is made again in the late part. That saves registers, and
  /// keeps what is known of the results.
  void handOverOperands(Operation *op) {
    for (Value operand : op->getOperands()) {
      if (isLate(operand) || loop.isDefinedOutsideOfLoop(operand) || isAwaitedEarly(operand))
        continue;
      Operation *maker = operand.getDefiningOp();
      if (!maker || !(isPure(maker) || isa<sched::AllocOp>(maker)) || maker->getNumRegions() > 0 ||
          llvm::any_of(maker->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
        state.insert(operand);
      else if (repeated.insert(maker).second)
        handOverOperands(maker);
    }
  }

  /// A late release has no need to name an MMA that the early part has already waited for.
  bool isAwaitedEarly(Value value) const {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return isa<sched::AwaitOp>(user) && !late.contains(user);
    });
  }

  void cloneLateRelease(sched::ReleaseOp release, IRMapping &mapping) {
    SmallVector<Value> readers;
    for (Value reader : release.getReaders())
      if (!isAwaitedEarly(reader))
        readers.push_back(mapping.lookup(reader));
    cast<sched::ReleaseOp>(builder.clone(*release, mapping)).getReadersMutable().assign(readers);
  }

  SmallVector<Value> run(bool latePart, IRMapping &mapping, ValueRange wanted) {
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (late.contains(&op) != latePart && !repeated.contains(&op))
        continue;
      if (auto release = dyn_cast<sched::ReleaseOp>(op); release && latePart)
        cloneLateRelease(release, mapping);
      else
        builder.clone(op, mapping);
    }
    return llvm::map_to_vector(wanted, [&](Value value) { return mapping.lookupOrDefault(value); });
  }

  /// From the original loop's carried values to the state.
  SmallVector<Value> runEarly(Value index, ValueRange carried) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), index);
    mapping.map(loop.getRegionIterArgs(), carried);
    return run(false, mapping, state.getArrayRef());
  }

  /// From the state to the original loop's next carried values.
  SmallVector<Value> runLate(ValueRange current) {
    IRMapping mapping;
    mapping.map(state, current);
    return run(true, mapping, loop.getYieldedValues());
  }

  sched::AnyLoop loop;
  const llvm::DenseSet<Operation *> &late;
  OpBuilder builder;
  llvm::SetVector<Value> state;
  llvm::DenseSet<Operation *> repeated; ///< In both parts.
};

} // namespace

RotatedLoop rotateLoop(sched::AnyLoop loop, const llvm::DenseSet<Operation *> &late) {
  return LoopRotator(loop, late).rotate();
}

RotatedLoop delayByAnIteration(sched::AnyLoop loop, const llvm::DenseSet<Operation *> &late) {
  RotatedLoop rotated = rotateLoop(loop, late);
  Block &body = *rotated.steady.getBody();
  body.getOperations().splice(std::prev(body.end()), body.getOperations(), body.begin(),
                              rotated.firstEarly->getIterator());
  loop->replaceAllUsesWith(rotated.guard);
  loop->erase();
  return rotated;
}

} // namespace raddle
