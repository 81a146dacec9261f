// A role's cursor, a stage and a phase, in each of its channels. Ends that take their slots in step
// share one cursor, which saves registers and instructions in a loop.
#pragma once

#include "compiler/lowering/core/emitter.h"
#include "dialects/sched/ops.h"

namespace raddle::lowering {

struct Slot {
  Int stage, phase;
};

class Cursors {
public:
  Cursors() = default;
  Cursors(Emitter &emit, sched::RoleOp role);

  /// The slot that an acquire, a wait or a skip takes. Call it in the order of the ops.
  Slot advance(Emitter &emit, mlir::Operation *op);

  /// The variables of all cursors.
  SmallVector<Value> variables() const;

private:
  /// A channel, and whether this is the side that fills it.
  using Side = std::pair<mlir::Operation *, int>;

  struct Place {
    Value stage, phase;      ///< Variables, for the next slot that no side has taken.
    SmallVector<Slot> slots; ///< Those that some side has.
  };
  struct Cursor {
    size_t place = 0, slotsTaken = 0;
  };

  static Side sideOf(mlir::Operation *op);

  SmallVector<Place> places;
  DenseMap<Side, Cursor> cursors;
};

} // namespace raddle::lowering
