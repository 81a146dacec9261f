// Mailboxes as rings of two slots. The consumers' first warp writes each scalar, and every thread
// that runs the `receive` reads it.
#pragma once

#include "compiler/lowering/core/emitter.h"
#include "dialects/sched/ops.h"

namespace raddle::lowering {

class Lowering;

class Mailboxes {
public:
  explicit Mailboxes(Lowering &lowering) : lowering(lowering) {}

  /// Gives each mailbox shared memory from `offset` on, and returns where that ends.
  int64_t place(int64_t offset);
  /// For one thread, before any role starts.
  void initializeBarriers();
  void startRole();

  void lower(sched::SendOp op);
  void lower(sched::ReceiveOp op);

private:
  /// The offset of the next slot, and its phase.
  std::pair<Int, Int> advance(Value mailbox);

  struct Ring {
    int64_t offset = 0;
    Value taken; ///< A variable of the role: how many scalars it has sent or received.
  };

  Lowering &lowering;
  llvm::MapVector<Value, Ring> rings;
};

} // namespace raddle::lowering
