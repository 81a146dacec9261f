#include "compiler/passes/loops/loop_rotation.h"

#include "compiler/analysis/dependences.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// The new loop's state is what the early part hands to the late part of the same iteration, then
/// the values that the early part itself carries.
class LoopRotator {
public:
  LoopRotator(AnyLoop loop, IsLate isLateOp, OnRepeat onRepeat)
      : loop(loop), onRepeat(onRepeat), builder(loop), scalars(builder, loop.getLoc()) {
    for (Operation &op : loop.getBody()->without_terminator())
      if (isLateOp(&op))
        late.insert(&op);
    for (Operation &op : loop.getBody()->without_terminator())
      if (late.contains(&op))
        handOverInputs(&op);
    for (Value next : loop.getYieldedValues())
      if (!isLate(next))
        state.insert(next);
  }

  AnyLoop rotate() {
    Location location = loop.getLoc();
    Value begin = loop.getLowerBound(), end = loop.getUpperBound();
    auto guard = scf::IfOp::create(builder, location, loop->getResultTypes(),
                                   scalars.less(begin, end), true, true);
    builder.setInsertionPointToStart(guard.elseBlock());
    scf::YieldOp::create(builder, location, loop.getInits());

    builder.setInsertionPointToStart(guard.thenBlock());
    SmallVector<Value> first = runEarly(begin, loop.getInits());
    AnyLoop kernel =
        loop.createLike(builder, {scalars.add(begin, loop.getStep()), end, loop.getStep()}, first,
                        [&](ValueRange arguments) {
                          return runEarly(arguments.front(), runLate(arguments.drop_front()));
                        });
    scf::YieldOp::create(builder, location, runLate(kernel->getResults()));
    return finish(kernel, guard.getResults());
  }

  AnyLoop rotateSpeculatively() {
    state.remove(loop.getInductionVar());
    state.insert_range(loop.getRegionIterArgs());
    SmallVector<Value> first = runEarly(loop.getLowerBound(), loop.getInits());
    AnyLoop kernel =
        loop.createLike(builder, loop->getOperands(), first, [&](ValueRange arguments) {
          SmallVector<Value> carried = runLate(arguments.drop_front(), arguments.front());
          return runEarly(scalars.add(arguments.front(), loop.getStep()), carried);
        });
    IRMapping last;
    last.map(state, kernel->getResults());
    return finish(kernel, llvm::map_to_vector(loop.getRegionIterArgs(),
                                              [&](Value value) { return last.lookup(value); }));
  }

private:
  AnyLoop finish(AnyLoop kernel, ValueRange results) {
    loop->replaceAllUsesWith(results);
    loop->erase();
    return kernel;
  }

  bool isLate(Value value) const { return late.contains(value.getDefiningOp()); }

  /// What is made from scalars alone is made again in the late part. That saves registers, and
  /// keeps what is known of the results.
  void handOverInputs(Operation *op) {
    for (Value input : inputsOf(op)) {
      if (isLate(input) || loop.isDefinedOutsideOfLoop(input) || isAwaitedEarly(input))
        continue;
      Operation *maker = input.getDefiningOp();
      if (!maker || !(isPure(maker) || isa<AllocOp>(maker)) || maker->getNumRegions() > 0 ||
          llvm::any_of(maker->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
        state.insert(input);
      else if (repeated.insert(maker).second)
        handOverInputs(maker);
    }
  }

  /// A late release has no need to name an MMA that the early part has already waited for.
  bool isAwaitedEarly(Value value) const {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return isa<AwaitOp>(user) && !late.contains(user);
    });
  }

  void cloneLate(Operation &op, IRMapping &mapping) {
    Operation *copy = builder.clone(op, mapping);
    if (repeated.contains(&op))
      onRepeat(copy);
    if (auto release = dyn_cast<ReleaseOp>(op)) {
      SmallVector<Value> readers;
      for (Value reader : release.getReaders())
        if (!isAwaitedEarly(reader))
          readers.push_back(mapping.lookup(reader));
      cast<ReleaseOp>(copy).getReadersMutable().assign(readers);
    }
  }

  static SmallVector<Value> lookUp(ValueRange values, const IRMapping &mapping) {
    return llvm::map_to_vector(values, [&](Value value) { return mapping.lookupOrDefault(value); });
  }

  /// From the original loop's carried values to the state.
  SmallVector<Value> runEarly(Value index, ValueRange carried) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), index);
    mapping.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      if (!late.contains(&op))
        builder.clone(op, mapping);
    return lookUp(state.getArrayRef(), mapping);
  }

  /// From the state to the original loop's next carried values.
  SmallVector<Value> runLate(ValueRange current, Value index = {}) {
    IRMapping mapping;
    mapping.map(state, current);
    if (index)
      mapping.map(loop.getInductionVar(), index);
    for (Operation &op : loop.getBody()->without_terminator())
      if (late.contains(&op) || repeated.contains(&op))
        cloneLate(op, mapping);
    return lookUp(loop.getYieldedValues(), mapping);
  }

  AnyLoop loop;
  OnRepeat onRepeat;
  OpBuilder builder;
  ScalarBuilder scalars;
  llvm::SetVector<Value> state;
  llvm::DenseSet<Operation *> late, repeated;
};

} // namespace

AnyLoop rotateLoop(AnyLoop loop, IsLate isLate, OnRepeat onRepeat) {
  return LoopRotator(loop, isLate, onRepeat).rotate();
}

AnyLoop rotateSpeculatively(AnyLoop loop, IsLate isLate, OnRepeat onRepeat) {
  return LoopRotator(loop, isLate, onRepeat).rotateSpeculatively();
}

} // namespace raddle
