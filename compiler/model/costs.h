// What one run of an op costs the actor that runs it.
#pragma once

#include "compiler/analysis/access.h"
#include "compiler/model/banks.h"
#include "compiler/model/demand.h"
#include "compiler/model/traffic.h"

namespace raddle {

struct Cost {
  std::optional<Activity> activity;
  Demand demand;
  double duration = 0; ///< Cycles until the actor goes on, if it has the SM to itself.
  double latency = 0;  ///< Of a load or an MMA: from its unit's last cycle to its result.
  Traffic traffic;     ///< For all the actors that share the op.
  BankUse banks;       ///< Likewise.
};

Cost costOf(mlir::Operation *op, const Target &target, const Card &card, TensorClasses tensors,
            const Traffic &traffic);

/// For each op of a kernel's roles that has no region.
using Costs = llvm::DenseMap<mlir::Operation *, Cost>;

} // namespace raddle
