// Stores that go through shared memory and TMA.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

/// The stores of a role that could leave by TMA, and the shared memory that they would use.
class TmaStores {
public:
  TmaStores(sched::RoleOp role, const PassContext &context);

  bool empty() const { return stores.empty(); }
  /// Staging for one replica: to hold one piece for each warp, and to hold the largest tile whole.
  int64_t leastBytes() const;
  int64_t mostBytes() const;
  bool anyInLoop() const;

  /// Rewrites the stores to go through one lasting allocation, which is returned.
  sched::AllocOp stageInOwnMemory(int64_t bytes);
  /// Rewrites the stores to go through slots that `channel` passes them empty.
  void stageInSlots(sched::ChannelOp channel);

private:
  sched::RoleOp role;
  llvm::SmallVector<sched::StoreOp> stores;
};

} // namespace raddle
