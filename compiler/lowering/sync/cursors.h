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

  /// The slot that the next op on the side of `op` takes.
  Slot peek(Emitter &emit, mlir::Operation *op);
  /// A variable that tells whether a poll has found that slot full; null if the side has no poll.
  Value polled(mlir::Operation *op) { return cursors[sideOf(op)].polled; }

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
    Value polled;
  };

  static Side sideOf(mlir::Operation *op);

  SmallVector<Place> places;
  DenseMap<Side, Cursor> cursors;
};

} // namespace raddle::lowering
