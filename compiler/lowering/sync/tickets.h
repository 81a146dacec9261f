// Work items handed out at run time. One thread of each CTA draws tickets from a counter in the
// workspace, and passes them to all the warps that run the work loop through a ring of two slots.
#pragma once

#include "compiler/lowering/core/emitter.h"
#include "dialects/sched/ops.h"

namespace raddle::lowering {

class Lowering;

class Tickets {
public:
  Tickets() = default;
  /// Takes `sched::TicketsOp::ringBytes` of shared memory at `offset`.
  Tickets(Lowering &lowering, int64_t offset) : lowering(&lowering), offset(offset) {}

  /// For one thread, before any role starts.
  void initializeBarriers();
  void start(sched::TicketsOp op);
  /// The CTA's ticket, as far as this warp has come. It has 32 bits, unsigned, if the items do.
  Int current();
  /// Moves on to the next ticket, and with `draws` gets it for all.
  Int advance(bool draws);

private:
  Int draw();
  void receive(bool draws);

  Lowering *lowering = nullptr;
  int64_t offset = 0;
  sched::TicketsOp source;
  // Variables.
  SmallVector<Value, 2> words; ///< The ticket's.
  Value taken;                 ///< How many came before it.
};

} // namespace raddle::lowering
