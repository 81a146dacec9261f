// Stores that go through shared memory, and on from there by TMA or in whole rows.
#pragma once

#include "compiler/passes/context.h"

namespace raddle {

/// The stores of a role that could be staged, and the shared memory that they would use.
class StagedStores {
public:
  StagedStores(sched::RoleOp role, const PassContext &context);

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
  void replace(sched::StoreOp store, mlir::Value staging, bool drain, mlir::OpBuilder &builder);

  sched::RoleOp role;
  const PassContext &context;
  llvm::SmallVector<sched::StoreOp> stores;
};

} // namespace raddle
