// A limit on a count that varies from one work item to the next.
#pragma once

#include "mlir/IR/Builders.h"

namespace raddle {

/// A value that `count` never exceeds, computed at the builder's place from values outside
/// `region`. Null if none is found.
mlir::Value limitOf(mlir::Value count, mlir::Region &region, mlir::OpBuilder &builder);

} // namespace raddle
