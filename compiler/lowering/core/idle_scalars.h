// Parks the scalars that are alive across a work item's main loop, but idle in it, in the lanes of
// one register.
//
// ptxas keeps a role's scalars in uniform registers only if all of them fit. Otherwise the loop's
// own, its descriptors too, move to the registers that the tiles need.
//
//     a, b = ...            parked = lane == 0 ? a : b
//     for j { ... }    →    for j { ... }
//     use(a, b)             use(shfl(parked, 0), shfl(parked, 1))
#pragma once

#include "compiler/lowering/core/emitter.h"
#include "dialects/sched/ops.h"

namespace raddle::lowering {

class IdleScalars {
public:
  IdleScalars() = default;
  /// Leaves a loop alone unless over `most` scalars are idle in it.
  IdleScalars(sched::RoleOp role, int64_t most);

  /// Whether `source` is parked anywhere. If so, it lives in a variable.
  bool contains(Value source) const { return variables.contains(source); }
  void write(Emitter &emit, Value source, Value value);
  Value read(Emitter &emit, Value source) const;

  /// Runs `lowerLoop` with the loop's idle scalars parked.
  void parkAround(Emitter &emit, Operation *loop, Int lane, function_ref<void()> lowerLoop);

private:
  DenseMap<Operation *, SmallVector<Value>> idleIn;
  DenseMap<Value, Value> variables; ///< Null until the scalar is computed.
};

} // namespace raddle::lowering
